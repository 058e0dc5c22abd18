"""The causes named in an exercise that lists no known mistakes."""

import json
import textwrap
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.checks import spec
from d2lmini.checks.diagnosis.diagnosers import WEAK_MATCH_NOTE
from d2lmini.checks.diagnosis.extra_cases import generate_extra_cases
from d2lmini.checks.diagnosis.pipeline import diagnose_answer
from d2lmini.checks.evaluation import observe_answer
from d2lmini.checks.mistakes import ADVICE
from d2lmini.checks.serialization import decode_value, encode_value
from tests.support.cells import exec_cell
from tests.unit.checks.spread_exercise import compile_check


def define_check(name, reference, *cases):
    lines = [f"check.case{case}" for case in cases] + ['@check.right("")', reference]
    body = textwrap.indent("\n".join(lines), "    ")
    source = f'@checks.define("0.2", "{name}")\ndef _check(check):\n{body}\n'
    return spec.Check(**compile_check(f'{source}checks.verdict("0.2", "{name}")')["check"])


FIRST_ABOVE = define_check(
    "first_above",
    "def first_above(items, limit):\n"
    "    return next((i for i, item in enumerate(items) if item > limit), -1)",
    "([4, 9, 2, 11], 5)",
    "([3, 7, 8], 7)",
    "([6, 1], 8)",
    "([9, 5, 12], 2)",
    "([], 3)",
)
DISTINCT = define_check(
    "distinct",
    "def distinct(items):\n    return list(dict.fromkeys(items))",
    "([3, 1, 3, 2, 1])",
    "([5, 5])",
    "([7, 8, 9, 7])",
)
SLOPE = define_check(
    "slope",
    "def slope(x, y):\n    return np.sum(x * y) / np.sum(x**2)",
    "(np.array([1.0, 0, 2]), np.array([3.0, 0, 5]))",
    "(np.array([1.5, -2.5, 0.5, 4]), np.array([0.7, 1.9, -3.1, 2.3]))",
    "(np.array([2.5, 3.5]), np.array([-1.3, 4.7]))",
)
SCAN = "for i in range(len(items)):\n    if items[i] > limit:\n        return i\n"
COLLECT = "kept = []\nfor item in items:\n    if item not in kept:\n        kept.append(item)\n"


def get_verdict(check, body, helper=""):
    namespace = {"np": np}
    header = f"def {check.name}({', '.join(check.arguments)}):"
    exec_cell(f"{header}\n{textwrap.indent(body, '    ')}\n{helper}", namespace)
    verdict = diagnose_answer(check, namespace, observe_answer(check, namespace, check.cases))
    return " ".join(verdict.details.split())


@pytest.mark.parametrize(
    ("check", "body", "fragments"),
    [
        (
            FIRST_ABOVE,
            SCAN,
            [
                "Line 2: For this input, the loop runs to its end, and `items[i] > limit` in line "
                "3 is never true. The function then reaches its end with no `return`",
                "It also fails for items = [], limit = 3.",
                "Input: items = [6, 1], limit = 8",
            ],
        ),
        (
            FIRST_ABOVE,
            f"if items[0] > limit:\n    return 0\n{SCAN}return -1",
            ["Line 2: `items[0]` does not exist, because `items` is empty."],
        ),
        (
            FIRST_ABOVE,
            f"if items == ():\n    return -1\nitems[0]\n{SCAN}return -1",
            ["Line 2: `items == ()` is false for [], since a list never equals a tuple."],
        ),
        (
            FIRST_ABOVE,
            f"{SCAN}    else:\n        return -1",
            ["Line 6: This `return` is inside the loop"],
        ),
        (FIRST_ABOVE, SCAN.replace(">", ">=") + "return -1", ["`>=` stands where `>` is needed"]),
        (
            FIRST_ABOVE,
            SCAN.replace("len(items)", "len(items) + 1") + "return -1",
            ["`len(items) + 1` is one too many", "the index is 2, but `items` has 2 items"],
        ),
        (FIRST_ABOVE, f"{SCAN}return -1 + 0 * i", ["Line 5: `i` has no value here. Line 2 would"]),
        (FIRST_ABOVE, SCAN.replace("limit", "bound"), ["the argument `limit` is never used"]),
        (FIRST_ABOVE, "return", ["Line 2: This `return` has no value"]),
        (
            FIRST_ABOVE,
            "i = 0\nwhile i < len(items):\n    if items[i] > limit:\n        return i\nreturn -1",
            ["The loop in line 3", "Nothing in the loop assigns to `i` or `items`"],
        ),
        (
            DISTINCT,
            COLLECT.replace("not in", "in") + "return kept",
            ["Line 4: In `item in kept`, the condition is inverted", "Yours: [] Expected: [5]"],
        ),
        (
            DISTINCT,
            "return [item for item in items if items.count(item) == 1]",
            ["Your list has 0 items, and should have 1."],
        ),
        (
            replace(SLOPE, steps="13 / 5"),
            "return np.mean(y / x)",
            ["`y / x` is the first value that is not finite"],
        ),
        (SLOPE, "x = x.astype(int)\nreturn x @ y / (x @ x)", ["Line 2: `x.astype(int)` cuts off"]),
        (
            SLOPE,
            "top = np.sum(x + y)\nratio = top / np.sum(x**2)\nreturn ratio * 100",
            ["Line 2: In `x + y`, `+` stands where `*`", "Line 4: In `ratio * 100`, the `*` with"],
        ),
    ],
)
def test_verdict_names_the_cause_and_its_line(check, body, fragments):
    verdict = get_verdict(check, body)
    assert [fragment for fragment in fragments if fragment not in verdict] == [], verdict


def test_mistake_in_a_helper_is_named():
    helper = "def dot(a, b):\n    total = 1\n    for p, q in zip(a, b):\n        total += p * q\n"
    verdict = get_verdict(SLOPE, "return dot(x, y) / dot(x, x)", f"{helper}    return total")
    assert "Line 4: `total` should start at 0, not at 1." in verdict


def test_extra_cases_reject_an_edit_that_passes_by_coincidence():
    body = "return np.sum(np.round(x) * y) / np.sum(x**2) + 0 * len(x)"
    body = body.replace("np.round(x)", "np.round(x * 3) / 2")  # right with a 2, if x holds halves
    assert "In `x * 3`, the `3` is too large" in get_verdict(replace(SLOPE, extra_cases=[]), body)
    assert "`3` is too" not in get_verdict(SLOPE, body)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=6))
def test_extra_cases_keep_shapes_signs_and_order(values):
    original = np.sort(values)
    cases = [encode_value((original, 3))]
    varied = list(generate_extra_cases(cases))
    assert json.dumps(varied) == json.dumps(list(generate_extra_cases(cases)))
    for array, count in map(decode_value, varied):
        assert count == 3 and np.array_equal(np.sign(array), np.sign(original))
        assert np.array_equal(array, np.sort(array))


SQUARES = define_check(
    "squares",
    "def squares(x):\n    return x**2",
    "(np.array([1.5, -2.5, 0.5, 4]))",
    "(np.array([0.7, 1.9, -3.1, 2.3, 5.2, 1.1]))",
)


@pytest.mark.parametrize(
    ("body", "fragment"),
    [
        ("return np.append(x[:-1] ** 2, 0)", "The last entry is never assigned"),
        ("return np.append(x[1:], 9) ** 2", "the one that should follow it"),
        ("return (x**2).reshape(2, -1).mean(axis=1)", "the mean of a group"),
        ("return x[-2:] ** 2", "Only the last entries"),
        ("return -(x**2) / 2", "(1) The sign is wrong"),
        ("return np.exp(x)[:, None]", "you give a column. Reshape it to a flat array."),
        ("return np.exp(x) if len(x) < 5 else x[9]", "Index 9 does not exist"),
    ],
)
def test_results_name_the_mistake_without_edits(body, fragment):
    assert fragment in get_verdict(replace(SQUARES, tries_edits=False), body)


def test_broken_rule_does_not_hide_a_wrong_result():
    rule = {"needed": False, "names": ["a loop"], "advice": "Use no loop."}
    check = replace(SQUARES, rules=[rule], tries_edits=False)
    assert get_verdict(check, "return np.array([v * v for v in x])") == "Use no loop."
    assert "wrong too. The sign" in get_verdict(check, "return np.array([-v * v for v in x])")


def add_known_mistake(check, advice, function):
    outcomes = [{"value": encode_value(function(*decode_value(case)))} for case in check.cases]
    return replace(check, mistakes=[{"advice": advice, "outcomes": outcomes}])


@pytest.mark.parametrize("body", ["np.sum(x * y) / 7 / np.exp(x)[0]", "7 / np.sum(x * y)"])
def test_edit_that_only_produces_a_known_mistake_is_not_offered(body):
    check = add_known_mistake(SLOPE, "Wrong divisor.", lambda x, y: float(np.sum(x * y) / 7))
    assert get_verdict(check, f"return {body}").startswith("No known mistake fits.")


def test_known_mistake_is_qualified_only_if_no_computed_float_matches():
    check = add_known_mistake(FIRST_ABOVE, "That is the length.", lambda items, limit: len(items))
    verdict = get_verdict(check, "return len(items) + 0 * limit")
    assert verdict.startswith(f"That is the length. {WEAK_MATCH_NOTE}")
    check = add_known_mistake(SLOPE, "Wrong divisor.", lambda x, y: float(np.sum(x * y) / 7))
    assert get_verdict(check, "return np.sum(x * y) / 7").startswith("Wrong divisor. Input:")


def test_equal_results_on_all_cases_are_not_reported_as_a_constant_function():
    check = replace(SLOPE, tries_edits=False)
    assert get_verdict(check, "return min(x @ x + y @ y, 9)").startswith("No known mistake fits.")


def test_refusal_on_a_case_that_is_not_shown_is_attributed_to_another_input():
    body = "if len(x) == 4:\n    x[0] = 0\nreturn np.exp(x @ y)"
    verdict = get_verdict(replace(SLOPE, tries_edits=False), body)
    assert verdict.startswith(f"On another input: {ADVICE['input changed']}")


def test_two_edits_do_not_build_one_constant():
    reference = "def penalty(w):\n    return 2.5 * float(w @ w)"
    check = define_check(
        "penalty", reference, "(np.array([1.37, 2.91]))", "(np.array([0.731, -4.3]))"
    )
    verdict = get_verdict(check, "return 0.5 * float(w @ w)")
    assert "same factor" in verdict and "½" not in verdict


def test_equal_expected_results_show_no_pattern_and_no_example_is_cited():
    reference = "def total(x):\n    return 3.7 * sum(x)"
    check = define_check("total", reference, "([0.1, 0.2, 0.3])", "([0.3, 0.2, 0.1])")
    verdict = get_verdict(replace(check, tries_edits=False), "return sum(x)")
    assert verdict.startswith("No known mistake fits. Work this input on paper")


def test_no_operator_is_claimed_if_two_comparisons_pass():
    reference = "def is_high(x):\n    return x >= 0.5"
    check = replace(define_check("is_high", reference, "(0.2)", "(0.9)"), extra_cases=[])
    assert "the comparison operator is wrong" in get_verdict(check, "return x < 0.5")
