"""A search as a command: running it, storing its report, and `--apply`."""

from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Generic, Self, TypeVar

from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped, Exit, InputError, Unfinished
from skill_evals.planning.skill import results_folder
from skill_evals.progress import Progress
from skill_evals.report import markdown
from skill_evals.report.blocks import Page
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.base import Study
from skill_evals.studies.lifecycle import run_study
from skill_evals.studies.searching.analysis import SearchRecord
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals.wording import count
from skill_evals_runner.data import Data

R = TypeVar("R", bound=SearchRecord)
P = TypeVar("P", bound=Data)


def read_proposals(path: Path, shape: type[P]) -> P:
    """Read what the model answered in one round, or stop if it was never asked. Resuming so asks nothing twice."""
    proposals = files.read_if_present(path, shape)
    if not proposals:
        raise Unfinished
    return proposals


class SearchStudy(Study, Generic[R]):
    """A study that looks for a better version of the skill. The first of its `kinds` is its command."""

    states_cost = False
    result_type: type[R]

    @classmethod
    @abstractmethod
    def planned(cls, suite: Suite, settings: Settings) -> Self: ...

    @classmethod
    def search(cls, suite: Suite, settings: Settings, progress: Progress) -> CommandResult:
        """Run the whole command: the search, and then `--apply` if it was given."""
        applies = settings.apply and not settings.dry_run
        folder = results_folder(suite.skill, settings)
        if applies and settings.resume:
            # Applying a finished search runs nothing, so it does not need that search's options again.
            earlier = folder.iterations(cls.kinds[0])
            if earlier and cls.is_finished(earlier[-1]):
                return cls._apply(earlier[-1], suite, Exit.BAD_INPUT)
        study = cls.planned(suite, settings)
        if warnings := sum(problem.severity == "warning" for problem in suite.problems):
            progress.note(f"`skill-lift check` has {count(warnings, 'warning')} for this skill.")
        result = run_study(study, progress)
        if applies and study.iteration and not result.stop:
            return cls._apply(study.iteration, suite, Exit.INCOMPLETE)
        return result

    @classmethod
    def was_applied(cls, iteration: Iteration) -> bool:
        """Whether its winner was applied. The runs do not show that, so the earlier result is read."""
        with suppress(InputError):
            return cls.stored_result(iteration, cls.result_type).applied
        return False

    @classmethod
    def publish(cls, iteration: Iteration, result: R, last_line: str | None, code: Exit) -> CommandResult:
        """Write the result and its Markdown report, and return the command's result."""
        page, summary = cls.in_words(result)
        path = cls.result_path(iteration)
        files.write(path, result)
        files.write(path.with_suffix(".md"), markdown.render_page(page))
        lines = [summary, f"Report: {shown(path.with_suffix('.md'))}"]
        if last_line:
            lines.append(last_line)
        stop = CommandStopped(result.stopped) if result.stopped else None
        return CommandResult([result], "\n".join(lines), code, stop, states_stop=True)

    @classmethod
    def _apply(cls, iteration: Iteration, suite: Suite, refusal: Exit) -> CommandResult:
        """Apply a finished search's winner.

        `refusal` is the exit code if the skill has changed, which depends on whether this command spent anything.
        """
        result = cls.stored_result(iteration, cls.result_type)
        try:
            result, message = cls.apply(result, iteration, suite)
        except InputError as error:
            return cls.publish(iteration, result, str(error), refusal)
        return cls.publish(iteration, result, message, Exit.MEASURED)

    @classmethod
    @abstractmethod
    def in_words(cls, result: R) -> tuple[Page, str]:
        """Return its report, and its summary for a terminal, which must give the stop if there was one."""

    @classmethod
    @abstractmethod
    def apply(cls, result: R, iteration: Iteration, suite: Suite) -> tuple[R, str]:
        """Change the skill if the result allows it, and return the result as it then stands and what was done.

        Raises `InputError` if the skill has changed since the search began.
        """
