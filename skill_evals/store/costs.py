"""The cost log: one line per model request, appended as it is known."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from skill_evals.records import Call


@dataclass(frozen=True)
class CostLog:
    """costs.jsonl, which all the iterations of a skill share."""

    path: Path

    def append(self, call: Call) -> None:
        line = call.model_dump_json().encode() + b"\n"
        # One unbuffered write, so that lines from commands running at once do not mix.
        with self.path.open("ab", buffering=0) as log:
            if (written := log.write(line)) < len(line):
                log.truncate(log.tell() - written)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path))

    @contextmanager
    def under_way(self, cut_off: Call) -> Iterator[None]:
        """Work is billed even if it never reports. Should this work be cut off, `settle` logs `cut_off` for it.

        The line is put by first, because a killed command cannot write it afterwards.
        """
        pending = self._pending / f"{uuid.uuid4().hex}.call"
        with _held(pending):
            pending.write_bytes(cut_off.model_dump_json().encode())
            try:
                yield
            except Exception as error:
                if not isinstance(error, OSError):  # A full disk strikes anywhere; the rest are verdicts on a reply.
                    pending.unlink()
                raise
            pending.unlink()

    def settle(self) -> None:
        for pending in list(self._pending.glob("*.call")):
            # Its command still holds it, another has settled it, or the workspace is read-only.
            with suppress(OSError), _held(pending):
                with suppress(ValidationError):  # Half written, so the work never began.
                    self.append(Call.model_validate_json(pending.read_bytes()))
                pending.unlink()

    def read(self, iteration: str | None = None) -> list[Call]:
        self.settle()
        if not self.path.is_file():
            return []
        calls = []
        wanted = (iteration or "").encode()
        with self.path.open("rb") as log:
            for line in log:
                if wanted in line:
                    with suppress(ValidationError):  # Such as a line that a power cut left unfinished.
                        calls.append(Call.model_validate_json(line))
        return [call for call in calls if iteration in (None, call.iteration)]

    @property
    def _pending(self) -> Path:
        return self.path.with_name(".under-way")


@contextmanager
def _held(path: Path) -> Iterator[None]:
    """Raises `TimeoutError` if a living command holds it."""
    from filelock import FileLock

    lock = path.with_suffix(".lock")
    with FileLock(lock, blocking=False, thread_local=False):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file, and removes this one on release.
                lock.unlink()
