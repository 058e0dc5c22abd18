"""Which of several attempts counts, and student is missing from a directory of students."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from d2lmini.cli.main import main
from tests.support.classes import ROOT
from tests.support.terms import (
    Term,
    build_week_submission,
    format_blackboard_name,
    format_canvas_name,
)

pytestmark = pytest.mark.slow

DEADLINE = ("--due", "2027-03-01 23:59 America/New_York", "--late-penalty", "10")


def write_submission(term, student, notebook, time=None, lesson="week1"):
    term.write_file(f"submitted/{student}/{lesson}/work.ipynb", notebook)
    if time:
        term.write_file(f"submitted/{student}/{lesson}/timestamp.txt", time.encode())
    return term.directory / "submitted"


def test_undated_attempt_keeps_penalty_and_needs_review(term):
    term.grade_and_read_scores(
        {format_canvas_name(101, 501, late=True): build_week_submission(1, 1)},
        *DEADLINE,
        "--late-flat",
        "50",
    )
    write_submission(term, "101", build_week_submission(1))
    scores = term.grade_and_read_scores(write_submission(term, "102", build_week_submission(1)))
    assert list(scores.values()) == [(5, "needs_review"), (10, "needs_review")]
    assert term.grade_and_read_scores("--handed-in", "101=2027-03-01 09:00")["101", "week1"] == (
        10,
        "graded",
    )


def test_last_second_is_on_time(term):
    write_submission(term, "ada", build_week_submission(1), "2027-03-02 04:59:59.999999 UTC")
    directory = write_submission(
        term, "bob", build_week_submission(1), "2027-03-02 05:00:00.000001 UTC"
    )
    assert list(term.grade_and_read_scores(directory, *DEADLINE).values()) == [
        (10, "graded"),
        (9, "graded"),
    ]


def test_lms_time_and_timestamp_are_compared_as_instants(term):
    term.grade_and_read_scores(
        {format_blackboard_name("W", "ada", "03-01-10-00"): build_week_submission(1)}
    )
    write_submission(term, "bob", build_week_submission(1), "2027-03-01 12:00:00 UTC")
    directory = write_submission(
        term, "ada", build_week_submission(1, 1), "2027-03-01 12:00:00 UTC"
    )
    assert term.grade_and_read_scores(directory)["ada", "week1"][1] == "needs_review"
    assert term.grade_and_read_scores(*DEADLINE)["ada", "week1"] == (10, "graded")
    assert "2027-03-01 10:00 (counts); 2027-03-01 12:00+00:00." in term.read_row("ada")["note"]
    assert term.grade_and_read_scores("--lms-zone", "Europe/Berlin")["ada", "week1"] == (
        4,
        "graded",
    )
    assert "2027-03-01 10:00; 2027-03-01 12:00+00:00 (counts)." in term.read_row("ada")["note"]


def test_collected_attempt_competes_with_lms_attempt(term):
    term.grade_and_read_scores("--lesson", "1", *DEADLINE)
    for student, hour in (("ada", 16), ("bob", 14)):
        term.write_file(f"class/submitted/{student}/week1/week1.ipynb", build_week_submission(1))
        term.write_file(
            f"class/submitted/{student}/week1/timestamp.txt", b"2027-03-01 %d:00 UTC" % hour
        )
    term.grade_and_read_scores()
    files = {
        format_blackboard_name("W", student, "03-01-10-00"): build_week_submission(1, 1)
        for student in ("ada", "bob")
    }
    for _ in range(2):
        assert list(term.grade_and_read_scores(files).values()) == [(10, "graded"), (4, "graded")]


def test_higher_score_from_unidentified_download_needs_review(term):
    term.grade_and_read_scores(
        {format_canvas_name(user, 500 + user): build_week_submission(1, 1) for user in (101, 102)}
    )
    files = {format_canvas_name(101, 701): build_week_submission(1)}
    assert term.grade_and_read_scores(files)["101", "week1"] == (10, "needs_review")
    assert term.grade_and_read_scores(files, "--lesson", "1")["101", "week1"] == (10, "graded")


def test_named_canvas_download_takes_over_anonymous_rows_and_marks(tmp_path):
    term, notebook = Term(tmp_path, essay=True), build_week_submission(1, essay="Why does it rise?")
    term.grade_and_read_scores(
        {"anon_aB3xy_501_work.ipynb": notebook, "anon_Qr7zz_502_work.ipynb": notebook}
    )
    term.set_manual_score("anon_aB3xy", "week1", "essay", 7)
    for _ in range(2):
        assert term.grade_and_read_scores(
            {format_canvas_name(101, 501): notebook, format_canvas_name(102, 502): notebook}
        ) == {
            ("101", "week1"): (17, "graded"),
            ("102", "week1"): (10, "needs_marking"),
        }


def test_directory_input_lists_missing_students_of_main_lesson(term):
    write_submission(term, "ada", build_week_submission(1))
    write_submission(term, "bob", build_week_submission(1))
    directory = write_submission(term, "cy", build_week_submission(2), lesson="week2")
    roster = term.write_file(
        "roster.csv", "id,name\nada,Ada King\nbob,Bob Lee\ncy,Cy Roy\ndee,Dee Fox\n"
    )
    scores = term.grade_and_read_scores(directory, "--roster", roster)
    missing_keys = [key for key, (_, status) in scores.items() if status == "missing"]
    assert missing_keys == [("cy", "week1"), ("dee", "week1")]
    roster.write_text("id,name\nada,Ada King\nbob,Bob Lee\ncy,Cy Roy\n")
    assert ("dee", "week1") not in term.grade_and_read_scores("--roster", roster)


def test_later_attempt_keeps_edited_submission_and_nothing_else(term):
    term.grade_and_read_scores(
        {
            format_blackboard_name("W", student, "03-01-10-00"): build_week_submission(1, 0)
            for student in ("ada", "bob")
        }
    )
    edited = term.write_file(
        "class/submitted/ada/week1/week1.ipynb", build_week_submission(1, 1)
    ).read_bytes()
    scores = term.grade_and_read_scores(
        {
            format_blackboard_name("W", student, "03-02-10-00"): build_week_submission(1)
            for student in ("ada", "bob")
        }
    )
    assert list(scores.values()) == [(10, "graded")] * 2
    [backup] = term.root.glob("attempts/*/week1/edited-*/*")
    assert backup.read_bytes() == edited


@pytest.mark.skipif(sys.platform == "win32", reason="runs a POSIX shell")
def test_trial_in_manual_grades_one_answer(tmp_path, monkeypatch):
    manual = (ROOT / "docs/instructors.md").read_text()
    *setup_lines, command = manual.split("```sh")[1].split("```")[0].strip().splitlines()
    for name in ("notebooks", "solutions"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    subprocess.run(["sh", "-ec", "\n".join(setup_lines)], check=True)
    assert main(command.split()[1:]) == 0
    ada, bob = csv.DictReader(Path("trial-class/grades.csv").read_text("utf-8-sig").splitlines())
    assert ada["status"] == bob["status"] == "graded"
    assert float(ada["score"]) > float(bob["score"]) == 0
