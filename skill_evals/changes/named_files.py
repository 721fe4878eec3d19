"""The files that a command, or a `depends_on` list, names.

A command is never parsed as a shell would parse it. Any word that leads to a file counts, since a file too many costs
a run at most, while a file too few lets a stale result pass.
"""

import os
import re
import shlex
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

_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".sh", ".bash", ".ps1")
_SKILL_VARIABLE = re.compile(r"""(\$SKILL_LIFT_SKILL\b|\$\{SKILL_LIFT_SKILL\}|%SKILL_LIFT_SKILL%)["']?""")
_WRITTEN_TO = re.compile(r"""(?:>>?|\btee +(?:-a +)?)\s*(?:"[^"]*"|'[^']*'|[^\s;&|)]+)""")
_CHANGE_OF_FOLDER = re.compile(r"""\b(?:cd|pushd) +("[^"]*"|'[^']*'|[^\s;&|)]+)""")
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
        """A relative path starts from any of `bases`."""
        command = _WRITTEN_TO.sub(" ", command)
        for folder in _CHANGE_OF_FOLDER.findall(command):
            places = [base / _SKILL_VARIABLE.sub(".", folder).strip("\"'") for base in bases]
            bases = [*bases, *filter(os.path.isdir, places)]
        self.add_arguments(_words(_CHANGE_OF_FOLDER.sub(" ", command)), bases)

    def add_arguments(self, words: Iterable[str], bases: Sequence[Path]) -> None:
        for word in words:
            word, from_skill = _SKILL_VARIABLE.subn(".", word)
            if has_magic(word.partition("/")[0] or word):
                continue  # Such as `*.md` or `"$OUT"/*`, which are about the agent's files.
            for name, path in self._candidates(word, [self._skill.path] if from_skill else bases):
                if self._is_argument(name, path):
                    self._add(name, path, bases)

    def add_listed(self, patterns: Iterable[str], bases: Sequence[Path]) -> None:
        """What the user lists counts wherever it is."""
        for pattern in patterns:
            for name, path in self._candidates(pattern.replace("\\", "/"), bases):
                self._add(name, path, [self._skill.path])

    def _candidates(self, word: str, bases: Sequence[Path]) -> Iterator[tuple[str, Path]]:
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
        target = real(path)
        if within(self._skill.path, [target]) or is_generated(target):
            return False
        if Path(name).is_absolute() and not within(target, [self._project]):
            return target.suffix in _CODE  # The rest belongs to the machine, as /dev/null and /usr/bin/env do.
        # A plain word such as `references` is more likely to be text than the skill's own folder of that name.
        return "/" in name or target.suffix in _CODE or not self._resolver.is_own_text(target)

    def _add(self, name: str, path: Path, bases: Sequence[Path]) -> None:
        self.consulted.add(path)
        target, files = real(path), {}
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
        """The files that a script imports, sources or opens by name, from its own folder or from where it runs."""
        if script in self._scanned:
            return
        self._scanned.add(script)
        is_own = self._resolver.is_own_text(script)
        text = _source_of(script)
        for other in () if is_own else _named_beside(script, text):
            if not (within(self._skill.path, [real(other)]) or self._resolver.is_own_text(real(other))):
                with suppress(InputError):  # A folder too large to follow is no input of a script.
                    self._add(os.path.normpath(Path(name).parent / other.name).replace(os.sep, "/"), other, bases)
        for word in _mentions(text, script.suffix):
            places = {os.path.normpath(Path(name).parent / word).replace(os.sep, "/"): script.parent / word}
            for label, path in (*places.items(), *((os.path.normpath(word), base / word) for base in bases)):
                target = real(path)
                # A check that calls the skill's own code is there to test it, so that code is no part of the check.
                tested = self._resolver.is_own_text(target) and not (is_own and target.suffix in _CODE)
                if not (tested or target == script or os.path.isdir(target)):  # noqa: PTH112
                    self._add(label.replace(os.sep, "/"), path, bases)


def _words(command: str) -> list[str]:
    """Whole arguments, which may hold spaces, and the words inside them, as in `sh -c "..."` and `--config=FILE`."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    arguments: list[str] = []
    with suppress(ValueError):  # A quote that is never closed.
        arguments += lexer
    arguments += [argument.partition("=")[2] for argument in arguments]
    text = _SKILL_VARIABLE.sub(".", command).replace("\\", "/")
    modules = [path for module in re.findall(r"-m +([\w.]+)", text) for path in _module_paths(module)]
    inner = [word for word in _WORD.findall(text) if not has_magic(word)]
    return list(dict.fromkeys([*arguments, *inner, *modules]))


def _module_paths(module: str) -> list[str]:
    above = "../" * max(0, len(module) - len(module.lstrip(".")) - 1)
    path = above + module.strip(".").replace(".", "/")
    return [f"{path}.py", f"{path}/__init__.py", f"{path}/__main__.py"] if module.strip(".") else []


def _source_of(script: Path) -> str:
    """Empty for a file that is no script. The files that a shell script writes to are left out."""
    try:
        with script.open("rb") as file:
            start = file.read(2)
            if script.suffix not in _CODE and start != b"#!":
                return ""
            text = (start + file.read(limits.MB)).decode("utf-8", "replace")
    except OSError:
        return ""
    return _SKILL_VARIABLE.sub(".", _WRITTEN_TO.sub(" ", text) if script.suffix in (".sh", ".bash", "") else text)


def _named_beside(script: Path, text: str) -> Iterator[Path]:
    """The files and folders beside a script whose names it uses as paths, however it puts a path together."""
    for other in sorted(script.parent.iterdir()) if text else ():
        if other.name in text and other != script and not is_generated(other):
            name = re.escape(other.name)
            if re.search(rf"""(?:[/"']|(?:import|from) \.?){name}(?:[/"'. ]|$)|(?<![\w./-]){name}/""", text, re.M):
                yield other


def _mentions(text: str, suffix: str) -> list[str]:
    # What follows a variable, as in `$HERE/lib.sh`, is tried as a relative path.
    words = [word.lstrip("/") for word in _WORD.findall(re.sub(r"\$\w+", " ", text)) if not has_magic(word)]
    words = [word for word in words if re.search(r"[./]\w", word) and len(word) <= _LONGEST_PATH]
    words += [word + end for word in words if word.startswith(".") for end in (suffix, ".js")]
    for package, names in _IMPORT.findall(text):
        modules = [package, *(f"{package}.{name}" for name in re.findall(r"[\w.]+", names))]
        words += [path for module in modules for path in _module_paths(module)]
    return list(dict.fromkeys(words))
