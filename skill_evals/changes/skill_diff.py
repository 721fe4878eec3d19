"""What changed between two versions of a skill."""

import difflib
import re

from skill_evals_runner.job import Bundle, File

_LARGEST_SHOWN = 2**19
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def _files(skill: Bundle) -> dict[str, File]:
    """Every staged file, by its path from the skill's folder."""
    files = {file.path: file for file in skill.files}
    if around := skill.surroundings:
        files |= {file.path: file for file in around.linked}
        up_to_plugin = "" if around.place == "." else "../" * len(around.place.split("/"))
        for plugin in around.plugins:
            is_own = plugin is around.plugins[0]
            root = up_to_plugin if is_own else f"{up_to_plugin}../{plugin.name}/"
            files |= {root + file.path: file for file in plugin.files}
    return files


def diff(old: Bundle, new: Bundle) -> str:
    """A unified diff for people to read, of the skill and all that is staged with it. SKILL.md comes first."""
    before = _files(old)
    after = _files(new)
    absent = File(path="", content=b"")
    lines: list[str] = []
    for path in sorted(before.keys() | after.keys(), key=lambda path: (path != "SKILL.md", path)):
        was = before.get(path, absent)
        is_now = after.get(path, absent)
        if was.content == is_now.content:
            continue
        if was.ignored or is_now.ignored:
            lines.append(f"{path} differs (kept out of git, so not shown)")
        elif _is_readable(was.content) and _is_readable(is_now.content):
            sides = _lines(was.content), _lines(is_now.content)
            lines += difflib.unified_diff(*sides, f"old/{path}", f"new/{path}", lineterm="")
        else:
            lines.append(f"{path} differs (binary or large)")
    return "\n".join(lines)


def patch(old: Bundle, new: Bundle) -> bytes:
    """The edits and the new files, exact enough for `patch -p1` or `git apply` in the skill's folder."""
    before = {file.path: file.content for file in old.files}
    lines: list[bytes] = []
    for file in new.files:
        source = f"old/{file.path}" if file.path in before else "/dev/null"
        was = _LINE.findall(before.get(file.path, b""))
        is_now = _LINE.findall(file.content)
        lines += difflib.diff_bytes(difflib.unified_diff, was, is_now, _header(source), _header(f"new/{file.path}"))
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _is_readable(content: bytes) -> bool:
    return b"\0" not in content and len(content) <= _LARGEST_SHOWN


def _lines(content: bytes) -> list[str]:
    return content.decode("utf-8", "replace").splitlines()


def _header(name: str) -> bytes:
    """A file's name in a patch, where one that holds a space must end in a tab."""
    return (f"{name}\t" if " " in name else name).encode()
