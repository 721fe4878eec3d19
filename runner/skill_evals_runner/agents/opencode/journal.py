"""The table of events in OpenCode's database.

Its output has a call only once it has ended, nothing of subagents, and no mark on a compaction. The table has all of
that, in the order in which it happened.
"""

import sqlite3
from contextlib import suppress
from pathlib import Path

from skill_evals_runner.agents.headless import Record, parse_line


class Journal:
    """Reads the events that OpenCode has added since the last time."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self._database: sqlite3.Connection | None = None
        self._last_row = 0

    def new_events(self) -> list[tuple[str, Record]]:
        """The type of each, without its version, and its content. There are none while the database is not ready."""
        if self._database is None:
            # Before the write-ahead log is there, a reader could be in the way of OpenCode's own start.
            for log in self._data.glob("opencode*.db-wal"):
                with suppress(sqlite3.Error):
                    uri = log.with_suffix(".db").as_uri()
                    self._database = sqlite3.connect(f"{uri}?mode=ro", uri=True, timeout=0)
        if self._database is None:
            return []
        query = "SELECT rowid, type, CAST(data AS BLOB) FROM event WHERE rowid > ? ORDER BY rowid"
        try:
            rows = self._database.execute(query, [self._last_row]).fetchall()
        except sqlite3.Error:
            return []
        if rows:
            self._last_row = rows[-1][0]
        return [(kind.rpartition(".")[0], parse_line(data)) for _, kind, data in rows]

    def close(self) -> None:
        if self._database:
            self._database.close()
