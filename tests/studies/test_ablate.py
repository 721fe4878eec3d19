import random

import pytest

from skill_evals.studies.ablate.analysis import SectionScores, weigh
from skill_evals.studies.ablate.sections import sections_of
from skill_evals.suites import bundle
from skill_evals.suites.bundles import skill_text
from tests.support.project import case
from tests.support.schemas import validate_workspace

pytestmark = pytest.mark.slow

BODY = "# Tea\n\nAn opening.\n\n## Leaves\nOolong.\n```sh\n## not a heading\n```\n### Detail\nHot.\n## Lore\nOld."


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_section_goes_with_its_subsections_and_nothing_else(project, ending):
    folder = project.skill(body=BODY)
    text = "\ufeff" + project.read(folder / "SKILL.md").replace("\n", ending)
    project.write(folder / "SKILL.md", text)

    opening, leaves, lore = sections_of(bundle(folder))

    assert (opening.title, leaves.title, lore.title) == ("Tea", "Leaves", "Lore")
    assert skill_text(leaves.without) == text[: text.index("## Leaves")] + text[text.index("## Lore") :]
    assert skill_text(opening.without) == text.replace(f"{ending}An opening.{ending * 2}", "")


def test_tells_needed_from_dead_weight_from_too_few_runs(project):
    body = "## Leaves\nBrew oolong.\n## Lore\nTea is a very old drink indeed."
    project.skill(body=body, cases=[*(case(n) for n in range(4)), case("secret", split="held-out")])
    command = ("ablate", "skills/tea", "--agent", "cmd:cat")

    few = project.cli(*command, "--runs", 2)

    assert few.stderr.index("24 case runs") < few.stderr.index("[1/24]")
    assert "earns its place" in few.stdout
    assert "too few runs to tell (try --runs 10)" in few.stdout
    (found,) = project.cli(*command, "--runs", 10, "--json").json
    worth = [(section["title"], section["loss"], section["worth"]) for section in found["sections"]]
    assert worth == [("Leaves", 1, "earns its place"), ("Lore", 0, "dead weight")]
    assert body in project.read("skills/tea/SKILL.md")
    assert "ablation" in validate_workspace(project.root / "workspaces/tea/ablate-1")
    assert project.cli(*command, "--budget", 0, "--json", code=3).json[0]["sections"][0]["worth"] == "not measured"


def test_a_partial_ablation_says_how_little_it_rests_on(project):
    project.skill(body="## Leaves\nBrew oolong.\n## Lore\nOld.", cases=[case(1), case(2, prompt="crash")])
    agent = project.agent("sys.exit(1) if 'crash' in prompt else print(prompt)")

    shown = project.cli("ablate", "skills/tea", "--agent", agent, "--runs", 2, "--retries", 0, code=3).stdout

    assert "from part of 2 cases and 2 runs" in shown
    assert (shown.count("1 case, 2 runs"), "try --runs" in shown) == (2, False)


@pytest.mark.parametrize(
    ("whole", "cut", "cases", "runs", "wrong"),
    [
        (1.0, 0.9, 6, 10, {"dead weight"}),
        (0.95, 0.85, 8, 8, {"dead weight"}),
        (0.6, 0.5, 40, 1, {"dead weight"}),
        (0.6, 0.6, 4, 3, {"earns its place", "does harm"}),
    ],
)
def test_wrong_verdicts_stay_rare_across_all_sections(whole, cut, cases, runs, wrong):
    chance = random.Random(0)

    def draw(rate):
        return [float(chance.random() < rate) for _ in range(runs)]

    mistakes = 0
    for _ in range(200):
        full = [draw(whole) for _ in range(cases)]
        sections = [(str(n), 100, [(scores, draw(cut)) for scores in full]) for n in range(3)]
        mistakes += any(section.worth in wrong for section in weigh([SectionScores(*s) for s in sections], runs))
    assert mistakes <= 14


def test_a_skill_that_passes_nothing_has_no_dead_weight(project):
    project.skill(body="## Leaves\nBrew mint.\n## Lore\nOld.", cases=[case(n) for n in range(4)])
    result = project.cli("ablate", "skills/tea", "--agent", "cmd:cat", "--runs", 10, "--json")
    (found,) = result.json
    assert {section["worth"] for section in found["sections"]} == {"nothing to lose"}
    assert (found["pass_rate"], found["provenance"]["agent"]) == (0, "cmd:cat")


def test_a_large_section_is_split_and_each_reference_and_script_is_taken_out(project):
    lore = "Tea is a very old drink. " * 60
    body = f"## Guide\nRead on.\n### Leaves\nBrew oolong.\n### Lore\n{lore}\n## Water\nSee water.md.\n### Small\nNo."
    hot = {"type": "contains", "value": "boiling"}
    folder = project.skill(body=body, cases=[case(n, {"type": "contains", "value": "oolong"}, hot) for n in range(4)])
    for path, text in {"water.md": "Use boiling water.", "scripts/license.py": "pass", "LICENSE.txt": "MIT"}.items():
        project.write(folder / path, text)
    agent = project.agent("print(prompt, *(p.read_text() for p in pathlib.Path('.agents').rglob('water.md')))")
    command = ("ablate", "skills/tea", "--agent", agent, "--json")

    (found,) = project.cli(*command, "--runs", 1).json

    losses = {section["title"]: section["loss"] for section in found["sections"]}
    needed = {"Guide > Leaves": 0.5, "water.md": 0.5}
    assert losses == needed | dict.fromkeys(("Guide > (opening)", "Guide > Lore", "Water", "scripts/license.py"), 0)
    assert project.cli(*command, "--runs", 1, "--no-files", "--dry-run").json[0]["case_runs"] == 4 * 5
