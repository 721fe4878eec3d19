"""Which files the `path` of a check means."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from skill_evals_runner.job import RUN_DIR


def relative(pattern: str) -> str:
    """The path from the run folder, with forward slashes."""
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
    """As `matching`, but a leading `outputs/` is optional. Suites often name an output by where it is stored."""
    if found := matching(pattern, names):
        return found
    top, _, below = relative(pattern).partition("/")
    if top == "outputs" and below:
        return matching_outputs(below, names)
    return []


def _fits(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Whether the pattern's parts match the start of the path. `reached` holds how far into it they may have got."""
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(path) and (path[at] == part or fnmatchcase(path[at], part))}
        if not reached:
            return False
    return True
