"""Hides the secrets in all that a run brings back, and notes where they stood so that it can be graded."""

from collections.abc import Collection, Container, Iterable
from typing import Any

from skill_evals_runner.collecting.final_state import notes_on
from skill_evals_runner.events import Event, SkillLoad, ToolResult, UserMessage
from skill_evals_runner.job import File, FinalFolder, Outcome, Redactions
from skill_evals_runner.secrets.redaction import MARK, SALT, UNKNOWN, HiddenContent, Redactor, map_strings

_FILE_GROUPS = {"originals", "rest", "outside"}
_FIXED_WORDS = {"type", "kind", "role", "by", "of"}
"""The fields whose value is one of a few words."""
_HOLDS_A_SECRET = "it holds a secret, and hiding that would corrupt it"
_MAY_HOLD_A_SECRET = "an archive that cannot be searched for the run's secrets"


def redacted(
    outcome: Outcome, skills: Collection[str], *, had_secrets: bool = False, spared: Container[bytes] = ()
) -> Outcome:
    """The outcome without secrets. The names of the staged `skills` stay in their loads, as triggers count by them.

    If the run `had_secrets` besides its agent's own key, an archive that cannot be searched is not kept. The `spared`
    lines and values of ignored files stay.
    """
    return _Redaction(skills, had_secrets, spared).of(outcome)


class _Redaction:
    def __init__(self, skills: Collection[str], had_secrets: bool, spared: Container[bytes]) -> None:
        self._redactor = Redactor(spared=spared)
        self._skills = skills
        self._had_secrets = had_secrets
        self._transcript: list[str] = []
        self._names: dict[str, tuple[str, ...]] = {}
        self._contents: dict[str, tuple[str, ...]] = {}
        self._set_aside: list[File] = []
        self._of_work: list[str] = []
        """The marks in the agent's own messages, calls and files."""

    def of(self, outcome: Outcome) -> Outcome:
        failure = outcome.failure
        answer: list[str] = []
        self._redactor.text(outcome.answer, answer)
        outputs, left_out = self._outputs(outcome.outputs)
        fields = dict(outcome) | {
            "failure": failure and failure.model_copy(update={"message": self._redactor.text(failure.message)}),
            "events": [self._event(event) for event in outcome.events],
            "outputs": outputs,
            "folder": outcome.folder and self._folder(outcome.folder),
            "left_out": {self._name(name): self._name(why) for name, why in outcome.left_out.items()} | left_out,
            "obstacles": [(kind, self._redactor.text(text)) for kind, text in outcome.obstacles],
            "notes": [*map(self._redactor.text, outcome.notes), *notes_on(left_out)],
        }
        if self._transcript or self._names or self._contents:
            fields["redactions"] = Redactions(
                salt=SALT,
                answer=tuple(answer),
                transcript=tuple(self._transcript),
                names=self._names,
                contents=self._contents,
                set_aside=tuple(self._set_aside),
                may_hide_work=not self._redactor.marks_of_wording.isdisjoint(self._of_work),
            )
        return Outcome.model_validate(fields)

    def _event(self, event: Event) -> object:
        if isinstance(event, SkillLoad) and event.skill in self._skills:
            return event
        marks: list[str] = []
        hidden = self._fields(event.model_dump(), marks)
        self._transcript += marks
        # Tools print the same lines in every run, so any log has some. The judge is asked whether it needs those.
        if not isinstance(event, UserMessage | ToolResult):
            self._of_work += marks
        return hidden

    def _fields(self, fields: dict[str, Any], marks: list[str]) -> dict[str, object]:
        """An event or an action without secrets. The words of its format stay, even if one is also a password."""
        hidden: dict[str, object] = {}
        for key, value in fields.items():
            if key in _FIXED_WORDS:
                hidden[key] = value
            elif key == "actions":
                hidden[key] = [self._fields(action, marks) for action in value]
            else:
                hidden[key] = self._redactor.json(value, marks)
        return hidden

    def _name(self, name: str) -> str:
        marks: list[str] = []
        hidden = self._redactor.text(name, marks, is_name=True)
        if marks and self._names.setdefault(hidden, tuple(marks)) != tuple(marks):
            self._names[hidden] = (UNKNOWN,) * len(marks)  # Two names have become one.
        return hidden

    def _file(self, file: File, *, is_given: bool = False) -> tuple[File, HiddenContent]:
        """The file with its secrets hidden. Its marks are noted."""
        marks: list[str] = []
        name = self._name(file.path)
        hidden = self._redactor.content(file.content, marks, is_given=is_given)
        if marks:
            self._contents[name] = tuple(marks)
        if not is_given:
            self._of_work += [*marks, *self._names.get(name, ())]
        return File(path=name, content=hidden.content, executable=file.executable), hidden

    def _why_unsafe(self, hidden: HiddenContent) -> str | None:
        """Why a file that the agent made can be stored in no form."""
        if hidden.still_secret:
            return _HOLDS_A_SECRET
        if hidden.closed and self._had_secrets:
            return _MAY_HOLD_A_SECRET
        return None

    def _outputs(self, files: Iterable[File]) -> tuple[list[File], dict[str, str]]:
        """The outputs that are whole and readable without their secrets, and why each of the others is left out."""
        outputs = []
        left_out = {}
        for file, hidden in map(self._file, files):
            if why := self._why_unsafe(hidden):
                left_out[file.path] = why
                self._contents[file.path] = (UNKNOWN,)
            elif hidden.corrupted:
                left_out[file.path] = _HOLDS_A_SECRET
                self._set_aside.append(file)
            else:
                outputs.append(file)
        return outputs, left_out

    def _folder(self, folder: FinalFolder) -> dict[str, Any]:
        about = folder.model_dump(exclude=_FILE_GROUPS)
        fields: dict[str, Any] = {key: map_strings(value, self._name) for key, value in about.items()}
        fields |= {"originals": self._originals(folder.originals), "rest": [], "outside": []}
        for untouched in folder.rest:  # Only checks read these, and they get them with the secrets put back.
            file, hidden = self._file(untouched, is_given=True)
            if hidden.still_secret:
                fields["missing"][file.path] = _HOLDS_A_SECRET
                self._contents[file.path] = (UNKNOWN,)
            else:
                fields["rest"].append(file)
        for file, hidden in map(self._file, folder.outside):
            if hidden.corrupted or self._why_unsafe(hidden):
                fields["outside_unkept"][file.path] = self._why_unsafe(hidden) or _HOLDS_A_SECRET
                self._contents[file.path] = (UNKNOWN,)
            else:
                fields["outside"].append(file)
        return fields

    def _originals(self, files: Iterable[File]) -> list[File]:
        """What the changed files held before. They serve only for diffs, so a git-ignored one is not kept."""
        originals = []
        for file in files:
            content = self._redactor.content(file.content, is_given=True).content
            if content != MARK:
                originals.append(File(path=self._name(file.path), content=content))
        return originals
