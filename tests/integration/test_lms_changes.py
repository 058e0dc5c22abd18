"""Changes in the LMS between two runs of `grade URL`, made in the state of a stand-in."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from d2lmini.cli.main import main
from tests.support import moodle_stand_in
from tests.support.canvas import CanvasStandIn
from tests.support.classes import CourseFixture, make_submission, make_zip

DUE = datetime(2020, 3, 1, 12, tzinfo=UTC)

pytestmark = pytest.mark.slow


@pytest.fixture
def site(monkeypatch):
    with moodle_stand_in.MoodleStandIn() as site:
        monkeypatch.setenv("D2LMINI_LMS_TOKEN", site.get_token())
        yield site


def submit_at(site, url, username, time, **answers):
    site.submit(url, username, {"sums.ipynb": make_submission(**answers)})
    site.get_assignment(url).get_attempts(username)[0][-1]["timemodified"] = int(time.timestamp())


def test_due_date_names_and_teams_follow_the_lms(site, tmp_path, monkeypatch):
    course, url = CourseFixture(tmp_path), site.create_assignment(due=DUE, teamsubmission=1)
    settings = site.get_assignment(url).settings
    monkeypatch.setitem(moodle_stand_in.NAMES, "bob", "Ada King")
    submit_at(site, url, "ada", DUE + timedelta(hours=1))
    submit_at(site, url, "bob", DUE, double="def double(x):\n    return 0")

    def grade(*options):
        assert main(course.build_arguments(*options, inputs=[url])) == 0
        links = json.loads((course.root / "students.json").read_bytes())["lms_links"]
        rows, keys = course.read_grades(), links["sums"]["participants"]
        assert rows.keys() == keys.keys() and len(rows) == 5
        by_key = {key: rows[student_id] for student_id, key in keys.items()}
        return [by_key[f"user{site.get_user_id(name)}"] for name in ("ada", "bob", "cy")]

    ada, bob, _ = grade("--late-penalty", "10")
    assert (ada["score"], bob["score"]) == ("6.3", "6")

    settings["duedate"] -= 3600
    monkeypatch.setitem(moodle_stand_in.NAMES, "ada", "Augusta Lovelace")
    monkeypatch.setitem(moodle_stand_in.GROUPS, "cy", (2, "Blue"))
    renamed, bob, cy = grade()
    assert (renamed["student"], renamed["name"]) == (ada["student"], "Augusta Lovelace")
    assert (bob["score"], bob["status"]) == ("5.3", "graded")
    assert cy["status"] == "needs_review" and "changed teams" in cy["note"]

    settings["duedate"] = 0
    assert [row["score"] for row in grade()[:2]] == ["7", "6"]
    grade("--due", "2020-02-29 12:00 UTC")
    assert [row["score"] for row in grade()[:2]] == ["5.6", "5.3"]


@pytest.mark.parametrize("is_anonymous", [False, True])
def test_canvas_url_joins_its_zip_and_follows_excusals(tmp_path, monkeypatch, is_anonymous):
    course, notebook = CourseFixture(tmp_path), make_submission()
    with CanvasStandIn() as canvas:
        monkeypatch.setenv("D2LMINI_LMS_TOKEN", canvas.token)
        canvas.add_student("ada")
        canvas.add_student("bob")
        canvas.submit("ada", {"sums.ipynb": notebook})
        ada, bob = (str(canvas.students[name]["user_id"]) for name in ("ada", "bob"))
        prefix = "anon_x7Kp2" if is_anonymous else f"kingada_{ada}"
        download = tmp_path / "submissions.zip"
        download.write_bytes(make_zip({f"{prefix}_{max(canvas.files)}_sums.ipynb": notebook}))
        (student_id,) = course.grade(inputs=[download])
        course.mark(student_id, "double-test", 0)
        for is_excused, status in ((True, "excused"), (False, "missing")):
            canvas.students["bob"]["excused"] = is_excused
            rows = course.grade(inputs=[canvas.url])
            results = {key: (row["score"], row["status"]) for key, row in rows.items()}
            assert results == {ada: ("6", "graded"), bob: ("", status)}
    query = "select json_array_length(candidates) from d2lmini_submission where handed_in"
    assert course.execute_sql(query) == [(1,)]
