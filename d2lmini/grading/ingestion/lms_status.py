"""Turn the LMS status of a submission into notes and review issues."""

from d2lmini.common.serialization import decode
from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.models.submissions import SubmissionStatus
from d2lmini.grading.models.time_zones import format_time, has_offset, may_be_later
from d2lmini.grading.storage.tables import SubmissionRecord


def list_status_review_issues(record: SubmissionRecord) -> list[Issue]:
    """Return the reasons that the graded attempt may not be the one that the student submitted."""
    status = decode(record.lms_status, SubmissionStatus)
    is_from_lms = any(candidate["from_lms"] for candidate in record.selected_notebooks.values())
    if status.state == "draft":
        return [Issue(IssueCode.LMS_DRAFT)]
    if status.state == "unknown":
        quoted_label = f" {status.label!r}" if status.label else ""
        return [Issue(IssueCode.LMS_STATUS_UNKNOWN, {"quoted_label": quoted_label})]
    if status.state == "absent" and is_from_lms:
        return [Issue(IssueCode.LMS_SUBMISSION_ABSENT)]
    lms_times = [
        candidate["time"] for candidate in record.attempt_notebooks if candidate["from_lms"]
    ]
    if not status.time:
        return []
    if status.is_from_api:  # it has the latest attempt, so any later one is no longer listed
        times = (each["time"] for each in record.selected_notebooks.values() if each["from_lms"])
        is_absent = any(has_offset(time) and may_be_later(time, status.time) for time in times)
        return [Issue(IssueCode.LMS_SUBMISSION_ABSENT)] if is_absent else []
    if lms_times and all(time and may_be_later(status.time, time) for time in lms_times):
        return [Issue(IssueCode.LMS_LATER_SUBMISSION, {"time": format_time(status.time)})]
    return []


def list_status_notes(record: SubmissionRecord) -> list[Issue]:
    """Return the note for a status of `record` that is informational and needs no review."""
    status = decode(record.lms_status, SubmissionStatus)
    if status.state == "reopened" and record.is_submitted:
        return [Issue(IssueCode.LMS_REOPENED)]
    if status.state == "reopened":
        return [Issue(IssueCode.LMS_REOPENED_WITHOUT_FILES)]
    if status.state == "draft" and not record.is_submitted:
        return [Issue(IssueCode.LMS_DRAFT)]
    if status.state == "submitted" and not record.is_submitted:
        return [Issue(IssueCode.LMS_SUBMISSION_NOT_DOWNLOADED)]
    if status.due and status.is_individual_due and not record.is_submitted:
        return [Issue(IssueCode.LMS_DUE_DATE, {"time": format_time(status.due)})]
    return []
