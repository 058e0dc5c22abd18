"""Loading a course's layout, older metadata and invalid drafts."""

import json
from pathlib import Path

import pytest

from d2lmini.cli.main import main
from d2lmini.common.errors import InvalidInputError, SourceNotebookError
from d2lmini.course.student_version import create_student_version
from d2lmini.grading.course_reader import read_course
from tests.support.classes import (
    code,
    make_notebook,
    text,
)
from tests.support.courses import (
    load_only_spec,
    make_exercise,
    write_file,
)


@pytest.mark.parametrize("directory", [".", "source"])
def test_directories_are_assignments(directory):
    write_file("source/header.ipynb", make_notebook(text("Your name, please.")))
    write_file("source/week1/problem1.ipynb", make_exercise("width"))
    write_file("source/week1/problem2.ipynb", make_exercise("depth"))
    write_file("source/week1/reading.ipynb", make_notebook(text("Nothing to hand in here.")))
    write_file("source/week2/problem1.ipynb", make_exercise("height"))
    course = read_course(Path(directory))
    stems = {name: list(each.sources) for name, each in course.assignments.items()}
    assert stems == {"week1": ["problem1", "problem2"], "week2": ["problem1"]}
    found = course.matcher.match_notebook(
        create_student_version(make_exercise("height")), "problem1.ipynb"
    )
    assert (found.assignment_id, found.notebook_id) == ("week2", "problem1")
    assert course.matcher.match_name("problem1.ipynb") is None
    assert course.matcher.match_name("week2/problem1.ipynb") is found


def test_stored_assignment_id_is_kept():
    write_file("source/ps1/first.ipynb", make_exercise("width"))
    write_file("source/ps2/second.ipynb", make_exercise("depth"))
    write_file("class/source/first/first.ipynb", make_exercise("width"))
    write_file("class/source/gone/gone.ipynb", make_exercise("height"))
    course = read_course(Path("source"), stored_directory=Path("class/source"))
    assert sorted(course.assignments) == ["first", "gone", "ps2"]
    assert course.assignments["first"].sources["first"].path.samefile("source/ps1/first.ipynb")


@pytest.mark.parametrize("schema", [None, 1, 2])
def test_older_metadata_is_read(schema):
    source = make_exercise("width", code("print(1)", metadata={"nbgrader": {}}))
    for cell in source.cells[1:3]:
        metadata = cell.metadata.nbgrader
        del metadata["task"], metadata["schema_version"]
        metadata.update({"schema_version": schema} if schema else {"points": "1"})
    write_file("source/hw/hw.ipynb", b"\xef\xbb\xbf" + json.dumps(source).encode())
    assert load_only_spec().graded_cells["width-test"].metadata.nbgrader.points == 1


def test_invalid_draft_affects_only_its_assignment(capsys):
    unfinished = make_exercise("depth")
    unfinished.cells[1].source = "def depth(x):\n    ### BEGIN SOLUTION"
    write_file("source/hw/hw.ipynb", make_exercise("width"))
    write_file("source/hw/hw-Copy1.ipynb", unfinished)
    write_file("source/next/next.ipynb", unfinished)
    write_file("source/merged/merged.ipynb", "<<<<<<< HEAD")
    course = read_course(Path("source"))
    assert list(course.find_assignment("hw").load_specs(Path("cache"))) == ["hw"]
    assert (
        course.matcher.match_notebook(
            create_student_version(make_exercise("depth")), "a.ipynb"
        ).name
        == "next"
    )
    for name in ("next", "merged"):
        with pytest.raises(SourceNotebookError, match=f"{name}.ipynb is not a usable source"):
            course.find_assignment(name).load_specs(Path("cache"))
    assert main(["release", "--solutions", "source", "--output", "out"]) == 1
    assert [path.as_posix() for path in Path("out").rglob("*.ipynb")] == ["out/hw/hw.ipynb"]
    assert capsys.readouterr().out.count("Not released") == 2


def test_student_version_is_rejected_unless_edited():
    student_version = create_student_version(make_exercise("width"))
    write_file("release/hw.ipynb", student_version)
    with pytest.raises(InvalidInputError, match="student version of hw"):
        load_only_spec("release")
    student_version.cells[2].source += "\nassert width(3) == 6"
    write_file("source/hw.ipynb", student_version)
    assert load_only_spec().name == "hw"


def test_exercise_digest_covers_ids_and_function_names():
    write_file("source/hw.ipynb", make_exercise("width"))
    first, work = load_only_spec(), create_student_version(make_exercise("width"))
    fixed = make_exercise("width", text("A new remark."))
    fixed.cells[2].source += "\nassert width(0) == 0"
    write_file("source/hw.ipynb", fixed)
    assert (
        load_only_spec().exercise_digest == first.exercise_digest
        and not load_only_spec().find_mismatched_exercises(work)
    )
    for cell in fixed.cells:
        cell.source = cell.source.replace("width(", "breadth(")
    write_file("source/hw.ipynb", fixed)
    assert (
        load_only_spec().exercise_digest != first.exercise_digest
        and load_only_spec().find_mismatched_exercises(work) == ["width"]
    )
    work.cells[1].source = "def widht(x): pass"
    assert not first.find_mismatched_exercises(work)
