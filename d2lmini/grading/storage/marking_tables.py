"""The marking tables. Marks refer to nbgrader's ids, which survive a rename or a resubmission."""

from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from d2lmini.grading.storage.tables import TableBase


class MarkRecord(TableBase):
    """One revision of a mark. Rows are never deleted, so they form the mark's history."""

    __tablename__ = "d2lmini_mark"

    id: Mapped[int] = mapped_column("id", primary_key=True)
    grade_id: Mapped[str] = mapped_column("grade_id", index=True)
    cell_id: Mapped[str] = mapped_column("cell_id", index=True)
    is_latest: Mapped[bool] = mapped_column("latest", default=True)
    marker: Mapped[str] = mapped_column("marker")
    time: Mapped[float] = mapped_column("time")  # seconds since 1970
    answer_text: Mapped[str] = mapped_column("answer")  # as the marker saw it

    points: Mapped[float | None] = mapped_column("points")
    item_fractions: Mapped[dict[str, float]] = mapped_column("shares", JSON)
    # what the marker added to the rubric's total
    adjustment: Mapped[float] = mapped_column("adjustment")
    extra_credit: Mapped[float | None] = mapped_column("extra")
    comment: Mapped[str] = mapped_column("comment")


class RubricRecord(TableBase):
    __tablename__ = "d2lmini_rubric"

    cell_id: Mapped[str] = mapped_column("cell_id", primary_key=True)
    rubric: Mapped[dict[str, Any]] = mapped_column("rubric", JSON)


class LeaseRecord(TableBase):
    """An entry that a marker has open in a browser tab."""

    __tablename__ = "d2lmini_lease"

    grade_id: Mapped[str] = mapped_column("grade_id", primary_key=True)
    tab_id: Mapped[str] = mapped_column("tab")
    marker: Mapped[str] = mapped_column("marker")
    expires_at: Mapped[float] = mapped_column("until")


class DecisionRecord(TableBase):
    """A marker flagged a submission, or resolved its review."""

    __tablename__ = "d2lmini_decision"

    id: Mapped[int] = mapped_column("id", primary_key=True)
    student_id: Mapped[str] = mapped_column("student")
    assignment_id: Mapped[str] = mapped_column("lesson")
    marker: Mapped[str] = mapped_column("marker")
    time: Mapped[float] = mapped_column("time")
    is_resolved: Mapped[bool] = mapped_column("settled")
    note: Mapped[str] = mapped_column("note")
