"""The files that git ignores: giving today's to an older version, and keeping what they hold out of the results."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from posixpath import normpath

from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.errors import InputError
from skill_evals.planning.suite_rights import brings_code
from skill_evals.suites import limits
from skill_evals.suites.bundles import is_secret, load_file
from skill_evals.suites.finding.discovery import LABELLED, OUR_FILES
from skill_evals.suites.ignore_rules import IgnoreRules, holds_credentials
from skill_evals.suites.model import Case, Query, Suite
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, SUITE_FOLDER, files_under, is_generated, real
from skill_evals_runner.job import Bundle, File, Plugin
from skill_evals_runner.secrets.given import conceal_ignored

_Files = tuple[File, ...]
_Merge = Callable[[_Files, _Files], _Files]
"""Makes an older version's files from its own and today's."""


def refilled(stored: Bundle, today: Bundle) -> Bundle:
    """A stored version, with today's content for each file of which only the name was kept."""
    return _merged(stored, today, _refill)


def marked_like(old: Bundle, today: Bundle) -> Bundle:
    """An older version, whose own copy of a file that git ignores today is as private as today's."""
    return _merged(old, today, _mark)


def completed(old: Bundle, today: Bundle) -> Bundle:
    """An older version, with each of today's ignored files that it lacks."""
    return _merged(old, today, _complete)


def _merged(old: Bundle, today: Bundle, merge: _Merge) -> Bundle:
    around = old.surroundings
    if around:
        linked = today.surroundings.linked if today.surroundings else ()
        by_name = {plugin.name: plugin for plugin in today.surroundings.plugins} if today.surroundings else {}
        plugins = tuple(_merged_plugin(plugin, by_name.get(plugin.name), merge) for plugin in around.plugins)
        around = around.model_copy(update={"linked": merge(around.linked, linked), "plugins": plugins})
    return old.model_copy(update={"files": merge(old.files, today.files), "surroundings": around})


def _merged_plugin(old: Plugin, today: Plugin | None, merge: _Merge) -> Plugin:
    if today is None:
        return old.model_copy(update={"files": merge(old.files, ())})
    files = merge(old.files, today.files)
    ignored = {file.path for file in files if file.ignored}
    lent = {place: skill for place, skill in today.skills.items() if normpath(f"{place}/{SKILL_FILE}") in ignored}
    options = old.options or (today.options if MANIFEST in ignored else {})
    return old.model_copy(update={"files": files, "skills": lent | old.skills, "options": options})


def _refill(old: _Files, today: _Files) -> _Files:
    contents = {file.path: file.content for file in today}
    files = []
    for file in old:
        if not file.ignored:
            files.append(file)
        elif file.path in contents:
            files.append(file.model_copy(update={"content": contents[file.path]}))
    return tuple(files)


def _mark(old: _Files, today: _Files) -> _Files:
    ignored = {file.path for file in today if file.ignored}
    return tuple(file.model_copy(update={"ignored": True}) if file.path in ignored else file for file in old)


def _complete(old: _Files, today: _Files) -> _Files:
    own = {PurePosixPath(file.path) for file in old}
    folders = {folder for path in own for folder in path.parents}
    lent = []
    for file in today:
        path = PurePosixPath(file.path)
        if file.ignored and path not in folders and own.isdisjoint((path, *path.parents)):
            lent.append(file)
    return (*old, *lent)


def conceal_inputs(
    suite: Suite,
    dependencies: DependencyReader,
    skills: Iterable[Bundle],
    cases: Sequence[Case],
    queries: Sequence[Query],
) -> None:
    """Have `redact` hide what the ignored files hold that these runs are given, or that the suite's own code reads."""
    files: list[File] = []
    for skill in skills:
        files += skill.files
        if skill.surroundings:
            files += skill.surroundings.files
    items: list[Case | Query] = [*cases, *queries]
    for item in items:
        files += dependencies.fixtures.files(item)
    staged = {file.content for file in files}
    for path in _unstaged(suite, dependencies, cases, queries):
        with suppress(OSError):
            if path.stat().st_size <= limits.TREE_BYTES:
                file = load_file(_name_of(path, suite), path, ignored=True)
                if file.content not in staged:
                    files.append(file)
    texts = [query.text for query in queries]
    for case in cases:
        texts += [case.prompt, *case.follow_ups, case.expected_output or "", *(check.text for check in case.checks)]
    conceal_ignored(files, texts)


def private_files(suite: Suite) -> list[Path]:
    """The files in the skill's folder and the suite's that git ignores, or that are named as secrets."""
    found = _files_in(suite.skill.path, suite)
    if not suite.skill.path.is_relative_to(suite.folder):
        found |= _files_in(suite.folder, suite)
    ignored = IgnoreRules(suite.skill.path, suite.evals_file).among(found)
    return sorted(ignored | set(filter(is_secret, found)))


def _unstaged(
    suite: Suite, dependencies: DependencyReader, cases: Sequence[Case], queries: Sequence[Query]
) -> list[Path]:
    """The private files that the suite names, and those that its code could find in its own folder or the skill's."""
    ours = {real(path) for path in (*suite.query_files, *(suite.folder / name for name in OUR_FILES))}
    named = dependencies.files(cases, queries) | {real(path) for path in suite.consulted if path.is_file()}
    home = suite.skill.path
    beside = _files_in(home, suite)
    readable = named - ours
    if brings_code(suite, suite.cases):  # Code may work out a path, so any of these may reach a run.
        within_reach = beside if home.is_relative_to(suite.folder) else beside | _files_in(suite.folder, suite)
        readable |= within_reach - ours
    ignored = dependencies.ignore_rules.among(readable | beside, made_for_tests=True)
    private = {path for path in ignored if path in readable or is_secret(path) or holds_credentials(path)}
    # These are never staged, whether or not a rule names them.
    private |= {path for path in beside if is_secret(path) and not path.is_relative_to(home / SUITE_FOLDER)}
    return sorted(private)


def _files_in(folder: Path, suite: Suite) -> set[Path]:
    """Its files, less the labelled runs. Those were stored without secrets, and later runs repeat their text."""
    found: set[Path] = set()
    with suppress(InputError, OSError):
        found.update(source for _, source in files_under(folder, [Path(folder.anchor)], is_generated))
    labelled = real(suite.folder / LABELLED)
    return {path for path in found if not path.is_relative_to(labelled)}


def _name_of(path: Path, suite: Suite) -> str:
    """The path from the skill's folder or from the nearest one above it that holds both."""
    for folder in (suite.skill.path, *suite.skill.path.parents):
        if path.is_relative_to(folder):
            return path.relative_to(folder).as_posix()
    return path.name
