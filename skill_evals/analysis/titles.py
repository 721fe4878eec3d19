"""What a reader is shown for an assertion's name. The name itself identifies its grades, and so never changes."""

import re

from skill_evals import wording

_WITH_A_PATTERN = re.compile(r"(?P<lead>.*? (?:matches|not match|input matching) )/(?P<pattern>.+)/(?P<rest>[^/]*)")
_OF_A_SCRIPT = re.compile(r"`(?P<command>.+)` passes(?P<rest>.*)", re.DOTALL)
_FLAGS = re.compile(r"^\(\?[a-z]+\)")
_PLAIN = re.compile(r"(?:[^\\\[\](){}*+?^$.|]|\\[^\w])+")
_SYNTAX = re.compile(r"\\\w|\[(?:\\.|[^\]])*\]|\{[\d,]*\}|\(\?(?:P?<\w+>|[a-z-]*)")
_WORD = re.compile(r"\w[\w'-]+(?: \w[\w'-]+)*")
_WORDS_SHOWN = 3


def assertion_title(name: str) -> str:
    """The name, with a regular expression or a script's command put into words. Any other stays as it is."""
    if found := _WITH_A_PATTERN.fullmatch(name.replace("\n", " ")):
        return found["lead"] + _in_words(found["pattern"]) + found["rest"]
    if found := _OF_A_SCRIPT.fullmatch(name):
        return f'The command "{found["command"]}" passes{found["rest"]}'
    return name


def quoted_title(name: str, limit: int = 160) -> str:
    return wording.quote(assertion_title(name), limit)


def _in_words(pattern: str) -> str:
    """The texts that a pattern stands for if it is that simple, and else the words in it."""
    choices = _FLAGS.sub("", pattern).replace(r"\b", "").split("|")
    if len(choices) <= _WORDS_SHOWN and all(map(_PLAIN.fullmatch, choices)):
        return " or ".join(wording.brief(re.sub(r"\\(.)", r"\1", choice)) for choice in choices)
    words = list(dict.fromkeys(_WORD.findall(_SYNTAX.sub("|", pattern))))
    if not words:
        return "a pattern"
    return f"a pattern with {', '.join(map(wording.brief, words[:_WORDS_SHOWN]))}"
