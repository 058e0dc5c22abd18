"""Write grades to Canvas, where a submission has a list of comments, each with its own files."""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import override
from urllib.parse import urljoin

from d2lmini.common.errors import UserError
from d2lmini.grading.lms.api.canvas import CanvasClient, CanvasRefusalError, Json
from d2lmini.grading.lms.api.grades import (
    GradeUpdate,
    GradeWithheldError,
    GradeWriter,
    LmsGrade,
    validate_update,
)
from d2lmini.grading.lms.api.records import LmsParticipant
from d2lmini.grading.lms.api.session import LmsError
from d2lmini.grading.lms.comments import SCORE_LINE, merge_comment


class CanvasGradeWriter(GradeWriter):
    def __init__(self, client: CanvasClient) -> None:
        self.client, settings = client, client.settings
        if settings.get("moderated_grading") and not settings.get("grades_published"):
            raise UserError(
                f'"{settings["name"]}" has moderated grading, so Canvas takes no final score until'
                " the moderator releases the grades."
            )
        self.shares_team_score = not settings.get("grade_group_students_individually")

    @override
    def list_grades(self, participants: Sequence[LmsParticipant]) -> dict[str, LmsGrade]:
        submissions = self.client.submissions
        return {each.key: self._parse_grade(submissions[each.user_id]) for each in participants}

    @override
    def write_grade(self, participant: LmsParticipant, update: GradeUpdate) -> LmsGrade:
        try:
            return self._write_grade(participant, update)
        except CanvasRefusalError as error:
            raise GradeWithheldError(
                f"cannot be graded in Canvas (HTTP {error.status_code}): the grading period may be"
                " closed, or the token's user may lack the permission"
            ) from None

    def _write_grade(self, participant: LmsParticipant, update: GradeUpdate) -> LmsGrade:
        path = self._get_path(participant.user_id)
        submission = self._read_submission(participant.user_id)
        fields: Json = {}
        if not _find_comments(submission, update.files):
            file_ids = [self._upload_file(path, *file) for file in update.files.items()]
            text = merge_comment("", update.comment_lines, (), "\n").html
            # Without `attempt`, the student sees the comment under her first attempt.
            fields["comment"] = {"text_comment": text, "file_ids": file_ids}
            if submission["attempt"]:
                fields["comment"]["attempt"] = submission["attempt"]
            submission = self._read_submission(participant.user_id)
        if submission["attempt"] != self.client.submissions[participant.user_id]["attempt"]:
            raise GradeWithheldError("submitted again during this run")
        grade = self._parse_grade(submission)
        validate_update(grade, update)
        if not (grade.has_score(update.score) and submission["grade_matches_current_submission"]):
            if grade.sharing_team:
                self._validate_teammates(participant, update)
            fields |= {"submission": {"posted_grade": update.score}}
            fields |= {"prefer_points_over_scheme": True}  # "4" may be the name of a letter grade
        if fields:
            self.client.request_json("PUT", path, **fields)
            submission = self._read_submission(participant.user_id)

        grade, current = self._parse_grade(submission), _find_comments(submission, update.files)
        if not (grade.has_score(update.score) and current):
            raise GradeWithheldError("has another score or no comment in Canvas after the write")
        for comment in _find_comments(submission, (name for name, _ in update.own_files)):
            if comment["id"] != current[0]["id"] and not comment.get("edited_at"):
                self.client.request_json("DELETE", f"{path}/comments/{comment['id']}")
        return grade

    def _get_path(self, user_id: str) -> str:
        return f"{self.client.assignment_path}/submissions/{user_id}"

    def _read_submission(self, user_id: str) -> Json:
        return self.client.request_json(
            "GET", self._get_path(user_id), include=["submission_comments"]
        )

    def _parse_grade(self, submission: Json) -> LmsGrade:
        # The policy for missing work gives a score with no grader.
        score = submission["entered_score"] if submission["grader_id"] else None
        is_penalized = bool(submission["late"]) and self.client.has_late_policy
        group = self.client.groups.get(str(submission["user_id"]))
        return LmsGrade(
            sharing_team=group["name"] if group and self.shares_team_score else "",
            key=str(submission["id"]),
            score=score,
            is_excused=bool(submission["excused"]),
            has_late_penalty=is_penalized or bool(submission["points_deducted"]),
        )

    def _validate_teammates(self, participant: LmsParticipant, update: GradeUpdate) -> None:
        """Raise `GradeWithheldError` if Canvas would copy the score over a teammate's."""
        for user in self.client.groups[participant.user_id]["users"]:
            user_id = str(user["id"])
            if user_id != participant.user_id:
                grade = self._parse_grade(self._read_submission(user_id))
                try:
                    if not grade.is_excused:
                        validate_update(grade, update)
                except GradeWithheldError as error:
                    raise GradeWithheldError(
                        f"shares a score with a teammate who {error}"
                    ) from None

    def _upload_file(self, submission_path: str, filename: str, content: bytes) -> int:
        """Upload a file for a comment, and return its id."""
        client = self.client
        target = client.request_json(
            "POST",
            f"{submission_path}/comments/files",
            name=filename,
            size=len(content),
            content_type="text/html",
        )
        # The storage host gets no token. It redirects to Canvas, which requires the token.
        response = client.session.post(
            target["upload_url"],
            data=target["upload_params"],
            files={"file": (filename, content, "text/html")},
            allow_redirects=False,
        )
        if response.status_code >= 400 or "Location" not in response.headers:
            raise LmsError(f"Canvas's file storage refuses a page (HTTP {response.status_code}).")
        location = urljoin(target["upload_url"], response.headers["Location"])
        return int(client.requester.request("GET", _url=location).json()["id"])


def _find_comments(submission: Json, filenames: Iterable[str]) -> list[Json]:
    """Return the comments in which `publish` sent one of `filenames`, even if edited since."""
    # Canvas appends a number to a name that it already has.
    stems = tuple(PurePosixPath(filename).stem for filename in filenames)
    return [
        comment
        for comment in submission["submission_comments"]
        if comment["author_id"] != submission["user_id"]
        and (comment.get("edited_at") or SCORE_LINE.match(comment["comment"]))
        and any(each["display_name"].startswith(stems) for each in comment.get("attachments", []))
    ]
