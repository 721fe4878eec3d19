"""What the user is told where bubblewrap does not work, or is not to be used."""

import shlex
from collections.abc import Iterable, Sequence

from skill_evals.errors import InputError
from skill_evals.planning.plan import Plan
from skill_evals.planning.suite_rights import brings_code, drafts_behind
from skill_evals.progress import Progress
from skill_evals.settings import Settings
from skill_evals.suites.model import Case, Query, Skill
from skill_evals.suites.paths import shown
from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem
from skill_evals_runner.confinement.suite_code import why_unconfined
from skill_evals_runner.data import first_few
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
    elif sandbox == "agent" and not plan.settings.trust_suite and runs_suite_code(plan):
        progress.note_once(_SUITE_UNCONFINED)


def runs_suite_code(plan: Plan) -> bool:
    return brings_code(plan.skill.suite, map(plan.as_played, plan.cases))


def check_drafts(plan: Plan, progress: Progress) -> None:
    """Refuse a plan whose runs would have a draft's code outside the sandbox. A cluster's workers check their own."""
    settings = plan.settings
    suite = plan.skill.suite
    items: list[Case | Query] = [*map(plan.as_played, plan.cases), *plan.manifest.queries]
    drafts = [draft for item in items for draft in drafts_behind(item, suite)]
    if drafts and (settings.sandbox == "off" or settings.cluster in (None, "local")):
        _require_sandbox(drafts, suite.skill, settings, progress)


def _require_sandbox(drafts: Sequence[Case], skill: Skill, settings: Settings, progress: Progress) -> None:
    ids = list(dict.fromkeys(str(case.id) for case in drafts))
    subject = f"case {ids[0]} is a draft" if len(ids) == 1 else f"cases {first_few(ids)} are drafts"
    rule = f"{skill.name}: {subject}, whose commands and mocks run only in a sandbox"
    remedy = f"Read them, and then run: skill-lift approve {shlex.quote(shown(skill.path))}"
    if problem := why_unconfined(settings.sandbox):
        raise InputError(f"{rule}, but {problem}. {remedy}")
    if settings.trust_suite:
        progress.note_once(f"{rule}, even with --trust-suite. {remedy}")


def check_scripts(cases: Iterable[Case], skill: Skill, settings: Settings, progress: Progress) -> None:
    """Warn or refuse if these cases have script checks, and this machine cannot confine them."""
    with_scripts = [case for case in cases if any(check.commands for check in case.checks)]
    if drafts := [case for case in with_scripts if case.draft]:
        _require_sandbox(drafts, skill, settings, progress)
    if not with_scripts or settings.sandbox == "off" or settings.trust_suite:
        return
    if problem := bubblewrap_problem():
        refuse_unconfined_code(settings, problem)
        progress.note_once(_SUITE_UNCONFINED)


def refuse_unconfined_code(settings: Settings, problem: str) -> None:
    """Raises `InputError` if the suite's own code may run only in a sandbox. `problem` is why there is none."""
    if settings.sandbox == "require" and not settings.trust_suite:
        raise InputError(f"--sandbox require: {problem}. To run the suite's own code without it, add --trust-suite.")
