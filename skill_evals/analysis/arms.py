"""An arm in a sentence. Its stored name is for folders and for JSON."""

from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL

_PHRASES = {WITH_SKILL: "with the skill", WITHOUT_SKILL: "without the skill", OLD_SKILL: "on the old version"}


def in_arm(arm: str) -> str:
    """The words that follow "3 runs". An arm of a study's own goes by its name."""
    return _PHRASES.get(arm, f"in {arm}")
