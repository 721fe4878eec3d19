"""Checks on an answer or output file that holds JSON."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from pydantic import ConfigDict, Field

from skill_evals.checks import json_worker
from skill_evals.checks.base import CannotGrade, CheckFailed, NotBlank, Result, Submission, TextCheck, validated_by
from skill_evals.errors import InputError
from skill_evals.wording import brief
from skill_evals_runner.data import first_few

WORKER_SECONDS = 10
_MAY_HANG = re.compile(r'"pattern(?:Properties)?"|(?:match|search)\(')


def _validate_schema(_: str, schema: dict[str, Any]) -> None:
    from jsonschema import SchemaError

    if not isinstance(schema.get("$schema", ""), str):
        raise InputError("`schema` is not a valid JSON Schema: `$schema` must be text")
    try:
        json_worker.schema_validator(schema)
    except SchemaError as error:
        raise InputError(f"`schema` is not a valid JSON Schema: at {error.json_path}, {error.message}") from error


def _validate_query(_: str, query: str) -> None:
    import jsonpath_rfc9535 as jsonpath

    try:
        jsonpath.compile(json_worker.rooted(query))
    except (jsonpath.JSONPathError, RecursionError) as error:
        raise InputError(f"{brief(query)} is not a valid JSONPath: {str(error).splitlines()[0]}") from error


class JsonSchema(TextCheck):
    """The JSON fits a schema."""

    type: Literal["json_schema"] = "json_schema"
    json_schema: Annotated[dict[str, Any], validated_by(_validate_schema), Field(alias="schema")]

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    def describe(self) -> str:
        return f"{self.subject} is JSON that fits the schema"

    async def grade(self, submission: Submission) -> Result:
        return await _apply({"schema": self.json_schema}, self, submission)


class JsonPath(TextCheck):
    """The JSON has a value at a JSONPath."""

    type: Literal["json_path"] = "json_path"
    query: Annotated[NotBlank, validated_by(_validate_query)]
    """A JSONPath, such as `$.rows[0].total`."""
    value: Any

    def describe(self) -> str:
        return f"{self.subject} has {brief(self.value, 120)} at {self.query}"

    @property
    def expected(self) -> list[str]:
        return [] if self.value is None or isinstance(self.value, bool) else [str(self.value)]

    async def grade(self, submission: Submission) -> Result:
        return await _apply({"query": self.query, "value": self.value}, self, submission)


async def _apply(rule: dict[str, Any], check: TextCheck, submission: Submission) -> Result:
    from anyio.to_thread import run_sync

    written = json.dumps(rule, default=str)  # YAML suites can hold dates.
    texts = await run_sync(submission.texts, check.path, check.turn)
    documents = {name: await run_sync(_parse, name, text) for name, text in texts.items()}
    detail = ""
    for name, document in documents.items():
        task = json.loads(written) | {"document": document}
        if _MAY_HANG.search(written):
            passed, detail = await _in_subprocess(task)
        else:
            passed, detail = await run_sync(json_worker.apply, task)
        if passed is None:
            raise CannotGrade(f"Could not check {name}: {detail}.")
        if not passed:
            return False, f"In {name}: {detail}."
    return True, f"In {first_few(documents, 10)}: {detail}."


def _candidates(name: str, text: str) -> Iterator[str]:
    """The whole text, then the last code block that is marked as JSON or, failing that, not marked at all."""
    yield text
    # Whatever reads a .json file later would choke on a fence, so there it is a fault.
    if not name.lower().endswith(".json"):
        from markdown_it import MarkdownIt

        fences = [token for token in MarkdownIt().disable("inline").parse(text) if token.type == "fence"]
        marked = [fence for fence in fences if fence.info.lower().split()[:1] == ["json"]]
        unmarked = [fence for fence in fences if not fence.info.strip()]
        if blocks := marked or unmarked:
            yield blocks[-1].content


def _parse(name: str, text: str) -> Any:
    problem = None
    for candidate in _candidates(name, text):
        try:
            return json.loads(candidate, parse_constant=_refuse)
        except ValueError as error:
            problem = error
        except RecursionError as error:
            raise CannotGrade(f"The JSON in {name} is nested too deeply to check.") from error
    raise CheckFailed(f"There is no valid JSON in {name}: {problem}.")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


async def _in_subprocess(task: dict[str, Any]) -> json_worker.Result:
    from skill_evals_runner.processes.environment import child_environment
    from skill_evals_runner.processes.process import run_command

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
