"""Write schemas/ and docs/commands.md from the code. A test fails when they are stale.

python tools/generate.py [ROOT]
"""

# ruff: noqa: E402
from skill_evals_runner.data import Data

# Before any type is defined, so that every schema has its fields' docstrings. Commands start sooner without them.
Data.model_config["use_attribute_docstrings"] = True

import json
import sys
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from skill_evals.cli import cli
from skill_evals.cli.help import commands_by_section
from skill_evals.judging.labelling import SheetRow
from skill_evals.records import Call, Grading, Manifest, Pin, Preference, RunRecord
from skill_evals.settings import OPTIONS, Settings
from skill_evals.store.committed import Calibrations
from skill_evals.store.feedback import Feedback
from skill_evals.store.folder import FolderRecord
from skill_evals.store.invocation import Invocation
from skill_evals.store.iteration import EvalMetadata
from skill_evals.store.labels import Labels
from skill_evals.store.runs import Checksums, Timing
from skill_evals.store.snapshots import NotStored
from skill_evals.store.workspace import Owner
from skill_evals.studies.registry import all_studies
from skill_evals.studies.suggest.records import Suggestions
from skill_evals.suites import written_schemas
from skill_evals_runner.events import Event
from skill_evals_runner.job import Redactions, Surroundings

ROOT = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
DIALECT = "https://json-schema.org/draft/2020-12/schema"
STORED: dict[str, Any] = {
    "calibration": Calibrations,
    "checksums": Checksums,
    "command": Invocation,
    "costs": Call,
    "eval_metadata": EvalMetadata,
    "feedback": Feedback,
    "folder": FolderRecord,
    "grading": Grading,
    "iteration": Manifest,
    "labels": Labels,
    "label_sheet": list[SheetRow],
    "not-stored": NotStored,
    "suggestions": Suggestions,
    "pairwise": Preference,
    "pin": Pin,
    "redactions": Redactions,
    "run": RunRecord,
    "skill-lift": Owner,
    "surroundings": Surroundings,
    "timing": Timing,
}


def schema_of(shape: Any, mode: JsonSchemaMode) -> dict[str, Any]:
    return TypeAdapter(shape).json_schema(mode=mode)


def config_schema() -> dict[str, Any]:
    schema = schema_of(Settings, "validation")
    properties = {}
    for key, option in OPTIONS.items():
        entry = schema["properties"][option.name]
        if option.scope != "flag":
            values = {"anyOf": [entry, entry["items"]]} if option.repeatable else entry
            properties[key] = values | {"description": option.help}
    closed = {"type": "object", "additionalProperties": False}
    section = closed | {"properties": {key: properties[key] for key in properties if OPTIONS[key].scope == "skill"}}
    skills = {"type": "object", "additionalProperties": section}
    return closed | {
        "title": "skill-lift.toml",
        "$defs": schema["$defs"],
        "properties": properties | {"skills": skills},
    }


def schemas() -> dict[str, dict[str, Any]]:
    shapes = STORED | {name: shape for study in all_studies() for name, shape in study.stored_types.items()}
    stored = {name: schema_of(shape, "serialization") for name, shape in shapes.items()}
    return stored | written_schemas() | {"transcript": schema_of(Event, "validation"), "config": config_schema()}


def command_reference() -> str:
    root = click.Context(cli, info_name="skill-lift", terminal_width=110, max_content_width=110)
    commands = {name: command for name in cli.list_commands(root) if (command := cli.get_command(root, name))}
    lines = ["# Commands", "", "This is the `--help` of each command. `make generate` writes it from the code.", ""]
    lines += ["| To | Command | Does |", "|---|---|---|"]
    for title, names in commands_by_section(commands).items():
        for name in names:
            lines.append(f"| {title} | [`{name}`](#{name}) | {commands[name].get_short_help_str(200)} |")
    for name, command in commands.items():
        lines += ["", f"## {name}", "", "```text", command.get_help(click.Context(command, root, name)), "```"]
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    texts = {
        ROOT / "schemas" / f"{name}.schema.json": json.dumps({"$schema": DIALECT} | schema, indent=2) + "\n"
        for name, schema in schemas().items()
    }
    return texts | {ROOT / "docs" / "commands.md": command_reference()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
