"""The edits that `suggest` last proposed for a skill, and the earlier ones that were tried or applied."""

from datetime import datetime
from pathlib import Path

from pydantic import Field

from skill_evals.analysis.status.state import Status
from skill_evals.records import Versioned
from skill_evals.store import files
from skill_evals.store.workspace import SkillFolder
from skill_evals_runner.data import Data, Described, digest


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

    @property
    def identity(self) -> str:
        """The same for any two that make the same change, whatever they are called."""
        new_files = (part for file in self.new_files for part in (file.path, file.content))
        return digest(self.file, self.quote, self.replacement, *new_files)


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
    tried_earlier: tuple[Suggestion, ...] = Field(default=(), exclude_if=lambda tried: not tried)
    """Those of earlier rounds that were measured, and not applied."""

    def following(self, earlier: "Suggestions | None") -> "Suggestions":
        """These, with all that was measured or applied before them.

        An edit that is proposed again for the same version of the skill keeps its trial.
        """
        if earlier is None:
            return self
        tried = [item for item in earlier.suggestions if item.trial and not item.applied]
        trials = {item.identity: item.trial for item in tried if earlier.skill_hash == self.skill_hash}
        current = tuple(item.model_copy(update={"trial": trials.get(item.identity)}) for item in self.suggestions)
        repeated = {item.identity for item in current if item.trial}
        history = {
            "applied_earlier": (*earlier.applied_earlier, *(item for item in earlier.suggestions if item.applied)),
            "tried_earlier": (*earlier.tried_earlier, *(item for item in tried if item.identity not in repeated)),
        }
        return self.model_copy(update={"suggestions": current, **history})

    def with_changes(self, suggestion: Suggestion, **changes: object) -> "Suggestions":
        """These, with more known of one. If a later round has replaced it meanwhile, it joins the earlier ones."""
        if all(item.identity != suggestion.identity for item in self.suggestions):
            changed = suggestion.model_copy(update=changes)
            earlier = "applied_earlier" if changed.applied else "tried_earlier"
            return self.model_copy(update={earlier: (*getattr(self, earlier), changed)})
        current = []
        for item in self.suggestions:
            current.append(item.model_copy(update=changes) if item.identity == suggestion.identity else item)
        return self.model_copy(update={"suggestions": tuple(current)})


def _path(folder: SkillFolder) -> Path:
    return folder.path / "suggestions.json"


def read(folder: SkillFolder) -> Suggestions | None:
    return files.read_if_present(_path(folder), Suggestions)


def save(folder: SkillFolder, suggestions: Suggestions) -> None:
    files.write(_path(folder), suggestions)
