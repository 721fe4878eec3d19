"""Best-effort masking. It takes whatever `check` would warn of and, since a needless mask costs little, more."""

import re
from collections import Counter

from skill_evals.suites.sensitive import KINDS
from skill_evals_runner.secrets.redaction import redact

# `check` needs only to notice the start of a secret, so its patterns are carried on to the end.
_REST = {
    "a private key": r"(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)",
    "an access token": r"(?:\.?[\w-])*",
    "health data about a person": r"[^\n]*",
}
_WIDER = {
    "a password": (
        r"(?<=://)[^\s:@/]{1,64}:[^\s/]{1,128}@"
        r"|(?i:\b\w{0,40}(?:password|passwd|secret|token|api[_-]?key)\w{0,20}[\"']? {0,3}[:=] {0,3}|\bpassword is )"
        r"(?:\"[^\"\n]*\"|'[^'\n]*'|\S+)"
    ),
    "an access token": r"(?i:\b(?:bearer|authorization: basic) )[\w.~+/=-]{12,}",
    "an email address": r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})*\.[A-Za-z]{2,}",
    "a phone number": r"(?<![\w+])\+\d(?:[ ().-]{0,2}\d){7,14}|(?<!\w)\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}\b",
    "an IP address": r"(?<![\w.])(?!127\.|0\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)",
    "a home folder": r"(?<![\w.])(?:/Users/|/home/|[A-Z]:\\Users\\)[\w.-]+",
}


def mask(text: str) -> tuple[str, Counter[str]]:
    """The text with a mark in place of each find, and how many there were of each kind."""
    patterns = [*_WIDER.items(), *((kind, f"(?:{start}){_REST.get(kind, '')}") for kind, start in KINDS.items())]
    finds = []
    for kind, pattern in patterns:
        finds += [(match.start(), match.end(), kind) for match in re.finditer(pattern, text)]
    pieces = []
    done = 0
    found: Counter[str] = Counter()
    for start, end, kind in sorted(finds, key=lambda find: (find[0], -find[1])):
        if start >= done:
            pieces += [text[done:start], f"[masked: {kind}]"]
            found[kind] += 1
        done = max(done, end)
    return redact("".join(pieces) + text[done:]), found
