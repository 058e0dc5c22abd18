"""Untrusted Markdown renders formulas, and nothing active."""

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.reports.html_rendering import highlight_differences, render_untrusted_markdown

QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def render_soup(text):
    return BeautifulSoup(render_untrusted_markdown(text), "html.parser")


@pytest.mark.parametrize(
    "text",
    ["79,000 NT$ against 136,000 NT$ here", "NT$79 or NT$80", "$5 or $6", "5 $ or 6 $", "$5-$6"],
)
def test_currency_amounts_are_not_formulas(text):
    assert render_soup(text).get_text().strip() == text and not render_soup(text).math


@pytest.mark.parametrize(
    "text",
    ["$x_1 < x_2$", "NT$ 5, and $w$", r"$ \hat y $", "$$\na\n- b\n$$", "so $$a*b*c$$", "$2x$"]
    + [r"\begin{align}a &= b \\ c &= d\end{align}", "| a |\n|--:|\n| $x$ |"],
)
def test_formulas_become_mathml(text):
    assert len(render_soup(text).find_all("math")) == 1 and not render_soup(text).find(["li", "em"])


PIECES = ["$", "$$", r"\text{", "}", "{", r"\href{javascript:x}", r"\style{color:red}", "\n", "|"]
PIECES += ["<script>", "<img src=x onerror=y>", "&lt;b&gt;", "&#x3c;a href=x&#x3e;", "[a](b)", "`"]
PIECES += [r"\unicode{3c}", r"\class{x}", r'\color{" onload="x}', "![a](http://b)", "\n|-|\n", "a"]


@QUICK
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.sampled_from(["", "$"]))
def test_no_text_becomes_a_link_a_picture_or_a_script(text, delimiter):
    for html in (
        render_untrusted_markdown(delimiter + text + delimiter),
        highlight_differences(text, text[::2], show_deletions=True),
    ):
        for tag in BeautifulSoup(html, "html.parser").find_all():
            assert tag.name not in ("a", "b", "img", "script")
            assert not {"href", "src", "style", "onload", "onerror"} & tag.attrs.keys()


def test_a_macro_is_not_expanded():
    assert render_soup(r"$\newcommand{\a}{\a\a}\a$").code


def test_a_missing_word_is_shown():
    assert "<del>not </del>" in highlight_differences(
        "It is biased.", "It is not biased.", show_deletions=True
    )
