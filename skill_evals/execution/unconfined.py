"""What the user is told where bubblewrap does not work."""

from collections.abc import Iterable

from skill_evals.errors import InputError
from skill_evals.planning.plan import Plan
from skill_evals.planning.suite_rights import brings_code
from skill_evals.progress import Progress
from skill_evals.settings import Settings
from skill_evals.suites.model import Case
from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem
from skill_evals_runner.job import SandboxKind

_SUITE_CODE = "setup, services, script checks and MCP servers"
_NOTHING_CONFINED = (
    f"The agent is running without a sandbox, so its commands can reach your files. The suite's {_SUITE_CODE} are "
    "unconfined too. Install bubblewrap, or accept this with --sandbox off."
)
_SUITE_UNCONFINED = (
    f"The suite's {_SUITE_CODE} are unconfined on this machine, so they can reach your files. "
    "Only bubblewrap confines them. Accept this with --trust-suite."
)


def warn_if_unconfined(sandbox: SandboxKind, plan: Plan, progress: Progress) -> None:
    """Say once what is unconfined, if the agent runs in this kind of sandbox."""
    if sandbox == "none":
        progress.note_once(_NOTHING_CONFINED)
    elif sandbox == "agent" and not plan.settings.trust_suite and brings_code(plan.skill.suite, plan.cases):
        progress.note_once(_SUITE_UNCONFINED)


def check_scripts(cases: Iterable[Case], settings: Settings, progress: Progress) -> None:
    """Warn or refuse if these cases have script checks, and this machine cannot confine them."""
    has_scripts = any(check.commands for case in cases for check in case.checks)
    if not has_scripts or settings.sandbox == "off" or settings.trust_suite:
        return
    if problem := bubblewrap_problem():
        refuse_unconfined_code(settings, problem)
        progress.note_once(_SUITE_UNCONFINED)


def refuse_unconfined_code(settings: Settings, problem: str) -> None:
    """Raises `InputError` if the suite's own code may run only in a sandbox. `problem` is why there is none."""
    if settings.sandbox == "require" and not settings.trust_suite:
        raise InputError(f"--sandbox require: {problem}. To run the suite's own code without it, add --trust-suite.")
