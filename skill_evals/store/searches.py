"""What a search keeps beside its runs."""

from dataclasses import dataclass
from pathlib import Path

from skill_evals.records import Versioned
from skill_evals.store import files
from skill_evals.store.iteration import Iteration


class Proposals(Versioned):
    """proposals-N.json: what the model answered in one round, so that resuming does not ask again."""

    model: str
    diagnosis: str
    descriptions: tuple[str, ...]


@dataclass(frozen=True)
class SearchFolder:
    iteration: Iteration

    @property
    def result_path(self) -> Path:
        return self.iteration.report_path("search.json")

    @property
    def report_path(self) -> Path:
        return self.iteration.report_path("search.md")

    def skill_text(self) -> bytes:
        """SKILL.md as it was when the search began."""
        return (self.iteration.snapshot_path / "SKILL.md").read_bytes()

    def proposals(self, number: int) -> Proposals | None:
        return files.read_if_present(self._proposals_path(number), Proposals)

    def save_proposals(self, number: int, proposals: Proposals) -> None:
        files.write(self._proposals_path(number), proposals)

    def _proposals_path(self, number: int) -> Path:
        return self.iteration.path / f"proposals-{number}.json"
