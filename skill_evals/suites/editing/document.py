"""Edit a JSON or YAML text in place. Every other character stays, comments included."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from skill_evals.errors import InputError
from skill_evals.suites.parsing.documents import is_yaml, parse_document, read_bytes
from skill_evals.suites.parsing.readers import foreign_kind
from skill_evals.suites.paths import shown

KeyPath = Sequence[str | int]
Additions = list[Any] | dict[str, Any]
_BOM = "\ufeff"
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class Document:
    """One file's text. Each edit is made twice, on the text and on the parsed value, and refused unless they agree."""

    def __init__(self, path: Path, content: str | None = None) -> None:
        self.path, self._is_yaml = path, is_yaml(path)
        if foreign_kind(path):
            raise self.refusal("it is in another tool's format; make the change in that format")
        content = read_bytes(path).decode("utf-8") if content is None else content
        self._bom, self._text = _BOM * content.startswith(_BOM), content.removeprefix(_BOM)
        self.value = parse_document(self._text, self._is_yaml)

    @property
    def content(self) -> str:
        return self._bom + self._text

    def refusal(self, reason: str) -> InputError:
        return InputError(f"{shown(self.path)} cannot be extended or edited: {reason}. Nothing was saved to it.")

    def at(self, where: KeyPath) -> Any:
        return reduce(getitem, where, self.value)

    def replace(self, where: KeyPath, value: Any) -> None:
        with self._edit():
            self._splice(*self._span(self._node(where)), _as_json(value))  # JSON is YAML too.
            self.at(where[:-1])[where[-1]] = value

    def extend(self, where: KeyPath, items: Additions) -> None:
        """Add to the end of the list or object at `where`."""
        with self._edit():
            position, addition = (self._yaml_addition if self._is_yaml else self._json_addition)(where, items)
            self._splice(position, position, addition.replace("\n", "\r\n" if "\r\n" in self._text else "\n"))
            container = self.at(where)
            (container.extend if isinstance(items, list) else container.update)(items)

    def remove(self, where: KeyPath, index: int) -> None:
        """Take an item out of the list at `where`."""
        with self._edit():
            rows = self._node(where)
            start, end = self._span(rows.value[index])
            if not rows.flow_style:
                start, end = self._text.rfind("\n", 0, start) + 1, (self._text + "\n").index("\n", end) + 1
                # The comments just above it are about it, unless they open the file.
                above = re.search(r"(?:^[ \t]*#.*\n)+\Z", self._text[max(0, start - 5000) : start], re.MULTILINE)
                start -= len(above[0]) if above and len(above[0]) < start else 0
                if len(rows.value) == 1:  # A list with no rows must be spelt out.
                    self._splice(start, start, empty := " " * (rows.start_mark.column + 2 * bool(where)) + "[]\n")
                    start, end = start + len(empty), end + len(empty)
            elif index + 1 < len(rows.value):
                end = rows.value[index + 1].start_mark.index
            else:
                start = self._span(rows.value[index - 1])[1] if index else rows.start_mark.index + 1
            self._splice(start, end, "")
            del self.at(where)[index]

    @contextmanager
    def _edit(self) -> Iterator[None]:
        # The copy undoes the sharing that YAML's aliases bring, so a change that shows in two places is caught.
        self.value = json.loads(json.dumps(self.value))
        with suppress(InputError, yaml.YAMLError, LookupError, ValueError):
            yield
            if parse_document(self._text, self._is_yaml) == self.value:
                return
        raise self.refusal("it is laid out so that this would change something else too; make the change by hand")

    def _splice(self, start: int, end: int, text: str) -> None:
        self._text = self._text[:start] + text + self._text[end:]

    def _node(self, where: KeyPath) -> Any:
        text = self._text
        if not self._is_yaml:  # JSON is YAML but for tabs and some characters in strings. Blanks keep every position.
            text = _JSON_STRING.sub(lambda string: f'"{" " * (len(string[0]) - 2)}"', text).replace("\t", " ")
        node: Any = yaml.compose(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        for depth, step in enumerate(where):
            if isinstance(step, int):
                node = node.value[step]
            else:
                keys = [key.value for key, _ in node.value] if self._is_yaml else list(self.at(where[:depth]))
                node = node.value[keys.index(step)][1]
        return node

    def _span(self, node: Any) -> tuple[int, int]:
        """Without the blank lines and comments that a parser counts to the end of a block."""
        return node.start_mark.index, len(self._text[: _last_leaf(node).end_mark.index].rstrip())

    def _json_addition(self, where: KeyPath, items: Additions) -> tuple[int, str]:
        node, text = self._node(where), self._text
        start, indented = node.start_mark.index, re.search(r"\n([ \t]+)\S", text)
        indent = indented[1] if indented else "  "
        if not node.value:
            return start + 1, _as_json(items, indent)[1:-1].replace("\n", f"\n{_margin(text, start)}")
        last, end = self._span(_last_child(node))
        if "\n" not in text[start:last]:
            return end, ", " + _as_json(items)[1:-1]
        if isinstance(items, list) and "\n" not in text[last:end]:
            lines = ",\n".join(map(_as_json, items))
        else:
            lines = _as_json(items, indent)[1:-2].replace(f"\n{indent}", "\n")[1:]
        return end, f",\n{lines}".replace("\n", f"\n{_margin(text, last)}")

    def _yaml_addition(self, where: KeyPath, items: Additions) -> tuple[int, str]:
        node = self._node(where)
        if node.flow_style:
            text = _as_json(items)[1:-1]
            return (_last_child(node).end_mark.index, f", {text}") if node.value else (node.start_mark.index + 1, text)
        block = yaml.safe_dump(items, allow_unicode=True, sort_keys=False, width=120)
        block = textwrap.indent(block, " " * node.start_mark.column)
        line_end = self._text.find("\n", _last_leaf(node).end_mark.index - 1)
        return (line_end + 1, block) if line_end >= 0 else (len(self._text), f"\n{block}")


def _as_json(value: Any, indent: str | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _last_child(node: Any) -> Any:
    return node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]


def _last_leaf(node: Any) -> Any:
    return node if isinstance(node, yaml.ScalarNode) or node.flow_style else _last_leaf(_last_child(node))
