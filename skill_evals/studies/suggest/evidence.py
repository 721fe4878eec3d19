"""What the runs of dev cases say about a skill's body, written out for a model."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from statistics import fmean
from typing import Any, NamedTuple

from skill_evals import wording
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.scores import all_marks, rate
from skill_evals.records import Grade, StoredRun
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.studies.searching.split import held_out_by_suite, request_of
from skill_evals.suites.model import Case
from skill_evals_runner.calls.actions import Shell, WriteFile
from skill_evals_runner.calls.standard_form import in_standard_form, without_hooks
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import Answer, ToolCall, ToolResult
from skill_evals_runner.shell import read_commands

TRANSCRIPTS_PER_CASE = 2
_STEPS_SHOWN = 40
_SCRIPT_CHARS = 6000
_SCRIPT_SUFFIXES = frozenset({".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".r", ".pl"})
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|node|ruby|perl)")
_SHORTEST_SCRIPT_WORDS = 8


Feedback = dict[str, str]
"""What the author wrote about a run, and which arm it was on."""


def dev_cases(then: Sequence[Case], today: Sequence[Case]) -> list[Case]:
    """Return the cases of an iteration that were not held out then, and are not today, under any id."""
    held_out = [*held_out_by_suite(then), *held_out_by_suite(today)]
    keys = {case.key for case in held_out}
    requests = set(map(request_of, held_out))
    return [case for case in then if case.key not in keys and request_of(case) not in requests]


def feedback_by_case(runs: Sequence[StoredRun], notes: Mapping[str, str]) -> dict[str | None, list[Feedback]]:
    noted = grouped((run for run in runs if run.id in notes), lambda run: run.record.case)
    return {key: [{"on": run.record.arm, "text": notes[run.id]} for run in own] for key, own in noted.items()}


def gather_evidence(
    iteration: Iteration,
    cases: Sequence[Case],
    runs: Sequence[StoredRun],
    feedback: Mapping[str | None, Sequence[Feedback]],
    room: int,
    noted: Collection[str] = (),
) -> dict[str, Any]:
    """Describe one version's `runs`, worst case first. What does not fit in `room` characters is counted, not sent.

    `noted` are the ids of the runs that the author wrote about, whose transcripts are preferred.
    """
    by_case = grouped(runs, lambda run: run.record.case)
    entries = [
        _case(iteration, case, by_case[case.key], feedback.get(case.key, ()), noted)
        for case in cases
        if by_case[case.key] or case.key in feedback
    ]
    entries.sort(key=lambda entry: (not entry["author_feedback"], -len(entry["failed_assertions"])))
    evidence: dict[str, Any] = {"scripts_that_runs_keep_rewriting": _rewritten_scripts(iteration, runs), "cases": []}
    room -= len(json.dumps(evidence))
    for entry in entries:
        size = len(json.dumps(entry))
        if size <= room:
            evidence["cases"].append(entry)
            room -= size
    return evidence | {"cases_left_out": len(entries) - len(evidence["cases"])}


def _case(
    iteration: Iteration, case: Case, own: Sequence[StoredRun], feedback: Sequence[Feedback], noted: Collection[str]
) -> dict[str, Any]:
    grades: list[Grade] = []
    for run in own:
        if run.grading:
            grades += run.grading.expectations

    def interest(run: StoredRun) -> tuple[bool, int, int]:
        failed = run.grading.summary.failed if run.grading else 0
        return run.id in noted, failed, run.record.tool_calls or 0

    contrast = _contrast(iteration, own)
    shown = sorted(own, key=interest, reverse=True)[:TRANSCRIPTS_PER_CASE]
    if contrast:  # It holds two transcripts already.
        shown = [run for run in shown if run.id in noted]
    entry = {
        "prompt": case.prompt,
        "failed_assertions": _failed_assertions(grades),
        "weakest_rubric_sections": _weakest_sections(grades),
        "author_feedback": list(feedback),
        "transcripts": [{"ended": run.record.status, "steps": _steps(iteration.folder_of(run))} for run in shown],
    }
    return entry | {"contrast": contrast} if contrast else entry


def _failed_assertions(grades: Sequence[Grade]) -> list[dict[str, str]]:
    """List the assertions that failed, the most frequent first, each with the evidence of its last failure."""
    graded = Counter(grade.text for grade in grades)
    failures = [grade for grade in grades if not grade.passed]
    why = {grade.text: grade.evidence for grade in failures}
    return [
        {"assertion": text, "failed": f"{count} of {graded[text]} runs", "evidence": wording.clip(why[text], 500)}
        for text, count in Counter(grade.text for grade in failures).most_common()
    ]


def _weakest_sections(grades: Sequence[Grade]) -> dict[str, int]:
    """Return the mean scores of the three rubric sections that scored lowest."""
    sections = defaultdict(list)
    for grade in grades:
        for name, score in (grade.sections or {}).items():
            sections[name].append(score)
    weakest = sorted((round(fmean(scores)), name) for name, scores in sections.items())[:3]
    return {name: score for score, name in weakest}


def _contrast(iteration: Iteration, runs: Sequence[StoredRun]) -> dict[str, list[str]] | None:
    """Set the best run beside the worst, if their grades differ.

    With one skill and prompt, the steps hold the cause.
    """
    graded = sorted((run for run in runs if all_marks(run)), key=lambda run: rate(all_marks(run)) or 0)
    if not graded:
        return None
    bad = all_marks(graded[0])
    good = all_marks(graded[-1])
    gained = [text for text, passed in good.items() if passed and bad.get(text) is False]
    if not gained:
        return None
    return {
        "only_the_good_run_passed": gained,
        "good_run": _steps(iteration.folder_of(graded[-1])),
        "bad_run": _steps(iteration.folder_of(graded[0])),
    }


def _steps(folder: RunFolder) -> list[str]:
    steps = []
    for event in in_standard_form(without_hooks(folder.events())):
        if isinstance(event, ToolCall):
            steps.append(wording.clip(f"{event.name} {json.dumps(event.input, ensure_ascii=False)}", 300))
        elif isinstance(event, ToolResult) and event.is_error:
            steps.append(f"error: {wording.clip(event.output, 300)}")
        elif isinstance(event, Answer):
            steps.append(f"answer: {wording.clip(event.text, 2000)}")
    extra = len(steps) - _STEPS_SHOWN
    if extra > 0:
        steps[_STEPS_SHOWN // 2 : -_STEPS_SHOWN // 2] = [f"[{extra} more steps]"]
    return steps


class _ScriptFamily(NamedTuple):
    """Scripts that share at least half of their words with the first of them."""

    example: str
    words: set[str]
    writers: set[str]
    """The ids of the runs that wrote one."""

    def admits(self, words: set[str]) -> bool:
        return 2 * len(words & self.words) >= len(words | self.words)


def _rewritten_scripts(iteration: Iteration, runs: Sequence[StoredRun]) -> list[dict[str, Any]]:
    """Describe the three scripts that were written, in some form, in most runs. One run alone does not count."""
    families: list[_ScriptFamily] = []
    for run in runs:
        for script in _scripts(iteration.folder_of(run)):
            words = set(re.findall(r"\w+", script))
            if len(words) < _SHORTEST_SCRIPT_WORDS:
                continue
            family = next((known for known in families if known.admits(words)), None)
            if family:
                family.writers.add(run.id)
            else:
                families.append(_ScriptFamily(script, words, {run.id}))
    repeated = [family for family in families if len(family.writers) > 1]
    repeated.sort(key=lambda family: -len(family.writers))
    return [
        {"written_in": f"{len(family.writers)} of {len(runs)} runs", "example": family.example[:_SCRIPT_CHARS]}
        for family in repeated[:3]
    ]


def _scripts(folder: RunFolder) -> Iterator[str]:
    """Yield the scripts that a run left among its outputs, wrote and then deleted, or typed into the shell."""
    for name, path in folder.outputs().items():
        if _is_script(name):
            yield path.read_text(encoding="utf-8", errors="replace")
    for event in without_hooks(folder.events()):
        if not isinstance(event, ToolCall):
            continue
        for action in actions_of(event):
            if isinstance(action, WriteFile) and _is_script(action.path):
                yield action.content
            elif isinstance(action, Shell) and _holds_a_script(action.command):
                yield action.command


def _holds_a_script(text: str) -> bool:
    """Whether a shell command has a here-document, or gives code to an interpreter, as `python -c` does."""
    for command in read_commands(text, inline_scripts=True):
        if any(redirection.operator.startswith("<<") for redirection in command.redirections):
            return True
        for program, option in pairwise(command.words):
            if option.text in ("-c", "-e") and _INTERPRETER.fullmatch(program.text):
                return True
    return False


def _is_script(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _SCRIPT_SUFFIXES
