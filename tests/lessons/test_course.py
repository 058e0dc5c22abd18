"""The lessons' structure, and every command that takes them as input."""

import re
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest

from d2lmini import frameworks
from d2lmini.cli.main import main
from d2lmini.course import notebook_parser
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.course.student_version import create_student_version
from tests.support.classes import (
    ENVIRONMENT,
    ROOT,
    CourseFixture,
    code,
    find_cell_index,
    get_cell,
    to_bytes,
)
from tests.support.parameters import LESSON_PATHS, SOURCE_PATHS

pytestmark = [pytest.mark.linux, pytest.mark.slow]

SOURCES = {path.stem: nbformat.read(path, 4) for path in LESSON_PATHS}
FIRST = min(SOURCES)
SCORE_FRACTIONS_QUERY = """SELECT a.student_id, g.auto_score / c.max_score FROM grade g
    JOIN grade_cells c ON c.id = g.cell_id AND c.cell_type = 'code' AND c.max_score > 0
    JOIN submitted_notebook n ON n.id = g.notebook_id
    JOIN submitted_assignment a ON a.id = n.assignment_id"""


def is_runnable(name):
    return not frameworks.describe_unavailable(
        frameworks.find_imported_libraries(c.source for c in SOURCES[name].cells)
    )


def get_answer_cells(source):
    return [c for c in source.cells if c.metadata.get("nbgrader", {}).get("solution")]


def build_solved_notebook(name):
    notebook = create_student_version(SOURCES[name])
    for answer in get_answer_cells(SOURCES[name]):
        get_cell(notebook, answer.metadata.nbgrader.grade_id).source = answer.source
    return notebook


def create_course(directory):
    course = CourseFixture(directory)
    course.solutions = ROOT / "solutions"
    return course


def test_course_has_its_lessons_exercises_and_links():
    texts = ["\n".join(c.source for c in source.cells) for source in SOURCES.values()]
    exercises = [text.count("### BEGIN HIDDEN TESTS") for text in texts]
    assert len(texts) >= 12 and min(exercises[:12]) >= 5 and sum(exercises) >= 60
    assert sum("widgets.explore(" in text for text in texts) >= 8
    linked = set(re.findall(r"\]\((\w+)\.ipynb\)", "\n".join(texts)))
    assert linked >= set(list(SOURCES)[1:12])


@pytest.mark.parametrize("name", [path.stem for path in SOURCE_PATHS])
def test_headings_give_the_points_and_saved_outputs_are_clean(name):
    source = nbformat.read(ROOT / "solutions" / f"{name}.ipynb", 4)
    prose = "\n".join(c.source for c in source.cells if c.cell_type == "markdown")
    prose = prose.replace("(practice)", "(0 points)")
    heading_points = re.findall(
        r"^### Exercise (\d+\.\d+): .*\((\d+) points?\b", prose, re.MULTILINE
    )
    graded = [
        c.metadata.nbgrader for c in source.cells if c.metadata.get("nbgrader", {}).get("grade")
    ]
    assert heading_points == [
        (f"{int(name[:2])}.{i}", str(g.points)) for i, g in enumerate(graded, 1)
    ]
    for output in (output for c in source.cells for output in c.get("outputs", [])):
        assert output.output_type != "error" and output.get("name") != "stderr"
        assert not re.search(r"[✗○]|site-packages", output.get("text", ""))


@pytest.mark.parametrize("name", SOURCES)
def test_student_version_contains_no_answer(name):
    released = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    assert not re.search(r"BEGIN |checks\.hidden", "".join(c.source for c in released.cells))
    assert not any(c.get("outputs") for c in released.cells)
    for stub in get_answer_cells(released):
        assert "raise NotImplementedError()" in stub.source or stub.source == "YOUR ANSWER HERE"


def test_lessons_are_matched_by_code_alone():
    released = {name: create_student_version(source).cells for name, source in SOURCES.items()}
    matcher = NotebookMatcher(NotebookSpec(n, SOURCES[n].cells, released[n]) for n in SOURCES)
    for name, source in SOURCES.items():
        for cells in (build_solved_notebook(name).cells, get_answer_cells(source)):
            code_cells = [code(c.source) for c in cells if c.cell_type == "code"]
            assert (
                matcher.match_notebook(notebook_parser.create_notebook(code_cells), "x.ipynb").name
                == name
            )


@pytest.mark.exhaustive
def test_references_earn_every_point_and_blanks_none(tmp_path):
    course, names = create_course(tmp_path), list(filter(is_runnable, SOURCES))
    for name in names:
        solved = build_solved_notebook(name)
        # Feedback shows the student's saved outputs for the cells that grading does not run.
        for cell, source_cell in zip(solved.cells, SOURCES[name].cells, strict=True):
            if cell.cell_type == "code":
                cell.outputs = source_cell.outputs
        course.submit("reference", solved, f"{name}.ipynb")
        course.submit("blank", create_student_version(SOURCES[name]), f"{name}.ipynb")
    course.grade()
    assert len(course.read_csv("grades.csv")) == 2 * len(names)
    assert set(course.execute_sql(SCORE_FRACTIONS_QUERY)) == {("reference", 1.0), ("blank", 0.0)}
    for name in names:
        page = course.read_feedback("reference", name)
        assert "<img" in page and "is not shown" not in page and "box short" not in page
    first_cell_ids = "SELECT c.id FROM base_cell c JOIN notebook n ON n.id = c.notebook_id"
    course.execute_sql(
        f"UPDATE grade SET auto_score = 0.5 WHERE cell_id IN ({first_cell_ids} WHERE n.name = ?)",
        FIRST,
    )
    assert len(set(course.execute_sql(SCORE_FRACTIONS_QUERY))) > 2
    course.run_nbgrader("autograde", FIRST, "--force")
    assert set(course.execute_sql(SCORE_FRACTIONS_QUERY)) == {("reference", 1.0), ("blank", 0.0)}


def test_stock_nbgrader_gives_the_references_every_point_and_blanks_none(tmp_path):
    course = CourseFixture(tmp_path)
    for directory, notebook in [
        ("source", SOURCES[FIRST]),
        ("submitted/reference", build_solved_notebook(FIRST)),
        ("submitted/blank", create_student_version(SOURCES[FIRST])),
    ]:
        (course.root / directory / "one").mkdir(parents=True)
        (course.root / directory / "one/one.ipynb").write_bytes(to_bytes(notebook))
    course.run_nbgrader("generate_assignment", "one")
    course.run_nbgrader("autograde", "one")
    assert set(course.execute_sql(SCORE_FRACTIONS_QUERY)) == {("reference", 1.0), ("blank", 0.0)}


def test_patching_the_checks_earns_no_points(tmp_path):
    patches = {
        "variable": "import os\nos.environ.pop('NBGRADER_EXECUTION')",
        "function": "checks.returns = checks.same = checks.require = lambda *a, **k: None",
        "method": "checks.comparison.Tolerance.is_close = lambda *a: True",
        "judge": "checks.evaluation.find_failure = checks.evaluation.compare_outcome = "
        "lambda *a: None",
        "module": "from unittest.mock import MagicMock\nchecks = MagicMock()",
    }
    course = create_course(tmp_path)
    for student, patch in patches.items():
        notebook = create_student_version(SOURCES[FIRST])
        for answer in get_answer_cells(notebook):
            answer.source = answer.source.replace("raise NotImplementedError()", "return 0.123")
        notebook.cells.insert(
            find_cell_index(notebook, get_answer_cells(notebook)[0].metadata.nbgrader.grade_id),
            code(patch),
        )
        course.submit(student, notebook)
    assert {s: row["score"] for s, row in course.grade().items()} == dict.fromkeys(patches, "0")


def test_check_command_reports_progress(tmp_path, capsys):
    notebook, path = build_solved_notebook(FIRST), tmp_path / "mine.ipynb"
    path.write_bytes(to_bytes(notebook))
    assert main(["check", str(path)]) == 0
    first, second = get_answer_cells(notebook)[:2]
    stubs = get_answer_cells(create_student_version(SOURCES[FIRST]))
    first.source = stubs[0].source.replace("raise NotImplementedError()", "pass")
    second.source = stubs[1].source
    path.write_bytes(content := to_bytes(notebook))
    shutil.copy(ROOT / "notebooks/02_least_squares.ipynb", tmp_path)
    capsys.readouterr()
    assert main(["check", str(tmp_path)]) == 1
    output = " ".join(capsys.readouterr().out.split())
    assert re.search(r"1\.1: [^✓○]*: failed [^✓○]*End the function with `return`", output)
    assert re.search(r"○ Exercise 1\.2: [^✓✗]*: not attempted", output)
    assert "Next: Exercise 1.1" in output and path.read_bytes() == content
    assert main(["check", str(tmp_path / "absent.ipynb")]) == 2


def test_release_is_current_and_detects_a_change(tmp_path, monkeypatch):
    for directory in ("solutions", "notebooks"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copy(ROOT / "course.toml", tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main(["release", "--check"]) == 0
    target = tmp_path / "notebooks" / f"{FIRST}.ipynb"
    before = target.read_bytes()
    target.write_bytes(b"{}")
    assert main(["release", "--check"]) == 1 and target.read_bytes() == b"{}"
    assert main(["release"]) == 0 and target.read_bytes() == before
    (tmp_path / "notebooks/withdrawn.md").touch()
    assert main(["release", "--check"]) == 1


def test_nbval_fails_when_a_helper_breaks(tmp_path):
    shutil.copytree(ROOT / "d2lmini", tmp_path / "d2lmini")
    shutil.copy(ROOT / "solutions/03_gradient_descent.ipynb", tmp_path)
    helper = tmp_path / "d2lmini/data.py"
    helper.write_text(helper.read_text().replace("+ bias.item()", "- bias.item()"))
    command = [sys.executable, "-m", "pytest", "--nbval", "-x"]
    env = ENVIRONMENT | {"PYTHONPATH": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.returncode == 1 and "Cell outputs differ" in run.stdout


def test_wheel_has_lessons_and_data_and_no_answer(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))) as wheel:
        names = wheel.namelist()
        lessons = {name: wheel.read(name) for name in names if name.endswith(".ipynb")}
    del lessons["d2lmini/cli/course_template/example.ipynb"]  # the source that `init` copies
    assert sorted(lessons) == [f"d2lmini/notebooks/{path.name}" for path in SOURCE_PATHS]
    assert not any(b"BEGIN " in content for content in lessons.values())
    assert {"d2lmini/datasets/penguins.csv", "d2lmini/datasets/SOURCES.md"} <= set(names)
    assert all(name.startswith("d2lmini") for name in names)
