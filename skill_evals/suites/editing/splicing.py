"""Add to a list or an object in a JSON or YAML text. Every character that was there stays, comments included."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import yaml

from skill_evals.errors import InputError
from skill_evals.suites.documents import parse_yaml

KeyPath = Sequence[str | int]
Items = list[Any] | dict[str, Any]
_GAP = re.compile(r"[\s,:]*")


def parse(text: str, is_yaml: bool) -> Any:
    return parse_yaml(text) if is_yaml else json.loads(text)


def spliced(text: str, is_yaml: bool, place: KeyPath, items: Items) -> str:
    """The text with `items` at the end of the container at `place`."""
    # The copy undoes the sharing that YAML's aliases bring, so an addition that shows in two places is caught.
    expected = json.loads(json.dumps(parse(text, is_yaml)))
    container = reduce(getitem, place, expected)
    if isinstance(items, list):
        container.extend(items)
    else:
        container.update(items)
    try:
        at, addition = (_in_yaml if is_yaml else _in_json)(text, place, items)
        result = text[:at] + addition.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[at:]
        if parse(result, is_yaml) == expected:
            return result
    except (InputError, yaml.YAMLError, LookupError):
        pass
    raise InputError("it is laid out so that adding to it would change what is there")


def _members(text: str, start: int) -> Iterator[tuple[str | int, int, int]]:
    """The key, start and end of each value in the JSON container at `start`."""

    def skip(at: int) -> int:
        return gap.end() if (gap := _GAP.match(text, at)) else at

    decoder, at, position = json.JSONDecoder(), skip(start + 1), 0
    while text[at] not in "]}":
        key: str | int = position
        if text[start] == "{":
            key, at = decoder.raw_decode(text, at)
        _, end = decoder.raw_decode(text, at := skip(at))
        yield key, at, end
        at, position = skip(end), position + 1


def _in_json(text: str, place: KeyPath, items: Items) -> tuple[int, str]:
    start = len(text) - len(text.lstrip())
    for step in place:
        start = next(at for key, at, _ in _members(text, start) if key == step)
    unit = found[1] if (found := re.search(r"\n([ \t]+)\S", text)) else "  "
    if not (members := list(_members(text, start))):
        margin = _margin(text, start)
        return start + 1, json.dumps(items, ensure_ascii=False, indent=unit)[1:-1].replace("\n", f"\n{margin}")
    _, last, end = members[-1]
    if "\n" not in text[start:last]:
        return end, ", " + json.dumps(items, ensure_ascii=False)[1:-1]
    if isinstance(items, list) and "\n" not in text[last:end]:
        lines = ",\n".join(json.dumps(item, ensure_ascii=False) for item in items)
    else:
        lines = json.dumps(items, ensure_ascii=False, indent=unit)[1:-2].replace(f"\n{unit}", "\n")[1:]
    return end, f",\n{lines}".replace("\n", f"\n{_margin(text, last)}")


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip())]


def _in_yaml(text: str, place: KeyPath, items: Items) -> tuple[int, str]:
    node: Any = yaml.compose(text, yaml.SafeLoader)
    for step in place:
        node = node.value[step] if isinstance(step, int) else {key.value: value for key, value in node.value}[step]
    if node.flow_style:
        inner = json.dumps(items, ensure_ascii=False)[1:-1]
        return (_last(node).end_mark.index, f", {inner}") if node.value else (node.start_mark.index + 1, inner)
    block = yaml.safe_dump(items, allow_unicode=True, sort_keys=False, width=120)
    block = textwrap.indent(block, " " * node.start_mark.column)
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = _last(node)
    line_end = text.find("\n", node.end_mark.index - 1)
    return (line_end + 1, block) if line_end >= 0 else (len(text), f"\n{block}")


def _last(node: Any) -> Any:
    return node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
