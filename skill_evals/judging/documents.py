"""Files as text, or as images and PDFs that a model will accept."""

import io
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from skill_evals.judging import docx_text
from skill_evals.llm.base import PDF, Media

MAX_FILE_BYTES = 50_000_000
MAX_UNPACKED_BYTES = 100_000_000
MAX_DOCUMENT_CHARS = 5_000_000
MAX_CELLS = 2_000_000
MAX_IMAGE_BYTES = 3_750_000
"""5 MB once it is encoded for a request."""
MAX_IMAGE_SIDE = 8000
MAX_PDF_PAGES = 100
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".gif", ".webp"})


class Corrupt(Exception):
    """The file is not what its name says, which is a fact about the agent's work. The message follows its name."""


class Unreadable(Exception):
    """The file may be fine, but it cannot be read here. The message follows its name."""


class NotText(Unreadable):
    """The file is binary, and not a kind of document that has text."""


def load(path: Path) -> bytes:
    """The file's content. Raises `Unreadable` if it is too large or cannot be read."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Unreadable(f"is larger than {MAX_FILE_BYTES // 1_000_000} MB")
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from error


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def text(name: str, content: bytes) -> str:
    """The text of a document or a plain file. Raises `Corrupt` or `Unreadable` if it has none to give."""
    if reader := _READERS.get(suffix(name)):
        with _parsing(name):
            return _joined(reader(content))
    if b"\0" in content:
        raise NotText("is not UTF-8 text")
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def text_if_readable(name: str, path: Path) -> str | None:
    with suppress(Corrupt, Unreadable):
        return text(name, load(path))
    return None


def exact(name: str, content: bytes) -> str | bytes:
    """For comparing: like `text`, but no two different files come out the same through a failure to decode."""
    if suffix(name) in _READERS:
        return text(name, content)
    return content if b"\0" in content else content.decode("utf-8-sig", "surrogateescape")


def media(name: str, content: bytes) -> Media | None:
    """An image or a PDF as an attachment, else None. It is opened first, since a bad one fails the whole request."""
    with _parsing(name):
        if suffix(name) in IMAGE_SUFFIXES:
            return _image(content)
        if suffix(name) == ".pdf":
            return _pdf(content)
    return None


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    """Turn whatever a document library raises into `Corrupt` or `Unreadable`."""
    try:
        yield
    except Unreadable:
        raise
    except ImportError as error:
        raise Unreadable("needs the documents extra: pip install 'skill-lift[documents]'") from error
    except Exception as error:  # Each library has its own long list of ways to reject a file.
        raise Corrupt(f"is not a valid {suffix(name)} file") from error


def _joined(lines: Iterable[str]) -> str:
    kept = []
    size = 0
    for line in lines:
        kept.append(line)
        size += len(line) + 1
        if size > MAX_DOCUMENT_CHARS:
            raise Unreadable(f"holds more than {MAX_DOCUMENT_CHARS:,} characters")
    return "\n".join(kept)


def _image(content: bytes) -> Media:
    from PIL import Image

    too_large = Unreadable(f"is an image of more than {MAX_IMAGE_BYTES / 1e6} MB or {MAX_IMAGE_SIDE} pixels a side")
    try:
        with Image.open(io.BytesIO(content)) as image:
            if len(content) > MAX_IMAGE_BYTES or max(image.size) > MAX_IMAGE_SIDE:
                raise too_large
            image.load()
            return Media(Image.MIME[image.format or ""], content)
    except Image.DecompressionBombError as error:
        raise too_large from error


def _pdf(content: bytes) -> Media:
    try:
        pages = len(_open_pdf(content).pages)
    except ImportError:
        if b"%PDF-" not in content[:1024] or b"%%EOF" not in content[-2048:]:
            raise ValueError("no PDF header or trailer") from None
    else:
        if pages > MAX_PDF_PAGES:
            raise Unreadable(f"has more than {MAX_PDF_PAGES} pages")
    return Media(PDF, content)


def _open_pdf(content: bytes) -> Any:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(content))
    if reader.is_encrypted:
        raise Unreadable("is encrypted")
    return reader


def _pdf_lines(content: bytes) -> Iterator[str]:
    reader = _open_pdf(content)
    empty = True
    for page in reader.pages:
        words = page.extract_text()
        yield words
        if words.strip():
            empty = False
    try:
        fields = reader.get_fields() or {}
    except Exception:  # pypdf rejects some forms that viewers open, and the pages are still worth reading.
        fields = {}
        yield "[Not shown: form fields]"
    for name, field in fields.items():
        if "/FT" in field or field.value is not None:
            yield f"[Field] {name}: {str(field.value or '').removeprefix('/')}"
            empty = False
    if empty:
        raise Unreadable("has no text that can be extracted")


def _archive(content: bytes) -> io.BytesIO:
    """The archive as a file, unless it unpacks to too much. zipfile never yields more than the declared sizes."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise Unreadable(f"unpacks to more than {MAX_UNPACKED_BYTES // 1_000_000} MB")
    return io.BytesIO(content)


def _xlsx_lines(content: bytes) -> Iterator[str]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")
    formulas = openpyxl.load_workbook(_archive(content), read_only=True, data_only=False)
    values = openpyxl.load_workbook(_archive(content), read_only=True, data_only=True)
    cells = 0
    for sheet, computed in zip(formulas.worksheets, values.worksheets, strict=True):
        yield f"[Sheet] {sheet.title}"
        # A sheet's declared size is often wrong, in either direction.
        sheet.reset_dimensions()
        computed.reset_dimensions()
        for row, results in zip(sheet.iter_rows(), computed.iter_rows(values_only=True), strict=True):
            cells += len(row) + 1
            if cells > MAX_CELLS:
                raise Unreadable(f"has more than {MAX_CELLS:,} cells")
            shown = [_cell(cell, result) for cell, result in zip(row, results, strict=True) if cell.value is not None]
            if shown:
                yield " | ".join(shown)


def _cell(cell: Any, result: object) -> str:
    written = getattr(cell.value, "text", cell.value)
    computed = f" → {result}" if cell.data_type == "f" and result is not None else ""
    return f"{cell.coordinate}: {written}{computed}"


def _pptx_lines(content: bytes) -> Iterator[str]:
    import pptx

    for number, slide in enumerate(pptx.Presentation(_archive(content)).slides, 1):
        yield f"[Slide {number}]"
        yield from _shape_lines(slide.shapes)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None:
            yield f"[Notes] {notes.text}"


def _shape_lines(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shape_lines(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield from (" | ".join(cell.text for cell in row.cells) for row in shape.table.rows)
        else:
            yield f"[Not shown: {shape.name}]"


_READERS: dict[str, Callable[[bytes], Iterable[str]]] = {
    ".docx": lambda content: docx_text.lines(_archive(content)),
    ".xlsx": _xlsx_lines,
    ".xlsm": _xlsx_lines,
    ".pptx": _pptx_lines,
    ".pdf": _pdf_lines,
}
