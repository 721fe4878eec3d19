"""Which of a skill's files its author keeps out of git. Those are staged, but never stored or shown."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, is_plugin, real
from skill_evals_runner.secrets.ignored_files import IgnoredFile

_RULES = ".gitignore"
_LARGEST_SETTINGS_FILE = 2**16


class IgnoreRules:
    """The rules that apply to one skill, and to its suite if `suite_file` is given.

    A rule that ignores SKILL.md or the suite's file says nothing of which files are private, so it is set aside. Then,
    and outside a repository, the author may have had no cause to write a rule. So a file counts too if it holds a
    credential.
    """

    def __init__(self, skill: Path, suite_file: Path | None = None) -> None:
        self._repository = Repository.around(skill)
        self._main_files = {real(skill / (MANIFEST if is_plugin(skill) else SKILL_FILE))}
        if suite_file:
            self._main_files.add(real(suite_file))
        self._answers: dict[Path, bool] = {}

    def among(self, files: Iterable[Path], *, made_for_tests: bool = False) -> set[Path]:
        """Those of these files that are kept out of git. Each is given where it really is, not through a link.

        Outside a repository, a credential in a file that was `made_for_tests` is taken to be an invented one.
        """
        files = set(files)
        if unasked := files - self._answers.keys():
            ignored = self._ask(unasked - self._main_files, made_for_tests)
            self._answers |= {file: file in ignored for file in unasked}
        return {file for file in files if self._answers[file]}

    def _ask(self, files: set[Path], made_for_tests: bool) -> set[Path]:
        if self._repository:
            with suppress(InputError):  # Then its rules are read as they are outside a repository.
                ignored = self._repository.ignored(files | self._main_files)
                if ignored.isdisjoint(self._main_files):
                    return ignored
                files &= ignored
                return self._by_other_rules(files) | set(filter(holds_credentials, files))
        if made_for_tests:
            return self._by_other_rules(files)
        return self._by_other_rules(files) | set(filter(holds_credentials, files))

    def _by_other_rules(self, files: set[Path]) -> set[Path]:
        """The files that git would ignore without the rules that ignore the main files."""
        top = self._repository.root if self._repository else Path(next(iter(self._main_files)).anchor)
        inside = {file for file in files | self._main_files if file.is_relative_to(top)}
        folders = {folder for file in inside for folder in file.parents if folder.is_relative_to(top)}
        rule_files = [folder / _RULES for folder in folders if os.path.isfile(folder / _RULES)]  # noqa: PTH113
        if not (files and (rule_files or self._repository)):
            return set()
        with tempfile.TemporaryDirectory(prefix="skill-lift-") as name, suppress(InputError, OSError):
            copy = _CopyOfRules(top, real(Path(name)), rule_files, self._repository)
            copy.drop_rules_for(self._main_files & inside)
            return copy.ignored(files & inside)
        return set()


class _CopyOfRules:
    """An empty repository with the same rules as the folder `top`, in which rules can be struck out."""

    def __init__(self, top: Path, scratch: Path, rule_files: Iterable[Path], original: Repository | None) -> None:
        self._top = top
        self._repository = Repository(scratch)
        self._repository.git("init", "--quiet", "--template=")
        general = []
        with suppress(InputError):
            general = [path.read_bytes() for path in (original or self._repository).exclude_files() if path.is_file()]
        self._repository.git("config", "core.excludesFile", os.devnull)
        contents = {self._in_copy(path): path.read_bytes() for path in rule_files}
        contents[scratch / ".git" / "info" / "exclude"] = b"\n".join(general)
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def drop_rules_for(self, files: Iterable[Path]) -> None:
        for file in files:
            while rule := self._repository.rule_that_ignores(self._in_copy(file)):
                source, number = rule
                lines = source.read_bytes().split(b"\n")
                lines[number - 1] = b""
                source.write_bytes(b"\n".join(lines))

    def ignored(self, files: Iterable[Path]) -> set[Path]:
        originals = {self._in_copy(file): file for file in files}
        return {originals[path] for path in self._repository.ignored(originals)}

    def _in_copy(self, path: Path) -> Path:
        return self._repository.root / path.relative_to(self._top)


def holds_credentials(file: Path) -> bool:
    """Whether it has a credential in it, and is none of a skill's instructions."""
    with suppress(OSError):
        if file.suffix.lower() != ".md" and file.stat().st_size <= _LARGEST_SETTINGS_FILE:
            return IgnoredFile(file.name, file.read_bytes()).holds_credentials
    return False
