"""What work would cost, for `--dry-run` and for stating a budget's possible overrun."""

from collections.abc import Sequence

from skill_evals.analysis.triggers import majority
from skill_evals.execution.past import Past, run_folder
from skill_evals.execution.plan import Plan
from skill_evals.execution.resume import NOTHING_TO_RESUME, find_rig, resumable
from skill_evals.execution.session import Session
from skill_evals.execution.subject import Subject
from skill_evals.judging import needs_judge
from skill_evals.records import Estimate, Role
from skill_evals.suites.model import Case, Query


def estimate(
    subject: Subject, jobs: int, runs: Sequence[tuple[Case | Query, int]], questions: int = 0, role: Role = "judge"
) -> Estimate:
    """`runs` says how many runs each item may get; `questions` are model requests beyond their grading."""
    past = Past(subject)
    expected = [(past.expected(item), count) for item, count in runs if count]
    expected += [(past.question(role), questions)] if questions else []
    seconds = sum(each.seconds * count for each, count in expected)
    return Estimate(
        skill=subject.skill.name,
        agent=subject.choice.label,
        model=subject.choice.model,
        case_runs=sum(count for item, count in runs if isinstance(item, Case)),
        query_runs=sum(count for item, count in runs if isinstance(item, Query)),
        cost_usd=round(sum(each.cost * count for each, count in expected), 4),
        seconds=round(max([seconds / jobs, *(each.seconds for each, _ in expected)]), 1),
        basis="rough" if any(each.rough for each, _ in expected) else "history",
    )


async def estimate_plan(lab: Session, plan: Plan) -> Estimate:
    """Leaves out the runs that `--resume` or `--reuse` would not make."""
    subject, settings = plan.subject, plan.subject.settings
    resumed, past = resumable(subject, plan.manifest, plan.prefix), Past(subject, plan.prefix)
    rig = await find_rig(lab, subject, plan.manifest) if settings.reuse else None
    if settings.resume and not resumed:
        lab.note_once(NOTHING_TO_RESUME.format(subject.skill.name))
    runs: list[tuple[Case | Query, int]] = []
    stored = 0
    items: list[Case | Query] = [*plan.cases, *plan.queries]
    for item in items:
        arms = plan.arms if isinstance(item, Case) else plan.arms[:1]
        for index, arm in enumerate(arms):
            trial = rig.trials(item, arms)[index] if rig else None
            records = []
            for number in range(1, settings.runs + 1):
                record = run_folder(resumed, item, arm.name, number).record() if resumed else None
                if (not record or record.failure) and trial and (found := past.reusable(trial, number)):
                    record = found[2]
                records += [record] if record and not record.failure else []
            fired = sum(subject.skill.name in record.triggered for record in records)
            settled = isinstance(item, Query) and max(fired, len(records) - fired) >= majority(settings.runs)
            runs.append((item, 0 if settled else settings.runs - len(records)))
            stored += len(records)
    pairs = len(plan.cases) * settings.runs if settings.pairwise and plan.manifest.baseline_arm else 0
    judged = {case.key for case in plan.cases if needs_judge(case)}
    ungraded = sum(
        run.record.case in judged and not run.record.failure and not (run.grading and run.grading.complete)
        for run in (resumed.runs() if resumed else ())
    )
    questions = 2 * pairs + ungraded * settings.judge_votes
    shape = {
        "cases": [case.key for case in plan.cases],
        "arms": [arm.name for arm in plan.arms],
        "queries": len(plan.queries),
        "stored_runs": stored,
        "may_confirm": plan.confirms,
    }
    return estimate(subject, lab.scheduler.jobs, runs, questions).model_copy(update=shape)
