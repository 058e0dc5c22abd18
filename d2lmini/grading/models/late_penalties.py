"""Compute late penalties. `round_late_penalty` is the only function that rounds one.

Every function is pure. Naive datetimes are in UTC, as in nbgrader.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo

from d2lmini.grading.models.grades import POINT_DECIMALS
from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.models.submissions import AttemptNotebook, SubmissionStatus
from d2lmini.grading.models.time_zones import EXTREME_ZONES, format_time, parse_stored_time

DAY = timedelta(days=1)


@dataclass(frozen=True)
class DeadlinePolicy:
    """An assignment's due date, and its penalty rates."""

    due: datetime | None = None
    zone: tzinfo = UTC  # in which days are counted
    lms_zone: tzinfo | None = None  # of the LMS's times; None if unknown
    daily_percent: float | None = None  # of the maximum, for each day begun
    flat_percent: float | None = None  # of the maximum, where days are not counted
    course_rule: str = ""  # "zero", or the name of an nbgrader late plugin


@dataclass(frozen=True)
class SubmissionTiming:
    """The inputs that determine whether one submission is late."""

    student_id: str
    time: str = ""  # ISO; in the LMS's zone if it has no offset
    extension_days: float | None = None
    stored_timestamp: datetime | None = None  # nbgrader's, used if `time` is empty
    stored_extension: timedelta | None = None  # nbgrader's, used if `extension_days` is None
    counted_attempts: Sequence[AttemptNotebook] = ()
    has_late_attempt: bool = False  # the LMS marks any attempt as late, counted or not
    lms_status: SubmissionStatus = field(default_factory=SubmissionStatus)


@dataclass(frozen=True)
class LatePenalty:
    """One submission's penalty, and the times from which it was computed."""

    fraction: float | None  # of the maximum score; None if the policy has no rule that we apply
    days_late: int | None  # None without a due date or a timestamp
    timestamp: datetime | None
    extension: timedelta | None
    notes: list[Issue]
    review_issues: list[Issue]  # why `fraction` is uncertain; empty if it is certain


def compute_late_penalty(policy: DeadlinePolicy, timing: SubmissionTiming) -> LatePenalty:
    """Return the penalty that `policy` gives to a submission with `timing`."""
    timestamp, extension = timing.stored_timestamp, timing.stored_extension
    if timing.time:
        timestamp = to_naive_utc(parse_stored_time(timing.time, policy.lms_zone))
    if policy.due and timing.extension_days is not None:
        extended_due = _to_local_time(policy.due, policy.zone) + timing.extension_days * DAY
        extension = to_naive_utc(extended_due) - policy.due

    days_late = None
    due_notes: list[Issue] = []
    due_issues: list[Issue] = []
    if policy.due and timestamp:
        due = policy.due + (extension or timedelta())
        days_late, due_notes, due_issues = _resolve_days_late(policy, timing, timestamp, due)
    fraction, notes, review_issues = _compute_penalty_fraction(policy, timing, days_late)
    if policy.daily_percent or policy.flat_percent or policy.course_rule:
        review_issues = review_issues or due_issues
    return LatePenalty(fraction, days_late, timestamp, extension, notes or due_notes, review_issues)


def round_late_penalty(penalty_points: float, earned_points: float) -> float:
    """Return the points to deduct: `penalty_points`, rounded, and at most `earned_points`.

    The gradebook and every report use this value. Rounding it again must not change it.
    """
    if penalty_points >= earned_points:
        return earned_points
    return min(earned_points, round(penalty_points, POINT_DECIMALS))


def distribute_late_penalty(penalty_points: float, notebook_scores: Iterable[float]) -> list[float]:
    """Split `penalty_points` over the notebooks in order, taking at most its score from each."""
    deductions = []
    for score in notebook_scores:
        deductions.append(max(0, min(penalty_points, score)))
        penalty_points -= deductions[-1]
    return deductions


def count_days_late(timestamp: datetime, due: datetime, zone: tzinfo) -> int:
    """Return the days begun from `due` to `timestamp`. Each ends at the due time in `zone`."""
    timestamp = timestamp.replace(microsecond=0)  # the deadline includes all of its last second
    if timestamp <= due:
        return 0
    # Two datetimes with the same tzinfo subtract as wall-clock times, ignoring daylight saving.
    return max(1, math.ceil((_to_local_time(timestamp, zone) - _to_local_time(due, zone)) / DAY))


def include_last_minute(due: datetime) -> datetime:
    """Return an LMS's `due` with hh:59 as hh:59:59, as in --due."""
    return due.replace(second=59) if due.minute == 59 else due


def to_naive_utc(aware_time: datetime) -> datetime:
    """Return `aware_time` as nbgrader stores it."""
    return aware_time.astimezone(UTC).replace(tzinfo=None)


def _to_local_time(naive_utc: datetime, zone: tzinfo) -> datetime:
    return naive_utc.replace(tzinfo=UTC).astimezone(zone)


def _resolve_days_late(
    policy: DeadlinePolicy, timing: SubmissionTiming, timestamp: datetime, due: datetime
) -> tuple[int, list[Issue], list[Issue]]:
    """Return the days late by `due` or by the LMS's due date, the notes, and the review issues."""
    status = timing.lms_status
    if status.has_no_due:
        return 0, [], []
    days = count_days_late(timestamp, due, policy.zone)
    if policy.lms_zone is None and timing.time:
        extremes = (to_naive_utc(parse_stored_time(timing.time, zone)) for zone in EXTREME_ZONES)
        if len({count_days_late(each, due, policy.zone) for each in extremes}) > 1:
            return days, [], [Issue(IssueCode.LATENESS_DEPENDS_ON_ZONE)]

    has_extension = timing.extension_days is not None or due != policy.due
    student = {"student": timing.student_id}
    if status.due_error and days and not has_extension:
        parameters = student | {"error": status.due_error}
        return days, [], [Issue(IssueCode.LMS_DUE_DATE_UNKNOWN, parameters)]
    if not status.due:
        return days, [], []
    lms_due = include_last_minute(parse_stored_time(status.due, policy.lms_zone))
    lms_days = count_days_late(timestamp, to_naive_utc(lms_due), policy.zone)
    if lms_days == days or (lms_days > days and has_extension):
        return days, [], []
    notes = [Issue(IssueCode.LMS_DUE_DATE, {"time": format_time(status.due)})]
    if lms_days < days or status.is_individual_due:
        return lms_days, notes, []
    return days, notes, [Issue(IssueCode.LMS_DUE_DATE_EARLIER, student)]


def _compute_penalty_fraction(
    policy: DeadlinePolicy, timing: SubmissionTiming, days_late: int | None
) -> tuple[float | None, list[Issue], list[Issue]]:
    """Return the fraction of the maximum score to deduct, the notes, and the review issues."""
    daily, flat, attempts = policy.daily_percent, policy.flat_percent, timing.counted_attempts
    is_marked_late = any(attempt.is_late for attempt in attempts)
    notes = [Issue(IssueCode.LATE_IN_LMS)] if is_marked_late and days_late is None else []
    has_percentage = daily is not None or flat is not None
    if not has_percentage and policy.course_rule != "zero":
        return None, notes, []
    flat_fraction = (flat or 0) / 100 if has_percentage else 1
    if days_late == 0:
        return 0, [], []
    if days_late is not None:
        return days_late * (daily or 0) / 100 or flat_fraction, [], []
    if is_marked_late and timing.extension_days:
        return 0, [Issue(IssueCode.LATE_WITH_EXTENSION)], []
    if is_marked_late and (flat is not None or not daily):
        return flat_fraction, notes, []
    student = {"student": timing.student_id}
    if is_marked_late:
        return 0, [], [Issue(IssueCode.LATE_BY_UNKNOWN_DAYS, student)]
    is_on_time = attempts and all(attempt.is_late is False for attempt in attempts)
    if is_on_time or not (daily or flat):
        return 0, [], []
    if any(attempt.is_from_lms for attempt in attempts):
        return 0, [], [Issue(IssueCode.UNDATED_IN_LMS, student)]
    if timing.has_late_attempt:
        return flat_fraction, [], [Issue(IssueCode.UNDATED_REPLACES_LATE, student)]
    return 0, [], [Issue(IssueCode.UNDATED, student)]
