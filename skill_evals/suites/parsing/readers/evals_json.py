"""Our own suite file, which is skill-creator's and the Agent Skills guide's too, in the layouts that people give it."""

from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.readers.triggers_json import holds_results, query_rows, seems_to_have, top_level
from skill_evals.suites.parsing.written.suite import (
    RawSuite,
    WrittenCase,
    WrittenTop,
)
from skill_evals.wording import brief

_MARKS_OF_A_CASE = (
    "assertions",
    "sentences",
    "expected_output",
    "must_have",
    "must_not_have",
    "must_not",
    "turns",
    "user_replies",
)


def has_shape(path: Path) -> bool:
    """Whether a file has prompts with checks, and no results."""
    log = ProblemLog(path)
    try:
        raw = parse(read_document(path), log)
    except InputError:
        return seems_to_have(path, WrittenCase, ("prompt", "turns"), _MARKS_OF_A_CASE)
    entries = [WrittenCase(row, log) for row in raw.cases if isinstance(row, dict)]
    has_tests = any(_has_prompt(entry) and any(map(entry.values, _MARKS_OF_A_CASE)) for entry in entries)
    return has_tests and not holds_results(raw.top, raw.cases)


def parse(document: Any, log: ProblemLog) -> RawSuite:
    """The cases and queries of a parsed file. Raises `InputError` if it has neither."""
    top = top_level(document, "evals", log)
    if not top.keys("evals") and _has_prompt(WrittenCase(top.raw, log)):
        return RawSuite(WrittenTop({}, log), cases=[top.raw])
    cases = [row for value in top.evals for row in _case_rows(value, top)]
    queries = query_rows(top, ("queries",))
    if not top.keys("evals") and not queries:
        raise InputError(top.lacks("list of cases", "evals"))
    top.report_unknown()
    if cases and all(_is_only_a_query(row, log) for row in cases):
        return RawSuite(top, queries=[(row, None) for row in cases] + queries)
    return RawSuite(top, cases, queries)


def _has_prompt(entry: WrittenCase) -> bool:
    return bool(entry.values("prompt") or entry.values("prompt_file") or entry.values("turns"))


def _case_rows(value: Any, top: WrittenTop) -> list[Any]:
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        raise InputError(f"`{top.keys('evals')[0]}` must be a list of cases, not {brief(value)}")
    if all(isinstance(row, dict) for row in value.values()):
        return [{"id": id} | row for id, row in value.items()]
    return [value]


def _is_only_a_query(row: Any, log: ProblemLog) -> bool:
    entry = WrittenCase(row if isinstance(row, dict) else {}, log)
    return "query" in entry.raw and bool(entry.keys("should_trigger")) and not any(map(entry.values, _MARKS_OF_A_CASE))
