"""What a search for a better body will do: which cases steer it, which judge it, and what those could prove."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from skill_evals.errors import InputError
from skill_evals.llm import model_name
from skill_evals.planning.agents import only_agent
from skill_evals.planning.plan import Plan, new_plan
from skill_evals.planning.resume import iteration_to_resume
from skill_evals.planning.selection import scored_cases
from skill_evals.planning.skill import SkillReader
from skill_evals.settings import Settings
from skill_evals.studies.improve.analysis import smallest_gain
from skill_evals.studies.improve.report import more_cases
from skill_evals.studies.improve.search import HELD_OUT_TOTAL
from skill_evals.studies.searching.phrases import words
from skill_evals.studies.searching.rounds import held_out_runs
from skill_evals.studies.searching.split import held_out_by_suite, hold_out, request_of, tasks_of
from skill_evals.studies.suggest.proposer import MOST
from skill_evals.suites.model import Case, Suite
from skill_evals.suites.paths import shown
from skill_evals.wording import count

USUAL_GAIN = 0.3
"""A suite that could not prove a gain of this size is called too small."""


def plan_search(suite: Suite, settings: Settings) -> Plan:
    """Plan a search for a better body: divide the cases, and note what may keep its result from being believed."""
    agent = only_agent(settings)
    more = more_cases(suite.skill.path)
    named = {case.key for case in held_out_by_suite(suite.cases)}
    scored = scored_cases(suite, settings, agent, held_out=True)
    cases = divide([_on(case, "held-out") if case.key in named else case for case in scored], settings)
    held_out = [case for case in cases if case.split == "held-out"]
    if len(held_out) in (0, len(cases)):
        raise InputError(f"{shown(suite.evals_file or suite.skill.path)}: {_why_undivided(scored, held_out, more)}")
    runs = settings.held_out_runs or held_out_runs(len(held_out), settings.repeats, HELD_OUT_TOTAL)
    skill = SkillReader().read(suite, settings.with_, settings.context)
    fixed = {"held_out_runs": runs, "candidates": min(settings.candidates, MOST)}
    plan = new_plan("improve", skill, agent, settings, cases, must_match=fixed, judge_model=model_name(settings))
    uses = _earlier_uses(plan, held_out)
    forecast = _forecast(held_out, runs, more)
    notes = [forecast] if forecast else []
    notes += _doubts(cases, uses, more)
    changes = {"design": {"earlier_uses": uses, "forecast": forecast}, "notes": tuple(notes)}
    return replace(plan, manifest=plan.manifest.model_copy(update=changes))


def divide(cases: Sequence[Case], settings: Settings) -> list[Case]:
    """Return each case with its side. The variants of one task are never on both."""
    chosen = hold_out(tasks_of(cases), lambda c: words(c.group or c.prompt), settings.held_out / 100, settings.seed)
    keys = {case.key for case in chosen}
    return [_on(case, "held-out" if case.key in keys else "dev") for case in cases]


def _on(case: Case, side: str) -> Case:
    return case.model_copy(update={"split": side})


def _why_undivided(cases: Sequence[Case], held_out: Sequence[Case], more: str) -> str:
    if len(tasks_of(cases)) > 1:
        side = "development" if held_out else "held-out"
        return f"`split` leaves no {side} case. A search needs some on each side, and a `group` stays on one."
    what = "only one case has assertions" if len(cases) == 1 else f"its {len(cases)} cases are variants of one task"
    return f"{what}. A search needs one task to steer it and another to judge it, and about 20 to prove much. {more}"


def _forecast(held_out: Sequence[Case], runs: int, more: str) -> str | None:
    """Warn if the final test is unlikely to prove a gain of the usual size."""
    gain = smallest_gain(held_out, runs)
    if gain <= USUAL_GAIN:
        return None
    reach = f"a gain under {round(100 * gain)} points" if gain <= 1 else "any gain"
    size = f"{count(len(held_out), 'held-out case')} and {count(runs, 'run')} of each"
    return f"This suite is too small to prove much: with {size}, {reach} will probably stay unproven. {more}"


def _doubts(cases: Sequence[Case], uses: int, more: str) -> Iterator[str]:
    if uses:
        earlier = count(uses, "earlier search or trial", "earlier searches or trials")
        yield (
            f"These held-out cases have been used by {earlier}. "
            f"Each reuse makes a false gain more likely, so confirm the result on new cases. {more}"
        )
    if drafts := sum(case.draft for case in cases):
        yield f"Drafted and not yet reviewed: {count(drafts, 'case')}."


def _earlier_uses(plan: Plan, held_out: Sequence[Case]) -> int:
    """Count the searches and trials that ran one of these cases, on either side and whether or not they finished."""
    requests = set(map(request_of, held_out))
    resumed = iteration_to_resume(plan)
    uses = 0
    for kind in ("improve", "trial"):
        for iteration, manifest in plan.folder.readable_iterations(kind):
            keys = {case.key for case in manifest.cases if request_of(case) in requests}
            with suppress(InputError):  # A damaged one must not block a new search.
                if iteration != resumed and any(run.record.case in keys for run in iteration.runs()):
                    uses += 1
    return uses
