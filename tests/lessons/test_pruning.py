"""Grading trains no model: of the provided cells, it runs only imports and definitions."""

import nbformat
import pytest

from d2lmini.grading.autograder.cell_pruning import prune_cells
from tests.support.parameters import LESSON_PATHS


@pytest.mark.parametrize("path", LESSON_PATHS, ids=lambda path: path.stem)
def test_every_provided_cell_is_skippable(path):
    cells = {}
    for index, cell in enumerate(nbformat.read(path, 4).cells):
        if cell.cell_type == "code":
            flags = cell.metadata.nbgrader
            if flags.grade:
                cells[index] = "test", flags.grade_id.removesuffix("-test")
            else:
                cells[index] = "answer" if flags.solution else "given", cell.source
    provided_indices = {index for index, (role, _) in cells.items() if role == "given"}
    assert prune_cells(cells).keys() == provided_indices
