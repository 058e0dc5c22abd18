"""Decide whether a score or feedback is withheld from the LMS, and describe why."""

from enum import Enum, auto

from d2lmini.grading.models.grades import SubmissionGrade


class WithholdingReason(Enum):
    # Scores and feedback.
    MISSING = auto()
    EXCUSED = auto()
    UNREADABLE = auto()
    UNSCORED = auto()
    NEEDS_REVIEW = auto()
    NEEDS_MARKING = auto()
    # Scores.
    MISSING_OR_UNMATCHED = auto()
    AMBIGUOUS_ROW = auto()
    LOCKED_IN_LMS = auto()
    MODIFIED_IN_LMS = auto()
    DOUBLE_PENALTY = auto()
    # Feedback.
    NOT_IN_DOWNLOAD = auto()
    NO_ADDRESS = auto()
    ADDRESS_NOT_STORED = auto()
    TEAM_NOT_FINAL = auto()
    TEAM_PAGES_DIFFER = auto()


PARTIAL_HINT = " (--partial sends the points so far)"
# Each follows the student's name.
MESSAGE_TEMPLATES = {
    WithholdingReason.MISSING: "handed in nothing",
    WithholdingReason.EXCUSED: "is excused",
    WithholdingReason.UNREADABLE: "handed in something unreadable",
    WithholdingReason.UNSCORED: "has no score yet (run `d2lmini grade` again)",
    WithholdingReason.NEEDS_REVIEW: "needs review" + PARTIAL_HINT,
    WithholdingReason.NEEDS_MARKING: "still needs marking" + PARTIAL_HINT,
    WithholdingReason.MISSING_OR_UNMATCHED: "handed in nothing, or is one of those not matched",
    WithholdingReason.AMBIGUOUS_ROW: "fits several students: {student_ids}",
    WithholdingReason.LOCKED_IN_LMS: "has a grade that is locked or overridden in the gradebook",
    WithholdingReason.MODIFIED_IN_LMS: "has {old}, entered in the LMS since the last export"
    " (to replace it with {new}, clear that cell of {filename})",
    WithholdingReason.DOUBLE_PENALTY: "has a late penalty here, and the LMS deducts its own as well"
    " (turn that off and run `d2lmini grade` with the URL again, or run"
    " `d2lmini grade --late-penalty 0 --late-flat 0` for the lesson)",
    WithholdingReason.NOT_IN_DOWNLOAD: "is in no download: send {page} yourself",
    WithholdingReason.NO_ADDRESS: "handed in nothing that the LMS's upload can answer:"
    " send {page} yourself",
    WithholdingReason.ADDRESS_NOT_STORED: "was graded by d2lmini 0.1.0, which kept no address:"
    " grade the download again",
    WithholdingReason.TEAM_NOT_FINAL: "is in {team}, whose feedback is not final for all",
    WithholdingReason.TEAM_PAGES_DIFFER: "differs from others in {team}, who would all get one"
    " page: send {page} yourself",
}


def find_withholding_reason(
    grade: SubmissionGrade, allow_partial: bool
) -> WithholdingReason | None:
    """Return why `grade` must not be sent to the LMS, or None if it may be."""
    if grade.status in ("missing", "excused", "unreadable"):
        return WithholdingReason[grade.status.upper()]
    if grade.score is None:
        return WithholdingReason.UNSCORED
    return None if grade.is_final or allow_partial else WithholdingReason[grade.status.upper()]
