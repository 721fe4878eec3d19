from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import AGENT, INPUTS, PATH, RESULTS, SPENDING, configure, options
from skill_evals.errors import Exit


@click.command("optimize", short_help="Search for a description that triggers better, proven on held-out queries.")
@click.argument("skill", type=PATH)
@click.option("--apply", is_flag=True, help="Write the winner to SKILL.md. With --resume, that of the last search.")
@click.option("--rounds", type=click.IntRange(1, 20), default=3, metavar="N", help="Rounds of proposals. Default: 3.")
@click.option("--candidates", type=click.IntRange(1, 10), default=3, metavar="N", help="Proposals a round. Default: 3.")
@click.option(
    "--held-out",
    type=click.IntRange(10, 90),
    default=40,
    metavar="PERCENT",
    help="Queries kept for the verdict, unless the suite says which. Default: 40.",
)
@click.option(
    "--held-out-runs",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Runs per held-out query and description. Default: --runs, raised to as many as 6 if the queries are few.",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Draws the held-out queries. Default: 0.")
@options(*AGENT, *INPUTS, "judge", "judge_model", "judge_url", *SPENDING, "reuse", *RESULTS)
def command(
    skill: Path, apply: bool, rounds: int, candidates: int, held_out: int, held_out_runs: int, seed: int, **given: Any
) -> Exit:
    """Search for a description that makes the agent load the skill for the right requests.

    The judge's model reads the misses and proposes descriptions, which are measured on the agent. Held-out queries
    take no part in that: they are run once, at the end, on the original and the winner. Name the neighbouring skills
    with --with, and a candidate that takes their queries is rejected.
    """
    from skill_evals.cli.progress import progress_display
    from skill_evals.cli.searches import show_searched
    from skill_evals.studies.optimize.plan import SearchOptions
    from skill_evals.workflows.optimize import optimize

    config = configure(given)
    with progress_display() as progress:
        done = optimize(
            skill, config, SearchOptions(rounds, candidates, held_out, held_out_runs, seed), apply, progress
        )
    return show_searched(done, config)
