"""Read an assignment through Moodle's REST web services, as its mobile app does."""

import html
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import batched, chain
from typing import Any

from d2lmini.common.filesystem import MB
from d2lmini.grading.lms.adapters.moodle import RELEASE_IDENTITIES, RELEASE_WORKFLOW, MoodleAdapter
from d2lmini.grading.lms.api.client import LmsClient
from d2lmini.grading.lms.api.grades import GradeWriter
from d2lmini.grading.lms.api.records import LmsAssignment, LmsAttempt, LmsFile, LmsParticipant
from d2lmini.grading.lms.api.session import LmsError, LmsTokenError, map_in_parallel
from d2lmini.grading.lms.archive_reader import MAX_FILE_SIZE
from d2lmini.grading.lms.models import Submitter
from d2lmini.grading.lms.rosters import format_lms_user_id

type JsonObject = dict[str, Any]

REST_PATH = "/webservice/rest/server.php"
ID_FIELDS = ("username", "idnumber", "email")  # those that the site lets a teacher see
CALL_BATCH_SIZE = 20  # calls in one request, which halves the server's work
SERVER_ZONE = "99"
DEFAULT_TEAM = Submitter(MoodleAdapter.name, "", "Default group")
NO_ACCESS_WARNING_CODE = "1"
FILTERED_ERROR_CODE = "userisfilteredout"
FILTER_PREFERENCES = ("assign_filter", "assign_workflowfilter", "assign_markerfilter")


class MoodleError(LmsError):
    """An exception that Moodle reports. It comes with HTTP status 200."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class MoodleClient(LmsClient):
    def call(self, function: str, **parameters: Any) -> Any:
        """Return the result of the web service `function`. Parameters may be lists and dicts."""
        form = {"wstoken": self.session.token, "wsfunction": function, "moodlewsrestformat": "json"}
        return self.post_form(REST_PATH, form | dict(_flatten_parameters(parameters)))

    def post_form(self, path: str, form: Mapping[str, str], files: Any = None) -> Any:
        """Return the JSON response of `path`. The token belongs in `form`: URLs are logged."""
        url, host = self.assignment_url.site_url + path, self.session.host
        response = self.session.post(url, form, files=files, stream=True, allow_redirects=False)
        content = self.session.read_content(response, MAX_FILE_SIZE)
        try:
            result = json.loads(content)
        except ValueError:
            raise LmsError(
                f"{host} sent HTTP {response.status_code} with no JSON for {path}. Check that the"
                " URL is as your browser shows it, and that the site has web services enabled."
            ) from None
        self._raise_reported_error(result, form.get("wsfunction", path))
        return result

    @cached_property
    def settings(self) -> JsonObject:
        """The assignment, as `mod_assign_get_assignments` returns it."""
        url = self.assignment_url
        try:
            module = self.call("core_course_get_course_module", cmid=url.assignment_key)["cm"]
        except MoodleError as error:
            if not error.code.startswith("invalidrecord"):
                raise
        else:
            courses = self.call(
                "mod_assign_get_assignments",
                courseids=[module["course"]],
                includenotenrolledcourses=True,
            )["courses"]
            for assignment in (each for course in courses for each in course["assignments"]):
                if assignment["cmid"] == module["id"]:
                    return dict(assignment)
        raise LmsError(f"There is no assignment at {url.url}.")

    def read_assignment(self) -> LmsAssignment:
        settings = self.settings
        enabled_plugins = {
            each["plugin"]
            for each in settings["configs"]
            if (each["subtype"], each["name"], each["value"]) == ("assignfeedback", "enabled", "1")
        }
        release_steps = []
        if self.is_anonymous:
            release_steps.append(f"The submissions are anonymous: {RELEASE_IDENTITIES}.")
        if settings["markingworkflow"]:
            release_steps.append(f"The assignment has a marking workflow: {RELEASE_WORKFLOW}.")
        return LmsAssignment(
            html.unescape(settings["name"]),
            max_points=settings["grade"] if settings["grade"] > 0 else None,  # below 0: a scale
            due=_parse_time(settings["duedate"]),
            zone=self._read_zone(),
            is_anonymous=self.is_anonymous,
            is_team_assignment=bool(settings["teamsubmission"]),
            applies_late_penalty=bool(settings.get("gradepenalty") and settings["duedate"]),
            accepts_comments="comments" in enabled_plugins,
            accepts_feedback_files="file" in enabled_plugins,
            release_steps=tuple(release_steps),
        )

    def list_participants(self) -> list[LmsParticipant]:
        users = self._list_users()
        if self.is_anonymous and any(user["recordid"] < 0 for user in users):
            users = self._list_users()  # the first call has allocated the participant numbers
        numbers = {user["id"]: user["recordid"] for user in users if user["recordid"] > 0}
        if not self.is_anonymous:
            # Moodle allocates these on first use, as for a notification, a zip or a worksheet.
            result = self.call("mod_assign_get_user_mappings", assignmentids=[self.settings["id"]])
            numbers |= {each["userid"]: each["id"] for each in _extract_rows(result, "mappings")}
        return [self._build_participant(user, numbers.get(user["id"])) for user in users]

    def list_attempts(self, participants: Sequence[LmsParticipant]) -> list[LmsAttempt]:
        # A team's files are on a row with user id 0. Its members' own rows mean nothing.
        owners = defaultdict(list)
        for each in participants:
            owner = (0, int(each.team.key or 0)) if each.team else (int(each.user_id), 0)
            owners[owner].append(each)

        def list_owner_attempts(latest: JsonObject) -> list[LmsAttempt]:
            members, rows = owners[latest["userid"], latest["groupid"]], [latest]
            if latest["attemptnumber"]:  # the list has only the latest attempt
                status = self.call(
                    "mod_assign_get_submission_status",
                    assignid=self.settings["id"],
                    userid=members[0].user_id,
                )
                rows += [each["submission"] for each in status.get("previousattempts", [])]
            keys = tuple(member.key for member in members)
            return [
                _build_attempt(row, keys) for row in rows if row["status"] in ("submitted", "draft")
            ]

        latest_rows = self.list_rows("mod_assign_get_submissions", "submissions")
        latest_rows = [row for row in latest_rows if (row["userid"], row["groupid"]) in owners]
        return [each for rows in map_in_parallel(list_owner_attempts, latest_rows) for each in rows]

    def read_due_dates(self, participants: Sequence[LmsParticipant]) -> dict[str, datetime | None]:
        flags = self.list_rows("mod_assign_get_user_flags", "userflags")
        extensions = {str(each["userid"]): each["extensionduedate"] for each in flags}
        batches = list(batched(participants, CALL_BATCH_SIZE))
        try:
            overrides = map_in_parallel(self._read_overridden_dates, batches, "Reading dates")
        except MoodleError as error:
            if error.code != FILTERED_ERROR_CODE:
                raise
            with self._suspend_filters():
                overrides = map_in_parallel(self._read_overridden_dates, batches, "Reading dates")
        due_dates = {}
        for participant, due in zip(participants, chain(*overrides), strict=True):
            due = max(due, extensions.get(participant.user_id, 0))
            if due != self.settings["duedate"]:
                due_dates[participant.key] = _parse_time(due)
        return due_dates

    def download_file(self, file: LmsFile) -> bytes:
        response = self.session.post(file.url, {"token": self.session.token}, stream=True)
        is_file = response.ok and "Content-Disposition" in response.headers
        content = self.session.read_content(response, file.size if is_file else max(file.size, MB))
        if not is_file:
            with suppress(ValueError):
                self._raise_reported_error(json.loads(content), f"the file {file.path!r}")
        if not response.ok or len(content) != file.size:
            raise LmsError(
                f"{self.session.host} sent {len(content)} bytes (HTTP {response.status_code}) for"
                f" {file.path!r}; expected {file.size}. It may have changed just now: try again."
            )
        return content

    def create_grade_writer(self) -> GradeWriter:
        from d2lmini.grading.lms.api.moodle_grades import (
            MoodleGradeWriter,  # it imports this module
        )

        return MoodleGradeWriter(self)

    @property
    def is_anonymous(self) -> bool:
        return bool(self.settings["blindmarking"] and not self.settings["revealidentities"])

    def _read_zone(self) -> str:
        """Return the zone in which the token's user sees times, as in her worksheets."""
        config = self.call("tool_mobile_get_config", section="locationsettings")["settings"]
        site = {each["name"]: str(each["value"]) for each in config}
        user_id = self.call("core_webservice_get_site_info")["userid"]
        users = self.call("core_user_get_users_by_field", field="id", values=[user_id])
        zones = site.get("forcetimezone"), *(u.get("timezone") for u in users), site.get("timezone")
        return next((zone for zone in zones if zone and zone != SERVER_ZONE), "")

    def _list_users(self) -> list[JsonObject]:
        users: list[JsonObject] = self.call(
            "mod_assign_list_participants",
            assignid=self.settings["id"],
            groupid=0,
            filter="",
            includeenrolments=False,
        )
        return users

    def list_rows(self, function: str, field: str) -> list[JsonObject]:
        """Return `field` of the result of `function`. A denied request is only a warning there."""
        result = self.call(function, assignmentids=[self.settings["id"]])
        if any(each["warningcode"] == NO_ACCESS_WARNING_CODE for each in result["warnings"]):
            raise LmsError(f"The token's user may not grade {self.assignment_url.url}.")
        return _extract_rows(result, field)

    def _build_participant(self, user: JsonObject, number: int | None) -> LmsParticipant:
        name, ids = user["fullname"], {key: user[key] for key in ID_FIELDS if user.get(key)}
        if self.is_anonymous:  # a manager gets "Participant 7 (Ada King)"
            name, ids = name.partition(f" {number}")[0], {}
        team = None
        if self.settings["teamsubmission"]:
            team = DEFAULT_TEAM
            if group_id := user.get("groupid"):
                group_name = html.unescape(user.get("groupname", "")).replace("_", " ")
                team = Submitter(MoodleAdapter.name, str(group_id), group_name)
        user_key = format_lms_user_id(user["id"])
        is_keyed_by_number = self.settings["blindmarking"] and number  # also once it is revealed
        return LmsParticipant(
            Submitter(MoodleAdapter.name, str(number or user_key), name),
            str(user["id"]),
            ids,
            team,
            stable_key=f"participant{number}" if is_keyed_by_number else user_key,
        )

    @contextmanager
    def _suspend_filters(self) -> Iterator[None]:
        """Clear the filters of the user's "Submissions" tab, and restore them on exit.

        Only `mod_assign_get_participant` returns overrides, and it rejects a filtered student.
        """
        stored = self.call("core_user_get_user_preferences")["preferences"]
        filters = [
            {"type": each["name"], "value": each["value"]}
            for each in stored
            if each["name"] in FILTER_PREFERENCES and each["value"]
        ]
        function = "core_user_update_user_preferences"
        try:
            self.call(function, preferences=[each | {"value": ""} for each in filters])
            yield
        finally:
            self.call(function, preferences=filters)

    def _read_overridden_dates(self, participants: Sequence[LmsParticipant]) -> list[int]:
        """Return each due date with any override, but without an extension. 0 means none."""
        function, assignment_id = "mod_assign_get_participant", self.settings["id"]
        arguments = [{"assignid": assignment_id, "userid": each.user_id} for each in participants]
        requests = [{"function": function, "arguments": json.dumps(each)} for each in arguments]
        responses = self.call("tool_mobile_call_external_functions", requests=requests)["responses"]
        if responses[-1]["error"]:  # Moodle stops at the first
            exception = json.loads(responses[-1]["exception"])
            if exception.get("errorcode") == FILTERED_ERROR_CODE:
                raise MoodleError(
                    "Moodle withholds the due dates of students whom a filter hides, and its API"
                    ' cannot clear "Filter by name". Clear every filter on the "Submissions" tab of'
                    f" {self.assignment_url.url}, and try again.",
                    FILTERED_ERROR_CODE,
                )
            self._raise_reported_error({"errorcode": ""} | exception, function)
        return [json.loads(each["data"])["duedate"] for each in responses]

    def _raise_reported_error(self, result: Any, subject: str) -> None:
        if not isinstance(result, dict) or "errorcode" not in result:
            return
        host, code = self.session.host, result["errorcode"]
        if code == "invalidtoken":
            raise LmsTokenError(
                f"The token is invalid for {host}, or has expired."
                f" {MoodleAdapter.token_instructions}"
            )
        if code == "accessexception":
            raise LmsTokenError(
                f"The token for {host} has expired, or its service does not allow {subject}."
                f" {MoodleAdapter.token_instructions}"
            )
        if code in ("nopermissions", "nopermission", "requireloginerror"):
            message = f"The token's user may not grade {self.assignment_url.url} ({code})."
            raise MoodleError(message, code)
        text = f"{result.get('message') or result.get('error')!r} ({code!r})"
        text = text.replace(self.session.token, "[redacted]")
        raise MoodleError(f"{host} rejected the request for {subject}: {text}.", code)


def parse_files(plugins: list[JsonObject], version: object = "") -> tuple[LmsFile, ...]:
    """Return the files that the file plugin has in `plugins`, of a submission or of a grade."""
    areas = [area for each in plugins if each["type"] == "file" for area in each["fileareas"]]
    return tuple(
        LmsFile(
            (file["filepath"] + file["filename"]).lstrip("/"),
            file["filesize"],
            file["fileurl"],
            f"{file['fileurl']} {file['filesize']} {file['timemodified']} {version}",
        )
        for area in areas
        for file in area.get("files", [])
    )


def _build_attempt(row: JsonObject, participant_keys: tuple[str, ...]) -> LmsAttempt:
    # A file may keep its modification time when it is replaced, but its submission does not.
    files = parse_files(row.get("plugins", []), row["timemodified"])
    time = datetime.fromtimestamp(row["timemodified"], UTC)
    return LmsAttempt(participant_keys, time, files, is_draft=row["status"] == "draft")


def _extract_rows(result: JsonObject, field: str) -> list[JsonObject]:
    return [row for assignment in result["assignments"] for row in assignment[field]]


def _parse_time(seconds: int) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def _flatten_parameters(parameters: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the form fields of nested `parameters`, named as PHP expects: `a[0][b]`."""
    items = parameters.items() if isinstance(parameters, dict) else enumerate(parameters)
    for key, value in items:
        name = f"{prefix}[{key}]" if prefix else str(key)
        if isinstance(value, dict | list):
            yield from _flatten_parameters(value, name)
        else:
            yield name, str(int(value) if isinstance(value, bool) else value)
