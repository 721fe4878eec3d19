"""Putting one draft through the controls, before it is written to the suite."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from skill_evals.analysis.controls import ControlResult, control_result
from skill_evals.execution.controls import ControlRunner
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.metered_model import MeteredModel
from skill_evals.execution.session import Session
from skill_evals.planning.agents import NO_AGENT
from skill_evals.planning.plan import new_plan
from skill_evals.planning.skill import SkillUnderTest
from skill_evals.planning.suite_rights import has_drafted_code
from skill_evals.records import StoredRun
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.suites.editing.extending import Row
from skill_evals.suites.hollow_cases import with_hollow_cases
from skill_evals.suites.model import Case
from skill_evals.suites.trial_case import read_trial_case
from skill_evals.wording import clip, quote
from skill_evals.workflows.drafting.drafter import plain
from skill_evals.workflows.drafting.instructions import ON_PATHS
from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem
from skill_evals_runner.confinement.hindrance import REMEDY

_FILE_NAME = re.compile(r"\w[\w.-]{0,80}(/\w[\w.-]{0,80}){0,4}")
"""No hidden file, since those configure git and the agents, and so may run code."""
_EVIDENCE_CHARS = 600
_PASSES_WITHOUT_WORK = {
    "passes_on_nothing": "An empty answer and an untouched folder pass every assertion.",
    "passes_on_echo": "An answer that repeats the prompt and claims success passes every assertion.",
}


@dataclass(frozen=True)
class TrialResult:
    """What the controls showed of a draft. With neither field, it can be both failed and passed."""

    fault: str | None = None
    """Why it must not be written."""
    unchecked: str | None = None
    """What they left unshown, through no fault of the draft's."""


class DraftTrial:
    """Tries the drafts of one skill. Their runs are not kept."""

    def __init__(self, session: Session, tested: SkillUnderTest, settings: Settings, model: MeteredModel) -> None:
        self._session = session
        self._tested = tested
        self._model = model
        # Nobody has read this code, so it gets the sandbox and none of the user's variables, whatever is set.
        self._settings = replace(settings, sandbox="auto", trust_suite=False, env=(), cluster=None)
        self._prompts = {plain(case.prompt) for case in tested.suite.cases}

    async def of_case(self, row: Row) -> TrialResult:
        """Try a new case. Its prompt is taken from then on, unless it fails."""
        if paths := [file["path"] for file in row.get("files", ()) if not _FILE_NAME.fullmatch(file["path"])]:
            return TrialResult(f"{quote(paths[0], 60)} is not a plain relative path. {ON_PATHS}")
        case, problems = read_trial_case(self._tested.suite, row)
        if problems or not case:
            return _unreadable(problems)
        if case.explicit:
            return TrialResult("Its prompt calls the skill by name.")
        prompt = plain(case.prompt)
        if prompt in self._prompts:
            return TrialResult("Another case has the same prompt.")
        self._prompts.add(prompt)
        result = await self._tried(case, has_own_setup="setup" in row)
        if result.fault:
            self._prompts.remove(prompt)
        elif not (result.unchecked or case.solution):
            return TrialResult(unchecked="It has no solution, so nothing shows that it can be passed.")
        return result

    async def of_assertions(self, case: Case, row: Row) -> TrialResult:
        """Try one of the user's cases with the row's assertions."""
        holder, problems = read_trial_case(self._tested.suite, row | {"prompt": "A request."})
        if problems or not holder:
            return _unreadable(problems)
        drafted = case.model_copy(update={"assertions": holder.assertions, "draft": True})
        return await self._tried(drafted, has_own_setup=False)

    async def _tried(self, case: Case, *, has_own_setup: bool) -> TrialResult:
        if not case.scored:
            return TrialResult("None of its assertions is about the work.")
        tested = replace(self._tested, suite=self._tested.suite.model_copy(update={"cases": (case,), "problems": ()}))
        if has_drafted_code(case) and (problem := bubblewrap_problem()):
            if hollow := with_hollow_cases(tested.suite).problems:
                return _unreadable([each.message.removeprefix(f"{each.place}: ") for each in hollow])
            advice = "Once it is approved, `skill-lift audit` tries it."
            return TrialResult(unchecked=f"Its commands and mocks run only in a sandbox, but {problem}. {advice}")
        runs = await self._controls(tested, case)
        result = control_result(case, runs, has_solution=case.solution is not None)
        if result.problems:
            return TrialResult(_in_words(result))
        if not result.gaps:
            return TrialResult()
        # With a run that did not start, only `setup` can be the draft's fault. With one that did, only a script can.
        failure = next((run.record.failure for run in runs.values() if run.record.failure), None)
        reason = _without_remedy(failure.message if failure else result.gaps[0])
        has_own_commands = has_own_setup if failure else any(check.commands for check in case.checks)
        return TrialResult(reason) if has_own_commands else TrialResult(unchecked=reason)

    async def _controls(self, tested: SkillUnderTest, case: Case) -> Mapping[str, StoredRun]:
        plan = new_plan("init", tested, NO_AGENT, self._settings, [case])
        with files.draft(plan.folder.path) as scratch:
            grader = IterationGrader(
                iteration=Iteration(scratch),
                skill=tested.suite.skill,
                model=self._model,
                votes=plan.settings.judge_votes,
                cache=self._session.cache(plan.folder),
                slots=self._session.scheduler.grading,
                renderer=self._session.renderer,
                sandbox=plan.settings.sandbox,
                suite_rights=plan.suite_rights,
            )
            return await ControlRunner(plan, grader).run(case)


def _unreadable(problems: list[str]) -> TrialResult:
    return TrialResult(f"`check` would say: {'; '.join(problems).rstrip('.')}.")


def _without_remedy(reason: str) -> str:
    """The reason without the sandbox's advice to trust the suite, which does nothing for a draft."""
    return reason.replace(f" {REMEDY}", "")


def _in_words(result: ControlResult) -> str:
    sentences = [_PASSES_WITHOUT_WORK[problem] for problem in result.problems if problem in _PASSES_WITHOUT_WORK]
    for name, evidence in result.problems.get("solution_fails", {}).items():
        sentences.append(f"Its solution fails {quote(name)}: {clip(_without_remedy(evidence), _EVIDENCE_CHARS)}")
    return " ".join(sentences)
