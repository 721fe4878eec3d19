"""Run the cases on the skill, and on the skill less each one of its sections and files."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import ClassVar

from skill_evals.analysis import stats
from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped, InputError
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.planning.agents import only_agent
from skill_evals.planning.plan import new_plan
from skill_evals.planning.selection import scored_cases
from skill_evals.planning.skill import SkillReader
from skill_evals.progress import Progress
from skill_evals.records import WITH_SKILL, Manifest
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.ablate.analysis import Ablation, SectionScores, weigh
from skill_evals.studies.ablate.report import summary
from skill_evals.studies.ablate.sections import SkillSection, files_of, sections_of
from skill_evals.studies.base import Study
from skill_evals.studies.lifecycle import run_study
from skill_evals.studies.replay import replay
from skill_evals.studies.scores import graded, rates_by_case
from skill_evals.suites import bundle
from skill_evals.suites.model import Case, Suite
from skill_evals.suites.paths import shown
from skill_evals_runner.data import Data
from skill_evals_runner.job import Bundle


def ablate(suite: Suite, settings: Settings, progress: Progress) -> CommandResult:
    return run_study(AblationStudy(suite, settings), progress)


class AblationStudy(Study):
    """One arm for the whole skill, and one for each section or file taken out."""

    kinds = ("ablate",)
    stored_types: ClassVar[dict[str, type[Data]]] = {"ablation": Ablation}

    def __init__(self, suite: Suite, settings: Settings) -> None:
        agent = only_agent(settings)
        cases = scored_cases(suite, settings, agent, held_out=False)
        skill = SkillReader().read(suite, settings.with_, settings.context)
        design = {"split": True, "files": not settings.no_files}
        super().__init__("ablate", new_plan("ablate", skill, agent, settings, cases, design=design))
        self._parts = _parts(skill.bundle, self.plan.manifest)
        if len(self._parts) < 2:
            needs = "needs two parts or more: sections under headings, reference files or scripts"
            raise InputError(f"{suite.skill.path / 'SKILL.md'}: {needs}")
        self.arm_titles = ["the whole skill", *(f"without “{part.title}”" for part in self._parts)]

    def requests(self) -> list[RunRequest]:
        return _requests(self.plan.skill.bundle, self._parts, self.plan.cases, self.plan.settings.repeats)

    def asks_first(self) -> bool:
        """An ablation has many arms, so it always asks."""
        return True

    async def run(self, runner: IterationRunner) -> None:
        await graded(runner.run, self.requests())

    @classmethod
    def report(cls, iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
        manifest = iteration.manifest()
        runs = iteration.runs()
        skill = bundle(iteration.snapshot_path, name=manifest.skill)
        parts = _parts(skill, manifest)
        requests = _requests(skill, parts, manifest.cases, manifest.runs)
        stopped = replay(iteration, partial(graded, requests=requests))
        whole = rates_by_case(runs, WITH_SKILL, manifest.cases)
        sections = []
        for part in parts:
            without = rates_by_case(runs, part.arm, manifest.cases)
            sections.append(SectionScores(part.title, part.tokens, list(zip(whole, without, strict=True))))
        ablation = Ablation(
            skill=manifest.skill,
            path=str(iteration.path),
            complete=not stopped,
            stopped=stopped,
            cases=len(manifest.cases),
            runs=manifest.runs,
            pass_rate=stats.mean(fmean(rates) for rates in whole if rates),
            sections=weigh(sections, manifest.runs),
            files=tuple(part.title for part in parts if part.is_file),
            provenance=runs[0].record.provenance if runs else manifest.provenance,
            judge_model=manifest.judge_model,
            skill_hash=manifest.version.hash if manifest.version else None,
            suite_hash=manifest.suite_hash,
        )
        files.write(cls.result_path(iteration), ablation)
        text = f"{summary(ablation)}\n\nRuns: {shown(iteration.path)}"
        return CommandResult([ablation], text, stop=CommandStopped(stopped) if stopped else None)


def _parts(skill: Bundle, manifest: Manifest) -> list[SkillSection]:
    """List the sections and files that this ablation takes out. One with no `design` took out whole sections only."""
    sections = sections_of(skill, split=manifest.design.get("split", False))
    if manifest.design.get("files"):
        sections += files_of(skill)
    return sections


def _requests(skill: Bundle, parts: Sequence[SkillSection], cases: Sequence[Case], runs: int) -> list[RunRequest]:
    arms = [Arm(WITH_SKILL, skill), *(Arm(part.arm, part.without) for part in parts)]
    return [RunRequest(case, arms, range(1, runs + 1)) for case in cases]
