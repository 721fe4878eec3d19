"""The edits that `suggest` last proposed for a skill."""

from datetime import datetime
from pathlib import Path

from skill_evals.analysis.status.state import Status
from skill_evals.records import Versioned
from skill_evals.store import files
from skill_evals.store.workspace import SkillFolder
from skill_evals_runner.data import Data, Described


class SuggestionResult(Data):
    """A suggestion measured against the skill without it."""

    folder: str
    verdict: str
    lift: float | None
    interval: tuple[float, float] | None
    complete: bool
    every_case: bool = True
    """False under `--case`."""
    status: Status | None = None
    """None if it was tried before statuses were recorded."""

    @property
    def whole(self) -> bool:
        return self.complete and self.every_case


class NewFile(Data):
    """A file that an edit adds to the skill."""

    path: str
    content: str


class Edit(Described):
    """One passage of a skill to replace, and why."""

    title: str
    file: str
    """Relative to the skill."""
    quote: str
    """Occurs exactly once in the file."""
    diagnosis: str
    replacement: str
    new_files: tuple[NewFile, ...] = ()
    rationale: str


class Proposal(Data):
    """An edit as the model gave it."""

    edit: Edit
    objection: str | None
    """Why it is not worth a run. It completes "the edit …"."""


class Suggestion(Edit):
    """An edit that applies, and what became of it."""

    number: int
    diff: str
    trial: SuggestionResult | None = None
    applied: bool = False


class Suggestions(Versioned):
    """suggestions.json."""

    skill: str
    skill_hash: str
    iteration: str
    evidence_hash: str
    """Of all that the model was shown. The suggestions stand until it changes."""
    created_at: datetime
    model: str
    suggestions: tuple[Suggestion, ...]
    dropped: tuple[str, ...] = ()
    """Why other proposals were not kept."""
    applied_earlier: tuple[Suggestion, ...] = ()
    """Those of earlier rounds that were applied."""


def _path(folder: SkillFolder) -> Path:
    return folder.path / "suggestions.json"


def read(folder: SkillFolder) -> Suggestions | None:
    return files.read_if_present(_path(folder), Suggestions)


def save(folder: SkillFolder, suggestions: Suggestions) -> None:
    files.write(_path(folder), suggestions)
