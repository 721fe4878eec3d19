"""The parts of a skill that can be taken out: the sections of its body, its reference files and its scripts."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from skill_evals.suites import with_text
from skill_evals.suites.bundles import skill_text
from skill_evals_runner.job import Bundle

_CHARS_PER_TOKEN = 4
LARGE = 300
"""A section of more tokens than this is split at its subheadings."""
_FOLDERS = ("references/", "reference/", "scripts/")
_LICENCE = re.compile(r"(?:^|/)(?:(?i:licen[cs]e)(?:-[A-Z][\w.-]*)?|COPYING|NOTICE)(?:\.txt|\.md)?$")


@dataclass(frozen=True)
class SkillSection:
    """The text under one heading, or one file."""

    title: str
    tokens: int
    without: Bundle
    """The skill with this part taken out."""
    arm: str
    is_file: bool = False


class _Heading(NamedTuple):
    start: int
    end: int
    """The lines of the heading itself."""
    tag: str
    title: str


def sections_of(skill: Bundle, *, split: bool = True) -> list[SkillSection]:
    """At the highest level of heading that repeats. Text before the first is a section too; a lone title is not."""
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", skill_text(skill))
    first = _body_start(lines)
    headings = [
        _Heading(first + opening.map[0], first + opening.map[1], opening.tag, inline.content)
        for opening, inline in pairwise(MarkdownIt().parse("".join(lines[first:])))
        if opening.type == "heading_open" and opening.level == 0 and opening.map
    ]

    def cut(start: int, end: int, level: str, prefix: str, arm: str) -> Iterator[SkillSection]:
        # A higher heading stays, as it also heads the sections below it. The text straight under it can go.
        inside = [each for each in headings if start <= each.start < end and each.tag <= level]
        cuts = [(start, start, "(opening)")]
        cuts += [(each.start, each.start if each.tag == level else each.end, each.title) for each in inside]
        spans = [(begin, stop, title) for (_, begin, title), (stop, _, _) in pairwise([*cuts, (end, 0, "")])]
        for number, (begin, stop, title) in enumerate((s for s in spans if "".join(lines[s[0] : s[1]]).strip()), 1):
            tokens, own = _tokens("".join(lines[begin:stop]).strip()), [h for h in headings if begin <= h.start < stop]
            below = [each.tag for each in own if each.tag > level]
            if split and tokens > LARGE and below:
                after = own[0].end if own[0].tag == level else begin
                yield from cut(after, stop, min(below), f"{prefix}{title} > ", f"{arm}{number}.")
            else:
                rest = "".join(lines[:begin] + lines[stop:]).encode()
                yield SkillSection(prefix + title, tokens, with_text(skill, rest), f"{arm}{number}")

    counts = Counter(heading.tag for heading in headings)
    level = min((tag for tag in counts if counts[tag] > 1), default=max(counts, default="h1"))
    return list(cut(first, len(lines), level, "", "without-"))


def files_of(skill: Bundle) -> list[SkillSection]:
    """The text files in the usual folders, and those that the skill names. Its mention of a file stays."""
    texts = {file.path: file.content.decode("utf-8", "replace") for file in skill.files if b"\0" not in file.content}
    prose = "\n".join(text for path, text in texts.items() if path.endswith(".md"))
    paths = [path for path in texts if path != "SKILL.md" and (path.startswith(_FOLDERS) or path in prose)]
    return [
        SkillSection(
            path,
            _tokens(texts[path]),
            skill.model_copy(update={"files": tuple(file for file in skill.files if file.path != path)}),
            f"without-file-{number}",
            is_file=True,
        )
        for number, path in enumerate(sorted(p for p in paths if texts[p].strip() and not _LICENCE.search(p)), 1)
    ]


def _tokens(text: str) -> int:
    return max(1, len(text) // _CHARS_PER_TOKEN)


def _body_start(lines: list[str]) -> int:
    fences = [number for number, line in enumerate(lines) if line.lstrip("\ufeff").rstrip() == "---"]
    has_frontmatter = len(fences) > 1 and not "".join(lines[: fences[0]]).strip("\ufeff \r\n")
    return fences[1] + 1 if has_frontmatter else 0
