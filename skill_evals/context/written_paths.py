"""The words of a text that may be paths, with how each is written. Nothing here knows which files there are."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

Start = Literal["root", "variable", "none"]

WORD = re.compile(r"[\w./@+%-]+")
_ROOT = re.compile(r"""CLAUDE_PLUGIN_ROOT(?::?[-?][^}\n]{0,200}(?=\}))?\}?["']?""")
_VARIABLE = re.compile(r"""\$\{[^{}\n]{0,200}\}["']?|\$\w+["']?""")
_AT_ROOT = "\0"
_AT_VARIABLE = "\1"
_WORD_IN_PLACE = re.compile(rf"(?<![\w./@+%-])(?:(?<=(.))|)({WORD.pattern})(?=(.?))")
_PLACEHOLDERS = {*"*?{<[", _AT_VARIABLE}
_QUOTES = {*"\"'`"}
_BACKSLASH = re.compile(r"\\+(?=[\w.])")
_IMPORT = re.compile(r"(?:\b(?:from|import)|\s-m) +([\w.]+)")
_ROOT_ALONE = re.compile(rf"{_AT_ROOT}(?![/\\]{{0,2}}[\w.@+%-]*\w|/\.\./)")
_SEARCH_OF_ROOT = re.compile(r"""(?:\b(?:cd|find|grep|rg|ls)|PATH=|--(?:directory|project|prefix))[^\n|;&]{0,80}$""")
_LISTING = re.compile(r"\b(?:readdir|listdir|scandir|iterdir|r?glob|walk)(?:Sync)?\(")
_LONGEST_PATH = 400


@dataclass(frozen=True, slots=True)
class WrittenPath:
    """A word that may be a path."""

    path: str
    start: Start = "none"
    """What it follows: the plugin's root, another variable, or nothing."""
    is_marked: bool = True
    """It has a slash, or code quotes or imports it. Any other word is too common to mean a folder."""


@lru_cache(maxsize=2048)
def written_paths(text: str, *, is_code: bool) -> frozenset[WrittenPath]:
    """Every path that a text may mean. One that ends in a placeholder or a glob stands for its folder."""
    text = _ROOT.sub(_AT_ROOT, text).replace("${" + _AT_ROOT, _AT_ROOT).replace("$" + _AT_ROOT, _AT_ROOT)
    text = _VARIABLE.sub(_AT_VARIABLE, text)
    pieces = set(text.split())
    # A backslash may part two folders on Windows, or end a path as in `\n`.
    pieces |= {_BACKSLASH.sub("/", piece) for piece in pieces if "\\" in piece}
    if not is_code:
        pieces = {piece for piece in pieces if "/" in piece or "." in piece[:-1]}
    paths = set(_words("\n".join(pieces), is_code))
    if is_code:
        paths.update(WrittenPath(_as_path(module)) for module in _IMPORT.findall(text))
        if _LISTING.search(text):
            paths.add(WrittenPath("."))
    for found in _ROOT_ALONE.finditer(text):
        # Most scripts only keep the root in a variable, and name their files from that.
        line = text[max(0, found.start() - 100) : found.start()]
        if not is_code or _SEARCH_OF_ROOT.search(line):
            paths.add(WrittenPath(".", "root"))
    return frozenset(paths)


def _words(text: str, is_code: bool) -> Iterator[WrittenPath]:
    for before, word, after in set(_WORD_IN_PLACE.findall(text)):
        if len(word) > _LONGEST_PATH:
            continue
        start: Start = "none"
        if before == _AT_ROOT:
            start = "root"
        elif word.startswith("/") and (before == _AT_VARIABLE or (is_code and before in {*_QUOTES, ")", "}"})):
            start = "variable"
        is_marked = "/" in word or (is_code and before in _QUOTES and after in _QUOTES)
        path = re.sub(r"(?<=\w)\.+$", "", unquote(word)).strip("/").removeprefix("@")
        if after in _PLACEHOLDERS and "/" in word:
            folder = posixpath.dirname(word).strip("/")
            if folder not in ("", ".") or before in (_AT_ROOT, _AT_VARIABLE):
                yield WrittenPath(posixpath.normpath(folder), start)
        if path.strip("./"):
            yield WrittenPath(posixpath.normpath(path), start, is_marked)


def _as_path(module: str) -> str:
    """Where a Python module lies, without its suffix. It is `.` for the script's own package."""
    return module.strip(".").replace(".", "/") or "."
