"""The project's own files that a `setup` command, a service, an MCP server or a solution names.

They start in the run folder, where `evals/setup.sh` is not. Such a path is made to start from $SKILL_LIFT_SKILL, but
only where it is surely read: `mkdir -p scripts` must not come to mean the skill's own folder.
"""

import os
import posixpath
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from skill_evals.suites.bundles import is_secret
from skill_evals.suites.model import Fixture, Suite
from skill_evals.suites.paths import (
    SUITE_FOLDER,
    check_size,
    files_under,
    is_generated,
    plugin_of_suite,
    project_root,
    real,
    within,
)
from skill_evals_runner.confinement.bubblewrap import SCRIPTS
from skill_evals_runner.job import SKILL_VARIABLE, Needs
from skill_evals_runner.shell import SimpleCommand, Word, read_commands, rewritten

_PLAIN_PATH = re.compile(r"[\w.][\w./@+ -]{0,500}")
_FROM_THE_SKILL = re.compile(rf"\$\{{?{SKILL_VARIABLE}\}}?/({_PLAIN_PATH.pattern})")
_READERS = {"cat", "tar", "unzip", "patch", "pip", "pip3"}


class ProjectPaths:
    """Rewrites the needs of one case or query. `staged` are the files that its run folder starts with."""

    def __init__(self, suite: Suite, staged: Collection[str]) -> None:
        self._skill = suite.skill.path
        self._bases = [self._skill, suite.folder]
        if plugin := plugin_of_suite(suite.folder, self._skill):
            self._bases.append(plugin)
        if root := project_root(self._skill):
            self._bases.append(root)
        self._tests = [real(path) for path in (self._skill / SUITE_FOLDER, suite.folder) if path != self._skill]
        self._own: set[str] = set()
        """The files and folders that the run folder has, or may have by now."""
        for path in map(PurePosixPath, staged):
            self._own.update(map(str, (path, *path.parents)))
        self._may_be_made = False
        """Some of `setup` has run, and might have made any file."""
        self.named: list[Path] = []
        """The files and folders of the project that the commands name."""
        self.missing: list[str] = []
        """The scripts that are to be run, but that are neither in the project nor in the run folder."""

    def resolved(self, needs: Needs) -> Needs:
        """The same needs, with each of the project's paths starting from the skill's folder."""
        changes: dict[str, Any] = {}
        if needs.setup:
            changes["setup"] = self.command(needs.setup)
        changes["services"] = tuple(
            service.model_copy(update={"command": self.command(service.command)}) for service in needs.services
        )
        if needs.mcp_config:
            servers = needs.mcp_config["mcpServers"]
            changes["mcp_config"] = {"mcpServers": {name: self._server(servers[name]) for name in servers}}
        return needs.model_copy(update=changes)

    def shipped(self) -> tuple[Fixture, ...]:
        """The files to send to another machine: the skill, its suite, and what was named with the code beside it."""
        places = [self._skill, *self._tests, *self.named]
        for path in self.named:
            if path.suffix in SCRIPTS:
                places += path.parent.glob(f"*{path.suffix}")
        files = {place: place for place in places if place.is_file()}

        def skip(path: Path) -> bool:
            return is_generated(path) or (is_secret(path) and not within(path, self._tests))

        for place in dict.fromkeys(places):
            if place.is_dir():
                files |= {place / name: source for name, source in files_under(place, self._bases, skip)}
        check_size(sum(source.stat().st_size for source in files.values()))
        return tuple(Fixture(path=self._from_skill(place), source=source) for place, source in sorted(files.items()))

    def command(self, text: str) -> str:
        """A shell command, with each of the project's paths starting from the skill's folder."""
        replacements = []
        for command in read_commands(text):
            script = _script_of(command)
            inputs = _inputs_of(command)
            for word in command.all_words:
                self._note_if_rooted(word.text)
                place = None
                # On Windows a backslash is no escape, so there is no telling which file such a word means.
                if (word == script or word in inputs) and "\\" not in text[word.start : word.end]:
                    place = self._find(word.text, is_program=word == script)
                if place:
                    replacements.append((word, f'"${SKILL_VARIABLE}/{place}"'))
                else:  # The command may be making it, and then a later word means that.
                    self._own.add(posixpath.normpath(word.text))
            self._may_be_made = True
            if command.program in ("cd", "pushd"):
                break
        return rewritten(text, replacements)

    def note_those_from_the_skill(self, text: str) -> None:
        """Count each path that a script's text starts from the skill's folder among those that are named."""
        for found in _FROM_THE_SKILL.finditer(text.replace('"/', "/")):
            self._note_if_rooted(found[0].partition(" ")[0])

    def _server(self, server: dict[str, Any]) -> dict[str, Any]:
        if not (isinstance(server.get("command"), str) and isinstance(server.get("args", []), list)):
            return server
        words: list[str] = []
        is_the_projects = False
        for index, word in enumerate(map(str, [server["command"], *server.get("args", [])])):
            self._note_if_rooted(word)
            is_program = "/" in word if index == 0 else word.endswith(SCRIPTS)
            # Someone else's server, such as one for files or SQLite, would change the suite's data in place.
            place = self._find(word, is_program=is_program) if is_program or is_the_projects else None
            if place:
                is_the_projects = True
                words.append(f"${{{SKILL_VARIABLE}}}/{place}")
            else:
                words.append(word)
        return server | {"command": words[0], "args": words[1:]}

    def _note_if_rooted(self, word: str) -> None:
        """Count a path of the project that already starts from the skill's folder among those that are named."""
        rooted = _FROM_THE_SKILL.fullmatch(word)
        if not rooted:
            return
        path = Path(os.path.normpath(self._skill / rooted[1]))
        holds_the_skill = self._skill.is_relative_to(path)
        if os.path.lexists(path) and within(real(path), self._bases) and not holds_the_skill:
            self.named.append(path)

    def _find(self, word: str, *, is_program: bool) -> str | None:
        """The path from the skill's folder to the project's file that a word names. A missing script is noted."""
        rooted = _FROM_THE_SKILL.fullmatch(word)
        if is_program and rooted and not os.path.lexists(self._skill / rooted[1]):
            self.missing.append(word)
        if not _PLAIN_PATH.fullmatch(word) or PureWindowsPath(word).anchor or posixpath.normpath(word) in self._own:
            return None
        path = self._in_project(word, is_program=is_program)
        if not path:
            if is_program and word.endswith(SCRIPTS) and not self._may_be_made:
                self.missing.append(word)
            return None
        self.named.append(path)
        # `cp` treats a folder differently when its name ends in one of these.
        for ending in ("/.", "/"):
            if word.endswith(ending):
                return self._from_skill(path) + ending
        return self._from_skill(path)

    def _in_project(self, word: str, *, is_program: bool) -> Path | None:
        """Where a relative path leads. A program may be anywhere in the project, and data must be the suite's."""
        if not is_program and "/" not in word:
            return None
        for base in self._bases:
            path = Path(os.path.normpath(base / word))
            fits = path.is_file() if is_program else path.exists() and within(real(path), self._tests)
            if fits and within(real(path), self._bases):
                return path
        return None

    def _from_skill(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._skill)).as_posix()


def _script_of(command: SimpleCommand) -> Word | None:
    """The word that names the file which a command runs, if it runs no installed program."""
    word = command.launched
    if word and ("/" in word.text or word.text.endswith(SCRIPTS)):
        return word
    return None


def _inputs_of(command: SimpleCommand) -> set[Word]:
    """The words that, if they name a file at all, name one that the command reads."""
    inputs = {redirection.target for redirection in command.redirections if redirection.reads_file}
    launched = command.launched
    if not launched:
        return inputs
    operands = [word for word in command.words if word.start > launched.start]
    if launched.text == "cp":
        return inputs.union(operands[:-1])
    git_reads = launched.text == "git" and any(word.text in ("apply", "am", "clone") for word in operands)
    if git_reads or launched.text in _READERS or _script_of(command):
        return inputs.union(operands)
    return inputs
