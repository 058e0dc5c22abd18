"""A class directory of an earlier release is migrated without loss."""

import json
import re
import shutil
import zipfile
from itertools import count

import nbformat
import pytest

from d2lmini.cli.main import main
from d2lmini.grading.pipeline import result_writer
from d2lmini.grading.reports.publisher import publish_reports
from d2lmini.grading.storage.class_directory import CLASS_FORMAT
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import Gradebook
from tests.support.classes import ROOT, get_cell, make_submission, to_bytes
from tests.support.kills import SimulatedKill, kill_at_step
from tests.support.terms import Term

pytestmark = pytest.mark.slow

NBGRADER_QUERIES = [
    "SELECT id, manual_score, extra_credit, needs_manual_grade FROM grade ORDER BY id",
    "SELECT id, manual_comment FROM comment ORDER BY id",
    "SELECT id, timestamp, extension FROM submitted_assignment ORDER BY id",
    "SELECT id, flagged, late_submission_penalty FROM submitted_notebook ORDER BY id",
    "SELECT name, duedate FROM assignment ORDER BY id",
]
MARKING_QUERIES = [
    "SELECT id, grade_id, latest, marker, answer, points, shares, adjustment, extra, comment"
    " FROM d2lmini_mark ORDER BY id",
    "SELECT cell_id, rubric FROM d2lmini_rubric ORDER BY cell_id",
    "SELECT id, student, lesson, marker, settled, note FROM d2lmini_decision ORDER BY id",
    "SELECT student, lesson, extension, excused, hand_score, hand_comment"
    " FROM d2lmini_submission ORDER BY student, lesson",
]
VERSION_2_SCORES = {
    ("ada", "03_gradient_descent"): (8, "graded"),
    ("ada", "06_concise_keras"): (8, "graded"),
    ("ada", "sums"): (13.5, "graded"),  # rubric marks
    ("bob", "sums"): (7, "graded"),  # two days late
    ("cy", "sums"): (15, "graded"),  # flagged, then accepted
    ("dee", "sums"): (3.5, "graded"),  # scored in the review queue
    ("eve", "sums"): (7, "needs_marking"),  # within an extension
    ("flo", "sums"): ("", "missing"),
    ("gus", "sums"): ("", "excused"),
}


def stored_class(directory, version=1):
    term = Term(directory)
    for path in term.solutions.iterdir():
        path.unlink()
    with zipfile.ZipFile(ROOT / f"tests/fixtures/version{version}.zip") as archive:
        archive.extractall(directory)
    return term


def read_class_state(term):
    tables = [term.read_csv(name) for name in ("grades.csv", "exercises.csv", "totals.csv")]
    return tables, [term.execute_sql(query) for query in NBGRADER_QUERIES]


@pytest.fixture
def term(tmp_path):
    return stored_class(tmp_path)


def test_regrade_and_reimport_after_migration_keep_grades(term, capsys):
    before, attempt_paths = read_class_state(term), sorted(term.root.glob("attempts/*/*/*"))
    assert main(["grade", "--class", str(term.root)]) == 0  # its solutions/ has moved
    assert read_class_state(term) == before and "moved" not in capsys.readouterr().out
    rows = term.grade_and_read_scores(term.directory / "week1.zip", term.directory / "week2.zip")
    assert "of which 0" in capsys.readouterr().out
    assert rows["flo", "sums"] == ("", "missing")
    regraded_rows = [row for row in term.read_csv("grades.csv") if row["status"] != "missing"]
    for row in regraded_rows:
        row["note"] = re.sub(r" ?Attempts: .*?\.", "", row["note"]).strip()
    assert regraded_rows == before[0][0]
    assert attempt_paths == sorted(term.root.glob("attempts/*/*/*"))

    # The class's copy is known to be unedited, so a fixed test replaces it.
    source = term.solutions / "sums.ipynb"
    notebook = nbformat.read(source, as_version=4)
    get_cell(notebook, "double-test").metadata.nbgrader.points += 1
    nbformat.write(notebook, source)
    assert term.grade_and_read_scores()["ada", "sums"] == (15, "graded")


def test_current_lessons_keep_scores_of_earlier_editions(term):
    before, term.solutions = term.read_scores(), ROOT / "solutions"
    assert term.grade_and_read_scores() == before


@pytest.mark.parametrize("version", [1, 2])
def test_killed_migration_is_completed_by_the_next_command(tmp_path, version):
    for step in count():
        term = stored_class(tmp_path / str(step), version)
        before = read_class_state(term)
        with kill_at_step(step) as reached:
            open_class(term.root)
        class_directory = open_class(term.root)
        with Gradebook(class_directory.database_path) as gradebook:
            publish_reports(class_directory, gradebook)
        assert read_class_state(term) == before
        assert (term.root / "nbgrader_config.py").read_text().count("plugin.Autograde") == 1
        assert (class_directory.private_directory / f"format-{version}/gradebook.db").exists()
        if not reached:
            break
    assert step >= 4


def read_grading_state(term):
    """Return the points, maxima and marks, without any wording that a release may improve."""
    columns = "student", "lesson", "exercise", "score", "max_score", "late_penalty", "comments"
    tables = [
        [[row.get(column) for column in columns] for row in term.read_csv(name)]
        for name in ("grades.csv", "exercises.csv")
    ]
    marks = [term.execute_sql(query) for query in NBGRADER_QUERIES + MARKING_QUERIES]
    attempts = {path: path.read_bytes() for path in term.root.glob("attempts/*/*/*/*")}
    return term.read_scores(), tables, term.read_csv("totals.csv"), marks, attempts


@pytest.mark.requires("tensorflow")
def test_version_2_class_survives_interrupted_regrade_by_its_own_solutions(tmp_path, capsys):
    term = stored_class(tmp_path, version=2)
    expected = read_grading_state(term)
    assert expected[0] == VERSION_2_SCORES and all(expected[3])
    # The first kill interrupts the migration. The second comes once a regrade is being stored.
    with kill_at_step(2) as reached:
        term.run_grade_command()
    assert reached
    save = result_writer.save_results

    def save_and_kill(*arguments):
        save(*arguments)
        raise SimulatedKill

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(result_writer, "save_results", save_and_kill)
        term.run_grade_command()
    term.grade_and_read_scores()
    assert read_grading_state(term) == expected
    assert "moved" not in capsys.readouterr().out
    term.grade_and_read_scores(
        term.directory / "week1.zip", "--roster", term.directory / "roster.csv"
    )
    assert read_grading_state(term) == expected


@pytest.mark.requires("tensorflow")
def test_version_2_class_survives_regrade_by_current_solutions(tmp_path):
    term = stored_class(tmp_path, version=2)
    expected = read_grading_state(term)
    term.solutions = ROOT / "solutions"
    term.grade_and_read_scores()
    assert read_grading_state(term) == expected


def test_notebook_edited_before_migration_is_requeued_for_marking(term):
    for directory in term.root.glob("*/*/01_*/"):  # to save running it
        shutil.rmtree(directory)
    (term.root / "submitted/ada/sums/sums.ipynb").write_bytes(
        to_bytes(make_submission(essay="Other."))
    )
    assert term.grade_and_read_scores()["ada", "sums"] == (14, "needs_marking")


def test_nbgrader_autograde_migrates_the_class(term):
    before = [term.execute_sql(query) for query in NBGRADER_QUERIES]
    term.run_nbgrader("autograde", "sums", "--student", "bob", "--force")
    assert [term.execute_sql(query) for query in NBGRADER_QUERIES] == before
    assert open_class(term.root).settings.format == CLASS_FORMAT


def test_a_newer_format_is_refused(term, capsys):
    (term.root / ".d2lmini/settings.json").write_text(
        json.dumps({"format": CLASS_FORMAT + 1, "new": 1})
    )
    assert "upgrade d2lmini" in term.assert_refused(capsys)
