"""The tests of a suspect against a pin whose version cannot be run: the new version runs alone, two runs at a time.

Its fresh runs are set against the pinned scores by the permutation test. Those scores also helped to pick the suspect,
so the p-value is multiplied by a penalty for the cases that could have been picked.
"""

from collections.abc import Sequence

from skill_evals.analysis import scores, stats
from skill_evals.analysis.gate.confirmation import HALF_LEVEL, MOST_LOST, Decision, Suspect, fell_far

MOST_RUNS_ALONE = 30
_AT_ONCE = 2
_LAZY_LOOKS = {12: 0.2, MOST_RUNS_ALONE: 0.8}
"""The numbers of runs at which the lazy gate tests, each with its share of the level."""
_RUNS_FOR_A_DOUBT = 12
_WATCHED_PER_FAILURE = 4


def against_pinned_scores(suspect: Suspect, cases: int) -> Decision | None:
    """The test of a suspect that was picked by its fall from the pin. None if it could never come out.

    Lucky pinned scores both nominate a case and then count against it, so it is on all the assertions and not on those
    that fell.
    """
    runs = runs_alone(suspect, cases)
    if runs is None:
        return None
    return _at_looks(suspect, suspect.assertions, {runs: stored_penalty(cases)}, is_patient=False)


def on_failed_assertions(suspect: Suspect, failed: Sequence[str], failed_in_suite: int) -> Decision | None:
    """The lazy gate's test, on the assertions that its first runs `failed`. None if it could never come out.

    Its share of the level is its share of all that were `failed_in_suite`. The new runs alone chose those assertions,
    so a lucky pin has no say.
    """
    of_the_level = len(failed) / failed_in_suite
    penalties = {runs: 1 / (share * of_the_level) for runs, share in _LAZY_LOOKS.items()}
    return _at_looks(suspect, failed, penalties, is_patient=True)


def _at_looks(
    suspect: Suspect, assertions: Sequence[str], penalties: dict[int, float], *, is_patient: bool
) -> Decision | None:
    """Test at each number of graded runs in `penalties`, and stop early once the last test can no longer come out."""
    old = scores.rates(suspect.old, assertions)
    new: list[float] = []
    read = 0
    most = max(penalties)

    def p_value(fresh: Sequence[float], look: int = most) -> float:
        return min(1.0, stats.permutation_p([(fresh, old)], "less") * penalties[look])

    def out_of_reach() -> bool:
        return p_value([*new, *[0.0] * (most - len(new))]) > HALF_LEVEL

    if out_of_reach():
        return None
    for marks in suspect.new_in_order:
        read += 1
        new += scores.rates([marks], assertions)
        ahead = _rest_of_batch(read, most - len(new))
        if len(new) in penalties and p_value(new, len(new)) <= HALF_LEVEL:
            return Decision("confirmed", read, new, old, p_value(new, len(new)), ahead)
        if out_of_reach() and not (is_patient and _is_early_doubt(suspect, read)):
            return Decision("not_confirmed", read, new, old, p_value(new), ahead)
    return Decision("not_measured", _wanted(read, len(new), most), new, old, p_value(new))


def until_it_passes(suspect: Suspect, pinned_failures: int) -> Decision:
    """For a pin with too few runs for any test: run the new version until each fallen assertion has passed.

    If one never does, the outcome stays `not_measured`. The more failures the whole pin holds, the likelier it is that
    a pinned pass was luck, and so the more runs it takes to say that.
    """
    most = min(MOST_RUNS_ALONE, _WATCHED_PER_FAILURE * (pinned_failures + 1))
    old = scores.rates(suspect.old, suspect.fallen)
    failing = set(suspect.fallen)
    new: list[float] = []
    read = 0
    for marks in suspect.new_in_order:
        read += 1
        new += scores.rates([marks], suspect.fallen)
        failing -= {name for name, passed in marks.items() if passed}
        if len(new) == most:
            return Decision("not_measured" if failing else "not_confirmed", read, new, old, 1.0)
        if not failing and not _is_early_doubt(suspect, read):
            return Decision("not_confirmed", read, new, old, 1.0, _rest_of_batch(read, most - len(new)))
    return Decision("not_measured", _wanted(read, len(new), most), new, old, 1.0)


def runs_alone(suspect: Suspect, cases: int) -> int | None:
    """How many runs `against_pinned_scores` needs, or None if no number of them could confirm a break.

    It starts at twice the usual number, since the old version's share goes to the new one.
    """
    level = HALF_LEVEL / stored_penalty(cases)
    options = range(2 * suspect.fixed_runs, MOST_RUNS_ALONE + 1)
    return next((runs for runs in options if stats.smallest_p([(runs, len(suspect.old))], "less") <= level), None)


def stored_penalty(cases: int) -> float:
    """What a p-value against pinned scores is multiplied by, since any case may have been pinned on lucky ones."""
    return max(1, cases / 2)


def _is_early_doubt(suspect: Suspect, read: int) -> bool:
    """Whether an assertion is far below the pinned scores, on too few fresh runs to leave it at that."""
    if read >= _RUNS_FOR_A_DOUBT:
        return False
    new, _ = suspect.fresh_marks(read)
    return bool(fell_far(suspect.fallen, new, suspect.old))


def _wanted(read: int, graded: int, most: int) -> int:
    """How many runs the new version should have by now, if those that were read have not settled its test."""
    if read - graded >= MOST_LOST:
        return read + _rest_of_batch(read, most - graded)
    return read + 1 + _rest_of_batch(read + 1, most - graded - 1)


def _rest_of_batch(read: int, still_useful: int) -> int:
    """How many more runs start together with this one. Batches have fixed places, so no order of finishing matters."""
    return min(-read % _AT_ONCE, still_useful)
