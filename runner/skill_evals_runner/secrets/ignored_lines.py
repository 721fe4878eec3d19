"""Finds the lines of git-ignored files in a text, whatever a tool has put before each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from skill_evals_runner.secrets.forms import SecretSpan
from skill_evals_runner.secrets.ignored_files import BOILERPLATE, TAIL, IgnoredFile

_LINE_END = re.compile(rb"[\r\n]|\\[rn]|\Z")
_SHORTEST_PASSAGE = 80


class LineFinder:
    """Finds the lines of ignored files: each that is telling, and the others where they form a passage."""

    def __init__(self, files: Sequence[IgnoredFile]) -> None:
        self._files = [file for file in files if file.private_lines]
        self._lines: set[bytes] = set().union(*(file.private_lines for file in self._files))
        self._tails = {line[-TAIL:] for line in self._lines}

    @cached_property
    def _lengths(self) -> dict[bytes, list[int]]:
        """Of the lines with each tail. It is slow to make, and of no use until a text has such a tail."""
        lengths = defaultdict(list)
        for tail, length in {(line[-TAIL:], len(line)) for line in self._lines}:
            lengths[tail].append(length)
        return lengths

    def file_of(self, line: bytes) -> IgnoredFile | None:
        return next((file for file in self._files if line in file.private_lines), None)

    def spans(self, text: bytes) -> Iterator[SecretSpan]:
        if not self._files:
            return
        passage: list[SecretSpan] = []
        line_start = 0
        for line_end in _LINE_END.finditer(text):
            line = text[line_start : line_end.start()].rstrip()
            if span := self._line_ending_at(text, line_start + len(line)):
                passage.append(span)
            elif passage and not _is_filler(line):
                yield from self._worth_hiding(passage)
                passage = []
            line_start = line_end.end()
        yield from self._worth_hiding(passage)

    def _line_ending_at(self, text: bytes, end: int) -> SecretSpan | None:
        tail = text[max(0, end - TAIL) : end]
        if tail not in self._tails:
            return None
        for length in sorted(self._lengths[tail], reverse=True):
            if length <= end and text[end - length : end] in self._lines:
                return SecretSpan(end - length, end, text[end - length : end])
        return None

    def _worth_hiding(self, passage: list[SecretSpan]) -> list[SecretSpan]:
        is_long = sum(len(span.form) for span in passage if not BOILERPLATE.fullmatch(span.form)) >= _SHORTEST_PASSAGE
        return passage if is_long or any(self._gives_away(span.form) for span in passage) else []

    def _gives_away(self, line: bytes) -> bool:
        return any(line in file.private_lines and file.gives_away(line) for file in self._files)


def _is_filler(line: bytes) -> bool:
    """Whether a line is too short to be looked up, and so does not end a passage."""
    return len(line.strip(b"0123456789 \t")) < TAIL
