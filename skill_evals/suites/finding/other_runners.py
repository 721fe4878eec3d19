"""Suites that were written for other runners. They are not read, but they are named, and kept from agents."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from skill_evals.suites.parsing.documents import SUFFIXES, mentions, read_object
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.readers import foreign_kind, is_suite, open_suite
from skill_evals.suites.parsing.written.suite import ANSWERS
from skill_evals.suites.paths import SKILL_FILE, is_generated, real, within

TESTS_NAME = re.compile(r"(?<![a-z])(eval(s|uations?)?|test(s|ing)?)(?![a-z])", re.IGNORECASE)
_NAMED = re.compile(r"(?<![\w./-])(?:file://|\./)?(\w[\w.-]*(?:/|\.(?:ya?ml|jsonl?|csv)\b))")
_OUR_JUNIT = b'<testsuites name="skill-lift"'
_DEPTH = 3


def runner_of(path: Path) -> str | None:
    """Whose suite this file or folder is."""
    if path.name.startswith("promptfooconfig."):
        return "promptfoo"
    for runner, marks in (("Tessl", ("task.md", "criteria.json")), ("Harbor", ("task.toml", "instruction.md"))):
        if all(os.path.lexists(path / name) for name in marks):
            return runner
    if not (path.stem == "eval" or path.stem.endswith(".eval")) or not mentions(path, b"tasks", b"cases"):
        return None
    match read_object(path):
        case {"tasks": [str(), *_]}:
            return "waza"
        case {"tasks": [{"instruction": _}, *_]}:
            return "skillgrade"
        case {"cases": {"files": list()}}:
            return "skill-up"
    return None


def holds_answers(path: Path) -> bool:
    """Whether it is a suite of any runner's, or a report of ours that quotes one."""
    if path.suffix == ".xml" and path.is_file():
        with path.open("rb") as file:
            return _OUR_JUNIT in file.read(200)
    is_named_so = any(map(TESTS_NAME.search, path.parts[-3:]))
    if is_named_so and (path / "graders").is_dir():  # A case of `claude plugin eval`.
        return os.path.lexists(path / "prompt.md") or os.path.lexists(path / "case.yaml")
    return bool(runner_of(path)) or (is_named_so and path.suffix in SUFFIXES and path.is_file() and is_suite(path))


def tests_in(folder: Path, is_one: Callable[[Path], object] = holds_answers, depth: int = _DEPTH) -> Iterator[Path]:
    """The suites in a folder that is named for tests."""
    if is_one(folder):
        yield folder
    elif depth and os.path.isdir(folder) and not (is_generated(folder) or os.path.lexists(folder / SKILL_FILE)):  # noqa: PTH112
        for child in _children(folder):
            yield from tests_in(child, is_one, depth - 1)


def _children(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if os.access(folder, os.R_OK) else []


def other_tests(skill: Path, body: str) -> dict[Path, list[Path]]:
    """The suites in a skill's folder, each with the files and folders that hold its answers."""
    found: dict[Path, list[Path]] = {}
    for place in _children(skill):
        may_hold_tests = TESTS_NAME.search(place.name) or (place.is_file() and runner_of(place))
        if not may_hold_tests:
            continue
        for suite in tests_in(place):
            if not _is_material(suite.relative_to(skill), body):
                found[suite] = _answers_of(suite, place, body)
    return found


def _answers_of(suite: Path, place: Path, body: str) -> list[Path]:
    """What to hide along with a suite. `place` is the file or folder beside SKILL.md in which it was found."""
    listed = []
    if suite.is_file() and foreign_kind(suite):
        listed = open_suite(suite, ProblemLog(suite)).paths_under(ANSWERS)
    if suite == place:
        return [suite, *_named_by(suite, body), *listed]
    if runner_of(suite) or place.name.lower().startswith("eval"):
        return [place, *listed]
    return [suite, *listed]


def _is_material(suite: Path, body: str) -> bool:
    """Whether it is an example for the agent to follow: the skill's text names it, and it is not among the tests."""
    return suite.as_posix() in body and not TESTS_NAME.fullmatch(suite.parts[0])


def _named_by(suite: Path, body: str) -> Iterator[Path]:
    """The graders, tasks and solutions beside SKILL.md that a suite there points to, and the skill does not."""
    for name in set(_NAMED.findall(str(read_object(suite)))):
        path = suite.with_name(name.rstrip("/"))
        is_the_skills = name in body or name in ("scripts/", "references/", "assets/")
        if not is_the_skills and path.exists() and not within(suite, [real(path)]):
            yield path
