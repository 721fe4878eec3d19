"""The project's own files that a `setup` command, a service or an MCP server names.

They start in the run folder, where `evals/setup.sh` is not. Such a path is made to start from $SKILL_LIFT_SKILL, but
only where it is surely read: `mkdir -p scripts` must not come to mean the skill's own folder.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from skill_evals.suites.bundles import is_secret
from skill_evals.suites.model import Fixture, Suite
from skill_evals.suites.paths import SUITE_FOLDER, check_size, files_under, is_generated, project_root, real, within
from skill_evals_runner.confinement.bubblewrap import SCRIPTS
from skill_evals_runner.job import SKILL_VARIABLE, Needs

_TOKEN = re.compile(
    r"""(?P<document><<-?\s*['"]?(?P<end>\w+)['"]?.*?(?:^\s*(?P=end)$|\Z))
    |(?P<comment>\#[^\n]*)|(?P<redirect>\d?(?:>>?&?|<))|(?P<separator>[;&|()`\n])
    |(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>`'"\\])+""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_PLAIN_PATH = re.compile(r"[\w.][\w./@+ -]{0,500}")
_FROM_THE_SKILL = re.compile(rf"\$\{{?{SKILL_VARIABLE}\}}?/({_PLAIN_PATH.pattern})")
_BEFORE_A_PROGRAM = re.compile(
    r"(.*/)?((ba|da|z)?sh|python[\d.]*|node|deno|bun|npx|tsx|ruby|perl|php|uv|run|env|exec|source|\.|then|do|else|\{)"
    r"|-.*|\w+=.*"
)
_READERS = {"cat", "cp", "tar", "unzip", "patch", "pip", "pip3"}


class ProjectPaths:
    """Rewrites the needs of one case or query. `staged` are the files that its run folder starts with."""

    def __init__(self, suite: Suite, staged: Collection[str]) -> None:
        self._skill = suite.skill.path
        self._bases = [self._skill, suite.folder, *filter(None, [project_root(self._skill)])]
        self._tests = [real(path) for path in (self._skill / SUITE_FOLDER, suite.folder) if path != self._skill]
        self._own = {str(place) for name in staged for place in (PurePosixPath(name), *PurePosixPath(name).parents)}
        self._may_be_made = False
        """Some of `setup` has run, and might have made any file."""
        self.named: list[Path] = []
        """What was found."""
        self.missing: list[str] = []
        """The scripts that are to be run, but that are neither in the project nor in the run folder."""

    def resolved(self, needs: Needs) -> Needs:
        changes: dict[str, Any] = {}
        if needs.setup:
            changes["setup"] = self._command(needs.setup)
        changes["services"] = tuple(
            service.model_copy(update={"command": self._command(service.command)}) for service in needs.services
        )
        if needs.mcp_config:
            servers = needs.mcp_config["mcpServers"]
            changes["mcp_config"] = {"mcpServers": {name: self._server(servers[name]) for name in servers}}
        return needs.model_copy(update=changes)

    def shipped(self) -> tuple[Fixture, ...]:
        """For another machine: the skill's folder, its suite, and what was named with the code beside it."""
        places = [self._skill, *self._tests, *self.named]
        places += [
            other for path in self.named if path.suffix in SCRIPTS for other in path.parent.glob(f"*{path.suffix}")
        ]
        files = {place: place for place in places if place.is_file()}

        def skip(path: Path) -> bool:
            return is_generated(path) or (is_secret(path) and not within(path, self._tests))

        for folder in (place for place in dict.fromkeys(places) if place.is_dir()):
            files |= {folder / name: source for name, source in files_under(folder, self._bases, skip)}
        check_size(sum(source.stat().st_size for source in files.values()))
        return tuple(Fixture(path=self._from_skill(place), source=source) for place, source in sorted(files.items()))

    def _command(self, command: str) -> str:
        pieces, done = [], 0
        for words, read in _simple_commands(command):
            texts = [word[0].strip("'\"") for word in words]
            for word, text, is_program, is_read in zip(words, texts, *_roles(texts, read), strict=True):
                if (is_program or is_read) and (place := self._find(text, is_program=is_program)):
                    pieces += [command[done : word.start()], f'"${SKILL_VARIABLE}/{place}"']
                    done = word.end()
                else:  # The command may be making it, and then a later word means that.
                    self._own.add(posixpath.normpath(text))
            self._may_be_made = True
            if texts[0] in ("cd", "pushd"):
                break
        return "".join(pieces) + command[done:]

    def _server(self, server: dict[str, Any]) -> dict[str, Any]:
        if not (isinstance(server.get("command"), str) and isinstance(server.get("args", []), list)):
            return server
        words: list[str] = []
        is_the_projects = False
        for index, word in enumerate(map(str, [server["command"], *server.get("args", [])])):
            is_program = "/" in word if index == 0 else word.endswith(SCRIPTS)
            # Someone else's server, such as one for files or SQLite, would change the suite's data in place.
            place = self._find(word, is_program=is_program) if is_program or is_the_projects else None
            is_the_projects |= bool(place)
            words.append(f"${{{SKILL_VARIABLE}}}/{place}" if place else word)
        return server | {"command": words[0], "args": words[1:]}

    def _find(self, word: str, *, is_program: bool) -> str | None:
        """Its path from the skill's folder. A program may be anywhere in the project, and data must be the suite's."""
        if is_program and (rooted := _FROM_THE_SKILL.fullmatch(word)) and not os.path.lexists(self._skill / rooted[1]):
            self.missing.append(word)
        if not _PLAIN_PATH.fullmatch(word) or PureWindowsPath(word).anchor or posixpath.normpath(word) in self._own:
            return None
        for base in self._bases if is_program or "/" in word else ():
            path = Path(os.path.normpath(base / word))
            fits = path.is_file() if is_program else path.exists() and within(real(path), self._tests)
            if fits and within(real(path), self._bases):
                self.named.append(path)
                # `cp` treats a folder differently when its name ends in one of these.
                return self._from_skill(path) + next((end for end in ("/.", "/") if word.endswith(end)), "")
        if is_program and word.endswith(SCRIPTS) and not self._may_be_made:
            self.missing.append(word)
        return None

    def _from_skill(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._skill)).as_posix()


def _simple_commands(command: str) -> Iterator[tuple[list[re.Match[str]], list[bool | None]]]:
    """The words of each. With each word: True if it is redirected from, False if to, else None."""
    words: list[re.Match[str]] = []
    read: list[bool | None] = []
    redirect = None
    for token in _TOKEN.finditer(f"{command}\n"):
        if token["separator"] and words:
            yield words, read
            words, read = [], []
        elif token.lastgroup is None:
            words.append(token)
            read.append(redirect.endswith("<") if redirect else None)
        redirect = token["redirect"]


def _roles(words: Sequence[str], redirected: Sequence[bool | None]) -> tuple[list[bool], list[bool]]:
    """For each word of a simple command: whether it is a file that is run, and whether it is one that is read."""
    operands = [index for index, read in enumerate(redirected) if read is None]
    first = next((index for index in operands if not _BEFORE_A_PROGRAM.fullmatch(words[index])), None)
    name = "" if first is None else words[first]
    is_file = "/" in name or name.endswith(SCRIPTS)
    reads = is_file or name in _READERS or (name == "git" and bool({"apply", "am", "clone"} & set(words)))
    inputs = [index for index in operands if reads and index > (first or 0)][: -1 if name == "cp" else None]
    return (
        [is_file and index == first for index in range(len(words))],
        [bool(read) or index in inputs for index, read in enumerate(redirected)],
    )
