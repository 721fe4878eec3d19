"""Runs a user's regular expression, so that it cannot hang grading."""

import re

from skill_evals.grading.rows import CannotTell

PATTERN_SECONDS = 5
MAX_UNROLLED = 100_000
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d{1,30})[\d,]*\}|.", re.DOTALL)


def search(pattern: str, text: str, ignore_case: bool = False) -> str | None:
    """The first match of a user's pattern. Unlike `re`, this engine has a deadline and lets other threads run."""
    import regex as engine

    if _unrolled(pattern) > MAX_UNROLLED:
        raise CannotTell(f"The pattern demands more than {MAX_UNROLLED:,} repeats. Simplify it.")
    flags = engine.MULTILINE | (engine.IGNORECASE if ignore_case else 0)
    try:
        match = engine.search(pattern, text, flags, concurrent=True, timeout=PATTERN_SECONDS)
    except TimeoutError as error:
        raise CannotTell(f"The pattern did not finish in {PATTERN_SECONDS} seconds. Simplify it.") from error
    except (engine.error, RecursionError, MemoryError, OverflowError, ValueError, KeyError) as error:
        raise CannotTell(f"The pattern cannot be used: {error}") from error
    return match[0] if match else None


def _unrolled(pattern: str) -> int:
    """The engine compiles x{n} into n copies of x, and no deadline covers that."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
        elif token[1]:
            groups[-1] += last * max(int(token[1]) - 1, 0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)
