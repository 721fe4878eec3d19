"""The one typed model that every dialect of input is read into."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from skill_evals.checks import Assertion, Sentence
from skill_evals_runner.data import Data
from skill_evals_runner.job import Needs

Split = Literal["dev", "held-out"]
Kind = Literal["evals", "triggers"]
Severity = Literal["error", "warning"]


class Problem(Data):
    """An error or a warning about one input file."""

    severity: Severity
    """Only what prevents a measurement is an error."""
    file: str
    message: str
    places: tuple[str, ...] = Field(default=(), exclude_if=lambda places: not places)
    """Every case or query that it holds for, where the message names only the first few."""
    case: str | None = Field(default=None, exclude=True)
    """The key of the one case that it concerns, if the others can run regardless."""
    kind: str | None = Field(default=None, exclude=True)
    """Shared by the problems that differ only in their place, or in the text that they quote."""
    place: str = Field(default="", exclude=True)
    """The cases or queries that the message opens with, if any."""


class Skill(Data):
    """A skill's folder, and what its SKILL.md says."""

    name: str
    """Safe as a folder name."""
    path: Path
    """Its folder, absolute."""
    description: str
    body: str
    frontmatter: dict[str, Any]
    is_plugin: bool = False
    """It stands for a whole plugin, which has a suite of its own and is measured against none."""


class Fixture(Data):
    """One input file. A folder in `files` becomes one of these per file."""

    path: str
    """Its place in the run folder: relative, with forward slashes."""
    source: Path | None = None
    content: str | None = None
    ignored: bool = Field(default=False, exclude_if=lambda ignored: not ignored)
    """Git ignores its source. Runs are given it, and a judge is not."""


class Limits(Data):
    """A case's own `--max-turns` and `--timeout`."""

    turns: int | None = Field(default=None, ge=1, le=10_000)
    seconds: float | None = Field(default=None, gt=0, le=86_400)


class Solution(Data):
    """A right answer to a case, which shows that its assertions can be passed."""

    answer: str | None = None
    command: str | None = None
    """A shell command that does the work in the run folder."""
    is_partial: bool = False
    """It was never meant to pass every assertion, so `audit` does without it. Its files are still kept from agents."""


class Case(Data):
    """A task for the agent, with the checks that its result must pass."""

    id: int | str
    """As written, or the position from 1."""
    key: str
    """The id, made safe as a folder name and unique in the suite."""
    name: str
    prompt: str
    """Without a leading `/skill-name`, and with `RUN_DIR` for any run-folder placeholder."""
    follow_ups: tuple[str, ...] = ()
    explicit: bool = False
    """The prompt invoked the skill by name, so it is loaded whatever `--activation` says."""
    expected_output: str | None = None
    assertions: tuple[Assertion, ...] = ()
    """As written. `checks` is what gets graded."""
    solution: Solution | None = Field(default=None, exclude=True)
    """Only `audit` reads it. It is never stored, and so is in no hash and no pin."""
    fixtures: tuple[Fixture, ...] = ()
    inputs: tuple[str, ...] = ()
    """The files and folders that both arms are told about."""
    needs: Needs = Needs()
    """The suite's, with the case's own laid over them."""
    depends_on: tuple[str, ...] = Field(default=(), exclude_if=lambda paths: not paths)
    """Further files, folders or globs that its runs depend on: the suite's and its own, as written."""
    limits: Limits = Field(default=Limits(), exclude_if=lambda limits: limits == Limits())
    agent_chooses: bool = Field(default=False, exclude_if=lambda chooses: not chooses)
    """The skill is not forced, as under `--activation auto`."""
    skipped: str | None = Field(default=None, exclude_if=lambda reason: reason is None)
    """Why it could not be read whole. It then runs only when `--case` names it."""
    should_trigger: bool | None = None
    tags: tuple[str, ...] = ()
    split: Split | None = None
    group: str | None = None
    draft: bool = False
    """A model wrote it, and the user has not reviewed it."""

    @property
    def whole_solution(self) -> Solution | None:
        return None if self.solution and self.solution.is_partial else self.solution

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.name or str(self.id)

    @property
    def checks(self) -> tuple[Assertion, ...]:
        """What gets graded: the assertions or, if there are none, the expected output as a sentence."""
        if self.assertions or not self.expected_output:
            return self.assertions
        return (Sentence(text=f"The result matches this expectation: {self.expected_output}"),)

    @property
    def scored(self) -> bool:
        """Whether it counts towards the lift."""
        fair = any(check.supported and not check.about_skill for check in self.checks)
        return fair and self.should_trigger is not False


class Query(Data):
    """A request for which the skill should, or should not, load."""

    number: int
    """Its position from 1, over all the skill's trigger files."""
    text: str
    should_trigger: bool
    expected_skill: str | None = None
    """Another skill that should win it."""
    split: Split | None = None
    fixtures: tuple[Fixture, ...] = ()
    inputs: tuple[str, ...] = ()
    draft: bool = False


class EntryCounts(Data):
    """Entries as written, including any that could not be read."""

    cases: int = 0
    assertions: int = 0
    queries: int = 0


class Suite(Data):
    """A skill with everything that tests it."""

    skill: Skill
    cases: tuple[Case, ...] = ()
    queries: tuple[Query, ...] = ()
    needs: Needs = Needs()
    """Of the queries: the suite's, with a trigger file's own laid over them."""
    depends_on: tuple[str, ...] = ()
    """Of the queries."""
    advisory: bool = False
    folder: Path
    """Where the suite lives or would live. The pin and calibration labels go here."""
    evals_file: Path | None = None
    """A folder, in a format that gives each case a file."""
    query_files: tuple[Path, ...] = ()
    private: tuple[Path, ...] = ()
    """Files and folders that hold answers. No agent may see them."""
    consulted: frozenset[Path] = Field(default=frozenset(), exclude=True)
    """Every path that reading it tried, as written, whether or not anything was there."""
    measured_plugin: Path | None = Field(default=None, exclude=True)
    """For a skill with no cases: the plugin around it, if that has a suite of its own."""
    problems: tuple[Problem, ...] = ()
    written: EntryCounts = EntryCounts()

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]
