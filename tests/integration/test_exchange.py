"""Lessons go through nbgrader's exchange: release, fetch, submit, collect and feedback."""

import logging

import nbformat
import pytest
from nbgrader.auth import Authenticator
from nbgrader.coursedir import CourseDirectory
from nbgrader.exchange import default as exchange

from d2lmini.cli.main import main
from d2lmini.course.variants.table import find_identifier
from d2lmini.student.server.actions import ACTIONS
from tests.support import variants
from tests.support.classes import CORRECT_ANSWERS, CourseFixture, get_cell, make_lesson

pytestmark = [pytest.mark.linux, pytest.mark.slow]


@pytest.fixture
def run_exchange(tmp_path, monkeypatch):
    """Return a function that runs one of nbgrader's exchange classes, and returns the home."""
    (tmp_path / "exchange").mkdir()
    # For this account, nbgrader takes the username from JUPYTERHUB_USER.
    monkeypatch.setenv("LOGNAME", "jovyan")
    monkeypatch.setattr("nbgrader.utils.get_osusername", lambda: "jovyan")

    def run_step(step, username, assignment_id):
        monkeypatch.setenv("JUPYTERHUB_USER", username)
        (home := tmp_path / username).mkdir(exist_ok=True)
        course = CourseDirectory(root=str(home), course_id="maths", assignment_id=assignment_id)
        step(
            coursedir=course,
            authenticator=Authenticator(),
            root=str(tmp_path / "exchange"),
            cache=str(home / ".cache"),
            assignment_dir=str(home),
            log=logging.getLogger(__name__),
        ).start()
        return home

    return run_step


def write_answers(path, answers):
    notebook = nbformat.read(path, as_version=4)
    for name, source in answers.items():
        get_cell(notebook, name).source = source
    nbformat.write(notebook, path)


def hand_out(course, lesson):
    arguments = ["--class", str(course.root), "--solutions", str(course.solutions)]
    assert main(["handout", lesson, *arguments]) == 0


def test_each_student_fetches_the_lesson_and_only_her_feedback(tmp_path, run_exchange):
    course = CourseFixture(tmp_path, make_lesson(essay=True))
    hand_out(course, "sums")
    run_exchange(exchange.ExchangeReleaseAssignment, "class", "sums")
    answers = {"ada": CORRECT_ANSWERS, "bob": {"double": CORRECT_ANSWERS["double"]}, "cyd": {}}
    for student in answers:
        home = run_exchange(exchange.ExchangeFetchAssignment, student, "sums")
        [row] = ACTIONS["GET"]["course"](home, {})["lessons"]
        assert {exercise["state"] for exercise in row["exercises"]} == {"not attempted"}
        assert (home / "sums/factor.txt").read_text() == "3"
        write_answers(home / row["path"], answers[student])
        if student == "cyd":
            (home / row["path"]).write_text("truncated")
        run_exchange(exchange.ExchangeSubmit, student, "sums")
    run_exchange(exchange.ExchangeCollect, "class", "sums")
    (course.root / "submitted/eve/sums").mkdir(parents=True)  # from outside the exchange
    (course.root / "submitted/eve/sums/sums.ipynb").write_bytes(
        (tmp_path / "ada/sums/sums.ipynb").read_bytes()
    )

    assert main(["grade", "--class", str(course.root)]) == 0
    # The blank essay scores 0: nbgrader's submission_secret.txt is not a written answer.
    assert {name: (row["status"], row["score"]) for name, row in course.read_grades().items()} == {
        "ada": ("graded", "7"),
        "bob": ("graded", "1"),
        "cyd": ("unreadable", ""),
        "eve": ("graded", "7"),
    }
    run_exchange(exchange.ExchangeReleaseFeedback, "class", "sums")
    for student in answers:
        home = run_exchange(exchange.ExchangeFetchFeedback, student, "sums")
        [page] = home.glob("sums/feedback/*/*")
        assert page.read_text("utf-8") == course.read_feedback(student)
    for path in (tmp_path / "exchange").rglob("*"):
        for private_text in (b"reference-only", b"86421", b"The marking scheme."):
            assert path.is_dir() or private_text not in path.read_bytes()


def test_a_fetched_lesson_gets_the_variant_of_the_username(tmp_path, run_exchange, monkeypatch):
    course = CourseFixture(tmp_path)
    (tmp_path / "course.toml").write_text('seed = "spring"\n')
    course.set_lesson(variants.create_source(), "problem_set")
    hand_out(course, "problem_set")
    run_exchange(exchange.ExchangeReleaseAssignment, "class", "problem_set")
    answers = {"shift": "def shift(x):\n    return x + OFFSET"}

    home = run_exchange(exchange.ExchangeFetchAssignment, "ada", "problem_set")
    assert any(home.glob("problem_set/checks/*-shift.json"))
    (home / "gradebook.db").touch()  # as the formgrader does, if a student opens it
    [row] = ACTIONS["GET"]["course"](home, {})["lessons"]
    assert (row["title"], row["needsVariant"]) == ("Problem set", True)
    ACTIONS["POST"]["restore"](home, {"path": row["path"]})
    assert find_identifier(nbformat.read(home / row["path"], as_version=4).cells) == "ada"
    [row] = ACTIONS["GET"]["course"](home, {})["lessons"]
    assert [exercise["state"] for exercise in row["exercises"]] == ["not attempted"] * 3
    write_answers(home / row["path"], answers)
    run_exchange(exchange.ExchangeSubmit, "ada", "problem_set")

    # Without the course page, the released notebook is submitted beside the assigned one.
    home = run_exchange(exchange.ExchangeFetchAssignment, "bob", "problem_set")
    monkeypatch.chdir(home / "problem_set")
    assert main(["assign", "problem_set", "--student", "bob", "--output", "mine.ipynb"]) == 0
    write_answers(home / "problem_set/mine.ipynb", answers)
    run_exchange(exchange.ExchangeSubmit, "bob", "problem_set")

    run_exchange(exchange.ExchangeCollect, "class", "problem_set")
    grades = course.grade(inputs=[]).values()
    assert [(row["status"], row["score"]) for row in grades] == [("graded", "2")] * 2
