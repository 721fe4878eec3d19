"""The cases that pass without any work, as far as that shows with no model and no run. `audit` finds the rest."""

from pathlib import Path

from skill_evals.checks import Check
from skill_evals.checks.files import FileAbsent
from skill_evals.suites.model import Case, Suite
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.wording import brief
from skill_evals_runner.data import first_few
from skill_evals_runner.job import echo_of

ON_NOTHING = "Add an assertion that only real work can pass"
ON_ECHO = "Take the answer out of the prompt, or assert something that only the work can show"


def with_hollow_cases(suite: Suite) -> Suite:
    """The suite, with a warning for each such case."""
    log = ProblemLog(suite.evals_file or Path())
    for case in suite.cases:
        if case.scored and not case.skipped:
            _lint(case, log.at("case", case.id, case.key))
    return suite.model_copy(update={"problems": (*suite.problems, *log.problems())})


def _lint(case: Case, log: ProblemLog) -> None:
    checks = [check for check in case.checks if check.supported and not check.about_skill]
    turns = [case.prompt, *case.follow_ups]

    def turn_of(check: Check) -> str:
        return turns[min(check.turn or len(turns), len(turns)) - 1]

    if all(_passes(check, case, "") for check in checks):
        log.warn(f"an empty answer passes every assertion. {ON_NOTHING}")
    elif all(_passes(check, case, echo_of(turn_of(check))) for check in checks):
        given = [brief(text) for check in checks for text in check.expected if text and text in turn_of(check)]
        since = f", since that holds {first_few(given)}" if given else ""
        message = f"an answer that repeats the prompt and claims success passes every assertion{since}. {ON_ECHO}"
        log.warn(message, kind="passes on an echo")


def _passes(check: Check, case: Case, answer: str) -> bool:
    starts_empty = not (case.fixtures or case.needs.commands)
    return check.passes_without_work(answer) or (isinstance(check, FileAbsent) and starts_empty)
