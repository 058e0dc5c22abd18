"""A run preserves manually edited files and existing scores."""

from itertools import count

import pytest

from d2lmini.course.student_version import create_student_version
from d2lmini.grading.storage.class_directory import ClassDirectory
from tests.support.autograding import make_check_cell, provided_cell
from tests.support.classes import get_cell, make_answer_cell, make_notebook
from tests.support.kills import kill_at_step
from tests.support.terms import Term, build_week_source, build_week_submission, format_canvas_name

pytestmark = [pytest.mark.linux, pytest.mark.slow]


def read_backups(root):
    paths = [*root.glob("backups/**/*"), *root.glob("attempts/*/*/edited-*/*")]
    return sorted(path.read_bytes() for path in paths if path.is_file())


def test_only_manually_written_files_are_backed_up(tmp_path, capsys):
    term = Term(tmp_path)
    term.grade_and_read_scores(
        {format_canvas_name(101, 501): build_week_submission(1, correct_count=0)}
    )
    term.grade_and_read_scores(
        {format_canvas_name(101, 502): build_week_submission(1, correct_count=1)}
    )
    assert read_backups(term.root) == []
    names = ["grades.csv", "report.html", "feedback/101/week1/week1.html"]
    names += ["autograded/101/week1/week1.ipynb", "submitted/101/week1/week1.ipynb"]
    edits = {name: (term.root / name).read_bytes() + b"\n" for name in names}
    edits |= {"autograded/101/week1/notes/a.txt": b"notes", "submitted/101/week1/b.txt": b"fix"}
    for name, content in edits.items():
        term.write_file(f"class/{name}", content)
    assert term.grade_and_read_scores({format_canvas_name(101, 503): build_week_submission(1)}) == {
        ("101", "week1"): (10, "graded")
    }
    assert read_backups(term.root) == sorted(edits.values())
    assert "backups" in capsys.readouterr().out


def test_kill_during_a_replacement_keeps_a_manual_edit(tmp_path):
    for step in count():
        class_directory = ClassDirectory(tmp_path / str(step) / "class")
        directory = class_directory.root / "submitted/ada/hw"
        directory.mkdir(parents=True)
        (directory / "hw.ipynb").write_bytes(b"edited")
        with class_directory.acquire_lock(), kill_at_step(step) as was_killed:
            class_directory.replace_directory(directory, {"hw.ipynb": b"edited", "data.csv": b"1"})
        with class_directory.acquire_lock():
            assert (directory / "hw.ipynb").read_bytes() == b"edited"
            class_directory.replace_directory(directory, {"hw.ipynb": b"next attempt"})
        assert b"edited" in read_backups(class_directory.root)
        if not was_killed:
            break
    assert step >= 2


@pytest.mark.parametrize("typo", ["assert bread0(0) ==", "assert bred0(0)"])
def test_a_broken_plain_test_is_refused_and_the_scores_stay(tmp_path, capsys, typo):
    term, source = Term(tmp_path), build_week_source(1)
    term.grade_and_read_scores({format_canvas_name(101, 501): build_week_submission(1)})
    get_cell(source, "bread0-test").source = typo
    term.set_lesson(source, "week1")
    assert "bread0-test" in term.assert_refused(capsys)


def test_a_changed_assertion_applies_and_is_reported_if_it_rejects_the_source(tmp_path, capsys):
    term, source = Term(tmp_path), build_week_source(1)
    term.grade_and_read_scores({format_canvas_name(101, 501): build_week_submission(1)})
    get_cell(source, "bread0-test").source = "assert bread0(0) < 0"
    term.set_lesson(source, "week1")
    assert term.grade_and_read_scores()["101", "week1"][0] == 6
    assert "now fails on the notebook's own answers" in capsys.readouterr().out


def test_a_broken_check_is_refused_when_grading_in_place(tmp_path, capsys):
    def create_source(reference):
        triple = make_answer_cell("triple", "triple(x)", "return 3 * x")
        imports = provided_cell("from d2lmini import checks")
        return make_notebook(imports, triple, make_check_cell("1", "triple", reference))

    term = Term(tmp_path)
    term.solutions = term.root / "source"
    term.write_file("class/source/hw/hw.ipynb", create_source("3 * x"))
    submission = create_student_version(create_source("3 * x"))
    get_cell(submission, "triple").source = "def triple(x):\n    return x * 3"
    term.write_file("class/submitted/ada/hw/hw.ipynb", submission)
    assert term.grade_and_read_scores()["ada", "hw"][0] > 0
    term.write_file("class/source/hw/hw.ipynb", create_source("3 * undefined"))
    assert "scores of hw are unchanged" in term.assert_refused(capsys)
