"""Synthetic data and minibatches, on NumPy. The framework layers convert the results."""

import random
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from d2lmini.arrays import Array, to_numpy


def set_seed(seed: int) -> None:
    """Seed Python's and NumPy's global generators, which helpers without `seed=` follow."""
    random.seed(seed)
    np.random.seed(seed)


def create_generator(seed: int | None) -> np.random.Generator:
    """Return a new generator, seeded with `seed`, or from the global generator if that is None."""
    return np.random.default_rng(np.random.randint(2**31 - 1) if seed is None else seed)


def synthetic_data(
    w: Any, b: Any, num_examples: int, *, noise: float = 0.01, seed: int | None = None
) -> tuple[Array, Array]:
    """Draw `X` from N(0, 1), and `y = Xw + b` plus noise of standard deviation `noise`.

    `w` has shape (d,) or (d, 1). Returns float32 `X` of shape (n, d) and `y` of shape (n, 1).
    """
    weights, bias = to_numpy(w), to_numpy(b)
    if weights.size == 0 or weights.squeeze().ndim > 1:
        raise ValueError(f"w must hold one weight per feature, but has shape {weights.shape}.")
    if bias.size != 1:
        raise ValueError(f"b must be one number, but has shape {bias.shape}.")
    if not noise >= 0:
        raise ValueError(f"noise is a standard deviation, so it cannot be {noise}.")
    _require_count("num_examples", num_examples)
    rng = create_generator(seed)
    X = rng.standard_normal((num_examples, weights.size)).astype(np.float32)
    y = X @ weights.reshape(-1, 1) + bias.item() + rng.normal(0, noise, (num_examples, 1))
    return X, y.astype(np.float32)


class Batches:
    """Minibatches of arrays whose rows belong together. Each loop over it is one epoch."""

    def __init__(
        self, data_arrays: Sequence[Any], batch_size: int, shuffle: bool, seed: int | None
    ) -> None:
        if not isinstance(data_arrays, list | tuple) or not data_arrays:
            raise TypeError("data_arrays must be a tuple of arrays, such as (X, y).")
        _require_count("batch_size", batch_size)
        self.arrays = tuple(_convert_rows(array) for array in data_arrays)
        lengths = [len(array) for array in self.arrays]
        if len(set(lengths)) > 1:
            raise ValueError(f"The arrays must have the same length, but have {lengths} rows.")
        if lengths[0] == 0:
            raise ValueError("The arrays have no rows.")
        self.num_examples = lengths[0]
        self.batch_size = int(batch_size)
        self.rng = create_generator(seed) if shuffle else None

    def __len__(self) -> int:
        return len(range(0, self.num_examples, self.batch_size))

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        return self.split_epoch(self.draw_epoch())

    def draw_epoch(self) -> list[Array]:
        """Return copies of the whole arrays, all in the same new order."""
        n = self.num_examples
        order = np.arange(n) if self.rng is None else self.rng.permutation(n)
        return [array.take(order, axis=0) for array in self.arrays]

    def split_epoch(self, arrays: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """Yield the batches of one epoch's `arrays`, of any framework. The last may be short."""
        for start in range(0, self.num_examples, self.batch_size):
            stop = min(start + self.batch_size, self.num_examples)
            yield tuple([array[start:stop] for array in arrays])


def load_array(
    data_arrays: Sequence[Any], batch_size: int, is_train: bool = True, *, seed: int | None = None
) -> Batches:
    """Return minibatches of `data_arrays`, such as `(X, y)`, shuffled each epoch if `is_train`."""
    return Batches(data_arrays, batch_size, is_train, seed)


def _convert_rows(values: Any) -> Array:
    array = to_numpy(values)
    if array.ndim == 0:
        raise ValueError(f"Each of data_arrays needs one row per example, but one is {values!r}.")
    # Every framework reads a plain list of floats as float32.
    if isinstance(values, list | tuple) and array.dtype == np.float64:
        return array.astype(np.float32)
    return array


def _require_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
