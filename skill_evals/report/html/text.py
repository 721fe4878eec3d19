"""Markdown and code as HTML. The text is the agent's, so nothing in it may run or be fetched."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token
    from pygments.lexer import Lexer

# Colouring is slow, and some lexers take quadratic time over a long line.
_COLOURED_IN_ALL = 150_000
_COLOURED_AT_ONCE = 20_000
_COLOURED_LINE = 500
_HEADING_OFFSET = 3

Images = Callable[[str], str | None]
"""Gives a data URL for an image's address, if that is one of the run's own files."""


class TextRenderer:
    """Turns Markdown and code into HTML. One per page, since a page has only so much time for colouring."""

    def __init__(self) -> None:
        self._left = _COLOURED_IN_ALL

    def markdown(self, text: str, images: Images) -> Markup:
        parser = _parser()
        tokens = parser.parse(text)
        for token in tokens:
            if token.type in ("heading_open", "heading_close"):  # They rank below the page's own.
                token.tag = f"h{min(6, int(token.tag[1]) + _HEADING_OFFSET)}"
        return Markup(parser.renderer.render(tokens, parser.options, {"renderer": self, "images": images}))

    def code(self, text: str, language: str = "") -> Markup:
        """Render code, coloured if there is time. `language` is a name or a suffix, such as `python` or `py`."""
        body = escape(text)
        affordable = len(text) <= min(self._left, _COLOURED_AT_ONCE)
        short_lines = affordable and max(map(len, text.split("\n"))) <= _COLOURED_LINE
        lexer = _lexer(language.lower()) if language and short_lines else None
        if lexer:
            from pygments import highlight
            from pygments.formatters.html import HtmlFormatter

            self._left -= len(text)
            body = Markup(highlight(text, lexer, HtmlFormatter(nowrap=True, classprefix="t-"))) or body
        return Markup('<pre class="code" tabindex="0"><code>{}</code></pre>').format(body)


@lru_cache(maxsize=256)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    # Asking Pygments for a name that it lacks makes it search every installed package for plugins.
    for _, aliases, patterns, _ in sorted(get_all_lexers(plugins=False), key=lambda lexer: language not in lexer[1]):
        if aliases and (language in aliases or f"*.{language}" in patterns):
            return get_lexer_by_name(aliases[0], stripnl=False)
    return None


def _fence(_: Any, tokens: Sequence["Token"], index: int, options: Any, env: dict[str, TextRenderer]) -> str:
    token = tokens[index]
    return str(env["renderer"].code(token.content, "".join(token.info.split()[:1])))


def _image(_: Any, tokens: Sequence["Token"], index: int, options: Any, env: dict[str, Images]) -> str:
    token = tokens[index]
    label = token.content or str(token.attrGet("src"))[:100]
    if url := env["images"](str(token.attrGet("src"))):
        return f'<img class="picture" alt="{escape(label)}" src="{url}">'
    return f'<span class="tag">image: {escape(label)}</span>'


def _link(_: Any, tokens: Sequence["Token"], index: int, *rest: Any) -> str:
    target = str(tokens[index].attrGet("href"))
    if target.lower().startswith(("http://", "https://", "mailto:")):
        return f'<a href="{escape(target)}" target="_blank" rel="noopener noreferrer">'
    return f'<a title="{escape(target)}">'


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    for name, rule in (("fence", _fence), ("image", _image), ("link_open", _link)):
        parser.add_render_rule(name, rule)
    return parser
