"""d2lmini's tables. They are in nbgrader's database, so one transaction writes a grade and the
digests that show it to be current."""

from importlib.metadata import version
from typing import Any

import msgspec
from sqlalchemy import JSON, Dialect, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from d2lmini.common.serialization import FrozenRecord, decode, encode
from d2lmini.grading.autograder.scoring import NotebookResult
from d2lmini.grading.models.issues import Issue, IssueCode

PACKAGE_VERSION = version("d2lmini")
NOT_GRADED_MESSAGE = str(Issue(IssueCode.NOT_GRADED))

JsonObject = dict[str, Any]
SubmissionKey = tuple[str, str]  # student id, assignment id


class TableBase(DeclarativeBase):
    pass


class IssueList(TypeDecorator[list[Issue]]):
    """A column that stores a list of issues as JSON."""

    impl = JSON
    cache_ok = True

    def process_bind_param(self, value: list[Issue] | None, dialect: Dialect) -> Any:
        return encode(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> list[Issue]:
        return decode(value or [], list[Issue])


class StoredNotebookResult(FrozenRecord, frozen=True):
    """The stored result of one notebook of a submission."""

    result: NotebookResult = msgspec.field(name="result")
    # in the edition that graded it
    maxima: dict[str, float] = msgspec.field(name="maxima", default_factory=dict)
    is_submitted: bool = msgspec.field(name="handed_in", default=True)


class SubmissionRecord(TableBase):
    """The state of one student's assignment. An extension may create it before any submission."""

    __tablename__ = "d2lmini_submission"

    student_id: Mapped[str] = mapped_column("student", primary_key=True)
    assignment_id: Mapped[str] = mapped_column("lesson", primary_key=True)
    student_name: Mapped[str] = mapped_column("name", default="")

    # Written by ingestion.
    is_submitted: Mapped[bool] = mapped_column("handed_in", default=False)
    is_on_roster: Mapped[bool] = mapped_column("expected", default=False)
    attempt_notebooks: Mapped[list[JsonObject]] = mapped_column("candidates", JSON, default=list)
    # By notebook id: the `AttemptNotebook` that counts, and the one last copied to submitted/.
    selected_notebooks: Mapped[dict[str, JsonObject]] = mapped_column("chosen", JSON, default=dict)
    copied_notebooks: Mapped[dict[str, JsonObject]] = mapped_column("placed", JSON, default=dict)
    # set until the submission's directories are moved from this id
    former_student_id: Mapped[str] = mapped_column("former_id", default="")
    # ISO 8601; with no zone, the LMS's local time
    submission_time: Mapped[str] = mapped_column("time", default="")
    unreadable_reason: Mapped[str] = mapped_column("unreadable", default="")
    identity_notes: Mapped[list[Issue]] = mapped_column("identity_note", IssueList, default=list)
    identity_review_issues: Mapped[list[Issue]] = mapped_column(
        "identity_doubt", IssueList, default=list
    )
    notes: Mapped[list[Issue]] = mapped_column("notes", IssueList, default=list)
    review_issues: Mapped[list[Issue]] = mapped_column("doubts", IssueList, default=list)
    # a `SubmissionStatus`
    lms_status: Mapped[JsonObject] = mapped_column("lms_status", JSON, default=dict)

    # Written by the instructor.
    extension_days: Mapped[float | None] = mapped_column("extension")
    is_excused: Mapped[bool] = mapped_column("excused", default=False)
    # replaces `submission_time` for the selected attempt
    time_override: Mapped[str] = mapped_column("given_time", default="")
    # for a submission that cannot be run; the next attempt clears it
    manual_score: Mapped[float | None] = mapped_column("hand_score")
    manual_comment: Mapped[str] = mapped_column("hand_comment", default="")
    # The late penalty on `manual_score`. None waives it: 0.2.0 stored that score as final.
    manual_score_penalty: Mapped[float | None] = mapped_column("hand_penalty")

    # Written by grading.
    # a digest of every input of `results`
    fingerprint: Mapped[str] = mapped_column("fingerprint", default="")
    submission_digest: Mapped[str] = mapped_column("work", default="")
    tests_digest: Mapped[str] = mapped_column("tests", default="")
    # by notebook
    results: Mapped[dict[str, JsonObject]] = mapped_column("results", JSON, default=dict)
    error_message: Mapped[str] = mapped_column("failure", default="")  # why grading failed
    # about its variant's identifier, given the roster and the other submissions
    variant_notes: Mapped[list[Issue]] = mapped_column("variant_note", IssueList, default=list)
    variant_review_issues: Mapped[list[Issue]] = mapped_column(
        "variant_doubt", IssueList, default=list
    )
    # a `ScoreChange`
    score_change: Mapped[JsonObject] = mapped_column("moved", JSON, default=dict)
    # the review issues already reported
    flagged_issues: Mapped[list[Issue]] = mapped_column("flagged_for", IssueList, default=list)
    # the submitted notebook that grading flagged
    auto_flagged_id: Mapped[str] = mapped_column("our_flag", default="")

    # Written by publishing.
    late_notes: Mapped[list[Issue]] = mapped_column("late_note", IssueList, default=list)
    # why the penalty cannot be computed
    late_review_issues: Mapped[list[Issue]] = mapped_column("late_doubt", IssueList, default=list)
    feedback_digest: Mapped[str] = mapped_column("page", default="")

    @property
    def key(self) -> SubmissionKey:
        return self.student_id, self.assignment_id

    @property
    def is_graded(self) -> bool:
        """Whether `results` belong to the selected attempt."""
        return bool(self.results) and not (self.unreadable_reason or self.error_message)

    def decode_results(self) -> dict[str, StoredNotebookResult]:
        """Return the stored results, by notebook id."""
        return decode(self.results, dict[str, StoredNotebookResult])


class LatePolicy(TableBase):
    """The late penalty settings of an assignment. The due date is in nbgrader's table."""

    __tablename__ = "d2lmini_terms"

    assignment_id: Mapped[str] = mapped_column("lesson", primary_key=True)
    zone: Mapped[str] = mapped_column("zone", default="")  # in which late days are counted
    # of the downloads' times, if it differs
    lms_zone: Mapped[str] = mapped_column("lms_zone", default="")
    # per cent of the maximum, for each day begun
    daily_percent: Mapped[float | None] = mapped_column("daily")
    # per cent of the maximum, where days are not counted
    flat_percent: Mapped[float | None] = mapped_column("flat")
    # "zero", or a late plugin's name
    course_rule: Mapped[str] = mapped_column("course_rule", default="")


class KnownDownload(TableBase):
    """An assignment in the LMS, and the course's assignments that it maps to."""

    __tablename__ = "d2lmini_download"

    id: Mapped[int] = mapped_column("id", primary_key=True)
    lms: Mapped[str] = mapped_column("lms")
    # to recognise a later download of it
    identifiers: Mapped[list[str]] = mapped_column("clues", JSON)
    assignment_ids: Mapped[list[str]] = mapped_column("lessons", JSON)
