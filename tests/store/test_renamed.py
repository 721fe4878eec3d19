"""A renamed skill keeps its history, and no other skill gets it."""

import re
import shutil

import pytest

from skill_evals.suites.likeness import Portrait, PortraitIndex
from tests.support.project import case
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow

BODY = "Warm the pot, rinse the leaves once, and brew oolong for three minutes just below the boil."
CASES = [case(1, prompt="What shall I brew this afternoon?")]
OTHER_BODY = "Fill a gourd two thirds full with yerba, and never stir."
OTHER_CASES = [case(1, {"type": "regex", "pattern": "gourd"}, prompt="Which cup suits yerba?")]
RUN = ("--agent", "cmd:cat", "--runs", 1)


@pytest.fixture
def tested(project):
    project.write(".gitignore", "workspaces\n")
    project.skill(body=BODY, cases=CASES)
    project.cli("run", "skills", *RUN)
    return project


def remove(project, name="tea"):
    shutil.rmtree(project.root / "skills" / name)


def with_history(project):
    return sorted(row["skill"] for row in project.cli("status", "--json").json if row.get("iteration"))


@pytest.mark.parametrize(
    ("skills", "heirs"),
    [
        ({"chai": (BODY, CASES)}, ["chai"]),
        ({"chai": (BODY, OTHER_CASES)}, ["chai"]),
        ({"chai": (OTHER_BODY, CASES)}, ["chai"]),
        ({"mate": (OTHER_BODY, OTHER_CASES)}, []),
        ({"chai": (BODY, CASES), "mate": (OTHER_BODY, OTHER_CASES)}, ["chai"]),
        ({"chai": (BODY, CASES), "sencha": (BODY, OTHER_CASES)}, []),
    ],
)
def test_who_gets_the_history_of_a_skill_that_is_gone(tested, skills, heirs):
    remove(tested)
    for name, (body, cases) in skills.items():
        tested.skill(name, body, cases=cases)

    assert with_history(tested) == heirs


def test_a_copy_does_not_get_the_history_of_a_skill_that_is_still_there(tested):
    tested.skill("chai", BODY, cases=CASES)

    assert with_history(tested) == ["tea"]


def test_a_skill_that_is_like_two_gets_the_history_of_neither(tested):
    tested.skill("sencha", BODY, cases=CASES)
    tested.cli("run", "skills/sencha", *RUN)
    remove(tested)
    remove(tested, "sencha")
    tested.skill("chai", BODY, cases=CASES)

    assert with_history(tested) == []

    (tested.root / "workspaces/tea").rename(tested.root / "workspaces/chai")
    assert with_history(tested) == ["chai"]


@pytest.mark.parametrize("in_git", [False, True])
def test_a_sibling_does_not_get_the_history_of_a_deleted_skill(project, in_git):
    for name in ("tea", "chai"):
        project.skill(name, BODY, cases=CASES)
    if in_git:
        project.commit()
    project.cli("run", "skills/tea", *RUN)
    remove(project)
    if in_git:
        project.skill("chai", f"{BODY} Pour.")

    assert with_history(project) == []


@pytest.mark.parametrize("folder", ["chai", "tea"])
def test_the_commands_agree_on_a_renamed_skill(tested, folder):
    path = f"skills/{folder}"
    (tested.root / "skills/tea").rename(tested.root / path)
    tested.write(f"{path}/SKILL.md", f"---\nname: chai\ndescription: Advice on tea.\n---\n{BODY}\n")
    tested.write(f"{path}/evals/evals.json", {"evals": CASES})

    def check(iterations):
        (row,) = tested.cli("status", "--json").json
        assert (row["skill"], row["iteration"]) == ("chai", f"iteration-{iterations}")
        assert len(tested.cli("history", path, "--json").json[0]["iterations"]) == iterations
        with viewing(tested) as view:
            assert set(re.findall(r"skills/(\w+)/", view.ask("")[1])) == {"chai"}

    check(iterations=1)
    (benchmark,) = tested.cli("run", path, *RUN, "--baseline", "previous", "--json").json
    assert benchmark["verdict"]["lift"] == 0
    check(iterations=2)

    (tested.root / "workspaces/tea/skill-lift.json").unlink()
    assert with_history(tested) == ["chai"]


def test_a_new_skill_of_the_old_name_does_not_get_the_history_of_the_renamed_one(tested):
    remove(tested)
    tested.skill("chai", BODY, cases=CASES)
    tested.cli("run", "skills", *RUN)
    tested.skill("tea", OTHER_BODY, cases=OTHER_CASES)
    assert with_history(tested) == ["chai"]

    (tested.root / "skills").rename(tested.root / "moved")
    assert with_history(tested) == ["chai"]


def test_a_portrait_is_not_compared_with_every_other(monkeypatch):
    def portrait(name, number):
        return Portrait.of([name], [" ".join([BODY, *(f"word{number}x{each}" for each in range(40))])])

    index = PortraitIndex({number: portrait(f"old{number}", number) for number in range(300)})
    compared = []
    likeness = Portrait.likeness
    monkeypatch.setattr(Portrait, "likeness", lambda own, other: compared.append(own) or likeness(own, other))

    assert index.alike(portrait("new", 7)) == [7]
    assert len(compared) == 1
