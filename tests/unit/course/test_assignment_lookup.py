"""Resolving a typed lesson name."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import InvalidInputError
from d2lmini.course.assignment_lookup import find_matching_assignment_ids, resolve_assignment_id

NAMES = ["01_line_through_data", "04_scratch_tensorflow", "05_scratch_mxnet", "10_fit", "12_lab_1"]


@pytest.mark.parametrize(
    ("query", "index"),
    [("1", 0), ("01", 0), ("Lesson 1", 0), ("line data", 0), ("MXNet", 2), ("tensor", 1)]
    + [("flow", 1), ("10", 3), ("lab 1", 4), ("notebooks/05_scratch_mxnet.ipynb", 2)],
)
def test_number_words_or_path_resolves(query, index):
    assert resolve_assignment_id(query, NAMES) == NAMES[index]


@pytest.mark.parametrize(("query", "message"), [("scratch", "could mean"), ("2", "No lesson")])
def test_ambiguous_or_unknown_name_is_rejected(query, message):
    with pytest.raises(InvalidInputError, match=message):
        resolve_assignment_id(query, NAMES)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(max_size=8), min_size=1, max_size=4), st.text(max_size=8))
def test_exact_name_resolves_and_any_query_is_safe(names, query):
    assert all(resolve_assignment_id(name, names) == name for name in names)
    assert set(find_matching_assignment_ids(query, names)) <= set(names)
