"""The text of an Office file, as the paragraphs and tables that it came from."""

import re
from collections.abc import Iterator
from itertools import groupby

from skill_evals.report.blocks import Table

ROWS = 100
COLUMNS = 40
_CELL = re.compile(r"(?:^| \| )([A-Z]{1,3})(\d+): ", re.MULTILINE)


def parts_of(text: str) -> list[str | Table]:
    """Split a document's text into paragraphs and tables. Adjacent lines with the same number of cells are a table."""
    parts: list[str | Table] = []
    if text.startswith("[Sheet] "):
        for sheet in re.split(r"^\[Sheet\] ", text, flags=re.MULTILINE)[1:]:
            parts += _sheet(sheet)
        return parts
    for separators, group in groupby(filter(str.strip, text.split("\n")), lambda line: line.count(" | ")):
        lines = list(group)
        if separators and len(lines) > 1:
            header, *rows = (line.split(" | ") for line in lines)
            parts.append(Table(header, rows))
        else:
            parts += lines
    return parts


def _sheet(text: str) -> Iterator[str | Table]:
    title, _, body = text.partition("\n")
    pieces = _CELL.split(body)[1:]
    cells = {}
    for start in range(0, len(pieces), 3):
        column, row, value = pieces[start : start + 3]
        cells[column, row] = value.strip()
    columns = sorted({column for column, _ in cells}, key=lambda column: (len(column), column))
    rows = list(dict.fromkeys(row for _, row in cells))
    cut = f", as far as {ROWS} rows and {COLUMNS} columns" if len(rows) > ROWS or len(columns) > COLUMNS else ""
    yield f"Sheet {title}{cut}"
    if cells:
        shown = columns[:COLUMNS]
        yield Table(["", *shown], [[row, *(cells.get((column, row), "") for column in shown)] for row in rows[:ROWS]])
