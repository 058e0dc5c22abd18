"""Reduce an encoded outcome to its numbers, for a quick comparison that comes before the full one.

Outcomes that agree have close numbers. Types, shapes, text and labels are left to the full one.
"""

import math
from typing import Any

from d2lmini.checks.spec import Check, Outcome

STORED_DIGITS = 7  # of a known mistake's results, and of an extra case's

type Numbers = dict[int | str, list[float]]  # by the index or key of an item, or "" for the whole


def list_numbers(outcome: Outcome) -> Numbers | None:
    """Return the numbers in each item of the result, or None if there is no result.

    A list may be shared with `outcome`, so the caller must not change it.
    """
    if "value" not in outcome:
        return None
    value = outcome["value"]
    if isinstance(value, dict) and "tuple" in value:
        return dict(enumerate(map(_flatten_numbers, value["tuple"])))
    if isinstance(value, dict) and "dict" in value:
        return dict(sorted([(str(key), _flatten_numbers(item)) for key, item in value["dict"]]))
    return {"": _flatten_numbers(value)}


def join_numbers(numbers: Numbers | None) -> list[float]:
    return [number for item in (numbers or {}).values() for number in item]


def are_close(check: Check, a: list[float], b: list[float]) -> bool:
    """Return whether `a` and `b` agree, by a tolerance a little wider than that of `check`."""
    rtol, atol = 2 * max(check.rtol, 10.0 ** (2 - STORED_DIGITS)), 2 * check.atol
    return len(a) == len(b) and all(
        math.isclose(x, y, rel_tol=rtol, abs_tol=atol) or (math.isnan(x) and math.isnan(y))
        for x, y in zip(a, b, strict=True)
    )


def _flatten_numbers(encoded: Any) -> list[float]:
    """Return the numbers in `encoded` in a fixed order: sorted for a table, and none for a dict."""
    if isinstance(encoded, (float, int)):
        return [encoded]
    if isinstance(encoded, list):
        return [number for item in encoded for number in _flatten_numbers(item)]
    if not isinstance(encoded, dict):
        return []
    if "array" in encoded:
        return [] if encoded["dtype"] == "str" else encoded["array"]
    if table := encoded.get("frame") or encoded.get("series"):
        return sorted(x for x in _flatten_numbers(table) if not math.isnan(x))
    return _flatten_numbers(encoded.get("tuple"))
