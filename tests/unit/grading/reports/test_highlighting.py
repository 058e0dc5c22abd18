"""Highlighting colours Python's tokens, and changes no text."""

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.reports.highlighting import format_code

FRAGMENTS = [*"'\"\\#\n <>&.1ef_é", "'''", '"""', "if", "len", "<script>"]


def parse_html(source):
    return BeautifulSoup(f"<pre>{format_code(source)}</pre>", "html.parser").pre


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if x1: len(a.sum())  # 'a'", ["k if", "nb len", "c # 'a'"]),
        ("x = 1e-7 + .5 - 2", ["m 1e-7", "m .5", "m 2"]),
        (r"""f'#\'' + "a" or b""", [r"s f'#\''", 's "a"', "k or"]),
        ('"""a\n"if"\n""" if', ['s """a\n"if"\n"""', "k if"]),
        ("'unterminated\npass", ["s 'unterminated", "k pass"]),
    ],
)
def test_tokens_get_their_classes(source, expected):
    spans = parse_html(source).find_all("span")
    assert [f"{span['class'][0]} {span.text}" for span in spans] == expected


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=15).map("".join))
def test_any_text_stays_text(source):
    element = parse_html(source)
    assert element.text.split() == source.split()
    assert {tag.name for tag in element.find_all()} <= {"span"}


def test_unterminated_backslashes_cause_no_backtracking():
    source = "'" + "\\" * 5001 + "\n'''" + "\\" * 5001
    assert parse_html(source).text.strip() == source
