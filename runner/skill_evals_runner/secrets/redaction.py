"""Keeps secrets out of what is stored and printed, in a way that whoever still has them can undo."""

import base64
import hashlib
import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from skill_evals_runner.secrets.compressed import rewrite

REDACTED = "[redacted]"
MARK = REDACTED.encode()
NO_SECRET = ""
"""In place of a fingerprint, for a mark that was in the text already."""
UNKNOWN = "?"
"""In place of a fingerprint, for a mark that can never be undone."""
SALT = os.urandom(8).hex()

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(_|$)"
    r"|(^|_)(AUTH|AUTHORIZATION|PAT|PASS|SIG|SIGNATURE|COOKIE)(_|$)|._PWD$",
    re.IGNORECASE,
)
_EMBEDDED_SECRET = re.compile(r"://[^/\s:@]*:([^/\s]+)@|(?:bearer |basic |(?:key|token): *)([^\s,\"']+)", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]{1,64})=([^\s&;#\"']+)")
"""As in a URL's query, a connection string or a command's options."""
_OPTION = re.compile(r"(?<!\S)--([\w-]{1,64}) +[\"']?([^\s\"'$-][^\s\"']*)")
_TOKEN_AS_USER = re.compile(r"://([^/\s:@]{20,})(?::[^/\s]*)?@")
_SHORTEST_SECRET = 8  # Shorter values are switches and placeholders, and replacing them would garble answers.
_SHORTEST_PIECE = 6
_concealed: set[str] = set()


def conceal(*values: str) -> None:
    """Have `redact` hide secrets that are in no variable, such as the tokens of a login file."""
    _concealed.update(values)


def secrets_in(variables: Iterable[tuple[str, object]]) -> set[str]:
    """The secrets among named values, which may be nested, as those of an MCP configuration are."""
    return {secret for name, value in variables for secret in _secrets_of(name, value)}


def _secrets_of(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from secrets_in(value.items())
    elif isinstance(value, list):  # In a command's arguments, an option names the value after it.
        options = (item if str(item).startswith("-") else "" for item in value)
        yield from secrets_in(zip([name, *options], value, strict=False))
    elif isinstance(value, str):
        embedded = [match[1] or match[2] for match in _EMBEDDED_SECRET.finditer(value)]
        embedded += _TOKEN_AS_USER.findall(value)
        named = (*_ASSIGNMENT.findall(value), *_OPTION.findall(value))
        embedded += (part for key, part in named if _is_secret(key, part))
        yield from (*embedded, *map(unquote, embedded))
        if value.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield from _secrets_of(name, json.loads(value))
        if _is_secret(name, value):
            yield value.strip()


def _is_secret(name: str, value: str) -> bool:
    names_a_file = value.startswith(("/", "~")) and os.path.lexists(value)
    return bool(_SECRET_NAME.search(name.replace("-", "_"))) and not names_a_file


@lru_cache(maxsize=4096)
def _forms(secret: str) -> frozenset[bytes]:
    """The ways in which programs print a value. Lines count apart, since tools number, indent and cut them."""
    lines = re.split(r"[\r\n]+|\\n", secret)
    # A key's armour and the lines of a JSON document say nothing secret. The document's values are found by name.
    parts = {secret, *(line.strip() for line in lines if not line.lstrip().startswith(("-----", '"')))}
    forms: set[bytes] = set()
    for part in parts:
        if len(part) < _SHORTEST_SECRET:
            continue
        raw = part.encode("utf-8", "replace")
        escaped = json.dumps(part)[1:-1]
        spellings = (
            *(part, escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1], repr(part)[1:-1]),
            *(json.dumps(part, ensure_ascii=False)[1:-1], html.escape(part), html.escape(part, quote=False)),
            *(quote(raw), quote(raw, safe=""), quote_plus(raw)),
            *(part.replace("'", "'\\''"), part.replace("'", "'\"'\"'"), re.sub(r'(["$`\\])', r"\\\1", part)),
        )
        forms.update(spelling.encode("utf-8", "replace") for spelling in spellings)
        forms.update(part.encode(encoding, "replace") for encoding in ("utf-16-le", "utf-16-be"))
        forms.add(base64.b64encode(raw[: len(raw) // 3 * 3]))  # The last characters depend on what follows.
    return frozenset(forms)


@lru_cache(maxsize=4096)
def fingerprint(form: bytes, salt: str) -> str:
    """Tells whether a value is the one that was hidden. It is salted and slow, as a password's hash is."""
    return hashlib.pbkdf2_hmac("sha256", form, salt.encode(), 20_000, 8).hex()


class Redactor:
    """Hides the given secrets or, by default, all that are known when it is made."""

    def __init__(self, secrets: Iterable[str] | None = None) -> None:
        self.secrets = set(secrets_in(os.environ.items()) | _concealed if secrets is None else secrets)
        forms = {form for secret in self.secrets for form in _forms(secret)}
        self.forms = sorted(forms, key=lambda form: (-len(form), form))

    def text(self, text: str, marks: list[str] | None = None) -> str:
        """The text with its secrets hidden. `marks` is given the fingerprint of what each mark stands for, in order."""
        # JSON may carry half a surrogate pair, which no UTF-8 file can hold.
        return self._hide(text.encode("utf-8", "replace"), marks).decode("utf-8", "replace")

    def content(self, content: bytes, marks: list[str] | None = None) -> bytes:
        return rewrite(content, lambda plain: self._hide(plain, marks))

    def json(self, value: object, marks: list[str] | None = None) -> object:
        return map_strings(value, lambda text: self.text(text, marks))

    def pieces(self, text: str) -> str:
        """Also hides parts of the secrets, for a text that quotes others and may cut a secret short."""
        size = _SHORTEST_PIECE
        text = self.text(text)
        if not self.forms:
            return text
        spelt = [form.decode("utf-8", "replace") for form in self.forms]
        pieces = {form[at : at + size] for form in spelt for at in range(len(form) - size + 1)}
        kept: list[str] = []
        end = 0
        for at in range(len(text) - size + 1):
            if text[at : at + size] in pieces:
                if at > end or not kept:
                    kept += [text[end:at], REDACTED]
                end = at + size
        return "".join(kept) + text[end:]

    def _hide(self, content: bytes, marks: list[str] | None) -> bytes:
        present = [form for form in (MARK, *self.forms) if form in content]

        def mark(match: re.Match[bytes]) -> bytes:
            if marks is not None:
                marks.append(NO_SECRET if match[0] == MARK else fingerprint(match[0], SALT))
            return MARK

        if not present:
            return content
        return re.sub(b"|".join(map(re.escape, present)), mark, content)


class Restorer:
    """Undoes the marks whose secrets are among `secrets`, and leaves the others."""

    def __init__(self, salt: str, fingerprints: Iterable[str], secrets: Iterable[str]) -> None:
        wanted = set(fingerprints) - {NO_SECRET, UNKNOWN}
        self._forms = {NO_SECRET: MARK}
        self.found: set[str] = set()
        for secret in secrets:
            if not wanted:
                break
            for form in _forms(secret):
                known = fingerprint(form, salt)
                if known in wanted:
                    wanted.remove(known)
                    self._forms[known] = form
                    self.found.add(secret)

    def knows(self, marks: Iterable[str]) -> bool:
        """Whether every one of these marks can be undone."""
        return all(mark in self._forms for mark in marks)

    def content(self, content: bytes, marks: Iterable[str]) -> bytes:
        remaining = iter(marks)
        return rewrite(content, lambda plain: self._restore(plain, remaining))

    def text(self, text: str, marks: Iterable[str]) -> str:
        return self._restore(text.encode(), iter(marks)).decode("utf-8", "replace")

    def json(self, value: object, marks: Iterable[str]) -> object:
        remaining = iter(marks)
        return map_strings(value, lambda text: self.text(text, remaining))

    def _restore(self, content: bytes, marks: Iterator[str]) -> bytes:
        return re.sub(re.escape(MARK), lambda _: self._forms.get(next(marks, UNKNOWN), MARK), content)


def map_strings(value: object, change: Callable[[str], str]) -> object:
    """Changes every string in a JSON value, keys included, in the order in which they are written."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def redact(text: str) -> str:
    """The text with every secret that is known now hidden."""
    return Redactor().text(text)
