"""The static site: complete, free of answers, and no wider than a phone."""

import html
import re

import nbformat
import pytest

from d2lmini.checks import solutions
from tests.support.browser import open_browser_page
from tests.support.parameters import LESSON_PATHS
from website.__main__ import build_site

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    build_site(directory)
    return directory


def extract_text(text):
    return "".join(html.unescape(re.sub(r"<[^>]*>", "", text)).split())


def test_links_resolve_and_no_resource_is_external(site):
    broken = []
    for path in site.glob("*.html"):
        text = path.read_text("utf-8")
        assert not re.search(r'(src|<link[^>]*href)="(\w+:)?//', text)
        for url, anchor in re.findall(r'(?:href|src)="([^":#]*)#?([^":]*)"', text):
            target = site / (url or path.name)
            if not target.exists() or (
                anchor and f'id="{anchor}"' not in target.read_text("utf-8")
            ):
                broken.append(f"{path.name}: {url}#{anchor}")
    assert not broken


def test_lesson_page_has_figures_and_formulas_and_no_answer(site):
    for path in LESSON_PATHS:
        text = (site / f"{path.stem}.html").read_text("utf-8")
        assert "<img" in text and "<math" in text and "<code>\\" not in text
        page_text = extract_text(text)
        assert not re.search(r"BEGIN|checks\.define|check\.hidden", page_text)
        for cell in nbformat.read(path, 4).cells:
            if answer := solutions.extract_worked_answer(cell.source):
                assert (
                    "".join(answer.partition(solutions.CODE_SEPARATOR)[0].split()) not in page_text
                )
            if cell.metadata.get("nbgrader", {}).get("solution"):
                assert "".join(cell.source.split()) not in page_text


def test_no_page_scrolls_sideways_on_a_phone(site):
    with open_browser_page(width=390, height=800) as tab:
        for path in site.glob("*.html"):
            tab.goto(path.as_uri())
            assert tab.evaluate("document.documentElement.scrollWidth") <= 390, path.name
