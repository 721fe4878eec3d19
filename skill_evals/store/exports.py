"""Which of an iteration's spans a collector has accepted, so that none is sent to it twice."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from skill_evals.store.iteration import Iteration
from skill_evals_runner.data import digest


@dataclass(frozen=True)
class Receipts:
    path: Path

    @classmethod
    def of(cls, iteration: Iteration, collector: str) -> "Receipts":
        return cls(iteration.path / f".exported-{digest(collector)}")

    def read(self) -> set[str]:
        return set(self.path.read_text(encoding="utf-8").split()) if self.path.is_file() else set()

    def add(self, span_ids: Iterable[str]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{id}" for id in span_ids))
