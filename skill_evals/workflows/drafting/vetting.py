"""Which drafts are kept: one that fails its trial is redone once, and then dropped."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from skill_evals.execution.tasks import gather
from skill_evals.report.init import DraftRemark
from skill_evals.suites.editing.extending import Row
from skill_evals.workflows.drafting.material import Material
from skill_evals.workflows.drafting.trial import TrialResult

Ask = Callable[[Sequence[Material]], Awaitable[list[Row]]]
"""Gives drafts or, for a list of rejected ones, their replacements in the same order."""
Try = Callable[[Row], Awaitable[TrialResult]]
_NOT_TRIED = TrialResult(
    unchecked="The command stopped before this draft was fully tried. `skill-lift audit` tries it."
)


@dataclass
class _TriedDraft:
    row: Row
    replaces: "_TriedDraft | None" = None
    result: TrialResult = _NOT_TRIED

    def remark(self, reason: str) -> DraftRemark:
        return DraftRemark(name=self.row["name"], reason=reason)


@dataclass
class Vetting:
    """What became of a skill's drafts."""

    redone: list[DraftRemark] = field(default_factory=list)
    dropped: list[DraftRemark] = field(default_factory=list)
    unchecked: list[DraftRemark] = field(default_factory=list)

    async def vet(self, ask: Ask, try_one: Try, write: Callable[[list[Row]], None]) -> None:
        """Ask for drafts, and write those that do not fail. They are paid for, so that is done even after a stop."""
        attempts = [_TriedDraft(row) for row in await ask(())]

        async def try_attempt(attempt: _TriedDraft) -> None:
            attempt.result = await try_one(attempt.row)

        try:
            await gather(partial(try_attempt, attempt) for attempt in attempts)
            failed = [(place, attempt) for place, attempt in enumerate(attempts) if attempt.result.fault]
            if failed:
                rows = await ask([{"draft": attempt.row, "fault": attempt.result.fault} for _, attempt in failed])
                for (place, attempt), row in zip(failed, rows, strict=False):
                    attempts[place] = _TriedDraft(row, replaces=attempt)
                await gather(partial(try_attempt, attempt) for attempt in attempts if attempt.replaces)
        finally:
            write([attempt.row for attempt in attempts if not attempt.result.fault])
            for attempt in attempts:
                self._record(attempt)

    def _record(self, attempt: _TriedDraft) -> None:
        if attempt.result.fault:
            self.dropped.append(attempt.remark(attempt.result.fault))
            return
        if attempt.replaces:
            self.redone.append(attempt.replaces.remark(str(attempt.replaces.result.fault)))
        if attempt.result.unchecked:
            self.unchecked.append(attempt.remark(attempt.result.unchecked))
