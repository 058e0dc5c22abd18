"""An exam's check holds no result, and tells only a wrong type or shape."""

import numpy as np
import pandas as pd
import pytest

from d2lmini.checks.diagnosis.exam import create_exam_check
from d2lmini.checks.diagnosis.pipeline import diagnose_answer
from d2lmini.checks.evaluation import observe_answer
from d2lmini.checks.serialization import encode_value
from d2lmini.checks.spec import Check

PROBE = '''def probe(answer):
    """It should be 4321."""
    result = answer()
    checks.require(result != 1, "It should be 4321.")
    return result'''


def create_check(expected, **fields):
    outcomes = [{"value": encode_value(expected)}]
    return create_exam_check(Check("1.1_v2", "f", [], [{"tuple": []}], outcomes, **fields))


def diagnose_result(check, result):
    namespace = {"f": lambda: result}
    return diagnose_answer(check, namespace, observe_answer(check, namespace, check.cases))


@pytest.mark.parametrize(
    ("expected", "wrong_value", "wrong_shape"),
    [
        (4321.0, 1, [1.0]),
        ("n4321", "no", 1),
        (np.full((2, 1), 4321), [[0.5], [1]], np.ones(2)),
        ((4321, np.full(2, 4321.0)), [1, [2, 3]], (1, [2, 3, 4])),
        ({"w": 4321, "b": [4321]}, {"b": [1], "w": 2}, {"w": 2, "b": 1}),
        (pd.Series([4321.0], index=["n4321"]), pd.Series([1]), pd.Series([1, 2])),
    ],
)
def test_only_type_and_shape_change_the_verdict(expected, wrong_value, wrong_shape):
    check = create_check(expected)
    assert "4321" not in check.to_json()
    assert diagnose_result(check, expected) == diagnose_result(check, wrong_value)
    assert diagnose_result(check, expected).to_text().startswith("• Exercise 1.1: it runs.")
    assert "wrong type or shape" in diagnose_result(check, wrong_shape).details


def test_advice_and_assertions_are_removed():
    secret = {"advice": "4321", "names": ["4321"], "needed": True, "outcomes": []}
    texts = dict.fromkeys(["steps", "worked_answer", "judge"], "4321")
    check = create_check(4321, probe=PROBE, rules=[secret], mistakes=[secret], **texts)
    assert "4321" not in check.to_json()
    assert diagnose_result(check, 1).state == "it runs"


def test_any_listed_choice_gets_the_same_verdict():
    check = create_check("4321", options=[{"a": "4321", "b": "4321"}])
    assert "4321" not in check.to_json()
    assert diagnose_result(check, "a") == diagnose_result(check, "b")
    assert "Return one of" in diagnose_result(check, "z").details
