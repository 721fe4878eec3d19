"""How each kind of output file is shown, within a budget of bytes."""

import base64
import csv
import io
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote

from markupsafe import Markup

from skill_evals.judging import documents
from skill_evals.report.blocks import Table
from skill_evals.report.html.office import COLUMNS, ROWS, parts_of
from skill_evals.report.html.pictures import data_url
from skill_evals.report.html.text import Images, TextRenderer
from skill_evals.store.renderings import Rendering, kind_of

TEXT_BYTES = 100_000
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
_WHOLE: dict[str, "Kind"] = {".pdf": "pdf", ".html": "page", ".htm": "page"}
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
    """A page's text, a picture's data URL, or the base64 of anything else that is shown whole."""
    cut: bool = False
    parts: tuple[str | Table, ...] = ()
    """An Office file's paragraphs and tables."""
    rendering: Rendering | None = None
    pages: tuple[str, ...] = ()
    """The rendering's pictures that fit, as data URLs."""
    player: str | None = None
    """Where the server runs it, if it is a page."""


@dataclass
class ByteBudget:
    """The bytes that one run may still put in the page."""

    left: int

    def take(self, wanted: int) -> int:
        """Spend up to `wanted` bytes, and return how many there were."""
        given = min(wanted, self.left)
        self.left -= given
        return given

    def picture(self, path: Path, shares: int = 1) -> str | None:
        """Return a picture as a data URL, scaled down to one of `shares` equal shares of what is left."""
        media_type = IMAGE_TYPES.get(path.suffix.lower())
        url = data_url(path.read_bytes(), media_type, self.left // shares) if media_type else None
        self.take(len(url or "") * 3 // 4)
        return url


@dataclass(frozen=True)
class Previewer:
    """Shows the files of one run."""

    files: Mapping[str, Path]
    budget: ByteBudget
    renderer: TextRenderer

    def preview(self, name: str, path: Path, link: str | None, shares: int = 1) -> Preview:
        """Show as much of a file as fits. `shares` is how many pictures, this one included, have yet to be shown."""
        suffix = PurePosixPath(name).suffix.lower()
        budget = self.budget
        try:
            file = Preview(name, path.stat().st_size, link)
            if suffix in IMAGE_TYPES:
                url = budget.picture(path, shares)
                return replace(file, kind="image", data=url) if url else file
            if kind_of(name) == "office":
                file = replace(file, parts=self._office_parts(name, path))
            with path.open("rb") as stream:
                head = stream.read(min(TEXT_BYTES, budget.left))
                kind = _WHOLE.get(suffix)
                if not kind and (b"\0" in head or file.parts):
                    kind = "binary"
                if kind and file.size <= budget.left // shares:
                    return self._whole(file, kind, head + stream.read(budget.take(file.size) - len(head)))
        except OSError:
            return Preview(name, 0, link)
        if kind or (file.size and not head):
            return file
        budget.take(len(head))
        file = replace(file, cut=len(head) < file.size)
        return _text(file, head.decode("utf-8-sig", "replace"), suffix, self.renderer, self._images_beside(name))

    def _office_parts(self, name: str, path: Path) -> tuple[str | Table, ...]:
        text = documents.text_if_readable(name, path)
        if not text:
            return ()
        return tuple(parts_of(text[: self.budget.take(min(len(text), TEXT_BYTES))]))

    def with_rendering(self, file: Preview, rendering: Rendering, pictures: list[Path], shares: int) -> Preview:
        """Add the pictures of a file's pages to its preview, as far as they fit."""
        pages = (self.budget.picture(picture, shares - done) for done, picture in enumerate(pictures))
        file = replace(file, rendering=rendering, pages=tuple(filter(None, pages)))
        if rendering.text.startswith("[Sheet] "):  # Computed values in place of formulas.
            return replace(file, parts=tuple(parts_of(rendering.text[:TEXT_BYTES])))
        return file

    def _whole(self, file: Preview, kind: Kind, content: bytes) -> Preview:
        if kind == "page":
            text = content.decode("utf-8-sig", "replace")
            return replace(file, kind=kind, data=text, html=self.renderer.code(text[:TEXT_BYTES], "html"))
        return replace(file, kind=kind, data=base64.b64encode(content).decode())

    def _images_beside(self, name: str) -> Images:
        def find(source: str) -> str | None:
            path = self.files.get(posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(source))))
            return self.budget.picture(path, shares=4) if path else None

        return find


def _text(file: Preview, text: str, suffix: str, renderer: TextRenderer, images: Images) -> Preview:
    if suffix in (".md", ".markdown"):
        return replace(file, kind="formatted", html=renderer.markdown(text, images))
    rows = _rows(text, _SEPARATORS[suffix]) if suffix in _SEPARATORS else []
    if rows:
        whole = rows[:-1] if file.cut and len(rows) > 1 else rows[: ROWS + 1]
        widest = max(map(len, whole))
        width = min(widest, COLUMNS)
        header, *body = (row[:width] + [""] * (width - len(row)) for row in whole)
        cut = file.cut or len(whole) < len(rows) or widest > COLUMNS
        return replace(file, kind="table", table=Table(header, body), cut=cut)
    return replace(file, kind="formatted", html=renderer.code(text, suffix.removeprefix(".")))


def _rows(text: str, separators: str) -> list[list[str]]:
    """Read one row more than is shown, to tell whether there are more.

    If this is no table after all, there are none.
    """
    separator = max(separators, key=text.partition("\n")[0].count)
    try:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        return list(islice(filter(None, rows), ROWS + 2))
    except csv.Error:
        return []
