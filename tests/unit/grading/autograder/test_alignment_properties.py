"""Cell alignment of shuffled, duplicated and deleted cells."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.course import notebook_parser
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.course.student_version import create_student_version
from d2lmini.grading.autograder.cell_alignment import align_cells
from tests.support.classes import make_lesson, make_submission

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
SOURCE, WORK = make_lesson(), make_submission().cells
LESSON = NotebookSpec("sums", SOURCE.cells, create_student_version(SOURCE).cells)


@seeded
@given(st.lists(st.sampled_from(range(len(WORK))), max_size=16), st.booleans())
def test_alignment_keeps_source_order_and_every_answer(order, stripped):
    cells = [dict(WORK[i], metadata={}, id="x") if stripped else WORK[i] for i in order]
    aligned = align_cells(
        LESSON, notebook_parser.parse_notebook(json.dumps({"cells": cells}).encode())
    )
    assert [each.source_index for each in aligned if each.source_index is not None] == list(
        range(len(SOURCE.cells))
    )
    for index, cell in enumerate(SOURCE.cells):
        is_answer = cell.metadata.get("nbgrader", {}).get("solution")
        expected = (WORK[index].source if index in order else "") if is_answer else cell.source
        assert next(each.source for each in aligned if each.source_index == index) == expected
