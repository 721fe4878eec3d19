"""The parts of a skill that can be taken out: the sections of its body, its reference files and its scripts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from skill_evals.analysis.size import tokens_in
from skill_evals.suites.cutting import Heading, MarkdownFile, supporting_files, without_lines
from skill_evals.suites.paths import SKILL_FILE
from skill_evals_runner.job import Bundle

LARGE = 300
"""A section of more tokens than this is split at its subheadings."""


@dataclass(frozen=True)
class SkillSection:
    """The text under one heading, or one file."""

    title: str
    tokens: int
    without: Bundle
    """The skill with this part taken out."""
    arm: str
    is_file: bool = False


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
        text = MarkdownFile.main_of(skill)
        self._lines = text.lines
        self._body_start = text.body_start
        self._headings = text.headings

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
                without = without_lines(self._skill, {SKILL_FILE: range(span.start, span.end)})
                yield SkillSection(title, tokens, without, arm)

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

    def _headings_within(self, start: int, end: int) -> list[Heading]:
        return [heading for heading in self._headings if start <= heading.start < end]

    def _text(self, span: _Span) -> str:
        return "".join(self._lines[span.start : span.end]).strip()


def files_of(skill: Bundle) -> list[SkillSection]:
    """List the skill's supporting files. Its mention of a file stays."""
    sections = []
    for number, file in enumerate(supporting_files(skill), 1):
        others = tuple(other for other in skill.files if other.path != file.path)
        without = skill.model_copy(update={"files": others})
        tokens = _tokens(file.content.decode("utf-8", "replace"))
        sections.append(SkillSection(file.path, tokens, without, f"without-file-{number}", is_file=True))
    return sections


def _tokens(text: str) -> int:
    return max(1, tokens_in(text))
