"""The shapes of the model's replies, and the rows of a suite that they stand for.

They are flat, since providers enforce only simple schemas. None has a key that names a file of the project.
Providers do not enforce a text's length either. A blank one is left out or fails its own draft, and not the reply.
"""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from skill_evals.suites.editing.extending import Row
from skill_evals_runner.data import Data

_KEYS_OF_CHECKS = {
    "contains": {"value": "value", "path": "path"},
    "not_contains": {"value": "value", "path": "path"},
    "regex": {"pattern": "value", "path": "path"},
    "not_regex": {"pattern": "value", "path": "path"},
    "file_exists": {"path": "path"},
    "file_absent": {"path": "path"},
    "file_unchanged": {"path": "path"},
    "tool_called": {"tool": "tool", "pattern": "value"},
    "tool_not_called": {"tool": "tool", "pattern": "value"},
    "script": {"command": "value"},
}
"""For each type: the keys that a suite gives it, and the field of the reply that each comes from."""


def _filled(row: Row) -> Row:
    return {key: value for key, value in row.items() if value}


def _require_all(schema: dict[str, Any]) -> None:
    schema["required"] = list(schema["properties"])


class _DraftReply(Data):
    """The model is asked for every field, so that it skips no solution. A reply is not refused for lacking one."""

    model_config = ConfigDict(json_schema_extra=_require_all)


class _DraftedCheck(_DraftReply):
    type: Literal[tuple(_KEYS_OF_CHECKS)]  # type: ignore[valid-type]
    text: str
    value: str = ""
    path: str = ""
    tool: str = ""

    def row(self) -> Row:
        operands = {key: getattr(self, name) for key, name in _KEYS_OF_CHECKS[self.type].items()}
        return _filled({"type": self.type, **operands, "text": self.text})


class DraftedAssertions(_DraftReply):
    """Sentences for the judge, and typed checks."""

    assertions: list[str]
    checks: list[_DraftedCheck] = Field(default_factory=list)

    def row(self) -> Row:
        sentences = dict.fromkeys(text for text in self.assertions if text.strip())
        written: list[Any] = [*sentences, *(check.row() for check in self.checks)]
        return {"assertions": written}


class _DraftedFile(_DraftReply):
    path: str
    content: str


class _DraftedRule(_DraftReply):
    name: str
    when: str
    output: str
    exit: int = 0


class _DraftedAnswer(_DraftReply):
    when: str
    say: str


class _DraftedUser(_DraftReply):
    answers: list[_DraftedAnswer] = Field(default_factory=list)
    instructions: str = ""

    def row(self) -> Row:
        answers = [_filled(answer.model_dump()) for answer in self.answers if answer.when or answer.say]
        return _filled({"answers": answers, "instructions": self.instructions.strip()})


class _DraftedSolution(_DraftReply):
    answer: str = ""
    command: str = ""


class DraftedCase(_DraftReply):
    """One case. The fields are in the order in which the model is to think of them."""

    name: str
    prompt: str
    files: list[_DraftedFile]
    setup: str = ""
    mocks: list[_DraftedRule] = Field(default_factory=list)
    user: _DraftedUser = Field(default_factory=_DraftedUser)
    assertions: list[str]
    checks: list[_DraftedCheck] = Field(default_factory=list)
    solution: _DraftedSolution = Field(default_factory=_DraftedSolution)

    def row(self) -> Row:
        row = {
            "name": self.name.strip() or "draft",
            "prompt": self.prompt,
            "files": [file.model_dump() for file in self.files if file.path or file.content],
            "setup": self.setup.strip(),
            "mocks": self._mocks(),
            "user": self.user.row(),
            **DraftedAssertions(assertions=self.assertions, checks=self.checks).row(),
            "solution": _filled(self.solution.model_dump()),
            "draft": True,
        }
        return _filled(row)

    def _mocks(self) -> Row:
        commands: Row = {}
        servers: Row = {}
        for rule in self.mocks:
            if not (rule.name or rule.output):
                continue
            server, is_tool, name = rule.name.rpartition("/")
            holder = servers.setdefault(server, {}) if is_tool else commands
            written = _filled({"when": rule.when}) | {"output": rule.output} | _filled({"exit": rule.exit})
            holder.setdefault(name, []).append(written)
        return _filled({"commands": commands, "mcp": servers})


class DraftedCases(_DraftReply):
    """The reply to a request for cases."""

    cases: list[DraftedCase] = Field(min_length=1)


class _SiblingsQuery(_DraftReply):
    query: str
    skill: str


class DraftedQueries(_DraftReply):
    """The reply to a request for queries."""

    should_trigger: list[str] = Field(min_length=1)
    for_siblings: list[_SiblingsQuery] = Field(default_factory=list)
    near_misses: list[str] = Field(min_length=1)
