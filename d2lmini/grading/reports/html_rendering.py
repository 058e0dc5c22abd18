"""Render cells and templates as HTML that needs no script and no network."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import jinja2
import mistune
from latex2mathml.converter import convert as to_mathml
from markupsafe import Markup, escape
from nbconvert.filters.markdown_mistune import MarkdownWithMath
from rapidfuzz.distance import Levenshtein

from d2lmini.grading.models.grades import format_points
from d2lmini.grading.reports.highlighting import CODE_STYLE, format_code
from d2lmini.grading.reports.math_rendering import (
    register_formula_rules,
    render_mathml,
    rewrite_environments,
)

DIFF_TOKEN = r"[\u3040-\u9fff]|\w+(?:[.,]\d+)*\s*|\s+|.\s*"  # with trailing whitespace
MAX_RENDERED_LENGTH = 20_000  # characters; longer untrusted text is shown unformatted


class LessonRenderer(mistune.HTMLRenderer):
    """The instructor's Markdown, with its HTML kept and its mathematics as MathML."""

    def inline_math(self, body: str, display: str = "inline") -> str:
        with suppress(Exception):  # latex2mathml's exceptions have no common base
            return to_mathml(rewrite_environments(body), display=display)
        return f"<code>{escape(body)}</code>"

    def block_math(self, body: str) -> str:
        return self.inline_math(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return super().link(text, url, title) if "://" in url else text  # relative URLs break


class UntrustedRenderer(mistune.HTMLRenderer):
    """Renders a student's or a marker's Markdown, with its HTML, links and images as text."""

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return text if text == escape(url) else f"{text} ({escape(url)})"

    image = link

    def formula(self, latex: str, display: str) -> str:
        return render_mathml(latex, display)

    def table_cell(self, text: str, align: str | None = None, head: bool = False) -> str:
        tag = "th" if head else "td"  # a class, since the marking page allows no inline style
        return f'<{tag} class="{align or "left"}">{text}</{tag}>'


@lru_cache(maxsize=2000)
def render_lesson_markdown(source: str) -> Markup:
    return Markup(MarkdownWithMath(renderer=LessonRenderer(escape=False)).render(source))


@lru_cache(maxsize=2000)
def render_untrusted_markdown(source: str, keep_lines: bool = False) -> Markup:
    """Return `source` as HTML with no active content. `keep_lines` keeps its line breaks."""
    if len(source) <= MAX_RENDERED_LENGTH:
        with suppress(RecursionError):
            return Markup(_create_untrusted_parser(keep_lines)(source))
    return Markup("<pre>%s</pre>") % source


@cache
def _create_untrusted_parser(keep_lines: bool) -> mistune.Markdown:
    plugins: list[Any] = ["table", "strikethrough", register_formula_rules]
    renderer = UntrustedRenderer(escape=True)
    return mistune.create_markdown(hard_wrap=keep_lines, renderer=renderer, plugins=plugins)


@lru_cache(maxsize=2000)
def highlight_code(source: str) -> Markup:
    return escape(source) if len(source) > MAX_RENDERED_LENGTH else Markup(format_code(source))


def render_diagnosis(text: str) -> Markup:
    """Return `text` escaped, with its backtick spans as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def highlight_differences(text: str, other: str, show_deletions: bool = False) -> Markup:
    """Return `text` escaped, with the words that `other` lacks highlighted.

    With `show_deletions`, words that only `other` has are struck out, so a missing "not" is seen.
    """
    words, other_words = (re.findall(DIFF_TOKEN, t[:MAX_RENDERED_LENGTH]) for t in (text, other))
    parts = []
    for opcode in Levenshtein.opcodes([w.strip() for w in other_words], [w.strip() for w in words]):
        deleted = "".join(other_words[opcode.src_start : opcode.src_end])
        part = "".join(words[opcode.dest_start : opcode.dest_end])
        if show_deletions and opcode.tag != "equal" and deleted.strip():
            parts.append(Markup("<del>%s</del>") % deleted)
        is_unchanged = opcode.tag == "equal" or not part.strip()
        parts.append(escape(part) if is_unchanged else Markup("<mark>%s</mark>") % part)
    return Markup("").join(parts) + text[MAX_RENDERED_LENGTH:]


def render_template(template: str, **values: Any) -> bytes:
    """Render `template` as UTF-8, with `values`, which are escaped unless they are `Markup`."""
    # One joined string would take two bytes or more for each character of its images.
    parts = create_environment().get_template(template).generate(values)
    return b"".join(part.encode(errors="replace") for part in parts)


@cache
def create_environment(*packages: str) -> jinja2.Environment:
    """Return the Jinja environment with the templates of `packages` and of this package."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "d2lmini.grading.reports")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters = (
        render_lesson_markdown,
        render_untrusted_markdown,
        highlight_code,
        render_diagnosis,
        highlight_differences,
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["number"] = format_points
    environment.globals["code_style"] = Markup(CODE_STYLE)
    return environment
