"""The `scenarios` dialect of eval.yaml, which skill-validator reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skill_evals.suites.model import Kind
from skill_evals.suites.parsing.documents import SUFFIXES, mentions, read_object
from skill_evals.suites.parsing.entries import as_list
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.written.suite import (
    REASON,
    RESULTS,
    SOURCE,
)
from skill_evals.wording import brief

_CHECKS: dict[str, dict[str, Any]] = {
    "output_contains": {"type": "contains", "ignore_case": True},
    "output_not_contains": {"type": "not_contains", "ignore_case": True},
    "output_matches": {"type": "regex", "ignore_case": True},
    "output_not_matches": {"type": "not_regex", "ignore_case": True},
    "file_exists": {"type": "file_exists", "scope": "folder"},
    "file_not_exists": {"type": "file_absent"},
    "file_contains": {"type": "contains", "scope": "folder"},
    "file_not_contains": {"type": "not_contains", "scope": "folder"},
    "exit_success": {"type": "regex", "pattern": r"\S", "text": "The agent gives an answer"},
}
_TOOLS = {"view": "Read", "create": "Write", "create_file": "Write", "powershell": "Bash", "rg": "Grep"}
"""The dialect's names that no agent of ours has."""
_TRANSLATED = ("assertions", "expect_tools", "reject_tools", "max_turns", "max_tokens", "timeout", "expect_activation")
_NOT_TEST_FILES = ("pin.json", "labels.json", "calibration.json")


def claim(path: Path) -> Kind | None:
    rows = read_object(path).get("scenarios") if mentions(path, b"scenarios") else None
    if not isinstance(rows, list):
        return None
    cases = [row for row in rows if isinstance(row, dict) and "prompt" in row]
    has_checks = any(row.keys() & {"rubric", *_TRANSLATED} for row in cases)
    return "evals" if has_checks and not any(row.keys() & RESULTS for row in cases) else None


def read(path: Path, log: ProblemLog) -> dict[str, Any]:
    document = read_object(path)
    rows = document.pop("scenarios")
    return document | {"evals": [_case(row, path, log) if isinstance(row, dict) else row for row in rows]}


def _case(row: dict[str, Any], path: Path, log: ProblemLog) -> dict[str, Any]:
    case = {key: value for key, value in row.items() if key not in _TRANSLATED}
    written = row.get("assertions")
    if isinstance(written, dict) and "type" not in written:
        # A mapping from type to operand cannot share a list with the constraints, so it goes under another name.
        case["assertions"] = list(_constraints(row))
        case["checks"] = written
    else:
        case["assertions"] = [*map(_check, as_list(written)), *_constraints(row)]
    if "timeout" in row:
        case["limits"] = {"seconds": row["timeout"]}
    if row.get("expect_activation") is False:
        case["should_trigger"] = False
    if isinstance(row.get("setup"), dict):
        case |= _setup(case.pop("setup"), path, log)
        case["files"] += as_list(row.get("files"))
    return case


def _check(written: Any) -> Any:
    if not isinstance(written, dict):
        return written
    if written.get("type") == "run_command_and_assert":
        return {"text": brief(written, 200), REASON: "its command is not run; write it as a `script` check"}
    written_type = str(written.get("type"))
    check = dict(written)
    if meaning := _CHECKS.get(written_type):
        check = meaning | written | {"type": meaning["type"]}
    pattern = written.get("pattern")
    matches_the_answer = "output_" in written_type and "regex" in check["type"]
    # There `^` and `$` mean the ends of the whole answer.
    if matches_the_answer and isinstance(pattern, str) and ("^" in pattern or "$" in pattern):
        check["pattern"] = f"(?-m:{pattern})"
    return check


def _constraints(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for key, kind in (("expect_tools", "tool_called"), ("reject_tools", "tool_not_called")):
        yield from ({"type": kind, "tool": _TOOLS.get(str(tool), tool)} for tool in as_list(row.get(key)))
    if "max_tokens" in row:
        yield {"type": "max_tokens", "value": row["max_tokens"]}
    if "max_turns" in row:
        yield {"type": "max_turns", "value": row["max_turns"]}


def _setup(setup: dict[str, Any], path: Path, log: ProblemLog) -> dict[str, Any]:
    files = as_list(setup.get("files"))
    given: dict[str, Any] = {"files": files}
    if setup.get("copy_test_files"):
        given = {"files": _test_files(path, files) + files, SOURCE: path}
    if commands := as_list(setup.get("commands")):
        # One may fail on purpose, such as the build whose log the agent is to explain.
        given["setup"] = "\n".join([*(f"({command}\n)" for command in commands), "true"])
    for key in sorted(setup.keys() - {"files", "copy_test_files", "commands"}):
        advice = "; use --context plugin" if key.startswith("additional_required") else ""
        log.warn(f"`setup.{key}` is not understood, and is ignored{advice}")
    return given


def _test_files(suite: Path, listed: list[Any]) -> list[dict[str, str]]:
    """The files beside the suite as fixtures, but for those that hold tests or that a `listed` file replaces."""
    replaced = {file.get("path") for file in listed if isinstance(file, dict)}
    fixtures = []
    for file in sorted(suite.parent.iterdir()):
        holds_queries = file.suffix in SUFFIXES and "trigger" in file.name
        if file.name not in (*replaced, suite.name, *_NOT_TEST_FILES) and not holds_queries:
            fixtures.append({"path": file.name, "source": file.name})
    return fixtures
