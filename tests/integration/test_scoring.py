"""Scoring of an instructor's own notebooks, compared with stock nbgrader."""

import shutil
import subprocess
import sys

import nbformat
import pytest

from d2lmini.cli.main import main
from d2lmini.course.student_version import create_student_version
from tests.support.classes import (
    CORRECT_ANSWERS,
    ENVIRONMENT,
    CourseFixture,
    add_nbgrader_metadata,
    code,
    get_cell,
    make_answer_cell,
    make_lesson,
    make_notebook,
    make_submission,
    text,
)

pytestmark = [pytest.mark.linux, pytest.mark.slow]

LAST_EXPRESSIONS = {
    "1.5": (1.5, False),
    "np.float32(0.1)": (0.1, False),
    "np.int64(1)": (1, False),
    "0": (0, False),
    "1;": (2, False),
    "True": (2, False),
    "np.ones(2)": (2, False),
    "'0'": (2, False),
    "import warnings; warnings.warn('x')": (2, False),
    "False": (0, True),
    "np.bool_(False)": (0, True),
    "float('nan')": (0, True),
    "3": (0, True),
    "-1": (0, True),
    "%%capture\nassert False": (0, False),
    "%%time\nassert False": (0, False),
}
AUTOTESTS = """python3:
    setup: ""
    dispatch: "type({{snippet}})"
    normalize: "str({{snippet}})"
    check: 'assert {{snippet}} == "{{value}}", "{{message}}"'
    templates:
        default:
            - {test: "{{snippet}}", fail: "the value is wrong"}
"""


def test_last_value_of_a_test_sets_its_score(tmp_path):
    tests = [
        add_nbgrader_metadata(code(expression), f"t{i}", points=2)
        for i, expression in enumerate(LAST_EXPRESSIONS)
    ]
    source = make_notebook(add_nbgrader_metadata(code("import numpy as np"), "setup"), *tests)
    course = CourseFixture(tmp_path, source)
    course.submit("ada", create_student_version(source))
    row = course.grade()["ada"]
    scores = [float(line["score"]) for line in course.read_csv("exercises.csv")]
    needs_review = [f"Test t{i} ended" in row["note"] for i in range(len(LAST_EXPRESSIONS))]
    assert (
        dict(zip(LAST_EXPRESSIONS, zip(scores, needs_review, strict=True), strict=True))
        == LAST_EXPRESSIONS
    )
    assert row["status"] == "needs_review"


def test_autotest_lines_are_expanded(tmp_path):
    source = make_notebook(
        text("Write a function that doubles."),
        make_answer_cell("double", "double(x)", "return 2 * x"),
        add_nbgrader_metadata(code("### AUTOTEST double(21)"), "auto", points=1),
    )
    course = CourseFixture(tmp_path, source)
    for student, body in {"right": "return x + x", "wrong": "return x", "blank": None}.items():
        submission = create_student_version(source)
        if body:
            get_cell(submission, "double").source = f"def double(x):\n    {body}"
        course.submit(student, submission)
    assert main(course.build_arguments()) == 2  # no templates
    (course.solutions / "autotests.yml").write_text(AUTOTESTS)
    scores = {student: row["score"] for student, row in course.grade().items()}
    assert scores == {"right": "1", "wrong": "0", "blank": "0"}


def test_random_score_is_independent_of_the_job_count(tmp_path):
    draws = "random.random() + np.random.rand() + np.random.default_rng().random()"
    draws += " + hash('a') % 97 / 97"
    source = make_notebook(
        add_nbgrader_metadata(code(f"import random\nimport numpy as np\n{draws}"), "t", points=4)
    )
    scores = set()
    for jobs in ("1", "3"):
        course = CourseFixture(tmp_path / jobs, source)
        for student in "abc":
            course.submit(student, create_student_version(source))
        assert course.start("--jobs", jobs).wait() == 0
        scores |= {row["score"] for row in course.read_grades().values()}
    assert len(scores) == 1 and 0 < float(scores.pop()) < 4


def test_notebook_timeout_stops_the_run(tmp_path):
    course = CourseFixture(tmp_path)
    course.submit("ada", make_submission(scale=f"while True: pass\n{CORRECT_ANSWERS['scale']}"))
    # The earlier cells have used part of the notebook's budget, so it ends before the cell's.
    row = course.grade("--timeout", "3", "--notebook-timeout", "3")["ada"]
    assert (row["score"], row["status"]) == ("3", "needs_review")
    assert "used up its 3 seconds" in row["note"]


def test_clean_submissions_score_as_under_stock_nbgrader(tmp_path):
    source = make_lesson(essay=True)
    source.cells.append(add_nbgrader_metadata(code("0.5 * (double(1) == 2)"), "partial", points=1))
    course, nbgrader_root = CourseFixture(tmp_path, source), tmp_path / "stock"
    shutil.copytree(course.solutions, nbgrader_root / "source/sums")

    def run_nbgrader(*arguments):
        subprocess.run(
            [sys.executable, "-m", "nbgrader", *arguments],
            cwd=nbgrader_root,
            env=ENVIRONMENT,
            check=True,
        )

    run_nbgrader("generate_assignment", "sums")
    wrong = {"double": "def double(x):\n    return 4", "essay": "It is near everything."}
    for student, answers in {
        "right": CORRECT_ANSWERS,
        "mixed": CORRECT_ANSWERS | wrong,
        "blank": {},
    }.items():
        submission = nbformat.read(nbgrader_root / "release/sums/sums.ipynb", as_version=4)
        for name, answer in answers.items():
            get_cell(submission, name).source = answer
        course.submit(student, submission, "sums/sums.ipynb")
    shutil.copytree(course.submissions, nbgrader_root / "submitted")
    run_nbgrader("autograde", "sums")
    course.grade()
    query = """SELECT a.student_id, c.name, g.auto_score, g.needs_manual_grade FROM grade g
        JOIN base_cell c ON c.id = g.cell_id JOIN submitted_notebook n ON n.id = g.notebook_id
        JOIN submitted_assignment a ON a.id = n.assignment_id ORDER BY 1, 2"""
    actual, course.root = course.execute_sql(query), nbgrader_root
    assert actual == course.execute_sql(query) and len(actual) == 15


@pytest.mark.parametrize(
    "options, expected",
    [
        (["--jobs", "0"], "at least 1"),
        (["--roster", "a.csv", "--roster", "b.csv"], "only once"),
        (["--timeout", "soon"], "--timeout"),
        (["--solutions", "nowhere"], "no directory nowhere"),
        (["--due", "2027-03-14 23:59"], "zone"),
        (["--late-penalty", "10"], "no due date"),
        (["--colour"], "--colour"),
    ],
)
def test_invalid_option_gives_a_one_line_error(tmp_path, capsys, options, expected):
    course = CourseFixture(tmp_path)
    course.submit("ada", make_submission())
    assert main(course.build_arguments(*options)) == 2
    message = capsys.readouterr().err
    assert expected in message and message.count("\n") == 1


def test_student_version_is_rejected_as_solutions(tmp_path, capsys):
    course = CourseFixture(tmp_path, create_student_version(make_lesson()))
    course.submit("ada", make_submission())
    assert main(course.build_arguments()) == 2
    assert "student version" in capsys.readouterr().err


def test_answer_may_add_a_method_to_a_provided_class(tmp_path):
    source = make_notebook(
        add_nbgrader_metadata(
            code("class Model:\n    def forward(self):\n        return None"), "given"
        ),
        add_nbgrader_metadata(code("Model.forward = lambda self: 1"), "method", solution=True),
        add_nbgrader_metadata(code("assert Model().forward() == 1"), "test", points=1),
    )
    course, submission = CourseFixture(tmp_path, source), create_student_version(source)
    get_cell(submission, "method").source = "def one(self):\n    return 1\nModel.forward = one"
    course.submit("ada", submission)
    assert course.grade()["ada"]["score"] == "1"
