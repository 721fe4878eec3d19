"""Taking lines out of a skill's Markdown. `ablate` cuts it into sections, and `audit` into rules."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from skill_evals.suites.bundles import with_text
from skill_evals.suites.paths import SKILL_FILE
from skill_evals_runner.job import Bundle, File

_FOLDERS = ("references/", "reference/", "scripts/")
_LICENCE = re.compile(r"(?:^|/)(?:(?i:licen[cs]e)(?:-[A-Z][\w.-]*)?|COPYING|NOTICE)(?:\.txt|\.md)?$")


class Heading(NamedTuple):
    """A heading, with the lines that it takes up."""

    start: int
    end: int
    tag: str
    title: str


@dataclass(frozen=True)
class MarkdownFile:
    """One file of a skill. Its lines are counted from 0, and from the top of the file."""

    file: File

    @classmethod
    def main_of(cls, skill: Bundle) -> "MarkdownFile":
        return cls(next(file for file in skill.files if file.path == SKILL_FILE))

    @cached_property
    def lines(self) -> list[str]:
        """With their ends. Only those that end a line in Markdown count, which a form feed does not."""
        return [line.decode("utf-8", "replace") for line in self.file.content.splitlines(keepends=True)]

    @cached_property
    def body_start(self) -> int:
        """The first line below the frontmatter."""
        fences = [number for number, line in enumerate(self.lines) if line.lstrip("\ufeff").rstrip() == "---"]
        has_frontmatter = len(fences) > 1 and not "".join(self.lines[: fences[0]]).strip("\ufeff \r\n")
        return fences[1] + 1 if has_frontmatter else 0

    @cached_property
    def tokens(self) -> list[Token]:
        """The parsed body. Blank lines stand in for the frontmatter, so that the tokens have the file's lines."""
        body = "".join(self.lines[self.body_start :]).removeprefix("\ufeff")
        return MarkdownIt().enable("table").parse("\n" * self.body_start + body)

    @cached_property
    def headings(self) -> list[Heading]:
        """Those of the body, apart from any inside a list or a quotation."""
        headings = []
        for opening, inline in pairwise(self.tokens):
            if opening.type == "heading_open" and opening.level == 0 and opening.map:
                start, end = opening.map
                headings.append(Heading(start, end, opening.tag, inline.content))
        return headings


def path_between(folder: str, path: str) -> str:
    """The way from a folder to a path. Both start from one place, and may lead above it."""
    depth = f"{folder}/{path}".count("..")
    start = "/" + "_/" * depth
    return posixpath.relpath(start + path, start + folder)


def staged_files(skill: Bundle) -> dict[str, File]:
    """The skill's files, those that it links to and those of its own plugin, by their paths from its folder."""
    files: dict[str, File] = {}
    if around := skill.surroundings:
        for plugin in around.plugins[:1]:
            files |= {path_between(around.place, file.path): file for file in plugin.files}
        files |= {file.path: file for file in around.linked}
    return files | {file.path: file for file in skill.files}


def without_lines(skill: Bundle, removed: Mapping[str, Collection[int]]) -> Bundle:
    """A copy of the skill without these lines of these `staged_files`. Every other byte stays."""

    def cut(files: Sequence[File], place: str = ".") -> tuple[File, ...]:
        return tuple(_without(file, removed.get(path_between(place, file.path), ())) for file in files)

    around = skill.surroundings
    if around:
        own = [plugin.model_copy(update={"files": cut(plugin.files, around.place)}) for plugin in around.plugins[:1]]
        around = around.model_copy(update={"linked": cut(around.linked), "plugins": (*own, *around.plugins[1:])})
    edited = skill.model_copy(update={"files": cut(skill.files), "surroundings": around})
    return with_text(edited, MarkdownFile.main_of(edited).file.content)


def _without(file: File, removed: Collection[int]) -> File:
    if not removed:
        return file
    lines = enumerate(file.content.splitlines(keepends=True))
    return file.model_copy(update={"content": b"".join(line for number, line in lines if number not in removed)})


def is_licence(path: str) -> bool:
    return bool(_LICENCE.search(path))


def supporting_files(skill: Bundle) -> list[File]:
    """The text files in the usual folders, and those that the skill names, by their paths.

    One that git ignores is left out, since a report is made from the snapshot, which lacks it.
    """
    texts = [file for file in skill.files if not file.ignored and b"\0" not in file.content]
    prose = "\n".join(file.content.decode("utf-8", "replace") for file in texts if file.path.endswith(".md"))
    found = []
    for file in sorted(texts, key=lambda file: file.path):
        if file.path == SKILL_FILE or not file.content.strip() or is_licence(file.path):
            continue
        if file.path.startswith(_FOLDERS) or file.path in prose:
            found.append(file)
    return found
