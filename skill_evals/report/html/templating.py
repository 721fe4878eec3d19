"""The template environment, and the policy that lets our own script run and nothing else."""

import base64
import hashlib
import re
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from skill_evals import wording
from skill_evals.analysis.titles import assertion_title
from skill_evals.report import blocks, outline, sentences
from skill_evals.report.html import grid
from skill_evals.report.sentences import lift_over

TABLE_ROWS = 300
_FEW_COLUMNS = 4
_SHORT_CELL = 80
_STYLES = ("base", "statuses", "case", "transcript", "audit", "forms", "narrow")
_SCRIPTS = ("common", "statuses", "frames", "quotes", "arms", "review")
_LIVE_SCRIPTS = ("live", "player", "feedback", "drafts", "queries", "labels", "job", "run", "suggestions")
"""What only the pages of `view` get."""
_TONES = {
    "bad": ("broken", "failing", "invalid", "hurts", "worse", "always fails"),
    "warn": ("incomplete", "suspect", "misfires", "unneeded", "flaky"),
    "series-1": ("loads",),
    "good": ("helps", "improved", "held", "fixed", "better"),
}


@cache
def asset(name: str) -> str:
    """The text of one of our scripts or style sheets."""
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _script(live: bool) -> str:
    names = (*_SCRIPTS, *_LIVE_SCRIPTS) if live else _SCRIPTS
    return "\n".join(asset(f"{name}.js") for name in names)


def _style() -> str:
    return "\n".join(asset(f"{name}.css") for name in _STYLES)


def policy(live: bool) -> str:
    """Frames made from a string or a blob inherit this, so it binds the agent's HTML too."""
    script = base64.b64encode(hashlib.sha256(_script(live).encode()).digest()).decode()
    rules = [
        "default-src 'none'",
        f"script-src 'sha256-{script}'",
        "style-src 'unsafe-inline'",
        "img-src data:",
        "frame-src blob: 'self'" if live else "frame-src blob:",
        "object-src blob:",  # The browser's PDF viewer.
        "base-uri 'none'",
        *(["connect-src 'self'", "form-action 'self'"] if live else ["form-action 'none'"]),
    ]
    return "; ".join(rules)


def _size(size: int) -> str:
    if size < 1000:
        return wording.count(size, "byte")
    return f"{size / 1e3:.0f} kB" if size < 1e6 else f"{size / 1e6:,.1f} MB"


def _figures(table: blocks.Table) -> list[bool]:
    """For each column, whether it holds figures, which line up on the right."""

    def figure(cell: str) -> bool:
        if isinstance(cell, blocks.Linked):  # The name of a case may begin with a digit.
            return False
        return cell == wording.dollars(None) or (len(cell) < 30 and cell.lstrip("+-$")[:1] in "0123456789–·")

    rows = table.rows[:TABLE_ROWS]
    return [index > 0 and all(figure(row[index]) for row in rows) for index in range(len(table.headers))]


def _ends_in_prose(table: blocks.Table) -> bool:
    """Whether its last column is plain text, and too long to share a line with so many others."""
    cells = [row[-1] for row in table.rows[:TABLE_ROWS]]
    if len(table.headers) <= _FEW_COLUMNS or any(isinstance(cell, blocks.Linked) for cell in cells):
        return False
    return any(len(cell) > _SHORT_CELL for cell in cells)


def _with_quotes(evidence: str) -> Markup:
    """The evidence with its quotes marked, so that the page can link each to its place in the run."""
    return Markup(re.sub("“[^“”]+”", r"<span data-quote>\g<0></span>", str(escape(evidence))))


def _diff_line(line: str) -> str:
    if line.startswith(("--- ", "+++ ")):
        return "header"
    return {"+": "added", "-": "removed", "@": "hunk"}.get(line[:1], "")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    shared = ("percent", "signed", "span", "dollars", "seconds", "number", "count", "clip", "p_value")
    environment.filters |= {name: getattr(wording, name) for name in shared}
    environment.filters |= {
        "lift": lift_over,
        "size": _size,
        "tone": lambda state: next((tone for tone, states in _TONES.items() if state in states), ""),
        "local_time": wording.local_time,
        "figures": _figures,
        "ends_in_prose": _ends_in_prose,
        "slot": grid.slot_of,
        "grades": grid.grades_of,
        "with_quotes": _with_quotes,
        "diff_line": _diff_line,
        "shortened": blocks.shortened,
        "pieces": blocks.pieces,
        "assertion_title": assertion_title,
        "block_kind": lambda block: type(block).__name__,
    }
    environment.globals |= {
        "sentences": sentences,
        "outline": outline,
        "policy": policy,
        "table_rows": TABLE_ROWS,
        "grid_columns": grid.COLUMNS,
        "style": lambda: Markup(_style()),
        "script": lambda live: Markup(_script(live)),
    }
    return environment


def render_template(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(template).render(values))
