"""Suggestions, for a terminal."""

import shlex
import textwrap
from collections.abc import Iterator

from skill_evals import wording
from skill_evals.studies.suggest.edits import standing
from skill_evals.studies.suggest.records import Suggestion, SuggestionResult, Suggestions
from skill_evals_runner.job import Bundle


def summary(stored: Suggestions, skill: Bundle) -> str:
    number = wording.count(len(stored.suggestions), "suggestion")
    blocks = [f"{stored.skill}: {number} by {stored.model}, from {stored.iteration}"]
    blocks += (_suggestion(item, standing(item, skill)) for item in stored.suggestions)
    if earlier := list(_measured_earlier(stored)):
        blocks.append("\n".join(earlier))
    if stored.dropped:
        blocks.append("\n".join(f"Dropped: {wording.clip(reason, 300)}." for reason in stored.dropped))
    if stored.suggestions:
        blocks.append("These are a model's proposals. Measure one with --try N, and make it with --apply N.")
    return "\n\n".join(blocks)


def _measured_earlier(stored: Suggestions) -> Iterator[str]:
    for done, items in (("Applied", stored.applied_earlier), ("Tried", stored.tried_earlier)):
        for item in items:
            if item.trial:
                yield f"{done} earlier, {wording.quote(item.title, 80)}: {_tried(item.trial)}."


def _suggestion(suggestion: Suggestion, state: str) -> str:
    lines = [f"Diagnosis: {suggestion.diagnosis}", f"Rationale: {suggestion.rationale}"]
    if trial := suggestion.trial:
        lines.append(f"Tried: {_tried(trial)}")
    body = "\n".join([*(textwrap.fill(line, 100) for line in lines), "", suggestion.diff])
    title = wording.clip(suggestion.title)
    if state != "open":
        title += f" ({state})"
    return f"{suggestion.number}. {title}\n{textwrap.indent(body, '   ')}"


def _tried(trial: SuggestionResult) -> str:
    found = trial.status.line.rstrip(".") if trial.status else f"{trial.verdict}, {wording.signed(trial.lift)} points"
    if not trial.complete:
        found += ", not fully measured"
    if not trial.every_case:
        found += ", on some cases only"
    return f"{found} ({trial.folder})"


def applied(suggestion: Suggestion, skill: str) -> str:
    """Say that a suggestion was applied, and warn unless a whole trial found it better."""
    trial = suggestion.trial
    done = f"Applied suggestion {suggestion.number}."
    if trial and (trial.verdict == "worse" or (trial.status and trial.status.state == "broken")):
        return f"{done} Warning: it did harm when it was tried. {_tried(trial)}."
    if trial and trial.verdict == "better" and trial.whole:
        return done
    return f"{done} Its gain is unproven. To measure it: skill-lift run {shlex.quote(skill)} --baseline previous"
