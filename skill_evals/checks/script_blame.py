"""Whose fault it is that a script check did not pass: the check's, or that of the agent's work."""

import posixpath
import re
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal

from skill_evals.checks.base import CannotGrade, Submission
from skill_evals.checks.script_output import Complaint, SourceLine, complaints, reports_failed_tests, source_lines
from skill_evals_runner.calls.actions import Shell
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import Event, ToolCall, UserMessage
from skill_evals_runner.shell import read_commands

Owner = Literal["agent", "project", "checker", "machine"]
"""The agent made or changed a file, it was given to the agent, it is in the skill's folder, or it is a library's."""

_COPIES = ("folder/", "outputs/")
_RUN_VARIABLE = re.compile(r"SKILL_LIFT_(?:FOLDER|OUTPUTS)")
_ENTERS_RUN = re.compile(r"""(?:\bcd|\bpushd|(?<!_)PATH=|NODE_PATH=|-C)[ "'${]*SKILL_LIFT_(?:FOLDER|OUTPUTS)""")
_EXTENDS_PATH = re.compile(r"sys\.path|\$LOAD_PATH|\$:")
_INLINE_PATHS = ("<string>", "<stdin>", "[eval]", "[stdin]")
_INLINE_CODE = re.compile(r"""\b(?:python[\d.]*|node) (?:-[ce] ["'](?!\$\()|(?:- )?<<)""")
_TAKES_IN_CODE = re.compile(r"(?<![\w.])(?:exec|eval|compile)\(|\bimport \*")
_INSTALLS = re.compile(r"\b(?:install|(?:uv|poetry|yarn|pnpm|bundle) add|npm i)\b")


class Blame:
    """Sets what a script printed against the run's files, to tell who wrote or lacks each thing that it names."""

    def __init__(self, command: str, source: str, lines: list[str], submission: Submission) -> None:
        self._command = command
        self._source = source
        """The text of the command and of its scripts."""
        self._lines = lines
        self._submission = submission

    def fault_of_check(self) -> str | None:
        """Why the check could not look at the work, as a sentence, or None if nothing shows that.

        A check that also found a fault in the work has done its job.
        """
        found = list(complaints(self._lines))
        if any(map(self._is_about_work, found)):
            return None
        return next(filter(None, map(self._explained, found)), None)

    def fault_in_pass(self) -> str | None:
        """Why a pass proves nothing, as with `! linter` where the linter could not start, or None."""
        for complaint in complaints(self._lines):
            if not self._is_about_work(complaint) and (fault := self._explained(complaint)):
                return fault
        return None

    def shows_fault_of_work(self) -> bool:
        """Whether the output lays the failure on the agent's work. It is asked where the exit code does not."""
        if reports_failed_tests(self._lines) or any(map(self._is_about_work, complaints(self._lines))):
            return True
        if any(self._owner(place.path) == "agent" for place in source_lines(self._lines)):
            return True
        commands = read_commands(self._command)
        launched = commands[-1].launched if commands else None
        return launched is not None and self._owner(_as_printed(launched.text)) == "agent"

    def _is_about_work(self, complaint: Complaint) -> bool:
        if complaint.kind == "module":
            return self._module_is_owed(complaint)
        if complaint.kind in ("program", "file") and self._is_place_in_run(complaint):
            return True
        if complaint.kind == "mistake" and self._names_file_of_run(complaint.subject):
            return True
        if complaint.subject.startswith(("NameError", "ReferenceError")) and _TAKES_IN_CODE.search(self._source):
            return True  # The check looks for a name among those that the agent's code defines.
        if complaint.kind == "program":
            return self._raised_by(complaint) == "agent" and not self._was_installed(complaint.subject)
        return complaint.kind in ("mistake", "file") and self._raised_by(complaint) in ("agent", "project")

    def _explained(self, complaint: Complaint) -> str | None:
        subject = complaint.subject
        if complaint.kind == "module" and subject.partition(".")[0] in self._submission.installed_outside:
            advice = "Have `setup` make a virtual environment in that folder, and use it in the check."
            return f"The run installed {subject} outside its folder, where a script check does not get it. {advice}"
        if complaint.kind == "module":
            advice = "Install it, or name its file in the prompt if the agent is to write it."
            return f"The check is broken: it cannot import {subject}. {advice}"
        if complaint.kind == "program":
            return f"The check is broken: it runs {subject}, which was not found."
        if complaint.kind == "variable":
            return f"The check is broken: it reads the variable {subject}, which a script check is not given."
        if complaint.kind == "file" and self._is_checkers_file(subject):
            return f"The check is broken: it cannot open {subject}, which is no file of the run."
        if complaint.kind == "pattern" and "grep" in self._source:  # Otherwise it is the agent's script that runs grep.
            return f"The check is broken: “{subject}”."
        is_in_checker = bool(complaint.places) and self._owner(complaint.places[0].path) == "checker"
        if complaint.kind == "mistake" and is_in_checker:
            path = complaint.places[0].path
            name = "its command" if path in _INLINE_PATHS else Path(path).name
            return f"The check is broken: {name} has the mistake “{subject}”."
        return None

    def _module_is_owed(self, complaint: Complaint) -> bool:
        """Whether it was for the agent to provide the missing module, or to do without it."""
        name = complaint.subject
        importer = self._raised_by(complaint)
        if name.startswith(_COPIES) or (name.startswith(".") and importer in ("agent", "project")):
            return True
        top = name.partition(".")[0]
        if not top or top.startswith("/") or top in self._submission.installed_outside or self._was_installed(top):
            return False
        if importer == "agent" or self._was_in_project(top) or self._prompt_names(top):
            return True
        return any(map(self._imports_from_run, complaint.places))

    def _raised_by(self, complaint: Complaint) -> Owner:
        """The owner of the innermost frame that is not a library's."""
        for place in complaint.places:
            owner = self._owner(place.path)
            if owner != "machine":
                return owner
        return "machine"

    def _owner(self, path: str) -> Owner:
        if path in _INLINE_PATHS and _INLINE_CODE.search(self._command) and not _TAKES_IN_CODE.search(self._source):
            return "checker"
        skill = self._submission.skill_path
        name = self._name_in_run(path)
        if name is not None and {"node_modules", "site-packages"}.isdisjoint(name.split("/")):
            if name in self._submission.outputs:
                return "agent"
            if name in self._given:
                return "project"
        is_in_skill = Path(posixpath.normpath(skill / path)).is_relative_to(skill)
        return "checker" if is_in_skill and _is_file(skill / path) else "machine"

    def _name_in_run(self, path: str) -> str | None:
        """The path from the run folder, or None if it cannot lead there."""
        for copy in _COPIES:
            if path.startswith(copy):
                return path.removeprefix(copy)
        is_skills_own = not self._enters_run and _is_file(self._submission.skill_path / path)
        if posixpath.isabs(path) or is_skills_own:
            return None
        return posixpath.normpath(path)

    def _is_place_in_run(self, complaint: Complaint) -> bool:
        """Whether the missing file or program is one that the check looked for in the run."""
        path = complaint.subject
        if path.startswith(_COPIES):
            return True
        is_relative_path = not posixpath.isabs(path) and (complaint.kind == "file" or "/" in path or "." in path)
        return is_relative_path and self._enters_run and not path.startswith("evals/")

    def _is_checkers_file(self, path: str) -> bool:
        """Whether a missing file was looked for among the suite's. Any other may be one that the agent was to make."""
        place = Path(posixpath.normpath(self._submission.skill_path / path))
        is_in_skill = posixpath.isabs(path) and place.is_relative_to(self._submission.skill_path)
        return is_in_skill or place.is_relative_to(self._submission.skill_path / "evals")

    def _names_file_of_run(self, message: str) -> bool:
        """As in `cannot import name 'total' from 'shop' (folder/shop.py)`."""
        return any(f"({copy}" in message for copy in _COPIES)

    def _was_in_project(self, module: str) -> bool:
        for name in (*self._given, *self._submission.outputs):
            if module in (part.partition(".")[0] for part in name.split("/")):
                return True
        return False

    def _prompt_names(self, module: str) -> bool:
        name = re.escape(module)
        named = re.compile(rf"\b{name}(\.(py|rb|pm)\b|/|\W+module\b)|\bmodule\W+((called|named)\W+)?{name}\b")
        return any(isinstance(event, UserMessage) and named.search(event.text) for event in self._events)

    def _was_installed(self, name: str) -> bool:
        """Whether the agent installed this. What it installs outside its folder is not kept for the check."""
        calls = [event for event in self._events if isinstance(event, ToolCall)]
        for action in chain.from_iterable(map(actions_of, calls)):
            if isinstance(action, Shell) and _INSTALLS.search(action.command) and name in action.command.lower():
                return True
        return False

    def _imports_from_run(self, place: SourceLine) -> bool:
        """Whether this line of the checker comes after it has put the run's files on its search path."""
        if self._owner(place.path) != "checker" or place.number is None:
            return False
        above = self._command
        if place.path not in _INLINE_PATHS:
            text = (self._submission.skill_path / place.path).read_text(encoding="utf-8", errors="replace")
            above = "\n".join(text.splitlines()[: place.number])
        return bool(_EXTENDS_PATH.search(above) and _RUN_VARIABLE.search(above))

    @cached_property
    def _enters_run(self) -> bool:
        return bool(_ENTERS_RUN.search(self._source))

    @cached_property
    def _given(self) -> set[str]:
        with suppress(CannotGrade):  # The run was stored without its folder.
            return set(self._submission.folder.given("**"))
        return set()

    @cached_property
    def _events(self) -> list[Event]:
        return self._submission.events(None)


def _as_printed(word: str) -> str:
    """A path of the command as the script's output would show it."""
    return re.sub(r"\$\{?SKILL_LIFT_(FOLDER|OUTPUTS)\}?", lambda match: match[1].lower(), word)


def _is_file(path: Path) -> bool:
    with suppress(OSError, ValueError):  # Any text can stand where a path does.
        return path.is_file()
    return False
