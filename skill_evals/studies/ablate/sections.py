"""A skill's body, cut at its headings."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

from skill_evals.suites import with_text
from skill_evals.suites.bundles import skill_text
from skill_evals_runner.job import Bundle

_CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class Section:
    """The text under one heading."""

    title: str
    tokens: int
    without: Bundle
    """The skill with this section taken out."""


def sections_of(skill: Bundle) -> list[Section]:
    """At the highest level of heading that repeats. Text before the first is a section too; a lone title is not."""
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", skill_text(skill))
    first = _body_start(lines)
    headings = [
        (first + opening.map[0], first + opening.map[1], opening.tag, inline.content)
        for opening, inline in pairwise(MarkdownIt().parse("".join(lines[first:])))
        if opening.type == "heading_open" and opening.level == 0 and opening.map
    ]
    counts = Counter(tag for _, _, tag, _ in headings)
    level = min((tag for tag in counts if counts[tag] > 1), default=max(counts, default="h1"))
    # A higher heading stays, as it also heads the sections below it. The text straight under it can go.
    cuts = [(first, first, "(opening)")]
    cuts += [(start, start if tag == level else end, title) for start, end, tag, title in headings if tag <= level]
    sections = []
    for (_, start, title), (end, _, _) in pairwise([*cuts, (len(lines), 0, "")]):
        if text := "".join(lines[start:end]).strip():
            rest = "".join(lines[:start] + lines[end:]).encode()
            sections.append(Section(title, max(1, len(text) // _CHARS_PER_TOKEN), with_text(skill, rest)))
    return sections


def _body_start(lines: list[str]) -> int:
    fences = [number for number, line in enumerate(lines) if line.lstrip("\ufeff").rstrip() == "---"]
    has_frontmatter = len(fences) > 1 and not "".join(lines[: fences[0]]).strip("\ufeff \r\n")
    return fences[1] + 1 if has_frontmatter else 0
