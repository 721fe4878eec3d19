"""What changed between two versions of a skill."""

import difflib
import re

from skill_evals_runner.job import Bundle


def _contents(skill: Bundle) -> dict[str, bytes]:
    """By each file's path from the skill's folder."""
    contents = {file.path: file.content for file in skill.files}
    if around := skill.surroundings:
        contents |= {file.path: file.content for file in around.linked}
        for plugin in around.plugins:
            root = "" if around.place == "." else "../" * len(around.place.split("/"))
            root += "" if plugin is around.plugins[0] else f"../{plugin.name}/"
            contents |= {root + file.path: file.content for file in plugin.files}
    return contents


def diff(old: Bundle, new: Bundle) -> str:
    before, after = _contents(old), _contents(new)
    lines: list[str] = []
    for path in sorted(before.keys() | after.keys(), key=lambda path: (path != "SKILL.md", path)):
        sides = before.get(path, b""), after.get(path, b"")
        if sides[0] == sides[1]:
            continue
        if any(b"\0" in side or len(side) > 2**19 for side in sides):
            lines.append(f"{path} differs (binary or large)")
        else:
            was, is_now = (side.decode("utf-8", "replace").splitlines() for side in sides)
            lines += difflib.unified_diff(was, is_now, f"old/{path}", f"new/{path}", lineterm="")
    return "\n".join(lines)


def patch(old: Bundle, new: Bundle) -> bytes:
    """The edits and the new files, exact enough for `patch -p1` or `git apply` in the skill's folder."""
    before, lines = {file.path: file.content for file in old.files}, list[bytes]()
    for file in new.files:
        source = f"old/{file.path}" if file.path in before else "/dev/null"
        was, is_now = (re.findall(rb"[^\n]*\n|[^\n]+", side) for side in (before.get(file.path, b""), file.content))
        left, right = (f"{name}\t" if " " in name else name for name in (source, f"new/{file.path}"))
        lines += difflib.diff_bytes(difflib.unified_diff, was, is_now, left.encode(), right.encode())
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
