"""Drafting the parts of one suite. Each is written as soon as it is paid for and tried."""

from functools import partial

from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.errors import CommandStopped
from skill_evals.execution.metered_model import MeteredModel
from skill_evals.execution.rule_mapping import map_rules
from skill_evals.execution.session import Session
from skill_evals.planning.ignored_files import conceal_inputs
from skill_evals.report.init import InitResult
from skill_evals.store.cache import ReplyCache
from skill_evals.store.workspace import Workspace
from skill_evals.suites.editing.extending import Row, with_assertions
from skill_evals.suites.model import Case
from skill_evals.suites.rules import SkillRule
from skill_evals.wording import count
from skill_evals.workflows.drafting.drafter import Drafter
from skill_evals.workflows.drafting.material import SkillMaterial
from skill_evals.workflows.drafting.plan import DraftPlan
from skill_evals.workflows.drafting.trial import DraftTrial
from skill_evals.workflows.drafting.vetting import Vetting


class SkillDrafting:
    """Carries out one plan, on a session that other skills may share."""

    def __init__(self, plan: DraftPlan, session: Session) -> None:
        self.plan = plan
        self.is_finished = not plan.has_work
        self._session = session
        self._editor = plan.editor
        self._suite = plan.tested.suite
        self._vetting = Vetting()

    async def run(self) -> None:
        """The session must have opened the model already, which only its main task may do."""
        if self.is_finished:
            return
        plan = self.plan
        settings = self._editor.settings
        opened = await self._session.model(settings)
        material = SkillMaterial(plan.tested, plan.siblings, opened.max_chars)
        suite = self._suite
        conceal_inputs(suite, DependencyReader(suite), [plan.tested.bundle], suite.cases, suite.queries)
        folder = Workspace.chosen(settings.workspace).open(suite.skill)
        model = self._session.metered(opened, self._session.costs(settings, suite.skill.name, folder))
        cache = self._session.cache(folder)
        drafter = Drafter(model, material)
        trial = DraftTrial(self._session, plan.tested, settings, model)
        self._note(f"asking {model.name} for drafts.")
        for case, runs in plan.assertions:
            ask = partial(drafter.assertions, case, runs)
            await self._vetting.vet(ask, partial(trial.of_assertions, case), partial(self._add_assertions, case))
        if plan.cases:
            untested = await self._untested_rules(model, cache)
            await self._vetting.vet(partial(drafter.cases, untested), trial.of_case, self._editor.add_cases)
        if plan.queries:
            self._editor.add_queries(await drafter.queries())
        self.is_finished = True

    def result(self, stop: CommandStopped | None) -> InitResult:
        """What was added. `stop` is what ended the command early, if anything did."""
        stopped = str(stop) if stop and not self.is_finished else None
        return self._editor.result().model_copy(update=vars(self._vetting) | {"stopped": stopped})

    def _add_assertions(self, case: Case, rows: list[Row]) -> None:
        if rows and case in self._editor.suite().cases:
            self._editor.add(partial(with_assertions, key=case.key, assertions=rows[0]["assertions"]))

    async def _untested_rules(self, model: MeteredModel, cache: ReplyCache) -> list[SkillRule]:
        """The rules that no case is known to test, counting the assertions that were just drafted."""
        rules = self.plan.rules
        cases = self.plan.mapped_cases
        if self.plan.assertions:
            cases = [case for case in self._editor.suite().cases if not case.skipped]
        rule_map = await map_rules(model, cache, rules, cases)
        untested = [rule for number, rule in enumerate(rules) if not rule_map.links_of(number)]
        if rule_map.problem:
            self._session.progress.note(f"warning: {rule_map.problem} So every rule counts as untested.")
        elif rule_map.model:
            self._note(f"no case tests {len(untested)} of {count(len(rules), 'rule')}, in the model's opinion.")
        return untested

    def _note(self, text: str) -> None:
        self._session.progress.note(f"{self._suite.skill.name}: {text}")
