"""The new version first, and the older one only where that failed."""

from collections.abc import Sequence

from skill_evals.analysis.sampling.wants import Schedule, Want, first
from skill_evals.analysis.scores import CaseRuns
from skill_evals.records import WITH_SKILL, Results


def lazy(results: Results, cases: Sequence[CaseRuns]) -> Schedule:
    """The runs that the gate needs so far."""
    return Schedule([Want(case.case.key, WITH_SKILL, first(1)) for case in cases])
