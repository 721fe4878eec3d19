"""Whether a `cmd:` agent or a plug-in is one that reports its tool calls, as the runs of an iteration show."""

from contextlib import suppress

from skill_evals.checks.trajectory import CallCheck
from skill_evals.errors import InputError
from skill_evals.judging import gaps
from skill_evals.records import StoredRun
from skill_evals.store.iteration import Iteration
from skill_evals.suites.model import Case


class CallReports:
    """Learns it from the runs as they are graded. A run without calls may be graded before any that has some."""

    def __init__(self, iteration: Iteration) -> None:
        self._iteration = iteration
        self._has_read_stored_runs = False
        self.are_made = False
        """Some run has reported a call."""
        self._graded_early: dict[str, Case] = {}

    def learn_from(self, case: Case, run: StoredRun) -> None:
        """Take in a run that is about to be graded."""
        if self.are_made or gaps.is_from_built_in_agent(run.record):
            return
        self.are_made = self._has_reported(run)
        if self.are_made or not any(isinstance(check, CallCheck) for check in case.checks):
            return
        if not self._has_read_stored_runs:
            self._has_read_stored_runs = True
            with suppress(InputError):
                self.are_made = any(map(self._has_reported, self._iteration.runs()))
        if not self.are_made:
            self._graded_early[run.id] = case

    def case_to_grade_again(self, run: StoredRun) -> Case | None:
        """The run's case, if some of it was left ungraded before it was known that the agent reports calls."""
        if self.are_made and run.grading and run.grading.ungraded:
            return self._graded_early.pop(run.id, None)
        return None

    def _has_reported(self, run: StoredRun) -> bool:
        with suppress(InputError):
            return bool(run.record.tool_calls) and gaps.tells_of_calls(self._iteration.folder_of(run).events())
        return False
