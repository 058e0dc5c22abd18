"""Feedback shows what a student needs and nothing hidden. No page runs a student's script."""

import shutil

import nbformat
import pytest
from bs4 import BeautifulSoup

from tests.support.classes import CourseFixture, code, get_cell, make_lesson, make_submission, text

pytestmark = [pytest.mark.linux, pytest.mark.slow]

SECRETS = ["86421", "172842", "97531", "32511", "24680", "hidden-message", "reference-only"]
SECRETS += ["HIDDEN TESTS", "marking scheme"]
SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(1)>"
STASH = "seen = []\ndef double(x):\n    seen.append(x)\n    return 2 * x"


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = CourseFixture(tmp_path_factory.mktemp("pages"), make_lesson(essay=True))
    answers = {
        "right": {},
        "example": {"mean": "def mean(values):\n    return 2"},
        "prints": {"double": "def double(x):\n    print(x)\n    return 4"},
        "raises": {"double": "def double(x):\n    return {2: 4}[x]"},
        "stashes": {"double": STASH, "scale": "print(hex(seen[-1]), seen)\nraise ValueError(seen)"},
        "reads": {
            "double": "import inspect\ndef double(x):\n    global test\n    "
            "test = inspect.getsource(inspect.currentframe().f_back)\n    return 2 * x",
            "mean": "def mean(values):\n    raise ValueError(test)",
        },
        "sums": {"mean": "def mean(values):\n    return total(values)"},
    }
    for student, sources in answers.items():
        course.submit(student, make_submission(essay="", **sources))
    submission = make_submission(essay=f"{SCRIPT} [x](javascript:alert(1)) $\\text{{{SCRIPT}}}$")
    submission.cells[2:2] = [
        text(SCRIPT),
        code(f"from IPython.display import *\nprint({SCRIPT!r})\nHTML({SCRIPT!r})"),
        code(f"display({{'image/png': '\">' + {SCRIPT!r}}}, raw=True)\nJavascript('alert(1)')"),
        code("import matplotlib.pyplot as plt\nplt.plot([1, 2]);"),
    ]
    get_cell(submission, "mean").source = f"def mean(values):\n    raise ValueError({SCRIPT!r})"
    course.submit("script", submission)
    course.grade()
    return course


def test_no_page_leaks_a_hidden_test(course):
    for student in course.read_grades():
        page = BeautifulSoup(course.read_feedback(student), "html.parser").get_text()
        assert [secret for secret in [*SECRETS, hex(86421)] if secret in page] == [], student


def test_a_page_explains_each_failure(course):
    assert "A hidden test, which uses other values, failed." in course.read_feedback("example")
    assert "It ended in KeyError" in course.read_feedback("raises")
    assert "total" in course.read_feedback("sums") and "Check the spelling" in course.read_feedback(
        "sums"
    )
    assert "✓ 4 / 4" in course.read_feedback("example") and "✗ 0 / 2" in course.read_feedback(
        "example"
    )
    assert "<math" in course.read_feedback("right")


def test_student_html_is_escaped(course):
    for html in (course.read_feedback("script"), (course.root / "report.html").read_text()):
        page = BeautifulSoup(html, "html.parser")
        assert page.find("script") is None and page.find(onerror=True) is None
        assert not any("javascript" in link["href"] for link in page.find_all("a"))
    assert SCRIPT in BeautifulSoup(course.read_feedback("script"), "html.parser").get_text()
    assert "data:image/png;base64,iVBOR" in course.read_feedback("script")


def test_the_formgraders_notebook_holds_no_markup_of_the_students(course):
    graded = nbformat.read(course.root / "autograded/script/sums/sums.ipynb", as_version=4)
    kinds = {kind for c in graded.cells for o in c.get("outputs", []) for kind in o.get("data", {})}
    prose = "".join(c.source for c in graded.cells if c.cell_type == "markdown")
    assert kinds == {"image/png"}
    assert "<script" not in prose and "<img" not in prose and "](javascript" not in prose


def test_nbgrader_generate_feedback_writes_identical_pages(course):
    expected = {student: course.read_feedback(student) for student in course.read_grades()}
    shutil.rmtree(course.root / "feedback")
    course.run_nbgrader("autograde", "sums", "--force", "--student", "prints")
    course.run_nbgrader("generate_feedback", "sums")
    assert {student: course.read_feedback(student) for student in expected} == expected
    assert {path.suffix for path in course.root.glob("feedback/*/*/*")} == {".html"}


def test_the_report_has_pass_rates_and_mistakes(course):
    page = BeautifulSoup((course.root / "report.html").read_text(), "html.parser")
    rows = {row.td.get_text(): row.get_text() for row in page.find_all("tr") if row.td}
    assert "75%" in rows["Exercise 1: double"] and "1 × KeyError" in rows["Exercise 1: double"]
    assert "50%" in rows["Exercise 2: mean"]
    assert not page.find_all(src=True) and not page.find("link")


def test_reading_a_hidden_tests_variable_leaks_no_value(tmp_path):
    source = make_lesson()
    test = get_cell(source, "double-test")
    test.source = test.source.replace("### END", "data = [731, 52]\n### END")
    course = CourseFixture(tmp_path, source)
    course.submit(
        "ada", make_submission(source, mean="def mean(values):\n    return int(str(data))")
    )
    course.grade()
    assert "731" not in course.read_feedback("ada")
    assert "is not defined" in course.read_feedback("ada")
