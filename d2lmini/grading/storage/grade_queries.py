"""Read scores, comments and times from nbgrader's tables, and write late penalties to them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from nbgrader.api import (
    Assignment,
    BaseCell,
    Comment,
    Grade,
    Notebook,
    SubmittedAssignment,
    SubmittedNotebook,
)
from sqlalchemy import select, update

from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.joins import select_cell_rows, select_submitted_notebooks
from d2lmini.grading.storage.tables import SubmissionKey

_KEY_COLUMNS = SubmittedAssignment.student_id, Assignment.name


class NotebookState(NamedTuple):
    flagged: bool
    late_submission_penalty: float | None


class CellGrade(NamedTuple):
    notebook: str
    cell: str
    auto_score: float | None
    manual_score: float | None
    extra_credit: float | None
    needs_manual_grade: bool


class CellComment(NamedTuple):
    notebook: str
    cell: str
    manual_comment: str | None


@dataclass(frozen=True)
class SubmissionRows:
    """The rows of one submission in nbgrader's tables."""

    notebooks: list[NotebookState] = field(default_factory=list)
    grades: list[CellGrade] = field(default_factory=list)
    comments: list[CellComment] = field(default_factory=list)


@dataclass(frozen=True)
class SubmissionLateness:
    """nbgrader's fields on the lateness of one submission."""

    submission_id: str
    timestamp: datetime | None  # naive UTC
    extension: timedelta | None
    # By submitted notebook id. The scores are before any penalty.
    scores: dict[str, float] = field(default_factory=dict)
    penalties: dict[str, float | None] = field(default_factory=dict)


def compute_cell_points(grade: CellGrade, maximum: float) -> float:
    """Return the score of `grade`, limited to `maximum`, plus its extra credit."""
    score = grade.auto_score if grade.manual_score is None else grade.manual_score
    return float(min(score or 0, maximum) + (grade.extra_credit or 0))


def read_due_dates(gradebook: Gradebook) -> dict[str, datetime | None]:
    """Return the due date of every assignment, in naive UTC."""
    return dict(gradebook.db.execute(select(Assignment.name, Assignment.duedate)).all())


def read_notebook_maxima(gradebook: Gradebook) -> dict[str, dict[str, float]]:
    """Return the current maximum scores, by assignment and then by notebook."""
    maxima: dict[str, dict[str, float]] = defaultdict(dict)
    query = select(Assignment.name, Notebook.name, Notebook.max_score).join(Notebook)
    for assignment_id, notebook, maximum in gradebook.db.execute(query):
        maxima[assignment_id][notebook] = maximum
    return maxima


def read_table_rows(
    gradebook: Gradebook, student_filter: str | None
) -> dict[SubmissionKey, SubmissionRows]:
    """Return the rows of every submission, or of one student's. Absent keys give no rows."""
    execute = gradebook.db.execute
    rows: dict[SubmissionKey, SubmissionRows] = defaultdict(SubmissionRows)
    state = SubmittedNotebook.flagged, SubmittedNotebook.late_submission_penalty
    query = select_submitted_notebooks(*_KEY_COLUMNS, *state, student_id=student_filter)
    for student_id, assignment_id, *values in execute(query):
        rows[student_id, assignment_id].notebooks.append(NotebookState(*values))
    names = *_KEY_COLUMNS, Notebook.name, BaseCell.name
    scores = Grade.auto_score, Grade.manual_score, Grade.extra_credit, Grade.needs_manual_grade
    query = select_cell_rows(Grade, *names, *scores, student_id=student_filter)
    for student_id, assignment_id, *values in execute(query):
        rows[student_id, assignment_id].grades.append(CellGrade(*values))
    query = select_cell_rows(Comment, *names, Comment.manual_comment, student_id=student_filter)
    for student_id, assignment_id, *values in execute(query):
        rows[student_id, assignment_id].comments.append(CellComment(*values))
    return rows


def read_timestamped_students(gradebook: Gradebook, assignment_id: str) -> set[str]:
    """Return the students whose submission to `assignment_id` has a timestamp."""
    query = select(SubmittedAssignment.student_id).join(Assignment)
    query = query.where(
        Assignment.name == assignment_id, SubmittedAssignment.timestamp.is_not(None)
    )
    return set(gradebook.db.scalars(query))


def read_lateness(
    gradebook: Gradebook, student_filter: str | None
) -> dict[SubmissionKey, SubmissionLateness]:
    """Return the lateness fields of every submission, or of those of one student."""
    submission, notebook = SubmittedAssignment, SubmittedNotebook
    query = select(*_KEY_COLUMNS, submission.id, submission.timestamp, submission.extension)
    query = query.select_from(submission).join(Assignment)
    if student_filter is not None:
        query = query.where(submission.student_id == student_filter)
    lateness = {
        (student_id, assignment_id): SubmissionLateness(*values)
        for student_id, assignment_id, *values in gradebook.db.execute(query)
    }
    columns = *_KEY_COLUMNS, notebook.id, notebook.score, notebook.late_submission_penalty
    query = select_submitted_notebooks(*columns, student_id=student_filter).order_by(notebook.id)
    for student_id, assignment_id, submitted_id, score, penalty in gradebook.db.execute(query):
        if fields := lateness.get(
            (student_id, assignment_id)
        ):  # another process may have just added it
            fields.scores[submitted_id], fields.penalties[submitted_id] = score, penalty
    return lateness


def commit_lateness(gradebook: Gradebook, changes: Iterable[SubmissionLateness]) -> None:
    """Write the times and penalties in `changes`, and commit them with any modified records."""
    times: list[dict[str, Any]] = []
    penalties: list[dict[str, Any]] = []
    for change in changes:
        times.append(
            {
                "id": change.submission_id,
                "timestamp": change.timestamp,
                "extension": change.extension,
            }
        )
        for submitted_id, penalty in change.penalties.items():
            penalties.append({"id": submitted_id, "late_submission_penalty": penalty})
    for table, rows in ((SubmittedAssignment, times), (SubmittedNotebook, penalties)):
        if rows:
            gradebook.db.execute(update(table), rows)
    gradebook.db.commit()
