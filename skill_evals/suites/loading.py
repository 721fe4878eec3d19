"""A skill and the files that test it, as one `Suite`."""

import difflib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skill_evals.errors import InputError
from skill_evals.suites import frontmatter, limits, lints
from skill_evals.suites.finding.discovery import OUR_FILES, CandidateFiles, shared_places
from skill_evals.suites.finding.other_runners import other_tests, runner_of, tests_in
from skill_evals.suites.finding.ownership import SuiteFinder, find_subjects
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.model import Case, Counts, Query, Skill, Suite
from skill_evals.suites.parsing.cases import CaseReader
from skill_evals.suites.parsing.documents import read_bytes
from skill_evals.suites.parsing.entries import ProblemLog, RawSuite, brief
from skill_evals.suites.parsing.needs import read_depends_on, read_needs
from skill_evals.suites.parsing.prompts import own_names
from skill_evals.suites.parsing.queries import read_queries
from skill_evals.suites.parsing.readers import is_suite, open_suite, open_triggers
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, is_plugin, real, shown, within
from skill_evals_runner.data import first_few
from skill_evals_runner.job import Needs

if TYPE_CHECKING:
    from skill_evals.config import Config

Resolvers = Callable[[RawSuite], PathResolver]


def read_suites(paths: Sequence[Path], config: "Config") -> list[Suite]:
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
    """A misspelt [skills.NAME] leaves a skill without its thresholds, and nothing else would show it."""
    unmatched = set(config.section_names).difference(*map(own_names, skills))
    if config.file and unmatched:
        with suppress(InputError):
            for folder in find_subjects([config.file.parent]):
                unmatched -= {*own_names(_open_skill(folder)[0])}
    return unmatched


def read_suite(
    folder: Path, *, evals: Path | None = None, queries: Path | None = None, finder: SuiteFinder | None = None
) -> Suite:
    """Never raises for bad content: every lint is in `Suite.problems`."""
    return _read(*_open_skill(real(folder)), finder or SuiteFinder(), evals, queries)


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
    candidates, elsewhere = finder.find(skill, ProblemLog(log.file) if evals else log)
    others = {} if skill.is_plugin else other_tests(skill.path, skill.body)
    others |= {path: [path] for folder in candidates.private for path in tests_in(folder, runner_of)}
    others |= {path: [path] for path in elsewhere}
    evals_file = _absolute(evals) if evals else _choose_suite(candidates, log)
    main = open_suite(evals_file, log) if evals_file else None
    trigger_files = [_absolute(queries)] if queries else [path for path in candidates.triggers if path != evals_file]
    own_triggers = [raw for path in trigger_files if (raw := open_triggers(path, log, chosen=bool(queries)))]
    triggers = [main, *own_triggers] if main and main.queries and not queries else own_triggers
    folder = evals_file.parent if evals and evals_file else candidates.folder
    named = [*candidates.suites, *candidates.triggers, *trigger_files, *filter(None, [evals_file])]
    answers = tuple(dict.fromkeys(map(real, [*named, *(folder / name for name in sorted(OUR_FILES))])))

    consulted = {*named, *shared_places(skill)}

    def resolver(raw: RawSuite) -> PathResolver:
        return PathResolver(skill, raw.path, answers, consulted)

    cases, needs, assertions = _read_cases(main, resolver)
    files = filter(None, [main, *own_triggers])
    suite = Suite(
        skill=skill,
        cases=cases,
        queries=_read_queries(triggers, resolver),
        needs=_query_needs(needs, own_triggers, resolver),
        depends_on=tuple(path for raw in files for path in read_depends_on(raw.top, resolver(raw))),
        advisory=any(raw.top.flag("advisory") for raw in ([main] if main else triggers)),
        folder=folder,
        evals_file=evals_file,
        query_files=tuple(raw.path for raw in triggers),
        private=_private(skill, candidates, answers, cases, [path for paths in others.values() for path in paths]),
        measured_plugin=None if cases else finder.measured_plugin(skill),
        written=Counts(
            cases=len(main.cases) if main else 0,
            assertions=assertions,
            queries=sum(len(raw.queries) for raw in triggers),
        ),
    )
    for raw in filter(None, [main, *triggers]):
        if (name := raw.top.get("skill_name")) and str(name) not in own_names(skill):
            raw.top.log.warn(f"says that it is for the skill {brief(name)}, but this skill is {skill.name}")
        if main and not suite.advisory and raw.top.flag("advisory"):
            raw.top.log.warn(f"`advisory` is ignored here, as it covers the whole skill; set it in {main.path.name}")
    lints.lint_suite(suite, log)
    lints.lint_coverage(suite, {path: runner for path in others if (runner := runner_of(path))}, log)
    return suite.model_copy(update={"problems": log.problems(), "consulted": frozenset(consulted)})


def _absolute(path: Path) -> Path:
    return real(path.parent) / path.name


def _choose_suite(candidates: CandidateFiles, log: ProblemLog) -> Path | None:
    unnamed = [path for path in candidates.others if is_suite(path)]
    likeliest = candidates.suites[:1] or [path for path in unnamed if not path.is_dir()] or unnamed
    if len(likeliest) > 1:
        names = first_few([shown(path) for path in likeliest])
        log.error(f"has several suites: {names}. Join them, or choose one with --evals or `evals` in skill-lift.toml")
        return None
    chosen = next(iter(likeliest), None)
    for path in (*candidates.suites, *unnamed):
        if chosen and path != chosen:
            log.in_file(path).warn(f"not read, because {chosen.name} is the suite; to use this one, pass it as --evals")
    return chosen


def _query_needs(base: Needs, trigger_sets: list[RawSuite], resolver: Resolvers) -> Needs:
    """All of a skill's queries run in one setting."""
    stated = [(raw, needs) for raw in trigger_sets if (needs := read_needs(raw.top, resolver(raw), base)) != base]
    for raw, needs in stated[1:]:
        if needs != stated[0][1]:
            raw.top.log.error(f"its `setup`, `env` or tools differ from those of {stated[0][0].path.name}")
    return stated[0][1] if stated else base


def _read_cases(raw: RawSuite | None, resolver: Resolvers) -> tuple[tuple[Case, ...], Needs, int]:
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
        for query in read_queries(raw.queries, raw.top, resolver(raw), written + 1):
            lints.lint_query(query, seen, raw.top.log.at(f"query {query.number - written}"))
            queries.append(query)
        written += len(raw.queries)
    return tuple(queries)


def _within_limit(raw: RawSuite, count: int, noun: str) -> bool:
    if count > limits.ENTRIES:
        raw.top.log.error(f"has {count:,} {noun}, and the limit is {limits.ENTRIES:,}")
    return count <= limits.ENTRIES


def _private(
    skill: Skill, candidates: CandidateFiles, answers: tuple[Path, ...], cases: tuple[Case, ...], others: Sequence[Path]
) -> tuple[Path, ...]:
    private = dict.fromkeys(map(real, candidates.private))
    folders = [path for path in private if path.is_dir() and not within(skill.path, [path])]
    resolver = PathResolver(skill, skill.path / SKILL_FILE, ())
    references = [path for case in cases for check in case.assertions for path in check.references]
    files = []
    for path in dict.fromkeys([*answers, *(path for path in references if not resolver.is_own_text(path))]):
        with suppress(OSError):
            if not within(path, folders) and (
                path.is_file() or (path.is_dir() and path in answers and not within(skill.path, [path]))
            ):
                files.append(path)
    return (*folders, *files, *(path for path in dict.fromkeys(map(real, others)) if not within(path, folders)))
