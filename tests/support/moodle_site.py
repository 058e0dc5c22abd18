"""Act as the teacher and the students of a real Moodle on loopback, through its forms and API.

`D2LMINI_TEST_MOODLE_PORT` selects it. Its first course of `teacher` must have the users, zone and
groups of `moodle_stand_in`, each with the password in `D2LMINI_TEST_MOODLE_PASSWORD`.
"""

import os
import re
from contextlib import contextmanager
from functools import cache
from urllib.parse import urljoin

import requests
from bs4 import BeautifulSoup

from tests.support.classes import to_bytes
from tests.support.moodle_stand_in import TEACHER_ZONE, MoodleStandIn


@contextmanager
def open_moodle(stand_in_type=MoodleStandIn):
    """Yield the real Moodle if the environment has its port, and otherwise a stand-in."""
    port = os.environ.get("D2LMINI_TEST_MOODLE_PORT")
    with RealMoodle(int(port)) if port else stand_in_type() as site:
        yield site


class RealMoodle(requests.Session):
    """It has the driver methods of `MoodleStandIn`. An assignment is given by its URL."""

    def __init__(self, port):
        super().__init__()
        self.trust_env, self.url = False, f"http://127.0.0.1:{port}"
        self.password = os.environ["D2LMINI_TEST_MOODLE_PASSWORD"]
        self.get_token, self.get_user_id = cache(self.get_token), cache(self.get_user_id)
        self._submit_form("/login/index.php", username="teacher", password=self.password)
        courses = self.call("core_enrol_get_users_courses", userid=self.get_user_id("teacher"))
        self.course_id = min(course["id"] for course in courses)

    def get_token(self, username="teacher"):
        form = {"username": username, "password": self.password, "service": "moodle_mobile_app"}
        return self.post(f"{self.url}/login/token.php", form).json()["token"]

    def get_user_id(self, username):
        return self.call("core_webservice_get_site_info", username)["userid"]

    def get_assignment_id(self, url):
        return self.call("core_course_get_course_module", cmid=url.split("=")[1])["cm"]["instance"]

    def call(self, function, username="teacher", **form):
        form |= {"wstoken": self.get_token(username), "wsfunction": function}
        url = f"{self.url}/webservice/rest/server.php?moodlewsrestformat=json"
        result = self.post(url, form).json()
        assert not (isinstance(result, dict) and "exception" in result), result
        return result

    def create_assignment(self, name="Homework", due=None, **settings):
        fields = {
            "name": name,
            "grade[modgrade_point]": settings.pop("grade", 10),
            "submissiondrafts": 1,
            "maxattempts": -1,
            "attemptreopenmethod": "manual",
            **{f"assignfeedback_{each}_enabled": 1 for each in ("comments", "file", "offline")},
            "allowsubmissionsfromdate[enabled]": None,
            "gradingduedate[enabled]": None,
            "submitbutton": 1,
        }
        path = f"/course/modedit.php?add=assign&course={self.course_id}&section=0"
        url = self._submit_form(path, **fields | _format_due(due) | settings).url
        return re.match(r".*/mod/assign/view.php\?id=\d+", url)[0]

    def submit(self, url, username, files, is_draft=False):
        """Replace the files of the latest attempt, reverting it to a draft if it was submitted."""
        assignment_id, token = self.get_assignment_id(url), self.get_token(username)
        status = self.call("mod_assign_get_submission_status", username, assignid=assignment_id)
        if not status["lastattempt"]["canedit"]:
            user_ids = {"userids[0]": self.get_user_id(username)}
            self.call(
                "mod_assign_revert_submissions_to_draft", assignmentid=assignment_id, **user_ids
            )
        uploads = {
            f"file{index}": (name, to_bytes(content))
            for index, (name, content) in enumerate(files.items())
        }
        area = self.post(f"{self.url}/webservice/upload.php", {"token": token}, files=uploads)
        form = {"plugindata[files_filemanager]": area.json()[0]["itemid"]}
        function, form["assignmentid"] = "mod_assign_save_submission", assignment_id
        assert not self.call(function, username, **form)
        if not is_draft:
            form = {"assignmentid": assignment_id, "acceptsubmissionstatement": 1}
            assert not self.call("mod_assign_submit_for_grading", username, **form)

    def reopen(self, url, username):
        self.call(
            "mod_assign_save_grade",
            assignmentid=self.get_assignment_id(url),
            userid=self.get_user_id(username),
            **{"grade": -1, "attemptnumber": -1, "addattempt": 1},
            **{"workflowstate": "", "applytoall": 1},
        )

    def grant_extension(self, url, username, due):
        form = {"userids[0]": self.get_user_id(username), "dates[0]": int(due.timestamp())}
        assignment_id = self.get_assignment_id(url)
        assert not self.call("mod_assign_save_user_extensions", assignmentid=assignment_id, **form)

    def add_override(self, url, username, due):
        path = f"/mod/assign/overrideedit.php?action=adduser&cmid={url.split('=')[1]}"
        self._submit_form(
            path, userid=self.get_user_id(username), submitbutton=1, **_format_due(due)
        )

    def reveal_identities(self, url):
        self.call("mod_assign_reveal_identities", assignmentid=self.get_assignment_id(url))

    def set_status_filter(self, url, status):
        self.get(url, params={"action": "grading", "status": status})

    def get_status_filter(self):
        result = self.call("core_user_get_user_preferences", name="assign_filter")
        return result["preferences"][0]["value"]

    def download_zip(self, url):
        return self.get(url, params={"action": "downloadall"}).content

    def download_worksheet(self, url):
        query = "action=viewpluginpage&pluginsubtype=assignfeedback&plugin=offline"
        return self.get(f"{url}&{query}&pluginaction=downloadgrades").content

    def _submit_form(self, path, **changes):
        """Submit the form at `path` with its default values. A change of None omits a field."""
        page = BeautifulSoup(self.get(self.url + path).text, "html.parser")
        form, fields = page.select_one("form.mform, form#login"), {}
        for field in form.select("input[name], textarea[name]"):
            is_unchecked = field.get("type") in ("checkbox", "radio") and not field.has_attr(
                "checked"
            )
            if not is_unchecked and field.get("type") != "submit":
                fields[field["name"]] = field.get("value", "")
        for field in form.select("select[name]:not([multiple])"):
            if option := field.select_one("[selected]") or field.select_one("option"):
                fields[field["name"]] = option["value"]
        response = self.post(urljoin(self.url + path, form["action"]), fields | changes)
        assert path.split("?")[0] not in response.url, f"Moodle rejected the form at {path}."
        return response


def _format_due(due):
    if due is None:
        return {"duedate[enabled]": None}
    local_due, units = due.astimezone(TEACHER_ZONE), ("year", "month", "day", "hour", "minute")
    return {"duedate[enabled]": 1} | {f"duedate[{u}]": getattr(local_due, u) for u in units}
