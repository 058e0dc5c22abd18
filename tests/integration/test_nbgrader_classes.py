"""Assignments of several notebooks, a class that is an nbgrader course, and nbgrader's commands."""

import subprocess
import sys
from datetime import datetime

import pytest

from d2lmini.cli.main import main
from d2lmini.grading.storage.class_directory import ClassDirectory
from tests.support.classes import ENVIRONMENT, to_bytes
from tests.support.terms import (
    Term,
    build_week_source,
    build_week_submission,
    format_blackboard_name,
    format_canvas_name,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def term(tmp_path):
    """ps1 has two notebooks that share an id, and ps2 has one with the name of the first."""
    term = Term(tmp_path)
    term.solutions = tmp_path / "course/source"
    term.write_file("course/source/ps1/problem1.ipynb", build_week_source(1, essay=True))
    term.write_file("course/source/ps1/problem2.ipynb", build_week_source(2, essay=True))
    term.write_file("course/source/ps2/problem1.ipynb", build_week_source(3))
    return term


def run_nbgrader(directory, *arguments):
    command = [sys.executable, "-m", "nbgrader", *arguments]
    return subprocess.run(command, cwd=directory, env=ENVIRONMENT, capture_output=True, text=True)


def test_multi_notebook_assignment_has_one_grade(term, capsys):
    def build_download(student_id, day, number, **options):
        name = format_blackboard_name("A", student_id, f"03-0{day}-10-00", f"{number}.ipynb")
        return {name: build_week_submission(number, **options)}

    files = build_download("ada", 1, 1, essay="A") | build_download("ada", 1, 2, essay="B")
    files |= build_download("bob", 1, 2, correct_count=1, essay="")
    rows = term.grade_and_read_scores(files, "--due", "2027-03-01 UTC", "--late-penalty", "25")
    assert rows == {("ada", "ps1"): (20, "needs_marking"), ("bob", "ps1"): (4, "graded")}
    assert "problem1.ipynb was not handed in" in term.read_row("bob", "ps1")["note"]
    term.set_manual_score("ada", "ps1", "essay", 1, "problem1")
    term.set_manual_score("ada", "ps1", "essay", 2, "problem2")
    # A later attempt at one notebook leaves the other, and makes the whole late.
    rows = term.grade_and_read_scores(
        build_download("bob", 2, 1, essay="") | build_download("ada", 1, 1, essay="A")
    )
    assert rows == {("ada", "ps1"): (23, "graded"), ("bob", "ps1"): (14 - 10, "graded")}
    assert term.read_row("ada", "ps1")["max_score"] == "40"
    assert "problem2/essay" in [row["exercise"] for row in term.read_csv("exercises.csv")]
    assert term.grade_and_read_scores(
        {format_canvas_name(101, 501, "problem1.ipynb"): build_week_submission(3)}
    )["101", "ps2"] == (10, "graded")

    pages = {page.name: page.read_text() for page in term.root.glob("feedback/ada/ps1/*")}
    assert "tides" in pages["problem2.html"] and "tides" not in pages["problem1.html"]
    with term.open_gradebook() as gradebook:
        submission = gradebook.find_submission("ps1", "bob")
        assert (submission.score, submission.late_submission_penalty) == (14, 10)

    # nbgrader's own commands change nothing during a run, and agree with it afterwards.
    before = term.take_snapshot()
    with ClassDirectory(term.root).acquire_lock():
        refused = run_nbgrader(term.root, "autograde", "ps1", "--force")
    assert refused.returncode and "Another run" in refused.stderr and term.take_snapshot() == before
    term.execute_sql("UPDATE grade SET auto_score = 0 WHERE auto_score > 0")
    assert run_nbgrader(term.root, "autograde", "ps1", "--force").returncode == 0
    assert run_nbgrader(term.root, "generate_feedback", "ps1", "--force").returncode == 0
    with term.open_gradebook() as gradebook:
        assert gradebook.find_submission("ps1", "ada").score == 23
    assert "tides" in (term.root / "feedback/ada/ps1/problem2.html").read_text()

    (term.solutions / "ps1/problem2.ipynb").rename(term.solutions / "ps1/part2.ipynb")
    assert "rename it back" in term.assert_refused(capsys)


@pytest.mark.filterwarnings("ignore:Object of type")  # from nbgrader's `add_submission`
def test_nbgrader_course_is_graded_in_place(term, capsys):
    from nbgrader.preprocessors import SaveCells

    term.root = term.directory / "course"
    term.write_file("course/nbgrader_config.py", "c = get_config()")
    for student in ("ada", "bob"):
        term.write_file(
            f"course/submitted/{student}/ps1/problem1.ipynb",
            build_week_submission(1, essay=student),
        )
        term.write_file(
            f"course/autograded/{student}/ps1/problem1.ipynb", build_week_submission(1, essay="ada")
        )
    term.write_file(
        "course/submitted/ada/ps1/problem2 (1).ipynb", build_week_submission(2, essay="")
    )
    term.write_file("course/submitted/cy/ps1/notes.txt", "Sorry.")
    with term.open_gradebook() as gradebook:
        gradebook.add_assignment("ps1", duedate=datetime(2027, 3, 1))
    resources = {"assignment": "ps1", "notebook": "problem1", "db_url": str(gradebook.engine.url)}
    SaveCells().preprocess(build_week_source(1, essay=True), {"nbgrader": resources})
    with term.open_gradebook() as gradebook:
        for student in ("ada", "bob"):
            gradebook.add_student(student)
            entry = gradebook.add_submission("ps1", student, timestamp=datetime(2027, 3, 2))
            entry.notebooks[0].late_submission_penalty = 2
            gradebook.db.commit()
    for student in ("ada", "bob"):
        term.set_manual_score(student, "ps1", "essay", 5, "problem1")
    sources = {path: path.read_bytes() for path in term.solutions.rglob("*.*")}

    assert main(["grade", str(term.root / "submitted"), "--class", str(term.root)]) == 0
    assert term.read_scores() == {
        ("ada", "ps1"): (23, "graded"),
        ("bob", "ps1"): (13, "needs_marking"),  # his answer is not the one that was marked
        ("cy", "ps1"): ("", "unreadable"),
    }
    assert sources == {path: path.read_bytes() for path in term.solutions.rglob("*.*")}
    [copy] = term.root.glob("gradebook-*.db")
    assert copy.name in capsys.readouterr().out

    # What nbgrader collected is stored when a download replaces it, and so is an edition.
    term.write_file(
        "course/source/ps1/problem1.ipynb", build_week_source(1, essay=True, topic="dough")
    )
    assert (
        term.grade_and_read_scores(
            {format_canvas_name(101, 501): build_week_submission(1, essay="")}, "--lesson", "ps1"
        )["101", "ps1"][0]
        == 10
    )
    term.submit("bob", build_week_submission(2, essay=""), "b.ipynb")
    assert term.grade_and_read_scores(term.submissions)["bob", "ps1"][0] == 23
    stored = [path.read_bytes() for path in term.root.glob("attempts/bob/ps1/*/problem1.ipynb")]
    assert stored == [(term.root / "submitted/bob/ps1/problem1.ipynb").read_bytes()]


def test_unsupported_in_place_course_is_rejected(term, capsys):
    term.root = term.directory / "course"
    config = term.write_file(
        "course/nbgrader_config.py", "c.CourseDirectory.submitted_directory = 'in'"
    )
    assert "submitted_directory" in term.assert_refused(capsys)
    config.write_text("c.CourseDirectory.submitted_directory = 'submitted'")
    term.grade_and_read_scores()
    term.execute_sql("ALTER TABLE student DROP COLUMN lms_user_id")
    assert "nbgrader db upgrade" in term.assert_refused(capsys)


def test_solutions_directory_is_rejected_as_class(tmp_path, capsys):
    term = Term(tmp_path)
    term.root = term.solutions
    assert "name a new" in term.assert_refused(
        capsys, {format_canvas_name(101, 501): to_bytes(build_week_submission(1))}
    )
