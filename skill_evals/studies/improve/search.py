"""The search for a better body, and the proof of its winner."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from skill_evals.analysis import scores, stats
from skill_evals.analysis.gate.critical import critical_checks
from skill_evals.analysis.gate.policy import Policy, marked_critical
from skill_evals.analysis.gate.reference import OldVersion, Reference
from skill_evals.analysis.gate.regression import Regression, fresh_runs_wanted, regression
from skill_evals.analysis.sampling.wants import Want
from skill_evals.changes.skill_diff import diff
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.records import WITH_SKILL, StoredRun
from skill_evals.studies.buying import Orders, buy
from skill_evals.studies.improve.analysis import TriedVersion, standard_error
from skill_evals.studies.replay import RunSource
from skill_evals.studies.scores import graded, rates_by_case
from skill_evals.studies.searching.analysis import PairedTest, paired_test
from skill_evals.studies.searching.rounds import Rounds, SearchLimits
from skill_evals.studies.searching.split import tasks_of
from skill_evals.studies.suggest.edits import Inapplicable, edited
from skill_evals.studies.suggest.records import Edit, Proposal
from skill_evals.suites.model import Case
from skill_evals.wording import quote
from skill_evals_runner.job import Bundle

ORIGINAL = "0"
HELD_OUT_TOTAL = 24
GROWTH = 0.25
LEAST_GROWTH = {"SKILL.md": 2_000, "the other files": 8_000}
"""In bytes, so that a small skill has room too. The other files cost nothing until they are read."""


@dataclass(frozen=True)
class EditBriefing:
    """All that the proposer learns from the search. No held-out case has a way in."""

    round: int
    wanted: int
    leader: Bundle
    cases: Sequence[Case]
    runs: Sequence[StoredRun]
    tried: Sequence[TriedVersion]
    room: dict[str, int]
    """How many more bytes SKILL.md, and the other files, may have."""


Propose = Callable[[EditBriefing], Awaitable[Sequence[Proposal]]]


class BodySearch(Rounds[TriedVersion]):
    """Edits against the best version so far. A version's key is its number."""

    source: RunSource
    propose: Propose

    def __init__(self, cases: Sequence[Case], limits: SearchLimits, skill: Bundle, tell: Callable[[str], None]) -> None:
        super().__init__(ORIGINAL, tell)
        self.cases = cases
        self.limits = limits
        self.dev = [case for case in cases if case.split == "dev"]
        self.held_out = [case for case in cases if case.split == "held-out"]
        self.candidates[ORIGINAL] = TriedVersion(
            number=0, round=0, status="original", arm=WITH_SKILL, size=_size(skill)
        )
        self.skills = {ORIGINAL: skill}
        self.verdict: PairedTest | None = None
        self.regression: Regression | None = None
        self._runs: dict[str, StoredRun] = {}

    @property
    def kept(self) -> list[int]:
        """The edits that lead from the original to the winner."""
        path: list[int] = []
        version = self.candidates[self.leader]
        while version.parent is not None:
            path.insert(0, version.number)
            version = self.candidates[str(version.parent)]
        return path

    @property
    def versions(self) -> list[TriedVersion]:
        """All that were tried, in order. Every edit that the winner holds counts as a winner."""
        kept = self.kept
        return [v.model_copy(update={"status": "winner"}) if v.number in kept else v for v in self.candidates.values()]

    @property
    def proven(self) -> bool:
        better = self.verdict and self.verdict.result == "better"
        return bool(better and self.regression and not self.regression.confirmed and not self.critical_losses)

    @property
    def critical_losses(self) -> list[str]:
        """The critical assertions that the winner failed in some run, and the original in none."""
        return self._critical_losses(self.leader, ORIGINAL)

    def _critical_losses(self, new: str, old: str) -> list[str]:
        runs = [run for run in self._runs.values() if run.record.arm in (self._arm(new).name, self._arm(old).name)]

        def failed(key: str) -> set[tuple[str | None, str | None]]:
            arm = self._arm(key).name
            cases = scores.sort_runs(self.cases, runs, 0, arm, None)
            checks = critical_checks(cases, marked_critical(self.cases))
            return {(check.case, check.assertion) for check in checks if check.outcome == "failed"}

        return sorted({str(name) for _, name in failed(new) - failed(old)})

    def first_requests(self) -> list[RunRequest]:
        return self._dev_requests([ORIGINAL], self.limits.runs)

    def final_requests(self) -> list[RunRequest]:
        return [self._against_original(case, self.limits.held_out_runs) for case in self.held_out]

    def rates(self, key: str, cases: Sequence[Case]) -> list[list[float]]:
        """Return, for each case, the scores of a version's runs so far, apart from those that confirm a break."""
        runs = (run for run in self._runs.values() if run.record.purpose != "confirmation")
        return rates_by_case(runs, self._arm(key).name, cases)

    async def prove(self, source: RunSource) -> None:
        """Test the winner once against the original. If it is better, any case that looks broken gets more runs."""
        if not self.winner:
            return
        self.source = source
        self.tell("Running the held-out cases on the original and the winner.")
        await self._run(self.final_requests())
        tasks = [self._strata(self.winner, ORIGINAL, task) for task in tasks_of(self.held_out)]
        # The variants of one task say no more about further tasks than one of them does.
        interval = stats.t_interval([fmean(stats.differences(strata)) for strata in tasks])
        test = paired_test(self._strata(self.winner, ORIGINAL, self.held_out))
        self.verdict = test.model_copy(update={"interval": interval})
        self.regression = await self._look_for_breaks(buy_fresh_runs=test.result == "better")

    async def _look_for_breaks(self, buy_fresh_runs: bool) -> Regression | None:
        """Judge the winner as the gate would judge a new version, so that "broken" means the same in both."""
        reference = Reference(OldVersion())
        policy = Policy(no_confirm=not buy_fresh_runs)
        planned = max(self.limits.runs, self.limits.held_out_runs)
        arms = (self._arm(self.leader).name, self._arm(ORIGINAL).name)

        def by_case() -> list[scores.CaseRuns]:
            runs = [run for run in self._runs.values() if run.record.arm in arms]
            return scores.sort_runs(self.cases, runs, planned, *arms)

        def wanted() -> Iterator[Want]:
            for key, runs in fresh_runs_wanted(by_case(), reference, policy).items():
                yield from (Want(key, arm, range(planned + 1, planned + 1 + runs), "confirmation") for arm in arms)

        if any(wanted()):
            self.tell("The winner is better, but a case looks broken, so it gets more runs.")
        await buy(wanted, Orders(self.cases, (), map(self._arm, (self.leader, ORIGINAL))), self._run)
        return regression(by_case(), reference, policy)

    def _against_original(self, case: Case, runs: int) -> RunRequest:
        return RunRequest(case, [self._arm(self.leader), self._arm(ORIGINAL)], range(1, runs + 1), fresh=True)

    async def _entrants(self, number: int, limits: SearchLimits) -> list[str] | None:
        leader = self.skills[self.leader]
        arm = self._arm(self.leader).name
        runs = [run for run in self._runs.values() if run.record.arm == arm]
        tried = self.versions[1:]
        room = self._room(leader)
        proposals = await self.propose(EditBriefing(number, limits.candidates, leader, self.dev, runs, tried, room))
        entrants: list[str] = []
        for proposal in proposals:
            if len(entrants) == limits.candidates:
                break
            key = str(len(self.candidates))
            parent = int(self.leader)
            version = TriedVersion(
                number=int(key), round=number, status="unfinished", edit=proposal.edit, parent=parent
            )
            self.candidates[key] = version
            if objection := proposal.objection or self._make(key, proposal.edit, f"edit-{key}"):
                self._update(key, status="rejected", reason=f"it {objection}")
            else:
                entrants.append(key)
        return entrants if proposals else None

    def _make(self, key: str, edit: Edit, arm: str) -> str | None:
        """Make the edit on the leader. Returns why that cannot be done, if it cannot."""
        leader = self.skills[self.leader]
        try:
            skill = edited(leader, edit)
        except Inapplicable as reason:
            return str(reason)
        if same := next((other for other, known in self.skills.items() if known.files == skill.files), None):
            return "restores the original" if same == ORIGINAL else f"repeats edit {same}"
        for part, room in self._room(skill).items():
            if room < 0:
                return f"takes {part} {-room:,} bytes past the limit on growth"
        self.skills[key] = skill
        self._update(key, parent=int(self.leader), arm=arm, size=_size(skill), diff=diff(leader, skill))
        return None

    def _room(self, skill: Bundle) -> dict[str, int]:
        """Return how many more bytes SKILL.md, and the other files, may have."""
        was = _sizes(self.skills[ORIGINAL])
        now = _sizes(skill)
        return {
            part: was[part] + max(least, int(GROWTH * was[part])) - now[part] for part, least in LEAST_GROWTH.items()
        }

    async def _promising(self, key: str) -> bool:
        """Whether it would take the lead.

        Several edits of one round may help, so one that beat its parent is first measured on top of the new leader.
        """
        version = self.candidates[key]
        helped = str(version.parent) != self.leader and self._rank(key) > self._rank(str(version.parent))
        if helped and version.edit and not self._make(key, version.edit, f"edit-{key}-on-{self.leader}"):
            await self._score([key], 1)
        return self._leads(key)

    def _rank(self, key: str) -> tuple[float, ...]:
        """Rank by score. At equal scores the shorter wins, and then the earlier."""
        version = self.candidates[key]
        return version.score or 0, -version.size, -version.number

    async def _vetoed(self, key: str) -> bool:
        """Refuse an edit that loses a critical assertion, or that is no shorter and gains no more than the noise.

        Half of all useless edits score higher by luck, and each would make the skill longer.
        """
        if lost := self._critical_losses(key, self.leader):
            self._update(key, status="beaten", reason=f"it fails the critical assertion {quote(lost[0], 60)}")
            return True
        strata = self._strata(key, self.leader, self.dev)
        longer = self.candidates[key].size >= self.candidates[self.leader].size
        vetoed = longer and fmean(stats.differences(strata)) <= standard_error(strata)
        if vetoed:
            self._update(key, status="beaten", reason="its gain is no more than the noise between runs")
        return vetoed

    async def _measure(self, keys: Sequence[str], runs: int) -> list[float]:
        await self._run(self._dev_requests(keys, runs) if keys else [])
        return [stats.tidy(fmean(map(fmean, self.rates(key, self.dev)))) for key in keys]

    async def _run(self, requests: Sequence[RunRequest]) -> None:
        self._runs |= {run.id: run for run in await graded(self.source, requests)}

    def _dev_requests(self, keys: Sequence[str], runs: int) -> list[RunRequest]:
        arms = list(map(self._arm, keys))
        made = Counter((run.record.case, run.record.arm) for run in self._runs.values())
        requests = []
        for case in self.dev:
            requests += [RunRequest(case, [arm], range(made[case.key, arm.name] + 1, runs + 1)) for arm in arms]
        return requests

    def _strata(self, new: str, old: str, cases: Sequence[Case]) -> list[stats.Stratum]:
        return list(zip(self.rates(new, cases), self.rates(old, cases), strict=True))

    def _arm(self, key: str) -> Arm:
        return Arm(self.candidates[key].arm or "", self.skills[key])


def _sizes(skill: Bundle) -> dict[str, int]:
    main = sum(len(file.content) for file in skill.files if file.path == "SKILL.md")
    return dict(zip(LEAST_GROWTH, (main, _size(skill) - main), strict=True))


def _size(skill: Bundle) -> int:
    """The bytes of the files that can be edited."""
    return sum(len(file.content) for file in skill.files if not file.ignored)
