"""What earlier iterations say about the next: its cost, its slowest cases, and the runs that it can reuse."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from skill_evals.execution.agents import Choice
from skill_evals.execution.budget import Work
from skill_evals.execution.run_spec import Trial
from skill_evals.execution.subject import Subject
from skill_evals.judging import needs_judge
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Manifest, Role, RunRecord
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import ITERATION
from skill_evals.suites.model import Case, Query

RECENT = 3
RECENT_QUESTIONS = 50


@dataclass(frozen=True)
class Expected:
    """One run, with its grading."""

    cost: float
    seconds: float
    rough: bool = False
    """The cost is a typical figure, not this skill's."""


ROUGH_CASE = Expected(0.40, 120, rough=True)
ROUGH_QUERY = Expected(0.05, 10, rough=True)
ROUGH_QUESTION = 0.03
"""One request to the judge or the optimizer."""


class Past:
    def __init__(self, subject: Subject, prefix: str = ITERATION) -> None:
        """Runs are reused from iterations and from folders of this `prefix`. Costs are learnt from every folder."""
        self._subject, folder = subject, subject.folder
        self._iterations = [it for name in dict.fromkeys((prefix, ITERATION)) for it in folder.iterations(name)[::-1]]
        self._all = folder.iterations("[!.]*")
        self._taken: set[str] = set()
        self._work: dict[str | None, Work] = {}
        self._expected: dict[str | None, Expected] = {}

    def expected(self, item: Case | Query) -> Expected:
        if (key := item.key if isinstance(item, Case) else None) not in self._expected:
            self._expected[key] = self._expect(item)
        return self._expected[key]

    def _expect(self, item: Case | Query) -> Expected:
        rough = ROUGH_CASE if isinstance(item, Case) else ROUGH_QUERY
        runs = self._runs.get(item.key) if isinstance(item, Case) else None
        runs = runs or self._of_kind(item)
        costs = [cost for cost, _ in runs if cost is not None]
        seconds = fmean(seconds for _, seconds in runs) if runs else rough.seconds
        if costs:
            return Expected(fmean(costs), seconds)
        settings, flat = self._subject.settings, self._subject.flat_cost
        judging = ROUGH_QUESTION * settings.judge_votes * (isinstance(item, Case) and needs_judge(item))
        return Expected(judging + (rough.cost if flat is None else flat), seconds, rough=True)

    def question(self, role: Role) -> Expected:
        """One request, by the latest ones in that role."""
        calls = (call for call in self._subject.folder.costs.read() if call.role == role)
        costs = [call.cost_usd for call in calls if call.cost_usd is not None][-RECENT_QUESTIONS:]
        return Expected(fmean(costs), 0) if costs else Expected(ROUGH_QUESTION, 0, rough=True)

    def work(self, item: Case | Query) -> Work:
        if (key := item.key if isinstance(item, Case) else None) not in self._work:
            kind = (self._subject.suite.skill.path, self._subject.choice, type(item))
            dearest, own = _dearest(self._of_kind(item)), _dearest(self._runs.get(key, []))
            self._work[key] = Work(kind, self.expected(item).cost, dearest, own)
        return self._work[key]

    def reusable(self, trial: Trial, number: int) -> tuple[str, RunFolder, RunRecord] | None:
        """A run of the same inputs and the same repeat, and its origin. No origin is handed out twice."""
        for iteration in self._iterations:
            for arm in dict.fromkeys((trial.arm.name, WITH_SKILL, WITHOUT_SKILL, OLD_SKILL)):
                folder = run_folder(iteration, trial.item, arm, number)
                record = folder.record()
                # Confirmation runs exist because a case looked broken, and belong to that one test.
                if not record or record.failure or record.purpose == "confirmation":
                    continue
                origin = record.reused_from or f"{iteration.name}/{iteration.id_of(folder)}"
                if record.input_hash == trial.input_hash and origin not in self._taken:
                    self._taken.add(origin)
                    return origin, folder, record
        return None

    def _of_kind(self, item: Case | Query) -> list[tuple[float | None, float]]:
        return self._runs.get(type(item), [])

    @cached_property
    def _runs(self) -> dict[object, list[tuple[float | None, float]]]:
        """The cost and seconds of recent runs on this agent, by case key and by kind."""
        found: dict[object, list[tuple[float | None, float]]] = defaultdict(list)
        taken = Counter[type]()
        dated = [(it.manifest(), it) for it in self._all]
        for manifest, iteration in sorted(dated, key=lambda pair: pair[0].created_at, reverse=True):
            # Each kind has its own window, so that a day's work on triggers does not push the cases out.
            kinds = {type(item) for item in (*manifest.cases, *manifest.queries) if taken[type(item)] < RECENT}
            if not kinds or not made_by(manifest, self._subject.choice):
                continue
            results = iteration.results()
            judging: dict[str | None, float] = defaultdict(float)
            votes = self._subject.settings.judge_votes / manifest.settings.get("judge_votes", 1)
            for call in results.calls:
                judging[call.run] += votes * (call.cost_usd or 0) if call.role == "judge" else 0
            seen: set[type] = set()
            for run in results.runs:
                record = run.record
                kind = Query if record.case is None else Case
                if kind in kinds and not record.failure and record.seconds is not None:
                    seen.add(kind)
                    cost = None if record.cost_usd is None else record.cost_usd + judging[run.id]
                    for key in filter(None, (kind, record.case)):
                        found[key].append((cost, record.seconds))
            taken.update(seen)
        return found


def _dearest(runs: list[tuple[float | None, float]]) -> float | None:
    return max((cost for cost, _ in runs if cost is not None), default=None)


def made_by(manifest: Manifest, choice: Choice) -> bool:
    return (manifest.settings.get("agent"), manifest.settings.get("model")) == (choice.label, choice.model)


def run_folder(iteration: Iteration, item: Case | Query, arm: str, number: int) -> RunFolder:
    if isinstance(item, Case):
        return iteration.case_run(item.key, arm, number)
    return iteration.query_run(item.number, arm, number)
