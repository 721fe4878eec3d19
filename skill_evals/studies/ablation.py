"""Run the cases on the skill, and on the skill less each one of its sections."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from skill_evals.analysis import scores, stats
from skill_evals.analysis.ablation import Ablation, weigh
from skill_evals.errors import CommandStopped, InputError
from skill_evals.execution.estimate import estimate_plan
from skill_evals.execution.plan import Plan
from skill_evals.execution.resume import open_bench
from skill_evals.execution.run_spec import Arm
from skill_evals.execution.session import Session
from skill_evals.execution.subject import Subject
from skill_evals.records import WITH_SKILL, Estimate
from skill_evals.store import files
from skill_evals.studies.cases import first_gap, marks_by_case, scored_cases
from skill_evals.studies.sections import Section, sections_of
from skill_evals.suites.model import Case


@dataclass(frozen=True)
class AblationPlan:
    subject: Subject
    cases: Sequence[Case]
    sections: Sequence[Section]

    @classmethod
    def of(cls, subject: Subject) -> "AblationPlan":
        cases = scored_cases(subject, held_out=False)
        if len(sections := sections_of(subject.skill)) < 2:
            raise InputError(f"{subject.suite.skill.path / 'SKILL.md'}: needs two sections or more, under headings")
        return cls(subject, cases, sections)

    @cached_property
    def arms(self) -> list[Arm]:
        cut = (Arm(f"without-{number}", section.without) for number, section in enumerate(self.sections, 1))
        return [Arm(WITH_SKILL, self.subject.skill), *cut]

    async def estimate(self, lab: Session) -> Estimate:
        manifest = self.subject.manifest("ablate", self.cases)
        found = await estimate_plan(lab, Plan(self.subject, manifest, list(self.cases), [], self.arms, None, "ablate"))
        arms = ["the whole skill", *(f"without “{section.title}”" for section in self.sections)]
        return found.model_copy(update={"arms": arms})


async def ablate(lab: Session, plan: AblationPlan) -> Ablation:
    subject, count = plan.subject, plan.subject.settings.runs
    bench = await open_bench(lab, subject, subject.manifest("ablate", plan.cases), prefix="ablate")
    try:
        runs = await bench.run_cases(plan.cases, plan.arms, range(1, count + 1))
        stopped = first_gap(runs)
    except CommandStopped as halt:
        runs, stopped = bench.iteration.runs(), str(halt)
    whole, *cut = (marks_by_case(runs, arm.name) for arm in plan.arms)
    measured = [
        (section.title, section.tokens, [(scores.rates(whole[c.key]), scores.rates(less[c.key])) for c in plan.cases])
        for section, less in zip(plan.sections, cut, strict=True)
    ]
    manifest = bench.iteration.manifest()
    rates = [fmean(own) for case in plan.cases if (own := scores.rates(whole[case.key]))]
    found = Ablation(
        skill=subject.skill.name,
        path=str(bench.iteration.path),
        complete=not stopped,
        stopped=stopped,
        cases=len(plan.cases),
        runs=count,
        pass_rate=stats.mean(rates),
        sections=weigh(measured, count),
        provenance=runs[0].record.provenance if runs else manifest.provenance,
        judge_model=manifest.judge_model,
        skill_hash=subject.skill.hash,
        suite_hash=manifest.suite_hash,
    )
    files.write(bench.iteration.report_path("ablation.json"), found)
    return found
