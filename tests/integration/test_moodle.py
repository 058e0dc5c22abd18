"""`grade URL` and Moodle's client, on a real Moodle or its stand-in: see `moodle_site`."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import requests

from d2lmini.cli.main import main
from d2lmini.grading.ingestion.identity_mappings import read_lms_links
from d2lmini.grading.lms import archive_reader
from d2lmini.grading.lms.api.connection import open_client, parse_assignment_url
from d2lmini.grading.lms.api.session import LmsError
from d2lmini.grading.lms.api.snapshot import fetch_snapshot
from d2lmini.grading.pipeline.scheduler import GradingScheduler
from tests.support.classes import CourseFixture, make_lesson, make_submission, make_zip
from tests.support.moodle_site import open_moodle
from tests.support.moodle_stand_in import NAMES, STUDENTS, MoodleStandIn

FULL_MARKS = {"sums.ipynb": make_submission()}
THREE_POINTS = {"sums.ipynb": make_submission(scale="def scale(x):\n    return 0")}
ALL_NAMES = sorted(NAMES[username] for username in STUDENTS)


@pytest.fixture(scope="module")
def site():
    with open_moodle() as site:
        yield site


@pytest.fixture(autouse=True)
def set_token(site, monkeypatch):
    monkeypatch.setenv("D2LMINI_LMS_TOKEN", site.get_token())


@pytest.fixture
def course(tmp_path):
    return CourseFixture(tmp_path)


@pytest.fixture
def import_inputs(course, monkeypatch):
    """Return a function that runs `grade` with no kernel, and returns the records by student."""
    monkeypatch.setattr(GradingScheduler, "grade_submissions", lambda *arguments: ())
    monkeypatch.setattr("d2lmini.grading.pipeline.run.validate_tests", lambda *arguments: [])

    def import_inputs(*arguments):
        assert main(course.build_arguments("--trust-submissions", inputs=arguments)) in (0, 1)
        return course.read_grades()

    return import_inputs


def add_hours(hours):
    """Return a whole minute about `hours` from now."""
    return (datetime.now(UTC) + timedelta(hours=hours)).replace(second=0, microsecond=0)


def write_file(path, content):
    path.write_bytes(content)
    return path


def read_attempt_times(course):
    """Return the time of each stored attempt, by student."""
    rows = course.execute_sql("select student, candidates from d2lmini_submission where handed_in")
    return {student: [each["time"] for each in json.loads(text)] for student, text in rows}


@pytest.mark.slow
def test_week_with_deadlines_a_draft_and_a_resubmission(site, course, capsys):
    url = site.create_assignment("Sums & more", due=add_hours(-30))
    token_probe = "import os\nprint('leak', os.environ.get('D2LMINI_LMS_TOKEN'))\n"
    probing = make_submission(double=token_probe + "def double(x):\n    return 2 * x")
    site.submit(url, "ada", {"sums.ipynb": probing})
    site.submit(url, "bob", {"work.zip": make_zip(THREE_POINTS)})
    site.submit(url, "cy", FULL_MARKS, is_draft=True)
    site.submit(url, "dee", FULL_MARKS)
    site.grant_extension(url, "ada", add_hours(5))
    site.add_override(url, "bob", add_hours(-5))
    site.reopen(url, "dee")

    options = "--late-penalty", "10", "--trust-submissions", "--verbose", "--jobs", "1"
    grades = course.grade(*options, inputs=[url + "&action=grading"])
    assert {name: (row["score"], row["status"]) for name, row in grades.items()} == {
        "Ada King": ("7", "graded"),
        "Bob Núñez": ("2.3", "graded"),
        "Cy Roy": ("", "missing"),
        "Dee Fox": ("5.6", "graded"),
        "Eve Wu": ("", "missing"),
    }
    assert "draft" in grades["Cy Roy"]["note"]
    output = "".join(capsys.readouterr())
    assert "Sums & more in the LMS: students 5, drafts 1, files downloaded just now 3." in output
    stored = b"".join(path.read_bytes() for path in course.root.rglob("*") if path.is_file())
    assert b"leak None" in stored
    assert site.get_token().encode() not in stored + output.encode()

    site.submit(url, "dee", THREE_POINTS, is_draft=True)
    site.submit(url, "bob", FULL_MARKS)
    site.add_override(url, "dee", None)
    grades = course.grade("--trust-submissions", inputs=[url])
    assert [grades[name]["score"] for name in ALL_NAMES] == ["7", "6.3", "", "7", ""]
    assert "The earlier attempt counts" in grades["Dee Fox"]["note"]
    assert "downloaded just now 1." in capsys.readouterr().out


@pytest.mark.slow
def test_drafts_stay_out_of_the_class(site, course):
    url = site.create_assignment()
    site.submit(url, "cy", THREE_POINTS, is_draft=True)
    assert {row["status"] for row in course.grade(inputs=[url]).values()} == {"missing"}
    assert course.grade("--drafts", inputs=[url])["Cy Roy"]["status"] == "missing"
    course.root /= "drafts"
    row = course.read_grades()["Cy Roy"]
    assert (row["score"], row["status"]) == ("3", "needs_review")
    assert read_lms_links(course.root) == {}


def test_team_members_share_the_attempt(site, course, import_inputs):
    url = site.create_assignment(teamsubmission=1)
    site.submit(url, "ada", FULL_MARKS)
    site.submit(url, "eve", THREE_POINTS)  # in the default group
    assert "Red" in import_inputs(write_file(course.directory / "a.zip", site.download_zip(url)))
    assert sorted(import_inputs(url)) == ALL_NAMES
    times = read_attempt_times(course)
    assert times.keys() == {"Ada King", "Cy Roy", "Eve Wu"}
    assert times["Ada King"] == times["Cy Roy"] and len(times["Ada King"]) == 1
    assert sorted(import_inputs(course.directory / "a.zip")) == ALL_NAMES
    assert read_attempt_times(course) == times


@pytest.mark.parametrize("has_worksheet", [False, True])
@pytest.mark.parametrize("starts_with_url", [False, True])
def test_zip_and_url_give_the_same_students_and_attempts(
    site, course, import_inputs, has_worksheet, starts_with_url
):
    url = site.create_assignment()
    site.submit(url, "ada", FULL_MARKS)
    site.submit(url, "bob", THREE_POINTS)
    if starts_with_url:  # Moodle has no participant numbers yet
        import_inputs(url)
    download = [write_file(course.directory / "a.zip", site.download_zip(url))]
    if has_worksheet:
        worksheet = write_file(course.directory / "a.csv", site.download_worksheet(url))
        download += ["--roster", worksheet]
    import_inputs(*download)
    for inputs in ([url], download):
        grades = import_inputs(*inputs)
        assert sorted(grades) == ALL_NAMES
        times = read_attempt_times(course)
        assert times.keys() == {"Ada King", "Bob Núñez"}
        assert all(datetime.fromisoformat(time).tzinfo for (time,) in times.values())
    assert len(json.loads((course.root / "students.json").read_bytes())["matches"]) == 2


@pytest.mark.parametrize("zip_index", [0, 1])
def test_lessons_from_a_zip_and_a_url_share_their_students(site, course, import_inputs, zip_index):
    course.set_lesson(make_lesson(essay=True), "essay")
    notebooks = {"sums": make_submission(), "essay": make_submission(essay="Because.")}
    for index, (name, notebook) in enumerate(notebooks.items()):
        source = site.create_assignment()
        site.submit(source, "bob", {f"{name}.ipynb": notebook})
        if index == zip_index:
            source = write_file(course.directory / "a.zip", site.download_zip(source))
        grades = import_inputs(source)
    assert sorted(grades) == ALL_NAMES
    stored = course.execute_sql("select student, lesson from d2lmini_submission where handed_in")
    assert sorted(stored) == [("Bob Núñez", "essay"), ("Bob Núñez", "sums")]


def test_zip_with_ambiguous_names_is_rejected(course, import_inputs, monkeypatch, capsys):
    monkeypatch.setitem(NAMES, "bob", "Ada King")
    with MoodleStandIn() as site:
        monkeypatch.setenv("D2LMINI_LMS_TOKEN", site.get_token())
        url = site.create_assignment()
        site.submit(url, "ada", FULL_MARKS)
        site.submit(url, "bob", THREE_POINTS)
        student_ids = import_inputs(url).keys()
        download = write_file(course.directory / "a.zip", site.download_zip(url))
        worksheet = write_file(course.directory / "a.csv", site.download_worksheet(url))
    assert main(course.build_arguments(inputs=[download])) == 2
    assert "2 students are named Ada King" in capsys.readouterr().err
    assert import_inputs(download, "--roster", worksheet).keys() == student_ids
    assert import_inputs(download).keys() == student_ids
    assert [len(times) for times in read_attempt_times(course).values()] == [1, 1]


def test_anonymous_students_stay_anonymous_until_revealed(site, course, import_inputs):
    course.set_lesson(make_lesson(essay=True))
    url = site.create_assignment(due=add_hours(1), blindmarking=1)
    site.submit(url, "ada", {"sums.ipynb": make_submission(essay="Because.")})
    anonymous_ids = sorted(import_inputs(url))
    assert len(anonymous_ids) == 5 and all(
        each.startswith("Participant (") for each in anonymous_ids
    )
    stored = (course.root / "students.json").read_text("utf-8")
    assert not any(word in stored for word in ("Ada", "example.invalid", "user"))
    download = write_file(course.directory / "a.zip", site.download_zip(url))
    import_inputs(download)
    (student_id,) = read_attempt_times(course)
    assert sorted(import_inputs(url, "--extend", f"{student_id}=2")) == anonymous_ids

    site.reveal_identities(url)
    assert sorted(import_inputs(url)) == ALL_NAMES
    assert [path.name for path in (course.root / "submitted").iterdir()] == ["Ada King"]
    query = "select student from d2lmini_submission where extension = 2"
    assert course.execute_sql(query) == [("Ada King",)]


def test_second_url_for_a_lesson_needs_the_lesson_option(site, course, import_inputs, capsys):
    first, second = site.create_assignment(), site.create_assignment()
    import_inputs(first)
    assert main(course.build_arguments(inputs=[second])) == 2
    assert f"reads from {first}" in capsys.readouterr().err
    import_inputs(second, "--lesson", "sums")
    assert read_lms_links(course.root)["sums"].url == second


def test_only_changed_files_within_the_limit_are_downloaded(site, tmp_path, monkeypatch):
    url = site.create_assignment()
    # The second file is what Moodle would send for an error.
    files = {"größe #1?.txt": b"1", "error.json": b'{"errorcode": "x"}', "large.bin": bytes(101)}
    site.submit(url, "ada", files)
    monkeypatch.setattr(archive_reader, "MAX_FILE_SIZE", 100)
    for expected_count in (2, 0):
        snapshot = fetch_snapshot(parse_assignment_url(url), tmp_path, include_drafts=False)
        assert snapshot.downloaded_count == expected_count
    error_json, text, large = snapshot.download.attempts[0].files
    assert (error_json.read(), text.read()) == (files["error.json"], b"1")
    assert "larger than the limit" in large.error_message
    site.submit(url, "ada", {"other.txt": b"2"})
    fetch_snapshot(parse_assignment_url(url), tmp_path, include_drafts=False)
    assert [path.read_bytes() for path in tmp_path.glob("*/*")] == [b"2"]


def test_settings_are_read(site):
    due = add_hours(3)
    url = site.create_assignment(due=due, grade=25, gradepenalty=1, markingworkflow=1)
    with open_client(parse_assignment_url(url)) as client:
        assignment = client.read_assignment()
    assert (assignment.max_points, assignment.due, assignment.zone) == (25, due, "America/New_York")
    assert assignment.applies_late_penalty and assignment.accepts_feedback_files
    assert "Released" in assignment.release_steps[0]


def test_errors_name_their_cause_and_create_no_class(site, course, monkeypatch, capsys):
    def read_error(url, token):
        monkeypatch.setenv("D2LMINI_LMS_TOKEN", token)
        assert main(course.build_arguments(inputs=[url])) == 2
        error = capsys.readouterr().err
        assert token not in error and not course.root.exists()
        return error

    url, token = site.create_assignment(), site.get_token()
    assert "invalid for 127.0.0.1" in read_error(url, "0" * 32)
    assert "may not grade" in read_error(url, site.get_token("ada"))
    assert "no assignment at" in read_error(url + "000000", token)


def test_status_filter_hides_no_override_and_is_restored(site, tmp_path):
    url, due = site.create_assignment(due=add_hours(1)), add_hours(5)
    site.add_override(url, "ada", due)
    site.set_status_filter(url, "submitted")
    try:
        snapshot = fetch_snapshot(parse_assignment_url(url), tmp_path, include_drafts=False)
        assert snapshot.due_dates == {f"user{site.get_user_id('ada')}": due}
        assert site.get_status_filter() == "submitted"
    finally:
        site.set_status_filter(url, "")


def test_error_in_place_of_a_file_is_not_stored_as_the_file(site):
    url = site.create_assignment()
    site.submit(url, "ada", FULL_MARKS)
    with open_client(parse_assignment_url(url)) as client:
        ((file,),) = (each.files for each in client.list_attempts(client.list_participants()))
        with pytest.raises(LmsError, match="filenotfound"):
            client.download_file(replace(file, url=file.url + "x"))
        with pytest.raises(LmsError, match="more than the expected"):
            client.download_file(replace(file, size=file.size - 1))
        client.session.token = "0" * 32
        with pytest.raises(LmsError, match="token is invalid"):
            client.download_file(file)
    response = requests.post(file.url, {"token": "0" * 32})
    assert response.status_code == 200 and "error" in response.json()


def test_submission_rows_are_as_the_client_expects(site):
    """The stand-in must have the irregularities that the client exists to handle."""
    url = site.create_assignment(teamsubmission=1, blindmarking=1)
    site.submit(url, "ada", FULL_MARKS)
    site.submit(url, "bob", FULL_MARKS)
    site.reopen(url, "bob")
    with open_client(parse_assignment_url(url)) as client:
        result = client.call("mod_assign_get_submissions", assignmentids=[client.settings["id"]])
        rows = {(r["userid"], r["groupid"]): r for r in result["assignments"][0]["submissions"]}
        file_counts = {
            key: len(r["plugins"][0]["fileareas"][0]["files"]) for key, r in rows.items()
        }
        assert (file_counts[0, 1], file_counts[site.get_user_id("ada"), 0]) == (1, 0)
        assert (rows[0, 2]["status"], file_counts[0, 2]) == ("reopened", 0)
        assert client.call("mod_assign_get_submissions", assignmentids=[10**6])["assignments"] == []
        attempts = client.list_attempts(client.list_participants())
    assert [(len(each.participant_keys), len(each.files)) for each in attempts] == [(2, 1), (2, 1)]
