"""Two writers of one note."""

import random

import pytest

from skill_evals.store.feedback import merged


@pytest.mark.parametrize(
    ("stored", "was", "text", "expected"),
    [
        ("theirs", "", "ours", "theirs\n\nours"),
        ("theirs", "", "t", "theirs\n\nt"),
        ("theirs\n\nou", "ou", "ours ", "theirs\n\nours "),
        ("ou\r\n\r\ntheirs", "ou", "ours", "ours\n\ntheirs"),
        ("Too short", "Too", "Too long", "Too short\n\nToo long"),
        ("ours\n\ntheirs", "ours", "", "theirs"),
        ("", "gone", "gone, and more", "gone, and more"),
        ("ours", "o", "ours", "ours"),
        ("ou", "o", "ours", "ours"),
    ],
)
def test_an_edit_is_made_in_what_is_stored_now(stored, was, text, expected):
    assert merged(stored, was, text) == expected


@pytest.mark.parametrize("seed", range(30))
def test_however_two_writers_take_turns_each_note_stands_once(seed):
    rng = random.Random(seed)
    wanted = ["First, name a temperature.\nThen a time.", "Be far more polite. Be brief."]
    typed = [0, 0]
    seen = ["", ""]
    stored = ""
    while writers := [writer for writer in (0, 1) if typed[writer] < len(wanted[writer])]:
        writer = rng.choice(writers)
        before = wanted[writer][: typed[writer]]
        typed[writer] += rng.randint(1, 5)
        after = wanted[writer][: typed[writer]]
        text = seen[writer].replace(before, after, 1) if before else after
        stored = merged(stored, seen[writer], text)
        seen[writer] = rng.choice([stored, text])  # A tab shows the other's words only when its writer pauses.

    assert sorted(paragraph.strip() for paragraph in stored.split("\n\n")) == sorted(wanted)
