"""Find where a result differs from the expected one: type, then shape, then values.

Nothing is broadcast. A tuple stands for several results, and a dict for named ones. A pandas
table is compared by its labels, and a figure by its curves. To compare another type, add a branch
to `find_difference`.
"""

import math
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from enum import StrEnum
from numbers import Complex
from typing import Any

import numpy as np

from d2lmini.arrays import Array
from d2lmini.checks.figures import Plot, Series, is_same_series
from d2lmini.checks.formatting import describe_type, format_array_pair, format_value
from d2lmini.checks.serialization import OpaqueValue, is_table, to_numeric_array

ORDINALS = ["first", "second", "third", "fourth", "fifth"]
LABEL_MODES = "", "present", "exact"  # a figure's labels are ignored, required, or compared as text

type ItemPath = tuple[int | str, ...]  # the indices and keys that lead into a nested result


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 1e-4
    atol: float = 1e-6
    labels: str = ""  # one of LABEL_MODES

    def is_close(self, a: Array, b: Array) -> bool:
        """Return `np.allclose(a, b)` for equal shapes, with NaN equal to NaN."""
        if a.shape != b.shape:
            return False
        with np.errstate(all="ignore"):
            # For finite values, this takes a third of the time of `np.allclose`.
            expected = b * 1.0
            excess = (abs(a - expected) - self.rtol * abs(expected)).max(initial=0)
            if not math.isnan(excess):
                return bool(excess <= self.atol)
            return np.allclose(a, b, self.rtol, self.atol, equal_nan=True)


class DifferenceKind(StrEnum):
    """Each value is the key in `ADVICE` of the default advice."""

    CRASH = "crash"
    NO_RETURN = "no return"
    TYPE = "type"
    COUNT = "count"
    SWAPPED = "swapped"
    LABELS = "labels"
    SHAPE = "shape"
    VALUES = "values"
    NO_FIGURE = "no figure"
    FIGURE = "figure"
    AXES_SWAPPED = "axes swapped"
    EXTRA_SERIES = "extra series"
    FIGURE_LABELS = "figure labels"

    @property
    def is_numeric(self) -> bool:
        return self in (DifferenceKind.SHAPE, DifferenceKind.VALUES)


@dataclass(frozen=True)
class Difference:
    kind: DifferenceKind
    actual: str
    expected: str
    path: ItemPath = ()

    @property
    def item_name(self) -> str:
        """`path` in words, such as "the second item", or "" if there is only one result."""
        return " of ".join(map(_describe_item, reversed(self.path)))


def _describe_item(key: int | str) -> str:
    if isinstance(key, str):
        return key
    return f"the {ORDINALS[key]} item" if key < 5 else f"item {key + 1} (counting from 1)"


def find_difference(actual: Any, expected: Any, tolerance: Tolerance) -> Difference | None:
    """Return the first difference between `actual` and `expected`, or None if they agree."""
    if expected is None:
        return None if actual is None else _make_difference(DifferenceKind.VALUES, actual, None)
    if actual is None:
        return _make_difference(DifferenceKind.NO_RETURN, None, expected)
    if is_table(expected):
        return _compare_tables(actual, expected, tolerance)
    if isinstance(expected, Plot):
        if not isinstance(actual, Plot):
            return Difference(DifferenceKind.NO_FIGURE, describe_type(actual), "a figure")
        return _compare_series(actual, expected, tolerance) or _compare_texts(
            actual, expected, tolerance
        )
    if isinstance(expected, dict):
        return _compare_dicts(actual, expected, tolerance)
    if isinstance(expected, str):
        if not isinstance(actual, str):
            return Difference(DifferenceKind.TYPE, describe_type(actual), "a string")
        is_equal = actual.strip().lower() == expected.strip().lower()
        return None if is_equal else _make_difference(DifferenceKind.VALUES, actual, expected)
    if isinstance(expected, OpaqueValue):
        return Difference(DifferenceKind.TYPE, describe_type(actual), "plain data")
    expected_array = None if isinstance(expected, tuple) else to_numeric_array(expected)
    if expected_array is not None:
        return _compare_arrays(actual, expected_array, tolerance)
    if isinstance(expected, tuple | list) or (isinstance(expected, np.ndarray) and expected.ndim):
        return _compare_sequences(actual, tuple(expected), tolerance)
    return _compare_objects(actual, expected, tolerance)


def get_array_at(value: Any, path: ItemPath) -> Array | None:
    """Return the numbers at `path` in `value`, or None if it has none there."""
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return None if is_table(value) else to_numeric_array(value)


def _make_difference(kind: DifferenceKind, actual: Any, expected: Any) -> Difference:
    return Difference(kind, format_value(actual), format_value(expected))


def _compare_objects(actual: Any, expected: Any, tolerance: Tolerance) -> Difference | None:
    """Compare with a value that is no real number, text or sequence, such as a set or bytes."""
    if isinstance(expected, Complex) and isinstance(actual, Complex):
        is_equal = tolerance.is_close(np.asarray(complex(actual)), np.asarray(complex(expected)))
    elif isinstance(actual, type(expected)) or all(isinstance(x, Set) for x in (actual, expected)):
        is_equal = bool(actual == expected)
    else:
        return Difference(DifferenceKind.TYPE, describe_type(actual), describe_type(expected))
    if is_equal:
        return None
    return Difference(DifferenceKind.VALUES, repr(actual)[:80], repr(expected)[:80])


def _compare_arrays(value: Any, expected: Array, tolerance: Tolerance) -> Difference | None:
    actual = to_numeric_array(value)
    if actual is None and isinstance(value, tuple):
        return Difference(DifferenceKind.COUNT, f"{len(value)} results", "one result")
    if actual is None:
        expected_type = f"an array of shape {expected.shape}" if expected.ndim else "a number"
        return Difference(DifferenceKind.TYPE, describe_type(value), expected_type)
    # MXNet's `nd` has no scalars: its sums and means have shape (1,).
    if expected.ndim == 0 and type(value).__name__ == "NDArray" and actual.shape == (1,):
        actual = actual.reshape(())
    if actual.shape != expected.shape:
        return Difference(DifferenceKind.SHAPE, f"shape {actual.shape}", str(expected.shape))
    if tolerance.is_close(actual, expected):
        return None
    return Difference(DifferenceKind.VALUES, *format_array_pair(actual, expected))


def _compare_sequences(actual: Any, expected: Any, tolerance: Tolerance) -> Difference | None:
    if isinstance(actual, np.ndarray) and expected and actual.ndim and len(actual) == len(expected):
        first_item = to_numeric_array(expected[0])
        if actual.shape[1:] == (() if first_item is None else first_item.shape):
            actual = tuple(actual)
    if not isinstance(actual, tuple | list):
        return Difference(DifferenceKind.COUNT, describe_type(actual), f"{len(expected)} results")
    if len(actual) != len(expected):
        return Difference(DifferenceKind.COUNT, f"{len(actual)} results", str(len(expected)))
    difference = _compare_items(actual, expected, range(len(actual)), tolerance)
    if difference and len(actual) == 2:
        if not _compare_items(actual[::-1], expected, range(2), tolerance):
            return _make_difference(DifferenceKind.SWAPPED, actual, expected)
    return difference


def _compare_dicts(actual: Any, expected: Any, tolerance: Tolerance) -> Difference | None:
    if not isinstance(actual, dict):
        return Difference(DifferenceKind.TYPE, describe_type(actual), "a dict")
    if actual.keys() != expected.keys():
        return _describe_labels("keys", actual, expected)
    return _compare_items(actual, expected, expected.keys(), tolerance)


def _compare_items(
    actual: Any, expected: Any, keys: Iterable[Any], tolerance: Tolerance
) -> Difference | None:
    for key in keys:
        if difference := find_difference(actual[key], expected[key], tolerance):
            label = str(key) if isinstance(expected, dict) else key
            return replace(difference, path=(label, *difference.path))
    return None


def _compare_series(actual: Plot, expected: Plot, tolerance: Tolerance) -> Difference | None:
    """Match each series of either plot with one of the other. Their order does not matter."""

    def is_match(drawn: Series, reference: Series) -> bool:
        return is_same_series(drawn, reference, tolerance.rtol, tolerance.atol)

    matches = [[is_match(drawn, each) for drawn in actual.series] for each in expected.series]
    for reference, row in zip(expected.series, matches, strict=True):
        if not any(row):
            is_swapped = any(is_match(drawn.transpose(), reference) for drawn in actual.series)
            kind = DifferenceKind.AXES_SWAPPED if is_swapped else DifferenceKind.FIGURE
            return Difference(kind, _describe_series(actual.series), _describe_series([reference]))
    extra = [each for i, each in enumerate(actual.series) if not any(row[i] for row in matches)]
    if extra:
        texts = f"also {_describe_series(extra)}", f"only {_describe_series(expected.series)}"
        return Difference(DifferenceKind.EXTRA_SERIES, *texts)
    return None


def _describe_series(series: list[Series]) -> str:
    texts = []
    for each in series[:3]:
        points = each.points[np.argsort(each.points[:, 0])]
        first, middle, last = (format_value(tuple(points[i])) for i in (0, len(points) // 2, -1))
        noun = "a line" if each.is_line else f"{len(points)} points"
        texts.append(f"{noun} from {first} through {middle} to {last}")
    return "; ".join(texts) or "an empty figure"


def _compare_texts(actual: Plot, expected: Plot, tolerance: Tolerance) -> Difference | None:
    """Require each kind of label that `expected` has, as `tolerance.labels` asks."""
    for role, expected_texts in expected.labels.items() if tolerance.labels else ():
        texts = actual.labels.get(role, [])
        normalized = {"".join(text.lower().split()) for text in texts}
        for text in expected_texts:
            is_equal = "".join(text.lower().split()) in normalized
            if not (is_equal if tolerance.labels == "exact" else texts):
                expected_text = repr(text) if tolerance.labels == "exact" else "any text"
                actual_text = ", ".join(map(format_value, texts[:5])) or "none"
                path = (f"the {role}",)
                return Difference(DifferenceKind.FIGURE_LABELS, actual_text, expected_text, path)
    return None


def _compare_tables(actual: Any, expected: Any, tolerance: Tolerance) -> Difference | None:
    """Compare the entries that have the same labels. Rows and columns may be in any order."""
    if not is_table(actual) or actual.ndim != expected.ndim:
        expected_type = f"a `{type(expected).__name__}`"
        return Difference(DifferenceKind.TYPE, describe_type(actual), expected_type)
    for axis_name, *axes in zip(["rows", "columns"], actual.axes, expected.axes, strict=False):
        if sorted(map(str, axes[0])) != sorted(map(str, axes[1])):
            return _describe_labels(axis_name, *axes)
    tables = _sort_by_labels(actual), _sort_by_labels(expected)
    for index, column in enumerate([None] if expected.ndim == 1 else tables[1].columns):
        left, right = (table if table.ndim == 1 else table.iloc[:, index] for table in tables)
        rows = zip(right.index, left, right, left.isna(), right.isna(), strict=True)
        for row, actual_entry, expected_entry, is_missing, should_be_missing in rows:
            if is_missing != should_be_missing or not (
                is_missing or _are_entries_equal(actual_entry, expected_entry, tolerance)
            ):
                label = f"row {row!r}" + ("" if column is None else f", column {column!r}")
                texts = _format_entry(actual_entry), _format_entry(expected_entry)
                return Difference(DifferenceKind.VALUES, *texts, (label,))
    return None


def _sort_by_labels(table: Any) -> Any:
    return table.iloc[tuple(np.argsort([*map(str, axis)], kind="stable") for axis in table.axes)]


def _describe_labels(noun: str, actual: Iterable[Any], expected: Iterable[Any]) -> Difference:
    actual_text = f"the {noun} {format_value(list(actual))}"
    return Difference(DifferenceKind.LABELS, actual_text, format_value(list(expected)))


def _are_entries_equal(a: Any, b: Any, tolerance: Tolerance) -> bool:
    x, y = to_numeric_array(a), to_numeric_array(b)
    return str(a) == str(b) if x is None or y is None else tolerance.is_close(x, y)


def _format_entry(value: Any) -> str:
    return format_value(str(value) if to_numeric_array(value) is None else value)
