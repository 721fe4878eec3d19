"""Looks for planted secrets as a reader would who unpacks and decodes all that they are given.

It shares no code with redaction, so that a fault there cannot hide from it.
"""

import base64
import bz2
import html
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_to_bytes

_UNPACK_ERRORS = (zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, OSError, ValueError, EOFError)
_DEPTH = 5


def readings(content, depth=_DEPTH):
    """The content, and all that can be unpacked or decoded from it."""
    yield content
    if depth:
        for inner in set(_unpacked(content)) - {b""}:
            yield from readings(inner, depth - 1)
        for packed in _printed_in_base64(content):
            yield from readings(packed, depth - 1)
    for plain in _decoded(content):
        yield plain
        yield from _decoded(plain)


def found_in(content, markers):
    """Those of the markers that can be read in the content."""
    return _found_in(content.encode() if isinstance(content, str) else content, frozenset(markers))


@lru_cache(maxsize=4096)
def _found_in(content, markers):
    everything = b"\n".join(readings(content))
    return frozenset(marker for marker in markers if marker.encode() in everything)


def holders(folder, markers):
    """Each file below the folder in whose name or content a marker can be read, with those markers."""
    found = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            found[str(path.relative_to(folder))] = found_in(str(path), markers) | found_in(path.read_bytes(), markers)
    return {name: held for name, held in found.items() if held}


def _unpacked(content):
    for decompress in (lambda packed: zlib.decompress(packed, 47), bz2.decompress, lzma.decompress):
        with suppress(*_UNPACK_ERRORS):
            yield decompress(content)
    with suppress(*_UNPACK_ERRORS), zipfile.ZipFile(io.BytesIO(content)) as archive:
        yield from map(archive.read, archive.namelist())
    with suppress(*_UNPACK_ERRORS), tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        yield from (archive.extractfile(member).read() for member in archive if member.isreg())


def _printed_in_base64(content):
    """The gzip files among the lines of base64."""
    for run in set(re.findall(rb"H4sI[A-Za-z0-9+/]+", content)):
        with suppress(ValueError):
            yield base64.b64decode(run + b"==")


def _decoded(content):
    plain = content.replace(b"\0", b"")  # UTF-16, in either order.
    plain = re.sub(rb"\\+n", b"\n", plain).replace(b"\\", b"")
    plain = unquote_to_bytes(html.unescape(plain.decode("latin-1")).encode("latin-1", "replace"))
    yield plain
    unwrapped = re.sub(rb"\r?\n[ \t]*", b"", plain).translate(bytes.maketrans(b"-_", b"+/"))
    pieces = []
    for run in re.findall(rb"[A-Za-z0-9+/]{16,}", unwrapped):
        for start in range(4):
            aligned = run[start:]
            pieces.append(base64.b64decode(aligned[: len(aligned) // 4 * 4]))
    pieces += (bytes.fromhex(run.decode()) for run in re.findall(rb"(?:[0-9a-fA-F]{2} ?){16,}", unwrapped))
    yield b"\n".join(pieces)
