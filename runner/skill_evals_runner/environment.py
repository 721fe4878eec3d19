"""Which variables a child may see, and keeping their secrets out of what is stored."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

REDACTED = "[redacted]"

_ALLOWED = re.compile(
    r"""PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|TEMP|TMP|LANG|LANGUAGE|LC_\w+
    |(HTTP|HTTPS|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS
    |VIRTUAL_ENV|CONDA_PREFIX|PYENV_(ROOT|VERSION)|NVM_DIR|JAVA_HOME|LD_LIBRARY_PATH|PYTHON(UTF8|IOENCODING)
    |SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|USER(PROFILE|NAME)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA
    |PROGRAM(DATA|FILES|FILES\(X86\))""",
    re.VERBOSE | re.IGNORECASE,
)
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(_|$)|(^|_)(AUTH|PAT|PASS)(_|$)", re.IGNORECASE
)
_EMBEDDED_SECRET = re.compile(r"://[^/\s:@]*:([^/\s@]+)@|(?:bearer |basic |(?:key|token): *)([^\s,]+)", re.IGNORECASE)
_SHORTEST_SECRET = 8  # Shorter values are switches and placeholders, and replacing them would garble answers.
_concealed: set[str] = set()


def child_environment(patterns: Iterable[str] = ()) -> dict[str, str]:
    """The allowed variables, which hold no keys, plus those whose names match the glob patterns."""
    return {name: os.environ[name] for name in os.environ if _ALLOWED.fullmatch(name)} | named_variables(patterns)


def named_variables(patterns: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for pattern in patterns for name in os.environ if fnmatchcase(name, pattern)}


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


def endpoint(url: str | None) -> dict[str, str]:
    """A base URL for `AgentInfo.details`, without the parts that can hold a secret."""
    return {"endpoint": urlsplit(url).netloc.rpartition("@")[2]} if url else {}


def at_home(path: str | Path) -> Path:
    """As a shell expands `~`. pathlib raises for `~results`, where there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
