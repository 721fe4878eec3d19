"""Reading what an earlier release stored. Its fields and sentences are upgraded here, in memory, as it is read.

Format 2 changed the manifest and the pin. Each step works on the JSON as it was, and spells out the old names and
sentences, so that no later rewording can change how an old file is read.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from skill_evals.records import Grading, Manifest, Pin

Table = dict[str, Any]

_PARTS = (
    ("the prompt", "prompt"),
    ("the fixtures", "fixtures"),
    ("the assertion", "assertion"),
    ("the reference file", "reference"),
    ("which files are executable", "modes"),
    ("the skill", "skill"),
    ("the skill (.+)", r"neighbour:\1"),
    ("the file (.+)", r"file:\1"),
    ("the folder (.+)", r"folder:\1"),
    ("`(.+)`", r"field:\1"),
)
"""Format 1 kept each part of a fingerprint under the words that messages used for it."""
_UNFINISHED = "The command ended before this iteration did"
_STOPS = (
    (_UNFINISHED, "unfinished"),
    ("Grading ended early", "grading"),
    ("The budget of ", "budget"),
    ("Interrupted", "interrupted"),
    (".* has reached a usage limit", "usage_limit"),
)
_NOT_REGRADED = "Not graded again: case"
_DOUBT = "passed without reading the untouched"


def upgraded(shape: type, table: Table, path: Path) -> Table | None:
    """The content of the file at `path` in today's format, or None if it is not of an older one."""
    steps: dict[type, Callable[[], Table]] = {
        Manifest: lambda: _manifest(table, path.parent),
        Pin: lambda: _pin(table),
    }
    if shape not in steps or table.get("format_version") != 1:
        return None
    return steps[shape]()


def upgraded_grading(grading: Grading) -> Grading:
    """A grading with its doubts apart from its other notes. grading.json has no format number to go by."""
    doubts = tuple(note for note in grading.notes if _DOUBT in note)
    if not doubts:
        return grading
    notes = tuple(note for note in grading.notes if note not in doubts)
    return grading.model_copy(update={"notes": notes, "doubts": doubts})


def _manifest(old: Table, folder: Path) -> Table:
    notes = old.get("notes", [])
    return old | {
        "format_version": 2,
        "dependencies": _dependencies(old),
        "unselected": old.get("unselected") or _unselected(old),
        "matrix": old["matrix"] if "matrix" in old else _matrix(folder),
        # An iteration that does not name its rule bought a fixed number of fresh runs.
        "confirmation": old.get("confirmation", "fixed"),
        "pin": _pin(old["pin"]) if old.get("pin") else None,
        "notes": [note for note in notes if not note.startswith(_NOT_REGRADED)],
        "not_regraded": [note for note in notes if note.startswith(_NOT_REGRADED)],
        "stop": _stop(old.get("stopped"), folder),
    }


def _dependencies(manifest: Table) -> Table:
    """An iteration from before fingerprints knows only the hashes of its skills."""
    if recorded := manifest.get("dependencies"):
        return {
            "staged": _fingerprint(recorded["staged"]),
            "cases": {key: _case_dependencies(case) for key, case in recorded["cases"].items()},
            "queries": {number: _fingerprint(parts) for number, parts in recorded["queries"].items()},
        }
    staged = {f"neighbour:{name}": value for name, value in manifest.get("neighbours", {}).items()}
    if version := manifest.get("version"):
        staged["skill"] = version["hash"]
    return {"staged": staged, "has_modes": False}


def _unselected(manifest: Table) -> Table:
    """If the iteration ran only some cases, its pin is all that knows of the others."""
    settings = manifest.get("settings", {})
    pin = manifest.get("pin")
    if not pin or not (settings.get("case") or settings.get("failed")):
        return {}
    ran = manifest.get("case_hashes", {})
    return {"cases": {key: f"case {key}" for key in pin["cases"] if key not in ran}}


def _matrix(folder: Path) -> list[str]:
    """The iterations of a matrix that did not record each other. They were all given the same matrix.md."""
    page = folder / "matrix.md"
    if not page.is_file():
        return []
    content = page.read_bytes()
    pages = folder.parent.glob("iteration-*/matrix.md")
    names = [other.parent.name for other in pages if other.read_bytes() == content]
    return sorted(names, key=lambda name: (len(name), name))


def _stop(message: str | None, folder: Path) -> Table | None:
    """The kind and the cause of a stop, from its message."""
    if not message:
        return None
    if message.startswith(_UNFINISHED):  # An ablation kept the reason in its result alone.
        with suppress(OSError, ValueError):
            message = json.loads((folder / "ablation.json").read_bytes()).get("stopped") or message
    kind = next((kind for pattern, kind in _STOPS if re.match(pattern, message)), "error")
    cause = re.split(r"(?<=ran out):|\. ", message)[0]
    return {"kind": kind, "cause": cause, "message": message}


def _pin(old: Table) -> Table:
    cases = {}
    for key, case in old["cases"].items():
        recorded = case.get("dependencies")
        cases[key] = case | {"dependencies": recorded and _case_dependencies(recorded)}
    queries = old.get("queries")
    if queries:
        queries = [query | {"dependencies": _fingerprint(query.get("dependencies") or {})} for query in queries]
    staged = _fingerprint(old.get("staged", {})) or {"skill": old["version"]["hash"]}
    return old | {"format_version": 2, "staged": staged, "cases": cases, "queries": queries}


def _case_dependencies(old: Table) -> Table:
    grades = {text: _fingerprint(parts) for text, parts in old["grades"].items()}
    return {"runs": _fingerprint(old["runs"]), "grades": grades}


def _fingerprint(old: Table) -> Table:
    return {_part(words): value for words, value in old.items()}


def _part(words: str) -> str:
    for pattern, key in _PARTS:
        if match := re.fullmatch(pattern, words, re.DOTALL):
            return match.expand(key)
    return words
