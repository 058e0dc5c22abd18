"""Students are identified without a roster, or with one that is late or wrong."""

import pytest

from d2lmini.grading.lms.name_matching import is_same_name
from tests.support.terms import (
    GRADEBOOK_CSV,
    build_week_submission,
    format_blackboard_name,
    format_canvas_name,
)

pytestmark = pytest.mark.slow


def test_name_resolves_a_canvas_student_without_a_roster(term, capsys):
    term.grade_and_read_scores("--lesson", "1", "--due", "2027-03-01 UTC", "--extend", "Bob Lee=2")
    files = {
        "leebob_LATE_102_1_a.ipynb": build_week_submission(1),
        "kingada_101_2_a.ipynb": build_week_submission(1, 0),
    }
    assert term.grade_and_read_scores(files, "--late-flat", "50")["102", "week1"] == (10, "graded")
    assert "kingada (101), week1, graded" in capsys.readouterr().out
    # Next week, that 0 is no news.
    term.grade_and_read_scores({"kingada_101_3_a.ipynb": build_week_submission(2)}, "--lesson", "2")
    assert "week1" not in capsys.readouterr().out
    assert term.grade_and_read_scores("--lesson", "1", "--excuse", "King, Ada")["101", "week1"] == (
        "",
        "excused",
    )


def test_canvas_name_matches_by_words_and_not_by_letters():
    assert is_same_name("delacruzmariajose", "María José de la Cruz")
    assert not is_same_name("leeamy", "May Lee")


def test_roster_after_a_team_submission_asks_for_a_regrade(term, capsys):
    download = term.write_download(
        {format_blackboard_name("Homework", "Team Red", "03-01-10-00"): build_week_submission(1)}
    )
    term.grade_and_read_scores(download)
    term.grade_and_read_scores(
        "--roster", term.write_file("teams.csv", "id,name,team\nada,A,Team Red\nbob,B,Team Red\n")
    )
    assert "Team Red is a team: grade its download again" in capsys.readouterr().out
    assert term.grade_and_read_scores(download) == {
        (student, "week1"): (10, "graded") for student in ("ada", "bob")
    }


def test_correct_roster_removes_rows_added_by_a_wrong_one(term):
    rows = term.grade_and_read_scores(
        {format_canvas_name(101, 501): build_week_submission(1)},
        "--roster",
        term.write_file("ours.csv", GRADEBOOK_CSV),
    )
    assert ("7", "week1") in term.grade_and_read_scores(
        "--roster", term.write_file("other.csv", "id,name\n7,Cy Ng\n")
    )
    assert term.grade_and_read_scores("--roster", term.directory / "ours.csv") == rows
