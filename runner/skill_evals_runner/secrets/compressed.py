"""Changes what a file holds even if it is compressed, as Office documents and git's loose objects are."""

import io
import zipfile
import zlib
from collections.abc import Callable

MAX_UNPACKED_BYTES = 64 * 2**20
_WINDOW_BITS = {b"\x1f\x8b": 31, b"x\x01": 15, b"x^": 15, b"x\x9c": 15, b"x\xda": 15}
"""How zlib is told the format, by the first bytes of gzip and of its own."""


def rewrite(content: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """Apply `change` to what the file holds, and pack it again.

    A file that `change` leaves alone comes back byte for byte. One that cannot be unpacked is taken as it is.
    """
    members = _unzipped(content) if content.startswith(b"PK\x03\x04") else []
    if members:
        changed = [(info, change(plain)) for info, plain in members]
        if changed == members:
            return content
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for info, plain in changed:
                archive.writestr(info, plain)
        return packed.getvalue()
    bits = _WINDOW_BITS.get(content[:2], 0)
    inflated = _inflated(content, bits) if bits else None
    if inflated:
        new = change(inflated)
        return content if new == inflated else zlib.compress(new, wbits=bits)
    return change(content)


def _unzipped(content: bytes) -> list[tuple[zipfile.ZipInfo, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(info.file_size for info in archive.infolist()) > MAX_UNPACKED_BYTES:
                return []
            return [(info, archive.read(info)) for info in archive.infolist()]
    except Exception:  # A damaged or encrypted archive raises one of a dozen kinds.
        return []


def _inflated(content: bytes, bits: int) -> bytes | None:
    stream = zlib.decompressobj(bits)
    try:
        plain = stream.decompress(content, MAX_UNPACKED_BYTES)
    except zlib.error:
        return None
    return plain if stream.eof and not stream.unused_data else None
