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
    return [name for name in names if _reached(anchored, name.split("/"))]


def matching_outputs(pattern: str, names: Collection[str]) -> list[str]:
    """As `matching`, but a leading `outputs/` is optional. Suites often name an output by where it is stored."""
    if found := matching(pattern, names):
        return found
    top, _, below = relative(pattern).partition("/")
    if top == "outputs" and below:
        return matching_outputs(below, names)
    return []


def fits_whole(glob: str, name: str) -> bool:
    """Whether a glob matches all of a file's path, from the top."""
    path = name.split("/")
    parts = glob.split("/")
    # A last `**` after a wildcard stands for what is in a folder, and so for one name at least.
    if parts[-1] == "**" and len(parts) > 1 and parts[-2].endswith("*"):
        parts.append("*")
    return len(path) in _reached(parts, path)


def _reached(pattern: Sequence[str], path: Sequence[str]) -> set[int]:
    """How far into the path the pattern's parts may have got. It is empty unless they match the path's start."""
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(path) and (path[at] == part or fnmatchcase(path[at], part))}
        if not reached:
            break
    return reached
