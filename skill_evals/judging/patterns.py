"""Runs a user's regular expression, so that it cannot hang grading. The suite reader has bounded its compiling."""

from skill_evals.judging.rows import CannotTell

PATTERN_SECONDS = 5


def search(pattern: str, text: str, ignore_case: bool = False) -> str | None:
    """The first match of a user's pattern. Unlike `re`, this engine has a deadline and lets other threads run."""
    import regex as engine

    flags = engine.MULTILINE | (engine.IGNORECASE if ignore_case else 0)
    try:
        match = engine.search(pattern, text, flags, concurrent=True, timeout=PATTERN_SECONDS)
    except TimeoutError as error:
        raise CannotTell(f"The pattern did not finish in {PATTERN_SECONDS} seconds. Simplify it.") from error
    except (engine.error, RecursionError, MemoryError, OverflowError, ValueError, KeyError) as error:
        raise CannotTell(f"The pattern cannot be used: {error}") from error
    return match[0] if match else None
