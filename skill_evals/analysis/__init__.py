"""Statistics, findings and the gate: pure functions of stored results."""

from skill_evals.analysis.benchmark import Benchmark, analyse
from skill_evals.analysis.comparison import Comparison, Matrix, compare, matrix
from skill_evals.analysis.pin import make_pin
from skill_evals.analysis.regression import confirmations
from skill_evals.analysis.scores import failed_cases

__all__ = [
    "Benchmark",
    "Comparison",
    "Matrix",
    "analyse",
    "compare",
    "confirmations",
    "failed_cases",
    "make_pin",
    "matrix",
]
