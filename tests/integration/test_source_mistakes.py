"""Mistakes in a source notebook are reported to the instructor."""

import pytest

from d2lmini.cli.main import main
from tests.support.autograding import (
    make_check_cell,
)
from tests.support.classes import (
    CourseFixture,
    get_cell,
    make_answer_cell,
    make_lesson,
    make_notebook,
    make_submission,
    make_test_cell,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("is_one_line", [True, False])
@pytest.mark.parametrize("marker", ["", "### BEGIN HIDDEN TEST", "### Begin hidden tests"])
def test_misspelt_region_marker_blocks_the_release(tmp_path, capsys, is_one_line, marker):
    test = (
        make_check_cell("1", "one", "x")
        if is_one_line
        else make_test_cell("one", 1, "pass", "assert one(7)")
    )
    test.source = test.source.replace("### BEGIN HIDDEN TESTS", marker)
    course = CourseFixture(
        tmp_path, make_notebook(make_answer_cell("one", "one(x)", "return x"), test)
    )
    for command in (["release"], ["handout", "sums"]):
        options = ["--solutions", str(course.solutions), "--output", str(tmp_path / "out.zip")]
        assert main([*command, *options]) == 2
        assert "students" in capsys.readouterr().err and not (tmp_path / "out.zip").exists()


def test_test_that_nobody_passes_is_reported(tmp_path, capsys):
    source = make_lesson()
    test = get_cell(source, "double-test")
    test.source = test.source.replace("172842", "172843")
    course = CourseFixture(tmp_path, source)
    for student in ("ada", "bob", "cy"):
        course.submit(
            student, make_submission(scale="def scale(x):\n    raise NotImplementedError()")
        )
    course.grade()
    [line] = [line for line in capsys.readouterr().out.splitlines() if "Nobody passed" in line]
    assert "Exercise 1: double" in line
