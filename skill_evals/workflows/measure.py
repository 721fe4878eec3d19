"""`run` and `triggers`."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from skill_evals.analysis import Benchmark
from skill_evals.config import Config
from skill_evals.errors import CommandStopped, InputError
from skill_evals.execution.conduct import conduct
from skill_evals.execution.estimate import estimate_plan
from skill_evals.execution.plan import Kind
from skill_evals.execution.session import Session, run_session
from skill_evals.progress import Progress
from skill_evals.records import Estimate
from skill_evals.store.iteration import Iteration
from skill_evals.workflows.publish import CommandResult
from skill_evals.workflows.selection import Selection, select
from skill_evals.workflows.traces import export, open_collector


def measure(kind: Kind, paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    return carry_out(kind, select(kind, paths, config, progress), config, progress)


def carry_out(command: str, selection: Selection, config: Config, progress: Progress) -> CommandResult:
    """However the runs end, what finished is reported."""
    settings = [plan.subject.settings for plan in selection.plans]
    collector = open_collector(settings)
    if config.settings.junit:
        _require_writable(config.settings.junit)
    opened: list[Iteration] = []
    published = CommandResult()
    try:
        if selection.plans:
            run_session(command, config.settings, progress, partial(conduct, plans=selection.plans, opened=opened))
    except CommandStopped as halt:
        published.stopped = str(halt)
    except KeyboardInterrupt:
        published.interrupted = True
        progress.note("The runs have been stopped. Writing the report of those that finished.")
    except OSError as error:
        raise CommandStopped(f"{error}. Finished runs are kept; once that is mended, go on with --resume.") from error
    for plan, iteration in zip(selection.plans, opened, strict=False):
        published.add(iteration, plan.manifest.strict)
    measured = list(zip(published.benchmarks, settings, strict=False))
    published.benchmarks += [Benchmark.unmeasured(skill, "input", message) for skill, message in selection.unreadable]
    published.deliver(config.settings)
    if collector and not published.interrupted:
        export(collector, measured, progress)
    return published


def _require_writable(junit: Path) -> None:
    nearest = next(folder for folder in junit.absolute().parents if os.path.lexists(folder))
    if junit.is_dir() or not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--junit {junit}: no file can be written there")


def preview(kind: Kind, paths: Sequence[Path], config: Config, progress: Progress) -> tuple[list[Estimate], bool]:
    """The estimates, and whether every skill could be read."""
    selection = select(kind, paths, config, progress)
    open_collector(plan.subject.settings for plan in selection.plans)

    async def estimates(lab: Session) -> list[Estimate]:
        return [await estimate_plan(lab, plan) for plan in selection.plans]

    return run_session(kind, config.settings, progress, estimates), not selection.unreadable
