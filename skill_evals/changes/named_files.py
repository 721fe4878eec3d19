"""The files that a command, or a `depends_on` list, names.

Any word that leads to a file counts, even one inside an argument, unless the command only writes to it. A file too
many costs a run at most, while a file too few lets a stale result pass.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from glob import glob, has_magic
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.suites import limits
from skill_evals.suites.finding.discovery import OUR_FILES
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import SKILL_FILE, files_under, is_generated, project_root, real, within
from skill_evals_runner.shell import SimpleCommand, Word, read_commands, rewritten

_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".sh", ".bash", ".ps1")
_SKILL_VARIABLE = re.compile(r"""(\$SKILL_LIFT_SKILL\b|\$\{SKILL_LIFT_SKILL\}|%SKILL_LIFT_SKILL%)["']?""")
_WORD = re.compile(r"[\w./*?@+-]+")
_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +\(?\s*([\w., ]+)", re.MULTILINE)
_LONGEST_PATH = 1000


class NamedFiles:
    """Collects files by the names that lead to them, which are the same in every checkout."""

    def __init__(self, suite: Suite) -> None:
        self.files: dict[str, dict[str, Path]] = {}
        """For each name, the files by their place below it. A plain file's place is empty."""
        self.consulted: set[Path] = set()
        """Every path that was tried, as written. One that leads nowhere may have been deleted."""
        self._skill = suite.skill
        self._project = project_root(suite.skill.path) or suite.skill.path
        self._resolver = PathResolver(suite.skill, suite.skill.path / SKILL_FILE, ())
        # These count for what they say. As files they would tie a check to every other, to its pin and to the skill.
        suite_files = [suite.evals_file, *suite.query_files, *(suite.folder / name for name in OUR_FILES)]
        self._left_out = {real(path) for path in (*suite_files, suite.skill.path / SKILL_FILE) if path}
        self._scanned: set[Path] = set()

    def add_command(self, command: str, bases: Sequence[Path]) -> None:
        """Adds the files that a shell command names. A relative path starts from any of `bases`."""
        commands = read_commands(command, inline_scripts=True)
        no_inputs = _written_to(commands)
        for simple in commands:
            if simple.program in ("cd", "pushd") and simple.arguments:
                no_inputs += simple.call[:2]
                folder = _SKILL_VARIABLE.sub(".", _as_path(command, simple.arguments[0]))
                places = [base / folder for base in bases]
                bases = [*bases, *filter(os.path.isdir, places)]
        self.add_arguments(_words(_without(no_inputs, command)), bases)

    def add_arguments(self, words: Iterable[str], bases: Sequence[Path]) -> None:
        """Adds the files that the arguments of a program name."""
        for word in words:
            word, from_skill = _SKILL_VARIABLE.subn(".", word)
            if has_magic(word.partition("/")[0] or word):
                continue  # Such as `*.md` or `"$OUT"/*`, which are about the agent's files.
            for name, path in self._candidates(word, [self._skill.path] if from_skill else bases):
                if self._is_argument(name, path):
                    self._add(name, path, bases)

    def add_listed(self, patterns: Iterable[str], bases: Sequence[Path]) -> None:
        """Adds the files of a `depends_on` list. They count wherever they are."""
        for pattern in patterns:
            for name, path in self._candidates(pattern.replace("\\", "/"), bases):
                self._add(name, path, [self._skill.path])

    def _candidates(self, word: str, bases: Sequence[Path]) -> Iterator[tuple[str, Path]]:
        """Each path that a word or a glob may mean, with the name that it goes by."""
        if not word or len(word) > _LONGEST_PATH or "\0" in word:
            return
        for base in bases:
            yield word.removeprefix("./"), base / word
            if has_magic(word):
                self.consulted.add(base / word)
                for match in sorted(glob(word, root_dir=base, recursive=True)):  # noqa: PTH207 (`..` and `./` stay)
                    if not any(is_generated(base / part) for part in (Path(match), *Path(match).parents[:-1])):
                        yield Path(match).as_posix(), base / match

    def _is_argument(self, name: str, path: Path) -> bool:
        """Whether a word that leads to this path is likely to mean it as an input."""
        target = real(path)
        if within(self._skill.path, [target]) or is_generated(target):
            return False
        if Path(name).is_absolute() and not within(target, [self._project]):
            return target.suffix in _CODE  # The rest belongs to the machine, as /dev/null and /usr/bin/env do.
        # A plain word such as `references` is more likely to be text than the skill's own folder of that name.
        return "/" in name or target.suffix in _CODE or not self._resolver.is_own_text(target)

    def _add(self, name: str, path: Path, bases: Sequence[Path]) -> None:
        self.consulted.add(path)
        target = real(path)
        files = {}
        if os.path.isfile(target) and target not in self._left_out:  # noqa: PTH113 (never raises)
            files = {"": target}
        elif os.path.isdir(target):  # noqa: PTH112
            try:
                files = dict(files_under(target, [Path(target.anchor)], self._is_left_out))
            except (InputError, OSError) as error:
                raise InputError(f"{self._skill.name} depends on the folder {name}: {error}") from error
        if files:
            known = self.files.setdefault(name, {})
            # The same name may lead somewhere else from another base.
            prefix = f"{len(known)}:" if known and not files.items() <= known.items() else ""
            known |= {prefix + place: file for place, file in files.items()}
        for place, file in files.items():
            self._add_mentioned(f"{name.rstrip('/')}/{place}" if place else name, file, bases)

    def _is_left_out(self, path: Path) -> bool:
        return is_generated(path) or path in self._left_out

    def _add_mentioned(self, name: str, script: Path, bases: Sequence[Path]) -> None:
        """Adds the files that a script imports, sources or opens by name, from its own folder or from where it runs."""
        if script in self._scanned:
            return
        self._scanned.add(script)
        is_own = self._resolver.is_own_text(script)
        text = _source_of(script)
        folder = Path(name).parent
        if not is_own:
            self._add_beside(folder, _named_beside(script, text), bases)
        for word in _mentions(text, script.suffix):
            places = [(_label(folder / word), script.parent / word)]
            places += [(_label(word), base / word) for base in bases]
            for label, path in places:
                target = real(path)
                # A check that calls the skill's own code is there to test it, so that code is no part of the check.
                tested = self._resolver.is_own_text(target) and not (is_own and target.suffix in _CODE)
                if not (tested or target == script or os.path.isdir(target)):  # noqa: PTH112
                    self._add(label, path, bases)

    def _add_beside(self, folder: Path, paths: Iterable[Path], bases: Sequence[Path]) -> None:
        """Adds those of a script's neighbours that are not the skill's own. `folder` is theirs, as it was written."""
        for path in paths:
            target = real(path)
            if not (within(self._skill.path, [target]) or self._resolver.is_own_text(target)):
                with suppress(InputError):  # A folder too large to follow is no input of a script.
                    self._add(_label(folder / path.name), path, bases)


def _label(path: Path | str) -> str:
    """A path in the form that is the same on every system."""
    return os.path.normpath(path).replace(os.sep, "/")


def _written_to(commands: Iterable[SimpleCommand]) -> list[Word]:
    """The words that name where output goes: after `>`, and after `tee`."""
    words = []
    for command in commands:
        words += [redirection.target for redirection in command.redirections if redirection.writes_file]
        if command.program == "tee":
            files = [word for word in command.arguments if word.text != "-a"]
            words += files[:1]
    return words


def _without(words: Iterable[Word], text: str) -> str:
    return rewritten(text, [(word, " ") for word in words])


def _as_path(command: str, word: Word) -> str:
    """What a word says. On Windows, its backslashes are no escapes."""
    return command[word.start : word.end].strip("\"'") if os.sep == "\\" else word.text


def _words(command: str) -> list[str]:
    """Whole arguments, which may hold spaces, and the words inside them, as in `sh -c "..."` and `--config=FILE`."""
    written: list[Word] = []
    for simple in read_commands(command):
        written += simple.all_words
    arguments = [word.text for word in sorted(written, key=lambda word: word.start)]
    values = [argument.partition("=")[2] for argument in arguments]
    text = _SKILL_VARIABLE.sub(".", command).replace("\\", "/")
    inner = [word for word in _WORD.findall(text) if not has_magic(word)]
    modules = []
    for module in re.findall(r"-m +([\w.]+)", text):
        modules += _module_paths(module)
    return list(dict.fromkeys([*arguments, *values, *inner, *modules]))


def _module_paths(module: str) -> list[str]:
    """The files that a Python module of this name may be in."""
    name = module.strip(".")
    if not name:
        return []
    leading_dots = len(module) - len(module.lstrip("."))
    path = "../" * max(0, leading_dots - 1) + name.replace(".", "/")
    return [f"{path}.py", f"{path}/__init__.py", f"{path}/__main__.py"]


def _source_of(script: Path) -> str:
    """The text of a script, without the files that a shell script writes to. It is empty for any other file."""
    try:
        with script.open("rb") as file:
            start = file.read(2)
            if script.suffix not in _CODE and start != b"#!":
                return ""
            text = (start + file.read(limits.MB)).decode("utf-8", "replace")
    except OSError:
        return ""
    if script.suffix in (".sh", ".bash", ""):
        text = _without(_written_to(read_commands(text, inline_scripts=True)), text)
    return _SKILL_VARIABLE.sub(".", text)


def _named_beside(script: Path, text: str) -> Iterator[Path]:
    """The files and folders beside a script whose names it uses as paths, however it puts a path together."""
    if not text:
        return
    for other in sorted(script.parent.iterdir()):
        if other.name in text and other != script and not is_generated(other):
            name = re.escape(other.name)
            if re.search(rf"""(?:[/"']|(?:import|from) \.?){name}(?:[/"'. ]|$)|(?<![\w./-]){name}/""", text, re.M):
                yield other


def _mentions(text: str, suffix: str) -> list[str]:
    """The relative paths that a script's text may mean: its words that look like one, and its imports."""
    # What follows a variable, as in `$HERE/lib.sh`, is tried as a relative path.
    words = [word.lstrip("/") for word in _WORD.findall(re.sub(r"\$\w+", " ", text)) if not has_magic(word)]
    words = [word for word in words if re.search(r"[./]\w", word) and len(word) <= _LONGEST_PATH]
    paths = list(words)
    for word in words:
        if word.startswith("."):  # As in `require("./lib")`.
            paths += [word + suffix, f"{word}.js"]
    for package, names in _IMPORT.findall(text):
        paths += _module_paths(package)
        for name in re.findall(r"[\w.]+", names):
            paths += _module_paths(f"{package}.{name}")
    return list(dict.fromkeys(paths))
