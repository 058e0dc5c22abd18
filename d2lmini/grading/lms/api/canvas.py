"""Read an assignment through Canvas's REST API.

`canvasapi` makes the requests and follows the pages. Its resource classes are not used: they parse
every string as a date, and they download and upload with no size limit or confirmation.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, override

from canvasapi.exceptions import CanvasException, InvalidAccessToken
from canvasapi.paginated_list import PaginatedList
from canvasapi.requester import Requester
from canvasapi.util import combine_kwargs
from requests import Response

from d2lmini.grading.lms.adapters.canvas import CanvasAdapter
from d2lmini.grading.lms.api.client import LmsClient
from d2lmini.grading.lms.api.grades import GradeWriter
from d2lmini.grading.lms.api.records import (
    AssignmentUrl,
    LmsAssignment,
    LmsAttempt,
    LmsFile,
    LmsParticipant,
)
from d2lmini.grading.lms.api.session import LmsError, LmsSession, LmsTokenError
from d2lmini.grading.lms.models import Submitter

type Json = dict[str, Any]

RATE_LIMIT_DELAYS = (1, 2, 4, 8, 16)  # in seconds, before each repetition of a throttled request
# `late_policy_status` values with which a teacher declares that a submission is not late.
NOT_LATE_STATUSES = ("none", "extended")
ID_FIELDS = {"id": "id", "idnumber": "sis_user_id", "username": "login_id", "email": "email"}

# It logs every body, including signed URLs, and the last characters of the token.
logging.getLogger("canvasapi.requester").disabled = True


class CanvasRefusalError(LmsError):
    """Canvas answered with the 4xx `status_code`."""

    def __init__(self, message: str, status_code: int) -> None:
        super().__init__(message)
        self.status_code = status_code


class CanvasRequester(Requester):
    """Sends requests through `session`, waits out the rate limit, and raises only `LmsError`."""

    def __init__(self, session: LmsSession) -> None:
        super().__init__(session.site_url, session.token)
        self._session, self.host = session, session.host

    @override
    def request(self, method: str, endpoint: str | None = None, **options: Any) -> Response:
        fields = options.pop("_kwargs", [])
        for delay in (*RATE_LIMIT_DELAYS, None):
            try:
                response: Response = super().request(
                    method, endpoint, _kwargs=list(fields), **options
                )
                return self._validate_response(response)
            except InvalidAccessToken:
                raise LmsTokenError(
                    f"{self.host} rejects the token: it is invalid or has expired."
                    f" {CanvasAdapter.token_instructions}"
                ) from None
            except CanvasException as error:
                status_code = error.status_code
                if status_code != 403 or "Rate Limit Exceeded" not in str(error):
                    raise self._convert_error(status_code) from None
            except ValueError:
                raise LmsError(f"{self.host} does not answer in JSON, as Canvas does.") from None
            if delay is not None:
                time.sleep(delay)
        raise LmsError(f"{self.host} limits the rate of requests (HTTP 403). Try again later.")

    def _validate_response(self, response: Response) -> Response:
        response.json()
        if not response.links.get("next", {"url": self.base_url})["url"].startswith(self.base_url):
            raise LmsError(f"{self.host} has its next page on another site. Give that site's URL.")
        return response

    def _convert_error(self, status_code: int) -> LmsError:
        # Neither the path nor the body is quoted, since either can name an anonymous student.
        cause = "refuses the request"
        if status_code == 404:
            cause = "has no such course or assignment"
        elif status_code in (401, 403):
            cause = "does not permit this to the token's user, who must be a teacher of the course"
        return CanvasRefusalError(f"{self.host} {cause} (HTTP {status_code}).", status_code)


class CanvasClient(LmsClient):
    def __init__(self, assignment_url: AssignmentUrl, session: LmsSession) -> None:
        super().__init__(assignment_url, session)
        self.requester = CanvasRequester(session)
        self.course_path = f"courses/{assignment_url.course_key}"
        self.assignment_path = f"{self.course_path}/assignments/{assignment_url.assignment_key}"
        self.submissions: dict[str, Json] = {}  # by user id, as of the last `list_participants`
        self.groups: dict[str, Json] = {}  # the assignment's, by the user id of each member

    def request_json(self, method: str, path: str, **fields: Any) -> Json:
        result: Json = self.requester.request(method, path, _kwargs=combine_kwargs(**fields)).json()
        return result

    def list_json(self, path: str, **fields: Any) -> list[Json]:
        """Return the items on all the pages of `path`."""
        parameters = combine_kwargs(**fields)
        return list(
            PaginatedList(lambda _, item: item, self.requester, "GET", path, _kwargs=parameters)
        )

    @cached_property
    def settings(self) -> Json:
        # By default, `due_at` is the date for the token's user.
        return self.request_json("GET", self.assignment_path, override_assignment_dates=False)

    @cached_property
    def has_late_policy(self) -> bool:
        try:
            policy = self.request_json("GET", f"{self.course_path}/late_policy")["late_policy"]
        except CanvasRefusalError as error:
            if error.status_code == 404:  # the course never had one
                return False
            raise
        return bool(
            policy["late_submission_deduction_enabled"] and policy["late_submission_deduction"]
        )

    @override
    def read_assignment(self) -> LmsAssignment:
        settings = self.settings
        has_points = settings["grading_type"] not in ("pass_fail", "not_graded")
        release_step = 'Students see the grades after you choose "Post grades" in the gradebook.'
        return LmsAssignment(
            title=settings["name"],
            max_points=settings["points_possible"] if has_points else None,
            due=_parse_time(settings["due_at"]),
            is_anonymous=bool(settings.get("anonymize_students")),
            is_team_assignment=bool(settings.get("group_category_id")),
            applies_late_penalty=self.has_late_policy,
            release_steps=(release_step,) if settings.get("post_manually") else (),
        )

    @override
    def list_participants(self) -> list[LmsParticipant]:
        # The test student has a submission and is no user here. An unassigned user is the reverse.
        users = self.list_json(f"{self.course_path}/users", enrollment_type=["student"])
        path = f"{self.assignment_path}/submissions"
        submissions = self.list_json(path, include=["submission_history", "group"])
        self.submissions = {str(each["user_id"]): each for each in submissions}
        users = [user for user in users if str(user["id"]) in self.submissions]
        aliases = self._read_aliases() if self.settings.get("anonymize_students") else None
        self.groups, participants = self._read_groups(), []
        for user in users:
            user_id = str(user["id"])
            submission = self.submissions[user_id]
            if aliases is None:
                submitter = Submitter(CanvasAdapter.name, user_id, user["name"])
                ids = {kind: str(user[name]) for kind, name in ID_FIELDS.items() if user.get(name)}
            else:
                submitter, ids = Submitter(CanvasAdapter.name, aliases[submission["id"]]), {}
            team, is_excused = None, bool(submission["excused"])
            # A student who has changed groups keeps the attempt of her earlier group.
            if (group := self.groups.get(user_id)) and _is_group_attempt(submission, group):
                team = Submitter(CanvasAdapter.name, f"group_{group['id']}", group["name"])
            participants.append(
                LmsParticipant(submitter, user_id, ids, team, is_excused=is_excused)
            )
        return sorted(participants, key=lambda each: each.key)  # the order of names reveals them

    @override
    def list_attempts(self, participants: Sequence[LmsParticipant]) -> list[LmsAttempt]:
        members = defaultdict(list)
        for participant in participants:
            members[participant.team or participant.submitter].append(participant)
        attempts = []
        for team in members.values():
            versions = {}  # Canvas copies an attempt to each student who is a member at that time
            for member in team:
                for version in self.submissions[member.user_id]["submission_history"]:
                    is_own = not member.team or _is_group_attempt(
                        version, self.groups[member.user_id]
                    )
                    if version["submitted_at"] and is_own:
                        versions[version["submitted_at"]] = version.get("attachments", [])
            keys = tuple(member.key for member in team)
            for submitted_at, attachments in versions.items():
                files = tuple(map(_parse_attachment, attachments))
                address = str(max((each["id"] for each in attachments), default=""))
                submission_time = datetime.fromisoformat(submitted_at)
                attempts.append(LmsAttempt(keys, submission_time, files, feedback_address=address))
        return attempts

    @override
    def read_due_dates(self, participants: Sequence[LmsParticipant]) -> dict[str, datetime | None]:
        due = _parse_time(self.settings["due_at"])
        dates: dict[str, datetime | None] = {}
        for participant in participants:
            submission = self.submissions[participant.user_id]
            # This date follows the overrides of the student, her sections and her group.
            own_due = _parse_time(submission["cached_due_date"])
            if submission.get("late_policy_status") in NOT_LATE_STATUSES:
                dates[participant.key] = None
            elif own_due != due:
                dates[participant.key] = own_due
        return dates

    @override
    def download_file(self, file: LmsFile) -> bytes:
        # Canvas redirects to a storage host, for which the session drops the header.
        is_on_site = file.url.startswith(self.session.site_url + "/")
        headers = {"Authorization": f"Bearer {self.session.token}"} if is_on_site else {}
        if not file.url:
            raise LmsError(f"{self.session.host} has locked the file {file.upload_index}.")
        response = self.session.get(file.url, headers=headers, stream=True)
        if response.status_code != 200:
            response.close()
            raise LmsError(
                f"{self.session.host} refuses the file {file.upload_index}"
                f" (HTTP {response.status_code}). Try again."
            )
        return self.session.read_content(response, file.size)

    @override
    def create_grade_writer(self) -> GradeWriter:
        from d2lmini.grading.lms.api.canvas_grades import (
            CanvasGradeWriter,  # it imports this module
        )

        return CanvasGradeWriter(self)

    def _read_aliases(self) -> dict[int, str]:
        """Return, by submission id, the key that an anonymous download has."""
        submissions = self.list_json(f"{self.assignment_path}/submissions", anonymize_user_id=True)
        return {each["id"]: f"anon_{each.get('anonymous_id', each['id'])}" for each in submissions}

    def _read_groups(self) -> dict[str, Json]:
        category_id = self.settings.get("group_category_id")
        path = f"{self.course_path}/groups"
        return {
            str(user["id"]): group
            for group in (self.list_json(path, include=["users"]) if category_id else [])
            if group["group_category_id"] == category_id
            for user in group["users"]
        }


def _is_group_attempt(version: Json, group: Json) -> bool:
    """Return whether the `version` of a submission was made for `group`, or is empty."""
    return not version["submitted_at"] or bool(version.get("group", group)["id"] == group["id"])


def _parse_attachment(attachment: Json) -> LmsFile:
    name, size, url, file_id = (attachment[key] for key in ("display_name", "size", "url", "id"))
    return LmsFile(name, size, url, version=str(file_id), upload_index=file_id)


def _parse_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
