"""Suggestions, for a terminal."""

import shlex
import textwrap

from skill_evals.analysis import wording
from skill_evals.studies.suggest.records import Suggestion, SuggestionResult, Suggestions


def summary(stored: Suggestions) -> str:
    number = wording.count(len(stored.suggestions), "suggestion")
    blocks = [f"{stored.skill}: {number} by {stored.model}, from {stored.iteration}"]
    blocks += map(_suggestion, stored.suggestions)
    if stored.dropped:
        blocks.append("\n".join(f"Dropped: {wording.clip(reason, 300)}." for reason in stored.dropped))
    if stored.suggestions:
        blocks.append("These are a model's proposals. Measure one with --try N, and make it with --apply N.")
    return "\n\n".join(blocks)


def _suggestion(suggestion: Suggestion) -> str:
    lines = [f"Diagnosis: {suggestion.diagnosis}", f"Rationale: {suggestion.rationale}"]
    if trial := suggestion.trial:
        lines.append(f"Tried: {_tried(trial)}")
    body = "\n".join([*(textwrap.fill(line, 100) for line in lines), "", suggestion.diff])
    title = wording.clip(suggestion.title) + " (applied)" * suggestion.applied
    return f"{suggestion.number}. {title}\n{textwrap.indent(body, '   ')}"


def _tried(trial: SuggestionResult) -> str:
    limits = ", not fully measured" * (not trial.complete) + ", on some cases only" * (not trial.every_case)
    return f"{trial.verdict}, {wording.signed(trial.lift)} points{limits} ({trial.folder})"


def applied(suggestion: Suggestion, skill: str) -> str:
    trial, done = suggestion.trial, f"Applied suggestion {suggestion.number}."
    if trial and trial.verdict == "worse":
        return f"{done} Warning: when it was tried, it was {_tried(trial)}."
    if trial and trial.verdict == "better" and trial.whole:
        return done
    return f"{done} Its gain is unproven. To measure it: skill-lift run {shlex.quote(skill)} --baseline previous"
