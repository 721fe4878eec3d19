"""Reading the `*** Begin Patch` text with which several agents change files."""

import re
from dataclasses import dataclass, field

from skill_evals_runner.calls.actions import Action, DeleteFile, EditFile, WriteFile

_HEADER = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")


@dataclass
class _FilePatch:
    """What a patch says about one file."""

    verb: str
    path: str
    moved_to: str | None = None
    hunks: list[list[str]] = field(default_factory=lambda: [[]])


def patch_actions(patch: str) -> list[Action]:
    """What a patch does, file by file. A move deletes one file and writes another. Other text gives no actions."""
    actions: list[Action] = []
    for file in _files(patch):
        if file.verb == "Add File":
            added = [line[1:] + "\n" for hunk in file.hunks for line in hunk if line.startswith("+")]
            actions.append(WriteFile(path=file.path, content="".join(added)))
        elif file.verb == "Delete File":
            actions.append(DeleteFile(path=file.path))
        else:
            actions += _updates(file)
    return actions


def _files(patch: str) -> list[_FilePatch]:
    files: list[_FilePatch] = []
    for line in patch.replace("\r\n", "\n").rstrip("\n").split("\n"):
        header = _HEADER.match(line)
        if header and header[1] != "Move to":
            files.append(_FilePatch(header[1], header[2].strip()))
        elif not files:
            continue
        elif header:
            files[-1].moved_to = header[2].strip()
        elif line.startswith("@@"):
            files[-1].hunks.append([])
        elif line[:1] in ("", " ", "+", "-"):
            files[-1].hunks[-1].append(line)
    return files


def _updates(file: _FilePatch) -> list[Action]:
    actions: list[Action] = []
    if file.moved_to:
        actions += [DeleteFile(path=file.path), WriteFile(path=file.moved_to)]
    for hunk in filter(None, file.hunks):
        old = "\n".join(line[1:] for line in hunk if not line.startswith("+"))
        new = "\n".join(line[1:] for line in hunk if not line.startswith("-"))
        actions.append(EditFile(path=file.moved_to or file.path, old=old, new=new))
    return actions or [EditFile(path=file.path)]
