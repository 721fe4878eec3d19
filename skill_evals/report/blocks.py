"""A report before it has a format. A sentence may have `code`. All else is plain, and each format escapes it."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from skill_evals import wording

_QUOTED_OR_CODE = re.compile(r"“[^”]*”|(?<![^\s(])`(?P<code>[^`|\s](?:[^`|]*[^`|\s])?)`(?=[\s,;)]|[.:](?:\s|$)|$)")


@dataclass(frozen=True)
class Piece:
    """A stretch of a line."""

    text: str
    anchor: str | None = None
    """Where it leads, within an iteration's page."""
    is_code: bool = False

    def leads_into(self, cases: Collection[str]) -> bool:
        """Whether it is a link that works in a page which holds the cases with these anchors."""
        if self.anchor is None:
            return False
        return not self.anchor.startswith("#case/") or "/".join(self.anchor.split("/")[:2]) in cases


class Linked(str):
    """A line that is already in pieces, so that no more markup is looked for. In a terminal it is just its text."""

    pieces: Sequence[Piece]

    @classmethod
    def of(cls, pieces: Sequence[Piece]) -> "Linked":
        line = cls("".join(piece.text for piece in pieces))
        line.pieces = pieces
        return line


def shortened(line: str, limit: int = 600) -> str:
    """The line, fit to show and no longer than the limit. It keeps its pieces unless it had to be changed."""
    clipped = wording.clip(line, limit)
    if isinstance(line, Linked):
        return line if clipped == line else Linked.of([Piece(clipped)])
    return clipped


def case_anchor(key: str, run: int | None = None) -> str:
    """Where a case is in an iteration's page, or one of its runs."""
    anchor = f"#case/{quote(key, safe='')}"
    return anchor if run is None else f"{anchor}/{run}"


def pieces(sentence: str) -> Sequence[Piece]:
    """Divide one of our sentences into text and the code that it has in backticks.

    What it quotes comes from a user or an agent, and so stays text.
    """
    if isinstance(sentence, Linked):
        return sentence.pieces
    found = []
    done = 0
    for match in _QUOTED_OR_CODE.finditer(sentence):
        if match["code"]:
            found += [Piece(sentence[done : match.start()]), Piece(match["code"], is_code=True)]
            done = match.end()
    return [*found, Piece(sentence[done:])]


@dataclass(frozen=True)
class Table:
    """Rows of text under their headers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    """The most telling first, since a long table may be cut."""


@dataclass(frozen=True)
class Bullets:
    """A list, and the line that introduces it."""

    lead: str
    items: Sequence[str]


@dataclass(frozen=True)
class Diff:
    """A unified diff."""

    text: str


@dataclass(frozen=True)
class CommandLine:
    """A command line to paste, which is never cut or wrapped."""

    text: str


Block = str | Table | Bullets | Diff | CommandLine


@dataclass(frozen=True)
class Section:
    """Blocks under one title."""

    title: str
    blocks: Sequence[Block]
    folded: bool = False
    """Detail that a reader opens on demand."""


@dataclass(frozen=True)
class Page:
    """A whole report: its headline, its first screen and its sections."""

    title: str
    headline: str
    opening: Sequence[Block]
    sections: Sequence[Section]
    caveats: Sequence[Block] = ()
    """What must be read before the headline."""
    closing: Sequence[Block] = ()
    """The next step, which comes last."""


def filled(blocks: Iterable[Block | None]) -> list[Block]:
    """Return the blocks that have something to show."""
    return [block for block in blocks if block is not None and _has_content(block)]


def _has_content(block: Block) -> bool:
    if isinstance(block, Table):
        return bool(block.rows)
    if isinstance(block, Bullets):
        return bool(block.items)
    return bool(block)


def section(title: str, blocks: Iterable[Block | None], *, folded: bool = False) -> list[Section]:
    """Return a list of one section, or of none if it would be empty."""
    kept = filled(blocks)
    return [Section(title, kept, folded)] if kept else []


def table(headers: Sequence[str | None], rows: Iterable[Sequence[str]]) -> Table:
    """Make a table, leaving out each column whose header is None."""
    kept = [index for index, header in enumerate(headers) if header is not None]
    return Table([header for header in headers if header is not None], [[row[i] for i in kept] for row in rows])
