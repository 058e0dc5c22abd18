"""Matching a submission to its source notebook."""

from pathlib import Path

from d2lmini.course.student_version import create_student_version
from d2lmini.grading.course_reader import read_course
from tests.support.classes import (
    code,
    make_answer_cell,
    make_lesson,
    make_notebook,
    make_submission,
)
from tests.support.courses import make_exercise, write_file


def test_expected_assignment_breaks_a_tie():
    private = make_lesson()
    private.cells[4].source = private.cells[4].source.replace("86421", "1").replace("172842", "2")
    write_file("source/sums.ipynb", make_lesson())
    write_file("source/our_exam.ipynb", private)
    matcher = read_course(Path("source")).matcher
    for name in ("sums", "our_exam"):
        found = matcher.match_notebook(make_submission(), "sums.ipynb", expected=[name])
        assert found.name == name and len(matcher.find_duplicates(found)) == 1


def test_pasted_practice_and_untagged_notebooks_are_distinguished():
    bare = make_notebook(*(code(cell.source) for cell in make_submission().cells))
    write_file("source/sums/sums.ipynb", make_lesson())
    write_file("source/sums/worked.ipynb", bare)
    write_file("source/other/other.ipynb", make_exercise("width"))
    write_file(
        "source/warm_up/warm_up.ipynb",
        make_notebook(make_answer_cell("halve", "halve(x)", "return x / 2")),
    )
    matcher = read_course(Path("source")).matcher
    sums = matcher.match_notebook(make_submission(), "mine.ipynb")
    assert sums.name == "sums" and matcher.find_pasted_specs(make_submission(), sums) == []
    both = make_notebook(
        *make_submission().cells, *create_student_version(make_exercise("width")).cells
    )
    assert [each.name for each in matcher.find_pasted_specs(both, sums)] == ["other"]
    assert matcher.match_notebook(both, "mine.ipynb", expected=["other"]).name == "other"
    assert matcher.match_notebook(make_submission(), "mine.ipynb", expected=["other"]) is sums
    assert not matcher.match_notebook(
        make_notebook(code("def halve(x): return x / 2")), "a"
    ).graded_cells
