"""The text of an Office file, as the paragraphs and tables that it came from."""

import re
from collections.abc import Iterator
from itertools import groupby

from skill_evals.report.blocks import Table

ROWS, COLUMNS = 100, 40
_CELL = re.compile(r"(?:^| \| )([A-Z]{1,3})(\d+): ", re.MULTILINE)


def parts_of(text: str) -> list[str | Table]:
    if text.startswith("[Sheet] "):
        return [part for sheet in re.split(r"^\[Sheet\] ", text, flags=re.MULTILINE)[1:] for part in _sheet(sheet)]
    parts: list[str | Table] = []
    for columns, lines in groupby(filter(str.strip, text.split("\n")), lambda line: line.count(" | ")):
        rows = [line.split(" | ") for line in lines]
        parts += [Table(rows[0], rows[1:])] if columns and len(rows) > 1 else map(" | ".join, rows)
    return parts


def _sheet(text: str) -> Iterator[str | Table]:
    title, _, body = text.partition("\n")
    pieces = _CELL.split(body)[1:]
    cells = {(column, row): value.strip() for column, row, value in zip(*[iter(pieces)] * 3, strict=False)}
    columns = sorted({column for column, _ in cells}, key=lambda column: (len(column), column))
    rows = list(dict.fromkeys(row for _, row in cells))
    cut = f", as far as {ROWS} rows and {COLUMNS} columns" if len(rows) > ROWS or len(columns) > COLUMNS else ""
    yield f"Sheet {title}{cut}"
    if cells:
        shown = columns[:COLUMNS]
        yield Table(["", *shown], [[row, *(cells.get((column, row), "") for column in shown)] for row in rows[:ROWS]])
