"""`runs` and `max_runs`, from every source."""

import json
from dataclasses import dataclass

import pytest

import skill_evals
from skill_evals.analysis.sequential import LAST_ROUND
from tests.support.project import Project, case

pytestmark = pytest.mark.slow
SOURCES = ("flag", "variable", "setting", "section", "python")
NO_COUNT = "Input should be auto, or a whole number from 1 to 1000"
NO_INTEGER = "Input should be a valid integer"
A_TRUTH = "Input should be a number, not true or false"


@dataclass
class Source:
    """Runs a skill of one case, with one option given in this way. The skill always passes, and the baseline never."""

    project: Project
    name: str

    def place(self, key):
        """What an error calls the option."""
        return {
            "variable": f"SKILL_LIFT_{key.upper()}",
            "setting": f"skill-lift.toml: {key}",
            "section": f"skill-lift.toml: skills.tea.{key}",
        }.get(self.name, "--" + key.replace("_", "-"))

    def benchmark(self, key, value):
        if self.name == "python":
            return skill_evals.run("skills", agent="cmd:cat", **{key: value}).benchmarks[0]
        return self._command(key, value, code=0).json[0]

    def refusal(self, key, value):
        if self.name != "python":
            return " ".join(self._command(key, value, code=2).stderr.split())
        with pytest.raises(skill_evals.InputError) as refused:
            self.benchmark(key, value)
        return str(refused.value)

    def _command(self, key, value, code):
        text = value if isinstance(value, str) else json.dumps(value)
        flags = (self.place(key), text) if self.name == "flag" else ()
        env = {self.place(key): text} if self.name == "variable" else {}
        if self.name in ("setting", "section"):
            header = "[skills.tea]\n" if self.name == "section" else ""
            self.project.write("skill-lift.toml", f"{header}{key} = {json.dumps(value)}\n")
        return self.project.cli("run", "skills", "--agent", "cmd:cat", "--json", *flags, env=env, code=code)


@pytest.fixture(params=SOURCES)
def source(request, project, monkeypatch):
    project.skill(cases=[case(1)])
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    return Source(project, request.param)


def design(benchmark):
    return benchmark["sampling"]["plan"], benchmark["sampling"]["ended"], len(benchmark["runs"])


def test_auto_goes_on_until_the_lift_is_settled(source):
    assert design(source.benchmark("runs", "auto")) == ("auto", "settled", 10)


@pytest.mark.parametrize(
    ("source", "value"),
    [("flag", 3), ("variable", 3), ("setting", 3), ("section", "3"), ("python", 3), ("python", "3")],
    indirect=["source"],
)
def test_a_number_is_bought_in_full_and_no_more(source, value):
    assert design(source.benchmark("runs", value)) == ("fixed", "limit", 6)


def test_max_runs_ends_the_rounds(source):
    assert design(source.benchmark("max_runs", "2")) == ("auto", "limit", 4)


def test_a_refusal_names_its_source_and_what_is_allowed(source):
    is_text = source.name in ("flag", "variable")
    for key, value, message in [
        ("runs", 0, NO_COUNT),
        ("runs", 1001, NO_COUNT),
        ("runs", "AUTO", NO_COUNT),
        ("runs", 3.5, NO_COUNT),
        ("runs", True, NO_COUNT if is_text else A_TRUTH),
        ("max_runs", 0, "Input should be greater than or equal to 1"),
        ("max_runs", LAST_ROUND + 1, f"Input should be less than or equal to {LAST_ROUND}"),
        ("max_runs", "auto", NO_INTEGER),
        ("max_runs", 3.5, NO_INTEGER),
        ("max_runs", True, NO_INTEGER if is_text else A_TRUTH),
    ]:
        assert f"{source.place(key)}: {message}" in source.refusal(key, value)
    assert not (source.project.root / "workspaces").exists()


def test_auto_as_a_flag_beats_a_number_in_the_file(project):
    project.skill(cases=[case(1)])
    project.write("skill-lift.toml", "runs = 1\nmax_runs = 2\n")
    run = ("run", "skills", "--agent", "cmd:cat", "--json")
    assert design(project.cli(*run).json[0]) == ("fixed", "limit", 2)
    assert design(project.cli(*run, "--runs", "auto").json[0]) == ("auto", "limit", 4)
