"""Rounds of pairs, for a lift or a comparison."""

from collections.abc import Sequence

from skill_evals.analysis.sampling.wants import Schedule, Want, first
from skill_evals.analysis.scores import CaseRuns
from skill_evals.records import Manifest


def rounds(manifest: Manifest, cases: Sequence[CaseRuns]) -> Schedule:
    """The rounds that the verdict needs so far."""
    numbers = first(min(manifest.runs, manifest.max_runs))
    return Schedule([Want(case.case.key, arm, numbers) for case in cases for arm in manifest.arms], "limit")
