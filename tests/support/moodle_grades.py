"""The grading functions of the Moodle stand-in, and a teacher's and students' use of them."""

import itertools
import json
import re
import time
from email.parser import BytesParser
from email.policy import HTTP

import requests

from tests.support.moodle_stand_in import USER_IDS, MoodleStandIn, WebServiceError, get_username

COMMENT_FIELD = "plugindata[assignfeedbackcomments_editor][text]"
FILES_FIELD = "plugindata[files_filemanager]"
PENALTY_FRACTION = 0.1  # of the maximum, for any lateness


class GradingMoodleStandIn(MoodleStandIn):
    def __init__(self):
        super().__init__()
        self.records = {}  # by assignment id, username and attempt number
        self.workflow_states = {}  # by assignment id and username
        self.locked = set()  # of the same keys
        self.collision_count = 0  # of the next writes, which fail in the database
        self.drafts, self.clock = {}, itertools.count(int(time.time()))

    def create_assignment(self, name="Homework", due=None, **settings):
        defaults = {"attemptreopenmethod": "manual", "maxattempts": -1}
        return super().create_assignment(name, due, **defaults | settings)

    def handle_request(self, request):
        if request.path != "/webservice/upload.php":
            return super().handle_request(request)
        header = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        parts = list(BytesParser(policy=HTTP).parsebytes(header + request.body).iter_parts())
        form = {p.get_param("name", header="Content-Disposition"): p.get_payload() for p in parts}
        draft_id = int(form.get("itemid", 0)) or next(self.ids)
        files = {p.get_filename(): p.get_payload(decode=True) for p in parts if p.get_filename()}
        self.drafts.setdefault(draft_id, {}).update(files)
        return 200, {}, json.dumps([{"itemid": draft_id} for _ in files]).encode()

    def _find_record(self, assignment, username):
        attempts, _ = assignment.get_attempts(username)
        return self.records.get((assignment.settings["id"], username, max(len(attempts) - 1, 0)))

    def mod_assign_save_grade(self, form):
        if self.collision_count:
            self.collision_count -= 1
            raise WebServiceError("dmlwriteexception")
        assignment, username = self.require_assignment(form), get_username(form)
        settings, (attempts, owner) = assignment.settings, assignment.get_attempts(username)
        record = self._find_record(assignment, username) or {
            "id": next(self.ids),
            "userid": USER_IDS[username],
            "grade": "-1.00000",
            "timecreated": next(self.clock),
            "files": [],
        }
        self.records[settings["id"], username, max(len(attempts) - 1, 0)] = record
        record |= {"grader": USER_IDS["teacher"], "timemodified": next(self.clock)}
        if (settings["id"], username) not in self.locked:
            record["grade"] = f"{float(form['grade']):.5f}"
            self.workflow_states[settings["id"], username] = form["workflowstate"]
        record["comment"] = form.get(COMMENT_FIELD, "")  # a missing field deletes the comment
        if FILES_FIELD in form:
            directory = f"assignfeedback_file/feedback_files/{record['id']}"
            record["files"] = self.store_files(directory, self.drafts[int(form[FILES_FIELD])])
        if settings["attemptreopenmethod"] == "automatic":
            self._add_attempt(assignment, owner, "reopened")

    def mod_assign_get_grades(self, form):
        def list_rows(assignment):
            usernames = [name for name in USER_IDS if (USER_IDS[name], 0) in assignment.submissions]
            records = (self._find_record(assignment, username) for username in usernames)
            return [_format_record(record) for record in records if record]

        return self.list_assignment_rows(form, "grades", list_rows)

    def mod_assign_get_user_flags(self, form):
        def list_rows(assignment):
            return [
                {
                    "userid": user_id,
                    "extensionduedate": assignment.extensions.get(name, 0),
                    "workflowstate": self.workflow_states.get((assignment.settings["id"], name)),
                }
                for name, user_id in USER_IDS.items()
            ]

        return self.list_assignment_rows(form, "userflags", list_rows)

    def mod_assign_get_submission_status(self, form):
        assignment = self.assignments[int(form["assignid"])]
        username = get_username(form) if "userid" in form else self.caller
        settings, (attempts, _) = assignment.settings, assignment.get_attempts(username)
        state = self.workflow_states.get((settings["id"], username)) or "notmarked"
        status = {"lastattempt": {"gradingstatus": state}, "previousattempts": []}
        for row in assignment.submissions.get((USER_IDS[username], 0), [])[-1:]:
            status["lastattempt"]["submission"] = row
        if attempts and settings["teamsubmission"]:
            status["lastattempt"]["teamsubmission"] = attempts[-1]
        record = self._find_record(assignment, username)
        if record and (state == "released" or not settings["markingworkflow"]):
            score = float(record["grade"])
            if settings["gradepenalty"] and attempts[-1]["timemodified"] > settings["duedate"]:
                score -= PENALTY_FRACTION * settings["grade"]
            status["feedback"] = {"grade": _format_record(record), "plugins": _list_plugins(record)}
            if score >= 0 and not assignment.is_anonymous:
                status["feedback"]["gradefordisplay"] = f"{score:.2f}&nbsp;/&nbsp;10.00"
        for row in reversed(attempts[:-1]):
            attempt = {"submission": row}
            if record := self.records.get((settings["id"], username, row["attemptnumber"])):
                attempt |= {"grade": _format_record(record)}
                attempt |= {"feedbackplugins": _list_plugins(record)}
            status["previousattempts"].append(attempt)
        return status

    def gradereport_user_get_grade_items(self, form):
        users = [
            {"userid": USER_IDS[name], "gradeitems": [{"cmid": 100 + key, "gradeislocked": True}]}
            for key, name in self.locked
        ]
        return {"usergrades": users}


def _format_record(record):
    return {key: value for key, value in record.items() if key not in ("comment", "files")}


def _list_plugins(record):
    return [
        {"type": "comments", "editorfields": [{"text": record["comment"], "format": 1}]},
        {"type": "file", "fileareas": [{"files": record["files"]}]},
    ]


class MoodleAssignment:
    """An assignment on a real Moodle or a stand-in, with the methods of `CanvasStandIn`."""

    def __init__(self, site, **settings):
        self.site, self.token = site, site.get_token()
        self.url = site.create_assignment(**settings)
        self.id = site.get_assignment_id(self.url)

    def submit(self, username, files):
        self.site.submit(self.url, username, files)

    def set_score(self, username, score):
        self.save_grade(username, score, self.get_comment(username))

    def add_feedback(self, username, text, files):
        """Give a comment and `files` to a student who has no grade."""
        uploads = {f"file{index}": file for index, file in enumerate(files.items())}
        area = self._post("/webservice/upload.php", {"token": self.token}, files=uploads).json()
        self.save_grade(username, -1, text, **{FILES_FIELD: area[0]["itemid"]})

    def save_grade(self, username, score, comment, workflowstate="", **form):
        form |= {COMMENT_FIELD: comment, "plugindata[assignfeedbackcomments_editor][format]": 1}
        form |= {"assignmentid": self.id, "userid": self.site.get_user_id(username)}
        form |= {"grade": score, "attemptnumber": -1, "addattempt": 0, "applytoall": 0}
        assert self._call("mod_assign_save_grade", workflowstate=workflowstate, **form) is None

    def read_status(self, username):
        """Return the page that the student sees."""
        return self._call("mod_assign_get_submission_status", username, assignid=self.id)

    def get_score(self, username):
        text = self.read_status(username).get("feedback", {}).get("gradefordisplay") or ""
        return float(match[1]) if (match := re.search(r"([\d.]+)&nbsp;/", text)) else None

    def get_comment(self, username):
        plugins = self.read_status(username).get("feedback", {}).get("plugins", [])
        return "".join(f["text"] for plugin in plugins for f in plugin.get("editorfields", []))

    def list_feedback_files(self, username):
        plugins = self.read_status(username).get("feedback", {}).get("plugins", [])
        form = {"token": self.site.get_token(username)}
        return [
            (
                file["filename"],
                self._post(file["fileurl"].removeprefix(self.site.url), form).content,
            )
            for plugin in plugins
            for area in plugin.get("fileareas", [])
            for file in area["files"]
        ]

    def _call(self, function, username="teacher", **form):
        form |= {"wstoken": self.site.get_token(username), "wsfunction": function}
        return self._post("/webservice/rest/server.php?moodlewsrestformat=json", form).json()

    def _post(self, path, form, **options):
        return requests.post(self.site.url + path, form, **options)
