"""Pictures, made small enough for their share of a page."""

import base64
import io
from contextlib import suppress

_LEAST_BYTES = 3000
_WIDTHS = (1600, 1100, 800, 560, 400, 280)


def data_url(content: bytes, media_type: str, most_bytes: int) -> str | None:
    """Return a picture as a data URL, scaled down if need be, or None if it cannot be made to fit."""
    if len(content) > most_bytes:
        if most_bytes < _LEAST_BYTES:
            return None
        content = _smaller(content, most_bytes)
        media_type = "image/webp"
    if not content:
        return None
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _smaller(content: bytes, most_bytes: int) -> bytes:
    from PIL import Image

    with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(io.BytesIO(content)) as opened:
        image = opened.convert("RGBA")
        for width in _WIDTHS:
            image.thumbnail((width, 2 * width))
            packed = io.BytesIO()
            image.save(packed, "WEBP", quality=70, method=2)
            if packed.tell() <= most_bytes:
                return packed.getvalue()
    return b""
