import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import AGENT, JUDGE, PATH, RESULTS, SPENDING, configure, options
from skill_evals.cli.output import say, show, show_json
from skill_evals.errors import Exit


@click.command("ablate", short_help="Measure what each section of a skill adds, against its length.")
@click.argument("skill", type=PATH)
@click.option("--yes", is_flag=True, help="In a terminal, start without asking after the estimate.")
@options(*AGENT, "case", "evals", *JUDGE, *SPENDING, "reuse", *RESULTS)
def command(skill: Path, yes: bool, **given: Any) -> Exit:
    """Remove one section of SKILL.md at a time, on a copy, and rank the sections by what they add per token."""
    from skill_evals.cli.progress import progress_display
    from skill_evals.cli.results import show_estimates
    from skill_evals.execution.session import run_session
    from skill_evals.report import estimates, improvements
    from skill_evals.studies.ablation import AblationPlan, ablate
    from skill_evals.workflows.locate import one_subject
    from skill_evals.workflows.publish import shown

    config = configure(given)
    settings = config.settings
    plan = AblationPlan.of(one_subject(skill, config))
    with progress_display() as progress:
        estimate = run_session("ablate", settings, progress, plan.estimate)
    if settings.dry_run:
        show_estimates([estimate], config)
        return Exit.MEASURED
    say(estimates.describe([estimate], settings.budget))
    if not yes and sys.stdin.isatty() and not click.confirm("Start?", default=True, err=True):
        return Exit.INTERRUPTED
    with progress_display() as progress:
        found = run_session("ablate", settings, progress, partial(ablate, plan=plan), state_cost=True)
    if settings.json:
        show_json([found])
    else:
        show(f"\n{improvements.ablation(found)}\n\nRuns: {shown(Path(found.path))}")
    if found.stopped:
        say(f"Not fully measured: {found.stopped}")
    return Exit.MEASURED if found.complete else Exit.INCOMPLETE
