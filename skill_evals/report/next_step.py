"""The step that ends a report: the advice, with a command line that fits the stored iteration."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skill_evals.analysis import Benchmark
from skill_evals.analysis.advice.choosing import Advice, advise, advise_today
from skill_evals.analysis.advice.next_step import NextStep
from skill_evals.analysis.gate.policy import Critical, Policy
from skill_evals.analysis.status.standing import Standing
from skill_evals.records import OLD_SKILL, Manifest, Results
from skill_evals.report.command_line import command_line
from skill_evals.store.invocation import Invocation, read_invocation
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case
from skill_evals.suites.paths import shown
from skill_evals.wording import dollars
from skill_evals_runner.secrets.redaction import REDACTED


def with_next_step(
    benchmark: Benchmark, results: Results, iteration: Iteration, policy: Policy | None = None
) -> Benchmark:
    """The benchmark with its next step, unless it is green. `policy` is today's, if it was held to that."""
    results = _held_to(policy, results)
    advice = advise(benchmark, results)
    if advice is None:
        return benchmark
    return benchmark.model_copy(update={"next_step": _step(advice, benchmark, results, iteration)})


def for_standing(stands: Standing, results: Results, iteration: Iteration) -> NextStep | None:
    """The step for where a skill stands today, with the command of the iteration that its state comes from."""
    benchmark = stands.benchmark.model_copy(update={"status": stands.status})
    results = _held_to(stands.policy, results)
    advice = advise_today(benchmark, results, is_stale=stands.stale)
    return _step(advice, benchmark, results, iteration) if advice else None


def _held_to(policy: Policy | None, results: Results) -> Results:
    """The results under the thresholds and critical assertions that the step's command would find."""
    if policy is None:
        return results
    cases = tuple(_marked(case, policy.critical) for case in results.manifest.cases)
    manifest = results.manifest.model_copy(update={"thresholds": policy.thresholds, "cases": cases})
    return replace(results, manifest=manifest)


def _marked(case: Case, critical: Critical) -> Case:
    marked = (each.model_copy(update={"critical": (case.key, each.text) in critical}) for each in case.assertions)
    return case.model_copy(update={"assertions": tuple(marked)})


def _step(advice: Advice, benchmark: Benchmark, results: Results, iteration: Iteration) -> NextStep:
    quote = advice.quote
    step = NextStep(kind=advice.kind, message=advice.message, runs=quote.runs, cost_usd=quote.cost)
    if advice.action:
        given = _invocation(results.manifest, iteration)
        if benchmark.gate.strict:  # It may be `report` or `grade` that was given the flag.
            given = given.model_copy(update={"flags": given.flags | {"strict": True}})
        step = _with_command(step, _command(advice, given, results.manifest, iteration), given)
    return step


def for_unmeasured(command: str, given: Invocation | None, *, is_unreadable: bool) -> NextStep:
    """The step for a skill that could not be run at all. `given` is None if it has lost a file that guarded it."""
    if given is None:
        return NextStep(kind="decide", message="Restore what was removed, or else accept its loss. That is free.")
    if is_unreadable:
        step = NextStep(kind="mend", message="Fix the file, then check it. That is free.")
        return _with_command(step, command_line("check", [given.skill], given, {}), given)
    message = "Fix the cause, then run it again (price unknown, since nothing ran)."
    step = NextStep(kind="mend", message=message, runs=None, cost_usd=None)
    return _with_command(step, command_line(command, [given.skill], given, {}), given)


def _with_command(step: NextStep, command: str, given: Invocation) -> NextStep:
    """The step with its command, and with whatever would keep that from doing what the step says."""
    sentences = [step.message]
    budget = given.options.get("budget")
    if isinstance(budget, int | float) and (step.cost_usd or 0) > budget:
        sentences.append(f"That is more than its --budget of {dollars(budget)}, so raise that.")
    if REDACTED in command:
        sentences.append(f"Put your secret back in place of {REDACTED}.")
    return step.model_copy(update={"message": " ".join(sentences), "command": command, "folder": given.folder})


def _invocation(manifest: Manifest, iteration: Iteration) -> Invocation:
    """The command that made the iteration. One that did not store it is pieced together from what it did store."""
    if stored := read_invocation(iteration):
        return stored
    folder = SkillFolder.of(iteration)
    skill = folder.skill_path() or Path(manifest.skill_path or manifest.skill)
    flags = {**_runner(manifest), **manifest.flags, "workspace": shown(folder.workspace_path)}
    if manifest.option("baseline") != "none":
        flags.setdefault("baseline", manifest.option("baseline"))
    return Invocation(folder=str(Path.cwd()), skill=shown(skill), flags=flags)


def _command(advice: Advice, given: Invocation, manifest: Manifest, iteration: Iteration) -> str:
    if advice.action == "grade":
        return command_line("grade", [_from_folder(iteration.path, given)], given, {})
    changes = _runner(manifest) if manifest.matrix else {}
    if manifest.matrix and manifest.sampling == "fixed":  # Alone, it would not be given as many runs as the others.
        changes["runs"] = manifest.runs
    # Among several skills, a new one does without its baseline. Named alone, it would be refused.
    has_lost_its_baseline = manifest.baseline_arm != OLD_SKILL and manifest.option("baseline") != "none"
    if has_lost_its_baseline and manifest.kind == "run" and not manifest.option("no_baseline"):
        changes["baseline"] = "none"
    if advice.action == "resume" and "baseline" not in changes and _is_latest(manifest, iteration):
        changes["resume"] = True
    else:
        if advice.action == "resume":
            changes["reuse"] = True
        if manifest.option("failed"):  # It would choose by this iteration's results.
            changes |= {"failed": False, "case": [case.key for case in manifest.cases]}
    changes |= advice.options
    if advice.is_against_pinned_version:
        changes["baseline"] = _from_folder(iteration.old_snapshot_path, given)
    if advice.action == "run":
        return command_line("run", [given.skill], given, changes)
    command = "suggest" if manifest.kind == "trial" else manifest.kind
    return command_line(command, _skills(given, iteration), given, changes)


def _runner(manifest: Manifest) -> dict[str, object]:
    agent, model = manifest.runner
    return {"agent": agent, "model": model}


def _is_latest(manifest: Manifest, iteration: Iteration) -> bool:
    """Whether its command was the last of its kind, whose iteration and flags `--resume` would take up."""
    prefix = iteration.name.rpartition("-")[0]
    for other, theirs in SkillFolder.of(iteration).readable_iterations(prefix):
        if theirs.kind == manifest.kind:
            return other.name in (iteration.name, *manifest.matrix)
    return True


def _skills(given: Invocation, iteration: Iteration) -> Sequence[str]:
    """The skill and, under `--together`, those that it competed with."""
    peers = [_invocation(peer.manifest(), peer).skill for peer in iteration.peers()]
    return [given.skill, *peers]


def _from_folder(path: Path, given: Invocation) -> str:
    return (path.relative_to(given.folder) if path.is_relative_to(given.folder) else path).as_posix()
