"""Carrying out plans: the requested runs, then the extra ones that their results call for."""

import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from skill_evals.analysis import confirmations
from skill_evals.analysis.trigger_change import compares_triggers, in_doubt
from skill_evals.analysis.triggers import majority
from skill_evals.errors import CommandStopped
from skill_evals.execution.plan import Plan
from skill_evals.execution.resume import find_rig, open_bench
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.records import Run
from skill_evals.store.iteration import Iteration

UNFINISHED = "The command ended before this iteration did. Go on with --resume."


async def conduct(lab: Session, plans: Sequence[Plan], opened: list[Iteration]) -> None:
    """Adds each plan's iteration to `opened`, so that the caller can report on it however this ends."""
    for plan in plans:
        await find_rig(lab, plan.subject, plan.manifest)
    benches = []
    for plan in plans:
        old = plan.old.skill if plan.old else None
        benches.append(await open_bench(lab, plan.subject, plan.manifest, old, plan.prefix))
        opened.append(benches[-1].iteration)
    planned = list(zip(plans, benches, strict=True))
    for plan, bench in planned:
        rivals = benches if plan.subject.beside else ()
        peers = [b.iteration.path for b in rivals if b is not bench and b.rig.subject.choice == plan.subject.choice]
        together = tuple(Path(os.path.relpath(peer, bench.iteration.path)).as_posix() for peer in peers)
        # Written first and cleared last, so that it is true even after kill -9.
        bench.iteration.amend(stopped=UNFINISHED, together=together)
    lab.state_overrun(max(max(b.step_cost(p.cases, len(p.arms)), b.step_cost(p.queries, 1)) for p, b in planned))
    await gather(partial(_conduct, plan, bench) for plan, bench in planned)


async def _conduct(plan: Plan, bench: IterationRunner) -> None:
    settings = plan.subject.settings
    parts: list[Callable[[], Awaitable[list[Run]]]] = [
        partial(_cases, plan, bench),
        partial(bench.run_queries, plan.queries, plan.arms[0], settings.runs),
    ]
    try:
        runs = [run for part in await gather(parts) for run in part]
        await _old_queries(plan, bench)
    except CommandStopped as halt:
        bench.iteration.amend(stopped=str(halt))
        raise
    provenance = bench.iteration.manifest().provenance
    model = provenance.model or next((run.record.provenance.model for run in runs if not run.record.failure), None)
    bench.iteration.amend(stopped=None, provenance=provenance.model_copy(update={"model": model}))


async def _cases(plan: Plan, bench: IterationRunner) -> list[Run]:
    settings = plan.subject.settings
    runs = await bench.run_cases(plan.cases, plan.arms, range(1, settings.runs + 1))
    if plan.confirms:
        extra = confirmations(bench.iteration.results())
        arms = [plan.arms[0], *([plan.old] if plan.old else [])]
        first = settings.runs + 1
        suspects = [case for case in plan.cases if case.key in extra]
        for case in suspects:
            bench.account.lab.progress.note(f"{case.name} looks broken: {extra[case.key]} more runs an arm will tell.")
        await gather(
            partial(bench.run_cases, [case], arms, range(first, first + extra[case.key]), "confirmation")
            for case in suspects
        )
    if settings.pairwise and plan.manifest.baseline_arm:
        await bench.assessor.compare(plan.cases, runs, plan.manifest.baseline_arm)
    return runs


async def _old_queries(plan: Plan, bench: IterationRunner) -> None:
    """Forced cases pass whatever the description says, so only queries can show that an edit of it did harm."""
    if not (plan.confirms and plan.old and compares_triggers(plan.manifest)):
        return
    numbers = {row.number for row in in_doubt(bench.iteration.results())}
    if queries := [query for query in plan.queries if query.number in numbers]:
        bench.account.lab.progress.note("Some queries went wrong: the old version will show whether that is new.")
        runs = majority(plan.subject.settings.runs)
        await bench.run_queries(queries, plan.old, runs, settle=False, purpose="confirmation")
