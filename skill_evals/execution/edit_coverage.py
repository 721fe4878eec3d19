"""Whether any case tests the rules that changed since the old version."""

from dataclasses import replace

from skill_evals.errors import CommandStopped
from skill_evals.execution.circuit_breaker import CircuitBreaker
from skill_evals.execution.metered_model import MeteredModel
from skill_evals.execution.rule_mapping import map_rules
from skill_evals.judging import needs_judge
from skill_evals.judging.rule_map import USUAL_CHARS, map_questions
from skill_evals.planning.plan import Plan
from skill_evals.records import OLD_SKILL, EditedRule, RuleMap
from skill_evals.store.cache import ReplyCache
from skill_evals.suites.rules import SkillRule, edited_rules


class EditQuestion:
    """The question about a plan's diff. It is asked only where the suite uses a judge in any case."""

    def __init__(self, plan: Plan) -> None:
        self._written: list[SkillRule] = []
        self._removed: list[SkillRule] = []
        self._cases = [case for case in plan.skill.suite.cases if not case.skipped]
        if plan.old and plan.manifest.baseline_arm == OLD_SKILL and any(map(needs_judge, plan.cases)):
            self._written, self._removed = edited_rules(plan.old.skill, plan.skill.bundle)

    @property
    def requests(self) -> int:
        """How many it takes. That is one, unless the edit is very large or changes no rule."""
        return len(map_questions([*self._written, *self._removed], self._cases, USUAL_CHARS))

    async def ask(self, model: MeteredModel, cache: ReplyCache) -> tuple[EditedRule, ...]:
        """The edited rules. The answer is only advice, so a model that cannot be asked stops nothing."""
        rules = [*self._written, *self._removed]
        apart = replace(model, breaker=CircuitBreaker())  # If only this request is refused, the judge goes on.
        try:
            rule_map = await map_rules(apart, cache, rules, self._cases)
        except CommandStopped as stop:
            rule_map = RuleMap(problem=str(stop))
        edited = []
        for number, rule in enumerate(rules):
            links = rule_map.links_of(number)
            edited.append(
                EditedRule(
                    file=rule.file,
                    line=rule.line,
                    text=rule.text,
                    is_removed=number >= len(self._written),
                    is_tested=None if links is None else bool(links),
                )
            )
        return tuple(edited)
