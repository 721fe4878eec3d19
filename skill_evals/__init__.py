"""Measure Agent Skills. The names in `__all__` are the public API; everything else is internal."""

from skill_evals.api import Result, run, triggers
from skill_evals.errors import InputError

__all__ = ["InputError", "Result", "run", "triggers"]
