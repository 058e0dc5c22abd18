"""The progress that `d2lmini check` and the course page report, and the result cache."""

import io
import shutil
import sys

import pytest

from d2lmini.checks import spec
from d2lmini.cli.main import main
from d2lmini.grading.autograder.scoring import NotebookResult
from d2lmini.student import progress, result_cache
from d2lmini.student.overview import build_overview
from tests.support.classes import code, to_bytes
from tests.support.coursework import CORRECT_ANSWERS, StudentFixture, build_source


@pytest.fixture
def student(tmp_path, monkeypatch):
    return StudentFixture(tmp_path, monkeypatch)


@pytest.fixture
def run_check(student, capsys):
    def run_check(*arguments):
        status = main(["check", *map(str, arguments or [student.workspace])])
        return status, capsys.readouterr().out

    return run_check


@pytest.fixture
def graded_jobs(monkeypatch, tmp_path):
    """Record each grading job and pass it, with a package directory that a test may change."""
    jobs = []

    def fake_grade(job):
        jobs.append(job)
        return NotebookResult(
            scores=dict.fromkeys(job.spec.graded_cells, 9.0) | {"essay": None}
        ), None

    (package := tmp_path / "d2lmini").mkdir()
    monkeypatch.setattr(result_cache, "PACKAGE_DIRECTORY", package)
    monkeypatch.setattr(progress, "grade_notebook", fake_grade)
    return jobs


def get_states(student):
    return [each["state"] for each in build_overview(student.workspace)["lessons"][0]["exercises"]]


@pytest.mark.slow
def test_page_and_command_agree_and_count_one_copy(student, run_check):
    student.write_answers(double=CORRECT_ANSWERS["double"], mean="def mean(values):\n    return 0")
    shutil.copy(student.path, student.workspace / "mine.ipynb")
    student.save_notebook(student.released)
    assert get_states(student) == ["not checked", "not checked", "not attempted", "not attempted"]
    status, output = run_check()
    assert status == 1 and "mine.ipynb: 1 passed, 1 failed, 1 not attempted" in output
    assert "01_sums.ipynb: 3 not attempted (another copy, not counted)" in output
    assert f"Next: Exercise 1.2: mean, in {student.workspace / 'mine.ipynb'}." in output
    assert "In all" not in output
    overview = build_overview(student.workspace)
    [lesson] = overview["lessons"]
    assert (lesson["path"], lesson["copies"]) == ("mine.ipynb", ["01_sums.ipynb"])
    assert lesson["isRequired"] and [each["heading"] for each in overview["sections"]] == [""]
    assert (lesson["title"], lesson["done"], lesson["required"]) == ("Sums", 1, 3)
    assert (overview["next"]["path"], overview["next"]["cell"]) == ("mine.ipynb", "cell6")


@pytest.mark.slow
def test_failed_practice_is_reported_and_exits_zero(student, run_check):
    student.write_answers(**CORRECT_ANSWERS | {"scale": "def scale(x):\n    return x"})
    status, output = run_check(student.path)
    assert status == 0 and "✗ Exercise 1.3: scale (practice): failed" in output
    assert "Every exercise passes, apart from practice." in output


@pytest.mark.parametrize(
    ("essay", "state"),
    [
        ("TODO", "unfinished"),
        ("to do later", "unfinished"),
        ("...", "unfinished"),
        ("YOUR ANSWER HERE\n\n?", "unfinished"),
        ("It is good.", "unfinished"),
        (f"{CORRECT_ANSWERS['essay']} TODO: say why.", "unfinished"),
        (CORRECT_ANSWERS["essay"], "written"),
        ("It has the least squared error.", "written"),
        ("To do better than the mean, you need a feature.", "written"),
    ],
)
def test_placeholder_essay_is_unfinished(student, run_check, graded_jobs, essay, state):
    student.write_answers(**CORRECT_ANSWERS | {"essay": essay})
    assert run_check()[0] == (state == "unfinished") and get_states(student)[-1] == state


@pytest.mark.slow
def test_added_cell_does_not_finish_a_blank_essay(student, run_check):
    notebook = student.write_answers(**CORRECT_ANSWERS | {"essay": "YOUR ANSWER HERE"})
    notebook.cells.append(code("1 + 1"))
    student.save_notebook(notebook)
    status, output = run_check()
    assert status == 1 and "If you wrote one elsewhere, move it there." in output


def test_legacy_code_page_gets_ascii_marks(student, graded_jobs, monkeypatch):
    student.write_answers(double=CORRECT_ANSWERS["double"])
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    main(["check", str(student.path)])
    assert b"  + Exercise 1.1: double: passed" in console.buffer.getvalue()


def test_only_changed_inputs_invalidate_the_cache(student, run_check, graded_jobs, monkeypatch):
    def runs_again(*arguments):
        before = len(graded_jobs)
        run_check(*arguments)
        return len(graded_jobs) > before

    assert not runs_again(), "an unstarted lesson"
    notebook = student.write_answers(**CORRECT_ANSWERS)
    assert runs_again() and not runs_again()
    notebook.cells[3].execution_count = 7
    student.save_notebook(notebook)
    (student.workspace / "other.ipynb").write_text("{}")
    assert not runs_again()
    (student.workspace / "lib").mkdir()
    (site := student.release_directory.parent / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    changes = [
        lambda: student.write_answers(double="def double(x):\n    return 2 * x"),
        lambda: (student.workspace / "factor.txt").write_text("4"),
        lambda: (student.workspace / "lib/mine.py").write_text("A = 1"),
        lambda: (student.workspace / "lib/mine.py").write_text("A = 2"),
        lambda: (student.workspace / "lib/mine.py").unlink(),
        lambda: (result_cache.PACKAGE_DIRECTORY / "data.py").write_text("fixed = True"),
        lambda: (student.release_directory / "check.json").write_text("{}"),
        lambda: (site / "pandas-3.0.dist-info").mkdir(),
    ]
    for change in changes:
        change()
        assert build_overview(student.workspace)["unchecked"][0]["lastRun"] == "outdated"
        assert runs_again() and not runs_again()
    assert runs_again(student.path, "--fresh") and runs_again(student.path, "--timeout", 5)


@pytest.mark.parametrize(
    "line",
    [
        "open('../notes.txt')",
        'np.load("/data/x.npy")',
        r"open('C:\Users\me\x.txt')",
        "import sys; sys.path.append(where)",
        "%run helpers.ipynb",
        "!python make.py",
    ],
)
def test_code_with_external_access_is_not_cached(student, run_check, graded_jobs, line):
    notebook = student.write_answers(**CORRECT_ANSWERS)
    notebook.cells.append(code(line))
    student.save_notebook(notebook)
    assert [run_check()[0], run_check()[0], len(graded_jobs)] == [0, 0, 2]


def test_edited_answer_becomes_not_checked(student, run_check, graded_jobs):
    student.write_answers(**CORRECT_ANSWERS)
    run_check()
    student.write_answers(mean="def mean(values):\n    return 0")
    assert get_states(student) == ["passed", "not checked", "passed", "written"]


def test_framework_with_no_build_is_reported(student, run_check, monkeypatch):
    source_notebook = build_source()
    source_notebook.cells[1].source = "from d2lmini import mindspore as d2l"
    student.install_release(source_notebook)
    monkeypatch.setattr("d2lmini.student.progress.find_interpreter", lambda requirements: None)
    monkeypatch.setattr("d2lmini.course.environments.project.has_build", lambda *_: False)
    assert "MindSpore has no build" in build_overview(student.workspace)["lessons"][0]["error"]
    assert "not checked\n  MindSpore has no build" in run_check()[1]


def test_corrupt_lesson_suggests_restore(student, capsys):
    student.path.write_bytes(student.path.read_bytes()[:500])
    for path, status in [(student.workspace, 1), (student.path, 2)]:
        assert main(["check", str(path)]) == status
        assert "cut off or damaged. Try `d2lmini restore`." in "".join(capsys.readouterr())


@pytest.mark.parametrize("new_name", ["mine.ipynb", "week 1/done/01_sums.ipynb", "a/b.ipynb"])
def test_moved_lesson_is_counted_and_rechecked(student, run_check, graded_jobs, new_name):
    student.write_answers(**CORRECT_ANSWERS)
    run_check()
    (student.workspace / new_name).parent.mkdir(parents=True, exist_ok=True)
    student.path.rename(student.workspace / new_name)
    student.install_release(build_source())  # `lab` copies a blank lesson to the original path
    assert build_overview(student.workspace)["unchecked"] == [
        {"path": new_name, "lastRun": "outdated"}
    ]
    assert run_check()[0] == run_check(student.workspace.parent)[0] == 0
    [lesson] = build_overview(student.workspace)["lessons"]
    assert (lesson["path"], lesson["done"]) == (new_name, 3)


def test_foreign_notebook_is_not_run_automatically(student, run_check, graded_jobs):
    notebook = student.write_answers(**CORRECT_ANSWERS)
    run_check()
    notebook.cells.append(code("print('from a friend')"))
    (student.workspace / "sent.ipynb").write_bytes(to_bytes(notebook))
    assert build_overview(student.workspace)["unchecked"] == [
        {"path": "sent.ipynb", "lastRun": "never"}
    ]


@pytest.mark.parametrize("directory", ["backups", "a/backups", ".ipynb_checkpoints", "env/lib"])
def test_backups_checkpoints_and_environments_are_not_searched(student, directory):
    (student.workspace / directory).mkdir(parents=True)
    (student.workspace / "env").mkdir(exist_ok=True)
    (student.workspace / "env/pyvenv.cfg").touch()
    shutil.copy(student.path, student.workspace / directory)
    assert build_overview(student.workspace)["lessons"][0]["copies"] == []


def test_a_damaged_lesson_with_a_duplicate_is_reported(student, run_check):
    shutil.copy(student.path, student.workspace / "01_sums-Copy1.ipynb")
    student.path.write_bytes(to_bytes(student.write_answers(**CORRECT_ANSWERS))[:-200])
    assert build_overview(student.workspace)["lessons"][0]["damagedCopies"] == ["01_sums.ipynb"]
    assert "Try `d2lmini restore`." in run_check()[1]


@pytest.mark.slow
def test_page_and_command_show_the_full_diagnosis(student, run_check):
    notebook = student.write_answers(
        mean="def mean(values):\n    return total(values) / len(values)"
    )
    notebook.cells.append(code("def total(values):\n    return sum(values)"))
    student.save_notebook(notebook)
    output = " ".join(run_check()[1].split())
    exercise = build_overview(student.workspace)["lessons"][0]["exercises"][1]
    assert exercise["state"] == "failed" and "only after its test" in exercise["diagnosis"]
    assert " ".join(exercise["diagnosis"].split()) in output


@pytest.mark.slow
def test_an_answer_past_the_time_limit_is_not_checked(student, run_check):
    student.write_answers(double="import time\n\ndef double(x):\n    time.sleep(1000)")
    status, output = run_check(student.path, "--timeout", 2)
    assert status == 1 and "? Exercise 1.1: double: not checked" in output
    assert "time limit of 2 seconds" in output and get_states(student)[0] == "not checked"


def test_a_moved_lesson_finds_the_checks_of_an_earlier_handout(student, monkeypatch):
    check_path = (
        student.workspace
        / spec.LESSON_COPIES_DIRECTORY
        / spec.get_check_filename("99.1", "predict")
    )
    check_path.parent.mkdir()
    shutil.copy(
        spec.PACKAGE_DIRECTORY.parent / "notebooks" / spec.get_check_filename("1.3", "predict"),
        check_path,
    )
    (student.workspace / "week 1").mkdir()
    monkeypatch.chdir(student.workspace / "week 1")
    assert spec.load_check("99.1", "predict") == spec.load_check("1.3", "predict") is not None
