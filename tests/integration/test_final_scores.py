"""Marks, flags and scores survive a change of the lesson, the submission or the release."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event, text
from sqlalchemy.pool import Pool

from d2lmini.common.errors import UserError
from d2lmini.grading.pipeline import jobs, scheduler
from d2lmini.grading.reports.publisher import publish_reports
from d2lmini.grading.storage import class_directory, ownership
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import Gradebook
from tests.support.classes import code, get_cell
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
    return Term(tmp_path, essay=True)


def test_notebook_is_graded_by_the_edition_it_answers(term, capsys):
    term.grade_and_read_scores(
        {format_canvas_name(101, 501): build_week_submission(1, essay="Crumbs.")}
    )
    term.set_manual_score("101", "week1", "essay", 7)
    term.set_manual_score("101", "week1", "bread1-test", 5)
    term.set_lesson(build_week_source(1, essay=True, points=(1, 2, 3), topic="dough"), "week1")
    stripped = build_week_submission(1, essay="")
    for each in stripped.cells:
        each.metadata.clear()
    files = {
        format_canvas_name(102, 502): build_week_submission(
            1, 3, essay="", points=(1, 2, 3), topic="dough"
        ),
        format_canvas_name(103, 503): stripped,
        format_canvas_name(104, 504): build_week_submission(1, essay="", topic="yeast"),
    }
    rows = term.grade_and_read_scores(files, "--lesson", "1")
    assert [rows[n, "week1"] for n in ("101", "102", "103")] == [
        (16, "graded"),
        (6, "graded"),
        (10, "graded"),
    ]
    assert rows["104", "week1"][1] == "needs_review"
    assert [term.read_row(n)["max_score"] for n in ("101", "102")] == ["20", "16"]
    output = capsys.readouterr().out
    assert "moved" not in output and "2 of week1's submissions" in output
    with term.open_gradebook() as gradebook:
        assert gradebook.find_assignment("week1").max_score == 16

    # Its tests can still be fixed, and without it nobody gets a silent 0.
    [edition_path] = term.root.glob("editions/*/week1/week1.ipynb")
    edition_path.write_text(edition_path.read_text().replace('"points": 4', '"points": 8'))
    assert term.grade_and_read_scores()["101", "week1"][0] == 20
    shutil.rmtree(term.root / "editions")
    assert term.grade_and_read_scores()["101", "week1"][1] == "needs_review"


def test_added_exercise_keeps_maximum_of_earlier_submissions(term):
    term.grade_and_read_scores({format_canvas_name(101, 501): build_week_submission(1, essay="")})
    term.set_lesson(build_week_source(1, essay=True, points=(4, 6, 5)), "week1")
    deleted = build_week_submission(1, essay="", points=(4, 6, 5))
    deleted.cells.remove(get_cell(deleted, "bread2"))
    term.grade_and_read_scores({format_canvas_name(102, 502): deleted})
    assert [term.read_row(n)["max_score"] for n in ("101", "102")] == ["20", "25"]


def test_changed_test_regrades_everyone_and_reports_score_changes(term, capsys):
    term.grade_and_read_scores(
        {
            format_canvas_name(101, 501): build_week_submission(1, essay=""),
            format_canvas_name(102, 502): build_week_submission(1, 1, essay=""),
        }
    )
    harder = build_week_source(1, essay=True)
    get_cell(harder, "bread1").source = get_cell(harder, "bread1").source.replace(
        "x + 11", "2 * x + 11"
    )
    get_cell(harder, "bread1-test").source += "\nassert bread1(1) == 13"
    term.set_lesson(harder, "week1")
    assert list(term.grade_and_read_scores().values()) == [(4, "graded")] * 2
    message = "from 10 of 20 to 4 of 20, because the lesson changed"
    output = capsys.readouterr().out
    assert f"101, week1: {message}" in output and "102, week1" not in output
    term.grade_and_read_scores()
    assert "moved" not in capsys.readouterr().out and message in term.read_row("101")["note"]


def test_a_new_release_that_lowers_a_score_asks_for_review(term, monkeypatch):
    term.grade_and_read_scores({format_canvas_name(101, 501): build_week_submission(1, essay="")})
    run_jobs = jobs.run_jobs

    def run_stricter_jobs(each):
        results = run_jobs(each)
        results["week1"][0].scores["bread0-test"] = 0.0
        return results

    monkeypatch.setattr(scheduler, "PACKAGE_VERSION", "99")
    monkeypatch.setattr(jobs, "run_jobs", run_stricter_jobs)
    assert term.grade_and_read_scores()["101", "week1"] == (6, "needs_review")
    assert "fell from 10 of 20" in term.read_row("101")["note"]
    monkeypatch.undo()
    assert term.grade_and_read_scores()["101", "week1"] == (10, "graded")


def test_mark_is_tied_to_its_answer_and_capped_at_the_maximum(term):
    term.grade_and_read_scores(
        {format_canvas_name(101, 501): build_week_submission(1, 1, essay="")}
    )
    term.set_manual_score("101", "week1", "bread1-test", 3)
    rewritten = build_week_submission(1, 1, essay="")
    get_cell(rewritten, "bread1").source = "def bread1(x):\n    return None"
    assert term.grade_and_read_scores({format_canvas_name(101, 502): rewritten})[
        "101", "week1"
    ] == (
        7,
        "needs_marking",
    )
    term.set_manual_score("101", "week1", "bread1-test", 60)
    assert term.grade_and_read_scores()["101", "week1"] == (10, "graded")
    term.set_lesson(build_week_source(1, essay=True, points=(4, 0)), "week1")
    assert term.grade_and_read_scores()["101", "week1"] == (4, "graded")


def test_mark_waits_when_a_cell_shown_beside_the_essay_changes(term):
    def build_work(evidence, right=2):
        notebook = build_week_submission(1, right, essay="The number below shows that it rises.")
        notebook.cells.append(code(evidence))
        return notebook

    term.grade_and_read_scores({format_canvas_name(101, 501): build_work("print(1)")})
    term.set_manual_score("101", "week1", "essay", 7)
    assert term.grade_and_read_scores({format_canvas_name(101, 502): build_work("print(1)", 1)})[
        "101", "week1"
    ] == (
        11,
        "graded",
    )
    assert (
        term.grade_and_read_scores({format_canvas_name(101, 503): build_work("print(2)")})[
            "101", "week1"
        ][1]
        == "needs_marking"
    )


def test_only_automatic_flag_is_cleared(term):
    def build_two_files(n, first):
        return {
            format_canvas_name(n, first): build_week_submission(1, essay=""),
            format_canvas_name(n, first + 1, "b.ipynb"): b"{",
        }

    term.grade_and_read_scores(
        build_two_files(101, 500)
        | build_two_files(102, 510)
        | {format_canvas_name(103, 520): build_week_submission(1, essay="")}
    )
    term.set_flag("102", "week1", False)
    term.set_flag("102", "week1", True)
    term.set_flag("103", "week1", True)
    term.grade_and_read_scores(build_two_files(103, 530))
    rows = term.grade_and_read_scores(
        {
            format_canvas_name(n, 500 + n): build_week_submission(1, 1, essay="")
            for n in (101, 102, 103)
        }
    )
    assert [status for _, status in rows.values()] == ["graded", "needs_review", "needs_review"]


def test_manual_score_is_cleared_by_a_new_attempt(term):
    term.grade_and_read_scores(
        {format_canvas_name(101, 501, "a.pdf"): b"%PDF"}, "--lesson", "1", "--late-flat", "0"
    )
    class_directory = open_class(term.root)
    with class_directory.acquire_lock(), Gradebook(class_directory.database_path) as gradebook:
        with gradebook.begin_transaction():
            gradebook.get_or_create_record("101", "week1").manual_score = 12
        assert publish_reports(class_directory, gradebook)[0].is_final
    assert term.grade_and_read_scores()["101", "week1"] == (12, "graded")
    assert term.grade_and_read_scores(
        {format_canvas_name(101, 502): build_week_submission(1, essay="")}
    )["101", "week1"] == (10, "graded")


def store_manual_score(term, student, points):
    """Store a score as the review queue does."""
    term.execute_sql(
        "UPDATE d2lmini_submission SET hand_score = ?, hand_penalty = 0 WHERE student = ?",
        *(points, student),
    )


def test_manual_score_takes_the_late_penalty_and_enters_the_statistics(term):
    due = "--due", "2027-03-01 23:59 UTC", "--late-penalty", "10"
    files = {
        format_blackboard_name("week1", "ada", "03-01-10-00"): build_week_submission(1, essay="")
    }
    for time in ("03-01-10-00", "03-03-10-00"):
        files[format_blackboard_name("week1", "bob", time, "a.pdf")] = f"%PDF {time}"
    term.grade_and_read_scores(files, "--lesson", "1", *due)
    report = (term.root / "report.html").read_text()
    assert "a.pdf, 2027-03-01 10:00" in report and "a.pdf, 2027-03-03 10:00" in report
    store_manual_score(term, "bob", 12)
    assert term.grade_and_read_scores()["bob", "week1"] == (8, "graded")
    assert "Scored: 2. Mean 9 " in (term.root / "report.html").read_text()
    assert term.grade_and_read_scores("--lesson", "1", "--extend", "bob=1")["bob", "week1"] == (
        10,
        "graded",
    )

    # A score that 0.2.0 stored has no penalty of its own, and keeps its value.
    term.execute_sql("UPDATE d2lmini_submission SET hand_penalty = NULL")
    assert term.grade_and_read_scores()["bob", "week1"] == (12, "graded")
    assert "scored in 0.2.0 with no penalty" in term.read_row("bob")["note"]


def test_late_manual_score_without_a_timestamp_needs_review(term):
    term.grade_and_read_scores(
        "--lesson", "1", "--due", "2027-03-01 23:59 UTC", "--late-penalty", "10"
    )
    term.grade_and_read_scores(
        {format_canvas_name(101, 501, "a.pdf", late=True): b"%PDF"}, "--lesson", "1"
    )
    store_manual_score(term, "101", 12)
    assert term.grade_and_read_scores()["101", "week1"] == (12, "needs_review")
    rows = term.grade_and_read_scores("--lesson", "1", "--handed-in", "101=2027-03-02 09:00")
    assert rows["101", "week1"] == (10, "graded")


def test_manual_score_replaced_by_an_edited_notebook_needs_review(term):
    term.grade_and_read_scores({format_canvas_name(101, 501, "a.pdf"): b"%PDF"}, "--lesson", "1")
    store_manual_score(term, "101", 12)
    term.write_file("class/submitted/101/week1/week1.ipynb", build_week_submission(1, essay=""))
    assert term.grade_and_read_scores()["101", "week1"] == (10, "needs_review")
    assert "gave 12 points by hand" in term.read_row("101")["note"]


def test_penalty_is_the_same_in_every_output(term):
    term.grade_and_read_scores(
        {format_canvas_name(101, 501, late=True): build_week_submission(1, essay="")},
        "--late-flat",
        "3.3333",
    )
    row = term.read_row("101")
    assert (row["score"], row["late_penalty"]) == ("9.33", "0.67")
    assert "Late penalty: 0.67." in row["note"]
    assert "late penalty of 0.67." in term.read_feedback("101", "week1")


def test_formgrader_comment_is_requeued_when_its_test_score_changes(term):
    term.grade_and_read_scores(
        {format_canvas_name(n, 400 + n): build_week_submission(1, 1, essay="") for n in (101, 102)}
    )
    with term.open_gradebook() as gradebook:
        for student in ("101", "102"):
            gradebook.find_comment("bread1", "week1", "week1", student).manual_comment = "Wrong."
        gradebook.db.commit()
    files = {
        format_canvas_name(101, 601): build_week_submission(1, essay=""),
        format_canvas_name(102, 602): build_week_submission(1, 1, essay=""),
    }
    expected = [(10, "needs_marking"), (4, "graded")]
    assert list(term.grade_and_read_scores(files).values()) == expected
    assert list(term.grade_and_read_scores("--regrade").values()) == expected


def test_database_is_unlocked_while_files_are_written_or_run(term, monkeypatch):
    term.grade_and_read_scores({format_canvas_name(101, 501): build_week_submission(1, essay="A")})
    unlocked_calls = []

    def assert_unlocked(function):
        def wrapped(*arguments):
            with closing(sqlite3.connect(term.root / "gradebook.db", timeout=0)) as other, other:
                other.execute("UPDATE grade SET extra_credit = 1 WHERE auto_score IS NULL")
            unlocked_calls.append(function.__name__)
            return function(*arguments)

        return wrapped

    monkeypatch.setattr(
        ClassDirectory, "replace_directory", assert_unlocked(ClassDirectory.replace_directory)
    )
    monkeypatch.setattr(jobs, "create_jobs", assert_unlocked(jobs.create_jobs))
    for module in (ownership, class_directory):
        monkeypatch.setattr(module, "write_atomically", assert_unlocked(module.write_atomically))
    term.grade_and_read_scores(
        {format_canvas_name(n, 600 + n): build_week_submission(1, 1, essay="A") for n in (101, 102)}
    )
    assert set(unlocked_calls) == {"replace_directory", "create_jobs", "write_atomically"}
    assert term.execute_sql("SELECT count(*) FROM grade WHERE extra_credit = 1")[0][0] >= 1


def test_full_disk_gives_a_one_line_error(term, capsys):
    term.grade_and_read_scores({format_canvas_name(101, 501): build_week_submission(1, essay="")})

    def limit_page_count(connection, _):
        connection.execute("PRAGMA max_page_count = 1")  # the database cannot grow

    files = {
        format_canvas_name(n, 500 + n): build_week_submission(1, essay="") for n in range(101, 107)
    }
    event.listen(Pool, "connect", limit_page_count)
    try:
        assert term.run_grade_command(files) == 2
        with (
            Gradebook(term.root / "gradebook.db") as gradebook,
            pytest.raises(UserError, match="full"),
        ):
            gradebook.db.execute(text("CREATE TABLE more AS SELECT zeroblob(1000000)"))
    finally:
        event.remove(Pool, "connect", limit_page_count)
    [error_line] = capsys.readouterr().err.splitlines()
    assert error_line.endswith("database or disk is full.")
    assert list(term.grade_and_read_scores(files).values()) == [(10, "graded")] * 6
