from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import show, show_json
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("check", short_help="Read and lint skills, suites and queries.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@options("check")
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """Read and lint skills, suites and queries, and warn of what a skill names that its runs will lack. Calls no model.

    PATH is a skill's folder, or any folder with skills below it. Exits 2 if something would prevent a measurement;
    warnings alone exit 0.
    """
    from skill_evals.context.lacks import with_lacks
    from skill_evals.suites import read_suites
    from skill_evals.suites.hollow_cases import with_hollow_cases
    from skill_evals.suites.summary import CheckResult, count_errors, render

    read = map(with_hollow_cases, read_suites(paths, config))
    suites = list(with_lacks(read, lambda suite: config.for_skill(suite.skill)))
    if config.settings.json:
        show_json(map(CheckResult.of, suites))
    else:
        show(render(suites))
    return Exit.BAD_INPUT if count_errors(suites) else Exit.MEASURED
