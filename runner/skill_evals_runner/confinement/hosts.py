"""The hosts that `network` names."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Host:
    """A name, which may hold `*`, and a port if only that one is meant."""

    name: str
    port: int | None = None

    @classmethod
    def of(cls, written: str) -> "Host":
        """Read `example.com`, `example.com:8443` or a URL. Raises `ValueError` for anything else."""
        parts = urlsplit(written if "://" in written else f"//{written}")
        if not re.fullmatch(r"[\w.*:-]+", parts.hostname or ""):
            raise ValueError(written)
        return cls(str(parts.hostname), parts.port or {"http": 80, "https": 443}.get(parts.scheme))

    def covers(self, other: "Host") -> bool:
        return fnmatchcase(other.name, self.name) and self.port in (None, other.port)
