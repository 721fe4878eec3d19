"""Hides the secrets in all that a run brings back, and notes where they stood so that it can be graded."""

from collections.abc import Collection, Iterable
from typing import Any

from skill_evals_runner.events import Event, SkillLoad
from skill_evals_runner.job import File, FinalFolder, Outcome, Redactions
from skill_evals_runner.secrets.redaction import SALT, UNKNOWN, Redactor, map_strings

_FILE_GROUPS = {"originals", "rest", "outside"}


def redacted(outcome: Outcome, skills: Collection[str]) -> Outcome:
    """The outcome without secrets. The names of the staged `skills` stay in their loads, as triggers count by them."""
    return _Redaction(skills).of(outcome)


class _Redaction:
    def __init__(self, skills: Collection[str]) -> None:
        self._redactor = Redactor()
        self._skills = skills
        self._transcript: list[str] = []
        self._names: dict[str, tuple[str, ...]] = {}
        self._contents: dict[str, tuple[str, ...]] = {}

    def of(self, outcome: Outcome) -> Outcome:
        failure = outcome.failure
        answer: list[str] = []
        self._redactor.text(outcome.answer, answer)
        fields = dict(outcome) | {
            "failure": failure and failure.model_copy(update={"message": self._redactor.text(failure.message)}),
            "events": [self._event(event) for event in outcome.events],
            "outputs": self._files(outcome.outputs),
            "folder": outcome.folder and self._folder(outcome.folder),
            "left_out": map_strings(outcome.left_out, self._name),
            "obstacles": [(kind, self._redactor.text(text)) for kind, text in outcome.obstacles],
            "notes": self._redactor.json(outcome.notes),
        }
        if self._transcript or self._names or self._contents:
            fields["redactions"] = Redactions(
                salt=SALT,
                answer=tuple(answer),
                transcript=tuple(self._transcript),
                names=self._names,
                contents=self._contents,
            )
        return Outcome.model_validate(fields)

    def _event(self, event: Event) -> object:
        if isinstance(event, SkillLoad) and event.skill in self._skills:
            return event
        fields = event.model_dump(exclude={"type"})
        hidden = {key: self._redactor.json(value, self._transcript) for key, value in fields.items()}
        return hidden | {"type": event.type}

    def _name(self, name: str) -> str:
        marks: list[str] = []
        hidden = self._redactor.text(name, marks)
        if marks and self._names.setdefault(hidden, tuple(marks)) != tuple(marks):
            self._names[hidden] = (UNKNOWN,) * len(marks)  # Two names have become one.
        return hidden

    def _files(self, files: Iterable[File], graded: bool = True) -> list[File]:
        hidden = []
        for file in files:
            marks: list[str] = []
            name = self._name(file.path)
            content = self._redactor.content(file.content, marks)
            if marks and graded:
                self._contents[name] = tuple(marks)
            hidden.append(File(path=name, content=content, executable=file.executable))
        return hidden

    def _folder(self, folder: FinalFolder) -> dict[str, Any]:
        files = {group: self._files(getattr(folder, group), graded=group != "originals") for group in _FILE_GROUPS}
        rest = folder.model_dump(exclude=_FILE_GROUPS)
        return files | {key: map_strings(value, self._name) for key, value in rest.items()}
