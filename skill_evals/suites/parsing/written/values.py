"""The types of the keys of a suite. Each logs a wrong value and goes on, so `check` shows them all."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from skill_evals.checks import SUPPORTED_KINDS
from skill_evals.suites import limits
from skill_evals.suites.frontmatter import tool_names
from skill_evals.suites.model import Limits, Split
from skill_evals.suites.parsing.entries import Definitions, Entry, Schema, ValueType, as_list, as_text, normal
from skill_evals.suites.parsing.forms import Form
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.prompts import fill_placeholders
from skill_evals.suites.parsing.setup_text import SetupKind, kind_of_setup
from skill_evals.wording import brief

TEXT_SCHEMA: Schema = {"type": "string", "minLength": 1}
VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("dev", "development", "train", "training"), "dev"),
    **dict.fromkeys(("held_out", "heldout", "holdout", "hold_out", "validation", "val", "test"), "held-out"),
}
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "1", "trigger", "should_trigger"), True),
    **dict.fromkeys(("false", "no", "0", "no_trigger", "not_trigger", "should_not_trigger"), False),
}


def list_schema(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _reject(value: Any, name: str, wanted: str, log: ProblemLog) -> None:
    log.error(f"`{name}` must be {wanted}, not {brief(value)}", kind=f"wrong type: {name}")


@dataclass(frozen=True)
class Unchecked(ValueType[Any]):
    """A value that is passed on as written, because what it may be depends on other keys or on files."""

    recommended: Schema

    def read(self, value: Any, name: str, log: ProblemLog) -> Any:
        return value

    def schema(self, definitions: Definitions) -> Schema:
        return self.recommended


class Text(ValueType[str | None]):
    """Text, or None if it is blank. A list of lines is accepted, since JSON has no other way to break a long text."""

    def read(self, value: Any, name: str, log: ProblemLog) -> str | None:
        lines = [as_text(line) for line in as_list(value)]
        if None in lines:
            _reject(value, name, "text", log)
            return None
        return "\n".join(line or "" for line in lines).strip() or None

    def schema(self, definitions: Definitions) -> Schema:
        return TEXT_SCHEMA


class LongText(Text):
    """Text for which editors accept a list of lines too."""

    def schema(self, definitions: Definitions) -> Schema:
        return {"anyOf": [TEXT_SCHEMA, list_schema({"type": "string"})]}


class SkillName(Text):
    """The name of one skill, or null for none."""

    def read(self, value: Any, name: str, log: ProblemLog) -> str | None:
        text = super().read(value, name, log)
        if text and "\n" in text:
            _reject(value, name, "the name of one skill", log)
        return text

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": ["string", "null"]}


class Title(ValueType[str | None]):
    """The first text under any of the key's names. An entry may well have both a `name` and a `slug`."""

    def take(self, entry: Entry, role: str) -> Any:
        return entry.values(role)

    def read(self, value: Any, name: str, log: ProblemLog) -> str | None:
        for candidate in value:
            if text := as_text(candidate):
                return text
        return None

    def schema(self, definitions: Definitions) -> Schema:
        return TEXT_SCHEMA


class Expectation(ValueType[str | None]):
    """Words for the judge. Anything but text is given to it as JSON."""

    def read(self, value: Any, name: str, log: ProblemLog) -> str | None:
        if isinstance(value, str):
            return value.strip() or None
        if value in (None, [], {}):
            return None
        return brief(value, limits.FILE_BYTES)

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "string"}


class Identifier(ValueType[int | str | None]):
    """A number or text that names an entry."""

    def read(self, value: Any, name: str, log: ProblemLog) -> int | str | None:
        if value is None or type(value) is int:
            return value
        if isinstance(value, float):
            return int(value) if value.is_integer() else str(value)
        if isinstance(value, str):
            return value.strip() or None
        _reject(value, name, "a number or text", log)
        return None

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": ["integer", "string"]}


class Flag(ValueType[bool | None]):
    """True or false, in any of the spellings that suites use."""

    def read(self, value: Any, name: str, log: ProblemLog) -> bool | None:
        if value is None:
            return None
        flag = _BOOLEANS.get(normal(str(value)))
        if flag is None:
            _reject(value, name, "true or false", log)
        return flag

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "boolean"}


@dataclass(frozen=True)
class Switch(ValueType[bool]):
    """Whether the key holds one word. Other tools keep other words under the same key, and those mean nothing."""

    word: str

    def read(self, value: Any, name: str, log: ProblemLog) -> bool:
        return bool(value == self.word)

    def schema(self, definitions: Definitions) -> Schema:
        return {"const": self.word}


class SplitName(ValueType[Split | None]):
    """`dev` or `held-out`, under any of their names."""

    def read(self, value: Any, name: str, log: ProblemLog) -> Split | None:
        split = SPLITS.get(normal(str(value)))
        if value and not split:
            log.warn(f"`{name}` is {brief(value)}, not dev or held-out, so it is ignored", kind="unknown split")
        return split

    def schema(self, definitions: Definitions) -> Schema:
        return {"enum": ["dev", "held-out", "train", "validation", "test"]}


class CaseLimits(ValueType[Limits]):
    """An object with the fields of `Limits`."""

    def read(self, value: Any, name: str, log: ProblemLog) -> Limits:
        written = value or {}
        if isinstance(written, dict) and written.keys() <= Limits.model_fields.keys():
            with suppress(ValidationError):
                return Limits.model_validate(written)
        message = f"`{name}` must give a positive number of `turns` or `seconds`, so {brief(written)} is ignored"
        log.warn(message, kind="bad limits")
        return Limits()

    def schema(self, definitions: Definitions) -> Schema:
        return Limits.model_json_schema()


class ToolNames(ValueType[tuple[str, ...] | None]):
    """A list of tools, or text that separates them by commas or spaces."""

    def read(self, value: Any, name: str, log: ProblemLog) -> tuple[str, ...] | None:
        if value is None:
            return None
        if not all(isinstance(tool, str) for tool in as_list(value)):
            _reject(value, name, "a list of tool names", log)
        return tool_names(value)

    def schema(self, definitions: Definitions) -> Schema:
        return {"anyOf": [list_schema(TEXT_SCHEMA), TEXT_SCHEMA]}


class Variables(ValueType[dict[str, str]]):
    """Environment variables and their values."""

    def read(self, value: Any, name: str, log: ProblemLog) -> dict[str, str]:
        if not value:
            return {}
        if not isinstance(value, dict):
            log.warn(f"`{name}` is not an object of variables and their values, so it is ignored")
            return {}
        variables = {}
        for variable, content in value.items():
            is_usable = isinstance(content, str | int) and "\0" not in str(content)
            if not (VARIABLE_NAME.fullmatch(variable) and is_usable):
                message = f"`{name}`: {brief(variable)} must be a variable's name, with text in quotes as its value"
                log.error(message, kind="bad variable")
            elif isinstance(content, str):
                variables[variable] = fill_placeholders(content)
            else:
                variables[variable] = json.dumps(content)
        return variables

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "object", "additionalProperties": {"type": "string"}}


class SetupCommand(ValueType[str | None]):
    """A shell command. Other tools keep a description under the same key, and that must never reach a shell."""

    def read(self, value: Any, name: str, log: ProblemLog) -> str | None:
        if not value:
            return None
        if not isinstance(value, str):
            log.warn(f"`{name}` is not a shell command, so it is ignored: {brief(value)}", kind="setup is no text")
            return None
        kind = kind_of_setup(value)
        if kind is SetupKind.COMMAND:
            return value.strip() or None
        remedy = "If it is a command, write `command` before it"
        if kind is SetupKind.PROSE:
            log.warn(f"`{name}` reads as a description, so it is not run: {brief(value)}. {remedy}", "setup is prose")
        else:
            doubt = f"`{name}` could be a command or a description: {brief(value)}"
            log.error(f"{doubt}. {remedy}; if not, rename the key to `notes`", kind="setup is unclear")
        return None

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "string"}


class Items(ValueType[list[Any]]):
    """The lists under all of a key's names, joined. The items are as written, since each is read at its own place.

    An item is text, or else an object of the given form. `text` is false if editors should offer only the object.
    """

    def __init__(self, form: type[Form] | None = None, *, text: bool = True) -> None:
        self._form = form
        self._text = text

    def take(self, entry: Entry, role: str) -> Any:
        return entry.items(role)

    def read(self, value: Any, name: str, log: ProblemLog) -> list[Any]:
        return list(value)

    def schema(self, definitions: Definitions) -> Schema:
        if self._form is None:
            return list_schema(TEXT_SCHEMA)
        reference = self._form.reference(definitions)
        return list_schema({"anyOf": [TEXT_SCHEMA, reference]} if self._text else reference)


class LooseItems(Items):
    """The lists of another dialect, where a lone item is as common as a list and an item may be anything."""

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": ["array", "string", "object"]}


class Collections(Items):
    """What is under each of a key's names, kept apart, since each may be a list or a mapping."""

    def take(self, entry: Entry, role: str) -> Any:
        return entry.values(role)


class AssertionLists(Collections):
    """Collections of sentences and typed checks. The schema of a check comes from its class."""

    def schema(self, definitions: Definitions) -> Schema:
        if "Assertion" not in definitions:
            choices = [{"description": "A sentence for the judge."} | TEXT_SCHEMA]
            for kind in dict.fromkeys(SUPPORTED_KINDS.values()):
                schema = kind.editor_schema()
                definitions |= schema.pop("$defs", {})
                definitions[kind.__name__] = schema
                choices.append({"$ref": f"#/$defs/{kind.__name__}"})
            definitions["Assertion"] = {"anyOf": choices}
        return list_schema({"$ref": "#/$defs/Assertion"})


@dataclass(frozen=True)
class StartingProject(ValueType[Any]):
    """The name of a folder. Some dialects list files under the same key, and `files` is the type of those."""

    files: Items

    def read(self, value: Any, name: str, log: ProblemLog) -> Any:
        return value

    def schema(self, definitions: Definitions) -> Schema:
        return {"anyOf": [TEXT_SCHEMA, self.files.schema(definitions)]}


class Tags(ValueType[tuple[str, ...]]):
    """Words, in a list or separated by commas."""

    def take(self, entry: Entry, role: str) -> Any:
        return entry.items(role)

    def read(self, value: Any, name: str, log: ProblemLog) -> tuple[str, ...]:
        tags: list[str] = []
        for item in value:
            text = as_text(item)
            if text is None:
                log.warn("`tags` must be a list of words; the rest is ignored")
            else:
                tags += re.split(r"\s*,\s*", text.strip())
        return tuple(dict.fromkeys(tag for tag in tags if tag))

    def schema(self, definitions: Definitions) -> Schema:
        return list_schema(TEXT_SCHEMA)
