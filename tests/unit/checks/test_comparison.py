"""`Tolerance.is_close` agrees with NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

from d2lmini.checks.comparison import Tolerance

DTYPES = st.sampled_from(["bool", "uint8", "int64", "float32", "float64"])


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.data(), st.sampled_from([(), (0,), (1,), (2, 2)]), st.sampled_from([0, 5e-5, 2e-4]))
def test_is_close_agrees_with_allclose(data, shape, relative_error):
    expected, unrelated = (data.draw(numpy_strategies.arrays(DTYPES, shape)) for _ in range(2))
    with np.errstate(all="ignore"):
        for actual in (expected, np.asarray(expected * (1 + relative_error)), unrelated):
            is_close = np.allclose(actual, expected, 1e-4, 1e-6, equal_nan=True)
            assert Tolerance(1e-4, 1e-6).is_close(actual, expected) is is_close


def test_is_close_does_not_broadcast():
    assert not Tolerance().is_close(np.ones((2, 1)), np.ones(2))
