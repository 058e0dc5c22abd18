"""`publish` against both stand-ins, or against a real Moodle: see `tests.support.moodle_site`."""

import io
import itertools
import re
import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from d2lmini.cli.main import main
from d2lmini.course.student_version import create_student_version
from d2lmini.grading.lms.api.session import LmsError, LmsSession
from d2lmini.grading.models.lms_token import TOKEN_VARIABLE
from tests.support.canvas import DUE, GROUP_CATEGORY_ID, CanvasStandIn
from tests.support.classes import (
    CourseFixture,
    assign_cell_ids,
    make_answer_cell,
    make_notebook,
    make_submission,
    make_test_cell,
)
from tests.support.moodle_grades import GradingMoodleStandIn, MoodleAssignment
from tests.support.moodle_site import open_moodle
from tests.support.moodle_stand_in import GROUPS, NAMES, STUDENTS

pytestmark = [pytest.mark.slow, pytest.mark.linux]

CORRECT = {"sums.ipynb": make_submission()}  # 7 of 7, or 10 in the LMS
WRONG = {"sums.ipynb": make_submission(double="def double(x):\n    return x")}  # 6 of 7, or 8.57
both_lmss = pytest.mark.parametrize("lms_name", ["moodle", "canvas"])


class Instructor:
    def __init__(self, lms, directory, capsys):
        self.lms, self.course, self.capsys = lms, CourseFixture(directory), capsys

    def grade(self, *options):
        self.rows = self.course.grade(*options, inputs=[self.lms.url])

    def set_first_score(self, username, score, comment=None):
        student_id = next(key for key, row in self.rows.items() if row["name"] == NAMES[username])
        self.course.mark(student_id, "double-test", score, comment)

    def publish(self, options=("--yes",), exit_code=0):
        self.capsys.readouterr()
        code = main(["publish", "--class", str(self.course.root), "--lesson", "sums", *options])
        output = "".join(self.capsys.readouterr())
        assert code == exit_code and self.lms.token not in output, output
        return output

    def export(self):
        """Export from the current Moodle worksheet to `scores.csv`, and return the output."""
        worksheet = self.course.directory / "worksheet.csv"
        worksheet.write_bytes(self.lms.site.download_worksheet(self.lms.url))
        options = ["--class", self.course.root, "--output", worksheet.with_stem("scores")]
        assert main(list(map(str, ["export", worksheet, "--lesson", "sums", *options]))) == 0
        return self.capsys.readouterr().out

    def assert_published(self, username, score, other_filenames=()):
        """Assert that the student sees `score`, one comment, and one page, which is her own."""
        files = self.lms.list_feedback_files(username)
        (page,) = [content.decode() for name, content in files if name not in other_filenames]
        assert [name for name in NAMES if NAMES[name] in page] == [username]
        assert len(files) == 1 + len(other_filenames)
        assert self.lms.get_comment(username).count("Score:") == 1
        assert self.lms.get_score(username) == pytest.approx(score)


@pytest.fixture
def open_assignment(tmp_path, monkeypatch, capsys):
    """Return a function of an LMS's name, and of the assignment's settings in each LMS."""
    with open_moodle(GradingMoodleStandIn) as moodle_site, CanvasStandIn() as canvas_site:

        def open_assignment(lms_name, moodle=(), canvas=()):
            lms = canvas_site
            if lms_name == "moodle":
                lms = MoodleAssignment(moodle_site, **dict(moodle))
            for username in STUDENTS:
                canvas_site.add_student(username, team=GROUPS.get(username, (0, None))[1])
            canvas_site.settings |= canvas
            monkeypatch.setenv(TOKEN_VARIABLE, lms.token)
            return lms, Instructor(lms, tmp_path, capsys)

        yield open_assignment


def call_after_requests(monkeypatch, callback):
    """Call `callback` with the number of each request, from the first upload of a page on."""
    send, numbers, uploads = LmsSession.__dict__["send"], itertools.count(), []

    def send_and_call(session, request, **options):
        response = send(session, request, **options)
        if "multipart" in request.headers.get("Content-Type", ""):
            uploads.append(request)
        if uploads:
            callback(next(numbers))
        return response

    monkeypatch.setattr(LmsSession, "send", send_and_call)


def answer_prompt(monkeypatch, get_answer):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    monkeypatch.setattr("builtins.input", lambda prompt: get_answer())


@both_lmss
def test_publish_replaces_only_its_own_grades(open_assignment, lms_name, monkeypatch):
    lms, instructor = open_assignment(lms_name)
    for username in ("ada", "bob", "cy", "dee"):
        lms.submit(username, CORRECT)
    instructor.grade()
    lms.add_feedback("bob", "<p>See <b>this</b> &amp; that</p>", {"notes.txt": b"by hand"})
    lms.set_score("cy", 3)

    assert "Give --yes" in instructor.publish([], exit_code=2)
    answer_prompt(monkeypatch, lambda: "")
    output = instructor.publish([], exit_code=1)
    assert "3 to send" in output and "has 3, entered in the LMS" in output
    assert lms.get_score("ada") is None
    answer_prompt(monkeypatch, lambda: lms.set_score("dee", 4) or "y")
    assert "changed after the preview" in instructor.publish([], exit_code=1)
    instructor.assert_published("ada", 10)
    assert [lms.get_score(username) for username in ("cy", "dee", "eve")] == [3, 4, None]
    assert "Nothing to change" in instructor.publish([])

    instructor.set_first_score("bob", 0.3)
    lms.submit("ada", WRONG)
    instructor.set_first_score("ada", 0.3)
    output = instructor.publish()
    assert "9 (was 10)" in output and "is not the one graded" in output
    instructor.assert_published("ada", 10)
    instructor.assert_published("bob", 9, ["notes.txt"])
    assert "See <b>this</b> &amp; that" in lms.get_comment("bob")
    assert ("notes.txt", b"by hand") in lms.list_feedback_files("bob")

    lms.set_score("bob", 10)  # the score that an earlier run sent
    instructor.set_first_score("ada", None)
    instructor.grade()
    assert "has 10, entered in the LMS" in instructor.publish()
    instructor.assert_published("ada", 8.57)
    assert lms.get_score("bob") == 10
    stored_files = filter(lambda path: path.is_file(), instructor.course.root.rglob("*"))
    assert not any(lms.token.encode() in path.read_bytes() for path in stored_files)


@both_lmss
def test_publish_survives_an_interruption_after_each_request(open_assignment, lms_name):
    lms, instructor = open_assignment(lms_name)
    lms.submit("ada", CORRECT)
    instructor.grade()
    for last_number in range({"moodle": 4, "canvas": 6}[lms_name]):

        def interrupt(number, last_number=last_number):
            if number == last_number:
                raise LmsError("Interrupted.")

        instructor.set_first_score("ada", last_number * 0.07)
        with pytest.MonkeyPatch.context() as patch:
            call_after_requests(patch, interrupt)
            assert "Interrupted" in instructor.publish(exit_code=2)
        instructor.publish()
        instructor.assert_published("ada", 8.57 + last_number / 10)

    instructor.set_first_score("ada", 1)
    with pytest.MonkeyPatch.context() as patch:
        call_after_requests(patch, lambda number: number or lms.set_score("ada", 2))
        assert "Not sent: Ada King" in instructor.publish(exit_code=1)
    instructor.assert_published("ada", 2)


@both_lmss
def test_late_penalty_is_taken_once(open_assignment, lms_name, tmp_path):
    moodle = {"gradepenalty": 1, "due": datetime.now(UTC) - timedelta(hours=2)}
    lms, instructor = open_assignment(lms_name, moodle)
    lms.daily_late_percent = 10
    lms.submit("ada", CORRECT, *[DUE + timedelta(hours=2)] if lms_name == "canvas" else [])
    instructor.grade("--late-penalty", "20")
    assert "the LMS deducts its own" in instructor.publish()
    assert lms.get_score("ada") is None
    if lms_name == "moodle":
        assert "the LMS deducts its own" in instructor.export()
        assert not any("Ada" in path.read_text() for path in tmp_path.glob("scores*.csv"))
    instructor.grade("--late-penalty", "0")
    instructor.publish()
    instructor.assert_published("ada", 9)
    assert "Nothing to change" in instructor.publish()


def test_score_is_withheld_if_its_due_date_changed_after_grading(open_assignment, tmp_path):
    now = datetime.now(UTC)
    lms, instructor = open_assignment("moodle", {"due": now - timedelta(hours=2)})
    for username in ("ada", "bob", "cy"):
        lms.submit(username, CORRECT)
    lms.site.add_override(lms.url, "cy", now + timedelta(hours=2))
    worksheet = tmp_path / "worksheet.csv"
    worksheet.write_bytes(lms.site.download_worksheet(lms.url))
    instructor.grade("--late-penalty", "20")
    lms.site.grant_extension(lms.url, "ada", now + timedelta(hours=2))
    lms.site.grant_extension(lms.url, "cy", now + timedelta(hours=4))  # on time by both dates
    assert instructor.publish().count("another due date") == 1
    assert [lms.get_score(username) for username in ("ada", "bob", "cy")] == [None, 8, 10]

    lms.site.add_override(lms.url, "bob", None)  # after his score was sent
    assert instructor.publish().count("another due date") == 2
    instructor.grade()
    instructor.publish()
    assert [lms.get_score(username) for username in ("ada", "bob")] == [10, 10]

    # An outdated worksheet brings the penalties back, so its due dates must not count as current.
    instructor.course.grade("--roster", worksheet, inputs=[])
    instructor.publish()
    assert [lms.get_score(username) for username in ("ada", "bob")] == [10, 10]


@both_lmss
def test_team_members_keep_their_own_feedback(open_assignment, lms_name):
    canvas = {"group_category_id": GROUP_CATEGORY_ID}
    lms, instructor = open_assignment(lms_name, {"teamsubmission": 1}, canvas)
    lms.submit("ada", CORRECT)
    instructor.grade()
    assert "2 of 2" in instructor.publish()
    instructor.assert_published("ada", 10)
    instructor.assert_published("cy", 10)
    assert "Nothing to change" in instructor.publish()

    if lms_name == "canvas":  # which would copy Ada's new score over the teacher's for Cy
        lms.students["cy"]["entered_score"] = 5
        instructor.set_first_score("ada", 0)
        assert "copies one score to all" in instructor.publish()
        assert (lms.get_score("ada"), lms.get_score("cy")) == (10, 5)


@both_lmss
def test_anonymous_grades_stay_anonymous_and_remain_ours(open_assignment, lms_name):
    canvas = {"anonymize_students": True, "post_manually": True}
    lms, instructor = open_assignment(lms_name, {"blindmarking": 1}, canvas)
    lms.submit("ada", CORRECT)
    instructor.grade()
    output = instructor.publish()
    assert re.search(r"(Participant \(\d+\)|anon_x\d+): 10", output)
    assert "1 of 1" in output and ("Post grades" in output or "identities" in output)
    stored_files = filter(lambda path: path.is_file(), instructor.course.root.rglob("*"))
    content = output.encode() + b"".join(path.read_bytes() for path in stored_files)
    assert not any(NAMES[username].encode() in content for username in STUDENTS)

    if lms_name == "canvas":
        lms.settings["anonymize_students"] = False
    else:
        lms.site.reveal_identities(lms.url)
    instructor.grade()
    instructor.set_first_score("ada", 0)
    assert "8.57 (was 10)" in instructor.publish()
    instructor.assert_published("ada", 8.57)


def test_moodle_workflow_keeps_states_and_hidden_feedback(open_assignment):
    lms, instructor = open_assignment("moodle", {"markingworkflow": 1})
    lms.submit("ada", CORRECT)
    lms.submit("bob", CORRECT)
    instructor.grade()
    lms.save_grade("bob", -1, "<p>Hidden</p>", "inmarking")
    output = instructor.publish()
    assert "1 of 1" in output and "hides until the grade is released" in output
    assert lms.get_score("ada") is None and "Nothing to change" in instructor.publish()
    instructor.set_first_score("ada", 0)
    assert "8.57 (was 10)" in instructor.publish()

    lms.save_grade("ada", 8.57, "", "released")
    lms.save_grade("bob", -1, "<p>Hidden</p>", "released")
    instructor.publish()
    instructor.assert_published("ada", 8.57)
    instructor.assert_published("bob", 10)
    assert "Hidden" in lms.get_comment("bob")


def test_handback_replaces_the_published_pages(open_assignment, tmp_path):
    lms, instructor = open_assignment("moodle", {"teamsubmission": 1})
    lms.submit("ada", CORRECT)
    instructor.grade()
    instructor.publish()
    output_path = tmp_path / "feedback.zip"
    options = ["--class", instructor.course.root, "--lesson", "sums", "--output", output_path]
    assert main(list(map(str, ["handback", *options]))) == 0
    expected = {name for member in ("ada", "cy") for name, _ in lms.list_feedback_files(member)}
    with zipfile.ZipFile(output_path) as archive:
        assert {path.rpartition("/")[2] for path in archive.namelist()} == expected


def test_old_score_is_withheld_after_an_interrupted_import(open_assignment, monkeypatch):
    lms, instructor = open_assignment("canvas")
    lms.submit("ada", CORRECT)
    instructor.grade()
    lms.submit("ada", WRONG, DUE)

    def interrupt(*arguments):
        raise LmsError("Interrupted.")

    monkeypatch.setattr("d2lmini.grading.ingestion.importer.store_batch", interrupt)
    assert main(instructor.course.build_arguments(inputs=[lms.url])) == 2
    assert "is not the one graded" in instructor.publish()
    assert lms.get_score("ada") is None


def test_lessons_that_share_a_url_are_added_up(open_assignment):
    lms, instructor = open_assignment("canvas")
    answer = make_answer_cell("triple", "triple(x)", "return 3 * x")
    test = make_test_cell("triple", 3, "assert triple(1) == 3", "assert triple(2) == 6")
    lesson = assign_cell_ids(make_notebook(answer, test))
    instructor.course.set_lesson(lesson, "other")
    lms.submit("ada", CORRECT | {"other.ipynb": create_student_version(lesson)})
    instructor.grade("--lesson", "sums", "--lesson", "other")
    instructor.publish()
    assert lms.get_score("ada") == 7 and len(lms.list_feedback_files("ada")) == 2


def test_locked_grade_and_database_collision(open_assignment):
    lms, instructor = open_assignment("moodle")
    if not isinstance(lms.site, GradingMoodleStandIn):
        pytest.skip("No web service function locks a grade.")
    lms.submit("ada", CORRECT)
    lms.submit("bob", CORRECT)
    instructor.grade()
    lms.site.locked.add((lms.id, "bob"))
    lms.site.collision_count = 2
    assert "locked or overridden" in instructor.publish()
    instructor.assert_published("ada", 10)
    assert lms.get_comment("bob") == ""


def test_moodle_export_is_ours_and_an_attempt_is_reopened_once(open_assignment):
    lms, instructor = open_assignment("moodle", {"attemptreopenmethod": "automatic"})
    lms.submit("ada", CORRECT)
    instructor.grade()
    instructor.export()
    lms.save_grade("ada", 10, "<p>Score: 7 of 7 points.</p>")  # as the import does
    instructor.set_first_score("ada", 0)
    assert "8.57 (was 10)" in instructor.publish()
    assert "Nothing to change" in instructor.publish()
    assert len(lms.read_status("ada")["previousattempts"]) == 2
