"""A skill's iterations over time, with no files."""

from dataclasses import replace
from datetime import timedelta

from skill_evals.analysis.status.measurement import Measurement
from skill_evals.records import Dependencies, Unselected, Version
from tests.support.results import AT, confirm, results

PASSES = "1 1 1"
FAILS = "0 0 0"
CRASHES = "E E E"


def iteration(version, *new, old=None, branch="main", model=None, only=None, prompts="pqrs", **manifest):
    """One run of the cases, whose with-skill runs are `new`.

    `old` is the old version and its runs. Without it, the baseline is no skill, which fails everything.
    """
    old_version, *base = old or (None, *[FAILS] * len(new))
    cases = [(mine, theirs, {"prompt": prompt}) for mine, theirs, prompt in zip(new, base, prompts, strict=False)]
    found = results(
        *cases,
        baseline="old_skill" if old else "without_skill",
        version=Version(hash=version),
        old_version=old and Version(hash=old_version, label=branch),
        dependencies=Dependencies(staged={"skill": version}),
        settings={"model": model},
        **manifest,
    )
    for number, (mine, theirs, _) in enumerate(cases, 1):
        if old and (mine, theirs) == (FAILS, PASSES):
            confirm(found, str(number), "0 " * 8, "1 " * 8)
    return found if only is None else narrowed(found, str(only))


def narrowed(found, key):
    """As `--case` would have run it."""
    cases = found.manifest.cases
    left_out = Unselected(cases={case.key: case.name for case in cases if case.key != key})
    manifest = found.manifest.model_copy(update={"cases": [c for c in cases if c.key == key], "unselected": left_out})
    return replace(found, manifest=manifest, runs=[run for run in found.runs if run.record.case == key])


def history(*iterations):
    """Numbered, and an hour apart."""
    dated = []
    for number, found in enumerate(iterations, 1):
        manifest = found.manifest.model_copy(update={"created_at": AT + timedelta(hours=number)})
        dated.append(Measurement.of(replace(found, name=f"iteration-{number}", manifest=manifest)))
    return dated
