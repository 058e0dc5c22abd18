"""The joins from nbgrader's grades and comments to their student, assignment and notebook."""

from typing import Any

from nbgrader.api import (
    Assignment,
    BaseCell,
    Grade,
    Notebook,
    SubmittedAssignment,
    SubmittedNotebook,
)
from sqlalchemy import Select, and_, select

from d2lmini.grading.storage.tables import SubmissionRecord


def select_submitted_notebooks(*columns: Any, student_id: str | None = None) -> Select[Any]:
    """Select `columns` for each submitted notebook, or only for those of `student_id`."""
    query = (
        select(*columns)
        .select_from(SubmittedNotebook)
        .join(SubmittedAssignment, SubmittedAssignment.id == SubmittedNotebook.assignment_id)
        .join(Assignment, Assignment.id == SubmittedAssignment.assignment_id)
        .join(Notebook, Notebook.id == SubmittedNotebook.notebook_id)
    )
    return (
        query if student_id is None else query.where(SubmittedAssignment.student_id == student_id)
    )


def select_cell_rows(table: Any, *columns: Any, student_id: str | None = None) -> Select[Any]:
    """Select `columns` for each row of `table`, which is nbgrader's `Grade` or `Comment`."""
    return (
        select_submitted_notebooks(*columns, student_id=student_id)
        .join(table, table.notebook_id == SubmittedNotebook.id)
        .join(BaseCell, BaseCell.id == table.cell_id)
    )


def select_active_grades(*columns: Any) -> Select[Any]:
    """Select `columns` for each grade, except in dropped, unreadable and excused submissions."""
    has_same_key = and_(
        SubmissionRecord.student_id == SubmittedAssignment.student_id,
        SubmissionRecord.assignment_id == Assignment.name,
    )
    query = select_cell_rows(Grade, *columns).join(SubmissionRecord, has_same_key)
    return query.where(
        SubmissionRecord.unreadable_reason == "",
        SubmissionRecord.is_submitted,
        ~SubmissionRecord.is_excused,
    )
