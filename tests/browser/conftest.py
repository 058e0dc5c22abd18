"""Fixtures that the marking tests share. Each test module defines its own `course`."""

import pytest

from tests.support import browser


@pytest.fixture(scope="module")
def address(course):
    with browser.run_server("mark", "--class", course.root) as address:
        yield address


@pytest.fixture(scope="module")
def chromium():
    with browser.open_browser_page() as page:
        yield page.context.browser


@pytest.fixture
def no_leases(course):
    """Delete the leases of earlier tests. A tab whose server has stopped cannot release its own."""
    course.execute_sql("DELETE FROM d2lmini_lease")
