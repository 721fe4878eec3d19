"""Printing what a measuring command found, or would cost."""

from collections.abc import Sequence
from pathlib import Path

from skill_evals.cli.output import say, show, show_json
from skill_evals.cli.progress import progress_display
from skill_evals.config import Config
from skill_evals.errors import Exit
from skill_evals.execution.plan import Kind
from skill_evals.records import Estimate
from skill_evals.report.estimates import describe
from skill_evals.workflows.measure import measure, preview
from skill_evals.workflows.publish import CommandResult


def measure_and_show(kind: Kind, paths: Sequence[Path], config: Config) -> Exit:
    if config.settings.dry_run:
        with progress_display() as progress:
            estimates, readable = preview(kind, paths, config, progress)
        show_estimates(estimates, config)
        return Exit.MEASURED if readable else Exit.INCOMPLETE
    with progress_display() as progress:
        published = measure(kind, paths, config, progress)
    return show_published(published, config)


def show_estimates(estimates: Sequence[Estimate], config: Config) -> None:
    if config.settings.json:
        show_json(estimates)
    elif estimates:
        show(f"{describe(estimates, config.settings.budget)}\n\nNothing was run.")


def show_published(published: CommandResult, config: Config, advice: str = "go on with --resume") -> Exit:
    if config.settings.json:
        show_json(published.benchmarks)
    if summary := published.summary():
        (say if config.settings.json else show)(f"\n{summary}")
    if published.stopped and published.stopped.rstrip(".") not in summary:
        say(f"\nstopped: {published.stopped}")
    if published.interrupted:
        say(f"\nInterrupted. Finished runs are kept; {advice}.")
    return published.exit_code
