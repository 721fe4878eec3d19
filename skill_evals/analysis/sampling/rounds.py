"""Rounds of pairs, for a lift or a comparison. A round runs every case once in each arm.

The rounds end when there is a verdict, or when one has become unlikely by `--max-runs`. The test of each round is in
`analysis/sequential.py`, and holds whatever ends them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from skill_evals.analysis import looks, sequential, stats
from skill_evals.analysis.looks import ArmPair
from skill_evals.analysis.sampling.wants import Ended, Schedule, Want, first
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.verdict import verdict
from skill_evals.records import Manifest

_WORTH_A_ROUND = 1 / 8
"""The least chance of a verdict for which the rounds go on."""
_PROBABLY = 0.5


@dataclass(frozen=True)
class Extension:
    """Further rounds that could settle an unclear result."""

    rounds: int
    runs: int
    """Those rounds, in runs of both arms."""
    max_runs: int
    """With this `--max-runs`, `--reuse` takes the stored rounds and goes on after them."""
    is_probable: bool = True
    """Whether a verdict is more likely than not. Otherwise it is only likely enough for the rounds to go on."""


def rounds(manifest: Manifest, cases: Sequence[CaseRuns]) -> Schedule:
    """The rounds that the verdict needs so far."""
    limit = min(manifest.max_runs, sequential.LAST_ROUND)
    scored = [case for case in cases if case.case.scored]
    # No verdict waits for a case outside the lift, so it takes part only in the first rounds.
    usual = min(manifest.runs, limit)
    # Preferences matter most where the assertions tie, which is where the lift would end the rounds soonest.
    least = usual if manifest.option("pairwise") else 1
    if not scored:
        return Schedule(_wants(manifest, cases, least))
    opening = max(least, min(sequential.first_round(len(scored)), limit))
    others = [case for case in cases if not case.case.scored]

    needed, ended = _replay(scored, opening, limit)
    wants = _wants(manifest, scored, needed) + _wants(manifest, others, min(opening, usual))

    held_out = [case for case in scored if case.case.split == "held-out"]
    if ended == "settled" and held_out and _has_risen(scored, needed):
        wants += _wants(manifest, held_out, _rounds_of_held_out(held_out, needed, limit))
    return Schedule(wants, _as_it_stands(ended, cases))


def _as_it_stands(ended: Ended, cases: Sequence[CaseRuns]) -> Ended:
    """The end of the replay, made to agree with the verdict, which also weighs missing grades and surplus rounds.

    Missing grades buy no round. The result is incomplete until they are made up for, which is cheaper.
    """
    if ended == "stopped":
        return ended
    found = verdict(cases)
    if found.result != "inconclusive":
        return "settled"
    if found.reason == "missing_grades":
        return "stopped"
    return "futile" if ended == "settled" else ended


def _wants(manifest: Manifest, cases: Sequence[CaseRuns], runs: int) -> list[Want]:
    return [Want(case.case.key, arm, first(runs)) for case in cases for arm in manifest.arms]


def _replay(cases: Sequence[CaseRuns], opening: int, limit: int) -> tuple[int, Ended]:
    """How many rounds these cases need so far, and why no more. It is `stopped` while a round lacks runs."""
    pairs = looks.lift_pairs(cases)
    earlier: list[stats.Stratum] = []
    for number in range(opening, limit + 1):
        if not _is_made(pairs, number):
            return number, "stopped"
        strata = looks.scores_after(pairs, number)
        if strata == earlier:  # Errors left nothing of this round, and would spoil the next one too.
            return number, "stopped"
        if sequential.p_value({number: strata}) <= stats.LEVEL:
            return number, "settled"
        if number < limit and sequential.chance_of_verdict(strata, number, limit) < _WORTH_A_ROUND:
            return number, "futile"
        earlier = strata
    return limit, "limit"


def _is_made(pairs: Sequence[ArmPair], rounds: int) -> bool:
    """Whether every run of these rounds exists, if only as an error."""
    numbers = set(first(rounds))
    return all(numbers <= {run.record.number for run in arm.runs} for pair in pairs for arm in pair)


def _has_risen(cases: Sequence[CaseRuns], rounds: int) -> bool:
    return sum(stats.differences(looks.scores_after(looks.lift_pairs(cases), rounds))) > 0


def _rounds_of_held_out(held_out: Sequence[CaseRuns], settled_in: int, limit: int) -> int:
    """A gain is tested again on the held-out cases alone. They are fewer, so they may need further rounds."""
    opening = sequential.first_round(len(held_out))
    if opening > limit:
        return settled_in
    needed, _ = _replay(held_out, opening, limit)
    return max(needed, settled_in)


def rounds_to_settle(cases: Sequence[CaseRuns]) -> Extension | None:
    """The fewest further rounds that would more likely than not give a verdict, after a result of any design.

    Failing that, all the rounds that there can be, as a few noisy runs often make a real lift look small. None if the
    rounds would not go on even then, or if there is a verdict already.
    """
    if verdict(cases).reason not in ("within_noise", "too_small"):
        return None
    pairs = looks.lift_pairs(cases)
    done = min(arm.last_number for pair in pairs for arm in pair)
    opening = sequential.first_round(len(pairs))
    seen = {number: _scores_through(pairs, number) for number in first(done)}
    if not seen:
        return None

    def has_chance(limit: int, chance: float) -> bool:
        if sequential.chance_of_verdict(seen[done], done, limit) < chance:
            return False
        replayed = range(opening, done + 1)
        return all(sequential.chance_of_verdict(seen[number], number, limit) >= _WORTH_A_ROUND for number in replayed)

    def up_to(limit: int, *, is_probable: bool) -> Extension:
        return Extension(limit - done, 2 * len(pairs) * (limit - done), limit, is_probable)

    last = sequential.LAST_ROUND
    for limit in range(max(done + 1, opening), last + 1):
        if has_chance(limit, _PROBABLY):
            return up_to(limit, is_probable=True)
    if done < last and has_chance(last, _WORTH_A_ROUND):
        return up_to(last, is_probable=False)
    return None


def never_varied(cases: Sequence[CaseRuns]) -> bool:
    """Whether every case was repeated in both arms and scored the same each time, so that repeats add nothing."""
    arms = [arm.scores for pair in looks.lift_pairs(cases) for arm in pair]
    return all(len(scores) > 1 and len(set(scores)) == 1 for scores in arms)


def _scores_through(pairs: Sequence[ArmPair], rounds: int) -> list[stats.Stratum]:
    """The scores that a replay would see after so many rounds, even if they were made under `--runs N`."""
    strata = [(new.scores_through(rounds), old.scores_through(rounds)) for new, old in pairs]
    return [(new, old) for new, old in strata if new and old]
