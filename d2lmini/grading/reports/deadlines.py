"""Apply the penalties that `late_penalties` computes to the gradebook."""

from dataclasses import replace
from datetime import datetime

from d2lmini.common.serialization import decode
from d2lmini.grading.ingestion.attempt_selection import build_rank_key
from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.models.late_penalties import (
    DeadlinePolicy,
    SubmissionTiming,
    compute_late_penalty,
    distribute_late_penalty,
    round_late_penalty,
)
from d2lmini.grading.models.submissions import AttemptNotebook, SubmissionStatus
from d2lmini.grading.models.time_zones import parse_zone
from d2lmini.grading.storage import grade_queries
from d2lmini.grading.storage.grade_queries import SubmissionLateness
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.tables import LatePolicy, SubmissionRecord


def apply_late_penalties(gradebook: Gradebook, student_id: str | None = None) -> None:
    """Update the times, extensions and penalties of every submission, or of `student_id`'s."""
    records = gradebook.read_records(student_id=student_id)
    late_policies = gradebook.read_late_policies()
    policies = {
        assignment_id: _build_policy(late_policies.get(assignment_id) or LatePolicy(), due)
        for assignment_id, due in grade_queries.read_due_dates(gradebook).items()
    }
    maxima = grade_queries.read_notebook_maxima(gradebook)
    lateness = grade_queries.read_lateness(gradebook, student_id)
    # The loop runs no query, so the write lock is taken only for the final commit.
    changes = []
    for key, record in records.items():
        policy, stored = policies.get(record.assignment_id), lateness.get(key)
        if policy is None:
            continue
        if record.manual_score is not None and not record.is_graded:
            maximum = sum(maxima.get(record.assignment_id, {}).values())
            _apply_manual_score_penalty(record, policy, stored, maximum)
        elif stored and stored.scores:
            updated = _apply_graded_penalty(record, policy, stored)
            if updated != stored:
                changes.append(updated)
    grade_queries.commit_lateness(gradebook, changes)


def _build_policy(late_policy: LatePolicy, due: datetime | None) -> DeadlinePolicy:
    lms_zone_name = late_policy.lms_zone or late_policy.zone
    return DeadlinePolicy(
        due=due,
        zone=parse_zone(late_policy.zone or late_policy.lms_zone or "UTC"),
        lms_zone=parse_zone(lms_zone_name) if lms_zone_name else None,
        daily_percent=late_policy.daily_percent,
        flat_percent=late_policy.flat_percent,
        course_rule=late_policy.course_rule or "",
    )


def _build_timing(record: SubmissionRecord, stored: SubmissionLateness | None) -> SubmissionTiming:
    return SubmissionTiming(
        student_id=record.student_id,
        time=record.time_override or record.submission_time,
        extension_days=record.extension_days,
        stored_timestamp=stored.timestamp if stored else None,
        stored_extension=stored.extension if stored else None,
        counted_attempts=decode(list(record.selected_notebooks.values()), list[AttemptNotebook]),
        has_late_attempt=any(attempt["late"] for attempt in record.attempt_notebooks),
        lms_status=decode(record.lms_status, SubmissionStatus),
    )


def _apply_graded_penalty(
    record: SubmissionRecord, policy: DeadlinePolicy, stored: SubmissionLateness
) -> SubmissionLateness:
    """Set the late note and review reason of `record`. Return `stored` with its new values."""
    penalty = compute_late_penalty(policy, _build_timing(record, stored))
    record.late_notes, record.late_review_issues = penalty.notes, penalty.review_issues
    updated = replace(stored, timestamp=penalty.timestamp, extension=penalty.extension)
    if penalty.fraction is None:  # keep the penalties that nbgrader's late plugin stored
        if penalty.days_late and not any(stored.penalties.values()):
            _report_unapplied_rule(record, policy)
        return updated
    maximum = sum(points for each in record.results.values() for points in each["maxima"].values())
    penalty_points = round_late_penalty(penalty.fraction * maximum, sum(stored.scores.values()))
    deductions = distribute_late_penalty(penalty_points, stored.scores.values())
    pairs = zip(stored.scores, deductions, strict=True)
    penalties = {submitted_id: points or None for submitted_id, points in pairs}
    return replace(updated, penalties=penalties)


def _apply_manual_score_penalty(
    record: SubmissionRecord,
    policy: DeadlinePolicy,
    stored: SubmissionLateness | None,
    maximum: float,
) -> None:
    """Set `record.manual_score_penalty`. If no attempt is readable, the latest one counts."""
    timing = replace(_build_timing(record, stored), stored_timestamp=None)
    if not record.selected_notebooks and record.attempt_notebooks:
        attempts = decode(record.attempt_notebooks, list[AttemptNotebook])
        latest = max(attempts, key=build_rank_key(attempts, policy.lms_zone))
        worksheet_time = timing.lms_status.time if latest.is_from_lms else ""
        time = record.time_override or latest.time or worksheet_time
        timing = replace(timing, time=time, counted_attempts=[latest])
    penalty = compute_late_penalty(policy, timing)
    if record.manual_score_penalty is None:
        exemption = [Issue(IssueCode.MANUAL_SCORE_EXEMPT)]
        record.late_notes, record.late_review_issues = exemption if penalty.fraction else [], []
        return
    record.late_notes, record.late_review_issues = penalty.notes, penalty.review_issues
    if penalty.fraction is None and penalty.days_late:
        _report_unapplied_rule(record, policy)
    record.manual_score_penalty = (penalty.fraction or 0) * maximum


def _report_unapplied_rule(record: SubmissionRecord, policy: DeadlinePolicy) -> None:
    if policy.course_rule:
        issue = Issue(IssueCode.LATE_PLUGIN_NOT_RUN, {"plugin": policy.course_rule})
        record.late_review_issues = [issue]
