"""Recognise a known mistake: an answer that behaves like it on several inputs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from d2lmini.checks.comparison import Tolerance, find_difference
from d2lmini.checks.diagnosis.fingerprints import (
    STORED_DIGITS,
    are_close,
    join_numbers,
    list_numbers,
)
from d2lmini.checks.evaluation import compare_outcome
from d2lmini.checks.serialization import decode_value, encode_value, to_numeric_array
from d2lmini.checks.spec import Check, KnownMistake, Outcome

# Advice that calls some part right holds only for its mistake alone.
CONFIRMS_PART_PATTERN = re.compile(r"\b(is|are) right\b")
PAIR_PREFIX = "There are two mistakes."  # begins the advice for a pair of mistakes


def find_known_mistake(check: Check, outcomes: Sequence[Outcome]) -> str:
    """Return the advice of the known mistake that best matches the judged `outcomes`, or ""."""
    best_advice, best_score = "", (False, 0)
    for mistake in _select_candidates(check, outcomes):
        matches = list(iter_case_matches(check, outcomes, mistake))
        indices = find_distinguishing_cases(check, mistake["outcomes"]) if any(matches) else []
        # A second mistake may hide the first on some inputs, so three matches can be enough.
        count = sum(matches[index] and has_irregular_value(outcomes[index]) for index in indices)
        score = all(matches), count
        if (all(matches) or count >= max(3, len(indices) / 2)) and score > best_score:
            best_advice, best_score = mistake["advice"], score
    return best_advice or _find_mistake_ignoring_shape(check, outcomes)


def find_item_mistakes(check: Check, outcomes: Sequence[Outcome]) -> list[str]:
    """Return the advice of each known mistake that alone explains one item of a tuple or dict."""
    advice: list[str] = []
    keys = list_numbers(check.expected[0]) or {}

    def has_same_item(others: Sequence[Outcome], key: int | str) -> bool:
        items = _select_item(outcomes, key), _select_item(others, key)
        return all(map(partial(are_close, check), *items))

    # A mistake is ruled out if it would spoil an item that the answer has right.
    right_keys = [key for key in keys if has_same_item(check.expected, key)]
    for key in keys:
        actual, expected = (_select_item(each, key) for each in (outcomes, check.expected))
        wrong = [a for a, b in zip(actual, expected, strict=True) if not are_close(check, a, b)]
        matches = {
            mistake["advice"]
            for mistake in list_single_mistakes(check)
            if all(has_same_item(mistake["outcomes"], each) for each in [key, *right_keys])
        }
        if key != "" and len(matches) == 1 and sum(map(has_irregular_value, wrong)) > 1:
            advice += map(remove_confirmation, matches)
    return list(filter(None, dict.fromkeys(advice)))


def find_independent_mistakes(check: Check, outcomes: Sequence[Outcome]) -> list[str]:
    """Return the advice of two known mistakes whose wrong dict items add up to those of `outcomes`.

    Such items are often booleans or text, which are evidence only if none is left unexplained.
    """
    actual = _collect_wrong_items(check, outcomes)
    if not actual:
        return []
    tolerance, subsets = _get_stored_tolerance(check), []
    for mistake in list_single_mistakes(check):
        items = _collect_wrong_items(check, mistake["outcomes"])
        if items and items.keys() < actual.keys():
            if not any(find_difference(actual[key], items[key], tolerance) for key in items):
                subsets.append((remove_confirmation(mistake["advice"]), items.keys()))
    pairs = {
        (first, second)
        for (first, first_keys), (second, second_keys) in combinations(subsets, 2)
        if first != second and first_keys | second_keys == actual.keys()
    }
    return list(filter(None, pairs.pop())) if len(pairs) == 1 else []


def find_mistake_despite_crashes(check: Check, outcomes: Sequence[Outcome]) -> list[str]:
    """Return the advice of the only known mistake that matches every case that did not crash."""
    indices = [index for index, outcome in enumerate(outcomes) if "value" in outcome]
    if len(indices) == len(outcomes):
        return []
    wrong_numbers = {
        number
        for index in indices
        for number in set(join_numbers(list_numbers(outcomes[index])))
        - set(join_numbers(list_numbers(check.expected[index])))
    }
    if len(wrong_numbers - {0, 1}) < 2 and not has_irregular_value(list(wrong_numbers)):
        return []  # one round number can match by chance
    tolerance = _get_stored_tolerance(check)
    matches = {
        remove_confirmation(mistake["advice"])
        for mistake in list_single_mistakes(check)
        if all(_are_outcomes_equal(outcomes[i], mistake["outcomes"][i], tolerance) for i in indices)
    }
    return list(filter(None, matches)) if len(matches) == 1 else []


def has_computed_float(check: Check, outcomes: Sequence[Outcome]) -> bool:
    """Return whether one of `outcomes` holds an irregular number that is not among its inputs."""
    for case, outcome in zip(check.cases, outcomes, strict=True):
        inputs = set(join_numbers(list_numbers({"value": case})))
        if has_irregular_value([x for x in join_numbers(list_numbers(outcome)) if x not in inputs]):
            return True
    return False


def list_single_mistakes(check: Check) -> list[KnownMistake]:
    return [each for each in check.mistakes if not each["advice"].startswith(PAIR_PREFIX)]


def remove_confirmation(advice: str) -> str:
    """Return `advice` without an opening that calls a part right, or "" if it confirms more."""
    if match := re.match(r"[^.]* (?:is|are) right(, but (?=the |each |only |`)|\. )", advice):
        advice = advice[match.end()].upper() + advice[match.end() + 1 :]
    return "" if CONFIRMS_PART_PATTERN.search(advice) else advice


def _collect_wrong_items(check: Check, outcomes: Sequence[Outcome]) -> dict[tuple[int, Any], Any]:
    """Return the wrong items by case index and key, or {} unless every result is a whole dict."""
    items, tolerance = {}, _get_stored_tolerance(check)
    for index, pair in enumerate(zip(outcomes, check.expected, strict=True)):
        actual, expected = (decode_value(outcome.get("value")) for outcome in pair)
        if not (type(actual) is type(expected) is dict and actual.keys() == expected.keys()):
            return {}
        for key in expected:
            if find_difference(actual[key], expected[key], tolerance):
                items[index, key] = actual[key]
    return items


def _get_stored_tolerance(check: Check) -> Tolerance:
    return Tolerance(max(check.rtol, 10.0 ** (2 - STORED_DIGITS)), check.atol)


def _select_item(outcomes: Sequence[Outcome], key: int | str) -> list[list[float]]:
    return [(list_numbers(outcome) or {}).get(key, []) for outcome in outcomes]


def _select_candidates(check: Check, outcomes: Sequence[Outcome]) -> list[KnownMistake]:
    """Return the mistakes that have the numbers of `outcomes` on three cases, or on all.

    This is much quicker than a full comparison, which only these then need.
    """
    actual = [join_numbers(list_numbers(outcome)) for outcome in outcomes]

    def is_candidate(mistake: KnownMistake) -> bool:
        pairs = zip(actual, mistake["outcomes"], strict=True)
        misses = (not are_close(check, a, join_numbers(list_numbers(b))) for a, b in pairs)
        return all(count <= max(len(actual) - 3, 0) for count in accumulate(misses))

    return list(filter(is_candidate, check.mistakes))


def _find_mistake_ignoring_shape(check: Check, outcomes: Sequence[Outcome]) -> str:
    """Return the advice of the mistake that has the values of `outcomes`, in any orientation."""
    check = replace(check, expected=list(map(_squeeze_outcome, check.expected)))
    actual = list(map(_squeeze_outcome, outcomes))
    for mistake in _select_candidates(check, outcomes):
        known = list(map(_squeeze_outcome, mistake["outcomes"]))
        if all(iter_case_matches(check, actual, {"outcomes": known})):
            if _count_irregular_cases(check, known) > 1:
                return str(mistake["advice"])
    return ""


def _squeeze_outcome(outcome: Outcome) -> Outcome:
    value = decode_value(outcome["value"]) if "value" in outcome else None
    return {"value": encode_value(value.squeeze())} if isinstance(value, np.ndarray) else outcome


def select_distinct_mistakes(
    check: Check, candidates: list[KnownMistake], others: list[KnownMistake]
) -> list[KnownMistake]:
    """Return the `candidates` whose results are irregular numbers that no other mistake gives."""

    def is_distinct(mistake: KnownMistake) -> bool:
        outcomes = mistake["outcomes"]
        rest = (other for other in [*candidates, *others] if other is not mistake)
        duplicates = (all(iter_case_matches(check, outcomes, other)) for other in rest)
        return _count_irregular_cases(check, outcomes) > 1 and not any(duplicates)

    return list(filter(is_distinct, candidates))


def find_distinguishing_cases(check: Check, outcomes: Sequence[Outcome]) -> list[int]:
    """Return the indices at which `outcomes` differs from `check.expected`, except by a refusal."""
    pairs = enumerate(zip(outcomes, check.expected, strict=True))
    return [i for i, pair in pairs if "refused" not in pair[0] and compare_outcome(check, *pair)]


def iter_case_matches(
    check: Check, outcomes: Sequence[Outcome], mistake: KnownMistake
) -> Iterator[bool]:
    """Yield for each case whether `outcomes` has the outcome of `mistake`."""
    tolerance = _get_stored_tolerance(check)
    for actual, known in zip(outcomes, mistake["outcomes"], strict=True):
        yield _are_outcomes_equal(actual, known, tolerance)


def round_floats(data: Any) -> Any:
    """Return the JSON `data` with `STORED_DIGITS` digits, which keeps released files small."""
    if isinstance(data, dict):
        return {key: round_floats(value) for key, value in data.items()}
    if isinstance(data, list):
        return [round_floats(item) for item in data]
    return float(f"{data:.{STORED_DIGITS}g}") if isinstance(data, float) else data


def _are_outcomes_equal(a: Outcome, b: Outcome, tolerance: Tolerance) -> bool:
    if "error" in a and "error" in b:
        return _normalise_error(a["error"]) == _normalise_error(b["error"])
    if "value" not in a or "value" not in b or a == b:
        return a == b
    first, second = (_unwrap_scalars(decode_value(outcome["value"])) for outcome in (a, b))
    return find_difference(first, second, tolerance) is None


def _normalise_error(message: str) -> str:
    """Return `message` in a form that NumPy 1 ("dimension") and 2 ("size of axis") share."""
    return message.replace("size of ", "").replace("dimension", "axis")


def _unwrap_scalars(value: Any) -> Any:
    """Return `value` with a scalar in place of each array of size 1."""
    if isinstance(value, dict):
        return {key: _unwrap_scalars(item) for key, item in value.items()}
    array = None if isinstance(value, tuple) else to_numeric_array(value)
    if array is None and isinstance(value, tuple | list):
        return tuple(map(_unwrap_scalars, value))
    return array.reshape(()) if array is not None and array.size == 1 else value


def _count_irregular_cases(check: Check, outcomes: Sequence[Outcome]) -> int:
    indices = find_distinguishing_cases(check, outcomes)
    return sum(has_irregular_value(outcomes[index]) for index in indices)


def has_irregular_value(data: Any) -> bool:
    """Return whether the JSON `data` has a float of many digits, which matches by no accident."""
    if isinstance(data, dict | list):
        return any(map(has_irregular_value, data.values() if isinstance(data, dict) else data))
    return isinstance(data, float) and abs(data - float(f"{data:.3g}")) > 1e-5 * abs(data)
