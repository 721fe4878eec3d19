"""JSON Schemas for editors. They describe the recommended way to write; the reader accepts more."""

from typing import Any

from skill_evals.suites.model import Limits
from skill_evals.suites.parsing.assertions import KINDS
from skill_evals.suites.parsing.simulation import MAX_USER_TURNS

Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TEXT: Schema = {"type": "string", "minLength": 1}


def _field(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _object(required: list[str], **properties: Schema) -> Schema:
    return {"type": "object", **({"required": required} if required else {}), "properties": properties}


def _by_name(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


_FILES = _field(
    "Files and folders for the run folder. A path starts from the skill, this file's folder or the repository.",
    _list({"anyOf": [_TEXT, _object(["path"], path=_TEXT, content={"type": "string"}, source=_TEXT)]}),
)
_DRAFT = _field("A model wrote this. Remove the key once you have reviewed it.", {"type": "boolean"})
_SPLIT = _field(
    "`dev` (or `train`) is for working on the skill; `held-out` (or `validation`, `test`) is for testing the result.",
    {"enum": ["dev", "held-out", "train", "validation", "test"]},
)
_WINNER = _field("The skill that should load. Another name, or null, means not this one.", {"type": ["string", "null"]})
_HEAD = {"$schema": _TEXT, "skill_name": _field("The name in SKILL.md.", _TEXT), "draft": _DRAFT, "split": _SPLIT}
_WHEN = _field("A regular expression. Without it, anything matches.", _TEXT)
_RULES = _list(
    _object(
        [],
        when=_WHEN,
        output=_field("Text, or any other JSON value, which is written out as JSON.", {}),
        output_file=_TEXT,
        stderr={"type": "string"},
        exit={"type": "integer", "minimum": 0, "maximum": 255},
        error={"type": "boolean"},
    )
)
_TOOL = {"anyOf": [_RULES, _object([], description=_TEXT, input_schema={"type": "object"}, rules=_RULES)]}
_NEEDS = {
    "user": _field(
        "Who answers the agent's questions: a model that follows `instructions`, or the first of `answers` to match.",
        _object(
            [],
            instructions=_TEXT,
            answers=_list(_object(["say"], when=_WHEN, say=_TEXT)),
            otherwise=_TEXT,
            max_turns={"type": "integer", "minimum": 1, "maximum": MAX_USER_TURNS},
        ),
    ),
    "mocks": _field(
        "Commands and MCP tools that rules answer, in place of the real ones.",
        _object([], commands=_by_name(_RULES), mcp=_by_name(_by_name(_TOOL))),
    ),
    "services": _field(
        "Servers that each run starts for itself. Each listens on 127.0.0.1, at $PORT.",
        _list(_object(["command", "url_variable"], command=_TEXT, url_variable=_TEXT)),
    ),
    "network": _field("The hosts that a run may reach.", {"anyOf": [{"enum": ["open", "off"]}, _list(_TEXT)]}),
    "allowed_tools": _field(
        "Replaces the default tools (files and shell), unless `default` is among them.",
        {"anyOf": [_list(_TEXT), _TEXT]},
    ),
    "mcp_config": _field("An object with `mcpServers`, or the path of such a file.", {"type": ["object", "string"]}),
    "env": _field("Variables for the agent.", {"type": "object", "additionalProperties": {"type": "string"}}),
    "setup": _field("A shell command that prepares the run folder.", {"type": "string"}),
    "depends_on": _field("Further files, folders or globs whose change makes stored runs stale.", _list(_TEXT)),
}


def written_schemas() -> dict[str, Schema]:
    return {"evals": _evals(), "triggers": _triggers()}


def _evals() -> Schema:
    checks = _list(_ref("Assertion"))
    turn = {"anyOf": [_TEXT, _object(["prompt"], prompt=_TEXT, assertions=checks)]}
    case = _object(
        [],
        id=_field(
            "Names the case in --case and in the workspace. Default: its position.", {"type": ["integer", "string"]}
        ),
        name=_field("How reports name the case.", _TEXT),
        prompt=_field("What the user asks. __RUN_DIR__ stands for the run folder.", _TEXT),
        turns=_field("The user's messages, played in one conversation.", _list(turn)),
        user_replies=_field("The user's messages after the prompt.", _list(_TEXT)),
        expected_output=_field("A good result, in words. Judged if there are no assertions.", {"type": "string"}),
        assertions=_field("Sentences for the judge, or typed checks.", checks),
        expectations=_field("skill-creator's name for `assertions`.", checks),
        files=_FILES,
        prompt_file=_field("A file of the suite that holds the prompt.", _TEXT),
        limits=_field("The case's own --max-turns and --timeout.", Limits.model_json_schema()),
        activation=_field("Let the agent choose whether to load the skill.", {"const": "auto"}),
        should_trigger=_field("Let the agent choose, and record whether it loads the skill.", {"type": "boolean"}),
        expected_skill=_WINNER,
        tags=_field("Results are also reported by tag.", _list(_TEXT)),
        split=_SPLIT,
        group=_field("Cases that share a group are variants of one task.", _TEXT),
        draft=_DRAFT,
        **_NEEDS,
    ) | {"anyOf": [{"required": [key]} for key in ("prompt", "prompt_file", "turns")]}
    advisory = _field("Report failures, but never fail --strict.", {"type": "boolean"})
    return {
        "$schema": _DIALECT,
        "title": "skill-lift suite",
        **_object(["evals"], **_HEAD, advisory=advisory, **_NEEDS, evals=_list(_ref("Case"))),
        "$defs": {"Case": case, **_assertions()},
    }


def _assertions() -> dict[str, Schema]:
    kinds = {kind.__name__: kind.editor_schema() for kind in KINDS.values()}
    parts = {name: part for schema in kinds.values() for name, part in schema.pop("$defs", {}).items()}
    sentence = _field("A sentence for the judge.", _TEXT)
    return {"Assertion": {"anyOf": [sentence, *map(_ref, kinds)]}, **kinds, **parts}


def _triggers() -> Schema:
    query = _object(
        ["query"],
        query=_field("A request, as a user would type it.", _TEXT),
        should_trigger=_field("Whether the agent should load this skill for it.", {"type": "boolean"}),
        expected_skill=_WINNER,
        split=_SPLIT,
        files=_FILES,
        draft=_DRAFT,
    ) | {"anyOf": [{"required": ["should_trigger"]}, {"required": ["expected_skill"]}]}
    return {
        "$schema": _DIALECT,
        "title": "skill-lift trigger queries",
        "anyOf": [_list(_ref("Query")), _object(["queries"], **_HEAD, queries=_list(_ref("Query")))],
        "$defs": {"Query": query},
    }
