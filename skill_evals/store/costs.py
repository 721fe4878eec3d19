"""The cost log: one line per model request, appended as it is known."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from skill_evals.records import Call


@dataclass(frozen=True)
class CostLog:
    path: Path

    def append(self, call: Call) -> None:
        line = call.model_dump_json().encode() + b"\n"
        # One unbuffered write, so that lines from commands running at once do not mix.
        with self.path.open("ab", buffering=0) as log:
            if (written := log.write(line)) < len(line):
                log.truncate(log.tell() - written)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path))

    def read(self, iteration: str | None = None) -> list[Call]:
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
