"""The interface through which `publish` writes to an LMS, and the rule for what it may replace."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from d2lmini.grading.lms.api.records import LmsParticipant
from d2lmini.grading.models.grades import format_points

# The `LmsGrade.hidden_revision` of a comment that no update can have written.
UNKNOWN_REVISION = "unknown"


class GradeWithheldError(Exception):
    """One student's grade cannot be written. The message follows the student's name."""


@dataclass(frozen=True)
class LmsGrade:
    """What the LMS stores for one participant, whoever wrote it."""

    key: str  # identifies the participant in this assignment, also after names are revealed
    score: float | None = None  # before any late penalty of the LMS
    is_excused: bool = False
    has_late_penalty: bool = False  # the LMS may deduct its own from `score`
    # If the API hides a comment that a write would replace: a value that changes when it does.
    hidden_revision: str = ""
    has_hidden_files: bool = False  # a write of files may delete some that the API does not list
    sharing_team: str = ""  # the name of a team to whose members the LMS copies a written score

    def has_score(self, score: str) -> bool:
        return self.score is not None and format_points(self.score) == score


@dataclass(frozen=True)
class GradeUpdate:
    """The grade to write for one participant, and what earlier runs wrote, which it replaces."""

    score: str  # on the LMS's scale, as `format_points` returns it
    comment_lines: Sequence[str]
    files: Mapping[str, bytes]  # by a filename that contains a digest; {} keeps the LMS's files
    has_late_penalty: bool  # `score` includes one
    previous_scores: Collection[str]
    previous_comment_lines: Collection[str]
    own_files: Collection[tuple[str, int]]  # the name and size of these and earlier files
    previous_revision: str  # `LmsGrade.hidden_revision` after the last write


class GradeWriter(ABC):
    """Writes the grades of one assignment. `write_grade` runs in several threads."""

    @abstractmethod
    def list_grades(self, participants: Sequence[LmsParticipant]) -> dict[str, LmsGrade]:
        """Return the grade of each of `participants` by its key, in few requests."""

    def list_locked_user_ids(self) -> set[str]:
        """Return the users whose gradebook cell ignores a write. This may be slow."""
        return set()

    @abstractmethod
    def write_grade(self, participant: LmsParticipant, update: GradeUpdate) -> LmsGrade:
        """Write `update` idempotently, and return the grade as read back.

        An implementation calls `validate_update` on a grade that it reads after any upload, as its
        last request before the write. It raises `GradeWithheldError` if the result is incomplete.
        """


def validate_update(grade: LmsGrade, update: GradeUpdate) -> None:
    """Raise `GradeWithheldError` unless `update` may replace `grade`."""
    if grade.is_excused:
        raise GradeWithheldError("is excused in the LMS")
    if grade.score is not None and not any(
        map(grade.has_score, (update.score, *update.previous_scores))
    ):
        raise GradeWithheldError(
            f"has {format_points(grade.score)}, entered in the LMS"
            f" (to replace it with {update.score}, clear it there)"
        )
    if grade.has_late_penalty and update.has_late_penalty:
        raise GradeWithheldError(
            "has a late penalty here, and the LMS deducts its own as well (turn that off, or"
            " run `d2lmini grade --late-penalty 0 --late-flat 0` for the lesson)"
        )
    if grade.hidden_revision not in ("", update.previous_revision):
        raise GradeWithheldError(
            "may have someone's comment, which the LMS hides until the grade is released"
            " (release it, and publish again)"
        )
