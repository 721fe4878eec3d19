"""Archives that are printed in base64, and hex dumps. A secret has no fixed spelling in those, so they are decoded."""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple

from skill_evals_runner.secrets.forms import LINE_WRAP

_ARCHIVE = rb"H4sI|UEsDB|Qlpo[M-O]|/Td6WFo|_Td6WFo"
"""How gzip, zip, bzip2 and xz begin in base64."""
_ZLIB = rb"e(?<![A-Za-mo-z0-9+/]e)(?:J[w-z]|N[o-r]|A[E-H]|F[4-7])"
"""This start is so short that it counts only at the start of a word, or after an escaped line break."""
_STARTS = tuple(map(re.compile, (*_ARCHIVE.split(b"|"), _ZLIB)))
_NEXT_ARCHIVE = re.compile(_ARCHIVE)
_LINE_OF_BASE64 = re.compile(rb"(?:[\w+/-]+|\\/)+")
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")

_DUMP_ROWS = (
    re.compile(rb"00[0-9a-f]{6}:((?: [0-9a-f]{2,4}\b){1,16})(?:  +[^\r\n]{1,16})?"),  # xxd
    re.compile(rb"00[0-9a-f]{4,6}((?: {1,2}[0-9a-f]{2}\b){1,16})(?: +[|>].{1,16}[|<])?"),  # hexdump -C, od -tx1
    re.compile(rb" (?<![^\n\t] )([0-9a-f]{2}(?: [0-9a-f]{2}){0,15})(?![^\r\n])"),  # od -An -tx1
)
_LONGEST_GAP = 24
"""Between two rows of one dump there is a line break, and perhaps the number that a tool gives the line."""


class EncodedBlock(NamedTuple):
    """A stretch of a text, and the bytes that it stands for."""

    start: int
    end: int
    decoded: bytes


def encoded_blocks(text: bytes) -> Iterator[EncodedBlock]:
    for pattern in _STARTS:
        end = 0
        while start := pattern.search(text, end):
            block = _base64_from(text, start.start())
            end = block.end
            yield block
    for row in _DUMP_ROWS:
        yield from _dumps(text, row)


def _base64_from(text: bytes, start: int) -> EncodedBlock:
    """The base64 that begins here, with the lines that it is wrapped over."""
    lines = []
    end = start
    at = start
    while line := _LINE_OF_BASE64.match(text, at):
        lines.append(line[0])
        end = line.end()
        wrap = LINE_WRAP.match(text, end)
        if not wrap or _NEXT_ARCHIVE.match(text, wrap.end()):
            break
        at = wrap.end()
    digits = b"".join(lines).translate(_STANDARD_ALPHABET, b"\\")
    if len(digits) % 4 == 1:  # It was cut short within a byte.
        digits = digits[:-1]
    return EncodedBlock(start, end, base64.b64decode(digits + b"=="))


def _dumps(text: bytes, row_pattern: re.Pattern[bytes]) -> Iterator[EncodedBlock]:
    rows: list[re.Match[bytes]] = []
    for row in row_pattern.finditer(text):
        if rows and row.start() - rows[-1].end() > _LONGEST_GAP:
            yield _dump_of(rows)
            rows = []
        rows.append(row)
    if rows:
        yield _dump_of(rows)


def _dump_of(rows: list[re.Match[bytes]]) -> EncodedBlock:
    pairs = re.findall(rb"[0-9a-f]{2}", b" ".join(row[1] for row in rows))
    return EncodedBlock(rows[0].start(), rows[-1].end(), bytes.fromhex(b"".join(pairs).decode()))
