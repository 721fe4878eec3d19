"""What becomes of a suggestion's trial, and of a search's winner, once the skill or the suggestions have moved on."""

from types import SimpleNamespace

import pytest

from skill_evals.records import now
from skill_evals.studies.improve.winner import winner_state
from skill_evals.studies.suggest.records import Edit, Suggestion, SuggestionResult, Suggestions
from skill_evals.suites import bundle
from tests.support.scripted_judge import edit

TRIAL = SuggestionResult(folder="trial-1", verdict="better", lift=0.5, interval=None, complete=True)


def suggestion(word, number=1, **rest):
    return Suggestion(**edit(word, "Brew.", f"Brew {word}."), number=number, diff="", **rest)


def round_of(*items, skill_hash="same"):
    about = dict.fromkeys(("skill", "iteration", "evidence_hash", "model"), "text")
    return Suggestions(**about, skill_hash=skill_hash, created_at=now(), suggestions=items)


def trials(items):
    return {item.title: item.trial for item in items}


@pytest.mark.parametrize(
    ("skill_hash", "current", "earlier"),
    [("same", TRIAL, {"mint": TRIAL}), ("edited", None, {"oolong": TRIAL, "mint": TRIAL})],
)
def test_a_trial_outlives_its_round_and_stays_with_its_own_edit(skill_hash, current, earlier):
    first = round_of(suggestion("oolong", trial=TRIAL), suggestion("mint", 2, trial=TRIAL), suggestion("chai", 3))

    second = round_of(suggestion("sencha"), suggestion("oolong", 2), skill_hash=skill_hash).following(first)

    assert trials(second.suggestions) == {"sencha": None, "oolong": current}
    assert trials(second.tried_earlier) == earlier
    assert trials(round_of().following(second).tried_earlier) == {"oolong": TRIAL, "mint": TRIAL}


def test_a_trial_that_ends_after_the_next_round_goes_to_no_other_edit():
    stored = round_of(suggestion("sencha")).with_changes(suggestion("oolong"), trial=TRIAL)
    assert (trials(stored.suggestions), trials(stored.tried_earlier)) == ({"sencha": None}, {"oolong": TRIAL})


@pytest.mark.parametrize(
    ("replacement", "today", "applied", "state"),
    [
        ("Boil.\nPour slowly.", "Boil.\nPour.", False, "open"),
        ("Boil.\nPour slowly.", "Boil.\nPour slowly.", False, "applied"),
        ("Boil.\nPour slowly.", "Boil.\nPour slowly.\nSip.", True, "applied"),
        ("Boil.\nPour slowly.", "Boil.\nPour.\nSip.", True, "reverted"),
        ("Boil.\nPour slowly.", "Boil.\nPour fast.", True, "edited"),
        ("Boil.", "Boil.\nPour.", True, "reverted"),
        ("Pour.\nBoil.", "Pour.\nBoil.", True, "applied"),
        ("Pour.\nBoil.", "Boil.\nPour.", True, "reverted"),
    ],
)
def test_a_winner_is_applied_only_while_the_skill_has_its_edits(project, replacement, today, applied, state):
    tested = bundle(project.skill(body="Boil.\nPour."))
    result = SimpleNamespace(kept_edits=[Edit(**edit("Pour", "Boil.\nPour.", replacement))], applied=applied)
    assert winner_state(result, tested, bundle(project.skill(body=today))) == state
