"""One student's grade in one assignment: a row of `grades.csv`, the report and the export."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from d2lmini.grading.models.issues import Issue, format_issues

GradeStatus = Literal["graded", "needs_marking", "needs_review", "unreadable", "missing", "excused"]
POINT_DECIMALS = 2  # as in an LMS's gradebook


def format_points(points: float) -> str:
    """Format `points` for a page, a note or a comment: rounded, with no trailing zeros."""
    rounded = round(points, POINT_DECIMALS) + 0.0  # adding 0.0 turns -0.0 into 0.0
    return f"{rounded:.{POINT_DECIMALS}f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class SubmissionGrade:
    """The dictionaries are by nbgrader cell id, or by `NOTEBOOK/ID` with several notebooks."""

    student_id: str
    assignment_id: str  # "" for an unreadable file that matches no assignment
    score: float | None  # after any late penalty; None if there is nothing to score
    max_score: float | None
    status: GradeStatus
    issues: list[Issue] = field(default_factory=list)
    has_unmarked_answer: bool = False  # whatever the status
    late_penalty: float = 0
    points: dict[str, float | None] = field(default_factory=dict)  # None: not marked yet
    comments: dict[str, str] = field(default_factory=dict)
    mistakes: dict[str, str] = field(default_factory=dict)
    student_name: str = ""
    notebook_ids: tuple[str, ...] = ()  # all of the assignment's, submitted or not
    max_points: dict[str, float] = field(default_factory=dict)  # in the revision that was graded
    titles: dict[str, str] = field(default_factory=dict)
    answer_digests: dict[str, str] = field(default_factory=dict)  # a mark applies to one digest
    overridden_points: dict[str, float] = field(default_factory=dict)  # replaced automatic scores
    rubric_lines: dict[str, list[str]] = field(default_factory=dict)  # the marker's reasons
    outdated_marks: dict[str, bool] = field(default_factory=dict)  # a marker must confirm these
    attempt_labels: tuple[tuple[str, str], ...] = ()  # (directory name, label), if several

    @property
    def note(self) -> str:
        """The text of `issues`."""
        return format_issues(self.issues)

    @property
    def is_final(self) -> bool:
        """Whether the score may go to the LMS and to the student."""
        return self.status == "graded"

    @property
    def student_label(self) -> str:
        """The student's name and id, since an id may be only a number."""
        name, student_id = self.student_name, self.student_id
        return student_id if name in student_id else f"{name} ({student_id})"

    @property
    def is_excused(self) -> bool:
        return self.status == "excused"

    @property
    def counted_maximum(self) -> float:
        """The points that the assignment adds to the maximum of a total."""
        return 0 if self.is_excused else self.max_score or 0

    def label_file(self, directory: str, filename: str) -> str:
        """Return `filename`, with the label of the attempt in `directory` if there are several."""
        label = dict(self.attempt_labels).get(directory)
        return f"{filename}, {label}" if label else filename

    def get_cell_key(self, notebook_id: str, cell_id: str) -> str:
        """Return the key of `cell_id` in this record's dictionaries."""
        return f"{notebook_id}/{cell_id}" if len(self.notebook_ids) > 1 else cell_id

    def select_notebook(self, notebook_id: str) -> Self:
        """Return a copy with only the cells of `notebook_id`, by cell id, and the same totals."""
        prefix = self.get_cell_key(notebook_id, "")
        filtered: dict[str, Any] = {
            name: {key.removeprefix(prefix): cells[key] for key in cells if key.startswith(prefix)}
            for name, cells in vars(self).items()
            if isinstance(cells, dict)
        }
        return replace(self, notebook_ids=(notebook_id,), **filtered)
