"""Format values and their types as short texts for a verdict."""

from typing import Any

import numpy as np

from d2lmini.arrays import Array
from d2lmini.checks.serialization import OpaqueValue, is_table, to_numeric_array

MAX_SHOWN_VALUES = 18
MAX_NESTED_LENGTH = 150  # in characters. Of longer nested values, only the shapes are shown.


def format_value(value: Any, digits: int = 4) -> str:
    """Return `value` in full to `digits` digits if it is small, or else its shape."""
    if value is None or isinstance(value, str):
        return repr(value)[:80]
    if isinstance(value, dict):
        items = join_truncated([f"{k!r}: {format_value(v, digits)}" for k, v in value.items()])
        return f"{{{items}}}"
    if isinstance(value, tuple | list):
        shown = value[: MAX_SHOWN_VALUES + 1]
        items = join_truncated([format_value(x, digits) for x in shown])
        if len(items) > MAX_NESTED_LENGTH and not all(map(np.isscalar, shown)):
            items = join_truncated([*map(_format_outline, shown)], max_items=4)
        comma = "," if len(value) == 1 else ""
        return f"({items}{comma})" if isinstance(value, tuple) else f"[{items}]"
    if is_table(value) and value.size <= MAX_SHOWN_VALUES:
        entries = value.to_dict("list") if value.ndim == 2 else value.to_dict()
        return f"{type(value).__name__}({format_value(entries, digits)})"
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return format_value(value.tolist())
    array = to_numeric_array(value)
    if array is None:
        return describe_type(value)
    is_small = array.size <= MAX_SHOWN_VALUES
    return _format_array(array, digits) if is_small else f"shape {array.shape}"


def describe_type(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    type_name = value.type_name if isinstance(value, OpaqueValue) else type(value).__name__
    return f"a value of type `{type_name}`"


def describe_value(value: Any) -> str:
    """Return the type and shape of `value`, which matter most when a line raises."""
    name = type(value).__name__
    if value is None or isinstance(value, int | float | str):
        return format_value(value) if value is None else f"the {name} {format_value(value)}"
    if isinstance(value, list | tuple):
        return f"a {name} of {len(value)}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        dtype = getattr(value.dtype, "name", None) or getattr(value.dtype, "__name__", value.dtype)
        nouns = {"ndarray": "array", "EagerTensor": "tensor", "ResourceVariable": "variable"}
        nouns |= {"Tensor": "tensor", "ArrayImpl": "array"}
        name = "traced array" if name.endswith("Tracer") else name
        noun = "number" if isinstance(value, np.generic) else nouns.get(name, name)
        return f"{dtype} {noun} of shape {tuple(value.shape)}"
    return f"of type {name}"


def format_array_pair(actual: Array, expected: Array) -> tuple[str, str]:
    """Format two arrays of one shape: in full if small, or else the entry that differs most."""
    location = ""
    if actual.size > 8:
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(np.abs(actual.astype(float) - expected), nan=np.inf)
        errors[np.isnan(actual) & np.isnan(expected)] = 0
        index = np.unravel_index(errors.argmax(), actual.shape)
        actual, expected, location = actual[index], expected[index], f" at {list(map(int, index))}"
    digits = 4 if _format_array(actual, 4) != _format_array(expected, 4) else 12
    return _format_array(actual, digits) + location, _format_array(expected, digits)


def join_truncated(texts: list[str], max_items: int = MAX_SHOWN_VALUES) -> str:
    """Return the first `max_items` of `texts`, as in "a, b, ..."."""
    shown = ", ".join(texts[:max_items])
    return f"{shown}, ..." if len(texts) > max_items else shown


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def join_with_and(texts: list[str]) -> str:
    """Return `texts` as in "a, b and c"."""
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} and {texts[-1]}"


def _format_outline(value: Any) -> str:
    """Return the shape of an array, the outline of a short tuple's items, or a list's length."""
    if isinstance(value, tuple) and len(value) <= 4:
        return f"({', '.join(map(_format_outline, value))})"
    if isinstance(value, tuple | list):
        return describe_value(value)
    return f"shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else format_value(value)


def _format_array(array: Array, digits: int) -> str:
    if array.ndim:
        return f"[{', '.join(_format_array(row, digits) for row in array)}]"
    if array.dtype.kind != "f":
        return str(array)
    whole_digits = len(f"{abs(float(array)):.0f}")  # so that 20135 does not become 2.014e+04
    if digits <= whole_digits < 9:
        digits = whole_digits + 1
    return f"{float(array) + 0.0:.{digits}g}"
