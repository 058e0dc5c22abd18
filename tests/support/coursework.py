"""A small released course, and a student's workspace that is created from it."""

import nbformat

from d2lmini.course.cells import get_grade_id
from d2lmini.course.student_version import create_student_version
from d2lmini.student import released_files
from d2lmini.student.workspace import populate_workspace
from tests.support import classes
from tests.support.classes import (
    add_nbgrader_metadata,
    assign_cell_ids,
    code,
    make_answer_cell,
    make_notebook,
    make_test_cell,
    text,
    to_bytes,
)

CORRECT_ANSWERS = classes.CORRECT_ANSWERS | {
    "essay": "The mean leaves the smallest squared error of any one guess."
}


def build_source():
    cells = [
        text("# 1. Sums\n\nThree small functions.\n\n**Time:** about 5 minutes."),
        add_nbgrader_metadata(
            code("import math\n\nFACTOR = int(open('factor.txt').read())"), "setup"
        ),
        text("### Exercise 1.1: double (1 point)\n\nReturn twice the number that you get."),
        make_answer_cell("double", "double(x)", "return 2 * x"),
        make_test_cell(
            "double", 1, "assert double(2) == 4, 'Twice 2 is 4.'", "assert double(9) == 18"
        ),
        text("### Exercise 1.2: mean (2 points)\n\nAdd up a list, and divide by its length."),
        make_answer_cell("mean", "mean(values)", "return math.fsum(values) / len(values)"),
        make_test_cell("mean", 2, "assert mean([1, 3]) == 2", "assert mean([5]) == 5"),
        text("### Exercise 1.3: scale (practice)\n\nMultiply by the factor from the file."),
        make_answer_cell("scale", "scale(x)", "return x * FACTOR"),
        make_test_cell("scale", 0, "assert scale(1) == 3", "assert scale(2) == 6"),
        text("### Exercise 1.4: explain (8 points)\n\nIn 10 to 30 words: why guess the mean?"),
        add_nbgrader_metadata(text("The marking scheme."), "essay", points=8, solution=True),
    ]
    return assign_cell_ids(make_notebook(*cells))


class StudentFixture:
    def __init__(self, root, monkeypatch):
        self.release_directory, self.workspace = root / "package", root / "my wörk"
        self.path = self.workspace / "01_sums.ipynb"
        self.release_directory.mkdir()
        (self.release_directory / "factor.txt").write_text("3")
        monkeypatch.setattr(
            released_files, "get_release_directory", lambda *_: self.release_directory
        )
        monkeypatch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        self.install_release(build_source())

    def install_release(self, source_notebook):
        """Release `source_notebook`, and populate the workspace as `d2lmini lab` does."""
        self.released = create_student_version(source_notebook)
        (self.release_directory / self.path.name).write_bytes(to_bytes(self.released))
        populate_workspace(self.workspace)

    def read_notebook(self):
        notebook = nbformat.read(self.path, 4)
        nbformat.validate(notebook)
        return notebook

    def save_notebook(self, notebook):
        self.path.write_bytes(to_bytes(notebook))

    def write_answers(self, **answers):
        notebook = self.read_notebook()
        for cell in notebook.cells:
            cell.source = answers.get(get_grade_id(cell), cell.source)
        self.save_notebook(notebook)
        return notebook
