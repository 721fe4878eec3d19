"""`status`: where each skill stands today, from the latest runs of each of its cases and of its queries."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skill_evals.analysis import Benchmark, analyse
from skill_evals.analysis.history import as_reported
from skill_evals.analysis.status import NEEDS_WORK, SkillStatus, State, Status
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.execution.dependencies import DependencyReader
from skill_evals.execution.skill import SkillReader, results_folder
from skill_evals.progress import Progress
from skill_evals.records import Manifest, Results, Unselected
from skill_evals.report.summary import for_terminal
from skill_evals.store import files
from skill_evals.store.imported import read_results
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import read_suites
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown

_QUERIES = "/queries"
"""Stands for all of a skill's queries among the keys of its cases, none of which has a slash."""


def status(paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """Without `paths`: the skills under this folder, and those of the workspace that are no longer anywhere."""
    reader, suites = SkillReader(), read_suites(paths or [Path()], config)
    folders = [results_folder(suite.skill, config.for_skill(suite.skill)) for suite in suites]
    rows = [
        skill_status(folder, folder.iterations(), suite, reader) for folder, suite in zip(folders, suites, strict=True)
    ]
    for folder in () if paths else Workspace.chosen(config.settings.workspace).folders():
        if folder not in folders and not _has_skill(folder):
            rows.append(skill_status(folder, (), None, reader))
    rows.sort(key=lambda row: (row.rank, row.skill))
    return CommandResult(rows, "" if config.settings.json else for_terminal(rows))


def _has_skill(folder: SkillFolder) -> bool:
    with suppress(InputError):
        return folder.skill_path() is not None
    return False


def skill_status(
    folder: SkillFolder, iterations: Sequence[Iteration], suite: Suite | None, reader: SkillReader
) -> SkillStatus:
    """Without a `suite`, the skill is gone, unless another tool's or another machine's iterations stand for it."""
    name, path = (suite.skill.name, shown(suite.skill.path)) if suite else (folder.path.name, None)

    def row(state: State, reason: str) -> SkillStatus:
        return SkillStatus(skill=name, path=path, state=state, reason=reason)

    try:
        owner = folder.owner()
        if error := next((p for p in (suite.problems if suite else ()) if p.severity == "error"), None):
            return row("invalid", f"{error.file}: {error.message.rstrip('.')}.")
        if not suite and not iterations:
            place = f"at {owner.path}" if owner else "there"
            return row("invalid", f"The skill is no longer {place}; restore it, or delete {shown(folder.path)}.")
        if not (parts := list(_latest(iterations, suite))):
            if suite and (suite.cases or suite.queries):
                return row("untested", "It has not been run yet; `skill-lift run` measures it.")
            return row("untested", "It has no suite; `skill-lift init` starts one.")
        found = [(_status(iteration, keys), iteration) for iteration, keys, _ in parts]
        worst = min(found, key=lambda pair: pair[0].rank)
        # A few cases, or the queries, show too little to replace what a run of the whole suite showed.
        widest = max(zip(found, parts, strict=True), key=lambda pair: len(pair[1][2].cases))[0]
        shown_status, iteration = worst if worst[0].state in NEEDS_WORK else widest
        stale = bool(suite and _is_stale(suite, [(keys, manifest) for _, keys, manifest in parts], reader))
    except InputError as error:
        return row("invalid", str(error))
    moved = f" It has moved from {owner.path}." if suite and owner and not folder.skill_path() else ""
    return row(shown_status.state, shown_status.reason + moved).model_copy(
        update={"stale": stale, "iteration": iteration.name}
    )


def _keys(of: Manifest | Suite) -> set[str]:
    cases = {case.key for case in of.cases if not case.skipped}
    return cases | {_QUERIES} if of.queries else cases


def _latest(iterations: Sequence[Iteration], suite: Suite | None) -> Iterator[tuple[Iteration, set[str], Manifest]]:
    """Newest first, each iteration with the keys of what no later one has measured again."""
    seen: set[str] = set()
    peers: dict[str, set[str]] = {}
    for iteration in reversed(iterations):
        wanted = _keys(suite) - seen if suite and seen else None
        if wanted == set() and iteration.name not in peers:
            return
        try:
            manifest = iteration.manifest() if iteration.ours else read_results(iteration).manifest
        except InputError:
            if not seen:  # An older iteration must not pass for the latest.
                raise
            continue
        keys = peers.get(iteration.name) or _keys(manifest) - seen
        keys = keys if wanted is None or iteration.name in peers else keys & wanted
        if keys:
            yield iteration, keys, manifest
            peers |= dict.fromkeys(manifest.matrix, keys)
            seen |= keys


def _status(iteration: Iteration, keys: set[str]) -> Status:
    """Of the whole iteration, unless what was wrong with it may have been measured again since."""
    results = read_results(iteration)
    whole = as_reported(results, last_report(iteration))
    if whole.status.state not in NEEDS_WORK or keys >= _keys(results.manifest):
        return whole.status
    return analyse(_narrowed(results, keys)).status


def last_report(iteration: Iteration) -> Benchmark | None:
    """The runs say all that a damaged one would."""
    with suppress(InputError):
        return files.read_if_present(iteration.benchmark_path, Benchmark) if iteration.ours else None
    return None


def _narrowed(results: Results, keys: set[str]) -> Results:
    manifest = results.manifest
    left_out = {case.key: case.name or str(case.id) for case in manifest.cases if case.key not in keys}
    changes = {
        "cases": tuple(case for case in manifest.cases if case.key in keys),
        "queries": manifest.queries if _QUERIES in keys else (),
        "triggers": manifest.triggers and _QUERIES in keys,
        "unselected": Unselected(
            queries=0, cases=left_out | (manifest.unselected.cases if manifest.unselected else {})
        ),
        "stopped": None,
    }
    runs = [run for run in results.runs if (_QUERIES if run.record.query is not None else run.record.case) in keys]
    return replace(results, manifest=manifest.model_copy(update=changes), runs=runs)


def _is_stale(suite: Suite, parts: Sequence[tuple[set[str], Manifest]], reader: SkillReader) -> bool:
    if _keys(suite) - set[str]().union(*(keys for keys, _ in parts)):
        return True
    dependencies = DependencyReader(suite)
    for keys, then in parts:
        skill, cases = reader.read(suite, (), then.context), [case for case in suite.cases if case.key in keys]
        asked = {(query.text, query.should_trigger) for query in then.queries}
        if _QUERIES in keys and any((query.text, query.should_trigger) not in asked for query in suite.queries):
            return True
        if then.version and then.version.hash != skill.bundle.hash:
            return True
        if then.dependencies:
            today = dependencies.read(skill, cases, ()).cases
            if any(then.dependencies.cases.get(key) != now for key, now in today.items()):
                return True
        elif any(then.case_hashes.get(case.key) != dependencies.fixtures.case_hash(case) for case in cases):
            return True
    return False
