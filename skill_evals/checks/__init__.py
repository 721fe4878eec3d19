"""One small type for each kind of assertion. The editor schema is generated from these."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from skill_evals_runner.data import Data


class _Assertion(Data):
    text: str
    """How reports name it. For a judged assertion, the sentence itself."""
    turn: int | None = Field(default=None, ge=1)
    """Look at this turn of the conversation only, counting from 1."""
    about_skill: bool = False
    """It only says that the skill was used, which no baseline could pass, so it is no part of the lift."""


class _OnText(_Assertion):
    path: str | None = None
    """The output file to read instead of the answer."""


class Sentence(_Assertion):
    type: Literal["judged"] = "judged"


class Contains(_OnText):
    type: Literal["contains", "not_contains"]
    value: str = Field(min_length=1)
    ignore_case: bool = False


class ContainsSome(_OnText):
    type: Literal["contains_any", "contains_all", "contains_none"]
    values: tuple[Annotated[str, Field(min_length=1)], ...] = Field(min_length=1)
    ignore_case: bool = False


class Regex(_OnText):
    type: Literal["regex", "not_regex"]
    pattern: str = Field(min_length=1)
    ignore_case: bool = False


class FileExists(_Assertion):
    type: Literal["file_exists"] = "file_exists"
    path: str
    """A glob over the files that the agent made or changed."""


class JsonSchema(_OnText):
    type: Literal["json_schema"] = "json_schema"
    json_schema: dict[str, Any] = Field(validation_alias="schema", serialization_alias="schema")

    model_config = Data.model_config | {"validate_by_name": True, "serialize_by_alias": True}


class JsonPath(_OnText):
    type: Literal["json_path"] = "json_path"
    query: str
    """A JSONPath, such as `$.rows[0].total`."""
    value: Any


class EqualsFile(_OnText):
    type: Literal["equals_file"] = "equals_file"
    reference: Path
    """The expected content, found as fixtures are. It is never staged."""


class Language(_OnText):
    type: Literal["language"] = "language"
    value: str
    """An ISO 639-1 code."""


class Script(_Assertion):
    type: Literal["script"] = "script"
    command: str
    timeout: float = Field(default=60, gt=0)


class ToolUse(_Assertion):
    type: Literal["tool_called", "tool_not_called"]
    tool: str
    pattern: str | None = None
    """A regular expression that the call's input must match."""


class ToolOrder(_Assertion):
    type: Literal["tool_order"] = "tool_order"
    tools: tuple[str, ...] = Field(min_length=2)
    """Called in this order, with any others in between."""


class Ceiling(_Assertion):
    type: Literal["max_tokens", "max_cost", "max_seconds"]
    value: float = Field(ge=0)


class Section(Data):
    name: str
    criteria: str = ""
    weight: float = Field(default=1, gt=0)


class Rubric(_Assertion):
    type: Literal["rubric"] = "rubric"
    sections: tuple[Section, ...] = Field(min_length=1)
    pass_mark: float = Field(default=70, ge=0, le=100)


class Fact(Data):
    text: str
    category: str | None = None


class Facts(_Assertion):
    type: Literal["facts"] = "facts"
    facts: tuple[Fact, ...] = Field(min_length=1)
    min_recall: float = Field(default=1, ge=0, le=1)
    min_precision: float = Field(default=0, ge=0, le=1)


class Unsupported(_Assertion):
    """Written for another tool or for a person. Reported, never run and never scored."""

    type: Literal["unsupported"] = "unsupported"
    reason: str


Judged = Sentence | Rubric | Facts
Assertion = Annotated[
    Sentence | Rubric | Facts | Contains | ContainsSome | Regex | FileExists | JsonSchema | JsonPath | EqualsFile
    | Language | Script | ToolUse | ToolOrder | Ceiling | Unsupported,
    Field(discriminator="type"),
]  # fmt: skip
