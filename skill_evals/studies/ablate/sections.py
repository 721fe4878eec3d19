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


class _Span(NamedTuple):
    """The lines that one section would take out."""

    start: int
    end: int
    title: str


def sections_of(skill: Bundle, *, split: bool = True) -> list[SkillSection]:
    """Divide the body at the highest level of heading that repeats. With `split`, divide large sections further.

    Text before the first such heading is a section too, but a lone title is not.
    """
    return _Outline(skill, split).sections()


class _Outline:
    """The lines of a SKILL.md, and the headings of its body."""

    def __init__(self, skill: Bundle, split: bool) -> None:
        self._skill = skill
        self._split = split
        self._lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", skill_text(skill))
        self._body_start = _body_start(self._lines)
        self._headings = _headings(self._lines, self._body_start)

    def sections(self) -> list[SkillSection]:
        counts = Counter(heading.tag for heading in self._headings)
        repeated = [tag for tag in counts if counts[tag] > 1]
        level = min(repeated) if repeated else max(counts, default="h1")
        return list(self._cut(self._body_start, len(self._lines), level, "", "without-"))

    def _cut(self, start: int, end: int, level: str, title_prefix: str, arm_prefix: str) -> Iterator[SkillSection]:
        """Yield the sections into which the headings of one level divide these lines."""
        for number, span in enumerate(self._spans(start, end, level), 1):
            title = title_prefix + span.title
            arm = f"{arm_prefix}{number}"
            tokens = _tokens(self._text(span))
            own = self._headings_within(span.start, span.end)
            lower_levels = [heading.tag for heading in own if heading.tag > level]
            if self._split and tokens > LARGE and lower_levels:
                below_heading = own[0].end if own[0].tag == level else span.start
                yield from self._cut(below_heading, span.end, min(lower_levels), f"{title} > ", f"{arm}.")
            else:
                rest = "".join(self._lines[: span.start] + self._lines[span.end :])
                yield SkillSection(title, tokens, with_text(self._skill, rest.encode()), arm)

    def _spans(self, start: int, end: int, level: str) -> list[_Span]:
        """Divide these lines at each heading of this level or a higher one, and leave out the blank parts."""
        spans = []
        title = "(opening)"
        for heading in self._headings_within(start, end):
            if heading.tag > level:
                continue
            spans.append(_Span(start, heading.start, title))
            # A higher heading stays, as it also heads the sections below it. The text straight under it can go.
            start = heading.start if heading.tag == level else heading.end
            title = heading.title
        spans.append(_Span(start, end, title))
        return [span for span in spans if self._text(span)]

    def _headings_within(self, start: int, end: int) -> list[_Heading]:
        return [heading for heading in self._headings if start <= heading.start < end]

    def _text(self, span: _Span) -> str:
        return "".join(self._lines[span.start : span.end]).strip()


def _headings(lines: list[str], body_start: int) -> list[_Heading]:
    """Find the body's headings, apart from those inside a list or a quotation."""
    headings = []
    for opening, inline in pairwise(MarkdownIt().parse("".join(lines[body_start:]))):
        if opening.type == "heading_open" and opening.level == 0 and opening.map:
            start, end = opening.map
            headings.append(_Heading(body_start + start, body_start + end, opening.tag, inline.content))
    return headings


def files_of(skill: Bundle) -> list[SkillSection]:
    """List the text files in the usual folders, and those that the skill names. Its mention of a file stays."""
    # The report is made from the snapshot, which has no file that git ignores.
    stored = [file for file in skill.files if not file.ignored]
    texts = {file.path: file.content.decode("utf-8", "replace") for file in stored if b"\0" not in file.content}
    prose = "\n".join(text for path, text in texts.items() if path.endswith(".md"))
    paths = [path for path in sorted(texts) if _is_worth_removing(path, texts[path], prose)]
    sections = []
    for number, path in enumerate(paths, 1):
        others = tuple(file for file in skill.files if file.path != path)
        without = skill.model_copy(update={"files": others})
        sections.append(SkillSection(path, _tokens(texts[path]), without, f"without-file-{number}", is_file=True))
    return sections


def _is_worth_removing(path: str, text: str, prose: str) -> bool:
    if path == "SKILL.md" or not text.strip() or _LICENCE.search(path):
        return False
    return path.startswith(_FOLDERS) or path in prose


def _tokens(text: str) -> int:
    return max(1, len(text) // _CHARS_PER_TOKEN)


def _body_start(lines: list[str]) -> int:
    fences = [number for number, line in enumerate(lines) if line.lstrip("\ufeff").rstrip() == "---"]
    has_frontmatter = len(fences) > 1 and not "".join(lines[: fences[0]]).strip("\ufeff \r\n")
    return fences[1] + 1 if has_frontmatter else 0
