"""Model replies, by the hash of what was asked. Deleting the folder loses only money."""

from dataclasses import dataclass
from pathlib import Path

from skill_evals.store import files


@dataclass(frozen=True)
class ReplyCache:
    """A folder with one file for each cached reply."""

    path: Path

    def get(self, key: str) -> str | None:
        entry = self.path / key
        return entry.read_text(encoding="utf-8", errors="replace") if entry.is_file() else None

    def put(self, key: str, value: str) -> None:
        files.write(self.path / key, value)
