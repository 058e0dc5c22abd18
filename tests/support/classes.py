"""A small nbgrader lesson, builders of submissions to it, and a class to grade them in."""

import copy
import csv
import io
import os
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell as code
from nbformat.v4 import new_markdown_cell as text

from d2lmini.cli.main import main
from d2lmini.course.cells import KERNELSPEC
from d2lmini.course.student_version import create_student_version

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
CORRECT_ANSWERS = {
    "double": "def double(x):\n    return x + x",
    "mean": "def mean(values):\n    return sum(values) / len(values)",
    "scale": "def scale(x):\n    return FACTOR * x",
}


def add_nbgrader_metadata(cell, name, *, points=None, solution=False):
    metadata = {"grade": points is not None, "solution": solution, "locked": not solution}
    cell.metadata.nbgrader = {"grade_id": name, "schema_version": 3, "task": False, **metadata}
    if points is not None:
        cell.metadata.nbgrader["points"] = points
    return cell


def make_answer_cell(name, signature, body):
    region = f"    ### BEGIN SOLUTION\n    {body}\n    ### END SOLUTION"
    return add_nbgrader_metadata(code(f"def {signature}:\n{region}"), name, solution=True)


def make_test_cell(name, points, visible, hidden):
    region = f"### BEGIN HIDDEN TESTS\n{hidden}\n### END HIDDEN TESTS"
    return add_nbgrader_metadata(code(f"{visible}\n{region}"), f"{name}-test", points=points)


def make_notebook(*cells):
    return nbformat.v4.new_notebook(cells=list(cells), metadata={"kernelspec": KERNELSPEC})


def assign_cell_ids(source):
    """Give the cells of `source` deterministic ids, and return it."""
    for index, cell in enumerate(source.cells):
        cell.id = f"cell{index}"
    return source


def make_lesson(essay=False):
    """Return a lesson worth 1 + 2 + 4 points, so a score identifies the passed exercises.

    `essay` adds a manually graded answer worth 8.
    """
    source = make_notebook(
        text("# Sums\n\nThree small functions, with $x^2$ nowhere in them."),
        add_nbgrader_metadata(
            code("import numpy as np\n\nFACTOR = int(open('factor.txt').read())"), "setup"
        ),
        text("### Exercise 1: double (1 point)\n\nReturn twice the number."),
        make_answer_cell("double", "double(x)", "return 2 * x  # reference-only"),
        make_test_cell("double", 1, "assert double(2) == 4", "assert double(86421) == 172842"),
        text("### Exercise 2: mean (2 points)\n\nReturn the mean of a list."),
        make_answer_cell("mean", "mean(values)", "return float(np.mean(values))"),
        make_test_cell(
            "mean",
            2,
            "assert abs(mean([1, 3]) - 2) < 1e-9",
            "assert np.allclose(mean([97531, 1, 1]), 32511), 'hidden-message'",
        ),
        text("### Exercise 3: scale (4 points)\n\nMultiply by the factor from the file."),
        make_answer_cell("scale", "scale(x)", "return x * FACTOR"),
        make_test_cell(
            "scale", 4, "assert scale(np.ones(1)).max() == 3", "assert scale(24680) == 74040"
        ),
    )
    if essay:
        source.cells += [
            text("### Exercise 4: explain (8 points)\n\nWhy is the mean a good guess?"),
            add_nbgrader_metadata(text("The marking scheme."), "essay", points=8, solution=True),
        ]
    return assign_cell_ids(source)


def find_cell_index(notebook, name):
    ids = [cell.metadata.get("nbgrader", {}).get("grade_id") for cell in notebook.cells]
    return ids.index(name)


def get_cell(notebook, name):
    return notebook.cells[find_cell_index(notebook, name)]


def make_submission(source=None, **answers):
    """Return the student version of `source` with `CORRECT_ANSWERS`, overridden by `answers`."""
    notebook = create_student_version(source or make_lesson(essay="essay" in answers))
    for name, answer in (CORRECT_ANSWERS | answers).items():
        get_cell(notebook, name).source = answer
    return notebook


def make_submission_with_cell(source, after="setup", **answers):
    """Return a submission with the student's code `source` inserted below the cell `after`."""
    notebook = make_submission(**answers)
    notebook.cells.insert(find_cell_index(notebook, after) + 1, code(source))
    return notebook


def to_bytes(notebook):
    """Return the file content of `notebook`, which may also be text or bytes."""
    if isinstance(notebook, nbformat.NotebookNode):
        notebook = nbformat.v4.writes(copy.deepcopy(notebook))
    return notebook.encode() if isinstance(notebook, str) else notebook


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, to_bytes(content))
    return buffer.getvalue()


class CourseFixture:
    """An instructor's solutions/, class/, and handed/ with a subdirectory per student."""

    def __init__(self, directory, source=None):
        self.directory, self.root = directory, directory / "class"
        self.solutions, self.submissions = directory / "solutions", directory / "handed"
        self.solutions.mkdir(parents=True)
        (self.solutions / "factor.txt").write_text("3")
        self.set_lesson(source or make_lesson())

    def set_lesson(self, source, name="sums"):
        (self.solutions / f"{name}.ipynb").write_bytes(to_bytes(source))

    def submit(self, student, notebook, name="sums.ipynb"):
        path = self.submissions / student / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(to_bytes(notebook))

    def build_arguments(self, *options, inputs=None):
        inputs = [self.submissions] if inputs is None else inputs
        arguments = [
            "grade",
            *inputs,
            "--class",
            self.root,
            "--solutions",
            self.solutions,
            *options,
        ]
        return [str(word) for word in arguments]

    def grade(self, *options, inputs=None):
        assert main(self.build_arguments(*options, inputs=inputs)) == 0
        return self.read_grades()

    def start(self, *options, prefix=(), **popen):
        command = [*prefix, sys.executable, "-m", "d2lmini", *self.build_arguments(*options)]
        return subprocess.Popen(command, **{"env": ENVIRONMENT, "text": True} | popen)

    def read_csv(self, name):
        with open(self.root / name, encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def read_grades(self):
        return {row["student"]: row for row in self.read_csv("grades.csv")}

    def read_feedback(self, student, name="sums"):
        return (self.root / "feedback" / student / name / f"{name}.html").read_text("utf-8")

    def run_nbgrader(self, *arguments):
        command = [sys.executable, "-m", "nbgrader", *arguments]
        subprocess.run(command, cwd=self.root, env=ENVIRONMENT, check=True)

    def execute_sql(self, statement, *values):
        with closing(sqlite3.connect(self.root / "gradebook.db")) as database, database:
            return database.execute(statement, values).fetchall()

    def open_gradebook(self):
        """Return the gradebook as nbgrader's own API opens it."""
        from nbgrader.api import Gradebook

        return Gradebook(f"sqlite:///{self.root / 'gradebook.db'}")

    def mark(self, student, name, score, comment=None):
        """Set a manual score and comment, as nbgrader's formgrader does."""
        with self.open_gradebook() as gradebook:
            grade = gradebook.find_grade(name, "sums", "sums", student)
            grade.manual_score, grade.needs_manual_grade = score, False
            if comment:
                gradebook.find_comment(name, "sums", "sums", student).manual_comment = comment
            gradebook.db.commit()
