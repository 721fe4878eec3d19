"""`suggest`, `ablate` and `bisect`, for a terminal."""

import shlex
import textwrap

from tabulate import tabulate

from skill_evals.analysis import wording
from skill_evals.analysis.ablation import NEGLIGIBLE, Ablation, SectionWorth
from skill_evals.analysis.bisection import Bisection
from skill_evals.records import Version
from skill_evals.store.suggestions import Suggestion, Suggestions, Trial

_FLOOR = " That leaves a section nothing to lose, so mend the skill or its cases first."


def suggestions(found: Suggestions) -> str:
    blocks = [
        f"{found.skill}: {wording.count(len(found.suggestions), 'suggestion')} by {found.model}, from {found.iteration}"
    ]
    blocks += map(_suggestion, found.suggestions)
    blocks += ["\n".join(f"Dropped: {wording.clip(reason, 300)}." for reason in found.dropped)] if found.dropped else []
    if found.suggestions:
        blocks.append("These are a model's proposals. Measure one with --try N, and make it with --apply N.")
    return "\n\n".join(blocks)


def _suggestion(each: Suggestion) -> str:
    lines = [f"Diagnosis: {each.diagnosis}", f"Rationale: {each.rationale}"]
    if trial := each.trial:
        lines.append(f"Tried: {_tried(trial)}")
    body = "\n".join([*(textwrap.fill(line, 100) for line in lines), "", each.diff])
    return f"{each.number}. {wording.clip(each.title)}{' (applied)' * each.applied}\n{textwrap.indent(body, '   ')}"


def _tried(trial: Trial) -> str:
    limits = ", not fully measured" * (not trial.complete) + ", on some cases only" * (not trial.every_case)
    return f"{trial.verdict}, {wording.signed(trial.lift)} points{limits} ({trial.folder})"


def applied(each: Suggestion, skill: str) -> str:
    trial, done = each.trial, f"Applied suggestion {each.number}."
    if trial and trial.verdict == "worse":
        return f"{done} Warning: when it was tried, it was {_tried(trial)}."
    if trial and trial.verdict == "better" and trial.whole:
        return done
    return f"{done} Its gain is unproven. To measure it: skill-lift run {shlex.quote(skill)} --baseline previous"


def ablation(found: Ablation) -> str:
    headers = (
        "Section",
        "Tokens",
        "Adds",
        "At most",
        "Per 1,000 tokens",
        "Verdict",
        *["Measured"] * (not found.complete),
    )
    rows = [
        (
            wording.clip(section.title, 40),
            f"~{section.tokens:,}",
            wording.signed(section.loss),
            wording.signed(section.loss_at_most),
            wording.number(section.points_per_1000_tokens),
            _worth(section),
            f"{wording.count(section.cases, 'case')}, {wording.count(section.runs, 'run')} or more"
            * bool(section.cases),
        )[: len(headers)]
        for section in found.sections
    ]
    floored = any(section.worth == "nothing to lose" for section in found.sections)
    basis = "over" if found.complete else "from part of"
    size = f"{wording.count(found.cases, 'case')} and {wording.count(found.runs, 'run')}"
    return "\n\n".join(
        [
            f"{found.skill}: what each section adds to the pass rate, in points, {basis} {size}",
            f"The whole skill passes {wording.percent(found.pass_rate)}." + (_FLOOR if floored else ""),
            tabulate(rows, headers, disable_numparse=True),
            f"Dead weight means that any loss is shown to be at most {wording.points(NEGLIGIBLE)} on these cases. "
            "Remove one section at a time:\ntwo that say the same thing each look needless.",
        ]
    )


def _worth(section: SectionWorth) -> str:
    if section.worth in ("earns its place", "does harm"):
        return f"{section.worth} ({wording.p_value(section.p_value)})"
    return section.worth + (f" (try --runs {section.runs_needed})" if section.runs_needed else "")


def bisection(found: Bisection) -> str:
    case = wording.quote(found.case or "")
    untested = wording.some([commit[:10] for commit in found.untested])
    or_earlier = untested and f", or a commit just before it in which the skill cannot be read ({untested}),"
    if found.stopped:
        headline = "The search is unfinished, so it names no commit."
    elif not found.first_bad or not found.last_good:
        doubt = f" {case} looked worse, but fresh runs did not confirm that." if found.case else ""
        headline = f"No case is shown to be worse in the bad version than in the good one.{doubt}"
    elif found.result == "found":
        headline = (
            f"{_version(found.first_bad)}{or_earlier} broke {case} ({wording.p_value(found.p_value)} on fresh runs)."
        )
    else:
        headline = (
            f"The search for what broke {case} ended on {_version(found.first_bad)}, but fresh runs could not tell it "
            f"from the version before ({wording.p_value(found.p_value)}). The fall may be gradual; try more --runs."
        )
    blocks = [f"{found.skill}: {headline}"]
    if found.steps:
        blocks.append("\n".join(["Assertions that fell:", *(f"- {wording.clip(text)}" for text in found.assertions)]))
        rows = [(_version(step.version), str(step.runs), wording.percent(step.pass_rate)) for step in found.steps]
        blocks.append(
            tabulate(rows, (f"Tested, of {found.versions} versions", "Runs", "Passed"), disable_numparse=True)
        )
    return "\n\n".join([*blocks, *filter(None, [found.diff])])


def _version(version: Version) -> str:
    return f"{version.commit[:10]} {wording.quote(version.label, 60)}" if version.commit else "the uncommitted changes"
