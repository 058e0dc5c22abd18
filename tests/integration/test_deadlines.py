"""Deadlines on each LMS, and the options that could have no effect."""

import pytest

from tests.support.terms import (
    build_week_submission,
    format_blackboard_name,
    format_canvas_name,
    format_moodle_name,
)

pytestmark = pytest.mark.slow

DUE = ("--due", "2027-03-01 23:59 Europe/Berlin")
DAILY = (*DUE, "--late-penalty", "10")


def list_scores(rows):
    return [score for score, _ in rows.values()]


def test_canvas_requires_flat_penalty_or_explicit_times(term, capsys):
    files = {
        format_canvas_name(n, 500 + n, late=n > 101): build_week_submission(1)
        for n in (101, 102, 103)
    }
    assert "--late-flat" in term.assert_refused(capsys, files, *DAILY)
    assert list_scores(term.grade_and_read_scores(files, "--late-flat", "25")) == [10, 7.5, 7.5]
    assert "--due" in term.assert_refused(capsys, "--handed-in", "102=2027-03-02 09:00")
    assert "no notebook" in term.assert_refused(capsys, *DUE, "--handed-in", "999=2027-03-02 09:00")
    assert list_scores(
        term.grade_and_read_scores(*DAILY, "--handed-in", "102=2027-03-02 09:00")
    ) == [10, 9, 7.5]
    assert list_scores(term.grade_and_read_scores("--extend", "103=1")) == [10, 9, 10]
    # The time that was given is not that of a later attempt.
    assert list_scores(
        term.grade_and_read_scores(
            files | {format_canvas_name(102, 900, late=True): build_week_submission(1, 1)}
        )
    ) == [10, 1.5, 10]


def test_undated_submission_needs_review_under_stored_penalty(term):
    term.grade_and_read_scores("--lesson", "2", "--lesson", "3", *DAILY)
    rows = term.grade_and_read_scores(
        {
            format_canvas_name(101, 601): build_week_submission(2),
            format_canvas_name(102, 602, late=True): build_week_submission(2),
        }
    )
    assert (rows["101", "week2"], rows["102", "week2"]) == ((10, "graded"), (10, "needs_review"))
    assert term.grade_and_read_scores("--lesson", "2", "--late-flat", "50")["102", "week2"] == (
        5,
        "graded",
    )
    assert term.grade_and_read_scores(
        {format_moodle_name("Ada King", 7): build_week_submission(3)}
    )["Ada King", "week3"] == (10, "needs_review")


def test_moodle_worksheet_dates_stored_submissions(term, capsys):
    sheet = term.write_file(
        "sheet.csv",
        "Identifier,Full name,Email address,Grade,Maximum Grade,Last modified (submission)\n"
        'Participant 7,Ada King,a@example.org,,10,"Monday, 1 March 2027, 11:59 PM"\n'
        'Participant 8,Bob Lee,b@example.org,,10,"Wednesday, 3 March 2027, 12:01 AM"\n',
    )
    files = {
        format_moodle_name("Ada King", 7): build_week_submission(1),
        format_moodle_name("Bob Lee", 8): build_week_submission(1),
    }
    assert "worksheet" in term.assert_refused(capsys, files, *DAILY)
    term.grade_and_read_scores(files)
    assert list_scores(term.grade_and_read_scores("--roster", sheet, *DAILY)) == [10, 8]
    assert term.grade_and_read_scores(files) == {
        ("Ada King", "week1"): (10, "graded"),
        ("Bob Lee", "week1"): (8, "graded"),
    }


def test_extensions_and_excusals_apply_to_later_submissions(term, capsys):
    def build_entry(student, day):
        name = f"51{ord(student[0])}-7 - {student} - Mar {day}, 2027 900 AM/a.ipynb"
        return {name: build_week_submission(1)}

    assert "no due date" in term.assert_refused(
        capsys, build_entry("Ada King", 1), "--extend", "Bob Lee=2"
    )
    rows = term.grade_and_read_scores(
        build_entry("Ada King", 1), *DAILY, "--extend", "bob lee=2", "--excuse", "Cy Roy"
    )
    assert list(rows.values()) == [(10, "graded"), ("", "excused")]
    output = capsys.readouterr().out
    assert (
        "kept for work that has not come: bob lee in week1" in output
        and "Submissions: 1," in output
    )
    rows = term.grade_and_read_scores(
        build_entry("Ada King", 1) | build_entry("Bob Lee", 4) | build_entry("Cy Roy", 4)
    )
    assert list(rows.values()) == [(10, "graded"), (9, "graded"), ("", "excused")]
    assert "Submissions: 3, of which 2 were run" in capsys.readouterr().out
    assert [row["max_total"] for row in term.read_csv("totals.csv")] == ["10", "10", "0"]
    assert list_scores(term.grade_and_read_scores("--unexcuse", "cy roy")) == [10, 9, 7]
    roster = term.write_file("roster.csv", "id,name\n1,Ada King\n2,Bob Lee\n3,Cy Roy\n")
    assert "no one student" in term.assert_refused(capsys, "--roster", roster, "--extend", "Bbo=1")


def test_penalty_stored_by_nbgrader_is_kept(term):
    term.grade_and_read_scores(
        {format_blackboard_name("W", "ada", "03-05-10-00"): build_week_submission(1)}, *DUE
    )
    term.execute_sql("UPDATE submitted_notebook SET late_submission_penalty = 2.5")
    assert list_scores(term.grade_and_read_scores("--regrade")) == [7.5]
    assert list_scores(term.grade_and_read_scores("--late-penalty", "0")) == [10]


def test_nbgrader_late_rule_is_applied(term):
    term.write_file(
        "solutions/nbgrader_config.py", "c.LateSubmissionPlugin.penalty_method = 'zero'"
    )
    times = {"ada": "03-01-23-59", "bob": "03-02-00-00"}
    assert list_scores(
        term.grade_and_read_scores(
            {format_blackboard_name("W", w, t): build_week_submission(1) for w, t in times.items()},
            *DUE,
        )
    ) == [
        10,
        0,
    ]
