"""Keeps secrets out of what is stored and printed."""

import os
import re
from collections.abc import Iterable

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(_|$)|(^|_)(AUTH|PAT|PASS)(_|$)", re.IGNORECASE
)
_EMBEDDED_SECRET = re.compile(r"://[^/\s:@]*:([^/\s@]+)@|(?:bearer |basic |(?:key|token): *)([^\s,]+)", re.IGNORECASE)
_SHORTEST_SECRET = 8  # Shorter values are switches and placeholders, and replacing them would garble answers.
_concealed: set[str] = set()


def conceal(*values: str) -> None:
    """Have `redact` hide secrets that are in no variable, such as the tokens of a login file."""
    _concealed.update(values)


def secrets_in(variables: Iterable[tuple[str, str]]) -> set[str]:
    found: set[str] = set()
    for name, value in variables:
        found.update(match[1] or match[2] for match in _EMBEDDED_SECRET.finditer(value))
        names_a_file = value.startswith(("/", "~")) and os.path.lexists(value)
        if _SECRET_NAME.search(name) and not names_a_file:
            found.add(value.strip())
    return found


class Redactor:
    """Hides the secrets that are known when it is made."""

    def __init__(self) -> None:
        known = secrets_in(os.environ.items()) | _concealed
        self._secrets = sorted((value for value in known if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        # JSON may carry half a surrogate pair, which no UTF-8 file can hold.
        return text.encode("utf-8", "replace").decode("utf-8")

    def content(self, content: bytes) -> bytes:
        for secret in self._secrets:
            content = content.replace(os.fsencode(secret), REDACTED.encode())
        return content

    def json(self, value: object) -> object:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.json(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        return value


def redact(text: str) -> str:
    return Redactor().text(text)
