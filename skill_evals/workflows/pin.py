"""`pin`: record an iteration's scores, for `--strict` to hold later runs to."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from skill_evals.analysis import Benchmark, analyse
from skill_evals.analysis.gate.pin import completed, guarded_cases, lowered, make_pin, with_queries_of
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.parts import changed_staged
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.planning.selection import require_sound
from skill_evals.planning.skill import SkillReader
from skill_evals.planning.versions import at_commit
from skill_evals.progress import Progress
from skill_evals.records import Manifest, Pin, Results
from skill_evals.report.sentences import runner
from skill_evals.store import files
from skill_evals.store.committed import pin_path, read_pin
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals.wording import percent, some
from skill_evals.workflows.locate import (
    find_iteration,
    for_each_skill,
    one_suite,
    suite_of,
    warn_if_edited,
    workspace_of,
)
from skill_evals.workflows.status import standing_of
from skill_evals.workflows.summary import with_summary
from skill_evals_runner.data import first_few


def pin(path: Path, config: Config, progress: Progress) -> CommandResult:
    """Pin an iteration, a skill's latest, or that of each skill in a folder."""
    workspaces: set[Workspace | None] = set()
    alone = partial(_pin_one, workspaces=workspaces, only_sound=False)
    among_many = partial(_pin_one, workspaces=workspaces, only_sound=True)
    result = for_each_skill(alone, among_many, path, config, progress)
    for workspace in filter(None, workspaces):  # A pin accepts a break.
        result = with_summary(result, workspace, progress)
    return result


def _pin_one(
    path: Path, config: Config, progress: Progress, *, workspaces: set[Workspace | None], only_sound: bool
) -> CommandResult:
    """Pin one skill, and add its workspace to `workspaces`.

    `only_sound` is for a folder of skills, where nobody has looked at each result.
    """
    if only_sound:
        listed = one_suite(path, config)
        if not listed.cases:
            require_sound(listed, cases=())
            return CommandResult([], f"{listed.skill.name} has no cases to pin.")
    iteration = find_iteration(path, config, with_cases=True)
    suite = suite_of(iteration, config)
    name = suite.skill.name
    earlier = None
    with suppress(InputError):  # Pinning again is the cure for a pin that cannot be read.
        earlier = read_pin(suite)
    results = iteration.results()
    today = DependencyReader(suite).measured()
    new_pin = _whole_pin(iteration, results, earlier, suite, today)

    benchmark = analyse(results)
    if finding := _what_is_wrong(path, iteration, benchmark, suite, earlier, config):
        line, advice = finding
        if only_sound:
            raise InputError(
                f"{name}: {line} It was not pinned. To accept these scores, pin {shown(suite.skill.path)} alone."
            )
        progress.note(f"warning: {name}: {line} {advice}")
    warn_if_edited(results.manifest, suite, progress)
    _warn_of_the_unguarded(new_pin, suite, today, progress)
    new_pin = _with_commit(new_pin, suite, progress)
    if earlier and (lower := lowered(earlier, new_pin)):
        progress.note(f"warning: {name}: this lowers the bar that the last pin set: {'; '.join(lower)}.")

    files.write(pin_path(suite), new_pin)
    workspaces.add(workspace_of(iteration))
    scores = f"a pass rate of {percent(new_pin.pass_rate)}"
    if results.manifest.matrix:
        scores += f" on {runner(benchmark)}"
    advice = f"Commit it, and `run --strict` will compare {new_pin.skill} with these scores ({scores})."
    return CommandResult([new_pin], f"Wrote {shown(pin_path(suite))}. {advice}")


def _whole_pin(iteration: Iteration, results: Results, earlier: Pin | None, suite: Suite, today: MeasuredSuite) -> Pin:
    """The iteration's pin, with what it left out taken from other runs of its version, or from the earlier pin.

    Raises `InputError` if it would still leave a case unguarded that the earlier pin guards.
    """
    new_pin = make_pin(results)
    scored = {case.key for case in suite.cases if case.scored}
    lacks_queries = not results.manifest.triggers or _spared_queries(results)
    for other in _other_pins(iteration, results, earlier):
        new_pin = completed(new_pin, other, today, scored)
        if lacks_queries and other.queries_hash != new_pin.queries_hash:
            new_pin = with_queries_of(other, new_pin)
            lacks_queries = False

    if lacks_queries and _spared_queries(results) and (asked := _last_with_queries(iteration, results.manifest)):
        new_pin = with_queries_of(asked, new_pin)

    lost = guarded_cases(earlier, today) - guarded_cases(new_pin, today) if earlier else set()
    if lost:
        ids = first_few([str(case.id) for case in suite.cases if case.key in lost])
        raise InputError(
            f"{suite.skill.name}: {iteration.name} left out cases that the last pin guards ({ids}), and this version "
            "has no other runs of them. It was not pinned. Run the whole suite, and pin again."
        )
    return new_pin


def _spared_queries(results: Results) -> bool:
    return bool(results.manifest.queries) and not results.manifest.asked_queries


def _last_with_queries(iteration: Iteration, manifest: Manifest) -> Pin | None:
    """The pin of the last iteration that put the queries to the same description, whatever its body was."""
    for other, theirs in SkillFolder.of(iteration).readable_iterations():
        asked = (theirs.description, theirs.neighbours, theirs.runner)
        if theirs.asked_queries and asked == (manifest.description, manifest.neighbours, manifest.runner):
            with suppress(InputError):  # One that lacks runs has nothing to give.
                return make_pin(other.results())
    return None


def _other_pins(iteration: Iteration, results: Results, earlier: Pin | None) -> list[Pin]:
    """Where a run of a part of the suite can get the rest: the earlier iterations of its version, then the last pin."""
    manifest = results.manifest
    pins = []
    if manifest.unselected.cases or manifest.unselected.queries or _spared_queries(results):
        for other, theirs in SkillFolder.of(iteration).readable_iterations():
            edits = changed_staged(theirs.dependencies.staged, manifest.dependencies.staged)
            if not edits and theirs.runner == manifest.runner and theirs.created_at < manifest.created_at:
                with suppress(InputError):  # One that lacks runs has nothing to give.
                    pins.append(make_pin(other.results()))
    return [*pins, earlier] if earlier else pins


def _what_is_wrong(
    path: Path, iteration: Iteration, benchmark: Benchmark, suite: Suite, earlier: Pin | None, config: Config
) -> tuple[str, str] | None:
    """The status that the pin would accept, and advice, if the scores are poor."""
    folder = SkillFolder.of(iteration)
    stored = folder.iterations()
    status = benchmark.status
    source = iteration.name
    if not Iteration(path).ours:  # The skill was named, and not one of its iterations.
        stands = standing_of(folder, stored, suite, earlier, config, SkillReader())
        if stands:
            status = stands.status
            source = str(stands.benchmark.metadata.iteration)
    if status.state not in ("broken", "failing", "hurts", "suspect") and benchmark.pass_rate != 0:
        return None
    if source == iteration.name:
        return status.line, "Pinning accepts these scores. Thresholds and critical assertions still apply."
    advice = f"That was measured in {source}; the pin takes the scores of {iteration.name}."
    if any(later.name == source for later in stored[stored.index(iteration) + 1 :]):
        advice += " To accept the later ones, `run` and pin again."
    return status.line, advice


def _warn_of_the_unguarded(new_pin: Pin, suite: Suite, today: MeasuredSuite, progress: Progress) -> None:
    diff = diff_suites(MeasuredSuite.of_pin(new_pin), today)
    name = suite.skill.name
    without_scores = [str(case.id) for case in suite.cases if case.scored and case.key not in diff.cases]
    if without_scores:
        ids = ", ".join(without_scores)
        progress.note(f"warning: {name}: the pin has no scores for these cases, so it cannot guard them: {ids}")
    if edits := diff.edits():
        progress.note(
            f"warning: {name}: the suite has changed since these runs, so the pin cannot guard {some(edits)}."
        )


def _with_commit(new_pin: Pin, suite: Suite, progress: Progress) -> Pin:
    """The pin with HEAD as its commit, if the skill has been committed since it was tested."""
    repository = Repository.around(suite.skill.path)
    if repository is None:
        return new_pin
    head = repository.commit("HEAD")
    committed = at_commit(suite, head, "pin", new_pin.context) if head else None
    if committed is None or committed.version.hash != new_pin.version.hash:
        progress.note(
            f"{suite.skill.name}: the tested skill differs from the one in HEAD. Commit it together with the pin."
        )
        return new_pin
    version = new_pin.version.model_copy(update={"commit": head, "uncommitted": False})
    return new_pin.model_copy(update={"version": version})
