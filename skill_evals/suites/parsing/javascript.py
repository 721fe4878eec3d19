"""A JavaScript regular expression, rewritten so that our checks give it the same meaning."""

import re

_TOKEN = re.compile(r"\[\^?(?:\\.|[^\]\\])*\]|\\(?:[pP]\{[^}]*\}|u\{\w+\}|k<\w+>|c[A-Za-z]|.)|\{,|.", re.DOTALL)
_FUZZY = re.compile(r"\{(?=[\d<=+, ]*[deis])")
"""A brace that is plain text to JavaScript, and that asks our engine for a match with mistakes."""
_OPTIONAL_GROUP = re.compile(r"\)(?:[?*|]|\{0)|\|\(")
_PYTHONS_OWN = re.compile(r"\(\?(?![:=!<]|-?i:)|\(\*|[$^][*+?]|(?:[*+?]|\{\d+,?\d*\})\+")
_IN_CLASS = re.compile(r"\\(?:[pP]\{[^}]*\}|u\{\w+\}|c[A-Za-z]|.)|.", re.DOTALL)
_ASCII = {"d": "0-9", "w": "A-Za-z0-9_"}
_COMPLEMENTS = {rf"\{letter.upper()}": f"[^{members}]" for letter, members in _ASCII.items()}
_SETS = frozenset(rf"\{letter}" for letter in "dDwWsS")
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
        **_COMPLEMENTS,
        **{rf"\{letter}": rf"(?a:\{letter})" for letter in "bB"},
    }
    unicode = "u" in flags or "v" in flags
    if _OPTIONAL_GROUP.search(_syntax(pattern)):
        # In JavaScript, a reference to a group that took no part in the match stands for no text.
        meanings |= {rf"\{group}": rf"(?({group})\{group})" for group in range(1, 10)}
    body = ""
    for token in _TOKEN.finditer(pattern):
        if token[0] == "{" and _FUZZY.match(pattern, token.start()):
            body += r"\{"
        else:
            body += meanings.get(token[0]) or _rewritten(token[0], unicode)
    return rf"\A(?:{body})" if "y" in flags else body


def is_only_pythons(pattern: str) -> bool:
    """Whether a pattern has syntax that our engine accepts and JavaScript's may not, such as `(?P<a>)` or `a++`."""
    return bool(_PYTHONS_OWN.search(_syntax(pattern)))


def _syntax(pattern: str) -> str:
    """The pattern with a letter in place of each escape and each set of characters."""
    return "".join(token if len(token) == 1 else "x" for token in _TOKEN.findall(pattern))


def _rewritten(token: str, unicode: bool) -> str:
    if token.startswith("[") and len(token) > 1:
        return _character_class(token, unicode)
    if token.startswith(r"\k<"):
        return rf"\g{token[2:]}"
    return _escape(token, unicode)


def _character_class(token: str, unicode: bool) -> str:
    """A set in brackets. `\\W` and `\\D` are taken out of it, since there Python would give them its own meaning."""
    negation = "^" if token.startswith("[^") else ""
    members = _IN_CLASS.findall(token[1 + len(negation) : -1])
    plain = ""
    for at, member in enumerate(members):
        # Beside a set such as `\w`, a hyphen makes no range.
        if member == "-" and 0 < at < len(members) - 1 and not _SETS.isdisjoint((members[at - 1], members[at + 1])):
            plain += r"\-"
        elif member not in _COMPLEMENTS:
            plain += _class_member(member, unicode)
    choices = [_COMPLEMENTS[member] for member in members if member in _COMPLEMENTS]
    if not choices:
        return f"[{negation}{plain}]"
    if plain:
        choices.append(f"[\\{plain}]" if plain.startswith("^") else f"[{plain}]")
    # Each is a look ahead, since our engine loses letters when it merges a negated set with another.
    any_of = "|".join(f"(?={choice})" for choice in choices)
    return rf"(?:(?{'!' if negation else '='}{any_of})[\s\S])"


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
