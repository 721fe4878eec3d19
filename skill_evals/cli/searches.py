"""Printing what a search for a description found, or would cost."""

from skill_evals.cli.output import say, show, show_json
from skill_evals.cli.results import show_estimates
from skill_evals.config import Config
from skill_evals.errors import Exit
from skill_evals.records import Estimate
from skill_evals.report import optimize as report
from skill_evals.workflows.optimize import Searched, folder_of
from skill_evals.workflows.publish import shown


def show_searched(done: Searched | Estimate, config: Config) -> Exit:
    if isinstance(done, Estimate):
        show_estimates([done], config)
        return Exit.MEASURED
    search = done.search
    if config.settings.json:
        show_json([search])
    lines = [f"\n{report.summary(search)}", f"Report: {shown(folder_of(search).report_path)}"]
    (say if config.settings.json else show)("\n".join(filter(None, [*lines, done.message or report.next_step(search)])))
    return done.exit_code
