"""Checks on an answer or output file that holds JSON."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from anyio import to_thread

from skill_evals.checks import JsonPath, JsonSchema
from skill_evals.judging import json_worker
from skill_evals.judging.rows import CannotTell, Finding, Unmet, listed
from skill_evals.judging.submission import Submission
from skill_evals_runner.environment import child_environment
from skill_evals_runner.process import run_command

WORKER_SECONDS = 10
_MAY_HANG = re.compile(r'"pattern(?:Properties)?"|(?:match|search)\(')


async def check_json(check: JsonSchema | JsonPath, submission: Submission) -> Finding:
    rule = (
        {"schema": check.json_schema} if isinstance(check, JsonSchema) else {"query": check.query, "value": check.value}
    )
    written = json.dumps(rule, default=str)  # YAML suites can hold dates.
    found = await to_thread.run_sync(_documents, check, submission)
    detail = ""
    for name, document in found.items():
        task = json.loads(written) | {"document": document}
        passed, detail = await (
            _apart(task) if _MAY_HANG.search(written) else to_thread.run_sync(json_worker.apply, task)
        )
        if passed is None:
            raise CannotTell(f"Could not check {name}: {detail}.")
        if not passed:
            return False, f"In {name}: {detail}."
    return True, f"In {listed(list(found))}: {detail}."


def _documents(check: JsonSchema | JsonPath, submission: Submission) -> dict[str, Any]:
    texts = submission.texts(check.path, check.turn)
    # Whatever reads a .json file later would choke on a fence, so there it is a fault.
    return {name: _parse(name, text, fenced=not name.lower().endswith(".json")) for name, text in texts.items()}


def _candidates(text: str, *, fenced: bool) -> Iterator[str]:
    """The whole text, then the last code block that is marked as JSON or, failing that, not marked at all."""
    yield text
    if fenced:
        from markdown_it import MarkdownIt

        fences = [token for token in MarkdownIt().disable("inline").parse(text) if token.type == "fence"]
        marked = [fence for fence in fences if fence.info.lower().split()[:1] == ["json"]]
        yield from (fence.content for fence in (marked or [fence for fence in fences if not fence.info.strip()])[-1:])


def _parse(name: str, text: str, *, fenced: bool) -> Any:
    problem = None
    for candidate in _candidates(text, fenced=fenced):
        try:
            return json.loads(candidate, parse_constant=_refuse)
        except ValueError as error:
            problem = error
        except RecursionError as error:
            raise CannotTell(f"The JSON in {name} is nested too deeply to check.") from error
    raise Unmet(f"There is no valid JSON in {name}: {problem}.")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


async def _apart(task: dict[str, Any]) -> json_worker.Result:
    program = Path(json_worker.__file__)
    done = await run_command(
        [sys.executable, "-P", str(program), str(WORKER_SECONDS)],
        cwd=program.parent,
        env=child_environment(("PYTHON*",)),
        stdin=json.dumps(task),
        timeout=WORKER_SECONDS * 3,
    )
    if done.code is None or done.stderr.startswith("Timeout"):
        return None, f"it did not finish in {WORKER_SECONDS} seconds, so simplify the patterns"
    if done.code:
        return None, done.stderr.strip().rpartition("\n")[2]
    passed, detail = json.loads(done.stdout)
    return passed, detail
