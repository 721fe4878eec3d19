"""What a search for a better body found, and what a suite of a given size could find."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

from skill_evals.analysis import stats
from skill_evals.analysis.gate.regression import Confirmation
from skill_evals.studies.searching.analysis import Entrant, PairedTest, SearchRecord
from skill_evals.studies.suggest.records import Edit
from skill_evals.suites.model import Case, Split
from skill_evals_runner.data import Data

_CORRELATION = 0.25
"""Assumed between the assertions of one run, which tend to fail together."""


class TriedVersion(Entrant):
    """The original skill, or an earlier version with one more edit."""

    number: int
    """0 for the original. Edits are numbered in the order in which they were proposed."""
    edit: Edit | None = None
    parent: int | None = None
    """The version that the edit was made on."""
    arm: str | None = None
    """The name of its runs' folders. Null if it was never run."""
    size: int = 0
    """Of all the skill's files, in bytes."""
    diff: str = ""


class CaseGain(Data):
    """One case's pass rate under the original and under the winner."""

    key: str
    case: str
    split: Split
    before: float | None
    after: float | None


class Improvement(SearchRecord):
    """improvement.json, which is also what `improve --json` prints."""

    skill_path: str
    proven: bool
    """The winner is better on the held-out cases, no case was confirmed broken, and nothing critical was lost."""
    held_out_tasks: int
    """The variants of a task count once, here and in the verdict's interval."""
    verdict: PairedTest | None
    """The final test, on fresh runs of the held-out cases. Null if they were not run."""
    confirmations: tuple[Confirmation, ...]
    """Of the cases that looked broken by a winner that was better in all."""
    unconfirmed: tuple[str, ...]
    """Cases that looked broken, and got no further runs."""
    critical_losses: tuple[str, ...] = ()
    """The critical assertions that the winner failed in some run, and the original in none."""
    kept: tuple[int, ...]
    """The edits that make up the winner, in the order in which they apply."""
    versions: tuple[TriedVersion, ...]
    diff: str
    """From the original to the winner."""
    cases: tuple[CaseGain, ...]
    cut_short: bool
    """The rounds ended early, to leave the final test its part of the budget."""

    @property
    def kept_edits(self) -> list[Edit]:
        edits = [self.versions[number].edit for number in self.kept]
        return [edit for edit in edits if edit]

    @property
    def broken(self) -> list[str]:
        return [item.case for item in self.confirmations if item.outcome == "confirmed"]


def standard_error(strata: Sequence[stats.Stratum]) -> float:
    """Return the standard error of the mean difference, from the noise between repeats. Without repeats, it is 0."""
    cells = [cell for stratum in strata for cell in stratum]
    noise = sum(variance(cell) / len(cell) for cell in cells if len(cell) > 1)
    return math.sqrt(noise) / len(strata)


def smallest_gain(held_out: Sequence[Case], runs: int) -> float:
    """Return the gain that the final test would prove four times in five, if runs pass half of their assertions.

    It may exceed 1.
    """
    assertions = (sum(check.supported and not check.about_skill for check in case.checks) for case in held_out)
    noise = fmean(0.25 * (_CORRELATION + (1 - _CORRELATION) / number) for number in assertions)
    freedom = max(len(held_out), 2 * len(held_out) * (runs - 1))
    reach = stats.detectable_errors(freedom)
    return round(reach * math.sqrt(2 * noise / (len(held_out) * runs)), 2)
