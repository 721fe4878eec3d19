"""A blind comparison of the two arms' results, made in both orders."""

from dataclasses import replace
from typing import Any, Literal

from anyio import to_thread

from skill_evals.checks.base import CannotGrade
from skill_evals.checks.judged import Reply, Verdict
from skill_evals.judging.hidden_text import WORK_IS_HIDDEN
from skill_evals.judging.judge import Judge
from skill_evals.judging.judge_input import RESULT_KINDS, Block, case_blocks, run_blocks
from skill_evals.judging.judge_prompt import LAYOUT, JudgeInput, render
from skill_evals.judging.submission import StoredSubmission
from skill_evals.llm import ask
from skill_evals.llm.base import InvalidReply, MediaRefused, Meter, Model, Question
from skill_evals.records import Preference
from skill_evals.store.restored import redactions_of
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.data import digest
from skill_evals_runner.job import RUN_DIR
from skill_evals_runner.secrets.redaction import redact

SYSTEM = f"""\
You compare two results of the same task, and say which serves the user better. Correctness comes first, then \
completeness, then clarity. Neither the order nor the length of a result says anything about its quality.

{LAYOUT}

`request` is what the user asked, `input` a file they gave, and `expected` their idea of a good result. Each `answer` \
and `file` has a `side`, first or second. Where material is marked `omitted`, do not guess what it holds.

Reply with JSON: a short `reason`, then the `winner`, which is `tie` unless one is clearly better."""


class _Choice(Reply):
    reason: str
    winner: Literal["first", "second", "tie"]


async def prefer(
    case: Case, with_skill: RunFolder, baseline: RunFolder, number: int, *, skill: Skill, judge: Judge, meter: Meter
) -> Preference:
    """Ask which of two runs is better, and then again with the sides swapped. Analysis decides what survives that."""
    try:
        ours = await to_thread.run_sync(_result, case, with_skill, skill, judge.model)
        theirs = await to_thread.run_sync(_result, case, baseline, skill, judge.model)
    except CannotGrade as reason:
        return _unjudged(case, number, str(reason))
    choices = []
    reasons = []
    for order, sides in enumerate(((ours, theirs), (theirs, ours))):
        shown = await to_thread.run_sync(_judge_input, case, sides, skill, judge.model)
        key = digest(SYSTEM, shown.hash, judge.model.name + judge.model.origin, f"{number} {order}")
        try:
            verdict = await _verdict(key, shown, judge, meter)
        except MediaRefused:
            return await prefer(case, with_skill, baseline, number, skill=skill, judge=judge.text_only, meter=meter)
        choices.append(verdict["winner"])
        reasons.append(" ".join([verdict["reason"], *shown.notes]))
    for run, losses in ((with_skill, ("second", "first")), (baseline, ("first", "second"))):
        has_lost = any(choice == loss for choice, loss in zip(choices, losses, strict=True))
        if has_lost and await to_thread.run_sync(_may_hide_work, run):
            return _unjudged(case, number, WORK_IS_HIDDEN)
    return Preference(
        case=case.key,
        number=number,
        skill_first=choices[0],
        skill_second=choices[1],
        skill_length=sum(len(block.text) for block in ours),
        baseline_length=sum(len(block.text) for block in theirs),
        reasons=tuple(map(redact, reasons)),
    )


def _unjudged(case: Case, number: int, reason: str) -> Preference:
    blank: dict[str, Any] = {"skill_first": None, "skill_second": None, "skill_length": 0, "baseline_length": 0}
    return Preference(case=case.key, number=number, reasons=(reason,), **blank)


def _may_hide_work(run: RunFolder) -> bool:
    record = run.record()
    redactions = redactions_of(run, record) if record else None
    return bool(redactions and redactions.may_hide_work)


async def _verdict(key: str, shown: JudgeInput, judge: Judge, meter: Meter) -> Verdict:
    """The judge's choice, from the cache if it is there. Its winner is None if the judge gave no usable reply."""
    if cached := judge.recall(key, _Choice):
        return cached
    try:
        reply = await ask(judge.model, Question(SYSTEM, render(shown.blocks)), _Choice, meter)
    except InvalidReply as error:
        return {"winner": None, "reason": f"The judge did not rule: {error}"}
    verdict = reply.model_dump()
    judge.remember(key, verdict)
    return verdict


def _result(case: Case, run: RunFolder, skill: Skill, model: Model) -> list[Block]:
    """A run's answers and files, without the steps that led to them."""
    blocks = run_blocks(case, StoredSubmission(run, run.record(), skill), model, blind=True)
    return [block for block in blocks if block.kind in ("answer", "file_outside_folder", *RESULT_KINDS)]


def _judge_input(case: Case, sides: tuple[list[Block], list[Block]], skill: Skill, model: Model) -> JudgeInput:
    blocks = [Block("request", text.replace(RUN_DIR, ".")) for text in (case.prompt, *case.follow_ups)]
    blocks += case_blocks(case, skill, model)
    for side, result in zip(("first", "second"), sides, strict=True):
        blocks += [replace(block, labels={"side": side} | block.labels) for block in result]
    return JudgeInput.fitted(blocks, model.max_chars - len(SYSTEM))
