"""What an experiment tells whoever is watching. This base class tells no one."""

from skill_evals.records import Run


class Progress:
    def planned(self, runs: int) -> None:
        """This many more runs are expected; fewer, if negative."""

    def started(self, label: str) -> None: ...

    def finished(self, label: str, run: Run, fresh: bool) -> None:
        """A run is stored and graded. It is not `fresh` if it was resumed or reused."""

    def spent(self, usd: float | None) -> None:
        """The command's total so far; None once a price is unknown."""

    def note(self, text: str) -> None: ...
