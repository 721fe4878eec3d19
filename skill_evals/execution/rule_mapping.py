"""Asking the judge's model which rules a suite tests, within the budget."""

from collections.abc import Sequence
from functools import partial

from skill_evals.execution.metered_model import MeteredModel
from skill_evals.execution.tasks import gather
from skill_evals.judging import Judge
from skill_evals.judging.rule_map import MapQuestion, joined, map_questions
from skill_evals.llm import InvalidReply
from skill_evals.records import RuleMap
from skill_evals.store.cache import ReplyCache
from skill_evals.suites.model import Case
from skill_evals.suites.rules import SkillRule


async def map_rules(
    model: MeteredModel, cache: ReplyCache, rules: Sequence[SkillRule], cases: Sequence[Case]
) -> RuleMap:
    """The model's map. A question that it has answered before costs nothing."""
    judge = Judge(model.model, cache=cache)

    async def answer(question: MapQuestion) -> RuleMap:
        if known := question.recall(judge):
            return known
        try:
            async with model.metered_call("judge") as meter:
                return await question.ask(judge, meter)
        except InvalidReply as error:
            return RuleMap(unknown=tuple(question.rules), problem=f"The model gave no map: {error}.")

    questions = map_questions(rules, cases, model.max_chars)
    if not questions:
        return RuleMap()
    answers = await gather(partial(answer, question) for question in questions)
    if all(each.problem for each in answers):
        return RuleMap(problem=answers[0].problem)
    return joined(model.name, answers)
