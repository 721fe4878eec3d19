"""Statistics, findings and the gate: pure functions of stored results."""

from skill_evals.analysis.benchmark import Benchmark, analyse
from skill_evals.analysis.comparison import Comparison, Matrix, compare, matrix

__all__ = ["Benchmark", "Comparison", "Matrix", "analyse", "compare", "matrix"]
