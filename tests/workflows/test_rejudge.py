"""The cache of verdicts: what a command says that it took, and `--rejudge` after the judge was repaired."""

import shlex

import pytest

from tests.support.project import case
from tests.support.scripted_drafter import drafted, drafter
from tests.support.scripted_judge import is_judge, is_mapper, judge, with_mapper

pytestmark = pytest.mark.slow

RUN = "run skills/tea --runs 1 --jobs 1"
GRADE = "grade skills/tea --jobs 1"
FIRST = "grade workspaces/tea/iteration-1 --jobs 1"
ABLATE = "ablate skills/tea --runs 1 --jobs 1 --yes"
SHORT_OF_MONEY = "--budget 0.001"
SENTENCE = "Recommends oolong"


class Shop:
    """Two judged cases, whose judge fails all work and prefers neither arm until it is repaired."""

    def __init__(self, project, serve):
        self.project = project
        self.is_repaired = False
        self.api = serve(with_mapper(judge(self._decide, prefer=self._prefer)))
        project.use_api(self.api)
        project.env["SKILL_LIFT_AGENT"] = project.agent()
        project.skill(cases=[case(n, SENTENCE, prompt=f"Brew {n}?", solution={"answer": "oolong"}) for n in (1, 2)])

    def _decide(self, assertion, work):
        return self.is_repaired and "oolong" in work

    def _prefer(self, first, second):
        if not self.is_repaired:
            return "tie"
        return "first" if "oolong" in first else "second"

    def cli(self, line, code=None):
        """The result, with the number of questions that the judge was `asked`."""
        self.api.requests.clear()
        result = self.project.cli(*shlex.split(line), code=code)
        result.asked = sum(is_judge(request) or is_mapper(request) for request in self.api.requests)
        return result

    def repair_after(self, *lines):
        for line in lines:
            assert self.cli(line).code != 2
        self.is_repaired = True

    def read(self, pattern, number=1):
        return [self.project.read(path) for path in sorted(self.project.iteration(number).glob(pattern))]

    def grades(self, number=1):
        """Those of the arm with the skill."""
        gradings = self.read("eval-*/with_skill/*/grading.json", number)
        return [row["passed"] for grading in gradings for row in grading["expectations"]]

    def preferences(self):
        return [pair["skill_first"] for pair in self.read("eval-*/pairwise-*.json")]


@pytest.fixture
def shop(project, serve):
    return Shop(project, serve)


@pytest.mark.parametrize(
    ("before", "command", "taken", "remedy"),
    [
        (RUN, GRADE, 4, "add --rejudge"),
        (f"{RUN} --judge-votes 3", GRADE, 12, "add --rejudge"),
        (RUN, f"{RUN} --reuse", 4, "use `skill-lift grade` with --rejudge"),
        (f"{RUN} --pairwise", f"{RUN} --pairwise", 8, "use `skill-lift grade` with --rejudge"),
        ("audit skills/tea", "audit skills/tea", 7, "add --rejudge"),
        (ABLATE, ABLATE, 4, "add --rejudge"),
    ],
)
def test_a_command_says_what_it_took_and_can_ask_again(shop, before, command, taken, remedy):
    shop.project.skill(body="## Leaf\nBrew oolong.\n\n## Pot\nWarm the pot.")
    first = shop.cli(before, code=0)
    assert first.asked == taken
    assert "from the cache" not in first.text

    cached = shop.cli(command)
    assert cached.asked == 0
    assert f"Took {taken} verdicts from the cache. To ask the judge again, {remedy}.\n" in cached.stderr

    fresh = shop.cli(f"{command} --rejudge")
    assert fresh.asked == first.asked
    assert "from the cache" not in fresh.text
    assert "old verdicts" not in fresh.text


@pytest.mark.parametrize(
    ("before", "rejudging", "later", "asked_later"),
    [
        pytest.param([RUN], GRADE, GRADE, 0, id="the same iteration"),
        pytest.param([RUN, RUN], GRADE, FIRST, 0, id="another iteration with the same answers"),
        pytest.param([RUN, f"{RUN} --no-baseline"], GRADE, FIRST, 2, id="another iteration with other answers"),
        pytest.param([RUN], f"{RUN} --case 1", FIRST, 2, id="other cases"),
        pytest.param([RUN], f"{RUN} --reuse", FIRST, 0, id="reused runs"),
        pytest.param([f"{RUN} --judge-votes 3"], GRADE, GRADE, 0, id="all votes"),
        pytest.param([f"{RUN} --judge-votes 3"], f"{GRADE} --judge-votes 1", f"{GRADE} --judge-votes 3", 8, id="votes"),
        pytest.param([RUN], "audit skills/tea", GRADE, 4, id="another command"),
    ],
)
def test_no_later_command_gets_an_old_verdict(shop, before, rejudging, later, asked_later):
    shop.repair_after(*before)
    assert shop.grades() == [False, False]
    shop.cli(f"{rejudging} --rejudge", code=0)
    assert shop.cli(later, code=0).asked == asked_later
    assert shop.grades() == [True, True]


@pytest.mark.parametrize(
    ("before", "later"),
    [
        pytest.param(RUN, GRADE, id="grade"),
        pytest.param(RUN, f"{RUN} --resume", id="resume"),
        pytest.param(f"{RUN} --budget 0.03", f"{RUN} --resume --budget 9", id="resume an unfinished run"),
    ],
)
def test_the_rest_is_asked_after_a_stop(shop, before, later):
    shop.repair_after(before)
    assert False in shop.grades()
    stopped = shop.cli(f"{GRADE} --rejudge --budget 0", code=3)
    assert "The old verdicts are deleted, so go on without --rejudge." in stopped.stderr
    shop.cli(later, code=0)
    assert shop.grades() == [True, True]


def test_what_was_asked_before_a_stop_is_paid_for_once(shop):
    shop.repair_after(RUN)
    stopped = shop.cli(f"{GRADE} --rejudge {SHORT_OF_MONEY}", code=3)
    assert 0 < stopped.asked < 4
    assert shop.cli(GRADE, code=0).asked == 4 - stopped.asked


@pytest.mark.parametrize("before", [[f"{RUN} --pairwise"], [RUN, f"{GRADE} --pairwise"]])
def test_preferences_are_replaced_without_asking_for_them(shop, before):
    shop.repair_after(*before)
    assert shop.preferences() == ["tie", "tie"]
    shop.cli(f"{GRADE} --rejudge", code=0)
    assert shop.preferences() == ["first", "first"]


def test_a_stop_leaves_no_old_preference(shop):
    shop.repair_after(f"{RUN} --pairwise")
    assert "with --pairwise in place of --rejudge" in shop.cli(f"{GRADE} --rejudge --budget 0", code=3).stderr
    assert shop.preferences() == []
    shop.cli(f"{GRADE} --pairwise", code=0)
    assert shop.preferences() == ["first", "first"]


@pytest.mark.parametrize("flags", ["", "--rejudge"])
def test_identical_answers_share_a_verdict_that_is_not_called_cached(shop, flags):
    shop.project.env["SKILL_LIFT_AGENT"] = shop.project.agent("emit(type='no_tool_calls'); print('oolong')")
    result = shop.cli(f"{RUN} {flags}", code=0)
    assert result.asked == 2
    assert "from the cache" not in result.text


def test_a_damaged_verdict_is_not_counted(shop):
    shop.cli(RUN)
    next((shop.project.root / "workspaces/tea/.cache").iterdir()).write_text("{")
    assert "Took 3 verdicts" in shop.cli(GRADE).stderr


def test_the_next_step_does_not_delete_the_new_verdicts(shop):
    stopped = shop.cli(f"{RUN} --rejudge --budget 0.03 --json", code=3)
    assert "--rejudge" not in stopped.stderr.splitlines()[-1]
    assert "--resume" in stopped.stderr.splitlines()[-1]
    (benchmark,) = stopped.json
    command = benchmark["next_step"]["command"]
    assert "--resume" in command
    assert "--rejudge" not in command
    assert "--rejudge" not in shop.cli(f"{RUN} --resume --budget 9", code=0).stderr


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        (f"{RUN} --dry-run", 0, ""),
        (f"{RUN} --resume", 2, "use --reuse in place of --resume"),
        (f"{RUN} --case absent", 2, "absent"),
        ("suggest skills/tea", 2, "--rejudge goes with --try"),
        ("init skills/tea", 2, "--rejudge goes with --draft"),
    ],
)
def test_a_command_that_does_not_start_deletes_nothing(shop, command, code, said):
    shop.cli(RUN)
    assert said in shop.cli(f"{command} --rejudge", code=code).stderr
    assert shop.cli(GRADE).asked == 0


def test_only_the_verdicts_of_the_named_skill_are_deleted(shop):
    shop.project.skill("coffee", cases=[case(1, SENTENCE)])
    shop.cli("run skills --runs 1")
    others = [shop.project.write(f"workspaces/tea/.cache/{name}", "") for name in ("rendered/page.png", "notes.txt")]
    shop.cli(f"{GRADE} --rejudge", code=0)
    assert all(path.exists() for path in others)
    assert shop.cli("grade skills/coffee").asked == 0


def test_calibrate_measures_the_repaired_judge(shop):
    shop.repair_after(RUN, "calibrate skills/tea --sheet sheet.json")
    sheet = shop.project.read("sheet.json")
    shop.project.write("sheet.json", [row | {"passed": "oolong" in row["work"]} for row in sheet])
    stale = shop.cli("calibrate skills/tea --labels sheet.json --json", code=0)
    assert "Took 4 verdicts from the cache" in stale.stderr
    fresh = shop.cli("calibrate skills/tea --rejudge --json", code=0)
    assert fresh.asked == 8
    assert (stale.json[0]["agreement"], fresh.json[0]["agreement"]) == (0.5, 1)


@pytest.mark.parametrize(("flags", "is_cached"), [((), True), (("--rejudge",), False)])
def test_drafts_are_tried_by_the_repaired_judge(project, serve, flags, is_cached):
    project.use_api(serve(drafter(drafted("new", assertions=[SENTENCE]))))
    for more in ((), flags):
        project.skill(cases=[case(1)])
        result = project.cli("init", "skills/tea", "--draft", "--only", "cases", *more)
    assert ("from the cache. To ask the judge again, add --rejudge." in result.stderr) is is_cached


@pytest.mark.parametrize("flags", ["", "--pairwise"])
def test_another_judge_replaces_the_preferences_too(shop, flags):
    shop.repair_after(f"{RUN} --pairwise")
    shop.cli(f"{GRADE} --judge-model claude-opus-5-5 {flags}", code=0)
    assert shop.preferences() == ["first", "first"]


def test_a_model_of_the_same_name_at_another_address_is_another_judge(shop, serve):
    shop.repair_after(f"{RUN} --pairwise --judge-model house-model")
    shop.project.use_api(serve(judge(prefer=lambda first, second: "first")))
    shop.cli(f"{GRADE} --judge-model house-model", code=0)
    assert shop.preferences() == ["first", "first"]


def test_the_same_judge_is_not_paid_for_its_preferences_twice(shop):
    shop.repair_after(f"{RUN} --pairwise")
    assert shop.cli(f"{GRADE} --pairwise --judge api", code=0).asked == 0
    assert shop.preferences() == ["tie", "tie"]
