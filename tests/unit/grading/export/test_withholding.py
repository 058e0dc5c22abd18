import pytest

from d2lmini.grading.export.withholding import (
    MESSAGE_TEMPLATES,
    WithholdingReason,
    find_withholding_reason,
)
from d2lmini.grading.models.grades import SubmissionGrade


@pytest.mark.parametrize(
    "status, score, expected, is_sent_if_partial",
    [
        ("graded", 1, None, True),
        ("graded", None, WithholdingReason.UNSCORED, False),
        ("needs_marking", 1, WithholdingReason.NEEDS_MARKING, True),
        ("needs_review", 1, WithholdingReason.NEEDS_REVIEW, True),
        ("missing", None, WithholdingReason.MISSING, False),
        ("excused", 1, WithholdingReason.EXCUSED, False),
        ("unreadable", None, WithholdingReason.UNREADABLE, False),
    ],
)
def test_status_determines_reason(status, score, expected, is_sent_if_partial):
    grade = SubmissionGrade("ada", "week1", score, 2, status)
    assert find_withholding_reason(grade, allow_partial=False) is expected
    assert (find_withholding_reason(grade, allow_partial=True) is None) == is_sent_if_partial


def test_every_reason_has_a_message():
    assert set(MESSAGE_TEMPLATES) == set(WithholdingReason)
