"""Reading a drafted case that is not in its suite's file yet."""

import os
from typing import Any

from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.model import Case, Suite
from skill_evals.suites.parsing.cases import CaseReader
from skill_evals.suites.parsing.needs import read_needs
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.readers import open_suite
from skill_evals.suites.parsing.written.suite import WrittenTop
from skill_evals_runner.job import Needs


def read_trial_case(suite: Suite, row: dict[str, Any]) -> tuple[Case | None, list[str]]:
    """A row as the suite would read it if it were written there, and what is wrong with it.

    It may not name a file of the project. A model wrote it, and the file may be one that the model must not see.
    """
    path = suite.evals_file or suite.folder / "evals.json"
    log = ProblemLog(path)
    top = WrittenTop(open_suite(path, ProblemLog(path)).top.raw if suite.evals_file else {}, log)
    needs = read_needs(top, PathResolver(suite.skill, path, ()), Needs())
    resolver = PathResolver(suite.skill, path, suite.private)
    reader = CaseReader(top, resolver, needs)
    resolver.consulted.clear()
    cases = list(reader.read([row]))
    if any(map(os.path.lexists, resolver.consulted)):
        return None, ["it names a file of the project; a case has only the `files` that it gives the text of"]
    problems = [problem for problem in log.problems() if problem.place]
    return next(iter(cases), None), [problem.message.removeprefix(f"{problem.place}: ") for problem in problems]
