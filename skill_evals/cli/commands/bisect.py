from functools import partial
from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import AGENT, JUDGE, PATH, RESULTS, SPENDING, configure, options
from skill_evals.cli.output import show, show_json
from skill_evals.errors import CommandStopped, Exit


@click.command("bisect", short_help="Find the commit that broke a case.")
@click.argument("skill", type=PATH)
@click.option("--good", metavar="REF", help="Where it worked. Default: the pin's commit, else the skill's first.")
@click.option("--bad", metavar="REF", help="Where it is broken. Default: the working copy.")
@options("case", *AGENT, "evals", *JUDGE, *SPENDING, *RESULTS)
def command(skill: Path, good: str | None, bad: str | None, **given: Any) -> Exit:
    """Find the commit that broke a case, using today's suite. Your working tree is not touched.

    Without --case, it follows the case that fell most.
    """
    from skill_evals.cli.progress import progress_display
    from skill_evals.cli.results import show_estimates
    from skill_evals.execution.scheduler import default_jobs
    from skill_evals.execution.session import run_session
    from skill_evals.report import improvements
    from skill_evals.studies.bisection import BisectionPlan, bisect
    from skill_evals.workflows.locate import one_subject
    from skill_evals.workflows.publish import shown

    config = configure(given)
    plan = BisectionPlan.of(one_subject(skill, config), good, bad)
    if config.settings.dry_run:
        show_estimates([plan.estimate(config.settings.jobs or default_jobs())], config)
        return Exit.MEASURED
    with progress_display() as progress:
        found = run_session("bisect", config.settings, progress, partial(bisect, plan=plan), state_cost=True)
    if config.settings.json:
        show_json([found])
    else:
        show(f"\n{improvements.bisection(found)}\n\nRuns: {shown(Path(found.path))}")
    if found.stopped:
        raise CommandStopped(found.stopped)
    return Exit.MEASURED
