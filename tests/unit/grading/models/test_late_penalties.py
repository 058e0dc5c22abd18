"""The late penalty's arithmetic, with no gradebook and no kernel."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.models.late_penalties import (
    DeadlinePolicy,
    SubmissionTiming,
    compute_late_penalty,
    count_days_late,
    distribute_late_penalty,
    round_late_penalty,
    to_naive_utc,
)
from d2lmini.grading.models.submissions import AttemptNotebook, SubmissionStatus

DUE = datetime(2027, 3, 1, 23, 59, 59)
SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)
POINTS = st.floats(0, 200)


def compute_for_delay(delay, rule, **timing):
    policy = DeadlinePolicy(due=DUE, lms_zone=UTC, **rule)
    return compute_late_penalty(
        policy, SubmissionTiming("ada", (DUE + delay).isoformat(), **timing)
    )


@pytest.mark.parametrize(
    ("delay", "rule", "expected_fraction"),
    [
        (timedelta(milliseconds=999), {"daily_percent": 10}, 0),
        (timedelta(seconds=1), {"daily_percent": 10}, 0.1),
        (timedelta(days=1), {"daily_percent": 10}, 0.1),
        (timedelta(days=1, seconds=1), {"daily_percent": 10}, 0.2),
        (timedelta(days=3), {"flat_percent": 25}, 0.25),
        (timedelta(days=3), {"daily_percent": 10, "flat_percent": 25}, 0.3),
        (timedelta(days=3), {"course_rule": "zero"}, 1),
        (timedelta(days=3), {"course_rule": "zero", "daily_percent": 0}, 0),
        (timedelta(days=3), {}, None),
    ],
)
def test_fraction_follows_the_policy(delay, rule, expected_fraction):
    penalty = compute_for_delay(delay, rule)
    assert (penalty.fraction, penalty.review_issues) == (expected_fraction, [])


def test_individual_lms_due_date_replaces_the_assignment_due_date():
    status = SubmissionStatus(due="2027-03-03T23:59:00", is_individual_due=True)
    assert compute_for_delay(timedelta(days=3), {}, lms_status=status).days_late == 1


def test_unknown_lms_zone_needs_review_only_near_the_due_date():
    policy = DeadlinePolicy(due=DUE, daily_percent=10)
    assert compute_late_penalty(policy, SubmissionTiming("ada", "2027-03-01T23:00")).review_issues
    assert not compute_late_penalty(
        policy, SubmissionTiming("ada", "2027-02-20T23:00")
    ).review_issues


@pytest.mark.parametrize(
    ("is_late", "rule", "expected_fraction", "needs_review"),
    [
        (True, {"flat_percent": 25}, 0.25, False),
        (True, {"daily_percent": 10}, 0, True),
        (False, {"daily_percent": 10}, 0, False),
        (None, {"daily_percent": 10}, 0, True),
    ],
)
def test_submission_without_a_time_uses_the_lms_flag(
    is_late, rule, expected_fraction, needs_review
):
    timing = SubmissionTiming(
        "ada", counted_attempts=[AttemptNotebook("a.ipynb", "1", is_late=is_late)]
    )
    penalty = compute_late_penalty(DeadlinePolicy(due=DUE, **rule), timing)
    assert (penalty.fraction, bool(penalty.review_issues)) == (expected_fraction, needs_review)


@SEEDED
@given(st.timedeltas(timedelta(days=-5), timedelta(days=30)), st.integers(0, 20))
def test_extension_equals_submitting_that_many_days_earlier(delay, extension_days):
    rule = {"daily_percent": 10}
    extended = compute_for_delay(delay, rule, extension_days=extension_days)
    assert extended.fraction == compute_for_delay(delay - timedelta(extension_days), rule).fraction
    assert extended.fraction <= compute_for_delay(delay, rule).fraction


@pytest.mark.parametrize(
    ("penalty", "earned", "expected"),
    [(10 / 3, 9, 3.33), (5, 10 / 3, 10 / 3), (1.996, 1.998, 1.998)],
)
def test_penalty_is_rounded_and_limited_to_the_earned_points(penalty, earned, expected):
    assert round_late_penalty(penalty, earned) == expected


@SEEDED
@given(POINTS, POINTS)
def test_rounding_is_idempotent_and_never_makes_a_score_negative(penalty, earned):
    rounded = round_late_penalty(penalty, earned)
    assert 0 <= rounded <= earned
    assert round_late_penalty(rounded, earned) == rounded


@SEEDED
@given(POINTS, st.lists(POINTS, max_size=5))
def test_distribution_deducts_the_penalty_and_at_most_each_score(penalty, scores):
    deductions = distribute_late_penalty(penalty, scores)
    assert all(0 <= each <= score for each, score in zip(deductions, scores, strict=True))
    assert sum(deductions) == pytest.approx(min(penalty, sum(scores)))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from(["America/New_York", "Europe/Berlin", "Australia/Lord_Howe"]).map(ZoneInfo),
    st.datetimes(datetime(2027, 1, 1), datetime(2028, 1, 1)).filter(lambda due: due.hour > 3),
    st.integers(1, 200),
)
def test_late_day_ends_at_local_due_time(zone, due, days):
    end = (due + timedelta(days)).replace(tzinfo=zone).astimezone(UTC)
    start = to_naive_utc(due.replace(tzinfo=zone))
    assert count_days_late(to_naive_utc(end), start, zone) == days
    assert count_days_late(to_naive_utc(end + timedelta(seconds=1)), start, zone) == days + 1
