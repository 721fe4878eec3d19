"""A Word document as it reads with its tracked changes accepted.

python-docx's own `text` skips insertions, content controls, text boxes and nested tables, so this walks the XML.
"""

from collections.abc import Iterator
from typing import IO, Any

_OTHER_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
_UNREAD = frozenset({"pPr", "del", "moveFrom", "Fallback"})
"""Formatting, removed text, and the copy of a text box that is kept for old programs."""
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "p": "\n"}


def lines(file: IO[bytes]) -> Iterator[str]:
    """Each paragraph and table row of the body, then those of the headers, footers, notes and comments."""
    import docx
    from docx.oxml import parse_xml

    document = docx.Document(file)
    styles = {style.style_id: style.name for style in document.styles if style.name != "Normal"}
    yield from _lines(document.element.body, styles)
    for kind in _OTHER_PARTS:
        for link in document.part.rels.values():
            if link.reltype.endswith(f"/{kind}") and not link.is_external:
                part_lines = _lines(parse_xml(link.target_part.blob), {})
                yield from (f"[{kind.capitalize()}] {line}" for line in part_lines if line.strip())
    if count := len(document.inline_shapes):
        yield f"[Pictures, not shown: {count}]"


def _children(element: Any) -> Iterator[tuple[str, Any]]:
    """Each child that is read, with its tag's name without the namespace."""
    for child in element:
        name = str(child.tag).rpartition("}")[2]
        if name not in _UNREAD:
            yield name, child


def _lines(element: Any, styles: dict[str, str]) -> Iterator[str]:
    for name, child in _children(element):
        if name == "p":
            style = styles.get(getattr(child, "style", None) or "")
            yield f"[{style}] {_text(child)}" if style else _text(child)
        elif name == "tr":
            cells = (cell for kind, cell in _children(child) if kind in ("tc", "sdt"))
            yield " | ".join("\n".join(_lines(cell, {})).strip("\n") for cell in cells)
        else:
            yield from _lines(child, styles)


def _text(element: Any) -> str:
    pieces = []
    for name, child in _children(element):
        if name == "t":
            pieces.append(child.text or "")
        else:
            pieces.append(_CHARACTERS.get(name, "") + _text(child))
    return "".join(pieces)
