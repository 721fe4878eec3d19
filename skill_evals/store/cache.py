"""Model replies, by the hash of what was asked. Deleting the folder loses only money."""

import re
from pathlib import Path

from skill_evals.store import files

_KEY = re.compile(r"[0-9a-f]{16}")


class ReplyCache:
    """A folder with one file for each cached reply. A command keeps one of these, to know which replies are its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.taken: set[str] = set()
        """The keys of the replies that were used here, and that another command stored."""
        self._stored: set[str] = set()

    def get(self, key: str) -> str | None:
        try:
            return (self.path / key).read_text(encoding="utf-8", errors="replace")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):  # Another command may be clearing it.
            return None

    def put(self, key: str, value: str) -> None:
        self._stored.add(key)
        files.write(self.path / key, value)

    def note_use(self, key: str) -> None:
        """Record that a reply was used. `get` cannot, since only its caller can tell whether a reply is damaged."""
        if key not in self._stored:
            self.taken.add(key)

    def clear(self) -> None:
        """Delete every reply. The folder's other contents, such as rendered documents, stay."""
        for entry in list(self.path.glob("*")):
            if _KEY.fullmatch(entry.name) and entry.is_file():
                entry.unlink(missing_ok=True)
