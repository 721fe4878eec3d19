"""Whether a script's result may be due to what the record of a run lacks, as far as the script's text tells."""

import re

from skill_evals.checks.base import Submission
from skill_evals_runner.events import Gap

_SEARCHES_A_FOLDER = re.compile(
    r"\b(grep\s+(-\w+\s+)*-\w*[rR]|rg\s|find\s|r?glob\b|walk\b|iterdir|listdir|readdir)|OUTPUTS\W{0,3}/\*"
)


def lost_to_script(source: str, passed: bool, submission: Submission, turn: int | None) -> str | None:
    """Why a script with this source may not have seen what it looks for, if it may not."""
    gaps = [event.reason for event in submission.gaps(turn) if _is_of_calls(event)]
    files = submission.lost_files
    if gaps and "SKILL_LIFT_TRANSCRIPT" in source:
        return gaps[0]
    if "SKILL_LIFT_OUTPUTS" not in source:
        return None
    may_have_missed_any = passed and _SEARCHES_A_FOLDER.search(source)
    for name, why in files.items():
        if may_have_missed_any or re.search(rf"(?<![\w.-]){re.escape(name.rpartition('/')[2])}(?![\w.-])", source):
            return f"{name} {why}."
    return None


def _is_of_calls(gap: Gap) -> bool:
    return gap.of in ("calls", "input", "results")
