"""A skill and the files that test it, as one `Suite`."""

import difflib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from skill_evals.errors import InputError
from skill_evals.suites import frontmatter, limits, lints
from skill_evals.suites.finding.discovery import OUR_FILES, CandidateFiles, shared_places
from skill_evals.suites.finding.other_runners import other_tests, runner_of, tests_in
from skill_evals.suites.finding.ownership import SuiteFinder, find_subjects
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.ignore_rules import IgnoreRules
from skill_evals.suites.model import Case, EntryCounts, Query, Skill, Suite
from skill_evals.suites.parsing.cases import CaseReader
from skill_evals.suites.parsing.documents import read_bytes
from skill_evals.suites.parsing.needs import read_depends_on, read_needs
from skill_evals.suites.parsing.problems import SEVERAL_SUITES, ProblemLog
from skill_evals.suites.parsing.prompts import own_names
from skill_evals.suites.parsing.queries import QueryReader
from skill_evals.suites.parsing.readers import is_suite, open_suite, open_triggers, parts_of
from skill_evals.suites.parsing.written.suite import ANSWERS, CONSULTED, RawSuite
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, is_plugin, real, shown, within
from skill_evals.suites.solution_files import files_of_solutions
from skill_evals.wording import brief
from skill_evals_runner.data import first_few
from skill_evals_runner.job import Needs

if TYPE_CHECKING:
    from skill_evals.config import Config

Resolvers = Callable[[RawSuite], PathResolver]
_Item = TypeVar("_Item", Case, Query)


@dataclass(frozen=True)
class _OpenedFiles:
    """The files that hold a skill's tests, parsed into rows."""

    folder: Path
    """Where the suite lives or would live."""
    main: RawSuite | None
    """The suite."""
    trigger_files: list[RawSuite]
    query_sets: list[RawSuite]
    """The trigger files, after the suite if its queries count too."""
    named: list[Path]
    """Every file that goes by the name of a suite or a trigger set, whether or not it was read."""

    @property
    def every_file(self) -> list[RawSuite]:
        return [self.main, *self.trigger_files] if self.main else self.trigger_files

    @property
    def answers(self) -> tuple[Path, ...]:
        """The files that must never be staged."""
        ours = [self.folder / name for name in sorted(OUR_FILES)]
        return tuple(dict.fromkeys(real(path) for path in [*self.named, *ours, *self.listed(ANSWERS)]))

    def listed(self, key: str) -> list[Path]:
        """The files that the suite's reader lists under this key."""
        return self.main.paths_under(key) if self.main else []


def read_suites(paths: Sequence[Path], config: "Config") -> list[Suite]:
    """The suite of each skill and plugin under these paths, read with its own settings."""
    folders, finder = find_subjects(paths), SuiteFinder()
    for option in ("evals", "queries"):
        if getattr(config.settings, option) and len(folders) > 1:
            raise InputError(
                f"--{option} names the file of one skill, but {len(folders)} skills were found. "
                f"Give one skill's path, or set `{option}` under [skills.NAME] in skill-lift.toml"
            )
    suites = []
    opened = list(map(_open_skill, folders))
    unmatched = _unmatched_sections(config, [skill for skill, _ in opened])
    for skill, log in opened:
        settings = config.for_skill(skill)
        for name in difflib.get_close_matches(skill.name, unmatched):
            message = f"[skills.{name}] names no skill here, and is ignored; did you mean {skill.name}?"
            log.in_file(config.file or log.file).warn(message)
        suites.append(_read(skill, log, finder, settings.evals, settings.queries))
    return suites


def _unmatched_sections(config: "Config", skills: Sequence[Skill]) -> set[str]:
    """The names under [skills.NAME] that no skill of the project has.

    A misspelt one leaves a skill without its thresholds, and nothing else would show it.
    """
    unmatched = set(config.section_names).difference(*map(own_names, skills))
    if config.file and unmatched:
        with suppress(InputError):
            for folder in find_subjects([config.file.parent]):
                skill, _ = _open_skill(folder)
                unmatched -= own_names(skill)
    return unmatched


def read_suite(
    folder: Path, *, evals: Path | None = None, queries: Path | None = None, finder: SuiteFinder | None = None
) -> Suite:
    """One skill with its tests. It never raises for bad content: every problem is in `Suite.problems`."""
    skill, log = _open_skill(real(folder))
    return _read(skill, log, finder or SuiteFinder(), evals, queries)


def private_paths(folder: Path, finder: SuiteFinder) -> tuple[Path, ...]:
    """The `private` of a skill's suite, for a caller that needs no more of it. This asks git nothing."""
    skill, log = _open_skill(real(folder))
    candidates, elsewhere = finder.find(skill, log)
    files = _open_files(candidates, log, None, None)
    cases, _, _ = _read_cases(files.main, _resolvers(skill, files, set()))
    private = _private(skill, candidates, files.answers, cases, _tests_of_other_runners(skill, candidates, elsewhere))
    evals_file = files.main.path if files.main else None
    suite = Suite(skill=skill, cases=tuple(cases), folder=files.folder, evals_file=evals_file, private=private)
    return (*private, *files_of_solutions(suite))


def _resolvers(skill: Skill, files: _OpenedFiles, consulted: set[Path]) -> Resolvers:
    answers = files.answers
    folders = tuple(real(path) for path in files.listed(ANSWERS) if os.path.isdir(path))  # noqa: PTH112 (never raises)
    return lambda raw: PathResolver(skill, raw.path, answers, consulted, answer_folders=folders)


def _open_skill(folder: Path) -> tuple[Skill, ProblemLog]:
    if is_plugin(folder):
        return frontmatter.read_skill(folder), ProblemLog(folder / MANIFEST)
    log = ProblemLog(folder / SKILL_FILE)
    try:
        text = frontmatter.parse(read_bytes(log.file))
    except InputError as error:
        log.error(str(error))
        return frontmatter.skill_of(folder, frontmatter.SkillText({}, "")), log
    skill = frontmatter.skill_of(folder, text)
    lints.lint_skill(skill, text, log)
    return skill, log


def _read(skill: Skill, log: ProblemLog, finder: SuiteFinder, evals: Path | None, queries: Path | None) -> Suite:
    """Finds, reads and lints a skill's tests. `evals` and `queries` are files that the user named."""
    # A dispute about which file is the suite does not matter to a user who has named one.
    candidates, elsewhere = finder.find(skill, ProblemLog(log.file) if evals else log)
    others = _tests_of_other_runners(skill, candidates, elsewhere)
    files = _open_files(candidates, log, evals, queries)
    consulted = {*files.named, *shared_places(skill), *files.listed(ANSWERS), *files.listed(CONSULTED)}
    resolver = _resolvers(skill, files, consulted)
    main = files.main
    cases, needs, assertions = _read_cases(main, resolver)
    query_list = _read_queries(files.query_sets, resolver)
    items: list[Case | Query] = [*cases, *query_list]
    sources = [fixture.source for item in items for fixture in item.fixtures if fixture.source]
    ignored = IgnoreRules(skill.path, main.path if main else None).among(sources, made_for_tests=True)
    suite = Suite(
        skill=skill,
        cases=tuple(_with_ignored_marked(case, ignored) for case in cases),
        queries=tuple(_with_ignored_marked(query, ignored) for query in query_list),
        needs=_query_needs(needs, files.trigger_files, resolver),
        depends_on=_query_depends_on(files, resolver),
        advisory=_is_advisory(files),
        folder=files.folder,
        evals_file=main.path if main else None,
        query_files=tuple(raw.path for raw in files.query_sets),
        private=_private(skill, candidates, files.answers, cases, others),
        measured_plugin=None if cases else finder.measured_plugin(skill),
        written=EntryCounts(
            cases=len(main.cases) if main else 0,
            assertions=assertions,
            queries=sum(len(raw.queries) for raw in files.query_sets),
        ),
    )
    suite = suite.model_copy(update={"private": (*suite.private, *files_of_solutions(suite))})
    _lint_tops(files, suite)
    lints.lint_suite(suite, log)
    lints.lint_coverage(suite, others, finder, log)
    return suite.model_copy(update={"problems": log.problems(), "consulted": frozenset(consulted)})


def _with_ignored_marked(item: _Item, ignored: set[Path]) -> _Item:
    if not ignored:
        return item
    fixtures = tuple(fixture.model_copy(update={"ignored": fixture.source in ignored}) for fixture in item.fixtures)
    return item.model_copy(update={"fixtures": fixtures})


def _tests_of_other_runners(skill: Skill, candidates: CandidateFiles, elsewhere: list[Path]) -> dict[Path, list[Path]]:
    """The suites that are not read, each with the files and folders that hold its answers."""
    others = {} if skill.is_plugin else other_tests(skill.path, skill.body)
    for folder in candidates.private:
        for path in tests_in(folder, runner_of):
            others[path] = [path]
    for path in elsewhere:
        others[path] = [path]
    return others


def _open_files(candidates: CandidateFiles, log: ProblemLog, evals: Path | None, queries: Path | None) -> _OpenedFiles:
    evals_file: Path | None
    if evals:
        evals_file = _absolute(evals)
        folder = evals_file.parent
    else:
        evals_file = _choose_suite(candidates, log)
        folder = candidates.folder
    main = open_suite(evals_file, log) if evals_file else None

    found = [path for path in candidates.triggers if path != evals_file]
    trigger_paths = [_absolute(queries)] if queries else found
    opened = [open_triggers(path, log, chosen=bool(queries)) for path in trigger_paths]
    trigger_files = [raw for raw in opened if raw]

    query_sets = trigger_files
    if main and main.queries and not queries:
        query_sets = [main, *trigger_files]
    named = [*candidates.suites, *candidates.triggers, *trigger_paths]
    if evals_file:
        named.append(evals_file)
    return _OpenedFiles(folder, main, trigger_files, query_sets, named)


def _is_advisory(files: _OpenedFiles) -> bool:
    """Whether the suite says so or, if there is none, a trigger file does."""
    if files.main:
        return bool(files.main.top.advisory)
    return any(raw.top.advisory for raw in files.trigger_files)


def _lint_tops(files: _OpenedFiles, suite: Suite) -> None:
    """Warns of settings at the top of a file that do not fit the skill, or the suite."""
    for raw in files.every_file:
        name = raw.top.skill_name
        if name and str(name) not in own_names(suite.skill):
            message = f"says that it is for the skill {brief(name)}, but this skill is {suite.skill.name}"
            raw.top.log.warn(message, kind="another skill's file")
        if files.main and not suite.advisory and raw.top.advisory:
            where = files.main.path.name
            raw.top.log.warn(f"`advisory` is ignored here, as it covers the whole skill; set it in {where}")


def _absolute(path: Path) -> Path:
    return real(path.parent) / path.name


def _choose_suite(candidates: CandidateFiles, log: ProblemLog) -> Path | None:
    """The file that is named as a suite, or else the only file that has the shape of one, or else the only folder.

    Several files are one suite if their format joins them, and their folder holds no other of that format.
    """
    unnamed = [path for path in candidates.others if is_suite(path)]
    unnamed_files = [path for path in unnamed if not path.is_dir()]
    likeliest = candidates.suites[:1] or unnamed_files or unnamed
    if not likeliest:
        return None
    if len(likeliest) > 1 and sorted(likeliest) == parts_of(likeliest[0].parent):
        return likeliest[0].parent
    if len(likeliest) > 1:
        names = first_few([shown(path) for path in likeliest])
        remedy = "Join them, or choose one with --evals or `evals` in skill-lift.toml"
        log.error(f"has several suites: {names}. {remedy}", kind=SEVERAL_SUITES)
        return None
    chosen = likeliest[0]
    for path in (*candidates.suites, *unnamed):
        if path != chosen:
            log.in_file(path).warn(f"not read, because {chosen.name} is the suite; to use this one, pass it as --evals")
    return chosen


def _query_needs(base: Needs, trigger_files: list[RawSuite], resolver: Resolvers) -> Needs:
    """The one setting in which all of a skill's queries run. Trigger files that state different ones are an error."""
    stated: list[tuple[RawSuite, Needs]] = []
    for raw in trigger_files:
        needs = read_needs(raw.top, resolver(raw), base)
        if needs != base:
            stated.append((raw, needs))
    if not stated:
        return base
    first_file, first_needs = stated[0]
    for raw, needs in stated:
        if needs != first_needs:
            raw.top.log.error(f"its `setup`, `env` or tools differ from those of {first_file.path.name}")
    return first_needs


def _query_depends_on(files: _OpenedFiles, resolver: Resolvers) -> tuple[str, ...]:
    paths: list[str] = []
    for raw in files.every_file:
        paths += read_depends_on(raw.top, resolver(raw))
    return tuple(paths)


def _read_cases(raw: RawSuite | None, resolver: Resolvers) -> tuple[tuple[Case, ...], Needs, int]:
    """The cases, the needs at the top of the suite, and the number of assertions as written."""
    if not raw or not _within_limit(raw, len(raw.cases), "cases"):
        return (), Needs(), 0
    needs = read_needs(raw.top, resolver(raw), Needs())
    reader = CaseReader(raw.top, resolver(raw), needs)
    return tuple(reader.read(raw.cases)), needs, reader.assertions_written


def _read_queries(trigger_sets: list[RawSuite], resolver: Resolvers) -> tuple[Query, ...]:
    queries: list[Query] = []
    seen: dict[str, Query] = {}
    written = 0
    for raw in trigger_sets:
        if not _within_limit(raw, written + len(raw.queries), "queries"):
            break
        for query in QueryReader(raw.top, resolver(raw)).read(raw.queries, first=written + 1):
            lints.lint_query(query, seen, raw.top.log.at("query", query.number - written))
            queries.append(query)
        written += len(raw.queries)
    return tuple(queries)


def _within_limit(raw: RawSuite, count: int, noun: str) -> bool:
    if count > limits.ENTRIES:
        raw.top.log.error(f"has {count:,} {noun}, and the limit is {limits.ENTRIES:,}")
    return count <= limits.ENTRIES


def _private(
    skill: Skill,
    candidates: CandidateFiles,
    answers: tuple[Path, ...],
    cases: tuple[Case, ...],
    others: dict[Path, list[Path]],
) -> tuple[Path, ...]:
    """The folders of tests, and the files outside them that hold answers. No agent may see any of these."""
    test_folders = dict.fromkeys(real(path) for path in candidates.private)
    folders = [path for path in test_folders if _can_be_hidden_whole(path, skill)]
    files = []
    for path in dict.fromkeys([*answers, *_references(skill, cases)]):
        with suppress(OSError):
            if path.is_file() or (path in answers and _can_be_hidden_whole(path, skill)):
                files.append(path)
    files += dict.fromkeys(real(path) for paths in others.values() for path in paths)
    return (*folders, *(path for path in files if not within(path, folders)))


def _can_be_hidden_whole(path: Path, skill: Skill) -> bool:
    """Whether it is a folder, and not one that the skill itself is in."""
    return path.is_dir() and not within(skill.path, [path])


def _references(skill: Skill, cases: tuple[Case, ...]) -> list[Path]:
    """The files that checks compare with, apart from the skill's own text."""
    resolver = PathResolver(skill, skill.path / SKILL_FILE, ())
    references = []
    for case in cases:
        for check in case.assertions:
            references += [path for path in check.references if not resolver.is_own_text(path)]
    return references
