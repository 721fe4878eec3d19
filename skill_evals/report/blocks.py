"""A report before it has a format. All of its text is plain, and each format escapes it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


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
