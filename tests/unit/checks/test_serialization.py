"""Encoding and decoding of plain data."""

import json
import sys
import types

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from d2lmini.checks.comparison import Tolerance, find_difference
from d2lmini.checks.serialization import decode_value, encode_value, is_table


def test_is_table_works_while_pandas_is_half_imported(monkeypatch):
    series, frame = pd.Series([1.0]), pd.DataFrame({"a": [1.0]})
    monkeypatch.setitem(sys.modules, "pandas", types.ModuleType("pandas"))
    assert [is_table(value) for value in (series, frame, np.ones(2))] == [True, True, False]


plain_values = st.recursive(
    st.integers(-(2**60), 2**60)
    | st.floats(width=32)
    | st.text(max_size=3)
    | arrays.arrays(st.sampled_from(["f4", "f8", "i8", "?"]), arrays.array_shapes(min_dims=0)),
    lambda inner: st.tuples(inner, inner) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(plain_values)
def test_plain_data_round_trips_through_json(value):
    assert (
        find_difference(
            decode_value(json.loads(json.dumps(encode_value(value)))), value, Tolerance(0, 0)
        )
        is None
    )


def test_container_that_holds_itself_is_encoded_once():
    results = {}
    results.update(a=results, b=[results])
    expected = {"dict": [["a", {"other": "dict"}], ["b", [{"other": "dict"}]]]}
    assert encode_value(results) == expected
