"""LaTeX environments become MathML tables, in a lesson and in untrusted text."""

import random

import pytest
from bs4 import BeautifulSoup

from d2lmini.grading.reports.html_rendering import render_lesson_markdown, render_untrusted_markdown

TABLE_NAMES = ["align", "align*", "aligned", "flalign", "split", "eqnarray", "cases", "dcases"]
TABLE_NAMES += ["rcases", "matrix", "pmatrix", "bmatrix", "Bmatrix", "vmatrix", "Vmatrix"]
TABLE_NAMES += ["smallmatrix", "pmatrix*", "gathered"]
ARGUMENTS = {"array": "{ll}", "alignat": "{2}", "alignat*": "{2}", "alignedat": "{2}"}

pytestmark = pytest.mark.parametrize("render", [render_lesson_markdown, render_untrusted_markdown])


def parse_html(html):
    return BeautifulSoup(html, "html.parser")


def get_rows(html):
    return [[cell.get_text() for cell in row("mtd")] for row in parse_html(html)("mtr")]


@pytest.mark.parametrize("name", [*TABLE_NAMES, *ARGUMENTS])
def test_an_environment_keeps_its_rows_and_cells(render, name):
    rng = random.Random(name)
    templates = ["$${}$$", "So $${}$$ holds.", "So\n\n$$\n{}\n$$\n\nholds."]
    if (
        name.islower() or render is render_untrusted_markdown
    ):  # nbconvert needs dollar signs around `Bmatrix`
        templates.append("{}")
    for template in templates:
        rows = [rng.choices(["x", "12", "[a]", "+y", ""], k=2) for _ in range(rng.randint(2, 4))]
        separator = rng.choice([r" \\ ", " \\\\\n", r"\\[4pt] ", r" \nonumber \\ "])
        body = separator.join(" & ".join(row) for row in rows) + rng.choice(["", r" \\"])
        latex = rf"\begin{{{name}}}{ARGUMENTS.get(name, '')} {body} \end{{{name}}}"
        assert get_rows(render(template.format(latex))) == rows, latex


def test_a_row_that_starts_with_a_sign_is_no_list_item(render):
    html = render("\\begin{align}\na &= b \\\\\n+ c &= d\n\\end{align}")
    assert get_rows(html) == [["a", "=b"], ["+c", "=d"]]


def test_a_style_command_ends_with_its_cell(render):
    html = render(r"$$\begin{aligned} \displaystyle a &= b \\ c &= d \end{aligned}$$")
    assert get_rows(html) == [["a", "=b"], ["c", "=d"]]


def test_a_superscript_applies_to_a_matrix_with_its_delimiters(render):
    html = render(r"$$\begin{bmatrix} 1 & 2 \end{bmatrix}^T$$")
    assert [child.get_text() for child in parse_html(html).msup.children] == ["[12]", "T"]


def test_environments_nest(render):
    inner = r"\begin{split} a &= b \\ &= c \end{split}"
    html = render(rf"\begin{{equation}}\label{{one}}{inner}\end{{equation}}")
    assert parse_html(html).math.get_text() == "a=b=c"
    assert get_rows(html) == [["a", "=b"], ["", "=c"]]


def test_an_unknown_environment_is_shown_as_source(render):
    latex = r"\begin{tabular}{ll} a & b \end{tabular}"
    assert parse_html(render(f"$${latex}$$")).code.get_text() == latex
