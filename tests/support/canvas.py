"""A stand-in for Canvas's REST API on loopback, with its file storage on a second port.

It follows the API's documentation and the source of instructure/canvas-lms (December 2025), and
has not been compared with a live server. Each rule names the method that it models.
"""

import html
import itertools
import json
import math
import re
import threading
import zlib
from datetime import UTC, datetime, timedelta
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

from tests.support.classes import to_bytes
from tests.support.moodle_stand_in import NAMES

TOKEN = "7~canvas-test-token"
TEACHER_ID, GROUP_CATEGORY_ID, PAGE_SIZE = 1, 5, 3
DUE = datetime(2027, 3, 1, 12, tzinfo=UTC)
ASSIGNMENT = "/api/v1/courses/1/assignments/9"
SUBMISSION = ASSIGNMENT + r"/submissions/(\d+)"


def format_time(time):
    return time and time.strftime("%Y-%m-%dT%H:%M:%SZ")


class RequestHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        url = urlsplit(self.path)
        self.route = url.path
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_form = "urlencoded" in self.headers.get("Content-Type", "")
        self.fields = parse_qs(url.query) | (parse_qs(self.body.decode()) if is_form else {})
        status, content, headers = self.server.respond(self)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = handle_request

    def get_field(self, name):
        return self.fields.get(name, [None])[0]

    def log_message(self, *args):
        pass


class CanvasStandIn:
    """One course with one assignment. Students are addressed by username."""

    token = TOKEN

    def __init__(self, **settings):
        self.settings = {
            "id": 9,
            "name": "Homework",
            "points_possible": 10.0,
            "grading_type": "points",
            "due_at": format_time(DUE),
            "anonymize_students": False,
            "post_manually": False,
            "moderated_grading": False,
            "group_category_id": None,
            "grade_group_students_individually": False,
        } | settings
        self.daily_late_percent = None  # None: the course has no late policy
        self.students, self.files, self.overrides = {}, {}, {}
        self.requests, self.storage_requests = [], []
        self.before_request = lambda request: None  # may return a response to send instead
        self.ids, self.lock = itertools.count(100), threading.RLock()
        self.servers = [self._start_server(each) for each in (self._serve_api, self._serve_storage)]
        self.site_url, self.storage_url = (
            f"http://127.0.0.1:{server.server_port}" for server in self.servers
        )
        self.url = f"{self.site_url}/courses/1/assignments/9"
        self.add_student("test", is_test_student=True)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def _start_server(self, respond):
        server = ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler)
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    # What people do in Canvas.

    def add_student(self, name, team=None, section="A", is_test_student=False, is_assigned=True):
        self.students[name] = {
            "name": name,
            "user_id": next(self.ids),
            "id": next(self.ids),
            "team": team,
            "section": section,
            "is_test_student": is_test_student,
            "is_assigned": is_assigned,
            "attempts": [],
            "comments": [],
            "entered_score": None,
            "grader_id": None,
            "excused": None,
            "late_policy_status": None,
            "grade_matches_current_submission": True,
        }

    def submit(self, name, files, time=DUE - timedelta(hours=1)):
        file_ids = [self._store_file(key, to_bytes(content)) for key, content in files.items()]
        for member in self._list_team(self.students[name]):  # Assignment#submit_homework
            member["attempts"].append((time, file_ids, self._get_group_id(member)))
            member["grade_matches_current_submission"] = member["entered_score"] is None

    def set_score(self, name, score):
        """Assignment#grade_student: a team shares the score, except its excused members."""
        student = self.students[name]
        is_individual = self.settings["grade_group_students_individually"]
        for member in [student] if is_individual else self._list_team(student):
            if member is student or not member["excused"]:
                member |= {"entered_score": score, "grader_id": TEACHER_ID, "excused": False}
                member["grade_matches_current_submission"] = True

    def add_feedback(self, name, text, files, author_id=TEACHER_ID):
        file_ids = [self._store_file(*file) for file in files.items()]
        self._add_comment(self.students[name], text, file_ids, author_id)

    def get_score(self, name):
        """Return the score that the student sees, after the course's late policy."""
        return self._format_submission(self.students[name])["score"]

    def get_comment(self, name):
        return "\n".join(comment["text"] for comment in self.students[name]["comments"])

    def list_feedback_files(self, name):
        return [self.files[i] for each in self.students[name]["comments"] for i in each["file_ids"]]

    # The model.

    def _store_file(self, filename, content):
        self.files[file_id := next(self.ids)] = filename, content
        return file_id

    def _add_comment(self, student, text, file_ids, author_id, attempt=None):
        comment = {"id": next(self.ids), "author_id": author_id, "edited_at": None}
        comment |= {"text": text, "file_ids": file_ids, "attempt": attempt}
        student["comments"].append(comment)

    def _list_team(self, student):
        if not (self.settings["group_category_id"] and student["team"]):
            return [student]
        return [each for each in self.students.values() if each["team"] == student["team"]]

    def _get_group_id(self, student):
        return student["team"] and zlib.crc32(student["team"].encode())

    def _get_due_date(self, student):
        """`overrides` is by the name of a student, a section or a team. The latest date counts."""
        dates = [self.overrides[student[key]] for key in ("name", "section", "team")
                 if student[key] in self.overrides]  # fmt: skip
        return None if None in dates else max(dates, default=DUE)

    def _format_file(self, file_id):
        filename, content = self.files[file_id]
        url = f"{self.site_url}/files/{file_id}/download?download_frd=1"
        return {"id": file_id, "display_name": filename, "size": len(content), "url": url}

    def _format_submission(self, student, includes=()):
        keys = "id user_id entered_score grader_id excused late_policy_status"
        result = {key: student[key] for key in [*keys.split(), "grade_matches_current_submission"]}
        versions = [
            {
                "attempt": number,
                "submitted_at": format_time(time),
                "attachments": list(map(self._format_file, file_ids)),
                "group": {"id": group_id},
            }
            for number, (time, file_ids, group_id) in enumerate(student["attempts"], 1)
        ] or [{"attempt": None, "submitted_at": None}]
        due, score, days_late = self._get_due_date(student), student["entered_score"], 0
        if due and student["attempts"] and not (student["excused"] or result["late_policy_status"]):
            days_late = max(0, math.ceil((student["attempts"][-1][0] - due) / timedelta(days=1)))
        deduction = None
        if days_late and score is not None:  # Submission#score_late_or_none
            percent = days_late * (self.daily_late_percent or 0)
            deduction = min(score, self.settings["points_possible"] * percent / 100)
            score -= deduction
        result |= versions[-1] | {"cached_due_date": format_time(due), "late": bool(days_late)}
        result |= {"score": score, "points_deducted": deduction}
        if "submission_history" in includes:
            result["submission_history"] = versions
        if "submission_comments" in includes:
            result["submission_comments"] = list(map(self._format_comment, student["comments"]))
        return result

    def _format_comment(self, comment):
        result = {key: comment[key] for key in ("id", "author_id", "edited_at", "attempt")}
        result["comment"] = html.unescape(re.sub("<[^>]*>", "", comment["text"]))
        if comment["file_ids"]:
            result["attachments"] = list(map(self._format_file, comment["file_ids"]))
        return result

    def _format_user(self, student):
        login = student["name"]
        return {"id": student["user_id"], "name": NAMES.get(login, login), "login_id": login}

    # HTTP.

    def _serve_api(self, request):
        self.requests.append(request)
        if response := self.before_request(request):
            return response
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            headers = {"WWW-Authenticate": 'Bearer realm="canvas-lms"'}
            return 401, {"errors": [{"message": "Expired access token."}]}, headers
        routes = {
            f"GET {ASSIGNMENT}": lambda request: (200, self.settings, {}),
            "GET /api/v1/courses/1/late_policy": self._show_late_policy,
            "GET /api/v1/courses/1/users": self._list_users,
            "GET /api/v1/courses/1/groups": self._list_groups,
            f"GET {ASSIGNMENT}/submissions": self._list_submissions,
            f"GET {SUBMISSION}": self._show_submission,
            f"PUT {SUBMISSION}": self._update_submission,
            f"POST {SUBMISSION}/comments/files": self._begin_upload,
            rf"DELETE {SUBMISSION}/comments/(\d+)": self._delete_comment,
            r"GET /api/v1/files/(\d+)/create_success": self._show_file,
            r"GET /files/(\d+)/download": self._redirect_download,
        }
        for pattern, respond in routes.items():
            if match := re.fullmatch(pattern, f"{request.command} {request.route}"):
                with self.lock:
                    return respond(request, *map(int, match.groups()))
        return 404, {"errors": [{"message": "The specified resource does not exist."}]}, {}

    def _serve_storage(self, request):
        self.storage_requests.append(request)
        if request.command == "GET":
            return 200, self.files[int(request.route[1:])][1], {}
        header = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        key, file = BytesParser().parsebytes(header + request.body).get_payload()  # `file` is last
        with self.lock:
            file_id = self._store_file(key.get_payload(), file.get_payload(decode=True))
        return 301, b"", {"Location": f"{self.site_url}/api/v1/files/{file_id}/create_success"}

    def _paginate(self, request, items):
        page, headers = int(request.get_field("page") or 1), {}
        if page * PAGE_SIZE < len(items):
            query = urlencode(request.fields | {"page": page + 1}, doseq=True)
            headers["Link"] = f'<{self.site_url}{request.route}?{query}>; rel="next"'
        return 200, items[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], headers

    def _find_student(self, user_id):
        return next(each for each in self.students.values() if each["user_id"] == user_id)

    def _show_late_policy(self, request):
        if self.daily_late_percent is None:
            return 404, {"errors": []}, {}
        policy = {"late_submission_deduction_enabled": True}
        policy["late_submission_deduction"] = self.daily_late_percent
        return 200, {"late_policy": policy}, {}

    def _list_users(self, request):
        users = [self._format_user(s) for s in self.students.values() if not s["is_test_student"]]
        if request.get_field("enrollment_type[]") != "student":
            users.append({"id": TEACHER_ID, "name": "Teacher"})
        return self._paginate(request, users)

    def _list_groups(self, request):
        groups = {}
        for student in self.students.values():
            if name := student["team"]:
                group = {"id": self._get_group_id(student), "name": name, "users": []}
                group["group_category_id"] = GROUP_CATEGORY_ID
                groups.setdefault(name, group)["users"].append(self._format_user(student))
        return self._paginate(request, list(groups.values()))

    def _list_submissions(self, request):
        includes = request.fields.get("include[]", [])
        students = [each for each in self.students.values() if each["is_assigned"]]
        submissions = [self._format_submission(each, includes) for each in students]
        if request.get_field("anonymize_user_id"):
            for submission in submissions:
                submission["anonymous_id"] = f"x{submission.pop('user_id') * 7919 % 9973}"
        return self._paginate(request, submissions)

    def _show_submission(self, request, user_id):
        includes = request.fields.get("include[]", [])
        return 200, self._format_submission(self._find_student(user_id), includes), {}

    def _update_submission(self, request, user_id):
        student = self._find_student(user_id)
        if score := request.get_field("submission[posted_grade]"):
            self.set_score(student["name"], float(score))
        if text := request.get_field("comment[text_comment]"):
            file_ids = list(map(int, request.fields.get("comment[file_ids][]", [])))
            attempt = request.get_field("comment[attempt]")
            self._add_comment(student, text, file_ids, TEACHER_ID, attempt and int(attempt))
        return 200, self._format_submission(student, ["submission_comments"]), {}

    def _begin_upload(self, request, user_id):
        parameters = {"key": request.get_field("name")}
        return 200, {"upload_url": self.storage_url + "/", "upload_params": parameters}, {}

    def _delete_comment(self, request, user_id, comment_id):
        student = self._find_student(user_id)
        student["comments"] = [each for each in student["comments"] if each["id"] != comment_id]
        return 200, {"id": comment_id}, {}

    def _show_file(self, request, file_id):
        return 200, self._format_file(file_id), {}

    def _redirect_download(self, request, file_id):
        return 302, b"", {"Location": f"{self.storage_url}/{file_id}"}
