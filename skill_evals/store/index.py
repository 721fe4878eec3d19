"""history.sqlite, which only saves time. If it is read-only, busy or damaged, the files are read instead."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from skill_evals.store.iteration import Iteration

FILE_NAME = "history.sqlite"


@dataclass(frozen=True)
class Index:
    """A text about each iteration of a workspace, which holds for as long as the iteration has the same stamp."""

    workspace: Path

    def get(self, iteration: Iteration, stamp: str) -> str | None:
        rows = self._execute("SELECT text FROM entries WHERE name = ? AND stamp = ?", self._name(iteration), stamp)
        return rows[0][0] if rows else None

    def put(self, iteration: Iteration, stamp: str, text: str) -> None:
        self._execute("REPLACE INTO entries VALUES (?, ?, ?)", self._name(iteration), stamp, text)

    def clear(self) -> None:
        with suppress(OSError):
            (self.workspace / FILE_NAME).unlink()

    def _name(self, iteration: Iteration) -> bytes:
        return bytes(iteration.path.relative_to(self.workspace))

    def _execute(self, statement: str, *values: str | bytes) -> list[tuple[str]]:
        try:
            with closing(sqlite3.connect(self.workspace / FILE_NAME, timeout=0, isolation_level=None)) as database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("CREATE TABLE IF NOT EXISTS entries (name PRIMARY KEY, stamp, text)")
                return database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            if not isinstance(error, sqlite3.OperationalError):  # It is damaged, and not just read-only or busy.
                self.clear()
            return []
