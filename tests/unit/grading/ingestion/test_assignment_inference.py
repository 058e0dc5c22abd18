"""The ordered rules that decide which assignment a download is for."""

from collections import Counter

import pytest

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.ingestion.assignment_inference import DownloadEvidence, infer_assignments


def infer_from_counts(counts, graded_ids=("a", "b", "c"), **evidence):
    return infer_assignments(DownloadEvidence("x.zip", Counter(counts), graded_ids, **evidence))


@pytest.mark.parametrize(
    ("counts", "evidence", "expected"),
    [
        ({"a": 1, "b": 9}, {"requested_ids": ["a"], "previous_ids": ["b"]}, ["a"]),
        ({"b": 9}, {"requested_ids": ["a", "b"]}, ["a", "b"]),
        ({"b": 9}, {"requested_ids": ["a", "b"], "has_other_downloads": True}, ["b"]),
        ({}, {"graded_ids": ["a"]}, ["a"]),
        ({"a": 1, "b": 2}, {"previous_ids": ["a"], "title_id": "b"}, ["a"]),
        ({}, {"previous_ids": ["a"]}, ["a"]),
        ({"a": 4, "b": 2}, {"title_id": "b"}, ["a"]),
        ({"a": 1}, {"title_id": "a", "claimed_ids": ["a"]}, ["a"]),
        ({"a": 3, "b": 3}, {"title_id": "b"}, ["b"]),
        ({}, {"title_id": "b"}, ["b"]),
    ],
)
def test_first_applicable_rule_decides(counts, evidence, expected):
    assert infer_from_counts(counts, **evidence) == expected


@pytest.mark.parametrize(
    ("counts", "evidence"),
    [
        ({}, {}),
        ({"a": 3, "b": 2}, {}),
        ({"a": 3, "b": 2}, {"title_id": "b"}),
        ({"a": 3}, {"requested_ids": ["b"]}),
        ({"a": 1}, {"previous_ids": ["b"]}),
        ({"a": 3, "b": 1}, {"previous_ids": ["b"]}),
        ({"a": 2}, {"title_id": "b"}),
        ({"a": 2}, {"claimed_ids": ["a"]}),
    ],
)
def test_missing_or_conflicting_evidence_is_refused(counts, evidence):
    with pytest.raises(InvalidInputError, match="--lesson"):
        infer_from_counts(counts, **evidence)
