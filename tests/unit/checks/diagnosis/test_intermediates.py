"""Intermediate values locate a mistake, and guide the search for two edits."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from d2lmini.checks import spec
from d2lmini.checks.diagnosis.exam import create_exam_check
from d2lmini.checks.diagnosis.intermediates import hash_values
from d2lmini.checks.diagnosis.mutations import trials
from d2lmini.checks.diagnosis.pipeline import diagnose_answer
from d2lmini.checks.evaluation import observe_answer
from d2lmini.checks.formatting import format_value
from tests.support.cells import exec_cell
from tests.unit.checks.diagnosis.test_diagnosers import SLOPE, SQUARES, define_check, get_verdict
from tests.unit.checks.spread_exercise import compile_check

SOURCE = """
@checks.define("0.3", "score")
def _check(check):
    check.case(np.array([2.0, 3, 4]), np.array([1.0, 3, 5]))
    check.case(np.array([4.7, 2.2, 3.1, 7.9]), np.array([5.1, 1.3, 3.8, 9.4]))
    check.case(np.array([0.3, 6.1, 2.9]), np.array([1.9, 4.3, 0.2]))

    @check.right("")
    def score(y_hat, y):
        model = np.sum((y - y_hat) ** 2)
        baseline = np.sum((y - y.mean()) ** 2)
        return 1 - model / baseline

    check.wrong("The baseline is not centred.", {"y - y.mean()": "y + 0.5"})
    check.wrong("The ratio is right, but the sign is not.", {"1 - model": "1 + model"})
checks.verdict("0.3", "score")
"""
SCORE = spec.Check(**compile_check(SOURCE)["check"])
MODEL = "model = np.sum((y - y_hat) ** 2)\n"


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.integers(-9999, 9999), min_size=1, max_size=8))
def test_hash_ignores_shape_and_order_but_not_a_changed_entry(numbers):
    values = np.array(numbers) / 100 + 0.001
    expected = hash_values([values])
    assert hash_values(values[::-1].tolist()) == hash_values([values[:, None]]) == expected
    assert hash_values([values[1:], values[0] + 0.01]) != expected


def test_whole_numbers_and_nan_have_no_hash():
    assert hash_values([np.array([1.0, 2])]) is hash_values([np.nan, 0.5]) is None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            f"{MODEL}shifted = 0.5 + y\nreturn 1 - model / (shifted @ shifted)",
            "Line 3: The baseline is not centred.",
        ),
        (
            f"{MODEL}total = 0\nfor v in y:\n    total += (v + 0.5) ** 2\nreturn 1 - model / total",
            "Line 5: The baseline is not centred.",
        ),
        (
            f"{MODEL}return 1 + model / np.sum((y + 0.5) ** 2)",
            "There are two mistakes. (1) Line 3: The baseline is not centred. (2) ",
        ),
        (
            f"{MODEL}baseline = np.ptp(y) ** 3\nreturn 1 - model / baseline",
            "Line 3: Up to here, your values match those of a right answer.",
        ),
        (
            "model = np.sum(abs(y - y_hat))\nreturn 1 - model / np.sum((0.5 + y) ** 2)",
            "Line 2: `abs(y - y_hat)` is an absolute value, and a square is needed. There is a "
            "second mistake. Line 3: The baseline is not centred.",
        ),
        (
            f"{MODEL}y_hat -= y\nreturn 1 - model / np.sum((y + 0.5) ** 2)",
            "Line 3: `y_hat -= y` changes the caller's `y_hat` in place. Build a new array "
            "instead: `a = a - b`, not `a -= b`. The result is wrong too. Line 4: The baseline",
        ),
        (
            f"{MODEL}return 1 - model / (1 + np.sum(y - y.mean()) ** 2)",
            "Line 3: `np.sum(y - y.mean())` is 0, because `y - y.mean()` is centred",
        ),
    ],
)
def test_verdict_starts_with_the_line_of_the_mistake(body, expected):
    verdict = get_verdict(SCORE, body)
    assert verdict.startswith(expected), verdict


@pytest.mark.parametrize(
    ("result", "mistake"),
    [
        ("1 - model / np.sum((y + 0.5) ** 2)", "The baseline is not centred."),
        ("1 + model / np.sum((y - y.mean()) ** 2)", "The ratio is right, but the sign is not."),
        ("1 - model / np.sum((y - np.median(y)) ** 2)", "`median` stands where `mean` is needed."),
    ],
)
def test_mistake_is_counted_without_its_line(result, mistake):
    namespace = {"np": np}
    exec_cell(f"def score(y_hat, y):\n    {MODEL}    return {result}", namespace)
    verdict = diagnose_answer(SCORE, namespace, observe_answer(SCORE, namespace, SCORE.cases))
    assert verdict.causes[0].startswith("Line 3: ") and verdict.mistake == mistake


def test_exam_check_holds_no_hashes():
    assert any(SCORE.intermediates) and "signature" in json.dumps(SCORE.mistakes)
    text = create_exam_check(SCORE).to_json()
    assert "intermediates" not in text and "signature" not in text


@pytest.mark.parametrize(
    ("check", "body", "fragment"),
    [
        (SQUARES, "out = x\nout[:] = x**2\nreturn out", "Line 3: `out[:] = x ** 2` changes the"),
        (SQUARES, "for _ in range(7000):\n    x += 1e-3\nreturn x", "Line 3: `x += 0.001` changes"),
        (
            SLOPE,
            "def add(total, v):\n    total += v\ntop = 0.0\nadd(top, x @ y)\nreturn top / (x @ x)",
            "Line 3: `total += v` changes only the `total` inside `add`",
        ),
        (
            SQUARES,
            "out, total = [], 0\nfor v in x:\n    total += v * v\n    out.append(total)\n"
            "return out",
            "Line 2: `total = 0` belongs inside the loop",
        ),
        (SQUARES, "pairs = [(1, 2)]\nreturn [pairs[p] for p in pairs]", "The index is a `tuple`"),
    ],
)
def test_trace_names_the_statement(check, body, fragment):
    assert fragment in get_verdict(check, body)


def test_range_that_assigns_items_may_start_at_one():
    body = "out = np.exp(x)\nfor i in range(1, len(x)):\n    out[i] += x[i]\nreturn out"
    assert "starts at 1" not in get_verdict(SQUARES, body)


def test_answer_with_scipy_and_pandas_is_edited_and_charged_for_their_calls(monkeypatch):
    reference = "def tail(x):\n    from scipy import stats\n    return stats.norm.sf(x.mean())"
    check = define_check("tail", reference, "(np.array([0.3, 1.4]))", "(np.array([0.9, -2.2]))")
    costs, calibrate_cost = [], trials.TrialRunner.calibrate_cost

    def record_cost(runner, function):
        calibrate_cost(runner, function)
        costs.append(runner.run_cost)

    monkeypatch.setattr(trials.TrialRunner, "calibrate_cost", record_cost)
    namespace = {"np": np, "pd": pd, "stats": stats}
    exec_cell("def tail(x):\n    return stats.norm.sf(pd.Series(x).sum())", namespace)
    verdict = diagnose_answer(check, namespace, observe_answer(check, namespace, check.cases))
    assert verdict.causes == ["Line 2: `sum` stands where `mean` is needed."]
    get_verdict(check, "return x.sum()")
    assert costs[0] > costs[1]


def test_long_nested_value_is_shown_by_its_shapes():
    batch = np.arange(6.0).reshape(3, 2), np.ones((3, 1))
    assert format_value([batch]) == "[([[0, 1], [2, 3], [4, 5]], [[1], [1], [1]])]"
    assert format_value([batch] * 6) == f"[{'(shape (3, 2), shape (3, 1)), ' * 4}...]"
