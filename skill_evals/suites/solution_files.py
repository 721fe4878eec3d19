"""Keeps from agents the files that a case's solution uses, without taking any away that the skill needs.

A solution may well run the skill's own script, or read its data. So a file is the solution's only if nothing else that
is staged mentions it. Files under `evals/` are never staged, and need none of this.
"""

import os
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
from skill_evals.suites.paths import MANIFEST, real, text_of, within

_PLUGIN_PARTS = frozenset({"skills", "agents", "commands", "hooks", "bin", ".claude-plugin"})
"""What Claude Code finds in a plugin without its being mentioned."""
_NAME_OF_AN_ANSWER = re.compile(r"(?<![a-z])(?:solve|solution|oracle|golden|answer|expected)s?(?![a-z])", re.IGNORECASE)


def files_of_solutions(suite: Suite) -> list[Path]:
    """The files and folders outside the suite's own that only its solutions use."""
    used = dict.fromkeys(path for case in suite.cases for path in _used_by(suite, case))
    return list(dict.fromkeys(place for path in used if (place := _only_the_solutions(path, suite))))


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
        paths.note_those_from_the_skill(text_of(script))
    yield from map(real, paths.named)


def _only_the_solutions(path: Path, suite: Suite) -> Path | None:
    """The largest place around a path that nothing else needs, or None if the path itself may be needed.

    In the skill, a folder that is mentioned is needed whole. Around it, such a folder may hold anything, so each place
    in it is weighed by itself.
    """
    skill = suite.skill
    if within(path, suite.private):
        return None
    places = [place for place in reversed((path, *path.parents)) if not within(skill.path, [place])]
    if within(path, [skill.path]) and not skill.is_plugin:
        home = skill.path
        places = [place for place in places[:1] if place.name not in SKILL_PARTS]
    else:
        home = next((folder for folder in path.parents if os.path.lexists(folder / MANIFEST)), skill.path)
        # A file that a plugin loads by its place needs no mention, so there only the name of an answer tells.
        is_loaded = any(place.name in _PLUGIN_PARTS for place in path.parents if within(place, [home]))
        is_told_by_name = is_loaded or not within(path, [home]) or path.name.startswith(".")
        places = [place for place in places if place.name not in SKILL_PARTS]
        if is_told_by_name:
            places = [place for place in places if _NAME_OF_AN_ANSWER.search(place.name)]
    staged: list[Path] = []
    with suppress(InputError, OSError):  # Staging says what is wrong with these files.
        staged = list(skill_files(home, suite.private).values()) if places else []
    for place in places:
        if not _is_mentioned(place, "\n".join(text_of(file) for file in staged if not within(file, [place]))):
            return place
    return None


def _is_mentioned(top: Path, text: str) -> bool:
    """A folder's name may be an ordinary word, so it counts only where it is written as a path or in quotes."""
    name = re.escape(top.name)
    if top.is_dir():
        return bool(re.search(rf"(?<![\w-]){name}/|[\"'`/]{name}[\"'`]|(?:from|import) {name}\b", text))
    stem = re.escape(top.stem)
    return bool(re.search(rf"(?<![\w-]){name}(?![\w-])|(?:from|import) \.?{stem}\b|\./{stem}[\"']", text))
