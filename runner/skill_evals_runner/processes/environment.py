"""Which variables a child may see."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

_ALLOWED = re.compile(
    r"""PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|TEMP|TMP|LANG|LANGUAGE|LC_\w+
    |(HTTP|HTTPS|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS
    |VIRTUAL_ENV|CONDA_PREFIX|PYENV_(ROOT|VERSION)|NVM_DIR|JAVA_HOME|LD_LIBRARY_PATH|PYTHON(UTF8|IOENCODING)
    |SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|USER(PROFILE|NAME)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA
    |PROGRAM(DATA|FILES|FILES\(X86\))""",
    re.VERBOSE | re.IGNORECASE,
)


def child_environment(patterns: Iterable[str] = ()) -> dict[str, str]:
    """The allowed variables, which hold no keys, plus those whose names match the glob patterns."""
    return {name: os.environ[name] for name in os.environ if _ALLOWED.fullmatch(name)} | named_variables(patterns)


def named_variables(patterns: Iterable[str]) -> dict[str, str]:
    """The variables of this process whose names match the glob patterns."""
    named: dict[str, str] = {}
    for pattern in patterns:
        named |= {name: os.environ[name] for name in os.environ if fnmatchcase(name, pattern)}
    return named


def endpoint(url: str | None) -> dict[str, str]:
    """A base URL for `AgentInfo.details`, without the parts that can hold a secret."""
    return {"endpoint": urlsplit(url).netloc.rpartition("@")[2]} if url else {}


def at_home(path: str | Path) -> Path:
    """The path with `~` expanded as a shell would. pathlib raises for `~results`, where there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
