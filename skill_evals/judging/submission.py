"""A stored run as an assertion sees it: the whole of it, or one turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from skill_evals.errors import InputError
from skill_evals.judging import documents
from skill_evals.judging.rows import CannotTell, Unmet, listed
from skill_evals.store.runs import ANSWER, RunFolder
from skill_evals_runner.events import Answer, Event, UserMessage
from skill_evals_runner.job import RUN_DIR

T = TypeVar("T")


@dataclass
class Submission:
    """Each part is read on first use, so a check on the answer never parses the transcript."""

    run: RunFolder

    @cached_property
    def outputs(self) -> dict[str, Path]:
        return self.run.outputs()

    @cached_property
    def left_out(self) -> dict[str, str]:
        """Files that the agent made but the run does not hold, and why."""
        record = self.run.record()
        return {name: f"was not stored ({reason})" for name, reason in record.left_out.items()} if record else {}

    @cached_property
    def turns(self) -> list[list[Event]]:
        try:
            events = self.run.events()
        except InputError as error:
            raise CannotTell(f"The stored transcript is damaged: {error}") from error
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
        return self.run.answer()

    def events(self, turn: int | None) -> list[Event]:
        if turn is None:
            return [event for events in self.turns for event in events]
        if turn > len(self.turns):
            raise Unmet(f"The conversation ended before turn {turn}.")
        return self.turns[turn - 1]

    def answer(self, turn: int | None) -> str:
        if turn is None:
            return self.last_answer
        answers = [event.text for event in self.events(turn) if isinstance(event, Answer)]
        if not answers:
            raise Unmet(f"The agent gave no answer in turn {turn}.")
        return answers[-1]

    def files(self, pattern: str) -> dict[str, Path]:
        if not (names := matching(pattern, list(self.outputs))):
            if lost := matching(pattern, list(self.left_out)):
                raise CannotTell(f"{lost[0]} {self.left_out[lost[0]]}.")
            made = listed(list(self.outputs)) or "no files"
            raise Unmet(f"No output file matches {pattern}. The agent made {made}.")
        return {name: self.outputs[name] for name in names}

    def is_answer(self, path: str) -> bool:
        """Users see the answer stored under this name. A file that the agent itself named so comes first."""
        return path in (ANSWER, f"outputs/{ANSWER}") and not matching(path, [*self.outputs, *self.left_out])

    def texts(self, path: str | None, turn: int | None) -> dict[str, str]:
        """What a check on text reads, by the name that its evidence uses."""
        if path is None or self.is_answer(path):
            return {"the answer" if turn is None else f"the answer of turn {turn}": self.answer(turn)}
        return {name: read(name, file, documents.text) for name, file in self.files(path).items()}


def read(name: str, file: Path, reader: Callable[[str, bytes], T]) -> T:
    try:
        return reader(name, documents.load(file))
    except documents.Corrupt as error:
        raise Unmet(f"{name} {error}.") from error
    except documents.Unreadable as error:
        raise CannotTell(f"{name} {error}.") from error


def matching(pattern: str, names: list[str]) -> list[str]:
    """The names that a path or glob means. A folder means the files in it, and a bare name may be at any depth."""
    pattern = pattern.replace("\\", "/").removeprefix(f"{RUN_DIR}/").removeprefix("./").rstrip("/")
    if pattern in names:
        return [pattern]
    parts = pattern.split("/")
    anchored = parts if len(parts) > 1 else ["**", *parts]
    found = [name for name in names if _fits(anchored, name.split("/"))]
    if not found and len(parts) > 1 and parts[0] == "outputs":
        # Suites often name a file by where it is stored, not by where the agent put it.
        return matching("/".join(parts[1:]), names)
    return found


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
