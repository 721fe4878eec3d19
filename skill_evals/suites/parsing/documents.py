"""JSON and YAML into plain values, within limits and with nothing silently lost.

An InputError from here gives the place in the file, and the caller adds the file.
"""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import yaml

from skill_evals.errors import InputError
from skill_evals.suites import limits

SUFFIXES = (".json", ".yaml", ".yml")
_TOO_DEEP = f"is nested more than {limits.NESTING} levels deep, which is the limit"
_SURROGATE = re.compile("[\ud800-\udfff]")
_TIGHT_COMMENT = re.compile(r"[ \t]+(#[^\s#]{1,40})")
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,17})",
    "float": r"-?[0-9]+\.[0-9]+",
    "merge": r"<<",
}
_NO_TEXT = re.compile("|".join(_SCALARS[tag] for tag in ("bool", "int", "float")))


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves `no`, `007`, `12:30` and dates as the text that their author meant."""

    yaml_implicit_resolvers: ClassVar = {
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"({pattern})\Z")) for tag, pattern in _SCALARS.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise InputError(f"line {key.start_mark.line + 1}: the key `{key.value}` appears twice; keep one")
                seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def read_bytes(path: Path) -> bytes:
    """A file's content. Raises `InputError` if it is missing, unreadable or over the limit."""
    try:
        if not path.is_file():
            raise InputError("is not a file" if path.exists() else "does not exist")
        if path.stat().st_size > limits.FILE_BYTES:
            raise InputError(f"is larger than {limits.FILE_BYTES // limits.MB} MB, which is the limit")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error


def decode(content: bytes) -> str:
    """UTF-8 as text, without a BOM. Raises `InputError`, with the line, for anything else."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        raise InputError("holds NUL bytes, so it is not UTF-8 text; save the file as UTF-8")
    return text


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def read_document(path: Path) -> Any:
    return parse_document(decode(read_bytes(path)), is_yaml(path))


def read_object(path: Path) -> dict[str, Any]:
    """The object in a file that may be anything. It is empty unless the file can be read, and holds an object."""
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return {}
    with suppress(InputError):
        document = read_document(path)
        if isinstance(document, dict):
            return document
    return {}


def mentions(path: Path, *words: bytes) -> bool:
    """Whether a JSON or YAML file is worth parsing in search of these words."""
    if not path.name.lower().endswith(SUFFIXES):
        return False
    with suppress(InputError):
        content = read_bytes(path).replace(b"\0", b"")
        return any(word in content for word in words)
    return False


def parse_document(text: str, as_yaml: bool) -> Any:
    if not text.strip():
        raise InputError("is empty")
    if text.lstrip().startswith("```"):
        raise InputError("is wrapped in a Markdown fence; remove the ``` lines")
    if not as_yaml:
        return _parse_json(text)
    value = parse_yaml(text)
    _check_comments(text)
    return value


def _check_comments(text: str) -> None:
    """Refuses text that a `#` cuts short. YAML would read `prompt: Close issue #12` as `Close issue`."""
    for event in yaml.parse(text, _Loader):
        plain = isinstance(event, yaml.ScalarEvent) and not event.style and not _NO_TEXT.fullmatch(event.value)
        if not (plain and event.end_mark):
            continue
        if rest := _TIGHT_COMMENT.match(text, event.end_mark.index):
            raise InputError(
                f"line {event.end_mark.line + 1}: YAML takes `{rest[1]}` for a comment. "
                "Put the whole text in quotes or, if it is a comment, a space after the #"
            )


def _parse_json(text: str) -> Any:
    try:
        value = json.loads(text, object_pairs_hook=_unique_keys, parse_constant=_no_constant)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}, column {error.colno}: not valid JSON: {_cause(error)}") from error
    except RecursionError as error:
        raise InputError(_TOO_DEEP) from error
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from error
    _check_values(value)
    return value


def _cause(error: json.JSONDecodeError) -> str:
    before = error.doc[: error.pos].rstrip()
    rest = error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one, or write the file as YAML"
    if before.endswith(",") and rest.startswith(("]", "}")):
        return "remove the comma before this bracket"
    if rest.startswith("\xa0"):
        return "this is a no-break space; use a plain one"
    if rest.startswith(("'", "“", "”", "‘")):
        return 'text goes in straight double quotes (")'
    if error.msg == "Extra data":
        return "more follows the first value; put all the entries in one list"
    return error.msg.removesuffix(" at").removesuffix(" starting")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        value = json.dumps(mapping[key], ensure_ascii=False)[:60]
        raise InputError(f"the key `{key}` appears twice in one object (the last has the value {value}); keep one")
    return mapping


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _check_values(value: Any, depth: int = 0) -> None:
    if depth > limits.NESTING:
        raise InputError(_TOO_DEEP)
    if isinstance(value, str):
        if half := _SURROGATE.search(value):
            raise InputError(f"the escape \\u{ord(half[0]):x} is half of a character; complete or remove it")
    elif isinstance(value, dict):
        for item in (*value, *value.values()):
            _check_values(item, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _check_values(item, depth + 1)
    elif not isinstance(value, int | float | None):
        raise InputError(f"holds a YAML {type(value).__name__} value; use text, numbers, lists and mappings")


def parse_yaml(text: str) -> Any:
    try:
        _check_expansion(text)
        value = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        cause = " ".join(filter(None, [error.context, error.problem]))
        if ":\xa0" in text:
            cause += "; the file has a no-break space after a colon"
        elif cause.startswith("mapping values"):
            cause += "; text that holds `: ` goes in quotes"
        raise InputError(f"{place}not valid YAML: {cause}") from error
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, RecursionError) as error:
        # A tag on the wrong kind of value (`!!int x`) raises whatever its constructor happens to.
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from error
    _check_values(value)
    return value


def _check_expansion(text: str) -> None:
    """Refuses YAML that is too deep, or too large with its aliases written out, before any of it is built."""
    size = 0
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 8
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchors[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 8
            size += anchors[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += anchors.get(event.anchor, 0)
        if len(opened) > limits.NESTING:
            raise InputError(_TOO_DEEP)
        if size > limits.YAML_EXPANSION:
            raise InputError(f"its aliases expand to more than {limits.YAML_EXPANSION // limits.MB} MB, the limit")
