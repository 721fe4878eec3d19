"""A stored run as an assertion sees it: the whole of it, or one turn."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from skill_evals.checks.base import CannotGrade, CheckFailed
from skill_evals.checks.wording import listed
from skill_evals.errors import InputError
from skill_evals.judging import documents
from skill_evals.records import RunRecord
from skill_evals.store import files
from skill_evals.store.runs import ANSWER, TRANSCRIPT, RunFolder
from skill_evals.suites.model import Skill
from skill_evals_runner.events import Answer, Event, Usage, UserMessage
from skill_evals_runner.job import RUN_DIR

T = TypeVar("T")


class StoredSubmission:
    """A `checks.base.Submission`. Each part is read on first use, so a check on the answer parses no transcript."""

    def __init__(self, run: RunFolder, record: RunRecord | None, skill: Skill) -> None:
        self.run, self.record, self.skill, self.skill_path = run, record, skill, skill.path
        reasons = record.left_out if record else {}
        self.left_out = {name: f"was not stored ({reason})" for name, reason in reasons.items()}

    @cached_property
    def outputs(self) -> dict[str, Path]:
        self._require_whole("outputs/")
        return self.run.outputs()

    @cached_property
    def turns(self) -> list[list[Event]]:
        self._require_whole(TRANSCRIPT)
        try:
            events = self.run.events()
        except InputError as error:
            raise CannotGrade(f"The stored transcript is damaged: {error}") from error
        turns: list[list[Event]] = [[]]
        opened = False
        for event in events:
            if isinstance(event, UserMessage):
                if opened:
                    turns.append([])
                opened = True
            turns[-1].append(event)
        return turns

    @cached_property
    def last_answer(self) -> str:
        self._require_whole(f"outputs/{ANSWER}")
        return self.run.answer()

    def events(self, turn: int | None) -> list[Event]:
        if turn is None:
            return [event for events in self.turns for event in events]
        if turn > len(self.turns):
            raise CheckFailed(f"The conversation ended before turn {turn}.")
        return self.turns[turn - 1]

    def answer(self, turn: int | None) -> str:
        if turn is None:
            return self.last_answer
        answers = [event.text for event in self.events(turn) if isinstance(event, Answer)]
        if not answers:
            raise CheckFailed(f"The agent gave no answer in turn {turn}.")
        return answers[-1]

    def files(self, pattern: str) -> dict[str, Path]:
        if not (names := matching(pattern, list(self.outputs))):
            if lost := matching(pattern, list(self.left_out)):
                raise CannotGrade(f"{lost[0]} {self.left_out[lost[0]]}.")
            made = listed(self.outputs) or "no files"
            raise CheckFailed(f"No output file matches {pattern}. The agent made {made}.")
        return {name: self.outputs[name] for name in names}

    def texts(self, path: str | None, turn: int | None) -> dict[str, str]:
        return self._read(path, turn, documents.text)

    def contents(self, path: str | None, turn: int | None) -> Mapping[str, str | bytes]:
        return self._read(path, turn, documents.exact)

    def reference(self, path: Path) -> str | bytes:
        try:
            return documents.exact(path.name, documents.load(path))
        except (documents.Unreadable, documents.Corrupt) as error:
            raise CannotGrade(f"The reference {path.name} {error}.") from error

    def spent(self, turn: int | None) -> tuple[int | None, float | None, float | None]:
        events = [] if turn is None else self.events(turn)
        if self.record and (turn is None or len(self.turns) == 1):
            return self.record.tokens.total if self.record.tokens else None, self.record.cost_usd, self.record.seconds
        usage = [event for event in events if isinstance(event, Usage)]
        costs = [item.cost_usd for item in usage if item.cost_usd is not None]
        times = [event.at for event in events if event.at is not None]
        return (
            sum(item.total_tokens for item in usage) or None,
            sum(costs) if usage and len(costs) == len(usage) else None,
            max(times) - min(times) if len(times) > 1 else None,
        )

    def copy_to(self, folder: Path, turn: int | None) -> tuple[Path, Path]:
        self._require_whole()
        copy = RunFolder(folder)
        shutil.copytree(self.run.path, folder, symlinks=True, dirs_exist_ok=True)
        if turn is not None:
            files.write(copy.outputs_path / ANSWER, self.answer(turn))
            lines = (event.model_dump_json(exclude_none=True) + "\n" for event in self.events(turn))
            files.write(copy.transcript_path, "".join(lines))
        return copy.outputs_path, copy.transcript_path

    def _require_whole(self, part: str = "") -> None:
        if damage := self.run.damage(part):
            raise CannotGrade(f"The stored run is damaged: {damage}.")

    def _read(self, path: str | None, turn: int | None, reader: Callable[[str, bytes], T]) -> dict[str, T | str]:
        # Users see the answer stored under this name. A file that the agent itself named so comes first.
        names_answer = path in (ANSWER, f"outputs/{ANSWER}")
        if path is None or (names_answer and not matching(path, [*self.outputs, *self.left_out])):
            return {"the answer" if turn is None else f"the answer of turn {turn}": self.answer(turn)}
        contents: dict[str, T | str] = {}
        for name, file in self.files(path).items():
            try:
                contents[name] = reader(name, documents.load(file))
            except documents.Corrupt as error:
                raise CheckFailed(f"{name} {error}.") from error
            except documents.Unreadable as error:
                raise CannotGrade(f"{name} {error}.") from error
        return contents


def matching(pattern: str, names: list[str]) -> list[str]:
    """The names that a path or glob means. A folder means the files in it, and a bare name may be at any depth."""
    pattern = pattern.replace("\\", "/").removeprefix(f"{RUN_DIR}/").removeprefix("./").rstrip("/")
    if pattern in names:
        return [pattern]
    parts = pattern.split("/")
    anchored = parts if len(parts) > 1 else ["**", *parts]
    matches = [name for name in names if _fits(anchored, name.split("/"))]
    if not matches and len(parts) > 1 and parts[0] == "outputs":
        # Suites often name a file by where it is stored, not by where the agent put it.
        return matching("/".join(parts[1:]), names)
    return matches


def _fits(pattern: Sequence[str], path: Sequence[str]) -> bool:
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(path) and (path[at] == part or fnmatchcase(path[at], part))}
        if not reached:
            return False
    return True
