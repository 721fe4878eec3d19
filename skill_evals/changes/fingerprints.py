"""Fingerprints of what runs depend on, and of what their grades depend on.

`suite_diff` compares them, and `--changed-since` asks git about the paths behind them.
A field of a case, a query or a check counts unless it is listed here as making no difference, and one that is at its
default is left out, so a new field is covered and changes no stored fingerprint.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from skill_evals.changes.measured import MeasuredCase, MeasuredSuite, queries_of
from skill_evals.changes.named_files import NamedFiles
from skill_evals.changes.parts import Part
from skill_evals.checks import Check, JudgedCheck
from skill_evals.errors import InputError
from skill_evals.records import CaseDependencies, Dependencies, Fingerprint
from skill_evals.suites.fixture_cache import FixtureCache
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.ignore_rules import IgnoreRules
from skill_evals.suites.model import Case, Query, Suite
from skill_evals.suites.paths import SKILL_FILE, project_root, real
from skill_evals_runner.data import Data, digest, sealed
from skill_evals_runner.job import Bundle, Needs

_LABELS = {"id", "key", "number", "name", "tags", "split", "group", "draft", "expected_skill", "skipped"}
_OF_GRADES = {"assertions", "expected_output"}
_HASHED_APART = {"prompt", "text", "follow_ups", "fixtures", "inputs", "needs", "depends_on", "should_trigger"}


class DependencyReader:
    """Works out the fingerprints of one suite. It reads each file once."""

    def __init__(self, suite: Suite, fixtures: FixtureCache | None = None) -> None:
        self._suite = suite
        self.fixtures = fixtures or FixtureCache()
        self._bases = PathResolver(suite.skill, suite.evals_file or suite.skill.path / SKILL_FILE, ()).bases
        self._project = project_root(suite.skill.path) or suite.skill.path
        self.ignore_rules = IgnoreRules(suite.skill.path, suite.evals_file)
        self._hashes: dict[Path, str] = {}
        self._named: dict[tuple[object, ...], NamedFiles] = {}

    def read(
        self, staged: Fingerprint, old_staged: Fingerprint, cases: Sequence[Case], queries: Sequence[Query]
    ) -> Dependencies:
        return Dependencies(
            staged=staged,
            old_staged=old_staged,
            cases={case.key: self.of_case(case) for case in cases},
            queries={str(query.number): self.of_runs(query) for query in queries},
        )

    def measured(self) -> MeasuredSuite:
        """The whole suite as it is today, to be compared with what a result or a pin measured."""
        suite = self._suite
        cases = [MeasuredCase.of(case, self.of_case(case), self.fixtures.quick_case_hash(case)) for case in suite.cases]
        of_queries = {str(query.number): self.of_runs(query) for query in suite.queries}
        return MeasuredSuite(cases, queries_of(cases, suite.queries, of_queries))

    def of_case(self, case: Case) -> CaseDependencies:
        return CaseDependencies(runs=self.of_runs(case), grades=self.of_grades(case))

    def of_runs(self, item: Case | Query) -> Fingerprint:
        """Apart from the skill under test, the agent and the options."""
        turns = (item.prompt, *item.follow_ups) if isinstance(item, Case) else (item.text,)
        parts: Fingerprint = {Part.PROMPT: digest(*turns)}
        if item.fixtures:
            parts[Part.FIXTURES] = self.fixtures.fingerprint(item)
        if isinstance(item, Case) and item.should_trigger is not None:
            parts[Part.FIELD.named("should_trigger")] = digest("the agent chooses")
        fields = _fields(item, _LABELS | _OF_GRADES | _HASHED_APART) | _fields(self._needs(item))
        parts |= {Part.FIELD.named(name): self._digest(value) for name, value in fields.items()}
        for name in fields.keys() & self._needs(item).private_fields:
            parts[Part.FIELD.named(name)] = sealed(parts[Part.FIELD.named(name)])
        executable = [file.path for file in self.fixtures.files(item) if file.executable]
        return parts | self._of_files(self._named_by_runs(item), executable)

    def of_grades(self, case: Case) -> dict[str, Fingerprint]:
        """By the text of each assertion, and apart from the run and the judge."""
        return {check.text: self._of_grade(case, check) for check in case.checks}

    def of_named_files(self, item: Case | Query) -> Fingerprint:
        """The part of `of_runs` that a job does not carry."""
        return self._of_files(self._named_by_runs(item))

    def paths(self, cases: Sequence[Case], queries: Sequence[Query], commands: Iterable[str]) -> set[Path]:
        """The paths that their fingerprints come from, as written, with those that were tried and lead nowhere.

        `commands` name files from the working directory, as the agent's own does.
        """
        named = self._all_named(cases, queries) | {self._named_by([Path.cwd()], [command]) for command in commands}
        return {*self._suite.consulted, *self.files(cases, queries), *(p for files in named for p in files.consulted)}

    def files(self, cases: Sequence[Case], queries: Sequence[Query]) -> set[Path]:
        """The files that their fingerprints come from, where they really are."""
        items: list[Case | Query] = [*cases, *queries]
        fixtures = (fixture.source for item in items for fixture in item.fixtures)
        references = (path for case in cases for check in case.checks for path in check.references)
        named = (files.values() for each in self._all_named(cases, queries) for files in each.files.values())
        paths = {self._suite.evals_file, *self._suite.query_files, *fixtures, *references}.union(*named)
        return {real(path) for path in paths if path and path.is_file()}

    def _all_named(self, cases: Sequence[Case], queries: Sequence[Query]) -> set[NamedFiles]:
        items: list[Case | Query] = [*cases, *queries]
        return {*map(self._named_by_runs, items), *(self._named_by_check(c) for case in cases for c in case.checks)}

    def _of_grade(self, case: Case, check: Check) -> Fingerprint:
        judged = isinstance(check, JudgedCheck)
        ignored = {"about_skill", "critical", "depends_on"}
        if not judged:
            ignored.add("text")  # It is only the name of a typed check.
        fields = _fields(check, ignored)
        for name, value in check:  # A file counts by its content, wherever it is.
            if isinstance(value, Path) or (isinstance(value, tuple) and any(isinstance(v, Path) for v in value)):
                fields.pop(name, None)
        parts: Fingerprint = {Part.ASSERTION: self._digest([check.type, fields])}
        if check.references:
            parts[Part.REFERENCE] = self._storable(digest(*map(self._hash, check.references)), check.references)
        if judged and case.expected_output:
            parts[Part.FIELD.named("expected_output")] = digest(case.expected_output)
        return parts | self._of_files(self._named_by_check(check))

    def _needs(self, item: Case | Query) -> Needs:
        return item.needs if isinstance(item, Case) else self._suite.needs.model_copy(update={"user": None})

    def _named_by_runs(self, item: Case | Query) -> NamedFiles:
        needs = self._needs(item)
        listed = item.depends_on if isinstance(item, Case) else self._suite.depends_on
        servers = needs.servers
        arguments = [*_strings(servers), *needs.env.values()]
        return self._named_by([self._suite.skill.path], needs.commands, arguments, listed)

    def _named_by_check(self, check: Check) -> NamedFiles:
        return self._named_by([self._suite.skill.path], check.commands, listed=getattr(check, "depends_on", ()))

    def _named_by(
        self, bases: Sequence[Path], commands: Iterable[str], arguments: Sequence[str] = (), listed: Sequence[str] = ()
    ) -> NamedFiles:
        commands = tuple(commands)
        key = (tuple(bases), commands, tuple(arguments), tuple(listed))
        if key not in self._named:
            named = self._named[key] = NamedFiles(self._suite)
            for command in commands:
                named.add_command(command, bases)
            named.add_arguments(arguments, bases)
            named.add_listed(listed, self._bases)
        return self._named[key]

    def _of_files(self, named: NamedFiles, executable: Sequence[str] = ()) -> Fingerprint:
        parts = {}
        modes = list(executable)
        for name, files in sorted(named.files.items()):
            contents = []
            for place, file in sorted(files.items()):
                contents += [place, self._hash(file)]
                if file.stat().st_mode & 0o100:
                    modes.append(self._portable(name) + place)
            kind = Part.FILE if "" in files else Part.FOLDER
            parts[kind.named(self._portable(name))] = self._storable(digest(*contents), files.values())
        return parts | _modes(modes)

    def _storable(self, plain: str, files: Iterable[Path]) -> str:
        """A hash that covers these files, sealed if git ignores one of them."""
        files = set(files)
        # Every reference goes into the first question, so that git is asked once for all of them.
        ignored = self.ignore_rules.among(files | self._references, made_for_tests=True)
        return plain if files.isdisjoint(ignored) else sealed(plain)

    @cached_property
    def _references(self) -> set[Path]:
        return {path for case in self._suite.cases for check in case.checks for path in check.references}

    def _hash(self, path: Path) -> str:
        if path not in self._hashes:
            try:
                with path.open("rb") as file:
                    self._hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise InputError(f"{path}: the suite depends on this file: {error.strerror}") from error
        return self._hashes[path]

    def _digest(self, value: object) -> str:
        return digest(self._portable(json.dumps(value, sort_keys=True, ensure_ascii=False)))

    def _portable(self, text: str) -> str:
        """Without the place of this checkout."""
        return text.replace(f"{self._suite.skill.path}/", "").replace(f"{self._project}/", "")


def staged_fingerprint(skill: Bundle, neighbours: Sequence[Bundle] = ()) -> Fingerprint:
    """Of the skill under test, with its plugin and linked files, and of the skills that are staged beside it."""
    parts: Fingerprint = {Part.SKILL: skill.hash}
    for neighbour in neighbours:
        parts[Part.NEIGHBOUR.named(neighbour.name)] = neighbour.hash
    executable = []
    for bundle in (skill, *neighbours):
        executable += [f"{bundle.name}/{file.path}" for file in bundle.files if file.executable]
    return parts | _modes(executable)


def _modes(executable: Sequence[str]) -> Fingerprint:
    return {Part.MODES: digest(*sorted(executable))} if executable else {}


def _fields(model: Data, without: set[str] | None = None) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude=without, exclude_defaults=True)


def _strings(value: object) -> list[str]:
    """Every string in a JSON value, apart from its keys."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []
