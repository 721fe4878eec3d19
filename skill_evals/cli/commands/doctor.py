from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("doctor", short_help="Check the agent, its login, the judge and the sandbox.")
@click.argument("skill", required=False, type=PATH)
@options("doctor AGENT MODEL RESULTS")
def command(skill: Path | None, config: Config) -> Exit:
    """Check the agent, its login, the judge and the sandbox, and give the remedy for each problem.

    With SKILL, it also prepares a run's folder, runs the suite's `setup` and looks for what the skill needs. It calls
    no model without --live, and prints no secret. Exits 2 on a problem, or 3 if only --live found one.
    """
    from skill_evals.workflows.doctor import doctor

    return run_and_show(config, doctor, skill, config)
