"""Numbers and values in words, the same in every message and report. A dash is a figure that was not measured."""

import json
import re
from collections.abc import Callable, Collection
from datetime import datetime

from skill_evals_runner.data import first_few

NOT_MEASURED = "–"
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(rate: float | None) -> str:
    if rate is None:
        return NOT_MEASURED
    # Nearly all must not read as all, nor nearly none as none.
    return f"{min(max(rate, 0.001), 0.999):.1%}" if 0 < rate < 0.01 or 0.99 < rate < 1 else f"{rate:.0%}"


def signed(change: float | None) -> str:
    """A difference between two rates, in points."""
    if change is None:
        return NOT_MEASURED
    return f"{100 * change:+.{1 if abs(change) < 0.01 else 0}f}" if change else "0"


def points(change: float) -> str:
    """The size of a difference between two rates."""
    size = signed(abs(change)).lstrip("+")
    return f"{size} point{'' if size == '1' else 's'}"


def spans_everything(interval: tuple[float, float]) -> bool:
    """Whether an interval of a difference between two rates would read "-100 to +100", and so says nothing."""
    return interval[0] < -0.995 and interval[1] > 0.995


def span(interval: tuple[float, float] | None) -> str:
    if interval is None or spans_everything(interval):
        return NOT_MEASURED
    return f"{signed(interval[0])} to {signed(interval[1])}"


def p_value(p: float | None) -> str:
    if p is None:
        return NOT_MEASURED
    return "p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def total(whole: float | None, known: float, show: Callable[[float | None], str] = dollars) -> str:
    """A sum whose parts are not all known is never passed off as the whole."""
    return f"at least {show(known)}" if whole is None and known else show(whole)


def seconds(value: float | None) -> str:
    return NOT_MEASURED if value is None else f"{value:,.1f} s"


def local_time(time: datetime, *, brief: bool = False) -> str:
    """A date and a time in this machine's zone. The brief form does not name the zone."""
    return f"{time.astimezone():%d %b %Y, %H:%M}" + ("" if brief else f" {time.astimezone():%Z}")


def number(value: float | None) -> str:
    return NOT_MEASURED if value is None else f"{value:,.0f}"


def difference(change: float | None, show: Callable[[float], str]) -> str:
    """In the unit that `show` gives it. One that rounds to nothing has no sign."""
    if change is None:
        return NOT_MEASURED
    size = show(abs(change))
    return size if size == show(0) else "-+"[change > 0] + size


def printable(text: str) -> str:
    """Without what would steer a terminal, reverse the text around it, or be refused by XML."""
    return _UNPRINTABLE.sub(" ", text)


def clip(text: str, limit: int = 160) -> str:
    """On one line, and no longer than the limit."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def quote(text: str, limit: int = 160) -> str:
    return f"“{clip(text, limit)}”"


def some(phrases: Collection[str], limit: int = 3) -> str:
    """The first few of a list whose items may hold commas themselves."""
    return first_few(phrases, limit, separator="; ")


def brief(value: object, width: int = 60) -> str:
    """A value as JSON, cut to fit in a message."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= width else text[: width - 1] + "…"
