"""An instructor's own course: `init`, `validate`, and what `release` and `handout` refuse."""

import shutil
import tomllib
import zipfile

import nbformat
import pytest

from d2lmini.cli.main import main
from tests.support.classes import (
    ROOT,
    add_nbgrader_metadata,
    code,
    get_cell,
    make_answer_cell,
    make_notebook,
    make_test_cell,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def new_course(tmp_path_factory):
    directory = tmp_path_factory.mktemp("init") / 'Stats "101"'
    assert main(["init", str(directory)]) == 0
    return directory


@pytest.fixture
def course(new_course, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(new_course, tmp_path / "course"))
    return tmp_path / "course"


def edit_example(course, cell_id, old, new):
    notebook = nbformat.read(path := course / "solutions/example.ipynb", 4)
    assert old in (cell := get_cell(notebook, cell_id)).source
    cell.source = cell.source.replace(old, new)
    nbformat.write(notebook, path)


def test_new_course_passes_its_own_workflow(course, capsys):
    assert tomllib.loads((course / "course.toml").read_text())["title"] == 'Stats "101"'
    assert main(["release", "--check"]) == 0 and main(["validate"]) == 0
    assert "example: tests: 2, mutants: 7\nNo faults." in capsys.readouterr().out
    with zipfile.ZipFile(course / ".github/d2lmini.zip") as archive:
        assert any(name.endswith("d2lmini/cli/validate.py") for name in archive.namelist())


def test_init_adds_a_lesson_and_never_replaces_one(course, capsys):
    command = ["init", ".", "--lesson", "8", "--solutions", str(ROOT / "solutions")]
    manifest = (course / "course.toml").read_text()
    assert main(command) == 0 and main(command) == 0 and main(["release", "--check"]) == 0
    assert (text := (course / "course.toml").read_text()).startswith(manifest)
    assert "3.12" in tomllib.loads(text)["lessons"]["08_concise_mindspore"]["python"]
    assert ".ipynb)" not in (course / "solutions/08_concise_mindspore.ipynb").read_text()
    (copy := course / "solutions/08_concise_mindspore.ipynb").write_text("edited")
    assert main(command) == 2 and copy.read_text() == "edited"
    assert "exists and differs" in capsys.readouterr().err


def test_validate_names_a_weak_check_and_a_missing_visible_case(course, capsys):
    edit_example(course, "centre", "y - y.mean()", "y - y.mean() if len(y) < 5 else y - 3.24")
    edit_example(course, "Baseline", "= y.mean()", "= y.mean() + 0 * y.min()")
    assert main(["validate"]) == 1
    output = capsys.readouterr().out
    assert "Warning: solutions/example.ipynb, Exercise 1: centre the labels (cell 4)" in output
    assert "only a hidden case fails the solution with `y + 3.24` in place of" in output
    assert "has changed since `d2lmini release`" in output
    assert "`len(y) <= 5` in place of `len(y) < 5`" in output
    assert "every test passes the solution with `y.max` in place of `y.min` on line 5" in output


def test_validate_names_the_faults_of_plain_tests(tmp_path, capsys):
    notebooks = {
        "weak": [
            make_answer_cell("square", "square(x)", "return x**2"),
            make_test_cell("square", 1, "assert square(1) == 1", "assert square(0) == 0"),
            make_answer_cell("half", "half(x)", "return x / 2"),
            make_test_cell("half", 2, "assert callable(half)", "pass"),
        ],
        "wrong": [
            make_answer_cell("double", "double(x)", "return x + 2"),
            make_test_cell("double", 1, "assert double(2) == 4", "assert double(3) == 6"),
        ],
        "broken": [
            add_nbgrader_metadata(code("### BEGIN SOLUTION"), "open", solution=True, points=1)
        ],
    }
    for name, cells in notebooks.items():
        nbformat.write(make_notebook(*cells), tmp_path / f"{name}.ipynb")
    assert main(["validate", "--solutions", str(tmp_path)]) == 1
    output = capsys.readouterr().out
    assert "square-test (cell 1): every test passes the solution with `3` in place of `2`" in output
    assert "half-test (cell 4): an unanswered notebook earns 2 of" in output
    assert "double-test (cell 2): the solution fails this test, and earns 0 of 1" in output
    assert "broken: not tested" in output


@pytest.mark.parametrize("command", [["release"], ["handout", "example", "--output", "out.zip"]])
def test_check_that_its_solution_fails_is_not_released(course, command, capsys):
    ban = 'check.ban("mean", advice="Write the mean yourself.")'
    edit_example(course, "centre-test", "    check.wrong", f"    {ban}\n    check.wrong")
    before = (course / "notebooks/checks/1-centre.json").read_bytes()
    assert main(command) == 2
    assert "Write the mean yourself." in capsys.readouterr().err
    assert (course / "notebooks/checks/1-centre.json").read_bytes() == before
    assert not (course / "out.zip").exists()
