"""Queries on marks, rubrics and review decisions. Write only inside `begin_transaction()`."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, fields

from nbgrader.api import (
    Assignment,
    BaseCell,
    Comment,
    Grade,
    GradeCell,
    Notebook,
    SubmittedAssignment,
    SubmittedNotebook,
)
from sqlalchemy import and_, delete, func, insert, select, update
from sqlalchemy.orm import aliased

from d2lmini.common.serialization import encode
from d2lmini.grading.models.rubrics import Rubric
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.joins import select_active_grades, select_cell_rows
from d2lmini.grading.storage.marking_records import (
    Mark,
    MarkingEntry,
    MarkingProgress,
    MarkRevision,
    ReviewDecision,
)
from d2lmini.grading.storage.marking_tables import DecisionRecord, MarkRecord, RubricRecord
from d2lmini.grading.storage.tables import SubmissionKey, SubmissionRecord

RubricUse = tuple[Rubric, dict[str, float]]  # a question's rubric, and a mark's item fractions

# nbgrader attaches a written answer's comment to a second cell of the same name. It has no comment
# for a test, so d2lmini attaches one to the test's own cell.
_SolutionCell = aliased(BaseCell)
_COMMENT_CELL_ID = func.coalesce(
    select(_SolutionCell.id)
    .where(_SolutionCell.name == BaseCell.name, _SolutionCell.notebook_id == BaseCell.notebook_id)
    .where(_SolutionCell.type == "SolutionCell")
    .correlate(BaseCell)
    .scalar_subquery(),
    BaseCell.id,
)
# Joins a grade to the revision that set it. A score typed in the formgrader since has none.
_IS_SOURCE_OF_GRADE = and_(
    MarkRecord.grade_id == Grade.id,
    MarkRecord.is_latest,
    MarkRecord.points.is_not_distinct_from(Grade.manual_score),
)


def read_entries(
    gradebook: Gradebook,
    *,
    entry_ids: Collection[str] | None = None,
    cell_id: str | None = None,
    submitted_notebook_id: str | None = None,
    student_ids: Collection[str] | None = None,
) -> list[MarkingEntry]:
    """Return the entries that match every filter, in an order that identifies no student."""
    conditions = []
    if entry_ids is not None:
        conditions.append(Grade.id.in_(entry_ids))
    if cell_id is not None:
        conditions.append(Grade.cell_id == cell_id)
    if submitted_notebook_id is not None:
        conditions.append(Grade.notebook_id == submitted_notebook_id)
    if student_ids is not None:
        conditions.append(SubmissionRecord.student_id.in_(student_ids))
    columns = {
        "id": Grade.id,
        "cell_id": Grade.cell_id,
        "submitted_notebook_id": SubmittedNotebook.id,
        "cell_name": BaseCell.name,
        "student_id": SubmissionRecord.student_id,
        "student_name": SubmissionRecord.student_name,
        "assignment_id": SubmissionRecord.assignment_id,
        "notebook": Notebook.name,
        "auto_score": Grade.auto_score,
        "needs_marking": Grade.needs_manual_grade,
        "is_flagged": SubmittedNotebook.flagged,
        "marker": func.coalesce(MarkRecord.marker, ""),
        "time": MarkRecord.time,
    }
    mark_columns = (
        Grade.manual_score,
        MarkRecord.item_fractions,
        MarkRecord.adjustment,
        Grade.extra_credit,
    )
    query = select_active_grades(
        SubmissionRecord.results, *mark_columns, Comment.manual_comment, *columns.values()
    )
    commented = and_(
        Comment.notebook_id == SubmittedNotebook.id, Comment.cell_id == _COMMENT_CELL_ID
    )
    query = query.outerjoin(MarkRecord, _IS_SOURCE_OF_GRADE).outerjoin(Comment, commented)
    rows = gradebook.db.execute(query.where(*conditions).order_by(Grade.notebook_id))
    entries = []
    for results, points, fractions, adjustment, extra, text, *values in rows:
        attributes = dict(zip(columns, values, strict=True))
        mark = Mark(points, fractions or {}, adjustment or 0, extra or None, (text or "").strip())
        graded, name = results.get(attributes["notebook"], {}), attributes["cell_name"]
        if name in graded.get("maxima", {}):
            maximum, version = graded["maxima"][name], graded["result"]["written"].get(name, "")
            entries.append(
                MarkingEntry(**attributes, maximum=maximum, answer_version=version, mark=mark)
            )
    return entries


def count_entries(gradebook: Gradebook, cell_id: str | None = None) -> list[MarkingProgress]:
    """Return the marking progress of each question, or only of `cell_id`."""
    test = GradeCell.__table__.c
    counts = (
        func.count(),
        func.count().filter(Grade.needs_manual_grade),
        func.count().filter(Grade.auto_score < test.max_score),
        func.count(Grade.manual_score),
    )
    query = select_active_grades(
        Grade.cell_id, SubmissionRecord.assignment_id, Notebook.name, BaseCell.name, *counts
    )
    query = query.outerjoin(test.id.table, test.id == Grade.cell_id).group_by(Grade.cell_id)
    if cell_id is not None:
        query = query.where(Grade.cell_id == cell_id)
    return [MarkingProgress(*row) for row in gradebook.db.execute(query)]


def write_mark(gradebook: Gradebook, entry: MarkingEntry, mark: Mark) -> None:
    """Write `mark` to nbgrader's grade and comment for `entry`."""
    session = gradebook.db
    is_unmarked = mark.points is None and entry.auto_score is None
    grade = update(Grade).where(Grade.id == entry.id)
    session.execute(
        grade.values(
            manual_score=mark.points, extra_credit=mark.extra_credit, needs_manual_grade=is_unmarked
        )
    )
    cell_id = session.scalar(select(_COMMENT_CELL_ID).where(BaseCell.id == entry.cell_id))
    key = {"cell_id": cell_id, "notebook_id": entry.submitted_notebook_id}
    text = mark.comment or None
    result = session.execute(update(Comment).filter_by(**key).values(manual_comment=text))
    if text and not result.rowcount:
        session.execute(insert(Comment).values(**key, manual_comment=text))


def rescore_mark(gradebook: Gradebook, entry: MarkingEntry, mark: Mark) -> None:
    """Give `entry` the points and item fractions of `mark`, without adding a revision."""
    latest = update(MarkRecord).filter_by(grade_id=entry.id, is_latest=True)
    gradebook.db.execute(latest.values(item_fractions=mark.item_fractions, points=mark.points))
    gradebook.db.execute(update(Grade).filter_by(id=entry.id).values(manual_score=mark.points))


def append_mark_revision(
    gradebook: Gradebook, entry: MarkingEntry, answer_text: str, mark: Mark, marker: str
) -> None:
    """Add `mark`, which `marker` gave to `answer_text`, to the history of `entry`."""
    gradebook.db.execute(update(MarkRecord).filter_by(grade_id=entry.id).values(is_latest=False))
    revision = asdict(mark) | {"marker": marker, "time": time.time(), "answer_text": answer_text}
    statement = insert(MarkRecord).values(grade_id=entry.id, cell_id=entry.cell_id, **revision)
    gradebook.db.execute(statement)


def read_mark_history(gradebook: Gradebook, entry: MarkingEntry) -> list[MarkRevision]:
    """Return the revisions of the mark of `entry`, the latest first."""
    query = select(*(getattr(MarkRecord, field.name) for field in fields(MarkRevision)))
    query = query.where(MarkRecord.grade_id == entry.id).order_by(MarkRecord.id.desc())
    return [MarkRevision(**row) for row in gradebook.db.execute(query).mappings()]


def read_recent_comments(gradebook: Gradebook, cell_id: str, limit: int) -> list[str]:
    """Return up to `limit` current comments on the question `cell_id`, the latest first."""
    query = select(MarkRecord.comment).filter_by(cell_id=cell_id, is_latest=True)
    query = query.where(MarkRecord.comment != "").order_by(MarkRecord.id.desc()).limit(limit)
    return list(gradebook.db.scalars(query))


def read_rubric(gradebook: Gradebook, cell_id: str) -> Rubric | None:
    """Return the stored rubric of the question `cell_id`, if it has one."""
    stored = gradebook.db.scalar(select(RubricRecord.rubric).filter_by(cell_id=cell_id))
    return Rubric.from_json(stored) if stored else None


def write_rubric(gradebook: Gradebook, cell_id: str, rubric: Rubric) -> None:
    """Replace the stored rubric of the question `cell_id` with `rubric`."""
    gradebook.db.execute(delete(RubricRecord).filter_by(cell_id=cell_id))
    gradebook.db.execute(insert(RubricRecord).values(cell_id=cell_id, rubric=encode(rubric)))


def read_rubric_uses(
    gradebook: Gradebook, student_filter: str | None
) -> dict[SubmissionKey, dict[tuple[str, str], RubricUse]]:
    """Return each mark's rubric and item fractions, by submission, then by notebook and cell."""
    rubrics: dict[str, Rubric] = defaultdict(Rubric)
    for cell_id, stored in gradebook.db.execute(select(RubricRecord.cell_id, RubricRecord.rubric)):
        rubrics[cell_id] = Rubric.from_json(stored)
    names = (SubmittedAssignment.student_id, Assignment.name, Notebook.name, BaseCell.name)
    query = select_cell_rows(
        Grade, *names, BaseCell.id, MarkRecord.item_fractions, student_id=student_filter
    )
    rows = gradebook.db.execute(query.join(MarkRecord, _IS_SOURCE_OF_GRADE))
    uses: dict[SubmissionKey, dict[tuple[str, str], RubricUse]] = defaultdict(dict)
    for student_id, assignment_id, notebook, cell, cell_id, item_fractions in rows:
        uses[student_id, assignment_id][notebook, cell] = rubrics[cell_id], item_fractions
    return uses


def read_decisions(gradebook: Gradebook) -> list[ReviewDecision]:
    """Return every decision in the class, the earliest first."""
    query = select(*(getattr(DecisionRecord, field.name) for field in fields(ReviewDecision)))
    return [ReviewDecision(*row) for row in gradebook.db.execute(query.order_by(DecisionRecord.id))]


def count_decisions(gradebook: Gradebook, student_id: str, assignment_id: str) -> int:
    """Return how many decisions the submission has. None is ever deleted."""
    query = gradebook.db.query(DecisionRecord)
    return int(query.filter_by(student_id=student_id, assignment_id=assignment_id).count())


def add_decision(gradebook: Gradebook, decision: ReviewDecision) -> None:
    """Store `decision`."""
    gradebook.db.add(DecisionRecord(**asdict(decision)))
