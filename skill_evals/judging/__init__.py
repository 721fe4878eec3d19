"""Checks and judges. They read stored runs, and never start the agent under test."""

from skill_evals.judging.grader import grade, needs_judge
from skill_evals.judging.judge import Cache, Judge
from skill_evals.judging.pairwise import prefer

__all__ = ["Cache", "Judge", "grade", "needs_judge", "prefer"]
