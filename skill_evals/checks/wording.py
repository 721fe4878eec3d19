"""Values, shortened to fit in a message or in evidence."""

import json
from collections.abc import Collection
from typing import Any


def brief(value: Any, width: int = 60) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= width else text[: width - 1] + "…"


def quoted(text: str, limit: int = 160) -> str:
    line = " ".join(text[: limit * 10].split())
    return f"“{line[:limit]}…”" if len(line) > limit or len(text) > limit * 10 else f"“{line}”"


def listed(names: Collection[str], limit: int = 10) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(list(names)[:limit]) + more
