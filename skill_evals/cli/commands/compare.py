from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import PATH, RESULTS, configure, options
from skill_evals.cli.output import say, show, show_json
from skill_evals.errors import Exit


@click.command("compare", short_help="Compare two iterations, case by case.")
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, as for a pull request.")
@options(*RESULTS)
def command(a: Path, b: Path, as_markdown: bool, **given: Any) -> Exit:
    """Compare the with-skill runs of two iterations, case by case. Changes are B minus A. Calls no model.

    Each is an iteration's folder, or a skill's path for its latest one.
    """
    from skill_evals.report import markdown, terminal
    from skill_evals.workflows.history import comparison

    config = configure(given)
    found = comparison(a, b, config)
    if config.settings.json:
        show_json([found])
        for warning in found.warnings:
            say(f"warning: {warning}")
    else:
        show(markdown.render_comparison(found) if as_markdown else terminal.comparison(found))
    return Exit.MEASURED
