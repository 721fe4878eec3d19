from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, RUNS_OF_QUERIES, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("triggers", short_help="Test whether the skill loads for the right requests.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@options("triggers AGENT STUDY RESULTS", runs=RUNS_OF_QUERIES)
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """Measure whether the agent loads the skill for the right requests, and only for those.

    Runs the trigger queries and the cases that have `should_trigger`.
    """
    from skill_evals.studies.optimize.study import DescriptionStudy
    from skill_evals.workflows.locate import one_skill
    from skill_evals.workflows.measure import measure

    flags = config.flags
    if "description" not in flags:
        return run_and_show(config, measure, "triggers", paths, config)
    if len(paths) > 1 or flags.get("together"):
        raise click.UsageError("--description takes one skill. Name its neighbours with --with.")
    if flags.get("junit") or flags.get("changed_since") or flags.get("otel", "off") != "off":
        raise click.UsageError("--description goes with none of --junit, --changed-since and --otel.")
    return run_and_show(config, DescriptionStudy.search, *one_skill(paths[0], config))
