"""What a skill's recent runs cost, and what those costs depended on."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from skill_evals.changes.parts import changed_parts, changed_staging
from skill_evals.checks import JudgedCheck
from skill_evals.errors import InputError
from skill_evals.planning.plan import Plan
from skill_evals.records import Fingerprint, Manifest, Results, RunRecord
from skill_evals.settings import OPTIONS
from skill_evals.store.iteration import Iteration
from skill_evals.suites.model import Case, Query

RECENT = 3
_OPTIONS_OF_A_RUN = ("agent_option", *(key for key, option in OPTIONS.items() if option.affects == "runs"))


@dataclass(frozen=True, eq=False)
class CostSample:
    """An earlier run."""

    manifest: Manifest
    record: RunRecord
    seconds: float
    judging: float
    """What the judge's model is known to have cost for it, scaled to today's number of votes."""

    @property
    def kind(self) -> type:
        return Query if self.record.case is None else Case

    @property
    def finished(self) -> bool:
        """False if its ceiling stopped it, which shows only that the case costs more than that."""
        return not self.record.failure

    def is_judged_as(self, today: Manifest, case: Case) -> bool:
        """Whether the same judge was given the same assertions as it would be for today's case."""
        if (self.manifest.judge, self.manifest.judge_model) != (today.judge, today.judge_model):
            return False
        before = _judged_assertions(self.manifest, self.record.case)
        after = _judged_assertions(today, case.key)
        return before.keys() == after.keys() and not any(changed_parts(before[text], after[text]) for text in after)

    def predates_edit(self, today: Manifest, item: Case | Query) -> bool:
        """Whether the two manifests show an edit that bears on its cost.

        This is for estimates, which do not start the agent. A run's input hash is exact, but needs the agent's version.
        """
        before = self.manifest
        if changed_staging(before.dependencies, today.dependencies.staged):
            return True
        if (before.prices_hash, before.activation) != (today.prices_hash, today.activation):
            return True
        if changed_parts(before.env_hashes, today.env_hashes):
            return True
        if any(before.option(key) != today.option(key) for key in _OPTIONS_OF_A_RUN):
            return True
        if not isinstance(item, Case) or item.key != self.record.case:
            return False
        if changed_parts(_runs_of(before, item.key), _runs_of(today, item.key)):
            return True
        return bool(_judged_assertions(today, item.key)) and not self.is_judged_as(today, item)


def recent_samples(plan: Plan) -> list[CostSample]:
    """The runs of the skill's latest iterations on the plan's agent and model, in every study."""
    samples = []
    taken = Counter[type]()
    stored = plan.folder.readable_iterations("[!.]*")
    for iteration, manifest in sorted(stored, key=lambda pair: pair[1].created_at, reverse=True):
        # Each kind has its own window, so that a day's work on triggers does not push the cases out.
        kinds = {type(item) for item in (*manifest.cases, *manifest.queries) if taken[type(item)] < RECENT}
        if not (kinds and plan.agent.made(manifest)):
            continue
        runs = [run for run in _samples_in(iteration, plan.settings.judge_votes) if run.kind in kinds]
        samples += runs
        taken.update({run.kind for run in runs if run.finished})
    return samples


def _samples_in(iteration: Iteration, votes: int) -> Iterator[CostSample]:
    """The iteration's runs that say something about cost. An estimate can do without a damaged iteration."""
    try:
        results = iteration.results()
    except InputError:
        return
    judging = _judging_costs(results, votes)
    for run in results.runs:
        record = run.record
        if record.seconds is None or (record.failure and record.failure.kind != "ceiling"):
            continue
        yield CostSample(results.manifest, record, record.seconds, judging[run.id])


def _judging_costs(results: Results, votes: int) -> defaultdict[str | None, float]:
    """What the judge's model is known to have cost for each run, scaled to this number of votes."""
    scale = votes / results.manifest.settings.get("judge_votes", 1)
    costs = defaultdict[str | None, float](float)
    for call in results.calls:
        if call.cost_usd is None:
            continue
        if call.role == "judge":
            costs[call.run] += scale * call.cost_usd
        elif call.role == "user":
            costs[call.run] += call.cost_usd
    return costs


def _runs_of(manifest: Manifest, key: str) -> Fingerprint:
    dependencies = manifest.dependencies.cases.get(key)
    return dependencies.runs if dependencies else {}


def _judged_assertions(manifest: Manifest, key: str | None) -> dict[str, Fingerprint]:
    """The fingerprints of a case's assertions for the judge, by their text. Typed checks cost nothing."""
    dependencies = manifest.dependencies.cases.get(key or "")
    grades = dependencies.grades if dependencies else {}
    checks = [check for case in manifest.cases if case.key == key for check in case.checks]
    return {check.text: grades.get(check.text, {}) for check in checks if isinstance(check, JudgedCheck)}
