"""`d2lmini restore` restores the released cells, and keeps all of the student's text."""

import copy
from pathlib import Path

import nbformat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jupyter_server.services.contents.fileio import path_to_intermediate

from d2lmini.cli.main import main
from d2lmini.student.overview import build_overview
from d2lmini.student.restore import restore_notebook
from d2lmini.student.workspace import find_outdated_files
from tests.support.classes import (
    code,
    get_cell,
    make_answer_cell,
    make_notebook,
    make_test_cell,
    text,
    to_bytes,
)
from tests.support.coursework import CORRECT_ANSWERS, StudentFixture, build_source


@pytest.fixture
def student(tmp_path, monkeypatch):
    return StudentFixture(tmp_path, monkeypatch)


def get_sources(notebook):
    return [each.source for each in notebook.cells]


def run_restore(student, notebook=None, *options):
    """Save `notebook`, restore it, and assert that a second restore changes nothing."""
    if notebook:
        student.save_notebook(notebook)
    assert main(["restore", str(student.path), *options]) == 0
    first_result = student.path.read_bytes()
    assert (
        not restore_notebook(student.path).has_changes and student.path.read_bytes() == first_result
    )
    return student.read_notebook()


def test_intact_notebook_is_not_rewritten(student, capsys):
    notebook = student.write_answers(**CORRECT_ANSWERS)
    notebook.cells += [text("My notes"), code("")]
    run_restore(student, notebook)
    assert student.path.read_bytes() == to_bytes(notebook)
    assert "nothing was changed" in capsys.readouterr().out
    assert not (student.workspace / "backups").exists()


def test_restore_keeps_added_cells_in_position(student, capsys):
    expected = student.write_answers(double=CORRECT_ANSWERS["double"])
    added_cell = code("print(double(5))", outputs=[nbformat.v4.new_output("stream", text="10\n")])
    expected.cells.insert(4, added_cell)
    notebook = copy.deepcopy(expected)
    notebook.cells[1].source = "import math\n\nFACTOR = int(open('fac"
    notebook.cells[5].source = ""
    del notebook.cells[6:9], notebook.cells[0]
    assert run_restore(student, notebook).cells == expected.cells
    assert "Put 2 checks, 1 given cell, 1 stub and 2 text cells back" in capsys.readouterr().out
    [backup] = (student.workspace / "backups").iterdir()
    assert backup.read_bytes() == to_bytes(notebook)


def test_overwritten_stub_is_restored_above_its_replacement(student):
    notebook = run_restore(student, student.write_answers(mean="total = sum(values)\ntotal / 2"))
    assert notebook.cells[6].source == student.released.cells[6].source
    assert notebook.cells[7].source.endswith("\ntotal = sum(values)\ntotal / 2")
    assert (
        "nbgrader" not in notebook.cells[7].metadata
        and "deletable" not in notebook.cells[7].metadata
    )


@pytest.mark.parametrize(
    ("replacement", "cell_type"),
    [
        ("asdf = oops(", "raw"),
        ("asdf = oops()", "raw"),
        ("while True:\n    pass", "raw"),
        ("def FACTOR():\n    return 1", "raw"),  # the lesson defines this name
        ("import statistics\n\ndef average(values):\n    return 1", "code"),
        ("%time pass\nTWO = 2", "code"),  # the answer to `double` uses this name
    ],
)
def test_text_that_replaced_a_stub_runs_only_if_harmless_or_needed(student, replacement, cell_type):
    double = "def double(x):\n    return TWO * x"
    cells = run_restore(student, student.write_answers(mean=replacement, double=double)).cells
    assert cells[6].source == student.released.cells[6].source
    assert cells[7].cell_type == cell_type and cells[7].source.endswith(f"\n{replacement}")


def test_an_answer_defined_under_a_condition_stays_in_its_cell(student):
    student.write_answers(mean="if True:\n    def mean(values):\n        return 1")
    assert not restore_notebook(student.path).has_changes


@pytest.mark.parametrize("student_code", [CORRECT_ANSWERS["mean"], "from statistics import mean"])
def test_stub_does_not_shadow_an_earlier_answer(student, student_code):
    notebook = student.write_answers(mean="")
    notebook.cells.insert(2, code(student_code))
    notebook = run_restore(student, notebook)
    assert (
        student_code in get_sources(notebook)
        and "def mean" not in get_cell(notebook, "mean").source
    )


def test_text_added_to_released_cells_is_kept(student):
    notebook = student.read_notebook()
    notebook.cells[1].source = f"import operator\n{notebook.cells[1].source}\nFACTOR = 4\nmath"
    notebook.cells[2].source += "\n\nAsk about this!"
    student.save_notebook(notebook)
    assert build_overview(student.workspace)["lessons"][0]["missingCells"] == "1 given cell"
    notebook = run_restore(student)
    imported, provided, changed, question, note = notebook.cells[1:6]
    assert [provided, question] == student.released.cells[1:3]
    assert (imported.cell_type, imported.source) == ("code", "import operator")
    assert changed.cell_type == "raw" and changed.source.endswith("\nFACTOR = 4\nmath")
    assert note.cell_type == "markdown" and note.source.endswith("\nAsk about this!")


def test_restore_resets_an_answers_type_and_position(student):
    expected = student.write_answers(**CORRECT_ANSWERS)
    notebook = copy.deepcopy(expected)
    moved = notebook.cells.pop(3)
    notebook.cells.append(text(moved.source, metadata=moved.metadata))
    assert run_restore(student, notebook).cells == expected.cells


def test_stripped_ids_and_metadata_are_restored(student):
    expected = student.write_answers(double=CORRECT_ANSWERS["double"], mean=CORRECT_ANSWERS["mean"])
    notebook = copy.deepcopy(expected)
    for index, each in enumerate(notebook.cells):
        each.update(id=f"other{index}", metadata={})
    assert run_restore(student, notebook).cells == expected.cells


def test_resetting_an_exercise_keeps_the_old_answer(student, capsys):
    notebook = run_restore(student, student.write_answers(**CORRECT_ANSWERS), "--exercise", "1.2")
    assert get_cell(notebook, "mean").source == get_cell(student.released, "mean").source
    assert (
        notebook.cells[7].cell_type == "raw" and CORRECT_ANSWERS["mean"] in notebook.cells[7].source
    )
    assert get_cell(notebook, "double").source == CORRECT_ANSWERS["double"]
    assert main(["restore", str(student.path), "--exercise", "7"]) == 2
    assert "There are 1.1, 1.2, 1.3, 1.4." in capsys.readouterr().err


@pytest.mark.parametrize("damage", ["cut", "conflict", "empty"])
def test_a_damaged_file_keeps_the_cells_that_can_be_read(student, damage):
    content = to_bytes(student.write_answers(**CORRECT_ANSWERS))
    middle = content.index(b"Add up a list")
    conflicted = content[:middle] + b'"\n<<<<<<< HEAD\n' + content[middle:]
    damaged = {"cut": content[:middle], "conflict": conflicted, "empty": b""}[damage]
    student.path.write_bytes(damaged)
    assert build_overview(student.workspace)["lessons"][0]["isUnreadable"]
    notebook = run_restore(student)
    kept = [
        name for name in CORRECT_ANSWERS if get_cell(notebook, name).source == CORRECT_ANSWERS[name]
    ]
    assert kept == {"cut": ["double"], "conflict": list(CORRECT_ANSWERS), "empty": []}[damage]
    assert len(notebook.cells) == len(student.released.cells)
    assert [path.read_bytes() for path in student.workspace.glob("backups/*")] in ([damaged], [])


@pytest.mark.parametrize("written_byte_count", [0, 900])
def test_a_kill_during_a_save_keeps_the_previous_save(student, written_byte_count):
    content = to_bytes(student.write_answers(**CORRECT_ANSWERS))
    Path(path_to_intermediate(student.path)).write_bytes(content)
    student.path.write_bytes(content[:written_byte_count])
    [lesson] = build_overview(student.workspace)["lessons"]
    assert not lesson["missingCells"] and "isUnreadable" not in lesson
    assert lesson["exercises"][-1]["state"] == "written"
    notebook = run_restore(student)
    assert {name: get_cell(notebook, name).source for name in CORRECT_ANSWERS} == CORRECT_ANSWERS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "There is no file"),
        (b"%PDF-1.4", "none of the course's lessons"),
        (to_bytes(nbformat.v4.new_notebook(cells=[code("1")])), "none of the course's lessons"),
        (
            to_bytes(make_notebook(make_answer_cell("mean", "average(x)", "pass"))),
            "none of the course's lessons",
        ),
        (to_bytes(build_source()), "instructor's source"),
    ],
)
def test_unrelated_file_is_refused_and_unchanged(student, capsys, content, cause):
    path = student.workspace / "other.ipynb"
    if content:
        path.write_bytes(content)
    assert main(["restore", str(path)]) == 2
    assert cause in capsys.readouterr().err
    assert (path.read_bytes() if path.exists() else None) == content


def build_second_version():
    """Return a source that edits a text and a stub, and drops, renames and adds an exercise."""
    source_notebook = build_source()
    source_notebook.cells[0].source = "# 1. Sums\n\nA wholly different opening, of some length."
    get_cell(source_notebook, "mean").source = get_cell(source_notebook, "mean").source.replace(
        "mean(", "average("
    )
    get_cell(source_notebook, "mean-test").source = "assert average([1, 3]) == 2"
    get_cell(source_notebook, "scale").source = get_cell(source_notebook, "scale").source.replace(
        "(x)", "(x, by=1)"
    )
    new = [
        make_answer_cell("half", "half(x)", "return x / 2"),
        make_test_cell("half", 1, "assert half(2) == 1", ""),
    ]
    source_notebook.cells[11:11] = new
    del source_notebook.cells[2:5]
    return source_notebook


def test_update_keeps_the_answers(student, capsys):
    notebook = student.write_answers(
        double=CORRECT_ANSWERS["double"],
        mean=CORRECT_ANSWERS["mean"],
        essay=CORRECT_ANSWERS["essay"],
    )
    notebook.cells[0].source += "\nMy note on the opening."
    student.save_notebook(notebook)
    student.install_release(build_second_version())
    assert student.path.read_bytes() == to_bytes(notebook)
    assert build_overview(student.workspace)["lessons"][0]["isOutdated"]
    notebook = run_restore(student)
    assert "is now the new edition" in capsys.readouterr().out
    released = get_sources(student.released)
    assert [each for each in get_sources(notebook) if each in released] == released[:-1]
    note, dropped, renamed, essay = (each for each in get_sources(notebook) if each not in released)
    assert note.endswith("\nMy note on the opening.") and "Three small" not in note
    assert dropped.endswith(CORRECT_ANSWERS["double"]) and renamed.endswith(CORRECT_ANSWERS["mean"])
    assert essay == CORRECT_ANSWERS["essay"]
    assert (
        find_outdated_files(student.workspace) == []
        and not build_overview(student.workspace)["lessons"][0]["isOutdated"]
    )


def test_update_replaces_data_and_backs_up_modified_data(student):
    (student.workspace / "factor.txt").write_text("mine")
    (student.release_directory / "factor.txt").write_text("5")
    student.install_release(build_second_version())
    assert get_sources(run_restore(student)) == get_sources(student.released)
    assert (student.workspace / "factor.txt").read_text() == "5"
    assert [path.read_text() for path in student.workspace.glob("backups/*")] == ["mine"]


@pytest.mark.parametrize("write_count", range(3))
def test_an_update_that_is_killed_is_finished_by_the_next(student, monkeypatch, write_count):
    student.write_answers(**CORRECT_ANSWERS)
    student.install_release(build_second_version())
    replace, remaining = Path.replace, iter(range(write_count))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Path, "replace", lambda *paths: (next(remaining), replace(*paths)))
        restore_notebook(student.path)
    for notebook in (student.read_notebook(), run_restore(student)):
        assert [
            "".join(get_sources(notebook)).count(each) for each in CORRECT_ANSWERS.values()
        ] == [1] * 4
    assert (
        find_outdated_files(student.workspace) == []
        and len(list(student.workspace.glob("backups/[!.]*"))) == 1
    )


EDITS = ["delete", "append", "overwrite", "insert", "note", "move", "copy", "strip", "cut"]


@settings(derandomize=True, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from(EDITS), st.integers(0, 30)), max_size=8), st.booleans())
def test_random_edits_lose_no_student_line(student, edits, update):
    student.install_release(build_source())
    student.save_notebook(student.released)
    notebook = student.write_answers(**CORRECT_ANSWERS)
    for number, (edit, position) in enumerate(edits):
        line, index = f"mine_{number} = {number}", position % len(notebook.cells)
        cell = notebook.cells[index]
        match edit:
            case "delete":
                del notebook.cells[index]
            case "append" | "overwrite":
                cell.source = f"{cell.source}\n{line}" if edit == "append" else line
            case "insert" | "note":
                notebook.cells.insert(index, code(line) if edit == "insert" else text(line))
            case "move":
                notebook.cells.insert(position // 3, notebook.cells.pop(index))
            case "copy":
                notebook.cells.insert(index, type(cell)(copy.deepcopy(cell), id=f"copy{number}"))
            case "strip":
                cell.update(id=f"new{number}", metadata={})
            case "cut":
                cell.source = cell.source.rpartition("\n")[0]
    student_lines = {line for each in get_sources(notebook) for line in each.splitlines()}
    student_lines -= {line for each in get_sources(student.released) for line in each.splitlines()}
    if update:
        student.install_release(build_second_version())
    notebook = run_restore(student, notebook)
    assert student_lines <= {line for each in get_sources(notebook) for line in each.splitlines()}
    released = [each.id for each in student.released.cells]
    assert [each.id for each in notebook.cells if each.id in released] == released
