"""Which of the paths that a command looked up it was after.

Every interpreter probes for files that it does well without, and the agent's code may probe for anything. So it is not
enough that a path was looked up and is hidden: the suite must also have asked for it.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skill_evals_runner.confinement import tracer
from skill_evals_runner.confinement.bubblewrap import SCRIPTS, lies_in
from skill_evals_runner.confinement.sandbox import Sandbox

_NEEDS_NO_FILE = re.compile(
    r"""\b(?:[ef]?grep|rg|echo)(?: +-[\w-]+)* +(?:'[^']*'|"(?:[^"$`]|\$(?!\())*")"""
    r"|\[\[? -[efrs] [^]\n]+\]\]? *&& *(?:source|\\?\.) +\S+"
)
"""Text that is searched for or printed, and a start-up file that is read only if it is there."""
_HOME_ITSELF = re.compile(
    r"""(?:(?<![\w=!])~|\bHOME\b|\.[Hh]ome\b|\bhomedir\b)(?![}"]*/[\w.$-]++(?![*?]))|\bcd *(?:[;&\n]|\Z)"""
)
"""The home folder or a glob in it, and no path within it."""
_RECORD = re.compile(r"(?<![^\0])(\w+) ([\d,]+) /+([^\0]*)\0")
_CODE = (*SCRIPTS, ".bash", ".pl", ".php", ".java", ".class", ".jar", "Makefile", "package.json")
_NOT_THE_SUITES = {".git", "node_modules", "site-packages"}
_TOOLS_NAMES = (".", "__pycache__", "hsperfdata_")
_MAX_FILE_BYTES = 2**20


class Lookup(NamedTuple):
    """One use of a path in a system call."""

    outcome: str
    """One of those that `tracer` names."""
    path: Path
    lineage: tuple[str, ...]
    """The id of the process that made it, and then those of its ancestors."""

    @property
    def loads_code(self) -> bool:
        return self.outcome == tracer.EXECUTED or (self.outcome == tracer.OPENED and self.path.name.endswith(_CODE))


async def traced(sandbox: Sandbox, command: str, variables: Mapping[str, str], timeout: float) -> list[Lookup]:
    """Run a shell command, and return its lookups in order. There are none where it cannot be traced."""
    argv = [sys.executable, "-I", "-S", tracer.__file__, "/bin/sh", "-c", command]
    done = await sandbox.run(argv, variables, timeout=timeout)
    lookups = []
    for outcome, lineage, path in _RECORD.findall(done.stdout):
        lookups.append(Lookup(outcome, Path(os.path.normpath(f"/{path}")), tuple(lineage.split(","))))
    return list(dict.fromkeys(lookups))


class ScriptLookups:
    """The lookups of one script check. `words` gives what the graded run wrote that the script may read."""

    def __init__(self, lookups: Sequence[Lookup], command: str, sandbox: Sandbox, words: Callable[[], str]) -> None:
        self._lookups = lookups
        self._command = command
        self._sandbox = sandbox
        self._words = words
        self._present = {lookup.path for lookup in lookups if lookup.outcome not in (tracer.MISSING, tracer.REFUSED)}
        self._runs_places = [*sandbox.writable, sandbox.space.temporary]

    def sought(self, is_withheld: Callable[[Path], bool]) -> Iterator[Path]:
        """The withheld paths that the suite's own code asked for, and did not get."""
        emptied = tuple(f"{place}/" for place in self._sandbox.hidden)
        for index, lookup in enumerate(self._lookups):
            path = lookup.path
            # What the sandbox hides inside the project is there, but empty.
            if path in self._present and not f"{path}/".startswith(emptied):
                continue
            if is_withheld(path) and not lies_in(path, self._sandbox.writable) and self._is_suites(index):
                yield path

    def refused(self) -> Iterator[Path]:
        """The read-only paths that the suite's own code tried to write to."""
        for index, lookup in enumerate(self._lookups):
            if lookup.outcome == tracer.REFUSED and self._is_suites(index):
                yield lookup.path

    def listed(self) -> Iterator[Path]:
        """The folders that the suite's own code names and lists."""
        for index, lookup in enumerate(self._lookups):
            if lookup.outcome != tracer.LISTED or lies_in(lookup.path, self._runs_places):
                continue
            if lookup.path == Path.home():
                is_named = bool(_HOME_ITSELF.search(self._suite_code))
            else:
                is_named = spells_out(self._suite_code, lookup.path, alone=True)
            if is_named and not any(map(self._loads_runs_code, self._before(index))):
                yield lookup.path

    def _before(self, index: int) -> list[Lookup]:
        """The earlier lookups of the process that made this one, and of its ancestors."""
        lineage = self._lookups[index].lineage
        return [other for other in self._lookups[:index] if other.lineage[0] in lineage]

    def _is_suites(self, index: int) -> bool:
        """Whether the lookup at this index was the suite's idea, and not a tool's or the agent's."""
        path = self._lookups[index].path
        earlier = self._before(index)
        runs_code = [other.path for other in earlier if self._loads_runs_code(other)]
        # Python looks at each folder that a `.pth` file lists, whenever it starts.
        search_paths = [other.path for other in earlier if other.path.suffix == ".pth"]
        names = self._names(path)
        is_tools_own = _is_tools_own(path, names)
        # A page or a `.gitignore` may well mention a tool's settings.
        suite_text = self._suite_code if is_tools_own else f"{self._suite_code}\n{self._suite_data}"
        by_suite = _count_in(suite_text, names)
        by_others = _count_in("\n".join(map(_text, {*runs_code, *search_paths})), names)
        if not names or by_others >= max(by_suite, 1):
            return False
        if spells_out(suite_text, path):
            return True
        if self._was_listed(path, earlier) or self._was_climbed_to(path):
            return False
        if by_suite == len(names):
            return True
        # The script has worked out some of the names, or else a tool or the agent has supplied them.
        if is_tools_own or _count_in(self._words(), [path.name]):
            return False
        if 2 * by_suite >= len(names):
            return True
        # Tools try to write where they start, under names of their own, and do without.
        return not runs_code and self._lookups[index].outcome != tracer.REFUSED

    def _names(self, path: Path) -> tuple[str, ...]:
        """The parts of a path that a script must supply. It gets to its own folders and to the home without a name."""
        starts = (self._sandbox.cwd, Path.home(), self._sandbox.space.temporary)
        known = max(len(Path(os.path.commonpath([path, start])).parts) for start in starts)
        return path.parts[known:]

    def _was_listed(self, path: Path, earlier: Sequence[Lookup]) -> bool:
        """Whether a program came upon the path as it went through a folder, as `git status` does."""
        listed = (other.path for other in earlier if other.outcome == tracer.LISTED)
        return path in self._present and path.parent in listed

    def _was_climbed_to(self, path: Path) -> bool:
        """Whether the same name was also looked for one folder further down, as Node looks for `package.json`."""
        for other in {lookup.path for lookup in self._lookups if lookup.path.name == path.name}:
            shared = len(Path(os.path.commonpath([path, other])).parts)
            if other != path and other.parts[shared + 1 :] == path.parts[shared:]:
                return True
        return False

    def _loads_runs_code(self, lookup: Lookup) -> bool:
        """Whether a process takes in code from the run's files, or a program that was built from them."""
        return lookup.loads_code and lies_in(lookup.path, self._runs_places)

    @cached_property
    def _suite_code(self) -> str:
        """The command, and the code that it loaded from the suite and its repository."""
        loaded = {lookup.path for lookup in self._lookups if lookup.loads_code}
        # Python does not open a module that it has compiled before.
        loaded |= {path for path in self._present if path.suffix == ".py"}
        return "\n".join(map(needed_part, (self._command, *self._suites_texts(loaded))))

    @cached_property
    def _suite_data(self) -> str:
        """The other files that it read there."""
        opened = (lookup for lookup in self._lookups if lookup.outcome == tracer.OPENED and not lookup.loads_code)
        files = {lookup.path for lookup in opened if not lookup.path.name.startswith(".")}
        return "\n".join(map(needed_part, self._suites_texts(files)))

    def _suites_texts(self, paths: Iterable[Path]) -> Iterator[str]:
        for path in paths:
            if _NOT_THE_SUITES.isdisjoint(path.parts) and lies_in(path, self._sandbox.readable):
                yield _text(path)


def needed_part(code: str) -> str:
    """The code without the places in which it names a path that it does not need."""
    return _NEEDS_NO_FILE.sub("", code)


def spells_out(text: str, path: Path, *, alone: bool = False) -> bool:
    """Whether a text has this whole path, as a program, a shell or a person would write it.

    With `alone`, the end of a longer path does not count.
    """
    spellings = [str(path)]
    if path.is_relative_to(Path.home()):
        homes = ("~", "$HOME", "${HOME}", '$HOME"', '${HOME}"')
        spellings += [f"{home}/{path.relative_to(Path.home())}" for home in homes]
    start = r"(?<![\w./}])" if alone else ""
    return any(re.search(rf"{start}{re.escape(spelling)}(?![./]?[\w-])", text) for spelling in spellings)


def _count_in(text: str, names: Iterable[str]) -> int:
    """How many of these names of files and folders the text has, whole or as in `prices-$year.csv`."""
    count = 0
    for name in names:
        spellings = [rf"{re.escape(name)}(?!\.?[\w-])"]
        spellings += [rf"{re.escape(name[: joint.end()])}[${{%]" for joint in re.finditer(r"(?<=\w\w)[-_]", name)]
        if re.search(rf"(?<![\w.])(?:{'|'.join(spellings)})", text):
            count += 1
    return count


def _is_tools_own(path: Path, names: Sequence[str]) -> bool:
    """Whether a path is where programs keep their settings, caches and sockets."""
    places = ["/run", "/var/run", *(value for name, value in os.environ.items() if name.startswith("XDG_") and value)]
    return lies_in(path, map(Path, places)) or any(name.startswith(_TOOLS_NAMES) for name in names)


def _text(path: Path) -> str:
    """The text of a small regular file, or else nothing. It is only searched, and never shown."""
    with suppress(OSError):
        if path.is_file() and 0 < path.stat().st_size < _MAX_FILE_BYTES:  # Those in /proc have no size, and may block.
            return path.read_text(encoding="utf-8", errors="replace")
    return ""
