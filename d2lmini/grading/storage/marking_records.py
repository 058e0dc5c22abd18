"""The typed records that the marking queries take and return."""

from dataclasses import dataclass, field
from pathlib import Path

from d2lmini.grading.storage.class_directory import ClassDirectory


@dataclass(frozen=True)
class Mark:
    """The points and comment that a marker gave to one answer."""

    points: float | None = None
    item_fractions: dict[str, float] = field(default_factory=dict)  # by rubric item id
    adjustment: float = 0  # added to the items' total
    extra_credit: float | None = None
    comment: str = ""


@dataclass(frozen=True)
class MarkingEntry:
    """One student's grade for one question."""

    id: str  # of nbgrader's grade
    cell_id: str
    submitted_notebook_id: str
    cell_name: str
    student_id: str
    student_name: str
    assignment_id: str
    notebook: str
    maximum: float  # in the edition of the lesson that graded it
    auto_score: float | None
    answer_version: str  # a digest of the answer, with any documents and modules that belong to it
    needs_marking: bool
    is_flagged: bool
    mark: Mark
    marker: str  # "" if the mark is from the formgrader
    time: float | None

    @property
    def points(self) -> float | None:
        return self.auto_score if self.mark.points is None else self.mark.points

    @property
    def is_marked(self) -> bool:
        return not self.needs_marking and (self.mark.points is not None or bool(self.marker))

    @property
    def is_outdated(self) -> bool:
        """Whether the mark or comment was given for another answer or another maximum."""
        return self.needs_marking and self.points is not None

    def get_notebook_path(self, class_directory: ClassDirectory) -> Path:
        key = self.student_id, self.assignment_id
        return class_directory.get_notebook_path("autograded", *key, self.notebook)


@dataclass(frozen=True)
class MarkingProgress:
    """The number of a question's entries in each state."""

    cell_id: str
    assignment_id: str
    notebook: str
    cell_name: str
    answer_count: int
    pending_count: int
    failed_count: int
    marked_count: int


@dataclass(frozen=True, kw_only=True)
class MarkRevision(Mark):
    """A mark in the history of an entry."""

    marker: str
    time: float  # seconds since the epoch
    answer_text: str  # the text that the marker saw


@dataclass(frozen=True)
class ReviewDecision:
    """A marker flagged a submission, or resolved its review."""

    student_id: str
    assignment_id: str
    marker: str
    time: float  # seconds since the epoch
    is_resolved: bool  # False for a flag
    note: str
