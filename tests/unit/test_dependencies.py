"""The reasons for version bounds in pyproject.toml."""

import sys

from IPython.core.ultratb import VerboseTB


def test_a_traceback_shows_no_escaped_colour_codes():
    try:
        raise ValueError
    except ValueError:
        text = VerboseTB(theme_name="neutral").text(*sys.exc_info())
    assert "raise" in text
    assert "^[[" not in text
