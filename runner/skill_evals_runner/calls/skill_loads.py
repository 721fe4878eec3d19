"""Decides, for every agent, whether a tool call loads a skill.

It does if it asks the agent's skill tool for one, or if it reads a staged SKILL.md with any tool or with the shell.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from skill_evals_runner.calls.actions import Action, Opaque, ReadFile, SearchFiles, Shell, UseSkill
from skill_evals_runner.events import SkillLoad, ToolCall
from skill_evals_runner.job import Job
from skill_evals_runner.shell import SimpleCommand, read_commands

_SHOWS_NO_TEXT = re.compile(
    r"ls|dir|tree|find|stat|file|du|wc|test|\[\[?|echo|printf|dirname|basename|realpath|readlink|"
    r"rm|mv|cp|ln|touch|chmod|tee|md5sum|sha\d*sum"
)


class SkillLoads:
    """Finds the loads in one run's calls, and holds them until they may be announced.

    A load ends a probe at once, so it waits until the tokens of the request that asked for it have been counted.
    """

    def __init__(self, job: Job, folder: Path, folder_of: Callable[[str], Path]) -> None:
        self._job = job
        self._folder = folder.as_posix()
        self._staged = {skill.name: folder_of(skill.name).as_posix() for skill in job.skills}
        self._fixtures = {self._absolute(file.path) for file in job.files}
        self._held: list[SkillLoad] = []
        self._unclaimed: list[str] = []
        """The skills that calls have loaded and that the adapter has not reported as well."""

    def marked(self, call: ToolCall) -> ToolCall:
        """The call, marked if it loads a skill. Its loads are held."""
        if call.by != "agent":
            return call
        skills = dict.fromkeys(skill for action in call.actions for skill in self._loaded_by(action))
        self._held += [SkillLoad(skill=skill, step=call.step) for skill in skills]
        self._unclaimed += skills
        asks = any(isinstance(action, UseSkill) for action in call.actions)
        return call.model_copy(update={"loads_skill": call.loads_skill or asks or bool(skills)})

    def is_repeat(self, load: SkillLoad) -> bool:
        """Whether a load that an adapter reports was already found in a call."""
        if load.forced or load.skill not in self._unclaimed:
            return False
        self._unclaimed.remove(load.skill)
        return True

    def release(self, before_step: int | None = None) -> list[SkillLoad]:
        """The loads that are held, or only those of the model turns before this one."""
        due = [load for load in self._held if before_step is None or (load.step or 0) < before_step]
        self._held = [load for load in self._held if load not in due]
        return due

    def _loaded_by(self, action: Action) -> list[str]:
        match action:
            case UseSkill() if action.skill.strip():
                return [skill_named(action, self._job)]
            case ReadFile() | SearchFiles():
                return self._read_at(action.path, self._folder)
            case Shell():
                return list(self._read_by_shell(action))
            case Opaque() if "SKILL.md" in action.code:
                return self._named_in(action.code)
        return []

    def _read_by_shell(self, shell: Shell) -> Iterator[str]:
        start = self._absolute(shell.folder)
        commands = read_commands(shell.command, inline_scripts=True)
        is_passed_on = bool(re.search(r"\bxargs\b|\s-exec\b|\$\(", shell.command))
        for command in commands:
            if command.program in ("cd", "pushd") and command.arguments:
                start = self._absolute(command.arguments[-1].text, start)
            for word in _words_read(command, is_passed_on):
                yield from self._read_at(word, start)
                is_indirect = is_passed_on or bool(re.search(r"""[$'"\s]""", word))
                if "SKILL.md" in word and is_indirect:  # As in a variable, a loop or an interpreter's code.
                    yield from self._named_in(shell.command)

    def _read_at(self, path: str, start: str) -> list[str]:
        """The skills whose SKILL.md this path or glob leads to."""
        whole = self._absolute(path, start)
        if whole in self._fixtures:
            return []
        found = [name for name, folder in self._staged.items() if _is_matched(f"{folder}/SKILL.md", whole)]
        if not found and whole.endswith("/SKILL.md"):
            return self._named_in(whole)
        return found

    def _named_in(self, text: str) -> list[str]:
        """The skills whose folders a text names. Codex shortens the folder of all skills to a name such as `r0`."""
        names = []
        for name, folder in self._staged.items():
            if f"{folder}/" in text or re.search(rf"(skills|\br\d+)[/\\]+({re.escape(name)}|\*)(?![\w.-])", text):
                names.append(name)
        return names

    def _absolute(self, path: str, start: str | None = None) -> str:
        return posixpath.normpath(posixpath.join(start or self._folder, path.replace("\\", "/")))


def skill_named(use: UseSkill, job: Job) -> str:
    """The skill that a call asks for. An agent's built-in skill never goes by the name of one of ours."""
    command = use.skill.strip().removeprefix("/")
    around = job.surroundings
    if not use.built_in:
        return around.name_of(command) if around else command
    ours = {job.tested, *(skill.name for skill in job.skills)}
    for plugin in around.plugins if around else ():
        ours.update(skill.name for skill in plugin.skills.values())
    return f"{command} (built in)" if command in ours else command


def _words_read(command: SimpleCommand, is_passed_on: bool) -> list[str]:
    """The words of a command that may name a file whose text it shows."""
    words = [redirection.target.text for redirection in command.redirections if redirection.reads_file]
    program = posixpath.basename(command.program)
    edits_in_place = program == "sed" and any(word.text.startswith("-i") for word in command.arguments)
    if edits_in_place or (_SHOWS_NO_TEXT.fullmatch(program) and not is_passed_on):
        return words
    words += [word.text for word in command.words]
    if program != "cat":  # The document is then a script.
        words += [redirection.document.text for redirection in command.redirections if redirection.document]
    return words


def _is_matched(path: str, glob: str) -> bool:
    """Whether a path matches a glob as in the shell, where `*` stays within one name."""
    names = path.split("/")
    patterns = glob.split("/")
    if "**" in patterns:
        return fnmatchcase(path, glob)
    return len(names) == len(patterns) and all(map(fnmatchcase, names, patterns))
