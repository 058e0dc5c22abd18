"""Highlight Python. Pygments' own lexer tries dozens of patterns for each token, and is slow."""

import builtins
import html
import keyword
import re

from pygments.formatters import HtmlFormatter

CODE_STYLE = "\n".join(HtmlFormatter().get_token_style_defs(".code"))
# The short names here are the CSS classes in `CODE_STYLE`.
WORD_CLASSES = dict.fromkeys(vars(builtins), "nb") | dict.fromkeys(keyword.kwlist, "k")
TOKEN = re.compile(
    r"""(?P<s>[rRbBfFtTuU]{0,2}(?s:
            (?P<quotes>"{3}|'{3})(?:\\.|.)*?(?:(?P=quotes)|\Z)  # if unterminated, to the cell's end
            |(?P<quote>["'])(?:\\.|[^\n])*?(?:(?P=quote)|$)))  # or to the line's end
        |\.?[^\W\d]\w*  # a word, or an attribute, which is no built-in
        |(?P<m>\.?\d(?:[eE][-+]|[\w.])*)
        |(?P<c>\#.*)""",
    re.VERBOSE | re.MULTILINE,
)


def format_code(source: str) -> str:
    """Return `source` as HTML for a `pre` element, with a `span` for each coloured token."""
    return TOKEN.sub(_format_token, html.escape(source.strip("\n"), quote=False))


def _format_token(match: re.Match[str]) -> str:
    css_class = match.lastgroup or WORD_CLASSES.get(match[0])
    return f'<span class="{css_class}">{match[0]}</span>' if css_class else match[0]
