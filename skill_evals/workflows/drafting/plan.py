"""Which parts of one suite are to be drafted. Planning spends nothing and writes nothing."""

from collections.abc import Callable
from dataclasses import dataclass

from skill_evals.errors import InputError
from skill_evals.planning.skill import SkillReader, SkillUnderTest, results_folder
from skill_evals.suites.editing.extending import Texts, with_assertions, with_cases, with_queries
from skill_evals.suites.model import Case, Skill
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

    @property
    def mapped_cases(self) -> list[Case]:
        """The cases that may test a rule. They are those of `audit`, so its map is not paid for again."""
        return [case for case in self.tested.suite.cases if not case.skipped]


def plan_drafts(editor: SuiteEditor, reader: SkillReader) -> DraftPlan:
    """Tries a sample of each part on the suite's text, so that the model is not paid for what cannot be written."""
    suite = editor.first
    settings = editor.settings
    parts = settings.only or ("cases", "queries", "assertions")
    refusals = []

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
    if not (waiting or cases or queries):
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
    )
