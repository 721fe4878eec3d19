"""Which files the `path` of a check means."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from skill_evals_runner.job import RUN_DIR


def relative(pattern: str) -> str:
    return pattern.replace("\\", "/").removeprefix(f"{RUN_DIR}/").removeprefix("./").rstrip("/")


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The names that a path or glob means. A folder means the files in it, and a bare name may be at any depth."""
    pattern = relative(pattern)
    if pattern in names:
        return [pattern]
    parts = pattern.removeprefix("/").split("/")
    anchored = parts if "/" in pattern else ["**", *parts]
    return [name for name in names if _fits(anchored, name.split("/"))]


def matching_outputs(pattern: str, names: Collection[str]) -> list[str]:
    """Suites often name an output by where it is stored, not by where the agent put it."""
    top, _, below = relative(pattern).partition("/")
    return matching(pattern, names) or (matching_outputs(below, names) if top == "outputs" and below else [])


def _fits(pattern: Sequence[str], path: Sequence[str]) -> bool:
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(path) and (path[at] == part or fnmatchcase(path[at], part))}
        if not reached:
            return False
    return True
