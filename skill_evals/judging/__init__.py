"""Grades stored runs, by their checks and with a judge. Nothing here starts the agent under test."""

from skill_evals.judging.grader import grade, needs_judge
from skill_evals.judging.judge import Judge
from skill_evals.judging.pairwise import prefer

__all__ = ["Judge", "grade", "needs_judge", "prefer"]
