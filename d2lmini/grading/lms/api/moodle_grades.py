"""Write grades to Moodle, where each write replaces the one comment and all the feedback files.

So a write includes again whatever others have put there. Under a marking workflow, the API hides
both until the grade is released.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, override

from d2lmini.common.errors import UserError
from d2lmini.grading.lms.api.grades import (
    UNKNOWN_REVISION,
    GradeUpdate,
    GradeWithheldError,
    GradeWriter,
    LmsGrade,
    validate_update,
)
from d2lmini.grading.lms.api.moodle import JsonObject, MoodleClient, MoodleError, parse_files
from d2lmini.grading.lms.api.records import LmsFile, LmsParticipant
from d2lmini.grading.lms.api.session import LmsError, map_in_parallel
from d2lmini.grading.lms.comments import MARKUP, merge_comment

FORMAT_HTML = 1
LATEST_ATTEMPT = -1
RELEASED = "released"
DATABASE_RETRY_COUNT = 2


@dataclass(frozen=True)
class Feedback:
    comment: str = ""  # HTML or plain text
    files: tuple[LmsFile, ...] = ()

    @classmethod
    def parse(cls, plugins: list[JsonObject]) -> "Feedback":
        comment = ""
        for field in (f for p in plugins if p["type"] == "comments" for f in p["editorfields"]):
            comment = field["text"]
            if comment and field["format"] == FORMAT_HTML and not MARKUP.search(comment):
                comment = f"<p>{comment}</p>"  # or its character references are escaped again
        return cls(comment, parse_files(plugins))

    def contains(self, update: GradeUpdate) -> bool:
        """Return whether this has the comment and the files of `update`, and no earlier ones."""
        expected = {(filename, len(content)) for filename, content in update.files.items()}
        own_files = {(each.path, each.size) for each in self.files} & {*update.own_files}
        if expected and own_files != expected:
            return False
        lines, previous_lines = update.comment_lines, update.previous_comment_lines
        return not (lines and merge_comment(self.comment, lines, previous_lines, "\n").is_modified)


@dataclass(frozen=True)
class GradingState:
    """One student's grade. While a reopened attempt has no score, an earlier attempt's counts."""

    grade: LmsGrade
    feedback: Feedback  # of the attempt that `grade` belongs to
    latest_feedback: Feedback  # of the latest attempt, which a write replaces
    workflow_state: str  # "" without a marking workflow


class MoodleGradeWriter(GradeWriter):
    def __init__(self, client: MoodleClient) -> None:
        self.client, self.settings = client, client.settings
        self.has_late_penalty = bool(self.settings.get("gradepenalty"))
        is_automatic = self.settings["attemptreopenmethod"] == "automatic"
        if self.settings["teamsubmission"] and is_automatic and self.settings["maxattempts"] > 1:
            raise UserError(
                "Moodle would use up one of a team's attempts for each member's grade. Set"
                ' "Grant attempts" to "Manually" in the assignment\'s settings.'
            )

    @override
    def list_grades(self, participants: Sequence[LmsParticipant]) -> dict[str, LmsGrade]:
        records, states = self._read_records(), defaultdict[str, str](str)
        if self.settings["markingworkflow"]:
            flags = self.client.list_rows("mod_assign_get_user_flags", "userflags")
            states |= {str(each["userid"]): each["workflowstate"] for each in flags}
        submissions = self.client.list_rows("mod_assign_get_submissions", "submissions")
        reopened_ids = {str(each["userid"]) for each in submissions if each["attemptnumber"]}

        def read_grade(participant: LmsParticipant) -> LmsGrade:
            user_id = participant.user_id
            is_hidden = bool(self.settings["markingworkflow"]) and states[user_id] != RELEASED
            grade = self._parse_grade(participant, records.get(user_id), is_hidden)
            # `records` lacks earlier attempts, and team members who have no submission row.
            if grade.score is None and (participant.team or user_id in reopened_ids):
                return self._read_state(participant).grade
            return grade

        grades = map_in_parallel(read_grade, participants)
        return {each.key: grade for each, grade in zip(participants, grades, strict=True)}

    @override
    def list_locked_user_ids(self) -> set[str]:
        report = self._call("gradereport_user_get_grade_items", courseid=self.settings["course"])
        return {
            str(user["userid"])
            for user in report["usergrades"]
            for item in user["gradeitems"]
            if item.get("cmid") == self.settings["cmid"]
            and not item.get("itemnumber")  # the others are outcomes
            and (item.get("gradeislocked") or item.get("gradeisoverridden"))
        }

    @override
    def write_grade(self, participant: LmsParticipant, update: GradeUpdate) -> LmsGrade:
        # Most students have no file to keep, so the upload comes first, and one read is enough.
        draft_id = self._upload_files(update.files) if update.files else None
        state = self._read_state(participant)
        validate_update(state.grade, update)
        is_stored = state.grade.has_score(update.score) and state.feedback.contains(update)
        if is_stored and state.feedback != state.latest_feedback:
            return state.grade  # a killed run's write reopened the attempt, as another would
        plugin_data: JsonObject = {}
        if draft_id is not None:
            if state.grade.has_hidden_files:
                raise GradeWithheldError("was changed in the LMS during this run (publish again)")
            self._copy_other_files(participant, state, update, draft_id)
            plugin_data["files_filemanager"] = draft_id
        if update.comment_lines:
            comment = merge_comment(
                state.latest_feedback.comment,
                update.comment_lines,
                update.previous_comment_lines,
                "\n",
            )
            editor = {"text": comment.html, "format": FORMAT_HTML}
            plugin_data["assignfeedbackcomments_editor"] = editor
        self._call(
            "mod_assign_save_grade",
            assignmentid=self.settings["id"],
            userid=participant.user_id,
            grade=update.score,
            attemptnumber=LATEST_ATTEMPT,
            addattempt=False,
            workflowstate=state.workflow_state,
            applytoall=False,
            plugindata=plugin_data,
        )
        # The call also succeeds if it stores nothing.
        state = self._read_state(participant)
        if not state.grade.has_score(update.score):
            raise GradeWithheldError(
                f"does not have {update.score} after the write: the grade may be locked, or the"
                " assignment may use a rubric of Moodle's"
            )
        if not (state.grade.hidden_revision or state.feedback.contains(update)):
            raise GradeWithheldError("has the score, but not all the feedback, after the write")
        return state.grade

    def _call(self, function: str, **parameters: Any) -> Any:
        """Call an idempotent `function`. Concurrent ones can collide on a new gradebook row."""
        for _ in range(DATABASE_RETRY_COUNT):
            try:
                return self.client.call(function, **parameters)
            except MoodleError as error:
                if error.code != "dmlwriteexception":
                    raise
        return self.client.call(function, **parameters)

    def _read_records(self) -> dict[str, JsonObject]:
        """Return the grade record of each user's latest attempt."""
        rows = self.client.list_rows("mod_assign_get_grades", "grades")
        return {str(row["userid"]): row for row in rows}

    def _parse_grade(
        self, participant: LmsParticipant, record: JsonObject | None, is_hidden: bool
    ) -> LmsGrade:
        grade = LmsGrade(participant.key, has_late_penalty=self.has_late_penalty)
        if record is None:
            return grade
        score = float(record["grade"] or -1)
        # Moodle creates an empty record when it needs one. Only an upload of files leaves it so.
        is_empty = (record["grader"] or 0) <= 0 and record["timemodified"] < record["timecreated"]
        revision = f"{record['id']} {record['timemodified']} {record['grader']}"
        return replace(
            grade,
            score=score if score >= 0 else None,
            hidden_revision=revision if is_hidden and not is_empty else "",
            has_hidden_files=is_hidden,
        )

    def _read_state(self, participant: LmsParticipant) -> GradingState:
        status = self._call(
            "mod_assign_get_submission_status",
            assignid=self.settings["id"],
            userid=participant.user_id,
            # The comment as it is stored, with its references to embedded files.
            moodlewssettingraw=True,
            moodlewssettingfileurl=False,
        )
        attempt, latest = status.get("lastattempt", {}), status.get("feedback", {})
        submission = attempt.get("teamsubmission") or attempt.get("submission") or {}
        workflow_state = attempt["gradingstatus"] if self.settings["markingworkflow"] else ""
        is_hidden = workflow_state not in ("", RELEASED)
        # A score is in the status only if it is in the gradebook, or has visible feedback.
        record = latest.get("grade")
        needs_records = record is None and (is_hidden or self.client.is_anonymous)
        if needs_records:
            record = self._read_records().get(participant.user_id)
        grade = self._parse_grade(participant, record, is_hidden)
        own_number = attempt.get("submission", {}).get("attemptnumber")
        if needs_records and own_number != submission.get("attemptnumber"):
            grade = replace(grade, hidden_revision=UNKNOWN_REVISION)  # no request lists her record

        feedback = latest_feedback = Feedback.parse(latest.get("plugins", []))
        if grade.score is None and submission.get("status") != "submitted":
            for earlier in status.get("previousattempts", []):  # the newest is first
                score = self._parse_grade(participant, earlier.get("grade"), False).score
                if score is not None:
                    grade = replace(grade, score=score)
                    feedback = Feedback.parse(earlier.get("feedbackplugins", []))
                    break
        return GradingState(grade, feedback, latest_feedback, workflow_state)

    def _copy_other_files(
        self, participant: LmsParticipant, state: GradingState, update: GradeUpdate, draft_id: int
    ) -> None:
        """Add to the draft area the feedback files in `state` that no run has written."""
        own_files = update.own_files
        files = [f for f in state.latest_feedback.files if (f.path, f.size) not in own_files]
        for file in files:
            if file.path in update.files:
                raise GradeWithheldError(f"has an edited {file.path} in the LMS (rename it there)")
            directory, _, filename = file.path.rpartition("/")
            content = self.client.download_file(file)
            self._upload_files({filename: content}, draft_id, f"/{directory}/".replace("//", "/"))
        if files and self._read_state(participant) != state:
            raise GradeWithheldError("was changed in the LMS during this run (publish again)")

    def _upload_files(
        self, files: Mapping[str, bytes], draft_id: int = 0, directory: str = "/"
    ) -> int:
        """Add `files` to the draft area `draft_id`, or to a new one. Return the area's id."""
        form = {"token": self.client.session.token, "itemid": str(draft_id), "filepath": directory}
        parts = {f"file_{index}": file for index, file in enumerate(files.items())}
        results = self.client.post_form("/webservice/upload.php", form, parts)
        if not (isinstance(results, list) and len(results) == len(files)):
            raise LmsError(f"{self.client.session.host} did not accept an upload of feedback.")
        for result in results:
            if error_type := result.get("errortype"):
                raise GradeWithheldError(f"has a file that Moodle rejects ({error_type!r})")
        return int(results[0]["itemid"])
