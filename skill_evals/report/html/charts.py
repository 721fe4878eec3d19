"""Charts as inline SVG. Their colours are the page's own variables, so they follow light and dark."""

import io
import re
import threading
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from markupsafe import Markup

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.analysis.cases import CaseRow, worst_first
from skill_evals.analysis.status.trends import Lines, TrendPoint, comparable_places
from skill_evals.imports import import_ahead
from skill_evals.report.blocks import case_anchor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CASES = 16
_WIDTH = 640
_ROW_HEIGHT = 54
_SERIES = ("accent", "muted", "series-3", "series-4", "series-5", "series-6")
# Matplotlib draws in these stand-ins, and each is then swapped for its variable.
_INK = {name: f"#0000{number:02x}" for number, name in enumerate((*_SERIES, "text", "line", "good", "bad", "card"), 1)}
_VARIABLES = {colour: f"var(--{name})" for name, colour in _INK.items()}
_SVG = "{http://www.w3.org/2000/svg}"
_XLINK = "{http://www.w3.org/1999/xlink}"
_drawing = threading.Lock()  # Matplotlib's settings are global.


@dataclass(frozen=True)
class Chart:
    """A drawing, with a note if it leaves something out."""

    svg: Markup
    note: str | None = None


def prepare() -> None:
    """Have the drawing library ready by the time that a chart is wanted."""
    import_ahead("matplotlib.figure")


def lift_by_case(benchmark: Benchmark, linked: Collection[str]) -> Chart | None:
    """Draw a line for each case from the baseline's pass rate to the skill's, worst first."""
    rows = worst_first(row for row in benchmark.cases if row.with_skill.pass_rate is not None and not row.excluded)
    if not rows:
        return None
    note = f"The worst {MOST_CASES} of {len(rows):,} cases." if len(rows) > MOST_CASES else None
    rows = rows[:MOST_CASES]
    with _axes(_ROW_HEIGHT * len(rows) + 30, (14, 86, 0, 30)) as axes:
        for place, row in enumerate(rows):
            _dumbbell(axes, place, row, case_anchor(row.key) if row.key in linked else None)
        axes.set(xlim=(0, 1), ylim=(len(rows) - 0.65, -0.65), yticks=[])
        axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
        return Chart(_with_whole_rows_linked(_svg(axes, "Pass rate and lift by case"), rows), note)


def _with_whole_rows_linked(svg: Markup, rows: Sequence[CaseRow]) -> Markup:
    """Stretch the link of each case's name over its row, so that its points lead to its runs too."""
    for place, row in enumerate(rows):
        link = Markup('<a href="{}">').format(case_anchor(row.key))
        area = Markup('<rect y="{}" width="{}" height="{}" fill="transparent"/>')
        svg = svg.replace(link, link + area.format(place * _ROW_HEIGHT, _WIDTH, _ROW_HEIGHT))
    return svg


def _label(name: str) -> str:
    """Clip a name to fit a narrow page, where the text is largest."""
    widths = accumulate(map(_width, name))
    fitting = sum(width <= 34 for width in widths)
    return wording.clip(name, max(2, fitting))


def _width(character: str) -> float:
    """Return the room that a character takes, as a multiple of a small Latin letter's."""
    if unicodedata.east_asian_width(character) in "WF":
        return 2
    return 1.3 if character.isupper() else 1


def _dumbbell(axes: "Axes", place: int, row: CaseRow, url: str | None) -> None:
    new = row.with_skill.pass_rate or 0
    old = row.baseline.pass_rate if row.baseline else None
    tone = _INK["muted"]
    if row.lift:
        tone = _INK["good" if row.lift > 0 else "bad"]
    axes.plot([0, 1], [place, place], color=_INK["line"], linewidth=1, clip_on=False)
    if old is not None:
        axes.plot([old, new], [place, place], color=tone, linewidth=3, clip_on=False)
        axes.plot(old, place, "o", color=_INK["muted"], mfc=_INK["card"], mew=2, markersize=15, clip_on=False)
    axes.plot(new, place, "o", color=_INK["accent"], markersize=11, clip_on=False)
    axes.text(-0.01, place - 0.24, _label(row.name), color=_INK["text"], url=url)
    figure = wording.signed(row.lift) if row.baseline else wording.percent(new)
    axes.text(1.155, place + 0.11, figure, color=tone, horizontalalignment="right", zorder=2)


def over_time(title: str, links: Mapping[str, str], lines: Lines) -> Chart:
    """Draw each line with one point for each iteration, and that point's interval. `links` has their addresses."""
    labels = [name.removeprefix("iteration-") for name in links]
    shown = list(lines.values())[: len(_SERIES)]
    lowest = min(min(item.interval or [item.value or 0]) for line in shown for item in line)
    with _axes(250, (58, 14, 12, 30)) as axes:
        for index, line in enumerate(shown):
            # Side by side, so that one line's interval does not hide another's.
            shift = (index - (len(shown) - 1) / 2) * min(0.12, 0.02 * len(labels))
            _line(axes, line, list(links.values()), shift, _INK[_SERIES[index]])
        ticks = range(-100, 101, 50) if lowest < 0 else range(0, 101, 25)
        places = range(len(labels) - 1, -1, -(len(labels) // 12 + 1))
        axes.set(xlim=(-0.5, len(labels) - 0.5), ylim=(ticks[0] - 4, 104))
        axes.set_yticks(ticks, [str(tick) for tick in ticks])
        axes.set_xticks(places, [wording.clip(labels[place], 12) for place in places])
        axes.grid(axis="y", color=_INK["line"])
        note = f"The first {len(shown)} of {len(lines)} are drawn." if len(shown) < len(lines) else None
        return Chart(_svg(axes, title, {address: name for name, address in links.items()}), note)


def _line(axes: "Axes", line: Sequence[TrendPoint], addresses: Sequence[str], shift: float, colour: str) -> None:
    """Only points that can be compared are joined. One with a shortfall is hollow."""
    heights = {place: 100 * item.value for place, item in enumerate(line) if item.value is not None}
    for places in comparable_places(line):
        axes.plot([place + shift for place in places], [heights[place] for place in places], color=colour, linewidth=2)
    for place, height in heights.items():
        item = line[place]
        if item.interval:
            axes.plot([place + shift] * 2, [100 * end for end in item.interval], color=colour, linewidth=5, alpha=0.25)
        fill = _INK["card"] if item.shortfall else colour
        [point] = axes.plot(place + shift, height, "o", color=colour, mfc=fill, mew=2, markersize=9, clip_on=False)
        point.set_url(addresses[place])


@contextmanager
def _axes(height: int, margins: tuple[int, int, int, int]) -> Iterator["Axes"]:
    """Open a figure to draw in. Sizes are in the SVG's own units, and the margins are left, right, top and bottom."""
    import_ahead("matplotlib.figure").result()  # Two threads that import one package can each see half of it.
    import matplotlib
    from matplotlib.figure import Figure

    left, right, top, bottom = margins
    with _drawing, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # The browser sets the text.
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False})
        figure = Figure(figsize=(_WIDTH / 72, height / 72), frameon=False)
        box = (left / _WIDTH, bottom / height, 1 - (left + right) / _WIDTH, 1 - (top + bottom) / height)
        axes = figure.add_axes(box, frameon=False)
        axes.tick_params(length=0, pad=8, labelsize=13, labelcolor=_INK["muted"])
        yield axes


def _svg(axes: "Axes", title: str, link_names: Mapping[str, str] | None = None) -> Markup:
    """Return the drawing as SVG for a page: with no fixed size, no style sheet, and the page's fonts and colours.

    `link_names` names the links that have no text, by their addresses.
    """
    drawn = io.BytesIO()
    axes.figure.figure.savefig(drawn, format="svg")
    root = ElementTree.fromstring(drawn.getvalue())
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag not in (f"{_SVG}metadata", f"{_SVG}style")]
    for element in root.iter():
        element.tag = element.tag.removeprefix(_SVG)
        element.attrib = {name.removeprefix(_XLINK): value for name, value in element.items() if name != "target"}
        if element.tag == "g":
            element.attrib.pop("id", None)  # They would repeat from one chart to the next.
        if style := element.get("style"):
            style = re.sub(r"font[\w-]*:[^;]*;?", "", style)
            element.set("style", re.sub(r"#\w{6}", lambda found: _VARIABLES.get(found[0], found[0]), style))
    for link in list(root.iter("a")):
        if name := (link_names or {}).get(link.attrib["href"]):
            ElementTree.SubElement(link, "title").text = name
    root.attrib = {"viewBox": root.attrib["viewBox"], "class": "chart", "role": "group", "aria-label": title}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
