"""Judging of records, which may be any JSON."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.checks import evaluation, spec
from d2lmini.checks.mistakes import ADVICE
from d2lmini.checks.serialization import encode_value
from tests.unit.checks.spread_exercise import CASES, CHECK, DATA

quick_settings = settings(derandomize=True, max_examples=150, deadline=None, database=None)


CHOICE = spec.Check("0.2", "pick", [], [encode_value(())], options=[{"a": "", "b": ""}, {"p": ""}])


@pytest.mark.parametrize("answer", [("b", "p"), ["B", " P"], "b, p", "bp", "(b) and (p)", "b. p."])
def test_choices_are_parsed_from_many_spellings(answer):
    outcome = evaluation.apply_judge(CHOICE, CHOICE.cases[0], {"value": encode_value(answer)})
    assert (
        outcome
        == evaluation.apply_judge(CHOICE, CHOICE.cases[0], {"value": "b,p"})
        != {"value": "b,p"}
    )
    assert "value" in outcome


@pytest.mark.parametrize("answer", ["b", "a, b, p", "p, b", "maybe b, p", 2, None])
def test_choices_need_one_letter_from_each_list(answer):
    assert "refused" in evaluation.apply_judge(
        CHOICE, CHOICE.cases[0], {"value": encode_value(answer)}
    )


KEYS = "value refused error array shape dtype tuple dict series frame index columns other".split()
json_values = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["float64", "str", "int8", "leak"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=12,
)
tagged_values = st.sampled_from(
    [("array", "shape", "dtype"), ("series", "index"), ("dict",)]
).flatmap(
    lambda keys: st.fixed_dictionaries(
        {"value": st.fixed_dictionaries(dict.fromkeys(keys, json_values))}
    )
)


@quick_settings
@given(
    json_values | st.lists(json_values | tagged_values, min_size=len(CASES), max_size=len(CASES))
)
def test_arbitrary_records_fail_with_fixed_advice(records):
    assert (
        evaluation.find_failed_outcome(CHECK, CASES, DATA["expected"], records) in ADVICE.values()
    )


def test_records_must_match_the_hidden_cases_too():
    assert evaluation.find_failed_outcome(CHECK, CASES, DATA["expected"], DATA["expected"]) is None
    assert evaluation.find_failed_outcome(
        CHECK, CASES, DATA["expected"], CHECK.expected + CHECK.expected[-1:]
    )
