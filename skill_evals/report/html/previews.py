"""How each kind of output file is shown, within a budget of bytes."""

import base64
import csv
import io
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal

from markupsafe import Markup

from skill_evals.report.blocks import Table
from skill_evals.report.html.text import TextRenderer

TEXT_BYTES = 100_000
_ROWS, _COLUMNS = 100, 40
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".avif": "image/avif",
    ".bmp": "image/bmp",
    ".svg": "image/svg+xml",
}
_WHOLE: dict[str, "Kind"] = {**dict.fromkeys(IMAGE_TYPES, "image"), ".pdf": "pdf", ".html": "page", ".htm": "page"}
_SEPARATORS = {".csv": ",;", ".tsv": "\t"}
Kind = Literal["formatted", "table", "image", "pdf", "page", "binary", "linked"]


@dataclass(frozen=True)
class Preview:
    """One output file, and as much of it as the page shows."""

    name: str
    size: int
    link: str | None
    kind: Kind = "linked"
    html: Markup | None = None
    """The rendering of text, or the source of a page."""
    table: Table | None = None
    data: str = ""
    """A page's text, or the base64 of anything else that is shown whole."""
    media_type: str = "application/octet-stream"
    cut: bool = False


@dataclass
class ByteBudget:
    """The bytes that one run may still put in the page."""

    left: int

    def take(self, wanted: int) -> int:
        given = min(wanted, self.left)
        self.left -= given
        return given


def preview(name: str, path: Path, link: str | None, budget: ByteBudget, renderer: TextRenderer) -> Preview:
    suffix = PurePosixPath(name).suffix.lower()
    try:
        file = Preview(name, path.stat().st_size, link)
        with path.open("rb") as stream:
            head = stream.read(min(TEXT_BYTES, budget.left))
            kind = _WHOLE.get(suffix) or ("binary" if b"\0" in head else None)
            if kind and file.size <= budget.left:
                return _whole(file, kind, head + stream.read(budget.take(file.size) - len(head)), suffix, renderer)
    except OSError:
        return Preview(name, 0, link)
    if kind or (file.size and not head):
        return file
    budget.take(len(head))
    return _text(replace(file, cut=len(head) < file.size), head.decode("utf-8-sig", "replace"), suffix, renderer)


def _whole(file: Preview, kind: Kind, content: bytes, suffix: str, renderer: TextRenderer) -> Preview:
    if kind == "page":
        text = content.decode("utf-8-sig", "replace")
        return replace(file, kind=kind, data=text, html=renderer.code(text[:TEXT_BYTES], "html"))
    media_type = IMAGE_TYPES.get(suffix, file.media_type)
    return replace(file, kind=kind, data=base64.b64encode(content).decode(), media_type=media_type)


def _text(file: Preview, text: str, suffix: str, renderer: TextRenderer) -> Preview:
    if suffix in (".md", ".markdown"):
        return replace(file, kind="formatted", html=renderer.markdown(text))
    if suffix in _SEPARATORS and (rows := _rows(text, _SEPARATORS[suffix])):
        whole = rows[:-1] if file.cut and len(rows) > 1 else rows[: _ROWS + 1]
        widest = max(map(len, whole))
        header, *body = ([*row, *[""] * min(widest, _COLUMNS)][: min(widest, _COLUMNS)] for row in whole)
        cut = file.cut or len(whole) < len(rows) or widest > _COLUMNS
        return replace(file, kind="table", table=Table(header, body), cut=cut)
    return replace(file, kind="formatted", html=renderer.code(text, suffix.removeprefix(".")))


def _rows(text: str, separators: str) -> list[list[str]]:
    """One row more than is shown, to tell whether there are more. No rows if this is no table after all."""
    separator = max(separators, key=text.partition("\n")[0].count)
    try:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        return list(islice(filter(None, rows), _ROWS + 2))
    except csv.Error:
        return []
