"""Comparing texts by their words, in any script."""

import unicodedata
from collections.abc import Iterable, Sequence

import regex

from skill_evals.analysis.grouping import grouped

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = regex.compile(_UNSPACED)
_WORD = regex.compile(rf"{_UNSPACED}|[\w--{_UNSPACED}]+", regex.V1)
_WORD_OR_SIGN = regex.compile(rf"{_WORD.pattern}|[\p{{Sm}}\p{{Sc}}\p{{So}}#%&]", regex.V1)

Words = tuple[str, ...]


def words(text: str) -> Words:
    """Split a text into words, without their case. In a script without spaces, each character is one."""
    return tuple(map(_folded, _WORD.findall(text))) or (text,)


def identity(text: str) -> Words:
    """Return a key that is equal for two copies of a query. Case and punctuation do not count, but C++ is not C#."""
    return tuple(map(_folded, _WORD_OR_SIGN.findall(text))) or (text,)


def per_word(parts: Sequence[str]) -> int:
    """Return how many of these parts say about as much as an English word."""
    return 2 if 2 * sum(bool(_LETTER.match(part)) for part in parts) > len(parts) else 1


def spaced(parts: Sequence[str]) -> str:
    """Join words with a space around each, so that `in` finds only whole ones."""
    return f" {' '.join(parts)} "


def phrases_of(parts: Sequence[str], size: int) -> list[str]:
    """Return each run of `size` words in a row, spaced."""
    return [spaced(parts[start : start + size]) for start in range(len(parts) - size + 1)]


def censored(text: str, hidden: Iterable[str]) -> str:
    """Blank out any of the `hidden` requests, which a skill may give as examples.

    One or two words are vocabulary, and stay.
    """
    return blanked(text, (parts for parts in map(words, hidden) if len(parts) > 2 * per_word(parts)))


def blanked(text: str, phrases: Iterable[Words]) -> str:
    """Put an ellipsis in place of each occurrence of these phrases."""
    by_first = grouped(phrases, lambda phrase: phrase[0])
    found = list(_WORD.finditer(text))
    parts = tuple(_folded(match[0]) for match in found)
    kept = []
    end = 0
    for place, part in enumerate(parts):
        for phrase in by_first.get(part, ()):
            if parts[place : place + len(phrase)] == phrase:
                kept.append(text[end : found[place].start()])
                end = max(end, found[place + len(phrase) - 1].end())
    return "…".join([*kept, text[end:]])


def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()
