"""report.html, and the templates that the review server shares with it."""

from skill_evals.report.html.standalone import render

__all__ = ["render"]
