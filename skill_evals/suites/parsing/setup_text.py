"""Tells a `setup` that is a shell command from one that describes the starting state in words.

Only the text decides, never the programs that are installed, so a suite means the same on every machine.
"""

import re
from enum import Enum, auto

_CAPITALISED_PROGRAM = re.compile(r"(Rscript|R CMD|Xvfb|Xvnc|Xorg|Xephyr)\s")
_CAPITALISED_WORD = r"[A-Z][a-z]*(['’-][a-z]+)*[,:]?"
_WORD_THAT_IS_NO_PROGRAM = r"(a|an|the|this|there|no)"
_OPENS_LIKE_A_SENTENCE = re.compile(rf"""({_CAPITALISED_WORD}|{_WORD_THAT_IS_NO_PROGRAM}) [\w`"']""")
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|(?<!\w)'[^']*'""")
_SHELL_SYNTAX = re.compile(r"&&|\s[|<>]|\s--?[A-Za-z]|\$[A-Za-z_{(]|\s\.\.?/")
_ENGLISH = re.compile(r"(?<!\S)(a|an|the|is|are|has|have|with|that|and|of|in|to)(?!\S)", re.IGNORECASE)


class SetupKind(Enum):
    """What the text under `setup` is."""

    COMMAND = auto()
    PROSE = auto()
    UNCLEAR = auto()
    """It opens like a sentence and goes on like a command. To run it or to drop it would both be guesses."""


def kind_of_setup(setup: str) -> SetupKind:
    """Whether the text is a command or prose. Programs are nearly always named in lower case, and sentences are not."""
    text = setup.strip()
    if _CAPITALISED_PROGRAM.match(text) or not _OPENS_LIKE_A_SENTENCE.match(text):
        return SetupKind.COMMAND
    # A description may quote a command, and a command may quote a sentence.
    unquoted = _QUOTED.sub("", text)
    if _SHELL_SYNTAX.search(unquoted) and not _ENGLISH.search(unquoted):
        return SetupKind.UNCLEAR
    return SetupKind.PROSE
