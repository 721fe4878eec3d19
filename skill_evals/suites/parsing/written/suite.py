"""The keys of a suite, a case, a turn, a query and a fixture: what we call each, and what other dialects do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skill_evals.suites.parsing.entries import as_list, normal
from skill_evals.suites.parsing.forms import Form, Key, StrictForm
from skill_evals.suites.parsing.written.simulation import (
    ExactText,
    Hosts,
    ListOf,
    ObjectOf,
    ShellLine,
    WrittenMocks,
    WrittenService,
    WrittenUser,
)
from skill_evals.suites.parsing.written.values import (
    TEXT_SCHEMA,
    AssertionLists,
    CaseLimits,
    Collections,
    Expectation,
    Flag,
    Identifier,
    Items,
    LongText,
    LooseItems,
    SetupCommand,
    SkillName,
    SplitName,
    StartingProject,
    Switch,
    Tags,
    Text,
    Title,
    ToolNames,
    Unchecked,
    Variables,
)

SOURCE = "$source"
"""A key that only a reader can add to a case: the file that it came from.

The case's paths start from that file's folder.
"""
SOURCE_FOLDER = "\0source"
"""Stands for that folder in the case's `setup` and its solution's command. No shell command can hold it."""
WITH_SKILLS = "$with"
"""A key that only a reader can add to a case: the paths of the skills that the other tool stages for it."""
REPLACES = "$replaces"
"""A key that only a reader can add to a fixture: it takes the place of an earlier one at the same path."""
OF_SKILL = "$skill"
"""A key that only a reader can add to an assertion: the skill whose loading it checks."""
ANSWERS = "$answers"
"""A key that only a reader can add to a suite: the further files and folders that hold its answers."""
CONSULTED = "$consulted"
"""A key that only a reader can add to a suite: the further files that it looked for."""
SKIPPED = "$skipped"
"""A key that only a reader can add to a case: why it cannot be evaluated."""
PARTIAL_SOLUTION = "$partial_solution"
"""A key that only a reader can add to a case: its solution lacks an answer that the assertions read."""
REASON = "$reason"
"""A key that only a reader can add to an assertion: why it cannot be graded."""
RESULTS = frozenset({"results", "trigger_rate", "triggered", "did_trigger", "fired", "pass", "passed", "pass_rate"})
"""Keys that mark a file as the record of a run, and not as its input."""

_PROMPTS = "question task input user_prompt user_message"
_LABELS = "should_activate should_fire expected_trigger expect_trigger"


class _SuiteForm(Form):
    """An object in which tests may lie under a key that we do not know."""

    def _holds_tests(self, value: Any) -> bool:
        if isinstance(value, dict):
            return any(normal(key) in _KEYS_OF_A_TEST or self._holds_tests(inner) for key, inner in value.items())
        return isinstance(value, list) and any(self._holds_tests(item) for item in value)


class WrittenFixture(Form):
    """An input file with its text, or with the file that it is copied from."""

    path = Key(
        Unchecked(TEXT_SCHEMA), "Its place in the run folder.", also="name filename file dest destination target to"
    )
    content = Key(Unchecked({"type": "string"}), "Its text.", also="contents")
    source = Key(Unchecked(TEXT_SCHEMA), "The file or folder to copy.", also="src from")

    required = (("path", "source"),)


class WithNeeds(_SuiteForm):
    """The keys that say what a skill needs in order to work. They go on a case, or at the top of a file."""

    allowed_tools = Key(ToolNames(), "Replaces the default tools (files and shell), unless `default` is among them.")
    mcp_config = Key(
        Unchecked({"type": ["object", "string"]}),
        "An object with `mcpServers`, or the path of such a file.",
        also="mcp_servers",
    )
    env = Key(Variables(), "Variables for the agent.")
    setup = Key(SetupCommand(), "A shell command that prepares the run folder.")
    depends_on = Key(Items(), "Further files, folders or globs whose change makes stored runs stale.")
    user = Key(
        ObjectOf(WrittenUser),
        "Who answers the agent's questions: a model that follows `instructions`, or the first of `answers` to match.",
    )
    mocks = Key(ObjectOf(WrittenMocks), "Commands and MCP tools that rules answer, in place of the real ones.")
    services = Key(ListOf(WrittenService), "Servers that each run starts for itself.")
    network = Key(Hosts(), "The hosts that a run may reach.")


class WithDefaults(_SuiteForm):
    """The keys of a case or a query that the top of the file can set for every entry."""

    split = Key(
        SplitName(),
        "`dev` (or `train`) is for working on the skill; `held-out` (or `validation`, `test`) is for testing it.",
    )
    draft = Key(Flag(), "A model wrote this. `skill-lift approve` accepts it once you have read it.")


class WithAssertions(_SuiteForm):
    """The key that a case and a turn list their assertions under."""

    assertions = Key(
        AssertionLists(),
        "Sentences for the judge, or typed checks.",
        offered="expectations",
        also="expected_behavior expected_behaviors checks criteria success_criteria assert",
    )


class WrittenRequest(WithDefaults):
    """The keys that a case and a query share."""

    files = Key(
        Items(WrittenFixture),
        "Files and folders for the run folder. A path starts from the skill, this file's folder or the repository.",
        also="input_files fixtures attachments",
    )
    should_trigger = Key(Flag(), "Let the agent choose, and record whether it loads the skill.", also=_LABELS)
    expected_skill = Key(SkillName(), "The skill that should load. Another name, or null, means not this one.")


class WrittenTurn(WithAssertions):
    """One of the user's messages, with the assertions that look at its answer."""

    prompt = Key(LongText(), "What the user says.", also=f"query content text user {_PROMPTS}")
    role = Key(Unchecked({"const": "user"}), "Only the user's messages can be scripted.")

    required = (("prompt",),)


class WrittenSolution(StrictForm):
    """A right answer to a case. Either key may stand alone."""

    answer = Key(ExactText(), "What a good agent would say. Default: what the command prints.")
    command = Key(ShellLine(), "A shell command that does the work in the run folder, in the agent's place.")


class WrittenCase(WithAssertions, WrittenRequest, WithNeeds):
    """A task for the agent, with the checks that its result must pass."""

    id = Key(
        Identifier(), "Names the case in --case and in the workspace. Default: its position.", also="eval_id case_id"
    )
    name = Key(Title(), "How reports name the case.", also="eval_name slug title")
    prompt = Key(LongText(), "What the user asks. __RUN_DIR__ stands for the run folder.", also=f"query {_PROMPTS}")
    prompt_file = Key(Text(), "A file of the suite that holds the prompt.", also="prompt_path")
    turns = Key(
        Items(WrittenTurn), "The user's messages, played in one conversation.", also="expects messages conversation"
    )
    user_replies = Key(Items(WrittenTurn), "The user's messages after the prompt.", also="follow_ups")
    expected_output = Key(
        Expectation(),
        "A good result, in words. Judged if there are no assertions.",
        also="ground_truth expected_answer expected_result reference_answer expected",
    )
    solution = Key(
        ObjectOf(WrittenSolution), "A right answer, which `audit` grades to show that the case can be passed."
    )
    fixture = Key(
        StartingProject(Items(WrittenFixture)),
        "A starting project, for a case with no `files`: the contents of fixtures/NAME/ become the run folder.",
        also="scaffold",
    )
    limits = Key(CaseLimits(), "The case's own --max-turns and --timeout.")
    activation = Key(Switch("auto"), "Let the agent choose whether to load the skill.")
    tags = Key(Tags(), "Results are also reported by tag.", also="tag case_set")
    group = Key(Text(), "Cases that share a group are variants of one task.")
    sentences = Key(
        LooseItems(),
        "More sentences for the judge. Prefer `assertions`.",
        also="rubric rubrics grading_criteria evaluation_criteria acceptance_criteria pass_criteria "
        "judge_criteria llm_judge judge should must",
    )
    must_not = Key(LooseItems(), "What the judge must find that the result avoids.", also="should_not")
    must_have = Key(LooseItems(), "Regular expressions that the answer must match.")
    must_not_have = Key(LooseItems(), "Regular expressions that the answer must not match.")

    required = (("prompt", "prompt_file", "turns"),)


class WrittenQuery(WrittenRequest):
    """A request for which the skill should, or should not, load."""

    query = Key(LongText(), "A request, as a user would type it.", also=f"q prompt text {_PROMPTS}")
    should_trigger = Key(
        Flag(), "Whether the agent should load this skill for it.", also=f"{_LABELS} expect expected trigger"
    )
    near_miss_of = Key(Text(), "On a negative query, the skill that should win it.")

    required = (("query",), ("should_trigger", "expected_skill"))


class WrittenTop(WithDefaults, WithNeeds):
    """The top of a suite or of a trigger file."""

    skill_name = Key(Unchecked(TEXT_SCHEMA), "The name in SKILL.md.", also="skill")
    evals = Key(
        Collections(WrittenCase, text=False), "The cases.", also="cases output_evals tests test_cases scenarios"
    )
    queries = Key(
        Collections(WrittenQuery, text=False),
        "The trigger queries.",
        also="eval_queries trigger_queries trigger_evals triggers",
    )
    should_trigger = Key(LooseItems(), "Queries for which the skill should load.", also="positive positives")
    should_not_trigger = Key(LooseItems(), "Queries for which it should not.", also="negative negatives")
    advisory = Key(Flag(), "Report failures, but never fail --strict.")


_KEYS_OF_A_TEST = frozenset(
    name for role in ("prompt", "assertions", "files", "should_trigger") for name in WrittenCase.names[role]
)
QueryRow = tuple[Any, bool | None]
"""A query as written, and the label of the list that it was in."""


@dataclass(frozen=True)
class RawSuite:
    """The rows of one suite or trigger set, as written, and the settings at its top."""

    top: WrittenTop
    cases: list[Any] = field(default_factory=list)
    queries: list[QueryRow] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return self.top.log.file

    def paths_under(self, key: str) -> list[Path]:
        """What its reader listed under `ANSWERS` or `CONSULTED`."""
        return [path for path in as_list(self.top.raw.get(key)) if isinstance(path, Path)]
