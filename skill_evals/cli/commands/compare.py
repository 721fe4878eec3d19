from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import say, show, show_json
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("compare", short_help="Compare two iterations, case by case.")
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@options("compare RESULTS")
def command(a: Path, b: Path | None, config: Config) -> Exit:
    """Compare the with-skill runs of two iterations, case by case. Changes are B minus A. Calls no model.

    Each is an iteration's folder, or a skill's path for its latest one. Given only a skill, it takes the last two
    that can be compared.
    """
    from skill_evals.report import markdown, terminal
    from skill_evals.workflows.compare import comparison

    compared = comparison(a, b, config)
    if config.settings.json:
        show_json([compared])
        for warning in compared.warnings:
            say(f"warning: {warning}")
    else:
        show(markdown.render_comparison(compared) if config.settings.markdown else terminal.comparison(compared))
    return Exit.MEASURED
