"""A JavaScript regular expression, rewritten so that our checks give it the same meaning."""

import re

_TOKEN = re.compile(r"\[\^?(?:\\.|[^\]\\])*\]|\\(?:[pP]\{[^}]*\}|u\{\w+\}|k<\w+>|c[A-Za-z]|.)|\{,|.", re.DOTALL)
_IN_CLASS = re.compile(r"\\(?:[pP]\{[^}]*\}|u\{\w+\}|c[A-Za-z]|.)|.", re.DOTALL)
_ASCII = {"d": "0-9", "w": "A-Za-z0-9_"}
_LINE_END = r"\n\r\u2028\u2029"
_SAME_ESCAPES = "bDWsSfnrtvxu"


def translated(pattern: str, flags: str = "") -> str:
    """The pattern in Python's syntax, with the meaning that these flags give it. The flag `i` is left to the caller."""
    meanings = {
        ".": r"[\s\S]" if "s" in flags else f"[^{_LINE_END}]",
        "^": f"(?<![^{_LINE_END}])" if "m" in flags else r"\A",
        "$": f"(?![^{_LINE_END}])" if "m" in flags else r"\Z",
        "[^]": r"[\s\S]",
        "[]": "(?!)",
        "{,": r"\{,",
        **{rf"\{letter}": f"[{members}]" for letter, members in _ASCII.items()},
        **{rf"\{letter.upper()}": f"[^{members}]" for letter, members in _ASCII.items()},
        **{rf"\{letter}": rf"(?a:\{letter})" for letter in "bB"},
    }
    unicode = "u" in flags or "v" in flags
    body = "".join(meanings.get(token) or _rewritten(token, unicode) for token in _TOKEN.findall(pattern))
    return rf"\A(?:{body})" if "y" in flags else body


def _rewritten(token: str, unicode: bool) -> str:
    if token.startswith("[") and len(token) > 1:
        members = _IN_CLASS.findall(token[1:-1])
        return f"[{''.join(_class_member(member, unicode) for member in members)}]"
    if token.startswith(r"\k<"):
        return rf"\g{token[2:]}"
    return _escape(token, unicode)


def _class_member(member: str, unicode: bool) -> str:
    if member == "[":
        return r"\["
    return _ASCII.get(member[1:]) or _escape(member, unicode)


def _escape(token: str, unicode: bool) -> str:
    """An escape as Python writes it. In JavaScript, a letter with no meaning, as in `\\A`, stands for itself."""
    letter = token[1:2]
    if not token.startswith("\\") or not (letter.isascii() and letter.isalpha()):
        return token
    if token.startswith(r"\u{") and unicode and re.fullmatch(r"[\da-fA-F]{1,6}", token[3:-1]):
        return rf"\U{token[3:-1]:0>8}"
    if letter == "c" and len(token) == 3:
        return rf"\x{ord(token[2]) % 32:02x}"
    keeps = (letter in _SAME_ESCAPES and len(token) == 2) or (letter in "pP" and unicode)
    return token if keeps else re.escape(token[1:])
