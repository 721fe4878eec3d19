"""Edit a JSON or YAML text in place. Every other character stays, comments included."""

import json
import re
import shutil
import tempfile
import textwrap
from collections import Counter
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
_LINE_CHARS = 120
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
"""What JSON may leave unescaped, and YAML refuses or takes for the end of a line."""


class Document:
    """One file's text. Each edit is made twice, on the text and on the parsed value, and refused unless they agree."""

    def __init__(self, path: Path, content: str | None = None) -> None:
        self.path = path
        self._is_yaml = is_yaml(path)
        if foreign_kind(path):
            raise self.refusal("it is in another tool's format; make the change in that format")
        if content is None:
            content = read_bytes(path).decode("utf-8")
        self._bom = _BOM if content.startswith(_BOM) else ""
        self._text = content.removeprefix(_BOM)
        self.value = parse_document(self._text, self._is_yaml)

    @property
    def content(self) -> str:
        return self._bom + self._text

    def refusal(self, reason: str) -> InputError:
        return InputError(f"{shown(self.path)} cannot be extended or edited: {reason}. Nothing was saved to it.")

    def at(self, where: KeyPath) -> Any:
        return reduce(getitem, where, self.value)

    def replace(self, where: KeyPath, value: Any) -> None:
        if _as_json(self.at(where)) == _as_json(value):
            return  # It keeps the way that it was written.
        with self._edit():
            self._splice(*self._span(self._node(where)), _as_json(value))  # JSON is YAML too.
            self.at(where[:-1])[where[-1]] = value

    def extend(self, where: KeyPath, items: Additions) -> None:
        """Adds to the end of the list or object at `where`. In YAML, that may be a key with nothing after it."""
        with self._edit():
            if self._is_yaml:
                position, addition = self._yaml_addition(where, items)
            else:
                position, addition = self._json_addition(where, items)
            self._splice(position, position, addition.replace("\n", self._newline))
            if self.at(where) is None:
                self.at(where[:-1])[where[-1]] = items
            elif isinstance(items, list):
                self.at(where).extend(items)
            else:
                self.at(where).update(items)

    def move(self, source: KeyPath, index: int, target: KeyPath) -> None:
        """Takes an item, with its comments, from the list at `source` to the end of the list at `target`."""
        row = self.at(source)[index]
        rows = self._node(source)
        others = self._node(target)
        comments = Counter(self._comments())
        lines = None
        if not rows.flow_style and not (others.flow_style and others.value):
            start, end = self._span_of_lines(rows.value[index])
            lines = re.sub(rf"(?m)^ {{0,{rows.start_mark.column}}}", "", self._text[start:end])
        self.remove(source, index)
        if lines:
            self._append_lines(target, lines, row)
        else:
            self.extend(target, [row])
            self._comment_on_last(target, list((comments - Counter(self._comments())).elements()))

    def _append_lines(self, where: KeyPath, lines: str, row: Any) -> None:
        """Adds an item, as it was written, to a YAML list that has no brackets or is empty."""
        with self._edit():
            rows = self._node(where)
            start, end = self._span(rows)
            margin = _margin(self._text, start)
            if not self._text.endswith("\n"):
                self._text += self._newline
            position = self._text.index("\n", end) + 1
            is_beside_its_key = rows.flow_style and not self._text[:start].endswith(f"\n{margin}")
            lines = textwrap.indent(lines, f"{margin}  " if is_beside_its_key else margin)
            self._splice(position, position, lines if lines.endswith("\n") else lines + self._newline)
            if rows.flow_style:  # The `[]` goes, and its line too if it has one to itself.
                before = self._text[:start].rstrip(" ")
                if before.endswith("\n") and not self._text[end:position].strip():
                    end = position
                self._splice(len(before), end, "")
            self.at(where).append(row)

    def _comment_on_last(self, where: KeyPath, comments: list[str]) -> None:
        """Puts comments just before the last item of a bracketed list."""
        if not comments:
            return
        with self._edit():
            start = self._node(where).value[-1].start_mark.index
            new_line = f"{self._newline}{_margin(self._text, start)}  "
            self._splice(len(self._text[:start].rstrip(" ")), start, new_line.join(["", *comments, ""]))

    def _comments(self, start: int = 0, end: int | None = None) -> list[str]:
        """The comments in a part of the text. A `#` inside a value is none."""
        if not self._is_yaml:
            return []
        text = list(self._text)
        for token in yaml.scan(self._text):
            if isinstance(token, yaml.ScalarToken):
                place = slice(token.start_mark.index, token.end_mark.index)
                text[place] = " " * len(text[place])
        return re.findall(r"#[^\r\n]*", "".join(text[start:end]))

    @property
    def _newline(self) -> str:
        return "\r\n" if "\r\n" in self._text else "\n"

    def remove(self, where: KeyPath, index: int) -> None:
        """Takes an item out of the list at `where`."""
        with self._edit():
            rows = self._node(where)
            replacement = ""
            if rows.flow_style:
                start, end = self._span_with_comma(rows, index)
                # Between brackets, there is no telling which item a comment is about.
                new_line = self._newline + _margin(self._text, end)
                replacement = "".join(f" {comment}{new_line}" for comment in self._comments(start, end))
            else:
                start, end = self._span_of_lines(rows.value[index])
                if len(rows.value) == 1:  # A list with no rows must be spelt out, and be indented under its key.
                    indent = rows.start_mark.column + 2 if where else rows.start_mark.column
                    replacement = " " * indent + "[]" + self._newline
            self._splice(start, end, replacement)
            del self.at(where)[index]

    def switch_off(self, where: KeyPath, key: str) -> None:
        """Takes a flag out of the object at `where`. If a comment would go with it, it is set to false instead."""
        with self._edit():
            span = self._span_of_key(where, key)
            if span:
                self._splice(*span, "")
                del self.at(where)[key]
        if not span:
            self.replace((*where, key), False)

    def save(self) -> None:
        """Replaces the file in one step, keeping its mode and any link that leads to it."""
        target = self.path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
            new = Path(folder, target.name)
            new.write_bytes(self.content.encode())
            if target.exists():
                shutil.copymode(target, new)
            new.replace(target)

    def _span_of_key(self, where: KeyPath, key: str) -> tuple[int, int] | None:
        """The text of a key and its value, with its comma or its line. None if that holds a comment, or is all."""
        holder = self._node(where)
        index = self._keys(holder, where).index(key)
        name, value = holder.value[index]
        start = name.start_mark.index
        end = value.end_mark.index
        line_start = self._text.rfind("\n", 0, start) + 1
        if not holder.flow_style and not self._text[line_start:start].strip():
            start = line_start
            end = (self._text + "\n").index("\n", end) + 1
        elif index + 1 < len(holder.value):
            end = holder.value[index + 1][0].start_mark.index
        elif index > 0:
            _, start = self._span(holder.value[index - 1][1])
        else:
            return None
        return None if "#" in self._text[start:end] else (start, end)

    def _span_with_comma(self, rows: Any, index: int) -> tuple[int, int]:
        """The text of an item in a bracketed list, with the comma after it or, for the last, before it."""
        start, end = self._span(rows.value[index])
        if index + 1 < len(rows.value):
            return start, rows.value[index + 1].start_mark.index
        if index == 0:
            return rows.start_mark.index + 1, end
        _, previous_end = self._span(rows.value[index - 1])
        return previous_end, end

    def _span_of_lines(self, node: Any) -> tuple[int, int]:
        """The whole lines of an item in a YAML list, with the comments just above it unless they open the file."""
        start, end = self._span(node)
        start = self._text.rfind("\n", 0, start) + 1
        end = (self._text + "\n").index("\n", end) + 1
        above = re.search(r"(?:^[ \t]*#.*\n)+\Z", self._text[max(0, start - 5000) : start], re.MULTILINE)
        if above and len(above[0]) < start:
            start -= len(above[0])
        return start, end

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
                node = node.value[self._keys(node, where[:depth]).index(step)][1]
        return node

    def _keys(self, node: Any, where: KeyPath) -> list[str]:
        """The keys of the object at `where`, in the order of its node. Those of a JSON node are blank."""
        return [key.value for key, _ in node.value] if self._is_yaml else list(self.at(where))

    def _span(self, node: Any) -> tuple[int, int]:
        """Where a value starts and ends, without the blank lines and comments that a parser counts to a block."""
        return node.start_mark.index, len(self._text[: _last_leaf(node).end_mark.index].rstrip())

    def _json_addition(self, where: KeyPath, items: Additions) -> tuple[int, str]:
        """The position and the text to insert there, laid out as the items before it are."""
        node = self._node(where)
        text = self._text
        start = node.start_mark.index
        indented = re.search(r"\n([ \t]+)\S", text)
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
        if getattr(node, "flow_style", False):
            text = _as_json(items)[1:-1]
            if isinstance(items, list) and len(text) > _LINE_CHARS:
                margin = _margin(self._text, node.start_mark.index)
                text = _as_json(items, "  ")[1:-2].replace("\n", f"\n{margin}")
            if node.value:
                return _last_child(node).end_mark.index, f", {text}"
            return node.start_mark.index + 1, text
        is_plain = not _UNSAFE_IN_YAML.search(json.dumps(items, ensure_ascii=False))
        block = yaml.safe_dump(items, allow_unicode=is_plain, sort_keys=False, width=_LINE_CHARS)
        is_blank = isinstance(node, yaml.ScalarNode)
        margin = _margin(self._text, node.start_mark.index) + "  " if is_blank else " " * node.start_mark.column
        block = textwrap.indent(block, margin)
        line_end = self._text.find("\n", _last_leaf(node).end_mark.index - 1)
        if line_end < 0:
            return len(self._text), f"\n{block}"
        return line_end + 1, block


def _as_json(value: Any, indent: str | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return _UNSAFE_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _last_child(node: Any) -> Any:
    return node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]


def _last_leaf(node: Any) -> Any:
    return node if isinstance(node, yaml.ScalarNode) or node.flow_style else _last_leaf(_last_child(node))
