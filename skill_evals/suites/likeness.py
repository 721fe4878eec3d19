"""Whether two skills are the same one, before and after a rename or a move."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

ALIKE = 0.6
"""The share of their words that two texts must have in common. Unrelated suites share their keys, about a quarter."""
_TELLING_WORDS = 30
_MOST_HOLDERS = 10
"""A word that more portraits have is too common to point to one of them."""

Key = TypeVar("Key")


@dataclass(frozen=True)
class Portrait:
    """What a skill is recognised by: its names, and the words of some of its texts, such as SKILL.md and its suite."""

    names: frozenset[str]
    words: tuple[frozenset[str], ...]
    """Of each text. Portraits that are compared have their texts in the same order."""

    @classmethod
    def of(cls, names: Iterable[str], texts: Iterable[str]) -> "Portrait":
        return cls(frozenset(names), tuple(frozenset(re.findall(r"\w+", text)) for text in texts))

    def likeness(self, other: "Portrait") -> float:
        """The share of common words in the text that changed least, plus 1 for a name in common. See `ALIKE`."""
        shares = [_share_in_common(own, theirs) for own, theirs in zip(self.words, other.words, strict=True)]
        if self.names & other.names:
            return 1 + max(shares)
        return max(shares)


class PortraitIndex(Generic[Key]):
    """Finds the portraits that are like a given one, without comparing it with each of hundreds."""

    def __init__(self, portraits: Mapping[Key, Portrait]) -> None:
        self._portraits = portraits
        self._by_name: dict[str, set[Key]] = defaultdict(set)
        self._by_word: dict[tuple[int, str], set[Key]] = defaultdict(set)
        for key, portrait in portraits.items():
            for name in portrait.names:
                self._by_name[name].add(key)
            for text, words in enumerate(portrait.words):
                for word in words:
                    self._by_word[text, word].add(key)

    def alike(self, portrait: Portrait) -> list[Key]:
        """Those that are alike enough to be the same skill. Only those with its name or a rare word of it are tried."""
        candidates: set[Key] = set()
        for name in portrait.names:
            candidates |= self._by_name.get(name, set())
        for text, words in enumerate(portrait.words):
            holders = [self._by_word[text, word] for word in sorted(words) if (text, word) in self._by_word]
            rare = [keys for keys in holders if len(keys) <= _MOST_HOLDERS]
            candidates.update(*sorted(rare, key=len)[:_TELLING_WORDS])
        return [key for key in candidates if self._portraits[key].likeness(portrait) >= ALIKE]


def _share_in_common(first: frozenset[str], second: frozenset[str]) -> float:
    common = len(first & second)
    return common / (len(first) + len(second) - common) if common else 0.0
