"""What an agent is shown before it loads a skill. Two versions that agree in this are loaded for the same requests."""

from skill_evals.context.reach import Reach
from skill_evals.suites.bundles import fields_of
from skill_evals.suites.model import Suite
from skill_evals_runner.job import Bundle


def listing(skill: Bundle, suite: Suite) -> object:
    """Its frontmatter, the body if that must stand in for a description, and all in its plugin that may speak first.

    The skills of `--with` are no part of it, since both versions are given the same ones.
    """
    reach = Reach.of(skill, suite)
    return fields_of(skill), skill.description or skill.body, reach.before_loading if reach else {}
