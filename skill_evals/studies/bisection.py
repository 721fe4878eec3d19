"""Find the commit that broke a case. Each version is exported apart, and tested with today's suite."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from skill_evals.analysis import stats
from skill_evals.analysis.bisection import Bisection, Fall, Step, worst_fall
from skill_evals.analysis.diff import diff
from skill_evals.analysis.scores import Marks
from skill_evals.errors import CommandStopped, InputError
from skill_evals.execution.estimate import estimate
from skill_evals.execution.resume import open_bench, resumable
from skill_evals.execution.run_spec import Arm
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.session import Session
from skill_evals.execution.subject import Subject
from skill_evals.execution.versions import Older, at_commit
from skill_evals.git import Repository
from skill_evals.records import Estimate, Manifest, Purpose, Version
from skill_evals.store import files
from skill_evals.store.committed import pin_path, read_pin
from skill_evals.studies.cases import first_gap, marks_by_case, scored_cases
from skill_evals.suites.model import Case, Suite

FRESH_RUNS = 8
MOST_ROUNDS = 3
"""A version whose score is ambiguous gets `--runs` again, up to this many times in all."""


@dataclass(frozen=True)
class BisectionPlan:
    subject: Subject
    cases: Sequence[Case]
    versions: Sequence[Older]
    """From the good one to the bad one."""
    untested: Mapping[int, Sequence[str]]
    """By a version's place: the commits just before it in which the skill cannot be read."""

    @classmethod
    def of(cls, subject: Subject, good: str | None, bad: str | None) -> "BisectionPlan":
        return cls(subject, scored_cases(subject, held_out=True), *_distinct(_history(subject, good, bad)))

    def manifest(self) -> Manifest:
        manifest = self.subject.manifest("bisect", self.cases)
        ends = {"good": self.versions[0].version.hash, "bad": self.versions[-1].version.hash}
        return manifest.model_copy(update={"settings": manifest.settings | ends})

    def estimate(self, jobs: int) -> Estimate:
        runs = self.subject.settings.runs
        search = (len(self.versions) - 2).bit_length() * runs + 2 * FRESH_RUNS
        resumed = resumable(self.subject, self.manifest(), "bisect")
        made = Counter(run.record.case for run in resumed.runs() if not run.record.failure) if resumed else Counter()
        followed = max(self.cases, key=lambda case: made[case.key])
        planned = [(case, max(0, 2 * runs + search * (case is followed) - made[case.key])) for case in self.cases]
        shape = {"cases": [case.key for case in self.cases], "arms": [f"of {len(self.versions)} versions"]}
        return estimate(self.subject, jobs, planned).model_copy(
            update=shape | {"may_confirm": True, "stored_runs": made.total()}
        )


def _history(subject: Subject, good: str | None, bad: str | None) -> list[Older | str]:
    """Oldest first. A commit in which the skill cannot be read is given by its hash."""
    suite = subject.suite
    if not (repository := Repository.around(suite.skill.path)):
        raise InputError(f"{suite.skill.path}: not in a git repository")
    ends = {ref: repository.commit(ref) for ref in filter(None, (good, bad or "HEAD"))}
    if missing := [ref for ref, commit in ends.items() if not commit]:
        raise InputError(f"{repository.root}: no commit named {missing[0]}{repository.hint()}")
    last = str(ends[bad or "HEAD"])
    first = ends[good] if good else _pinned_commit(suite, repository, last)
    if first and not repository.is_ancestor(first, last):
        raise InputError(f"--good {good} is not an ancestor of {bad or 'HEAD'}{repository.hint()}")
    log = ("log", "--first-parent", "--format=%H %s")
    lines = repository.git(*log, "-1", first).splitlines() if first else []
    span = f"{first}..{last}" if first else last
    lines += repository.git(*log, "--reverse", span, "--", str(suite.skill.path)).splitlines()
    found = [at_commit(suite, commit, title) or commit for commit, _, title in (line.partition(" ") for line in lines)]
    for flag, ref, end in (("--good", good, found[:1]), ("--bad", bad, found[-1:])):
        if ref and not any(isinstance(version, Older) for version in end):
            raise InputError(f"{flag} {ref}: {suite.skill.path} is no readable skill in that commit")
    found += [] if bad else [Older(subject.skill, Version(hash=subject.skill.hash))]
    if len({version.version.hash for version in found if isinstance(version, Older)}) < 2:
        reason = f"is the same from the good version to the bad; give an older --good{repository.hint()}"
        raise InputError(f"{subject.skill.name} {reason}")
    return found


def _distinct(history: Sequence[Older | str]) -> tuple[list[Older], dict[int, list[str]]]:
    versions: list[Older] = []
    untested: dict[int, list[str]] = {}
    for entry in history:
        if isinstance(entry, str):
            untested.setdefault(len(versions), []).append(entry)
        elif versions and entry.version.hash == versions[-1].version.hash:
            untested.pop(len(versions), None)  # Whatever those commits did has been undone.
        else:
            versions.append(entry)
    return versions, untested


def _pinned_commit(suite: Suite, repository: Repository, last: str) -> str | None:
    """A pin's own commit is gone after a squash, and is too old if the edit was committed with the pin."""
    if not (pin := read_pin(suite)):
        return None
    refs = (None if pin.version.uncommitted else pin.version.commit, repository.last_change(pin_path(suite)))
    commits = (repository.commit(ref) for ref in refs if ref)
    return next((commit for commit in commits if commit and repository.is_ancestor(commit, last)), None)


async def bisect(lab: Session, plan: BisectionPlan) -> Bisection:
    subject, versions = plan.subject, plan.versions
    bench = await open_bench(lab, subject, plan.manifest(), prefix="bisect")
    search = _Search(plan, bench)
    try:
        details = await search.run()
    except CommandStopped as halt:
        details = {"result": "unfinished", "stopped": str(halt)}
    details |= search.learnt()
    found = Bisection(skill=subject.skill.name, path=str(bench.iteration.path), versions=len(versions), **details)
    files.write(bench.iteration.report_path("bisection.json"), found)
    return found


@dataclass
class _Search:
    plan: BisectionPlan
    bench: IterationRunner
    seen: dict[int, list[Marks]] = field(default_factory=dict)
    """The broken case's runs, by version."""
    followed: tuple[Case, Fall] | None = None

    async def run(self) -> dict[str, Any]:
        versions, runs = self.plan.versions, self.plan.subject.settings.runs
        low, high = 0, len(versions) - 1
        good, bad = await self._measure(self.plan.cases, (low, high), range(1, runs + 1))
        if not (fall := worst_fall(good, bad)):
            return {"result": "not_broken"}
        case = next(case for case in self.plan.cases if case.key == fall.case)
        self.seen = {low: good[case.key], high: bad[case.key]}
        self.followed = case, fall
        # A fall that may be chance is not worth a search.
        if fall.p_value(*self.seen.values()) > stats.LEVEL and await self._confirm(case, fall, low, high) > stats.LEVEL:
            return {"result": "not_broken"}
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if await self._is_bad(case, fall, middle) else (middle, high)
        p_value = await self._confirm(case, fall, low, high)
        return {
            "result": "found" if p_value <= stats.LEVEL else "unconfirmed",
            "first_bad": versions[high].version,
            "last_good": versions[low].version,
            "p_value": p_value,
            "diff": diff(versions[low].skill, versions[high].skill),
            "untested": self.plan.untested.get(high, ()),
        }

    def learnt(self) -> dict[str, Any]:
        """However the search ended."""
        if not self.followed:
            return {}
        case, fall = self.followed
        steps = [
            Step(version=self.plan.versions[place].version, runs=len(marks), pass_rate=fmean(fall.scores(marks)))
            for place, marks in sorted(self.seen.items())
            if marks
        ]
        return {"case": case.name, "assertions": fall.assertions, "steps": steps}

    async def _is_bad(self, case: Case, fall: Fall, place: int) -> bool:
        runs, marks = self.plan.subject.settings.runs, self.seen.setdefault(place, [])
        for done in range(0, MOST_ROUNDS * runs, runs):
            (more,) = await self._measure([case], [place], range(done + 1, done + runs + 1))
            marks += more[case.key]
            if fall.is_clear(marks):
                break
        return fall.is_bad(marks)

    async def _confirm(self, case: Case, fall: Fall, good: int, bad: int) -> float:
        first = MOST_ROUNDS * self.plan.subject.settings.runs + 1
        sides = await self._measure([case], (good, bad), range(first, first + FRESH_RUNS), "confirmation")
        return fall.p_value(*(side[case.key] for side in sides))

    async def _measure(
        self, cases: Sequence[Case], places: Sequence[int], numbers: range, purpose: Purpose = "requested"
    ) -> list[dict[str, list[Marks]]]:
        chosen = [self.plan.versions[place] for place in places]
        arms = [Arm(f"version-{older.version.hash}", older.skill) for older in chosen]
        distinct = list({arm.name: arm for arm in arms}.values())  # A revert brings a version back.
        runs = await self.bench.run_cases(cases, distinct, numbers, purpose)
        if gap := first_gap(runs):
            raise CommandStopped(f"A version could not be measured, so the search cannot go on ({gap}). Try --resume.")
        return [marks_by_case(runs, arm.name) for arm in arms]
