"""Put each case through its controls, ask a model which rules are tested and, with `--mutate`, take rules out."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from skill_evals.analysis.controls import CONTROLS, SOLUTION
from skill_evals.analysis.sampling.wants import Want
from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped, Exit
from skill_evals.execution.controls import ControlRunner
from skill_evals.execution.dry_run import FurtherWork, in_all
from skill_evals.execution.rule_mapping import map_rules
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.tasks import gather
from skill_evals.judging import needs_judge
from skill_evals.judging.rule_map import USUAL_CHARS, map_questions
from skill_evals.llm import backend_name, model_name
from skill_evals.planning.agents import NO_AGENT, PreparedAgent, only_agent
from skill_evals.planning.plan import Plan, new_plan
from skill_evals.planning.selection import require_sound, selected_cases
from skill_evals.planning.skill import SkillReader
from skill_evals.planning.suite_terms import thresholds_of
from skill_evals.progress import Progress
from skill_evals.records import Estimate, Manifest, RuleMap, StoredRun
from skill_evals.settings import Settings
from skill_evals.spending.cost_history import CostEstimator
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.audit import report
from skill_evals.studies.audit.analysis import Audit, RuleEvidence, StoredEvidence, audited_case
from skill_evals.studies.audit.evidence import stored_evidence
from skill_evals.studies.audit.search import RuleSearch, likely_runs, most_runs, search
from skill_evals.studies.base import Study
from skill_evals.studies.buying import Orders, buy
from skill_evals.suites.model import Case, Suite
from skill_evals.suites.rules import rules_of, without_rules
from skill_evals_runner.data import Data

_MAP = "map.json"
_EVIDENCE = "evidence.json"
_NO_MODEL = "No judge is set up. Run skill-lift doctor to see how to set one."


class AuditStudy(Study):
    """Whether the cases can be failed and passed, and which of the skill's rules they hold in place."""

    kinds = ("audit",)
    always_resumes = True  # A solution may have been mended, and what errored is tried again.
    stored_types: ClassVar[dict[str, type[Data]]] = {"audit": Audit, "map": RuleMap, "evidence": StoredEvidence}

    def __init__(self, suite: Suite, settings: Settings, reader: SkillReader) -> None:
        super().__init__("audit", _plan(suite, settings, reader))
        self._rules = rules_of(self.plan.skill.bundle)
        self._searched_cases = [case for case in self.plan.cases if case.scored and settings.mutate and self._rules]

    def requests(self) -> list[RunRequest]:
        return self._orders().new(self._search(RuleMap(), []).wants)

    def asks_first(self) -> bool:
        return self.plan.settings.mutate

    def further_work(self, resumed: Iteration | None) -> FurtherWork:
        of_controls = 0
        for case in filter(needs_judge, self.plan.cases):
            controls = [name for name in CONTROLS if (case.whole_solution if name == SOLUTION else case.scored)]
            made = _stored_controls(resumed, case) if resumed else {}
            of_controls += sum(name not in made or not made[name].grading for name in controls)
        questions = of_controls * self.plan.settings.judge_votes
        if self.plan.manifest.judge_model and not (resumed and (resumed.path / _MAP).is_file()):
            questions += len(map_questions(self._rules, self.plan.cases, USUAL_CHARS))
        runs = [(case, most_runs(len(self._rules)) - 2) for case in self._searched_cases]
        return FurtherWork(runs, questions)

    def estimate(self, agent: PreparedAgent, resumed: Iteration | None, jobs: int) -> Estimate:
        """The most, and beside it the likely cost if each case guards one rule."""
        most = super().estimate(agent, resumed, jobs)
        if not most.case_runs:
            return most.model_copy(update={"cases": [], "arms": []})
        estimator = CostEstimator(self.plan)
        made = [run.record.case for run in resumed.readable_runs()] if resumed else []
        steps = []
        for case in self._searched_cases:
            steps.append((estimator.expected(case), max(2, likely_runs(len(self._rules)) - made.count(case.key))))
        runs = sum(count for _, count in steps)
        # The runs of one case mostly wait for each other.
        likely = in_all([*steps, (estimator.question("judge"), most.questions)], min(jobs, 2 * len(steps)))
        changes = {"likely_case_runs": runs, "likely_cost_usd": round(likely.cost, 4), "likely_seconds": likely.seconds}
        return most.model_copy(update=changes | {"is_search": False, "arms": ["the skill less some of its rules"]})

    async def run(self, runner: IterationRunner) -> None:
        iteration = runner.iteration
        if not (iteration.path / _EVIDENCE).is_file():
            files.write(iteration.path / _EVIDENCE, stored_evidence(self.plan))
        controls = ControlRunner(self.plan, runner.grader)
        tasks: list[Callable[[], Awaitable[object]]] = [partial(controls.run, case) for case in self.plan.cases]
        tasks.append(partial(self._map, runner))
        await gather(tasks)
        await self._mutate(runner, _stored_map(iteration))

    @classmethod
    def report(cls, iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
        audit = audit_of(iteration)
        report.write(iteration, audit, cls.result_path(iteration))
        code = Exit.MEASURED if audit.complete else Exit.INCOMPLETE
        if settings.strict and audit.fails_strictly:
            if iteration.manifest().thresholds.advisory:
                progress.note(f"{audit.skill}: its suite is advisory, so these problems do not fail --strict.")
            else:
                code = Exit.FAILED
        stop = CommandStopped(audit.stopped) if audit.stopped else None
        return CommandResult([audit], report.summary(audit, iteration), code, stop)

    async def _map(self, runner: IterationRunner) -> None:
        """Store the map. Even a failed one stands once there are runs, since the search's order rests on it."""
        path = runner.iteration.path / _MAP
        if path.is_file() and (not _stored_map(runner.iteration).problem or runner.iteration.readable_runs()):
            return
        if not map_questions(self._rules, self.plan.cases, USUAL_CHARS):
            rule_map = RuleMap()
        elif runner.model is None:
            rule_map = RuleMap(problem=_NO_MODEL)
        else:
            try:
                rule_map = await map_rules(runner.model, runner.grader.cache, self._rules, self.plan.cases)
            except CommandStopped as stop:
                # An agent's program that happens to be installed may have no login, and no case needs one.
                if stop.kind != "error" or _has_chosen_judge(self.plan.settings) or self._needs_model:
                    raise
                rule_map = RuleMap(problem=str(stop))
        files.write(path, rule_map)

    @property
    def _needs_model(self) -> bool:
        return any(needs_judge(case) or case.needs.has_model_user for case in self.plan.cases)

    async def _mutate(self, runner: IterationRunner, rule_map: RuleMap) -> None:
        made: dict[str, StoredRun] = {}
        orders = self._orders()

        def wanted() -> list[Want]:
            found = self._search(rule_map, list(made.values()))
            self._add_arms(orders, found)
            return found.wants

        async def run(requests: Sequence[RunRequest]) -> None:
            made.update({run.id: run for run in await runner.run(requests)})

        await buy(wanted, orders, run)

    def _search(self, rule_map: RuleMap, runs: Sequence[StoredRun]) -> RuleSearch:
        return search(len(self._rules), [case.key for case in self._searched_cases], rule_map.links, runs)

    def _orders(self) -> Orders:
        orders = Orders(self.plan.cases, (), ())
        self._add_arms(orders, self._search(RuleMap(), []))
        return orders

    def _add_arms(self, orders: Orders, found: RuleSearch) -> None:
        skill = self.plan.skill.bundle
        for name in {want.arm for want in found.wants} - orders.arms.keys():
            removed = [self._rules[number] for number in found.removals[name]]
            orders.arms[name] = Arm(name, without_rules(skill, removed) if removed else skill)


def _plan(suite: Suite, settings: Settings, reader: SkillReader) -> Plan:
    if settings.mutate:
        agent = only_agent(settings)
    else:
        agent = NO_AGENT
        settings = replace(settings, cluster=None, reuse=False)
    cases = selected_cases(suite, settings, agent)
    require_sound(suite, cases)
    skill = reader.read(suite, settings.with_, settings.context)
    solved = [case.key for case in cases if case.whole_solution]
    chosen = {case.key for case in cases}
    left_out = sum(case.scored and not case.skipped and case.key not in chosen for case in suite.cases)
    design = {"mutate": settings.mutate, "solved": solved, "left_out": left_out}
    plan = new_plan("audit", skill, agent, settings, cases, design=design, thresholds=thresholds_of(suite, settings))
    if backend := backend_name(settings):  # The map takes a model, even where no assertion does.
        plan = replace(plan, manifest=_with_judge(plan.manifest, backend, settings))
    return plan


def _with_judge(manifest: Manifest, backend: str, settings: Settings) -> Manifest:
    return manifest.model_copy(update={"judge": backend, "judge_model": model_name(settings)})


def _has_chosen_judge(settings: Settings) -> bool:
    return settings.judge != "auto" or bool(settings.judge_url or settings.judge_model)


def audit_of(iteration: Iteration) -> Audit:
    """Work out an audit's result from its stored files, however far it got."""
    manifest = iteration.manifest()
    rules = rules_of(report.audited_skill(iteration, manifest.skill))
    rule_map = _stored_map(iteration)
    evidence = files.read_if_present(iteration.path / _EVIDENCE, StoredEvidence) or StoredEvidence()
    runs = iteration.runs()
    searched = None
    if manifest.design["mutate"]:
        searched = search(len(rules), [case.key for case in manifest.cases if case.scored], rule_map.links, runs)

    cases = []
    for case in manifest.cases:
        own_runs = [run for run in runs if run.record.case == case.key]
        has_solution = case.key in manifest.design["solved"]
        controls = _stored_controls(iteration, case)
        cases.append(audited_case(case, controls, evidence, own_runs, searched, has_solution=has_solution))
    of_rules = RuleEvidence(manifest.cases, rule_map, searched, is_of_every_case=not manifest.design["left_out"])
    return Audit(
        skill=manifest.skill,
        path=str(iteration.path),
        complete=not (manifest.stop or any(case.gaps for case in cases)),
        stopped=manifest.stopped,
        mutated=searched is not None,
        cases=tuple(cases),
        cases_left_out=manifest.design["left_out"],
        rules=tuple(of_rules.audited(number, rule) for number, rule in enumerate(rules)),
        map_model=rule_map.model,
        map_problem=rule_map.problem,
        runs=len(runs),
        provenance=runs[0].record.provenance if runs else None,
        skill_hash=manifest.version.hash if manifest.version else None,
        suite_hash=manifest.suite_hash,
    )


def _stored_map(iteration: Iteration) -> RuleMap:
    return files.read_if_present(iteration.path / _MAP, RuleMap) or RuleMap(problem="The model has not been asked.")


def _stored_controls(iteration: Iteration, case: Case) -> dict[str, StoredRun]:
    folders = {name: iteration.control_run(case.key, name) for name in CONTROLS}
    runs = {name: folder.run(iteration.id_of(folder)) for name, folder in folders.items()}
    return {name: run for name, run in runs.items() if run}
