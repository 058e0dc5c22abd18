"""Collect the reasons that a submission needs a review."""

from d2lmini.common.serialization import decode
from d2lmini.grading.ingestion.lms_status import list_status_review_issues
from d2lmini.grading.models.grades import format_points
from d2lmini.grading.models.issues import Issue, IssueCode, ScoreChangeCause
from d2lmini.grading.models.score_changes import ScoreChange
from d2lmini.grading.storage.tables import SubmissionRecord


def list_review_issues(record: SubmissionRecord) -> list[Issue]:
    """Return the review issues of `record` from its import, its results and its last regrade."""
    issues = [*record.review_issues, *list_status_review_issues(record)]
    issues += record.variant_review_issues
    for stored in record.results.values():
        issues += decode(stored["result"]["doubts"], list[Issue])
    if record.manual_score is not None and record.is_graded:
        points = format_points(record.manual_score)
        issues.append(Issue(IssueCode.MANUAL_SCORE_SUPERSEDED, {"points": points}))
    change = decode(record.score_change, ScoreChange) if record.score_change else None
    loss = change.get_parameters() if change and change.after[0] < change.before[0] else {}
    if loss.get("cause") == ScoreChangeCause.RERUN:
        issues.append(Issue(IssueCode.POINTS_FELL, loss))
    for stored in record.selected_notebooks.values():
        if stored["unsure"]:
            attempt = {"student": record.student_id, "assignment": record.assignment_id}
            attempt["directory"] = stored["folder"]
            if loss.get("cause") == ScoreChangeCause.SUBMISSION_CHANGED:
                issues.append(Issue(IssueCode.POINTS_FELL_IN_UNCERTAIN_DOWNLOAD, loss | attempt))
            else:
                issues.append(Issue(IssueCode.UNCERTAIN_DOWNLOAD, attempt))
    return issues
