"""Changes what a file holds even if it is packed, as archives, Office documents and git's loose objects are."""

import bz2
import copy
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

MAX_UNPACKED_BYTES = 256 * 2**20
_MAX_DEPTH = 8
_ZLIB_STARTS = (b"x\x01", b"x^", b"x\x9c", b"x\xda")
_CLOSED_STARTS = (
    b"7z\xbc\xaf\x27\x1c",
    b"Rar!\x1a\x07",
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
    b"\x1f\x9d",
    b"LZIP",
)
"""Of 7z, RAR, Zstandard, LZ4, compress and lzip, which Python cannot read."""
_WITH_STREAMS = (b"%PDF", b"PACK\0", b"# v2 git bundle", b"# v3 git bundle")
"""The starts of files that hold zlib streams at fixed offsets. Those can be read, but not changed."""
_WITH_LENGTHS = (b"%PDF", b"!<arch>")
_UTF16 = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_PIECE = 2**16


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


_COMPRESSIONS: dict[tuple[bytes, ...], tuple[Callable[[], _Decompressor], Callable[[bytes], bytes]]] = {
    (b"\x1f\x8b",): (partial(zlib.decompressobj, 31), partial(zlib.compress, wbits=31)),
    _ZLIB_STARTS: (zlib.decompressobj, zlib.compress),
    (b"BZh",): (bz2.BZ2Decompressor, bz2.compress),
    (b"\xfd7zXZ\0",): (lzma.LZMADecompressor, lzma.compress),
}


class _CannotOpen(Exception):
    """The archive is sound, but it is encrypted or too large."""


@dataclass(frozen=True)
class _Opened:
    """What a packed file holds, its members' names included, and how to pack changed parts in the same way."""

    parts: list[bytes]
    pack: Callable[[list[bytes]], bytes]


class Rewriter:
    """Applies `change` to all that one file holds, at any depth, and packs it again.

    A file that `change` leaves alone comes back byte for byte. A damaged archive is taken as any binary file is.
    """

    def __init__(
        self, change: Callable[[bytes], bytes], is_one_piece: Callable[[bytes], bool] = lambda content: False
    ) -> None:
        self._change = change
        self._is_one_piece = is_one_piece
        self._room = MAX_UNPACKED_BYTES
        self.corrupted = False
        """A binary file was changed, so it is of no use until the change is undone."""
        self.closed = False
        """It is or holds an archive that could not be looked into."""
        self.unchangeable: list[bytes] = []
        """The rest of what the result shows to a reader: the archives' headers, and streams that cannot be packed."""

    def rewrite(self, content: bytes, depth: int = 0) -> bytes:
        opened = None if self._is_one_piece(content) else self._open(content, depth)
        if opened is None:
            changed = self._change(content)
            if changed != content and _is_binary(content):
                self.corrupted = True
            self.unchangeable += self._streams_in(changed)
            return changed
        parts = [self.rewrite(part, depth + 1) for part in opened.parts]
        if parts != opened.parts:
            content = opened.pack(parts)
        self.unchangeable.append(content)
        return content

    def _open(self, content: bytes, depth: int) -> _Opened | None:
        try:
            if depth > _MAX_DEPTH or content.startswith(_CLOSED_STARTS):
                raise _CannotOpen
            opened = self._decompressed(content) or _untarred(content) or self._unzipped(content) or _decoded(content)
        except _CannotOpen:
            self.closed = True
            return None
        return opened

    def _take(self, size: int) -> None:
        if size > self._room:
            raise _CannotOpen
        self._room -= size

    def _decompressed(self, content: bytes) -> _Opened | None:
        for starts, (new_stream, compress) in _COMPRESSIONS.items():
            if content.startswith(starts):
                plain = self._whole_streams(content, new_stream)
                return None if plain is None else _Opened([plain], partial(_compressed, compress))
        return None

    def _whole_streams(self, content: bytes, new_stream: Callable[[], _Decompressor]) -> bytes | None:
        """What the streams hold that follow one another, or None if one is damaged."""
        pieces = []
        while content.strip(b"\0"):
            stream = new_stream()
            try:
                pieces.append(stream.decompress(content, self._room + 1))
            except (zlib.error, lzma.LZMAError, OSError):
                break
            self._take(len(pieces[-1]))
            if not stream.eof:
                break
            content = stream.unused_data
        else:
            return b"".join(pieces)
        self.unchangeable += pieces  # As much as a program would get out of it.
        return None

    def _unzipped(self, content: bytes) -> _Opened | None:
        if b"PK\x05\x06" not in content[-_PIECE:] or b"PK\x03\x04" not in content[:_PIECE]:
            return None
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                members = archive.infolist()
                if any(member.flag_bits & 1 for member in members):  # It is encrypted.
                    raise _CannotOpen
                self._take(sum(member.file_size for member in members))
                parts = []
                for member in members:
                    parts += [member.filename.encode(), archive.read(member)]
        except (_CannotOpen, NotImplementedError) as error:
            raise _CannotOpen from error
        except Exception:  # A damaged archive raises one of a dozen kinds.
            return None
        # A program that unpacks itself stands before the first member.
        prefix = content[: min((member.header_offset for member in members), default=0)]
        return _Opened([prefix, archive.comment, *parts], partial(_zipped, members))

    def _streams_in(self, content: bytes) -> Iterator[bytes]:
        if not content.startswith(_WITH_STREAMS):
            return
        end = 0
        for start in re.finditer(b"|".join(map(re.escape, _ZLIB_STARTS)), content):
            if start.start() < end:
                continue
            stream = zlib.decompressobj()
            at = start.start()
            pieces = []
            with suppress(zlib.error):
                while not stream.eof and at < len(content) and self._room > 0:
                    piece = content[at : at + _PIECE]
                    pieces.append(stream.decompress(piece))
                    self._room -= len(pieces[-1])
                    at += len(piece)
                if stream.eof:
                    end = at - len(stream.unused_data)
                yield b"".join(pieces)


def _compressed(compress: Callable[[bytes], bytes], parts: list[bytes]) -> bytes:
    return compress(parts[0])


def _zipped(members: list[zipfile.ZipInfo], parts: list[bytes]) -> bytes:
    packed = io.BytesIO()
    packed.write(parts[0])
    with zipfile.ZipFile(packed, "w") as archive:
        archive.comment = parts[1]
        for member, name, content in zip(members, parts[2::2], parts[3::2], strict=True):
            renamed = copy.copy(member)
            renamed.filename = name.decode("utf-8", "replace")
            archive.writestr(renamed, content)
    return packed.getvalue()


def _untarred(content: bytes) -> _Opened | None:
    if len(content) % tarfile.BLOCKSIZE or content[257:262] != b"ustar":
        return None
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            members = archive.getmembers()
            if any(member.issparse() for member in members):  # It may stand for any number of bytes.
                raise _CannotOpen
            if content[archive.offset :].strip(b"\0"):  # Reading ends in silence at a damaged header.
                return None
            parts = []
            for member in members:
                file = archive.extractfile(member) if member.isreg() else None
                names = [name.encode("utf-8", "surrogateescape") for name in (member.name, member.linkname)]
                parts += [*names, file.read() if file else b""]
    except (tarfile.TarError, ValueError):
        return None
    return _Opened(parts, partial(_tarred, members))


def _tarred(members: list[tarfile.TarInfo], parts: list[bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for member, name, link, content in zip(members, parts[::3], parts[1::3], parts[2::3], strict=True):
            changed = copy.copy(member)
            changed.name = name.decode("utf-8", "surrogateescape")
            changed.linkname = link.decode("utf-8", "surrogateescape")
            changed.size = len(content)
            # These would overrule the new values.
            changed.pax_headers = {k: v for k, v in member.pax_headers.items() if k not in ("path", "linkpath", "size")}
            archive.addfile(changed, io.BytesIO(content))
    return packed.getvalue()


def _decoded(content: bytes) -> _Opened | None:
    """A text in UTF-16, opened as UTF-8."""
    start = content[:2]
    if start not in _UTF16 or b"[redacted]" in content:  # Such a mark is in ASCII, and is undone as it stands.
        return None
    try:
        text = content[2:].decode(_UTF16[start])
    except UnicodeDecodeError:
        return None
    return _Opened([text.encode()], lambda parts: start + parts[0].decode("utf-8", "replace").encode(_UTF16[start]))


def _is_binary(content: bytes) -> bool:
    return b"\0" in content or content.startswith(_WITH_LENGTHS)
