"""Convert plain data, the inputs and the results of an answer, to and from JSON.

The grader decodes what a student's process sent. So `decode_value` trusts nothing, and builds only
numbers, text, arrays, tables and plots.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from d2lmini.arrays import Array, to_numpy
from d2lmini.checks.figures import Plot, Series, is_figure, read_plot

MAX_ELEMENT_COUNT = 200_000
MAX_DEPTH = 12
DTYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"} | {"str"}
NUMBER_TYPES = {bool, int, float}
SCALAR_TYPES = float, int, str, type(None)


class OpaqueValue:
    """A placeholder for a value that is not plain data, such as a function."""

    def __init__(self, type_name: str) -> None:
        self.type_name = type_name


def to_numeric_array(value: Any) -> Array | None:
    """Return `value` as an array, or None if it is no number, tensor or regular list of them."""
    try:
        array = value if type(value) is np.ndarray else to_numpy(value)
    except (ValueError, TypeError, RecursionError):
        return None
    if array.dtype.kind == "c":  # `np.linalg.eigvals` returns even real eigenvalues as complex
        array = np.real_if_close(array)
    return array if _get_dtype_name(array.dtype) in DTYPES else None


@lru_cache(maxsize=64)
def _get_dtype_name(dtype: np.dtype[Any]) -> str:
    """Return `dtype.name`, which NumPy builds in Python on each access."""
    return dtype.name


def is_table(value: Any) -> bool:
    """Return whether `value` is a Series or DataFrame. pandas may be absent, or half imported."""
    return hasattr(type(value), "iloc") and any(
        base.__name__ in ("Series", "DataFrame") and base.__module__.split(".")[0] == "pandas"
        for base in type(value).__mro__
    )


def encode_value(value: Any, parent_ids: tuple[int, ...] = ()) -> Any:
    """Return `value` as JSON. A tensor becomes an array, and other objects their type name.

    `parent_ids` identifies the containers around `value`, which may be one of them.
    """
    if value is None or type(value) in (bool, float, str):
        return value
    if type(value) is int:
        return value if abs(value) < 2**63 else {"other": "a huge int"}
    if isinstance(value, str):
        return str(value)
    if len(parent_ids) >= MAX_DEPTH or id(value) in parent_ids:
        return {"other": type(value).__name__}
    parent_ids = (*parent_ids, id(value))
    if type(value) is np.ndarray and value.dtype.kind == "f":  # the commonest, so it comes first
        return _encode_array(value)
    if isinstance(value, list | tuple | range) and len(value) <= MAX_ELEMENT_COUNT:
        items = [x if type(x) is float else encode_value(x, parent_ids) for x in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, dict):
        return {"dict": [[encode_value(x, parent_ids) for x in pair] for pair in value.items()]}
    if is_table(value):
        return _encode_table(value, parent_ids)
    if isinstance(value, Plot) or is_figure(value):
        plot = value if isinstance(value, Plot) else read_plot(value)
        series = [[each.points.tolist(), each.is_line, *each.log_axes] for each in plot.series]
        return {"plot": series, "labels": plot.labels}
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return {"array": value.ravel().tolist(), "shape": list(value.shape), "dtype": "str"}
    return _encode_array(value)


def _encode_array(value: Any) -> Any:
    array = None if isinstance(value, list | tuple | range) else to_numeric_array(value)
    if array is None or array.size > MAX_ELEMENT_COUNT:
        return {"other": type(value).__name__ if array is None else "a huge array"}
    dtype = _get_dtype_name(array.dtype)
    return {"array": array.ravel().tolist(), "shape": list(array.shape), "dtype": dtype}


def _encode_table(table: Any, parent_ids: tuple[int, ...]) -> Any:
    def encode_items(items: Any) -> list[Any]:
        # Dates, intervals and the like are told apart by their text.
        plain_types = (bool, int, float, str, tuple, type(None))
        values = (x if isinstance(x, plain_types) else str(x) for x in items.tolist())
        return [encode_value(value, parent_ids) for value in values]

    index = encode_items(table.index)
    if table.ndim == 1:
        return {"series": encode_items(table), "index": index}
    columns = [encode_items(table.iloc[:, j]) for j in range(table.shape[1])]
    return {"frame": columns, "index": index, "columns": encode_items(table.columns)}


def decode_value(data: Any) -> Any:
    """Return a new copy of the value that `data` encodes, or raise `ValueError`."""
    try:
        return _decode_nested(data, 0)
    except (TypeError, OverflowError, ImportError, AssertionError) as error:
        raise ValueError("not plain data") from error


def _decode_series(points: Any, is_line: Any, is_log_x: Any, is_log_y: Any) -> Series:
    array = np.array(points, dtype=float)
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError("not the points of a plot")
    return Series(array, bool(is_line), (bool(is_log_x), bool(is_log_y)))


def _decode_array(flat: Any, shape: Any, dtype: Any) -> Any:
    if not (isinstance(flat, list) and isinstance(shape, list) and dtype in DTYPES):
        raise ValueError("not plain data")
    if dtype == "str":  # an array of text is as wide as its longest entry, in every entry
        is_valid = all(isinstance(x, str) and len(x) <= 200 for x in flat)
    else:
        is_valid = NUMBER_TYPES.issuperset(map(type, flat))
    if not is_valid:
        raise ValueError("not an array")
    if dtype == "float64":  # the commonest, and no number in JSON overflows it
        array = np.array(flat, float).reshape(shape)
    else:
        with np.errstate(all="ignore"):
            array = np.array(flat, dtype).reshape(shape)
    return array if shape else array[()]


def _decode_items(encoded: list[Any], depth: int) -> list[Any]:
    if depth < MAX_DEPTH and NUMBER_TYPES.issuperset(map(type, encoded)):
        return encoded.copy()
    return [_decode_nested(item, depth + 1) for item in encoded]


def _decode_nested(data: Any, depth: int) -> Any:
    if depth > MAX_DEPTH + 2:
        raise ValueError("nested too deeply")
    # The common types come first, and without patterns, which take several times as long.
    if isinstance(data, SCALAR_TYPES):
        return data
    if isinstance(data, list):
        return _decode_items(data, depth)
    if isinstance(data, dict) and "array" in data:
        return _decode_array(data["array"], data.get("shape"), data.get("dtype"))
    decode_items = partial(_decode_items, depth=depth)
    match data:
        case {"tuple": list(encoded)}:
            return tuple(decode_items(encoded))
        case {"dict": list(pairs)}:
            return dict(decode_items(list(pair)) for pair in pairs)
        case {"series": list(entries), "index": list(index)}:
            import pandas as pd

            return pd.Series(decode_items(entries), index=pd.Index(decode_items(index)))
        case {"frame": list(columns), "index": list(index), "columns": list(names)}:
            import pandas as pd

            data_by_index = {j: decode_items(list(column)) for j, column in enumerate(columns)}
            frame = pd.DataFrame(data_by_index, index=pd.Index(decode_items(index)))
            return frame.set_axis(pd.Index(decode_items(names)), axis="columns")
        case {"plot": list(series), "labels": dict(labels)}:
            texts = {role: [str(text) for text in each] for role, each in labels.items()}
            return Plot([_decode_series(*each) for each in series], texts)
        case {"other": str(type_name)}:
            return OpaqueValue(type_name[:50])
    raise ValueError("not plain data")
