"""A course with variants and an exam: release it, work in it, and grade it."""

import csv
import shutil
from contextlib import chdir

import nbformat
import pytest

from d2lmini.cli.main import main
from d2lmini.grading.reports.similar_answers import read_answer_groups
from d2lmini.grading.storage.assignment_store import read_questions
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.graded_notebooks import read_student_question
from d2lmini.student import workspace
from d2lmini.student.overview import build_overview
from d2lmini.student.restore import restore_notebook
from tests.support import variants
from tests.support.classes import get_cell

pytestmark = [pytest.mark.slow, pytest.mark.linux]


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    directory = variants.write_course(tmp_path_factory.mktemp("course"))
    with chdir(directory):
        assert main(["release"]) == 0
    return directory


def write_answer_key(course, lesson, identifier, path):
    options = ["--student", identifier, "--output", str(path), "--answers"]
    assert main(["assign", lesson, "--solutions", str(course / "solutions"), *options]) == 0
    return nbformat.read(path, 4)


def test_release_has_no_solution_and_the_exam_no_hint(course):
    texts = {path.name: path.read_text() for path in (course / "notebooks").rglob("*.*")}
    assert sum(name.startswith("1.") for name in texts) == 4 + 3
    for secret in ("np.abs", "w**2", "+ OFFSET", "shrinks", "define_variants"):
        assert not any(secret in text for text in texts.values())
    assert "No loop" in texts["problem_set.ipynb"] and "No loop" not in texts["exam.ipynb"]
    assert "is missing" in texts["1.1_v4-compute_penalty.json"]
    assert "is missing" not in texts["2.1_v4-compute_penalty.json"]
    with chdir(course):
        assert main(["release", "--check"]) == 0
        assert main(["handout", "exam", "--answers", "exam", "--output", "handout.zip"]) == 2


def test_corrected_identifier_keeps_the_answers(course, tmp_path):
    root = tmp_path / "coursework"
    path, answer = root / "problem_set.ipynb", "def shift(x):\n    return x + 1"
    workspace.populate_workspace(root, course / "notebooks")
    assert [row["identifier"] for row in build_overview(root)["lessons"]] == ["", ""]
    workspace.store_identifier(root, "Ada@exmaple.edu")
    restore_notebook(path)
    notebook = nbformat.read(path, 4)
    get_cell(notebook, "shift").source = answer
    nbformat.write(notebook, path)
    workspace.store_identifier(root, "ada@example.edu")
    assert not restore_notebook(path).has_changes  # it may be a teammate's
    restore_notebook(path, identifier="ada@example.edu")
    with chdir(root):  # which has no source notebooks
        main(["assign", "problem", "--student", "ada@example.edu", "--output", "../new.ipynb"])
    expected = nbformat.read(tmp_path / "new.ipynb", 4)
    assert get_cell(expected, "shift-test").source != get_cell(notebook, "shift-test").source
    get_cell(expected, "shift").source = answer
    assert [c.source for c in nbformat.read(path, 4).cells] == [c.source for c in expected.cells]


def test_check_gives_a_verdict_except_in_an_exam(course, tmp_path, capsys):
    workspace.populate_workspace(tmp_path, course / "notebooks")
    for lesson, *states in (("problem_set", "passed", "failed"), ("exam", "answered", "answered")):
        path = tmp_path / f"my_{lesson}.ipynb"
        notebook = write_answer_key(course, lesson, "ada@example.edu", path)
        get_cell(notebook, "shift").source = "def shift(x):\n    return x"
        nbformat.write(notebook, path)
        main(["check", str(path)])
        output = capsys.readouterr().out
        assert f"a penalty: {states[0]}" in output and f"OFFSET: {states[1]}" in output


def test_each_student_is_graded_on_her_own_variant(course, tmp_path):
    identifiers = {"ada": "ada@example.edu", "bo": "bo@example.edu", "cy": "cy@example.edu"}
    identifiers |= {"di": "eve@example.edu", "fay": "fay@example.edu"}
    paths = {name: tmp_path / "work" / name / "exam.ipynb" for name in identifiers}
    notebooks = {k: write_answer_key(course, "exam", v, paths[k]) for k, v in identifiers.items()}
    copied = get_cell(notebooks["ada"], "compute_penalty").source
    get_cell(notebooks["bo"], "compute_penalty").source = copied
    answer = get_cell(notebooks["cy"], "compute_penalty")
    answer.source = answer.source.replace("2.5 * ", "").replace("0.5 * ", "")
    for notebook in notebooks.values():
        get_cell(notebook, "why").source = "It shrinks the weights, which lowers the variance."
    del notebooks["fay"].cells[1]
    for name, notebook in notebooks.items():
        nbformat.write(notebook, paths[name])
    (tmp_path / "work/gus").mkdir()
    shutil.copy(course / "notebooks/exam.ipynb", tmp_path / "work/gus")
    roster = tmp_path / "roster.csv"
    rows = (f"{name},{name.title()},{name}@example.edu\n" for name in [*identifiers, "eve"])
    roster.write_text("username,name,email\n" + "".join(rows))
    options = ["--class", str(tmp_path / "class"), "--solutions", str(course / "solutions")]

    def read_grades():
        with open(tmp_path / "class/grades.csv", encoding="utf-8-sig") as file:
            return {row["student"]: row for row in csv.DictReader(file)}

    main(["grade", str(tmp_path / "work"), *options])
    assert read_grades()["di"]["status"] == "needs_marking"
    main(["grade", "--roster", str(roster), *options])
    grades = read_grades()
    assert {name: (float(grades[name]["score"]), grades[name]["status"]) for name in paths} == {
        "ada": (4, "needs_marking"),
        "bo": (2, "needs_marking"),
        "cy": (2, "needs_marking"),
        "di": (4, "needs_review"),
        "fay": (4, "needs_review"),
    }
    assert "who is Eve" in grades["di"]["note"] and "no identifier" in grades["fay"]["note"]
    assert grades["gus"]["status"] == "needs_review" and "no identifier" in grades["gus"]["note"]
    class_directory = open_class(tmp_path / "class")
    question = read_questions(class_directory)["exam", "exam"]["why"]
    for name, notebook in notebooks.items():
        path = class_directory.get_notebook_path("autograded", name, "exam", "exam")
        assert read_student_question(question, path).task == notebook.cells[-2].source
    groups = read_answer_groups(class_directory, "exam", "exam", "why")
    assert groups
    for group in groups:
        assert len({notebooks[name].cells[-2].source for name in group["students"]}) == 1
    assert "The strength is missing." in (tmp_path / "class/feedback/cy/exam/exam.html").read_text()
