"""An arm in a sentence. Its stored name is for folders and for JSON."""

from collections.abc import Sequence

from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL
from skill_evals_runner.data import first_few

_PHRASES = {WITH_SKILL: "with the skill", WITHOUT_SKILL: "without the skill", OLD_SKILL: "on the old version"}


def in_arm(arm: str) -> str:
    """The words that follow "3 runs". An arm of a study's own goes by its name."""
    return _PHRASES.get(arm, f"in {arm}")


def in_arms(arms: Sequence[str]) -> str:
    """The same for several arms. A study's own are listed together, last."""
    phrases = [_PHRASES[arm] for arm in arms if arm in _PHRASES]
    own = [arm for arm in arms if arm not in _PHRASES]
    if own:
        phrases.append(f"in {first_few(own, 12)}")
    return " and ".join(phrases)
