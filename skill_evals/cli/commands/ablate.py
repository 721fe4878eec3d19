from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import FIXED_RUNS_OF_CASES, PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("ablate", short_help="Find the sections and files that do not earn their tokens.")
@click.argument("skill", type=PATH)
@options("ablate AGENT MODEL GRADING CASES STUDY RESULTS", runs=FIXED_RUNS_OF_CASES)
def command(skill: Path, config: Config) -> Exit:
    """Remove one section, reference file or script at a time, on a copy, and rank them by what they add per token."""
    from skill_evals.studies.ablate.study import ablate
    from skill_evals.workflows.locate import study_one_skill

    return run_and_show(config, study_one_skill, "ablate", ablate, skill, config)
