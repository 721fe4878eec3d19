"""What changed between two versions of a skill."""

import difflib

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
