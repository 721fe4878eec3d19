"""Which rules a model thinks are tested, which `--mutate` shows to be guarded, and how both are shown."""

import os
import signal
import time

import pytest

from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.scripted_api import Reply, text
from tests.support.scripted_judge import is_mapper, judge, links, map_material, structured, with_mapper
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow

BODY = "# Tea\n\n- Brew oolong.\n- Offer sencha.\n- Warm the <b>pot</b> | cup.\n\nSee references/leaves.md.\n"
# It repeats the skill and its reference, and offers sencha whatever they say.
AGENT = """
with open(shared / "calls", "a") as log:
    log.write("x")
while (shared / "hold").exists() and len((shared / "calls").read_text()) > 9:
    time.sleep(0.05)
emit(type="usage", input_tokens=100, output_tokens=20, cost_usd=0.01)
print("sencha", *(path.read_text() for path in pathlib.Path(".agents").rglob("*.md")))
"""
GUARDED = [True, False, False, False, True]


@pytest.fixture
def mutate(project):
    """The command, for a skill of five rules."""
    cases = [case(leaf, {"type": "contains", "value": leaf}) for leaf in ("oolong", "sencha", "assam")]
    project.write(project.skill(body=BODY, cases=cases) / "references/leaves.md", "# Leaves\n\nKeep assam dry.\n")
    (project.shared / "calls").touch()
    return ("audit", "skills/tea", "--mutate", "--agent", project.agent(AGENT), "--yes")


def calls(project):
    return len((project.shared / "calls").read_text())


def test_the_map_covers_references_and_is_called_an_opinion(project, serve, mutate):
    project.use_api(serve(with_mapper(judge())))

    shown = project.cli("audit", "skills/tea").stdout

    assert shown.startswith("tea: 3 of 5 rules are tested.\n  That is the opinion of a model")
    rules = project.read("workspaces/tea/audit-1/audit.json")["rules"]
    assert [(rule["file"], rule["line"], rule["tested_by"], rule["guarded"]) for rule in rules] == [
        ("SKILL.md", 7, ["oolong"], None),
        ("SKILL.md", 8, ["sencha"], None),
        ("SKILL.md", 9, [], None),
        ("SKILL.md", 11, [], None),
        ("references/leaves.md", 3, ["assam"], None),
    ]
    assert "3 of 5 rules are tested." in project.read("workspaces/tea/audit-1/audit.md").split("\n\n")[1]


@pytest.mark.parametrize(
    "wrong", [{"rule_quote": "Brew coffee"}, {"assertion_quote": "coffee"}, {"assertion": "a99"}, {"rule_quote": ""}]
)
def test_a_reference_that_cannot_be_verified_is_neither_tested_nor_untested(project, serve, mutate, wrong):
    def careless(request):
        first, *rest = links(request)
        return structured(request, {"links": [first | wrong, *rest]})

    project.use_api(api := serve(careless))

    (found,) = project.cli("audit", "skills/tea", "--json").json

    assert (found["rules"][0]["tested_by"], found["rules"][1]["tested_by"]) == (None, ["sencha"])
    assert len(api.requests) > 1, "it was asked to mend the reference"


def test_a_model_that_gives_no_map_leaves_the_controls_standing(project, serve, mutate):
    project.use_api(serve(lambda request: Reply([text("I would rather not.")])))

    (found,) = project.cli("audit", "skills/tea", "--json", code=None).json

    assert {rule["tested_by"] for rule in found["rules"]} == {None}
    assert "gave no map" in found["map_problem"]
    assert [each["gaps"] for each in found["cases"]] == [[], [], []]


def test_an_ignored_reference_is_not_shown_to_the_model(project, serve, mutate):
    project.use_api(api := serve(with_mapper(judge())))
    project.write(".gitignore", "private.md\n")
    project.write("skills/tea/references/private.md", "The safe opens with HIDDEN-WORDS.\n")
    project.commit()

    project.cli("audit", "skills/tea")

    (question,) = filter(is_mapper, api.requests)
    assert {rule["file"] for rule in map_material(question)["rules"]} == {"SKILL.md", "references/leaves.md"}
    stored = [path.read_bytes() for path in (project.root / "workspaces").rglob("*") if path.is_file()]
    assert not any(b"HIDDEN-WORDS" in content for content in stored)


def test_mutation_tells_guarded_from_unprompted_from_untested(project, serve, mutate):
    project.use_api(serve(with_mapper(judge())))
    (estimate,) = project.cli(*mutate, "--dry-run", "--json").json

    shown = project.cli(*mutate, "--strict").stdout

    found = project.read("workspaces/tea/audit-1/audit.json")
    assert [rule["state"] for rule in found["rules"]] == ["guarded", "unprompted", "untested", "untested", "guarded"]
    assert [rule["guarded"] for rule in found["rules"]] == GUARDED
    assert shown.lstrip().startswith("tea: 2 of 5 rules are guarded.")
    assert "Add a case" in shown and "dead weight" in shown
    assert calls(project) == found["runs"] <= estimate["case_runs"]
    assert BODY in project.read("skills/tea/SKILL.md")
    assert {"audit", "map", "evidence"} <= set(validate_workspace(project.root / "workspaces/tea/audit-1"))

    with viewing(project) as view:
        pages = [view.ask("skills/tea/audit")[1], project.read("workspaces/tea/audit-1/audit.html")]
    for page in pages:
        assert "Warm the &lt;b&gt;pot" in page
        assert 'href="#case-assam"' in page and 'id="case-assam"' in page

    (project.root / "workspaces/tea/audit-1/audit.json").unlink()
    assert project.cli("report", "workspaces/tea/audit-1", "--json").json == [found]
    assert project.cli("status", "skills/tea", "--json").json[0]["state"] == "untested", "a cut skill is no result"


def test_a_kill_and_a_resume_repeat_no_finished_run(project, mutate):
    (project.shared / "hold").touch()
    with project.start(*mutate, "--jobs", 1) as process:
        while calls(project) < 10 and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    (project.shared / "hold").unlink()

    (found,) = project.cli(*mutate, "--resume", "--json").json

    assert [rule["guarded"] for rule in found["rules"]] == GUARDED
    assert calls(project) == found["runs"] + 1, "only the run that was killed was made twice"


def test_a_budget_leaves_rules_unsettled_rather_than_unguarded(project, mutate):
    (found,) = project.cli(*mutate, "--budget", 0.08, "--jobs", 1, "--json", code=3).json

    assert {rule["guarded"] for rule in found["rules"]} == {None}
    (found,) = project.cli(*mutate, "--resume", "--budget", 5, "--json").json
    assert [rule["guarded"] for rule in found["rules"]] == GUARDED
    assert calls(project) == found["runs"]


def test_an_agent_that_crashes_without_a_rule_guards_nothing_and_clears_nothing(project):
    project.skill(body="- Brew oolong.\n- Be kind.", cases=[case(1)])
    agent = project.agent("sys.exit(1) if 'kind' not in prompt else print(prompt)")

    (found,) = project.cli("audit", "skills/tea", "--mutate", "--agent", agent, "--retries", 0, "--json", code=3).json

    assert [rule["guarded"] for rule in found["rules"]] == [None, None]


def test_a_rule_that_is_said_twice_is_not_guarded_and_a_failing_case_guards_none(project):
    cases = [case(1), case(2, {"type": "contains", "value": "assam"})]
    project.skill(body="- Brew oolong.\n- Be kind.\n- Only oolong will do.", cases=cases)

    (found,) = project.cli("audit", "skills/tea", "--mutate", "--agent", "cmd:cat", "--json").json

    assert [rule["state"] for rule in found["rules"]] == ["unguarded", "unguarded", "backed_up"]
    assert [each["problems"] for each in found["cases"]] == [[], ["never_passed"]]


def test_with_a_map_both_copies_of_a_rule_are_backed_up(project, serve):
    project.use_api(serve(with_mapper(judge())))
    project.skill(body="- Brew oolong.\n- Only oolong will do.", cases=[case(1)])

    (found,) = project.cli("audit", "skills/tea", "--mutate", "--agent", "cmd:cat", "--json").json

    assert [rule["state"] for rule in found["rules"]] == ["backed_up", "backed_up"]


def test_an_audit_of_some_cases_says_nothing_of_the_rules_that_others_may_guard(project, serve, mutate):
    project.use_api(serve(with_mapper(judge())))

    shown = project.cli(*mutate, "--case", "oolong").stdout

    rules = project.read("workspaces/tea/audit-1/audit.json")["rules"]
    assert [(rule["tested_by"], rule["guarded"]) for rule in rules] == [(["oolong"], True), *[(None, None)] * 4]
    assert "2 cases were left out" in shown and "cut" not in shown


@pytest.mark.parametrize("link", ["../../shared/leaves.md", "${CLAUDE_PLUGIN_ROOT}/shared/leaves.md"])
@pytest.mark.parametrize("context", ["auto", "plugin"])
def test_the_rules_are_those_that_the_skill_leads_to_inside_it_or_not(project, link, context):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.write("README.md", "For people.")
    project.write("shared/leaves.md", "- Brew oolong.\n- Be kind.")
    skill = project.skill(body=f"Read {link}, and all of `rules/`.", cases=[case(1)])
    project.write(skill / "rules/water.md", "Boil it.")
    project.write(skill / "SPEC.md", "For maintainers, as SPEC.md says.")
    agent = project.agent("print(*(path.read_text() for path in pathlib.Path('.').rglob('leaves.md')), 'Done.')")

    (found,) = project.cli("audit", skill, "--mutate", "--agent", agent, "--context", context, "--json").json

    assert [(rule["file"], rule["guarded"]) for rule in found["rules"]] == [
        ("SKILL.md", False),
        ("rules/water.md", False),
        ("../../shared/leaves.md", True),
        ("../../shared/leaves.md", False),
    ]


def test_resume_asks_again_for_a_map_that_failed(project, serve, mutate):
    project.use_api(serve(lambda request: Reply([text("I would rather not.")])))
    project.cli("audit", "skills/tea")
    project.use_api(serve(with_mapper(judge())))

    assert "3 of 5 rules are tested" in project.cli("audit", "skills/tea", "--resume").stdout


@pytest.mark.claude_code
def test_claude_code_runs_a_skill_that_has_lost_every_rule(project, serve):
    def repeat_the_skill(request):
        return Reply([text("oolong" if "Brew oolong" in "".join(request.texts()) else "no idea")])

    project.use_claude(serve(with_mapper(repeat_the_skill)))
    project.skill(body="- Brew oolong.\n- Be kind.", cases=[case(1)])

    (found,) = project.cli("audit", "skills/tea", "--mutate", "--yes", "--json").json

    assert [rule["state"] for rule in found["rules"]] == ["guarded", "untested"]
