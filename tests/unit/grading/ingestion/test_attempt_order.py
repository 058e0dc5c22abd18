"""Attempt selection for any import order, and for nested zips."""

from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.ingestion.attempt_selection import select_attempt
from d2lmini.grading.models.submissions import AttemptNotebook

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@seeded
@given(st.permutations(range(1, 6)))
def test_selection_is_independent_of_import_order(numbers):
    candidates = [
        AttemptNotebook(
            "a", str(n), source_digest=str(n), answer_count=1, sequence=n, import_number=i
        )
        for i, n in enumerate(numbers)
    ]
    assert select_attempt(candidates, candidates[-1:]) == (candidates[numbers.index(5)], [])


def test_notebook_in_nested_zip_is_not_preferred():
    work = AttemptNotebook("lab/lab.ipynb", "a", source_digest="a", answer_count=3)
    handout = AttemptNotebook("lab/lab.zip/lab.ipynb", "b", source_digest="b", answer_count=9)
    chosen, issues = select_attempt([work, handout], [work, handout])
    assert chosen is work and issues
