"""What a command tells whoever is watching."""

from collections.abc import Sequence

from skill_evals.records import StoredRun


class Progress:
    """Hears of a command's progress. This base class tells no one."""

    interactive = False
    """Whether someone is there to answer a question."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def planned(self, runs: int) -> None:
        """This many more runs are expected; fewer, if negative."""

    def started(self, label: str) -> None: ...

    def finished(self, label: str, run: StoredRun, fresh: bool) -> None:
        """A run is stored and graded. It is not `fresh` if it was resumed or reused."""

    def spent(self, usd: float | None) -> None:
        """The command's total so far; None once a price is unknown."""

    def note(self, text: str) -> None: ...

    def note_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.note(text)

    def confirm(self, question: str) -> bool:
        """True where there is nobody to ask."""
        return True

    def choose(self, question: str, choices: Sequence[str]) -> str:
        """The last choice where there is nobody to ask."""
        return choices[-1]
