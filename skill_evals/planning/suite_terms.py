"""What a manifest records of a suite, besides its cases. `status` asks this without loading a judge or an agent."""

from dataclasses import replace

from skill_evals.settings import Settings, Thresholds
from skill_evals.suites.model import Suite


def suite_file(suite: Suite) -> str | None:
    """The suite's file, relative to the skill if it is inside."""
    file = suite.evals_file
    if file is None:
        return None
    if file.is_relative_to(suite.skill.path):
        file = file.relative_to(suite.skill.path)
    return file.as_posix()


def thresholds_of(suite: Suite, settings: Settings) -> Thresholds:
    return replace(settings.gate, advisory=settings.gate.advisory or suite.advisory)
