"""What an agent is shown before it loads a skill. Two versions that agree in this are loaded for the same requests."""

from pathlib import PurePosixPath

from skill_evals.suites import frontmatter
from skill_evals.suites.bundles import fields_of
from skill_evals.suites.paths import SKILL_FILE
from skill_evals_runner.job import Bundle

_LISTED_FOLDERS = {"commands", "agents"}


def listing(skill: Bundle) -> object:
    """Its frontmatter, that of the skills, commands and agents in its plugins, and their hooks, which may speak first.

    The skills of `--with` are no part of it, since both versions are given the same ones.
    """
    around: dict[tuple[str, str], object] = {}
    for plugin in skill.surroundings.plugins if skill.surroundings else ():
        for file in plugin.files:
            path = PurePosixPath(file.path)
            folder = path.parts[0]
            if path.name == SKILL_FILE or (folder in _LISTED_FOLDERS and path.suffix == ".md"):
                around[plugin.name, file.path] = frontmatter.parse(file.content).fields
            elif folder == "hooks":
                around[plugin.name, file.path] = file.content
    return fields_of(skill), around
