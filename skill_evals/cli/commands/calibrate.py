from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("calibrate", short_help="Check the judge against your own labels.")
@click.argument("skill", type=PATH)
@options("calibrate MODEL GRADING RESULTS")
def command(skill: Path, config: Config) -> Exit:
    """Label a sample of graded assertions without seeing the judge's verdicts, then measure the judge against you.

    Labels are kept beside the suite. Run it again with another --judge-model to try that judge on them.
    """
    from skill_evals.workflows.calibrate import calibrate

    return run_and_show(config, calibrate, skill, config)
