"""A user's regular expression, bounded so that neither compiling it nor running it can hang."""

import math
import re
from collections.abc import Iterator
from typing import Annotated

from skill_evals.checks.base import CannotGrade, validated_by
from skill_evals.errors import InputError
from skill_evals.wording import brief

PATTERN_SECONDS = 5
MAX_REPEATS = 1_000_000
_REPEAT = re.compile(r"(\)?)\{(\d{1,12})(?:,\d*)?\}")


def validate_pattern(key: str, pattern: str) -> None:
    """Raises `InputError` for a pattern that is not valid, or that would take too long to compile."""
    import regex

    if "\b" in pattern:
        raise InputError(rf"the {key} holds a backspace character; in JSON, write a word boundary as \\b")
    # Compiling writes counted repeats out, and those of a group multiply those inside it.
    counts = [(bool(group), max(1, int(count))) for group, count in _REPEAT.findall(pattern)]
    inner = max((count for group, count in counts if not group), default=1)
    if inner * math.prod(count for group, count in counts if group) > MAX_REPEATS:
        raise InputError(f"the counts in {brief(pattern)} multiply to more than {MAX_REPEATS:,}, the limit")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise InputError(f"{brief(pattern)} is not a valid regular expression: {error}") from error


Pattern = Annotated[str, validated_by(validate_pattern)]


def search(pattern: str, text: str, ignore_case: bool = False) -> str | None:
    """The first match of a user's pattern."""
    return next(matches(pattern, text, ignore_case), None)


def matches(pattern: str, text: str, ignore_case: bool = False) -> Iterator[str]:
    """Each match of a user's pattern. The engine is `regex`, which has a deadline and lets other threads run."""
    import regex

    flags = regex.MULTILINE
    if ignore_case:
        flags |= regex.IGNORECASE
    try:
        for match in regex.finditer(pattern, text, flags, concurrent=True, timeout=PATTERN_SECONDS):
            yield match[0]
    except TimeoutError as error:
        raise CannotGrade(f"The pattern did not finish in {PATTERN_SECONDS} seconds. Simplify it.") from error
    except (regex.error, RecursionError, MemoryError, OverflowError, ValueError, KeyError) as error:
        raise CannotGrade(f"The pattern cannot be used: {error}") from error
