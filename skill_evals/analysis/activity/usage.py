"""Where the tokens and the time of a run went, with the skill and in the baseline."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from skill_evals.analysis import scores
from skill_evals.analysis.activity.model import PerRun, ToolShare, UsageByArm
from skill_evals.analysis.activity.steps import CallStep
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.size import tokens_in
from skill_evals.records import StoredRun

SKILL_FILES = "Reading the skill"
_KINDS = ("input", "cache_read", "cache_write", "output")
_INSTANT = 0.002
"""In seconds. If no call of a run took longer, its agent reports a call only together with its result."""


@dataclass
class ToolTally:
    """What one run's calls took, by tool."""

    model_turns: int | None = None
    calls: Counter[str] = field(default_factory=Counter)
    returned_tokens: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)
    """Calls that overlap share their time, so that the sum is never more than the run took."""
    has_times: bool = True
    longest_call: float = 0
    _busy_until: float = 0

    def add(self, step: CallStep, tool: str) -> None:
        self.calls[tool] += 1
        self.returned_tokens[tool] += tokens_in(step.output)
        began = step.call.at
        ended = step.result.at if step.result else None
        if began is None or ended is None:
            self.has_times = False
            return
        self.seconds[tool] = self.seconds.get(tool, 0) + max(0, ended - max(began, self._busy_until))
        self.longest_call = max(self.longest_call, ended - began)
        self._busy_until = max(self._busy_until, ended)


class UsageComparison:
    """Sets the arms side by side, over the same runs and with the same weights as `run_summary`.

    `tallies` has those of the runs whose every call is on record, by their folders.
    """

    def __init__(self, cases: Sequence[CaseRuns], tallies: Mapping[str, ToolTally]) -> None:
        self._cases = [case for case in cases if case.new.usable and case.base.usable]
        self._runs = [run for case in self._cases for run in (*case.new.usable, *case.base.usable)]
        self._tallies = tallies

    def usage(self, body_tokens: int | None) -> UsageByArm | None:
        if not self._cases:
            return None
        is_on_record = all(run.id in self._tallies for run in self._runs)
        is_timed = is_on_record and self._is_timed()
        return UsageByArm(
            tokens=self._tokens(),
            model_turns=self._model_turns() if is_on_record else None,
            body_tokens=body_tokens,
            tools=self._tools(is_timed) if is_on_record else (),
            seconds_outside_tools=self._mean(self._seconds_outside_tools) if is_timed else None,
        )

    def _mean(self, of_run: Callable[[StoredRun], float | None]) -> PerRun:
        with_skill = scores.mean_per_run([case.new for case in self._cases], of_run)
        baseline = scores.mean_per_run([case.base for case in self._cases], of_run)
        assert with_skill is not None
        assert baseline is not None
        return PerRun(with_skill=with_skill, baseline=baseline)

    def _tokens(self) -> dict[str, PerRun]:
        if not all(run.record.tokens for run in self._runs):
            return {}
        return {kind: self._tokens_of(kind) for kind in _KINDS}

    def _tokens_of(self, kind: str) -> PerRun:
        return self._mean(lambda run: getattr(run.record.tokens, kind))

    def _model_turns(self) -> PerRun | None:
        if not all(self._tallies[run.id].model_turns for run in self._runs):
            return None
        return self._mean(lambda run: self._tallies[run.id].model_turns)

    def _is_timed(self) -> bool:
        tallies = [self._tallies[run.id] for run in self._runs]
        has_times = all(tally.has_times for tally in tallies) and all(run.record.seconds for run in self._runs)
        return has_times and any(tally.longest_call > _INSTANT for tally in tallies)

    def _seconds_outside_tools(self, run: StoredRun) -> float:
        return max(0, (run.record.seconds or 0) - sum(self._tallies[run.id].seconds.values()))

    def _tools(self, is_timed: bool) -> tuple[ToolShare, ...]:
        names = sorted({tool for run in self._runs for tool in self._tallies[run.id].calls})
        shares = [self._share_of(tool, is_timed) for tool in names]
        all_tokens = sum(abs(share.returned_tokens.extra) for share in shares) or 1
        all_seconds = sum(abs(share.seconds.extra) for share in shares if share.seconds) or 1

        def weight(share: ToolShare) -> tuple[float, float]:
            """Its part of the difference in tokens or in time, whichever is larger."""
            seconds = share.seconds.extra if share.seconds else 0
            part = max(abs(share.returned_tokens.extra) / all_tokens, abs(seconds) / all_seconds)
            return part, abs(share.calls.extra)

        return tuple(sorted(shares, key=weight, reverse=True))

    def _share_of(self, tool: str, is_timed: bool) -> ToolShare:
        tallies = self._tallies
        return ToolShare(
            tool=tool,
            calls=self._mean(lambda run: tallies[run.id].calls[tool]),
            returned_tokens=self._mean(lambda run: tallies[run.id].returned_tokens[tool]),
            seconds=self._mean(lambda run: tallies[run.id].seconds.get(tool, 0)) if is_timed else None,
        )
