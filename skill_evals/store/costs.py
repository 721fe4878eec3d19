"""The cost log: one line per model request, appended as it is known."""

import io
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
        with self.path.open("a+b", buffering=0) as log:
            if log.seek(0, io.SEEK_END):
                log.seek(-1, io.SEEK_END)
                if log.read(1) != b"\n":  # A full disk cut the last line short.
                    line = b"\n" + line
            log.write(line)

    def read(self, iteration: str | None = None) -> list[Call]:
        if not self.path.is_file():
            return []
        calls = []
        wanted = (iteration or "").encode()
        with self.path.open("rb") as log:
            for line in log:
                if wanted in line:
                    with suppress(ValidationError):  # Only a line that was cut short fails.
                        calls.append(Call.model_validate_json(line))
        return [call for call in calls if iteration in (None, call.iteration)]
