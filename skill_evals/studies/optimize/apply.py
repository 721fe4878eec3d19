"""`optimize --apply`: writing a search's winner to SKILL.md."""

from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.store import files
from skill_evals.studies.optimize import report
from skill_evals.studies.optimize.analysis import Search
from skill_evals.suites import replace_description
from skill_evals.suites.paths import shown


def apply_winner(search: Search, snapshot: Path, skill: Path) -> tuple[Search, str]:
    """Write the winner to SKILL.md unless it does harm. Returns the search as it then stands, and what was done."""
    if search.taken:
        return search, "Not applied: it takes held-out queries from a neighbour."
    if not search.winner:
        return search, "Nothing to apply: the original stays."
    if search.verdict and search.verdict.result == "worse":
        return search, "Not applied: the winner is worse on the held-out queries."
    target = (skill / "SKILL.md").resolve()
    tested = (snapshot / "SKILL.md").read_bytes()
    edited = replace_description(tested, search.winner)
    if target.read_bytes() not in (tested, edited):
        advice = "Undo that and use --resume --apply, or copy the winner from the report."
        raise InputError(f"Not applied: {shown(target)} has changed since the search began. {advice}")
    files.write(target, edited, keep_mode=True)
    return search.model_copy(update={"applied": True}), report.applied(search, target)
