"""A stand-in for the web services of Moodle 5.1, with one course.

`tests/integration/test_moodle.py` passes on both this and a real Moodle: see `moodle_site`. A
subclass adds a web service function as a method of that name, and a script in `handle_request`.
"""

import csv
import html
import io
import itertools
import json
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit
from zoneinfo import ZoneInfo

from tests.support.classes import make_zip, to_bytes

NAMES = {
    "teacher": "Tess Teacher",
    "ada": "Ada King",
    "bob": "Bob Núñez",
    "cy": "Cy Roy",
    "dee": "Dee Fox",
    "eve": "Eve Wu",
}
USER_IDS = {username: number for number, username in enumerate(NAMES, 3)}
STUDENTS = list(NAMES)[1:]
GROUPS = {"ada": (1, "Red"), "cy": (1, "Red"), "bob": (2, "Blue"), "dee": (2, "Blue")}
TEACHER_ZONE = ZoneInfo("America/New_York")
DEFAULT_SETTINGS = {"course": 2, "grade": 10} | dict.fromkeys(
    ["teamsubmission", "blindmarking", "revealidentities", "markingworkflow", "gradepenalty"], 0
)


class LoopbackServer:
    """An HTTP server for the duration of a `with` block. Subclasses implement `handle_request`."""

    def __enter__(self):
        owner, self.requests, lock = self, [], threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with lock:
                    owner.requests.append(self)
                    status, headers, content = owner.handle_request(self)
                self.send_response(status)
                for name, value in ({"Content-Length": len(content)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server.request_queue_size = 64
        self.server.server_bind()
        self.server.server_activate()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def handle_request(self, request):
        """Return the status, the headers and the body of the response."""
        raise NotImplementedError


class WebServiceError(Exception):
    """Its argument is Moodle's error code."""


@dataclass
class Assignment:
    settings: dict
    # by (user id, group id), one row for each attempt
    submissions: dict = field(default_factory=dict)
    # each by username
    participant_numbers: dict = field(default_factory=dict)
    extensions: dict = field(default_factory=dict)
    overrides: dict = field(default_factory=dict)

    @property
    def is_anonymous(self):
        return self.settings["blindmarking"] and not self.settings["revealidentities"]

    def get_attempts(self, username):
        owner = USER_IDS[username], 0
        if self.settings["teamsubmission"]:
            owner = 0, GROUPS.get(username, (0,))[0]
        return self.submissions.get(owner, []), owner


class MoodleStandIn(LoopbackServer):
    def __init__(self):
        self.assignments, self.files = {}, {}  # by id; by the path of the URL
        self.status_filter, self.ids = "", itertools.count(1)
        self.clock = itertools.count(int(time.time()))  # no two events share a second

    # The driver methods, which `RealMoodle` has too.

    def get_token(self, username="teacher"):
        return username.encode().hex().ljust(32, "f")

    def get_user_id(self, username):
        return USER_IDS[username]

    def get_assignment_id(self, url):
        return int(url.split("=")[1]) - 100

    def create_assignment(self, name="Homework", due=None, **settings):
        number = next(self.ids)
        configs = [
            {"plugin": plugin, "subtype": "assignfeedback", "name": "enabled", "value": "1"}
            for plugin in ("comments", "offline", "file")
            if settings.get(f"assignfeedback_{plugin}_enabled", 1)
        ]
        settings |= {"id": number, "cmid": 100 + number, "name": html.escape(name, quote=False)}
        settings |= {"duedate": _to_seconds(due), "configs": configs}
        self.assignments[number] = Assignment(DEFAULT_SETTINGS | settings)
        return f"{self.url}/mod/assign/view.php?id={100 + number}"

    def submit(self, url, username, files, is_draft=False):
        assignment = self.get_assignment(url)
        attempts, owner = assignment.get_attempts(username)
        row = attempts[-1] if attempts else self._add_attempt(assignment, owner, "new")
        directory = f"assignsubmission_file/submission_files/{row['id']}"
        row["plugins"][0]["fileareas"][0]["files"] = self.store_files(directory, files)
        row.update(status="draft" if is_draft else "submitted", timemodified=next(self.clock))
        if owner[0] == 0 and (USER_IDS[username], 0) not in assignment.submissions:
            self._add_attempt(assignment, (USER_IDS[username], 0), row["status"])  # with no files

    def reopen(self, url, username):
        assignment = self.get_assignment(url)
        self._add_attempt(assignment, assignment.get_attempts(username)[1], "reopened")

    def grant_extension(self, url, username, due):
        self.get_assignment(url).extensions[username] = _to_seconds(due)

    def add_override(self, url, username, due):
        self.get_assignment(url).overrides[username] = _to_seconds(due)

    def reveal_identities(self, url):
        self.get_assignment(url).settings["revealidentities"] = 1

    def set_status_filter(self, url, status):
        self.status_filter = status

    def get_status_filter(self):
        return self.status_filter

    def download_zip(self, url):
        assignment, files = self._allocate_numbers(self.get_assignment(url)), {}
        for username, number in assignment.participant_numbers.items():
            name = "Participant" if assignment.is_anonymous else NAMES[username]
            prefix = f"{name}_{number}"
            if assignment.settings["teamsubmission"]:
                group = GROUPS.get(username)
                prefix = f"{group[1]}_{group[0]}" if group else "Default group"
            for row in assignment.get_attempts(username)[0][-1:]:
                for file in row["plugins"][0]["fileareas"][0]["files"]:
                    content = self.files[urlsplit(file["fileurl"]).path]
                    files[f"{prefix}_assignsubmission_file/{file['filename']}"] = content
        return make_zip(files)

    def download_worksheet(self, url):
        """Return the worksheet of an assignment with no teams, drafts or anonymity."""
        assignment, text = self._allocate_numbers(self.get_assignment(url)), io.StringIO()
        headings = "Identifier,Full name,Email address,Status,Grade,Maximum grade"
        text.write(f"{headings},Last modified (submission),Last modified (grade)\n")
        for username, number in assignment.participant_numbers.items():
            status, modified = "No submission", "-"
            for row in assignment.get_attempts(username)[0][-1:]:
                local_time = datetime.fromtimestamp(row["timemodified"], TEACHER_ZONE)
                status, modified = "Submitted for grading", f"{local_time:%A, %d %B %Y, %I:%M %p}"
            identity = f"Participant {number}", NAMES[username], f"{username}@example.invalid"
            csv.writer(text).writerow([*identity, status, "", "10.00", modified, "-"])
        return text.getvalue().encode()

    # State.

    def get_assignment(self, url):
        return self.assignments[self.get_assignment_id(url)]

    def store_files(self, directory, files):
        """Make `files` downloadable, and return their descriptions."""
        descriptions = []
        for name, content in files.items():
            path = f"/webservice/pluginfile.php/1/{directory}/{quote(name)}"
            self.files[path] = to_bytes(content)
            location = {"filename": name, "filepath": "/", "fileurl": self.url + path}
            size = len(self.files[path])
            descriptions.append(location | {"filesize": size, "timemodified": next(self.clock)})
        return descriptions

    def _add_attempt(self, assignment, owner, status):
        attempts = assignment.submissions.setdefault(owner, [])
        plugin = {"type": "file", "fileareas": [{"area": "submission_files", "files": []}]}
        row = {"id": next(self.ids), "userid": owner[0], "groupid": owner[1], "status": status}
        row |= {"attemptnumber": len(attempts), "timemodified": next(self.clock)}
        attempts.append(row | {"plugins": [plugin, {"type": "comments"}]})
        return attempts[-1]

    def _allocate_numbers(self, assignment):
        if not assignment.participant_numbers:
            assignment.participant_numbers = {name: next(self.ids) for name in STUDENTS[::-1]}
        return assignment

    # HTTP. An error has status 200, also for a file.

    def handle_request(self, request):
        url = urlsplit(request.path)
        form = dict(parse_qsl(f"{url.query}&{request.body.decode()}", keep_blank_values=True))
        is_rest = url.path == "/webservice/rest/server.php"
        if not url.path.startswith("/webservice/"):
            return 404, {}, b"<html>Not found</html>"
        try:
            usernames = {self.get_token(username): username for username in NAMES}
            self.caller = usernames.get(form.get("wstoken" if is_rest else "token"))
            if self.caller is None:
                raise WebServiceError("invalidtoken")
            if is_rest:
                result = getattr(self, form["wsfunction"])(form)
            elif url.path in self.files:
                return 200, {"Content-Disposition": "attachment"}, self.files[url.path]
            else:
                raise WebServiceError("filenotfound")
        except WebServiceError as error:
            result = {"exception": "moodle_exception", "message": "Error"} if is_rest else {}
            result = (result or {"error": "Error"}) | {"errorcode": str(error)}
        return 200, {"Content-Type": "application/json"}, json.dumps(result).encode()

    def require_assignment(self, form):
        if self.caller != "teacher":
            raise WebServiceError("nopermissions")
        return self.assignments[int(form.get("assignid") or form["assignmentid"])]

    def list_assignment_rows(self, form, name, list_rows):
        """Return the result of a function that reports an empty or a denied list as a warning."""
        assignment = self.assignments.get(int(form["assignmentids[0]"]))
        if self.caller != "teacher":
            return {"assignments": [], "warnings": [{"warningcode": "1"}]}
        if rows := assignment and list_rows(assignment):
            return {"assignments": [{name: rows}], "warnings": []}
        return {"assignments": [], "warnings": [{"warningcode": "3"}]}

    # The web service functions.

    def core_webservice_get_site_info(self, form):
        return {"userid": USER_IDS[self.caller]}

    def tool_mobile_get_config(self, form):
        settings = {"timezone": "UTC", "forcetimezone": "99"}
        return {"settings": [{"name": name, "value": value} for name, value in settings.items()]}

    def tool_mobile_call_external_functions(self, form):
        responses = []
        while function := form.get(f"requests[{len(responses)}][function]"):
            arguments = json.loads(form[f"requests[{len(responses)}][arguments]"])
            try:
                result = getattr(self, function)(arguments)
            except WebServiceError as error:
                exception = json.dumps({"errorcode": str(error), "message": "Error"})
                return {"responses": [*responses, {"error": True, "exception": exception}]}
            responses.append({"error": False, "data": json.dumps(result)})
        return {"responses": responses}

    def core_user_get_user_preferences(self, form):
        return {"preferences": [{"name": "assign_filter", "value": self.status_filter}]}

    def core_user_update_user_preferences(self, form):
        if form.get("preferences[0][type]") == "assign_filter":
            self.status_filter = form["preferences[0][value]"]

    def core_user_get_users_by_field(self, form):
        return [{"timezone": TEACHER_ZONE.key if self.caller == "teacher" else "99"}]

    def core_course_get_course_module(self, form):
        if int(form["cmid"]) - 100 not in self.assignments:
            raise WebServiceError("invalidrecordunknown")
        return {"cm": {"id": int(form["cmid"]), "course": 2, "instance": int(form["cmid"]) - 100}}

    def mod_assign_get_assignments(self, form):
        return {"courses": [{"assignments": [a.settings for a in self.assignments.values()]}]}

    def mod_assign_list_participants(self, form):
        assignment, users = self.require_assignment(form), []
        numbers = assignment.participant_numbers if assignment.settings["blindmarking"] else {}
        for username in STUDENTS:
            user = {"id": USER_IDS[username], "recordid": numbers.get(username, -1)}
            if assignment.is_anonymous:  # this call allocates the numbers, after it has read them
                number = self._allocate_numbers(assignment).participant_numbers[username]
                user["fullname"] = f"Participant {number}"
            else:
                user |= {"fullname": NAMES[username], "email": f"{username}@example.invalid"}
            if assignment.settings["teamsubmission"] and username in GROUPS:
                user["groupid"], user["groupname"] = GROUPS[username]
            users.append(user)
        return users

    def mod_assign_get_participant(self, form):
        assignment, username = self.require_assignment(form), get_username(form)
        statuses = [row["status"] for row in assignment.get_attempts(username)[0][-1:]]
        if self.status_filter and self.status_filter not in statuses:
            raise WebServiceError("userisfilteredout")
        return {"duedate": assignment.overrides.get(username, assignment.settings["duedate"])}

    def mod_assign_get_submission_status(self, form):
        attempts, _ = self.require_assignment(form).get_attempts(get_username(form))
        previous = [{"submission": row} for row in reversed(attempts[:-1])]
        return {"previousattempts": previous} if previous else {}

    def mod_assign_get_submissions(self, form):
        return self.list_assignment_rows(
            form, "submissions", lambda each: [rows[-1] for rows in each.submissions.values()]
        )

    def mod_assign_get_user_mappings(self, form):
        def list_rows(assignment):
            numbers = assignment.participant_numbers.items()
            return [{"userid": USER_IDS[name], "id": number} for name, number in numbers]

        return self.list_assignment_rows(form, "mappings", list_rows)

    def mod_assign_get_user_flags(self, form):
        def list_rows(assignment):
            extensions = assignment.extensions.items()
            return [{"userid": USER_IDS[name], "extensionduedate": due} for name, due in extensions]

        return self.list_assignment_rows(form, "userflags", list_rows)


def get_username(form):
    return next(name for name, user_id in USER_IDS.items() if user_id == int(form["userid"]))


def _to_seconds(due):
    return int(due.timestamp()) if due else 0
