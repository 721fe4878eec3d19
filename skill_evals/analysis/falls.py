"""What exactly fell in a result that is broken. Those are the things that must pass again for the break to end."""

from collections.abc import Sequence
from dataclasses import dataclass

from skill_evals import wording
from skill_evals.analysis.cases import Count
from skill_evals.analysis.gate.case_pairs import CasePair, Flip, case_pairs, lost_outright
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.rule import Evidence
from skill_evals.analysis.gate.trigger_change import TriggerChange
from skill_evals.analysis.pairing import Pairing
from skill_evals.analysis.scores import CaseRuns, tally
from skill_evals.analysis.triggers import Triggers
from skill_evals.analysis.verdict import Verdict
from skill_evals.records import Results

Item = tuple[str | None, str]
"""An assertion, by its case's key and its name; or a query, which has no case, by its text."""


@dataclass(frozen=True)
class ModelFall:
    """How a later model of a matrix did beside the first."""

    sentence: str | None = None
    """How it did significantly worse, if it did."""
    lost_cases: tuple[str, ...] = ()
    """Those with an assertion that always passed on the first model, and never on this one."""
    items: Sequence[Item] = ()


def from_first_model(results: Results, first: Results | None) -> ModelFall:
    """Compare with the first model's results. Without those, what was found when the matrix ran still stands."""
    if first is None:
        return ModelFall(results.manifest.fall, results.manifest.lost_cases)
    pairing = Pairing.of(first, results)
    lost = lost_outright([flip for pair in pairing.marks for flip in _still_broken(pair)])
    if pairing.verdict.result != "worse":
        return ModelFall(lost_cases=lost)
    before, after = map(wording.percent, pairing.pass_rates)
    sentence = f"The pass rate fell from {before} on {_model(first)} to {after} on {_model(results)}."
    return ModelFall(sentence, lost, _behind_a_fall(pairing.marks))


def _still_broken(pair: CasePair) -> list[Flip]:
    """The assertions that turned to failing, without those that a fresh run passed.

    Under `--runs auto` a case may have one run, which may just be unlucky. So it takes a second failure.
    """
    fresh = tally(pair.case.fresh_new.all_marks)
    least_runs = 2 if pair.case.new.adaptive else 1
    broken = []
    for flip in pair.flips:
        later = fresh.get(flip.assertion, [])
        if flip.broken and not any(later) and flip.new.graded + len(later) >= least_runs:
            broken.append(flip)
    return broken


def reworded(results: Results, cases: Sequence[CaseRuns]) -> list[Item]:
    """What broke against the pin, was reworded and graded again, and still fails. The pin has no scores for it."""
    grades = {case.case.key: case.new.grades for case in cases}
    failing: list[Item] = []
    for key, name in results.manifest.reworded_falls:
        if Count.of([grade.passed for grade in grades.get(key, {}).get(name, ())]).mostly_failed:
            failing.append((key, name))
    return failing


def from_older(evidence: Evidence, verdict: Verdict, policy: Policy) -> list[Item]:
    """What is behind each significant fall from the old version or the pin, and each confirmed break."""
    items: list[Item] = []
    if change := evidence.regression:
        pairs = case_pairs(evidence.cases, policy, evidence.covered)
        if change.fell or (change.against == "old_version" and verdict.result == "worse"):
            items += _behind_a_fall(pairs)
        for confirmed in change.confirmed:
            fallen = _behind_a_fall([pair for pair in pairs if pair.case.case.key == confirmed.key])
            items += fallen or [(confirmed.key, name) for name in confirmed.assertions]
        if change.lazy and change.confirmed:  # It stopped at the first break, and has not cleared the other suspects.
            items += _behind_a_fall([pair for pair in pairs if pair.case.label in change.unchecked])
    for accuracy in evidence.trigger_changes:
        if accuracy.fell:
            items += _behind_a_fallen_accuracy(accuracy, evidence.triggers)
    return list(dict.fromkeys(items))


def _behind_a_fallen_accuracy(accuracy: TriggerChange, triggers: Triggers) -> list[Item]:
    """The queries that go wrong and did better before or, if that is not known, all that go wrong."""
    of_kind = [row for row in triggers.queries if row.should_trigger == accuracy.should_trigger]
    wrong = [row.query for row in of_kind if row.correct is False]
    worse = [text for text in wrong if text in accuracy.worse]
    return [(None, text) for text in worse or wrong]


def _behind_a_fall(pairs: Sequence[CasePair]) -> list[Item]:
    """The assertions that turned from passing to failing or, if none did, all that pass less often."""
    turned: list[Item] = []
    lower: list[Item] = []
    for pair in pairs:
        key = pair.case.case.key
        turned += [(key, flip.assertion) for flip in pair.flips if flip.broken]
        lower += [(key, name) for name in pair.fallen]
    return turned or lower


def _model(results: Results) -> str:
    return results.manifest.runner[1] or "the default model"
