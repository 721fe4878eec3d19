"""Which parts of one suite are to be drafted. Planning spends nothing and writes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from skill_evals.errors import InputError
from skill_evals.planning.skill import SkillReader, SkillUnderTest, results_folder
from skill_evals.suites.editing.extending import Texts, with_assertions, with_cases, with_queries
from skill_evals.suites.model import Case, Query, Skill, Suite
from skill_evals.suites.rules import SkillRule, rules_of
from skill_evals.workflows.drafting.material import siblings_of
from skill_evals.workflows.drafting.stored_work import ArmRun, awaiting_assertions
from skill_evals.workflows.suite_editor import SuiteEditor


@dataclass(frozen=True)
class DraftPlan:
    """The parts of a suite that are to be drafted, and what they are drafted from."""

    editor: SuiteEditor
    tested: SkillUnderTest
    siblings: list[Skill]
    rules: list[SkillRule]
    assertions: list[tuple[Case, list[ArmRun]]]
    """The cases that await them, each with its stored runs."""
    cases: bool
    queries: bool
    refusals: list[str]
    """Why the other parts that were asked for could not be written."""
    unread: list[str]
    """The parts that are passed over, since their drafts await approval."""

    @property
    def has_work(self) -> bool:
        return bool(self.assertions or self.cases or self.queries)

    @property
    def fills_a_gap(self) -> bool:
        """Whether it drafts a part of which the suite has nothing yet."""
        suite = self.tested.suite
        return bool(self.assertions) or (self.cases and not suite.cases) or (self.queries and not suite.queries)

    @property
    def mapped_cases(self) -> list[Case]:
        """The cases that may test a rule. They are those of `audit`, so its map is not paid for again."""
        return [case for case in self.tested.suite.cases if not case.skipped]


def plan_drafts(editor: SuiteEditor, reader: SkillReader, *, is_one_of_many: bool) -> DraftPlan:
    """Tries a sample of each part on the suite's text, so that the model is not paid for what cannot be written.

    One skill of many gets no more of a part whose drafts await approval, so a command that stopped can be run again.
    """
    suite = editor.first
    settings = editor.settings
    parts: Sequence[str] = settings.only or ("cases", "queries", "assertions")
    refusals = []
    unread = [part for part in _parts_with_drafts(suite) if part in parts] if is_one_of_many else []
    parts = [part for part in parts if part not in unread]

    def can_write(addition: Callable[..., Texts], *sample: object) -> bool:
        try:
            return bool(addition(suite, *sample))
        except InputError as error:
            refusals.append(str(error))
            return False

    waiting = []
    if "assertions" in parts:
        for case, runs in awaiting_assertions(suite, results_folder(suite.skill, settings)):
            if can_write(with_assertions, case.key, ["sample"]):
                waiting.append((case, runs))
    cases = "cases" in parts and can_write(with_cases, [{"prompt": "sample"}])
    queries = "queries" in parts and can_write(with_queries, [{"query": "sample"}], settings.queries)
    if not (waiting or cases or queries or unread):
        nothing = f"{suite.skill.name}: no case has stored outputs and no assertions; run the suite first"
        raise InputError("\n".join(refusals) or nothing)
    tested = reader.read(suite, context=settings.context)
    return DraftPlan(
        editor=editor,
        tested=tested,
        siblings=siblings_of(suite.skill) if queries else [],
        rules=rules_of(tested.bundle),
        assertions=waiting,
        cases=cases,
        queries=queries,
        refusals=list(dict.fromkeys(refusals)),
        unread=unread,
    )


def _parts_with_drafts(suite: Suite) -> list[str]:
    parts: dict[str, Sequence[Case | Query]] = {"cases": suite.cases, "queries": suite.queries}
    return [part for part, items in parts.items() if any(item.draft for item in items)]
