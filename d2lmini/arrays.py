"""The one place where a framework's tensor becomes a NumPy array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def to_numpy(value: Any) -> Array:
    """Return a number, a (nested) list or any framework's tensor as an array. May share memory."""
    if hasattr(value, "asnumpy"):  # MXNet and MindSpore
        return np.asarray(value.asnumpy())
    if hasattr(
        value, "detach"
    ):  # PyTorch, which refuses to convert a tensor that requires a gradient
        return np.asarray(value.detach().cpu().numpy())
    if hasattr(value, "numpy"):  # TensorFlow and Keras
        return np.asarray(value.numpy())
    if isinstance(value, list | tuple):
        return np.array([to_numpy(item) for item in value])
    return np.asarray(value)
