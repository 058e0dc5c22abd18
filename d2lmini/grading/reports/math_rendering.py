"""Find formulas in untrusted text, and render them as MathML with no active content."""

import html
import re
from contextlib import suppress
from xml.etree.ElementTree import tostring

import mistune
from latex2mathml.converter import convert_to_element

# Jupyter takes any two dollar signs for a formula. Here "NT$ 79,000" and "$5 or $6" are money:
# a formula starts outside a word, and has no space inside its dollar signs or contains LaTeX.
INLINE_FORMULA = (
    r"\$\$(?P<tex_display>[^$]+)\$\$"
    r"|(?P<tex_environment>\\begin\{(?P<tex_name>[A-Za-z]+\*?)\}[^$]{1,2000}?\\end\{(?P=tex_name)\})"
    r"|(?<![A-Za-z0-9\\$])\$(?P<tex_inline>(?=\S)[^$]+(?<=\S)|(?= [^$\n]*[\\^_=])[^$\n]+ )\$(?!\d)"
)
# A formula on its own lines is one block, so that a line starting with - is not a list item.
BLOCK_FORMULA = (
    r"^ {0,3}(?:\$\$(?P<tex_block>[^$]+)\$\$"
    r"|(?P<tex_lines>\\begin\{(?P<tex_outer>[A-Za-z]+\*?)\}"
    r"(?:(?!\\end\{(?P=tex_outer)\})[^$]){1,2000}\\end\{(?P=tex_outer)\}))[ \t]*$"
)
MAX_FORMULA_LENGTH = 2000  # characters
MACRO = re.compile(r"\\(def|(re)?new[a-z]+|Declare)")  # a few of these expand to gigabytes
# None of these links, loads, hides or moves anything.
ALLOWED_ATTRIBUTES = {
    *("accent", "columnalign", "display", "displaystyle", "fence", "form", "largeop"),
    *("linethickness", "mathvariant", "movablelimits", "notation", "stretchy"),
}

# latex2mathml lays out few environments, and prints the `&` of the others. Each is rewritten as
# (opening, closing) in terms of those that it supports. As in Jupyter, no row is numbered. It
# takes a leading `[...]` or `{...}` for column alignments, so `{}` precedes the first cell.
MATRIX_DELIMITERS = {
    "pmatrix": ("(", ")"),
    "bmatrix": ("[", "]"),
    "Bmatrix": (r"\{", r"\}"),
    "vmatrix": ("|", "|"),
    "Vmatrix": (r"\|", r"\|"),
}
ENVIRONMENTS = {
    **dict.fromkeys(
        ("align", "aligned", "alignat", "alignedat", "flalign", "split"),
        (r"\begin{align*}{}", r"\end{align*}"),
    ),
    **dict.fromkeys(
        ("gather", "gathered", "multline", "matrix"), (r"\begin{matrix}{}", r"\end{matrix}")
    ),
    **dict.fromkeys(("equation", "displaymath"), ("", "")),
    **dict.fromkeys(("array", "subarray"), (r"\begin{array}", r"\end{array}")),
    **dict.fromkeys(("cases", "dcases"), (r"\begin{cases}{}", r"\end{cases}")),
    "rcases": (r"\left.\begin{array}{ll}", r"\end{array}\right\}"),
    "eqnarray": (r"\begin{array}{rcl}", r"\end{array}"),
    "smallmatrix": (r"\begin{smallmatrix}{}", r"\end{smallmatrix}"),
    **{
        name: (rf"\left{left}\begin{{matrix}}{{}}", rf"\end{{matrix}}\right{right}")
        for name, (left, right) in MATRIX_DELIMITERS.items()
    },
}
# The options that follow a name are a vertical position, an alignment or a column count.
ENVIRONMENT_BEGIN = re.compile(
    r"\\begin\s*\{([A-Za-z]+)\*?\}(?:\[[tbclr]\]|(?<=at\})\{\d+\}|(?<=at\*\})\{\d+\})?"
)
ENVIRONMENT_END = re.compile(r"(?:\\\\\s*)?\\end\s*\{([A-Za-z]+)\*?\}")
LAYOUT_HINT = re.compile(r"(?<=\\\\)\[-?[\d.]+ ?[a-z]{2}\]|\\label\{[^{}]*\}|\\no(?:number|tag)\b")


def rewrite_environments(latex: str) -> str:
    """Return `latex` with only environments that latex2mathml supports, or raise `KeyError`."""
    latex = LAYOUT_HINT.sub("", latex)
    # The outer braces make a superscript apply to the whole table. latex2mathml drops a last row
    # whose last cell is empty, so that cell gets `{}`.
    latex = ENVIRONMENT_BEGIN.sub(lambda match: "{" + ENVIRONMENTS[match[1]][0], latex)
    return ENVIRONMENT_END.sub(lambda match: "{}" + ENVIRONMENTS[match[1]][1] + "}", latex)


def render_mathml(latex: str, display: str) -> str:
    """Return `latex` as MathML, or as escaped code if it cannot be converted."""
    if len(latex) <= MAX_FORMULA_LENGTH and not MACRO.search(latex):
        with suppress(Exception):  # latex2mathml's exceptions have no common base
            formula = convert_to_element(rewrite_environments(latex), display=display)
            for element in formula.iter():
                element.attrib = {
                    k: v for k, v in element.attrib.items() if k in ALLOWED_ATTRIBUTES
                }
                # The library's own serialiser unescapes everything, a student's tags included.
                element.text = html.unescape(element.text or "")
            return tostring(formula, encoding="unicode", short_empty_elements=False)
    return f"<code>{html.escape(latex)}</code>"


def register_formula_rules(markdown: mistune.Markdown) -> None:
    """Add the formula rules to `markdown`, whose renderer needs `formula(latex, display)`."""
    markdown.block.register("formula", BLOCK_FORMULA, _parse_block_formula, before="list")
    markdown.inline.register("formula", INLINE_FORMULA, _parse_inline_formula, before="escape")


def _parse_block_formula(_: object, match: re.Match[str], state: mistune.BlockState) -> int:
    attributes = {"display": "block"}
    latex = match["tex_block"] or match["tex_lines"]
    state.append_token({"type": "formula", "raw": latex, "attrs": attributes})
    return match.end()


def _parse_inline_formula(_: object, match: re.Match[str], state: mistune.InlineState) -> int:
    latex = match["tex_inline"] or match["tex_display"] or match["tex_environment"]
    attributes = {"display": "inline" if match["tex_inline"] else "block"}
    state.append_token({"type": "formula", "raw": latex, "attrs": attributes})
    return match.end()
