"""`--draft --dry-run`: the questions that a plan leads to, priced by the length of their material."""

from dataclasses import dataclass

from skill_evals.analysis.controls import CONTROLS
from skill_evals.judging.rule_map import USUAL_CHARS, map_questions
from skill_evals.llm import backend_name, model_name
from skill_evals.records import Estimate
from skill_evals.settings import Settings
from skill_evals.spending.cost_history import ROUGH_QUESTION
from skill_evals.spending.prices import cost_of
from skill_evals.workflows.drafting import instructions
from skill_evals.workflows.drafting.material import Material, SkillMaterial, size_of
from skill_evals.workflows.drafting.plan import DraftPlan
from skill_evals_runner.events import Usage
from skill_evals_runner.job import CONTROL

_CHARS_A_TOKEN = 3.5
_TOKENS_A_SECOND = 60


@dataclass(frozen=True)
class _Asked:
    """One question, by the tokens that go in and that are likely to come out."""

    tokens_in: int
    tokens_out: int

    @classmethod
    def of(cls, system: str, material: Material, tokens_out: int) -> "_Asked":
        return cls(round((len(system) + size_of(material)) / _CHARS_A_TOKEN), tokens_out)

    def cost(self, settings: Settings) -> float:
        if backend_name(settings) == "local":
            return 0
        usage = Usage(input_tokens=self.tokens_in, output_tokens=self.tokens_out)
        cost = cost_of(usage, settings.prices, model_name(settings))
        return ROUGH_QUESTION if cost is None else cost


_GRADE = _Asked(2500, 500)


def estimate_drafts(plan: DraftPlan) -> Estimate:
    """The likely cost is that of drafts that all pass their controls. The most has each of them redone."""
    settings = plan.editor.settings
    material = SkillMaterial(plan.tested, plan.siblings, USUAL_CHARS)
    grades = [_GRADE] * len(CONTROLS) * settings.judge_votes
    once = []
    redoable = []
    for case, runs in plan.assertions:
        redoable += [_Asked.of(instructions.FOR_ASSERTIONS, material.for_assertions(case, runs), 500), *grades]
    if plan.cases:
        for question in map_questions(plan.rules, plan.mapped_cases, USUAL_CHARS):
            texts = [rule.text for rule in question.rules.values()] + [each.text for each in question.assertions]
            once.append(_Asked.of("", {"texts": texts}, 2000))
        redoable.append(_Asked.of(instructions.FOR_CASES, material.for_cases(plan.rules), 1200 * instructions.CASES))
        redoable += grades * instructions.CASES
    if plan.queries:
        once.append(_Asked.of(instructions.FOR_QUERIES, material.for_queries(), 60 * instructions.QUERIES))
    likely = [*once, *redoable]
    most = [*likely, *redoable]
    return Estimate(
        skill=plan.tested.suite.skill.name,
        agent=CONTROL,
        model=model_name(settings),
        case_runs=0,
        query_runs=0,
        questions=len(most),
        cost_usd=round(sum(asked.cost(settings) for asked in most), 4),
        seconds=_seconds(most),
        basis="rough",
        likely_cost_usd=round(sum(asked.cost(settings) for asked in likely), 4),
        likely_seconds=_seconds(likely),
    )


def _seconds(questions: list[_Asked]) -> float:
    return round(sum(asked.tokens_out for asked in questions) / _TOKENS_A_SECOND, 1)
