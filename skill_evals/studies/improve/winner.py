"""The version that won a search, and what has become of it."""

from collections import Counter
from typing import Literal

from skill_evals.studies.improve.analysis import Improvement
from skill_evals.studies.suggest.edits import edited
from skill_evals_runner.job import Bundle

WinnerState = Literal["open", "applied", "reverted", "edited"]


def winner_of(result: Improvement, tested: Bundle) -> Bundle:
    """The skill that the search began with, with each kept edit made."""
    winner = tested
    for edit in result.kept_edits:
        winner = edited(winner, edit)
    return winner


def winner_state(result: Improvement, tested: Bundle, today: Bundle) -> WinnerState:
    """Say whether the skill has the winner's edits today, however they were made or undone.

    It goes by the lines that they changed, so an edit elsewhere in the skill changes nothing.
    """
    before = _lines(tested)
    after = _lines(winner_of(result, tested))
    now = _lines(today)
    changed = [line for line in before | after if before[line] != after[line]]
    if not changed:  # The edits only moved lines.
        return _by_whole_files(result, tested, today)
    if all(now[line] == after[line] for line in changed):
        return "applied"
    if not result.applied:
        return "open"
    # A revert may leave a new file behind, which nothing mentions any more.
    paths = {file.path for file in tested.files}
    is_as_before = all(now[line] == before[line] for line in changed if line[0] in paths)
    return "reverted" if is_as_before else "edited"


def _by_whole_files(result: Improvement, tested: Bundle, today: Bundle) -> WinnerState:
    now = _contents(today)
    if _contents(winner_of(result, tested)) <= now:
        return "applied"
    if not result.applied:
        return "open"
    return "reverted" if _contents(tested) <= now else "edited"


def _contents(skill: Bundle) -> set[tuple[str, bytes]]:
    return {(file.path, file.content) for file in skill.files}


def _lines(skill: Bundle) -> Counter[tuple[str, bytes]]:
    """How often each file has each line that is not blank."""
    return Counter((file.path, line) for file in skill.files for line in file.content.splitlines() if line.strip())
