"""Repeated runs preserve marks, and regrade only what changed."""

import json
import re
import shutil
import signal
import time

import psutil
import pytest
from nbformat.v4 import new_output

from d2lmini.cli.main import main
from d2lmini.grading.pipeline import run
from tests.support.classes import (
    CORRECT_ANSWERS,
    CourseFixture,
    code,
    get_cell,
    make_lesson,
    make_submission,
    make_test_cell,
    make_zip,
    text,
    to_bytes,
)

pytestmark = [pytest.mark.linux, pytest.mark.slow]

WRONG = "def mean(values):\n    return sum(values)"


@pytest.fixture
def course(tmp_path):
    return CourseFixture(tmp_path, make_lesson(essay=True))


def count_regraded(course, capsys, **options):
    """Grade `course`, and return the number of notebooks that were executed."""
    capsys.readouterr()
    course.grade(**options)
    return int(re.search(r"of which (\d+)", capsys.readouterr().out)[1])


def write_download(course, name, files):
    path = course.directory / name
    path.write_bytes(make_zip(files))
    return path


def test_only_changes_are_graded_and_the_input_is_untouched(course, capsys):
    course.submit("ada", make_submission(essay="YOUR ANSWER HERE"))
    course.submit("bob", make_submission(essay="", mean=WRONG))
    before = {path: path.stat().st_mtime_ns for path in course.submissions.rglob("*")}
    assert count_regraded(course, capsys) == 2
    assert count_regraded(course, capsys) == 0
    assert before == {path: path.stat().st_mtime_ns for path in course.submissions.rglob("*")}
    course.submit("bob", make_submission(essay=""))
    assert count_regraded(course, capsys) == 1
    assert course.read_grades()["bob"]["score"] == "7"
    (course.solutions / "factor.txt").write_text("4")
    assert count_regraded(course, capsys, inputs=[]) == 2
    assert course.read_grades()["bob"]["score"] == "3"


def test_marks_survive_a_new_test_and_a_changed_answer_is_flagged(course):
    course.submit("ada", make_submission(essay="It is close to all."))
    assert course.grade()["ada"]["status"] == "needs_marking"
    course.mark("ada", "essay", 6, "Say <why>.")
    source = make_lesson(essay=True)
    source.cells.insert(
        5, make_test_cell("more", 16, "assert double(0) == 0", "assert double(-1) == -2")
    )
    source.cells.remove(get_cell(source, "scale-test"))
    course.set_lesson(source)
    row = course.grade()["ada"]
    assert (row["score"], row["max_score"], row["status"]) == ("25", "27", "graded")
    assert "Say <why>." in row["comments"] and "Say &lt;why&gt;." in course.read_feedback("ada")

    course.submit("ada", make_submission(essay="It is close to all.", mean=WRONG))
    assert course.grade()["ada"]["status"] == "graded"
    course.submit("ada", make_submission(essay="It has the least squared error."))
    row = course.grade()["ada"]
    assert (row["score"], row["status"]) == ("25", "needs_marking")
    assert "mark it again" in row["note"]


def test_marks_of_a_removed_cell_are_backed_up(course):
    course.submit("ada", make_submission(essay="Words."))
    course.grade()
    course.mark("ada", "double-test", 0.5)
    source = make_lesson(essay=True)
    source.cells.remove(get_cell(source, "double-test"))
    course.set_lesson(source)
    assert course.grade()["ada"]["score"] == "6"
    assert len(list(course.root.glob("gradebook-*.db"))) == 1


def test_a_misplaced_written_answer_is_marked(course):
    answer_text, photo = "My real answer.", {"a.png": {"image/png": "iVBORw0K"}}
    moves = {
        "below": lambda cells: cells.append(text(answer_text, attachments=photo)),
        "above": lambda cells: cells.insert(-1, text(answer_text)),
        "as code": lambda cells: cells.append(code(f"# {answer_text}")),
        "in the question": lambda cells: cells[-2].update(
            source=f"{cells[-2].source}\n{answer_text}"
        ),
        "at the top": lambda cells: cells.insert(0, text(f"{answer_text} " * 8)),
        "in a new cell": lambda cells: cells.__setitem__(-1, text(answer_text)),
    }
    for student, move in moves.items():
        submission = make_submission(essay="YOUR ANSWER HERE")
        move(submission.cells)
        course.submit(student, submission)
    assert {s: r["status"] for s, r in course.grade().items()} == dict.fromkeys(
        moves, "needs_marking"
    )
    assert all(answer_text in course.read_feedback(student) for student in moves)
    assert "base64,iVBORw0K" in course.read_feedback("below")


def test_class_recovers_from_manual_changes(course, capsys):
    for student in ("ada", "bob", "eve", "zed"):
        course.submit(student, make_submission(essay=""))
    course.grade()
    course.run_nbgrader("db", "student", "remove", "ada", "--force")
    for directory in ("submitted/bob", "submitted/zed", "attempts/zed"):
        shutil.rmtree(course.root / directory)
    shutil.copy(course.submissions / "eve/sums.ipynb", course.root / "autograded/eve/sums")
    assert count_regraded(course, capsys, inputs=[]) == 3
    assert {s: row["score"] for s, row in course.read_grades().items()} == {
        "ada": "7",
        "bob": "7",
        "eve": "7",
    }


def test_a_renamed_lesson_is_refused(course, capsys):
    course.submit("ada", make_submission(essay=""))
    course.grade()
    (course.solutions / "sums.ipynb").rename(course.solutions / "week1.ipynb")
    assert main(course.build_arguments()) == 2 and "rename it back" in capsys.readouterr().err


def test_installing_a_missing_module_triggers_a_regrade(course, capsys, monkeypatch):
    course.submit("ada", make_submission(essay="", mean="from latecomer import mean"))
    assert "latecomer" in course.grade()["ada"]["note"]
    assert count_regraded(course, capsys) == 0
    (course.directory / "latecomer.py").touch()
    monkeypatch.syspath_prepend(course.directory)
    assert count_regraded(course, capsys) == 1


def test_nbgrader_timestamp_sets_the_submission_time(course):
    course.submit("ada", make_submission(essay=""))
    course.grade()
    collected = shutil.copytree(course.root / "submitted/ada", course.root / "submitted/bob")
    (collected / "sums/timestamp.txt").write_text("2027-03-15 12:00:00.000000 UTC")
    rows = course.grade("--due", "2027-03-14 UTC", "--late-penalty", "10")
    assert [row["score"] for row in rows.values()] == ["7", "5.5"]


def test_suspending_the_run_causes_no_timeout(course):
    course.submit("ada", make_submission(essay=""))
    course.submit(
        "bob",
        make_submission(essay="", mean=f"import time\ntime.sleep(1)\n{CORRECT_ANSWERS['mean']}"),
    )
    process = course.start("--timeout", "3", "--jobs", "2")
    while not (course.root / "autograded/ada").exists():
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.2)
    process.send_signal(signal.SIGSTOP)
    time.sleep(4)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0 and course.read_grades()["bob"]["score"] == "7"


def test_an_edit_in_the_class_is_never_overwritten(course, capsys):
    course.submit("ada", make_submission(essay="", mean=WRONG))
    course.grade()
    (course.root / "submitted/ada/sums/sums.ipynb").write_bytes(to_bytes(make_submission(essay="")))
    assert course.grade()["ada"]["score"] == "7"
    (course.root / "source/sums/sums.ipynb").write_bytes(to_bytes(make_lesson()))
    assert main(course.build_arguments()) == 2
    assert "was edited" in capsys.readouterr().err


def test_an_old_download_does_not_undo_a_newer_one(course):
    name = "Ada King_7_assignsubmission_file/sums.ipynb"
    old = write_download(course, "old.zip", {name: make_submission(essay="", mean=WRONG)})
    new = write_download(course, "new.zip", {name: make_submission(essay="")})
    outcomes = [course.grade(inputs=[path])["Ada King"] for path in (old, new, old)]
    assert [row["score"] for row in outcomes] == ["5", "7", "7"]
    assert [row["status"] for row in outcomes] == ["graded", "graded", "needs_review"]


LMS_NAMES = {
    "canvas": ("kingada_101_{}_sums.ipynb", "999", "1000", "101"),
    "blackboard": ("Sums_a_king_attempt_2027-03-{}-10-00-00_s.ipynb", "09", "10", "a_king"),
    "brightspace": ("51-7 - Ada King - Mar 9, 2027 {}/s.ipynb", "1135 AM", "105 PM", "Ada King"),
}


@pytest.mark.parametrize("lms", LMS_NAMES)
def test_the_latest_attempt_in_a_download_counts(course, lms):
    pattern, early, late, student = LMS_NAMES[lms]
    files = {
        pattern.format(late): make_submission(essay="", mean=WRONG),
        pattern.format(early): make_submission(essay=""),
    }
    if lms == "blackboard":
        receipt = b"Name: Ada King (a_king)\nAssignment: Sums\n"
        files["Sums_a_king_attempt_2027-03-10-10-00-00.txt"] = receipt
    row = course.grade(inputs=[write_download(course, "all.zip", files)])[student]
    assert (row["score"], row["status"]) == ("5", "graded")


def test_late_penalties_follow_the_deadline_options(course):
    times = {"ada": "14-23-59-30", "bob": "15-00-30-00", "eve": "17-12-00-00"}
    files = {
        f"Sums_{student}_attempt_2027-03-{t}_s.ipynb": make_submission(essay="")
        for student, t in times.items()
    }
    course.submit("undated", make_submission(essay=""))
    inputs = [write_download(course, "all.zip", files), course.submissions]

    def grade_scores(*options):
        return [float(row["score"]) for row in course.grade(*options, inputs=inputs).values()]

    assert grade_scores("--due", "2027-03-14 23:59 America/New_York") == [7, 7, 7, 7]
    assert course.execute_sql("SELECT duedate FROM assignment")[0][0].startswith(
        "2027-03-15 03:59:59"
    )
    assert grade_scores("--late-penalty", "10") == [7, 5.5, 2.5, 7]
    assert grade_scores("--extend", "eve=2") == [7, 5.5, 5.5, 7]
    assert grade_scores() == [7, 5.5, 5.5, 7]
    assert "late penalty of 1.5" in course.read_feedback("bob")
    assert grade_scores("--lms-zone", "Europe/Berlin") == [7, 7, 5.5, 7]


def test_roster_separates_students_with_one_name_and_keeps_their_marks(course):
    second = make_lesson()
    for each in second.cells:
        each.source = each.source.replace("Exercise", "Exercise B").replace("Return", "Give")
    course.set_lesson(second, "more")
    name = "Ada King_{}_assignsubmission_file/x.ipynb".format
    first = write_download(
        course,
        "1.zip",
        {name(1): make_submission(essay="A"), name(2): make_submission(essay="", mean=WRONG)},
    )
    later = write_download(
        course,
        "2.zip",
        {name(8): make_submission(second, mean=WRONG), name(9): make_submission(second)},
    )
    course.grade(inputs=[first])
    course.grade(inputs=[later])
    assert len(course.read_csv("totals.csv")) == 4
    course.mark("Ada King (1)", "essay", 8)
    for path, (correct_id, incorrect_id) in {first: (1, 2), later: (9, 8)}.items():
        roster = course.directory / "worksheet.csv"
        roster.write_text(
            "Identifier,Full name,Email address,Grade,Maximum Grade\n"
            f"Participant {correct_id},Ada King,a@example.org,,10\n"
            f"Participant {incorrect_id},Ada King,b@example.org,,10\n"
        )
        course.grade("--roster", roster, inputs=[path])
    assert sorted((row["total"], row["final"]) for row in course.read_csv("totals.csv")) == [
        ("10", "yes"),
        ("22", "yes"),
    ]


def test_killed_run_resumes_and_a_concurrent_run_is_rejected(course, capsys):
    for number in range(10):
        course.submit(
            f"s{number}",
            make_submission(
                essay="", mean=f"import time\ntime.sleep(0.4)\n{CORRECT_ANSWERS['mean']}"
            ),
        )
    for marker_path in ("gradebook.db", "submitted/s3", "autograded/s1", "autograded/s5"):
        process = course.start("--jobs", "2")
        while not (course.root / marker_path).exists():
            assert process.poll() is None
            time.sleep(0.002)
        if marker_path == "autograded/s1":
            assert main(course.build_arguments()) == 2
            assert "Another run" in capsys.readouterr().err
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.wait()
        survivors = psutil.wait_procs(descendants, timeout=20)[1]
        assert [each for each in survivors if each.status() != psutil.STATUS_ZOMBIE] == []
    assert 0 < count_regraded(course, capsys) < 10
    assert [row["score"] for row in course.read_grades().values()] == ["7"] * 10


def test_only_a_new_notebook_starts_imports(course, monkeypatch):
    preloaded = []
    monkeypatch.setattr(run, "preload_modules", lambda modules, *_: preloaded.append(modules))
    course.submit("ada", make_submission())
    course.grade()
    course.submit("bob", make_submission(mean=f"import pandas\n{WRONG}"))
    course.grade()
    course.grade()
    assert preloaded == [(), ("pandas",)]


def test_lone_surrogates_do_not_stop_grading(tmp_path):
    source = make_lesson()
    source.cells[0].source += " \ud83d lesson"
    get_cell(source, "setup").outputs = [new_output("stream", text="\ud83d")]
    course = CourseFixture(tmp_path)
    (course.solutions / "sums.ipynb").write_text(json.dumps(source))
    submission = make_submission(double=f"{CORRECT_ANSWERS['double']}  # \ud83d answer")
    course.submit("ada", make_submission())
    (course.submissions / "ada" / "sums.ipynb").write_text(json.dumps(submission))
    assert course.grade()["ada"]["score"] == "7"
    assert "? lesson" in course.read_feedback("ada") and "? answer" in course.read_feedback("ada")
