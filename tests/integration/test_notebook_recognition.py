"""A notebook is matched to the right assignment despite shared content."""

import pytest

from d2lmini.course.notebook_matcher import NotebookMatcher
from tests.support.autograding import (
    build_spec,
    build_submission,
    provided_cell,
)
from tests.support.classes import (
    make_answer_cell,
    make_test_cell,
    text,
)
from tests.support.terms import (
    build_week_submission,
    format_canvas_name,
)

pytestmark = pytest.mark.slow


def test_combined_notebook_is_graded_for_the_downloads_assignment(term):
    combined = build_week_submission(1)
    combined.cells += build_week_submission(2, 1).cells
    for index, each in enumerate(combined.cells):
        each.id = f"cell{index}"
    for number, score in ((1, 10), (2, 4)):
        files = {
            format_canvas_name(n, 100 * number + n): build_week_submission(number)
            for n in (101, 102)
        }
        rows = term.grade_and_read_scores(
            files | {format_canvas_name(103, 100 * number + 103): combined}
        )
        assert rows["103", f"week{number}"] == (score, "graded")
        assert f"also holds week{3 - number}" in term.read_row("103", f"week{number}")["note"]


def test_common_preamble_does_not_match_a_short_lesson():
    def build_short_spec(name):
        setup = provided_cell("from d2lmini import checks")
        test = make_test_cell(name, 1, f"assert {name}()", "pass")
        return build_spec(
            text(f"# All about {name}"), setup, make_answer_cell(name, f"{name}()", "1"), test
        )

    matcher = NotebookMatcher([build_short_spec("tides")])
    assert matcher.match_notebook(build_submission(build_short_spec("tides")), "work.ipynb")
    assert (
        matcher.match_notebook(build_submission(build_short_spec("comets")), "work.ipynb") is None
    )
