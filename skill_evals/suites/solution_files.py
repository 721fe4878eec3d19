"""Keeps from agents the files that a case's solution uses, without taking any away that the skill needs.

A solution may well run the skill's own script, or read its data. So a file is the solution's only if nothing else that
is staged mentions it. Files under `evals/` are never staged, and need none of this.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.suites.bundles import skill_files
from skill_evals.suites.commands import ProjectPaths
from skill_evals.suites.fixtures import SKILL_PARTS
from skill_evals.suites.model import Case, Suite
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.paths import real, within

_LARGEST_TEXT = 1_000_000
_NAME_OF_AN_ANSWER = re.compile(r"(?<![a-z])(?:solve|solution|oracle|golden|answer|expected)s?(?![a-z])", re.IGNORECASE)


def files_of_solutions(suite: Suite) -> list[Path]:
    """The files and folders outside the suite's own that only its solutions use."""
    used = dict.fromkeys(path for case in suite.cases for path in _used_by(suite, case))
    tops = dict.fromkeys(_top_of(path, suite) for path in used if not within(path, suite.private))
    candidates = [top for top in tops if top and top.name not in SKILL_PARTS]
    if not candidates:
        return []
    others = []
    with suppress(InputError, OSError):  # Staging says what is wrong with the skill's files.
        others = [
            path for path in skill_files(suite.skill.path, suite.private).values() if not within(path, candidates)
        ]
    text = "\n".join(map(_text_of, others))
    return [top for top in candidates if not _is_mentioned(top, text)]


def lint_solution(suite: Suite, case: Case, log: ProblemLog) -> None:
    """Name a script that is missing, and refuse one that the case's `files` would hand to the agent."""
    command = case.solution and case.solution.command
    if not command:
        return
    for script in _paths_of(suite, case, command).missing:
        log.warn(f"its solution runs {script}, which is in neither the project nor `files`")
    used = set(_used_by(suite, case))
    asked = " ".join([case.prompt, *case.follow_ups])
    for fixture in case.fixtures:
        name = Path(fixture.path).name
        is_used = fixture.path in command or (fixture.source is not None and real(fixture.source) in used)
        if is_used and _NAME_OF_AN_ANSWER.search(name) and name not in asked:
            log.error(f"its solution uses {fixture.path}, which `files` also gives to the agent. Move it out of them")


def _paths_of(suite: Suite, case: Case, command: str) -> ProjectPaths:
    """What a solution's command names. It runs after `setup`, which may have made some files."""
    paths = ProjectPaths(suite, [fixture.path for fixture in case.fixtures])
    paths.resolved(case.needs)
    paths.named.clear()
    paths.missing.clear()
    paths.command(command)
    return paths


def _used_by(suite: Suite, case: Case) -> Iterator[Path]:
    """The project's files that a solution's command names, and those that its scripts name from the skill's folder."""
    if not (case.solution and case.solution.command):
        return
    paths = _paths_of(suite, case, case.solution.command)
    for script in list(paths.named):
        paths.note_those_from_the_skill(_text_of(script))
    yield from map(real, paths.named)


def _top_of(path: Path, suite: Suite) -> Path | None:
    """The largest folder around a path that does not hold the skill, or else the path. None if it is the skill.

    Much else may need what lies outside the skill, so there it must also be named as an answer is.
    """
    apart = [place for place in (path, *path.parents) if not within(suite.skill.path, [place])]
    if suite.skill.is_plugin or not within(path, [suite.skill.path]):
        apart = [place for place in apart if _NAME_OF_AN_ANSWER.search(place.name)]
    return apart[-1] if apart else None


def _is_mentioned(top: Path, text: str) -> bool:
    """A folder's name may be an ordinary word, so it counts only where it is written as a path or in quotes."""
    name = re.escape(top.name)
    if top.is_dir():
        return bool(re.search(rf"(?<![\w-]){name}/|[\"'`/]{name}[\"'`]|(?:from|import) {name}\b", text))
    stem = re.escape(top.stem)
    return bool(re.search(rf"(?<![\w-]){name}(?![\w-])|(?:from|import) \.?{stem}\b|\./{stem}[\"']", text))


def _text_of(path: Path) -> str:
    with suppress(OSError):
        if path.stat().st_size <= _LARGEST_TEXT:
            return path.read_text(encoding="utf-8", errors="replace")
    return ""
