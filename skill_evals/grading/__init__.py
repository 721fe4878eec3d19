"""Checks and judges. They read stored runs, and never start the agent under test."""

from skill_evals.grading.grader import grade, needs_judge
from skill_evals.grading.judge import Cache, Judge
from skill_evals.grading.pairwise import prefer

__all__ = ["Cache", "Judge", "grade", "needs_judge", "prefer"]
