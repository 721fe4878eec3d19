"""What changed between two versions of a skill."""

import difflib

from skill_evals_runner.job import Bundle


def diff(old: Bundle, new: Bundle) -> str:
    before, after = ({file.path: file.content for file in version.files} for version in (old, new))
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
