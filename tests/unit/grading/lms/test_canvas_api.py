"""Canvas's client and grade writer, against the stand-in."""

import logging
from dataclasses import replace
from datetime import timedelta

import pytest

from d2lmini.common.errors import UserError
from d2lmini.grading.lms.api import canvas as canvas_api
from d2lmini.grading.lms.api.connection import open_client, parse_assignment_url
from d2lmini.grading.lms.api.grades import GradeUpdate, GradeWithheldError
from d2lmini.grading.lms.api.session import LmsError
from d2lmini.grading.models.lms_token import TOKEN_VARIABLE
from tests.support.canvas import DUE, GROUP_CATEGORY_ID, CanvasStandIn

THROTTLED = 403, b"403 Forbidden (Rate Limit Exceeded)\n", {}
UPDATE = GradeUpdate(
    score="7",
    comment_lines=["Score: 7 of 10 points.", "Comment: a<b & <script>"],
    files={"sums_feedback_1.html": b"page"},
    has_late_penalty=False,
    previous_scores=[],
    previous_comment_lines=[],
    own_files=[("sums_feedback_1.html", 4), ("sums_feedback_2.html", 4)],
    previous_revision="",
)


@pytest.fixture
def canvas(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, CanvasStandIn.token)
    monkeypatch.setattr(canvas_api, "RATE_LIMIT_DELAYS", (0, 0))
    with CanvasStandIn() as canvas:
        canvas.add_student("ada", team="Red")
        canvas.add_student("bob", team="Red", section="B")
        yield canvas


@pytest.fixture
def client(canvas):
    with open_client(
        parse_assignment_url(f"{canvas.url}/submissions/5?module_item_id=3")
    ) as client:
        yield client


def list_participants(client):
    return {each.ids["username"]: each for each in client.list_participants()}


def test_participants_and_due_dates_span_pages(canvas, client):
    for username in ("cy", "dee", "eve"):
        canvas.add_student(username)
    canvas.add_student("unassigned", is_assigned=False)
    canvas.overrides = {"B": DUE - timedelta(days=1), "cy": DUE + timedelta(days=2), "dee": None}
    canvas.students["eve"] |= {"excused": True, "late_policy_status": "extended"}
    participants = list_participants(client)
    assert list(participants) == ["ada", "bob", "cy", "dee", "eve"]
    assert [name for name, each in participants.items() if each.is_excused] == ["eve"]
    dates = client.read_due_dates(list(participants.values()))
    assert {name: dates[p.key] for name, p in participants.items() if p.key in dates} == {
        "bob": DUE - timedelta(days=1),
        "cy": DUE + timedelta(days=2),
        "dee": None,
        "eve": None,
    }


def test_attempt_does_not_follow_a_student_to_another_team(canvas, client):
    canvas.settings["group_category_id"] = GROUP_CATEGORY_ID
    canvas.add_student("cy", team="Blue")
    canvas.submit("ada", {"red.ipynb": b"1"})
    canvas.students["bob"]["team"] = "Blue"
    canvas.add_student("dee", team="Red")
    participants = list_participants(client)
    attempts = client.list_attempts(list(participants.values()))
    expected = [[participants[name].key for name in team] for team in (["ada", "dee"], ["bob"])]
    assert [list(attempt.participant_keys) for attempt in attempts] == expected


def test_token_reaches_neither_the_file_storage_nor_a_log(canvas, client, caplog):
    caplog.set_level(logging.DEBUG)
    canvas.submit("ada", {"a.ipynb": b"work"})
    ada = list_participants(client)["ada"]
    assert client.download_file(client.list_attempts([ada])[0].files[0]) == b"work"
    client.create_grade_writer().write_grade(ada, UPDATE)
    assert [request.command for request in canvas.storage_requests] == ["GET", "POST"]
    sent = [f"{each.path} {each.headers} {each.body}" for each in canvas.storage_requests]
    assert not any(canvas.token[-5:] in text for text in (*sent, caplog.text))
    assert "a&lt;b &amp; &lt;script&gt;" in canvas.get_comment("ada")
    assert canvas.students["ada"]["comments"][0]["attempt"] == 1


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (THROTTLED, "limits the rate"),
        ((401, {"errors": []}, {"WWW-Authenticate": "Bearer"}), "has expired"),
        ((401, {"status": "unauthorized"}, {}), "must be a teacher"),
        ((404, {}, {}), "no such course or assignment"),
        ((200, b"<html>Log in</html>", {}), "does not answer in JSON"),
        ((503, b"", {}), "server error"),
    ],
)
def test_error_names_its_cause(canvas, client, response, cause):
    canvas.before_request = lambda request: response
    with pytest.raises(LmsError, match=cause):
        client.read_assignment()


def test_next_page_on_another_host_is_not_requested(canvas, client):
    headers = {"Link": f'<{canvas.storage_url}/api/v1/next>; rel="next"'}
    canvas.before_request = lambda request: (200, [], headers)
    with pytest.raises(LmsError, match="next page on another site"):
        client.list_participants()
    assert not canvas.storage_requests


def test_throttled_write_is_repeated_without_a_duplicate(canvas, client):
    canvas.before_request = lambda request: THROTTLED if len(canvas.requests) % 2 else None
    ada = list_participants(client)["ada"]
    client.create_grade_writer().write_grade(ada, UPDATE)
    assert canvas.list_feedback_files("ada") == [*UPDATE.files.items()]


def test_regrade_keeps_an_edited_comment_and_a_students_reply(canvas, client):
    ada, writer = list_participants(client)["ada"], client.create_grade_writer()
    writer.write_grade(ada, UPDATE)
    canvas.students["ada"]["comments"][0] |= {"text": "Reworded", "edited_at": "2027-03-02"}
    canvas.add_feedback("ada", UPDATE.comment_lines[0], UPDATE.files, int(ada.user_id))
    writer.write_grade(ada, replace(UPDATE, files={"sums_feedback_2.html": b"next"}))
    assert [content for _, content in canvas.list_feedback_files("ada")] == [b"page"] * 2 + [
        b"next"
    ]


@pytest.mark.parametrize(
    ("username", "fields", "cause"),
    [
        ("ada", {"excused": True}, "is excused"),
        ("bob", {"entered_score": 3, "grader_id": 1}, "teammate who has 3"),
        ("ada", {"attempts": [(DUE, [], None)]}, "submitted again"),
    ],
)
def test_change_after_the_listing_stops_the_write(canvas, client, username, fields, cause):
    canvas.settings["group_category_id"] = GROUP_CATEGORY_ID
    ada = list_participants(client)["ada"]
    canvas.students[username] |= fields
    with pytest.raises(GradeWithheldError, match=cause):
        client.create_grade_writer().write_grade(ada, UPDATE)
    assert not any(request.command == "PUT" for request in canvas.requests)


def test_score_from_the_missing_policy_is_replaced(canvas, client):
    canvas.students["ada"]["entered_score"] = 0
    ada = list_participants(client)["ada"]
    assert client.create_grade_writer().write_grade(ada, UPDATE).score == 7


def test_moderated_grading_is_refused(canvas, client):
    canvas.settings["moderated_grading"] = True
    with pytest.raises(UserError, match="moderated grading"):
        client.create_grade_writer()
