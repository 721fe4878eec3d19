"""Make a prompt fit to be sent to both arms, on any machine."""

import re

from skill_evals.suites.model import Skill
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals_runner.job import RUN_DIR

_RUN_FOLDER = re.compile(r"__RUN_DIR__|(?i:<run[-_ ]dir>|\{\{\s*run[-_]dir\s*\}\}|\$?\{run[-_]dir\})|\$RUN_DIR\b")
_COMMAND = re.compile(r"([/$])(?:[\w-]+:)?([\w.-]*\w)(?:[:,]?\s+|$)")
_VARIABLE = re.compile(r"\{\{[A-Za-z_]\w*\}\}")
_HOME = re.compile(r"(?<![\w.])(/Users/|/home/|[A-Z]:\\Users\\)[\w.-]+")


def fill_placeholders(text: str) -> str:
    """The text with every way of writing "the run folder" replaced by our own."""
    return _RUN_FOLDER.sub(RUN_DIR, text)


def from_run_folder(path: str) -> str:
    """A path as relative to the run folder, if it starts with a placeholder for that folder."""
    return fill_placeholders(path).removeprefix(f"{RUN_DIR}/")


def own_names(skill: Skill) -> set[str]:
    """Every name that a suite may call the skill by."""
    return {skill.name, skill.path.name, str(skill.frontmatter.get("name", skill.name))}


def without_invocation(prompt: str, skill: Skill) -> str | None:
    """What follows a leading `/skill-name`, or None if there is none. A baseline would not know that command."""
    command = _COMMAND.match(prompt)
    return prompt[command.end() :] if command and command[2] in own_names(skill) else None


def lint_prompt(prompt: str, skill: Skill, log: ProblemLog) -> None:
    """Warns of what in a prompt would not work as its author means it to."""
    command = _COMMAND.match(prompt)
    if command and command[1] == "/" and not skill.is_plugin:
        log.warn(f"the prompt begins with /{command[2]}, which is not this skill; an agent may take it for a command")
    if variable := _VARIABLE.search(prompt):
        log.warn(f"the prompt holds {variable[0]}, which nothing fills in")
    if home := _HOME.search(prompt):
        log.warn(f"the prompt names a path under {home[0]}, which a run may not be able to reach; use `files`")
