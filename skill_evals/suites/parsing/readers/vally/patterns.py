"""Vally's regular expressions and globs, as ours."""

import re
from typing import NamedTuple

from skill_evals.suites.parsing.javascript import is_only_pythons, translated
from skill_evals.suites.parsing.problems import NotEvaluated

_LEADING_FLAGS = re.compile(r"\(\?([ims]+)\)")
_CHOICES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_SIMPLE_SET = re.compile(r"\[[A-Za-z0-9_-]+\]")
_OTHER_SYNTAX = re.compile(r"""[\\()|{}\[\]"]|^[!/]|/$|//|[^/]\*\*|\*\*[^/]|(^|/)\.\.?(/|$)""")
_MOST_GLOBS = 100


class Expression(NamedTuple):
    """A regular expression in Python's syntax."""

    pattern: str
    ignore_case: bool

    @property
    def inline(self) -> str:
        """The pattern for a key that has no `ignore_case` beside it."""
        return f"(?i){self.pattern}" if self.ignore_case else self.pattern


def split_flags(written: str) -> tuple[str, str]:
    """A pattern's flags and the rest of it. Vally takes them from a leading group such as `(?is)`."""
    leading = _LEADING_FLAGS.match(written)
    if not leading:
        return "", written
    return leading[1], written[leading.end() :]


def expression(written: str) -> Expression:
    flags, body = split_flags(written)
    if not body or is_only_pythons(body) or len(set(flags)) < len(flags):
        raise NotEvaluated("its pattern is not one that every JavaScript engine accepts")
    return Expression(translated(body, flags), "i" in flags)


def globs(written: str) -> list[str]:
    """The globs that one of picomatch's stands for, with each choice in braces written out."""
    found: list[str] = []
    pending = [written.removeprefix("./")]
    while pending and len(found) + len(pending) <= _MOST_GLOBS:
        glob = pending.pop()
        if choices := _CHOICES.search(glob):
            before, after = glob[: choices.start()], glob[choices.end() :]
            pending += [before + choice + after for choice in reversed(choices[1].split(","))]
        else:
            found.append(glob)
    if pending or any(not glob or _OTHER_SYNTAX.search(_SIMPLE_SET.sub("?", glob)) for glob in found):
        raise NotEvaluated("its `path` is not a relative one made of names, `*`, `**`, `?`, `[a-z]` and `{a,b}`")
    return list(dict.fromkeys(found))
