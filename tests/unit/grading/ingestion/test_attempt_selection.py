"""Which attempt counts, with no gradebook and no kernel."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.ingestion.attempt_selection import select_attempt
from d2lmini.grading.models.issues import IssueCode
from d2lmini.grading.models.submissions import AttemptNotebook

SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)
HOURS = st.lists(st.integers(0, 500), min_size=1, max_size=6, unique=True)


def build_attempt(hour, **overrides):
    time = (datetime(2027, 3, 1) + timedelta(hours=hour)).isoformat()
    attributes = {
        "directory_name": str(hour),
        "source_digest": str(hour),
        "answer_count": 1,
        "time": time,
    }
    return AttemptNotebook("hw.ipynb", str(hour), **(attributes | overrides))


@SEEDED
@given(HOURS, st.data())
def test_latest_time_counts_in_any_import_order(hours, data):
    attempts = [build_attempt(hour, import_number=data.draw(st.integers(0, 3))) for hour in hours]
    selected, issues = select_attempt(attempts, attempts[-1:], UTC)
    assert (selected.content_digest, issues) == (str(max(hours)), [])


@SEEDED
@given(HOURS, st.booleans())
def test_blank_or_unreadable_attempt_never_replaces_answers(hours, is_blank):
    last = build_attempt(501, answer_count=0, error_message="" if is_blank else "It is not JSON.")
    attempts = [*map(build_attempt, hours), last]
    selected, issues = select_attempt(attempts, attempts, UTC)
    assert selected.content_digest == str(max(hours))
    expected_code = IssueCode.LATEST_BLANK if is_blank else IssueCode.LATEST_UNREADABLE
    assert [issue.code for issue in issues] == [expected_code]


@SEEDED
@given(st.permutations(range(4)))
def test_tie_is_reported_and_does_not_depend_on_list_order(indexes):
    attempts = [build_attempt(index, time="") for index in indexes]
    selected, issues = select_attempt(attempts, attempts, UTC)
    assert selected.content_digest == "3"
    assert [issue.code for issue in issues] == [IssueCode.ORDER_UNKNOWN]


@pytest.mark.parametrize(
    ("second_name", "second_answer_count", "expected_name", "needs_review"),
    [
        ("hw-Copy1.ipynb", 1, "hw.ipynb", True),
        ("hw-Copy1.ipynb", 2, "hw.ipynb", True),
        ("hw_backup.ipynb", 2, "hw.ipynb", True),
        ("hw-1.ipynb", 1, "hw.ipynb", True),
        ("other.ipynb", 2, "other.ipynb", True),
        ("hw-1.ipynb", 2, "hw-1.ipynb", False),
        ("final.ipynb", 3, "final.ipynb", False),
    ],
)
def test_attachment_order_does_not_decide_within_one_upload(
    second_name, second_answer_count, expected_name, needs_review
):
    candidates = [
        AttemptNotebook("hw.ipynb", "a", "upload", source_digest="a", answer_count=2, sequence=1),
        AttemptNotebook(
            second_name,
            "b",
            "upload",
            source_digest="b",
            answer_count=second_answer_count,
            sequence=2,
        ),
    ]
    selected, review_issues = select_attempt(candidates, candidates)
    assert (selected.filename, bool(review_issues)) == (expected_name, needs_review)
