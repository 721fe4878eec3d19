"""benchmark.md and its kin, written for a pull request."""

import re
from collections.abc import Sequence

from skill_evals import wording
from skill_evals.analysis import Benchmark, Comparison, Matrix
from skill_evals.report import comparisons, outline
from skill_evals.report.blocks import Block, Bullets, CommandLine, Diff, Linked, Page, Section, Table, pieces, section

MAX_CHARACTERS = 60_000
"""A GitHub comment holds 65,536."""
_ROW_LIMITS = (50, 20, 8, 3, 1)
_COLUMNS = 40
_DIFF_LINES_PER_ROW = 6

# GitHub turns these into mentions, links and emoji whatever is escaped, but never inside code.
_LIVE = "|".join(
    [
        r"(?<![a-z0-9])@[\w/-]+",
        r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
        r"(?:\b\w+://|www\.)[^\s`|\\<>“”]*",
        r"(?:#|\bGH-)\d+",
        r"(?<!\w):[\w+-]+:",
    ]
)
_MARKUP = r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])|\$(?!\d)|&(?=#?\w+;)|<(?! )|#(?=[ #]|$)"
_SPECIAL = re.compile(f"(?P<live>(?:{_LIVE})+)|{_MARKUP}", re.IGNORECASE)
_OPENS_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=>|[-+](?:[ -]|$)))")


def escape(text: str, limit: int = 600) -> str:
    """Return one line of Markdown that renders as exactly this text."""
    return _OPENS_BLOCK.sub(r"\1\\", _SPECIAL.sub(_inert, wording.clip(text, limit)))


def prose(sentence: str, limit: int = 600) -> str:
    """Return one of our own sentences as a line of Markdown. Its code stays code, and the rest is escaped."""
    if not any(piece.is_code for piece in pieces(sentence)):
        return escape(sentence, limit)
    parts = []
    for piece in pieces(wording.clip(sentence, limit)):
        parts.append(f"`{piece.text}`" if piece.is_code else _SPECIAL.sub(_inert, piece.text))
    return _OPENS_BLOCK.sub(r"\1\\", "".join(parts))


def _inert(match: re.Match[str]) -> str:
    if match["live"]:
        return f"`{match[0]}`"
    return "&lt;" if match[0] == "<" else f"\\{match[0]}"


def _cell(text: str) -> str:
    """A cell is a user's or an agent's text, unless it says otherwise."""
    return prose(text, 300) if isinstance(text, Linked) else escape(text, 300)


def _more(total: int, shown: int, noun: str) -> str:
    return f"\n\n{wording.count(total - shown, f'more {noun}')} in the JSON." if total > shown else ""


def _table(table: Table, limit: int) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(_cell, cells[:_COLUMNS])) + " |"

    width = len(table.headers)
    lines = [line(table.headers), "|" + "---|" * min(width, _COLUMNS), *map(line, table.rows[:limit])]
    return "\n".join(lines) + _more(len(table.rows), limit, "row") + _more(width, _COLUMNS, "column")


def _diff(text: str, limit: int) -> str:
    lines = text.splitlines()
    shown = "\n".join(wording.printable(line if len(line) <= 400 else line[:399] + "…") for line in lines[:limit])
    return fenced(shown, "diff") + _more(len(lines), limit, "line")


def fenced(text: str, language: str) -> str:
    """A code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def render_block(block: Block, limit: int) -> str:
    match block:
        case Table():
            return _table(block, limit)
        case Bullets(lead, items):
            shown = items[: min(limit, 10)]
            bullets = "\n".join(f"- {prose(item)}" for item in shown)
            return f"{prose(lead)}\n\n{bullets}{_more(len(items), len(shown), 'item')}"
        case Diff(text):
            return _diff(text, limit * _DIFF_LINES_PER_ROW)
        case CommandLine(text):
            return fenced(wording.printable(text), "sh")
    return prose(block, 1000)


def _section(section: Section, limit: int) -> str:
    body = "\n\n".join(render_block(block, limit) for block in section.blocks)
    if section.folded:
        return f"<details>\n<summary>{section.title}</summary>\n\n{body}\n\n</details>"
    return f"## {section.title}\n\n{body}"


def render_page(page: Page) -> str:
    """Render a page, showing fewer rows of each table until it fits in a GitHub comment."""
    top = [f"# {escape(page.title)}", *(render_block(block, _ROW_LIMITS[0]) for block in page.caveats)]
    top += [f"**{prose(page.headline)}**"]
    top += [render_block(block, _ROW_LIMITS[0]) for block in page.opening]
    sections = [*page.sections, *section("Next step", page.closing)]
    for limit in _ROW_LIMITS:
        text = "\n\n".join([*top, *(_section(each, limit) for each in sections)]) + "\n"
        if len(text) <= MAX_CHARACTERS:
            break
    return text


def render(benchmark: Benchmark) -> str:
    return render_page(outline.page(benchmark))


def render_comparison(comparison: Comparison) -> str:
    return render_page(comparisons.comparison(comparison))


def render_matrix(matrix: Matrix) -> str:
    return f"# Agents and models\n\n{_table(comparisons.matrix(matrix), 200)}\n"
