"""`status`: where each skill stands today, from the latest runs of each of its cases and of its queries."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skill_evals.analysis import Benchmark, analyse
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.history import as_reported
from skill_evals.analysis.status import NEEDS_WORK, NO_SUITE, SkillStatus, State
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.execution.dependencies import DependencyReader
from skill_evals.execution.plan import thresholds_of
from skill_evals.execution.skill import SkillReader, results_folder
from skill_evals.progress import Progress
from skill_evals.records import WITH_SKILL, Manifest, Results, Run
from skill_evals.report.sentences import first_error, runner
from skill_evals.report.summary import for_terminal
from skill_evals.settings import Thresholds
from skill_evals.store import files
from skill_evals.store.imported import read_results
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import read_suites
from skill_evals.suites.model import Suite
from skill_evals.suites.ownership import measured_plugin
from skill_evals.suites.paths import shown

_QUERIES = "/queries"
"""Stands for all of a skill's queries among the keys of its cases, none of which has a slash."""


def status(paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """Without `paths`: the skills under this folder, and those of the workspace that are no longer anywhere."""
    older = {Path(place).resolve() for place in config.in_file("baseline")}
    reader, suites = SkillReader(), [s for s in read_suites(paths or [Path()], config) if s.skill.path not in older]
    folders = [results_folder(suite.skill, config.for_skill(suite.skill)) for suite in suites]
    rows = [
        skill_status(folder, folder.iterations(), suite, config, reader)
        for folder, suite in zip(folders, suites, strict=True)
    ]
    for folder in () if paths else Workspace.chosen(config.settings.workspace).folders():
        if folder not in folders and not _has_skill(folder):
            rows.append(skill_status(folder, (), None, config, reader))
    rows.sort(key=lambda row: (row.rank, row.skill))
    return CommandResult(rows, "" if config.settings.json else for_terminal(rows))


def _has_skill(folder: SkillFolder) -> bool:
    with suppress(InputError):
        return folder.skill_path() is not None
    return False


def skill_status(
    folder: SkillFolder, iterations: Sequence[Iteration], suite: Suite | None, config: Config, reader: SkillReader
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
            if suite and measured_plugin(suite.skill):
                return row("untested", "It has no suite of its own, but its plugin has one.")
            return row("untested", NO_SUITE)
        thresholds = thresholds_of(suite, config.for_skill(suite.skill)) if suite else Thresholds()
        benchmark = _standing(parts, thresholds)
        latest = benchmark
        if latest.status.state not in ("broken", "failing"):
            benchmark = _unmended_break(iterations, parts[0].manifest, latest, suite) or latest
        stale = bool(suite and _is_stale(suite, parts, reader))
    except InputError as error:
        return row("invalid", str(error))
    state, reason = benchmark.status.state, benchmark.status.reason
    remarks = [first_error(benchmark) if state == "incomplete" else None]
    remarks += [f"That was on {runner(benchmark)}."] if runner(benchmark) != runner(latest) else []
    remarks += [f"It has moved from {owner.path}."] if suite and owner and not folder.skill_path() else []
    found = row(state, " ".join([reason, *filter(None, remarks)]))
    return found.model_copy(update={"stale": stale, "iteration": benchmark.metadata.iteration})


class _Part(NamedTuple):
    """An iteration, with the keys of what no later one has measured again."""

    iteration: Iteration
    keys: set[str]
    manifest: Manifest


def _keys(of: Manifest | Suite) -> set[str]:
    cases = {case.key for case in of.cases if not case.skipped}
    return cases | {_QUERIES} if of.queries else cases


def _manifest(iteration: Iteration) -> Manifest:
    return iteration.manifest() if iteration.ours else read_results(iteration).manifest


def _latest(iterations: Sequence[Iteration], suite: Suite | None) -> Iterator[_Part]:
    """Newest first. The iterations of one matrix measured the same things side by side, so all of them count."""
    seen: set[str] = set()
    peers: dict[str, set[str]] = {}
    for iteration in reversed(iterations):
        if suite and _keys(suite) <= seen and iteration.name not in peers:
            return
        try:
            manifest = _manifest(iteration)
        except InputError:
            if not seen:  # An older iteration must not pass for the latest.
                raise
            continue
        if keys := peers.get(iteration.name) or (_keys(manifest) & _keys(suite or manifest)) - seen:
            yield _Part(iteration, keys, manifest)
            peers |= dict.fromkeys(manifest.matrix, keys)
            seen |= keys


def _standing(parts: Sequence[_Part], thresholds: Thresholds) -> Benchmark:
    """The latest runs of everything as one result, unless a part that is still current found worse by itself."""
    results = [read_results(part.iteration) for part in parts]
    alone = {
        place: as_reported(results[place], last_report(part.iteration))
        for place, part in enumerate(parts)
        if part.keys == _keys(part.manifest)
    }
    base = max(range(len(parts)), key=lambda place: len(parts[place].manifest.cases))
    held_to = parts[base].manifest.thresholds if thresholds == Thresholds() else thresholds
    if len(parts) == 1 and alone and held_to == parts[0].manifest.thresholds:
        return alone[0]
    merged = analyse(_merged(parts, results, base, held_to))
    # A few cases may miss a threshold that the suite meets, but a break or an error is one in any company.
    worse = [
        benchmark
        for place, benchmark in alone.items()
        if benchmark.status.state in (NEEDS_WORK if parts[place].manifest.matrix else ("broken", "incomplete"))
        or (benchmark.gate.strict and benchmark.gate.failed)
    ]
    return min([merged, *worse], key=lambda benchmark: benchmark.status.rank)


def _merged(parts: Sequence[_Part], results: Sequence[Results], base: int, thresholds: Thresholds) -> Results:
    """Each case's latest runs in each arm, under the baseline and the pin of the iteration that had most cases."""
    manifest = parts[base].manifest
    current = set[str]().union(*(part.keys for part in parts))
    cases = {case.key: case for part in reversed(parts) for case in part.manifest.cases if case.key in current}
    queries = next((part.manifest.queries for part in parts if _QUERIES in part.keys), ())
    runs: dict[tuple[str, str | None], list[Run]] = {}
    for part, own in zip(parts, results, strict=True):
        arms = grouped(own.runs, lambda run: (run.record.case or _QUERIES, run.record.arm))
        for (key, arm), made in arms.items():
            if key in (part.keys if arm == WITH_SKILL else current):
                runs.setdefault((key, arm), made)
    changes = {
        "cases": tuple(cases.values()),
        "queries": queries,
        "triggers": manifest.triggers or bool(queries),
        "runs": min(part.manifest.runs for part in parts),
        "thresholds": thresholds,
        "fall": manifest.fall if parts[base].keys >= cases.keys() else None,
        "stopped": None,
    }
    # A case that was added since has no run of that baseline, and is no gap for it.
    lacks_baseline = any((key, manifest.baseline_arm) not in runs for key in cases.keys() - _keys(manifest))
    changes |= {"baseline_arm": None} if lacks_baseline else {}
    kept = [run for made in runs.values() for run in made]
    return replace(results[base], manifest=manifest.model_copy(update=changes), runs=kept)


def _unmended_break(
    iterations: Sequence[Iteration], latest: Manifest, now: Benchmark, suite: Suite | None
) -> Benchmark | None:
    """A break stands while the skill is the same and scores no better on the agent and model that it broke on."""
    for asked, made in grouped(_of_this_version(iterations, latest), lambda part: _asked(part.manifest)).items():
        is_latest = asked == _asked(latest)
        with suppress(InputError):
            if (is_latest and now.pass_rate == 1) or not (found := _last_break(made)):
                continue
            parts = [] if is_latest else list(_latest([part.iteration for part in reversed(made)], suite))
            since = _standing(parts, Thresholds()) if parts else now
            if (since.pass_rate or 0) <= (found.pass_rate or 0):
                return found
    return None


def _asked(manifest: Manifest) -> tuple[str, str | None]:
    return manifest.provenance.agent, manifest.settings.get("model")


def _of_this_version(iterations: Sequence[Iteration], latest: Manifest) -> Iterator[_Part]:
    """Newest first, back to the last edit or to the pinning of this version, which accepts what was known then."""
    for iteration in reversed(iterations):
        with suppress(InputError):
            then = _manifest(iteration)
            if not (latest.version and then.version) or latest.version.hash != then.version.hash:
                return
            if latest.pin and latest.pin.version.hash == then.version.hash and then.created_at < latest.pin.created_at:
                return
            yield _Part(iteration, _keys(then), then)


def _last_break(newest_first: Sequence[_Part]) -> Benchmark | None:
    """None if the version has since become the baseline that it is compared with."""
    for iteration, _, then in newest_first:
        older = then.pin.version if then.pin else then.old_version
        if (older or then.fall) and (found := analyse(read_results(iteration))).status.state == "broken":
            return found
        if older and then.version and older.hash == then.version.hash:
            return None
    return None


def last_report(iteration: Iteration) -> Benchmark | None:
    """The runs say all that a damaged one would."""
    with suppress(InputError):
        return files.read_if_present(iteration.benchmark_path, Benchmark) if iteration.ours else None
    return None


def _is_stale(suite: Suite, parts: Sequence[_Part], reader: SkillReader) -> bool:
    if _keys(suite) - set[str]().union(*(part.keys for part in parts)) or _keys(parts[0].manifest) - _keys(suite):
        return True
    dependencies = DependencyReader(suite)
    for _, keys, then in parts:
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
