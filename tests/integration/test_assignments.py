"""Which assignment a download is for. Its other files are stored, and change no score."""

import re
import shutil

import pytest

from tests.support.terms import (
    BLANK_ANSWER,
    Term,
    build_week_source,
    build_week_submission,
    format_blackboard_name,
    format_canvas_name,
    format_moodle_name,
)

pytestmark = pytest.mark.slow

PDF = b"%PDF-1.7 words"


def test_other_assignments_notebooks_are_stored_but_not_graded(term, capsys):
    first = term.grade_and_read_scores(
        {format_canvas_name(n, 500 + n): build_week_submission(1) for n in (101, 102, 103, 104)}
    )
    rows = term.grade_and_read_scores(
        {
            format_canvas_name(101, 701): build_week_submission(2),
            format_canvas_name(101, 702, "draft.ipynb"): build_week_submission(1, 1),
            format_canvas_name(101, 703, "next.ipynb"): build_week_submission(3, 0),
            format_canvas_name(102, 704): build_week_submission(2, 1),
            format_canvas_name(102, 705, "a.ipynb - Colab.pdf"): PDF,
            format_canvas_name(102, 708, "work.ipynb:Zone.Identifier"): b"[ZoneTransfer]",
            format_canvas_name(103, 706, "next.ipynb"): build_week_submission(3),
            format_canvas_name(104, 707, "notes.txt"): b"I was ill.",
        }
    )
    assert rows == first | {
        ("101", "week2"): (10, "graded"),
        ("102", "week2"): (4, "graded"),
        ("103", "week2"): ("", "unreadable"),
        ("104", "week2"): ("", "unreadable"),
    }
    assert term.list_attempt_files("101", "week2") == ["draft.ipynb", "next.ipynb", "work.ipynb"]
    assert term.list_attempt_files("102", "week2") == ["a.ipynb - Colab.pdf", "work.ipynb"]
    assert "draft.ipynb is a notebook of week1" in term.read_row("101", "week2")["note"]
    assert "of week3, not of week2" in term.read_row("103", "week2")["note"]
    assert "week1 (1), week3 (2) are kept" in capsys.readouterr().out
    assert not (term.root / "source/week3").exists()
    # A wrong file after a gradable attempt keeps that attempt's score, and needs review.
    rows = term.grade_and_read_scores(
        {
            format_canvas_name(101, 801): build_week_submission(1, 1),
            format_canvas_name(103, 802): build_week_submission(2),
        },
        "--lesson",
        "2",
    )
    assert [rows[n, "week2"] for n in ("101", "103")] == [(10, "needs_review"), (10, "graded")]
    assert rows["101", "week1"] == (10, "graded")


def test_ambiguous_download_requires_lesson_option_once(term, capsys):
    files = {
        format_canvas_name(101, 501): build_week_submission(1),
        format_canvas_name(102, 502): build_week_submission(2),
    }
    assert "--lesson" in term.assert_refused(capsys, files)
    assert "--lesson" in term.assert_refused(capsys, {format_canvas_name(101, 501, "a.pdf"): PDF})
    assert "No lesson is called 9" in term.assert_refused(capsys, files, "--lesson", "9")
    majority_files = {
        format_canvas_name(n, 500 + n): build_week_submission(1) for n in (101, 102, 103)
    }
    assert "check --lesson" in term.assert_refused(capsys, majority_files, "--lesson", "2")
    term.grade_and_read_scores(files, "--lesson", "week2")
    later = files | {format_canvas_name(103, 503): build_week_submission(1)}
    assert {lesson for _, lesson in term.grade_and_read_scores(later)} == {"week2"}
    assert "needs an INPUT" in term.assert_refused(capsys, "--lesson", "2")


def test_old_notebook_in_download_with_new_title_is_refused(term, capsys):
    term.grade_and_read_scores(
        {
            format_blackboard_name("Homework A", student, "03-01-10-00"): build_week_submission(1)
            for student in ("ada", "bob")
        }
    )
    draft = {
        format_blackboard_name("Homework B", "ada", "03-08-10-00"): build_week_submission(1, 1)
    }
    assert "another assignment's download" in term.assert_refused(capsys, draft)
    again = {
        format_blackboard_name("Homework A", "ada", "03-02-10-00"): build_week_submission(1, 1)
    }
    assert term.grade_and_read_scores(again)["ada", "week1"] == (4, "graded")
    assert "ada, week1: from 10 of 10 to 4 of 10, because the work" in capsys.readouterr().out


def test_old_notebook_in_untitled_download_needs_review(term):
    term.grade_and_read_scores(
        {format_canvas_name(n, 500 + n): build_week_submission(1) for n in (101, 102)}
    )
    assert term.grade_and_read_scores({format_canvas_name(101, 701): build_week_submission(1, 1)})[
        "101", "week1"
    ] == (4, "needs_review")
    shutil.rmtree(term.root / re.search(r"delete (\S+)\.", term.read_row("101")["note"])[1])
    assert term.grade_and_read_scores()["101", "week1"] == (10, "graded")


def test_download_of_two_assignments_has_rows_for_whole_roster(term):
    roster = term.write_file("roster.csv", "id,name\n101,Ada King\n102,Bob Lee\n103,Cy Roy\n")
    files = {
        format_canvas_name(101, 501, "a.ipynb"): build_week_submission(1),
        format_canvas_name(101, 502, "b.ipynb"): build_week_submission(2, 1),
        format_canvas_name(102, 503, "a.pdf"): PDF,
        format_canvas_name(102, 504, "b.ipynb"): build_week_submission(2),
    }
    assert term.grade_and_read_scores(
        files, "--lesson", "1", "--lesson", "2", "--roster", roster
    ) == {
        ("101", "week1"): (10, "graded"),
        ("101", "week2"): (4, "graded"),
        ("102", "week1"): ("", "unreadable"),
        ("102", "week2"): (10, "graded"),
        ("103", "week1"): ("", "missing"),
        ("103", "week2"): ("", "missing"),
    }
    assert term.list_attempt_files("102", "week1") == ["a.pdf"]
    term.write_file("roster.csv", roster.read_text() + "104,Di Fox\n")
    assert term.grade_and_read_scores("--roster", roster)["104", "week2"] == ("", "missing")
    term.submit("103", build_week_submission(1), "by email.ipynb")
    assert term.grade_and_read_scores(term.submissions)["103", "week1"] == (10, "graded")


def test_directory_input_assigns_each_file_separately(term):
    both = build_week_submission(1)
    both.cells += build_week_submission(2).cells[1:]
    term.submit("ada", build_week_submission(1), "one.ipynb")
    term.submit("ada", build_week_submission(2), "two.ipynb")
    term.submit("bob", PDF, "Week 1.pdf")
    term.submit("bob", build_week_submission(2), "two.ipynb")
    term.submit("bob", b"1,2", "elsewhere/data.csv")
    term.submit("cy", both, "all.ipynb")
    rows = term.grade_and_read_scores(term.submissions)
    assert [rows["ada", name] for name in ("week1", "week2")] == [(10, "graded")] * 2
    assert (rows["bob", "week1"][1], rows["bob", "week2"][1]) == ("unreadable", "graded")
    assert "Week 1.pdf" in term.list_attempt_files(
        "bob", "week1"
    ) and "data.csv" in term.list_attempt_files("bob", "week2")
    [row] = [row for row in term.read_csv("grades.csv") if row["student"] == "cy"]
    assert row["score"] == "10" and "also holds week" in row["note"]


def test_duplicate_assignments_are_resolved_by_filename_or_option(term, capsys):
    private = build_week_source(1)
    private.cells[2].source = private.cells[2].source.replace("(1) > 10", "(1) > 99")
    term.set_lesson(private, "exam")
    files = {format_canvas_name(101, 501, "my homework.ipynb"): build_week_submission(1)}
    assert "exam or week1" in term.assert_refused(capsys, files)
    named = files | {format_canvas_name(102, 502, "exam.ipynb"): build_week_submission(1)}
    assert term.grade_and_read_scores(named) == dict.fromkeys(
        [("101", "exam"), ("102", "exam")], (6, "graded")
    )
    rows = term.grade_and_read_scores(
        {format_canvas_name(101, 601, "exam.ipynb"): build_week_submission(1)}, "--lesson", "week1"
    )
    assert (rows["101", "week1"], rows["101", "exam"]) == ((10, "graded"), (6, "graded"))


def test_written_answer_in_separate_document_needs_marking(tmp_path):
    term = Term(tmp_path, essay=True)
    files = {
        format_moodle_name(student, n): build_week_submission(1, essay=BLANK_ANSWER)
        for n, student in enumerate(["Ada", "Bob"])
    }
    files[format_moodle_name("Bob", 1, "work.ipynb - Colab.pdf")] = PDF
    assert list(term.grade_and_read_scores(files).values()) == [(10, "graded")] * 2
    files[format_moodle_name("Ada", 0, "reasons.pdf")] = PDF
    assert term.grade_and_read_scores(files)["Ada", "week1"] == (10, "needs_marking")
    term.set_manual_score("Ada", "week1", "essay", 7)
    assert term.grade_and_read_scores(files)["Ada", "week1"] == (17, "graded")
    files[format_moodle_name("Ada", 0, "reasons.pdf")] = PDF + b" and more"
    assert term.grade_and_read_scores(files)["Ada", "week1"] == (17, "needs_marking")
    assert term.list_attempt_files("Ada", "week1").count("reasons.pdf") == 2


def test_resubmitted_handout_files_are_not_answers(tmp_path):
    term = Term(tmp_path, essay=True)
    source = build_week_source(1, essay=True)
    source.cells[0].source += "\n\n![A loaf](img/loaf.png)"
    term.set_lesson(source, "week1")
    term.write_file("solutions/img/loaf.png", b"picture")
    term.submit("ada", build_week_submission(1, essay=BLANK_ANSWER))
    term.submit("ada", b"picture", "copy/img/loaf.png")
    older = build_week_submission(1, 0, essay=BLANK_ANSWER)
    for each in older.cells:
        each.source += "\n# As first handed out."
    term.submit("bob", term.write_download({"week1.ipynb": older}).read_bytes(), "handout.zip")
    term.submit("bob", build_week_submission(1, essay=BLANK_ANSWER))
    assert list(term.grade_and_read_scores(term.submissions).values()) == [
        (10, "graded"),
        (10, "needs_review"),
    ]


def test_invalid_assignment_does_not_block_others(term, capsys):
    broken = build_week_source(2)
    broken.cells[1].source = broken.cells[1].source.replace("### END SOLUTION", "")
    term.set_lesson(broken, "week2")
    assert "week2.ipynb" in term.assert_refused(
        capsys, {format_canvas_name(101, 501): build_week_submission(2)}
    )
    term.submit("ada", build_week_submission(1), "one.ipynb")
    term.submit("ada", build_week_submission(2), "two.ipynb")
    assert term.run_grade_command(term.submissions) == 1
    assert list(term.read_scores().values()) == [(10, "graded"), ("", "needs_review")]
    term.set_lesson(build_week_source(2), "week2")
    assert list(term.grade_and_read_scores().values()) == [(10, "graded")] * 2


def test_unreadable_file_in_directory_goes_to_dominant_assignment(term):
    term.submit("ada", build_week_submission(2), "work.ipynb")
    term.submit("bob", b"{", "work.ipynb")
    assert term.grade_and_read_scores(term.submissions)["bob", "week2"] == ("", "unreadable")
