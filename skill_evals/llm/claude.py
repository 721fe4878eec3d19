"""The Claude Code CLI as a model, for a subscription with no API key."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from skill_evals.llm.api import content_blocks
from skill_evals.llm.base import IMAGES, PDF, CutOff, InvalidReply, Meter, Question, describe_schema
from skill_evals_runner.agents.claude.login import ClaudeLogin
from skill_evals_runner.agents.claude.usage import usage_limit_of
from skill_evals_runner.agents.headless import Record, parse_line
from skill_evals_runner.events import Usage
from skill_evals_runner.job import AgentError, ErrorKind, kind_of_status
from skill_evals_runner.processes.process import CompletedCommand, run_command
from skill_evals_runner.processes.temporary import temporary_root
from skill_evals_runner.usage_limits import BILLING_ADVICE

_FLAGS = (
    "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--tools", "",
    "--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence",
    "--system-prompt-file", "system.txt", "--settings", "login.json",
)  # fmt: skip
_VARIABLES = {
    # `ask` does the retrying, and tells the model what was wrong.
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "MAX_STRUCTURED_OUTPUT_RETRIES": "1",
    # No question is asked twice, so a cache write would be paid for and never read.
    "DISABLE_PROMPT_CACHING": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}
# The CLI obeys a /command and expands an @file in the last block of a message, so that block is always ours.
_CLOSING = "Give your reply through the StructuredOutput tool."
_NOT_INSTALLED = "Claude Code is not on PATH. Install it and log in, or set ANTHROPIC_API_KEY."
_KINDS: dict[str, ErrorKind] = {"authentication_failed": "auth", "billing_error": "billing", "model_not_found": "model"}
_ADVICE = {
    "auth": " Run `claude` and log in, or set ANTHROPIC_API_KEY.",
    "billing": BILLING_ADVICE,
    "model": " Check --judge-model.",
}


class ClaudeModel:
    """A `Model` that answers by running the Claude Code CLI."""

    reports_cost = True
    media_types = IMAGES | {PDF}
    max_chars = 400_000

    def __init__(self, name: str, timeout: float) -> None:
        program = shutil.which("claude")
        if not program:
            raise AgentError("unavailable", _NOT_INSTALLED)
        self.name = name
        self._program = str(Path(program).absolute())
        self._timeout = timeout
        # An alias such as `sonnet` can mean another model after each update of Claude Code.
        meaning = ClaudeLogin().aliases.get(name) or str(Path(program).stat().st_mtime_ns)
        self.origin = "" if name.startswith("claude-") else meaning

    async def complete(self, question: Question, schema: dict[str, Any], meter: Meter) -> str:
        done = await self._run(question, schema)
        # Not splitlines, which also splits at characters that JSON may hold unescaped.
        records = [parse_line(line) for line in done.stdout.split("\n")]
        result = self._result_in(records, done)
        for model, spent in result.get("modelUsage", {}).items():
            meter(_usage(model, spent))
        if result.get("is_error"):
            plan = _last_value(records, "rate_limit_info", {})
            if limit := usage_limit_of(result, plan):
                raise limit
        return _reply(result, str(_last_value(records, "error", "")))

    async def _run(self, question: Question, schema: dict[str, Any]) -> CompletedCommand:
        argv = [self._program, *_FLAGS, f"--model={self.name}"]
        if question.enforce_schema:
            argv += ["--json-schema", json.dumps(schema)]
            closing = _CLOSING
        else:
            closing = describe_schema(schema)
        content = content_blocks(replace(question, parts=(*question.parts, closing)))
        login = ClaudeLogin()
        with tempfile.TemporaryDirectory(dir=temporary_root()) as folder:
            Path(folder, "system.txt").write_text(question.system, encoding="utf-8")
            Path(folder, "login.json").write_text(json.dumps(login.helpers), encoding="utf-8")
            # A judge that is ended in the middle of a renewal of its own would log the user out.
            async with login.lent(self._program, Path(folder, "login")) as (storage, _):
                return await run_command(
                    argv,
                    cwd=Path(folder),
                    env=login.environment() | _VARIABLES | storage,
                    stdin=json.dumps({"type": "user", "message": {"role": "user", "content": content}}) + "\n",
                    timeout=self._timeout,
                )

    def _result_in(self, records: list[Record], done: CompletedCommand) -> Record:
        """The record that ends Claude Code's output. Without one, it hung or crashed."""
        for record in records:
            if record.get("type") == "result":
                return record
        if done.code is None:
            raise AgentError("hang", f"Claude Code gave no reply in {self._timeout:g} s")
        raise AgentError("crash", f"Claude Code exited with code {done.code}: {done.stderr.strip()[-500:]}")


def _last_value(records: list[Record], key: str, default: object) -> Any:
    return next((record[key] for record in reversed(records) if key in record), default)


def _usage(model: str, spent: dict[str, Any]) -> Usage:
    return Usage(
        model=model,
        input_tokens=spent["inputTokens"],
        output_tokens=spent["outputTokens"],
        cache_read_tokens=spent["cacheReadInputTokens"],
        cache_write_tokens=spent["cacheCreationInputTokens"],
        cost_usd=spent.get("costUSD"),
    )


def _reply(result: dict[str, Any], error: str) -> str:
    """The text of the reply, or the exception that says why there is none."""
    if "structured_output" in result:
        return json.dumps(result["structured_output"])
    said = str(result.get("result") or "; ".join(result.get("errors", [])))
    if not result.get("is_error"):
        return said
    if result.get("stop_reason") == "refusal":
        raise InvalidReply("the model declined to answer")
    if error == "max_output_tokens":
        # The CLI sets the limit itself, far above ours, and has already asked the model to go on.
        raise CutOff("Claude Code's limit on its length", can_raise=False)
    if result.get("subtype") == "error_max_structured_output_retries":
        raise InvalidReply(f"it had the wrong shape ({said.rpartition('error: ')[2][:500]})")
    kind = _KINDS.get(error) or kind_of_status(result.get("api_error_status") or 500)
    raise AgentError(kind, f"Claude Code said: {said[:500].rstrip('.')}.{_ADVICE.get(kind, '')}")
