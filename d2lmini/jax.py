"""The helpers for JAX: `from d2lmini import jax as d2l`.

Importing this makes no array. The first one starts JAX's threads, and the grader, which forks
its kernels from a process that has imported this, would lose them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from d2lmini import data
from d2lmini.arrays import to_numpy as to_numpy
from d2lmini.data import set_seed as set_seed  # JAX has no global generator, only keys
from d2lmini.frameworks import guard_import
from d2lmini.plots import plot as plot
from d2lmini.plots import plot_loss_surface as plot_loss_surface
from d2lmini.plots import plt as plt
from d2lmini.plots import set_figsize as set_figsize

with guard_import("JAX"):
    import jax
    import jax.numpy as jnp

# The book's source spells these two the same way for every framework.
tensor, reshape = jnp.array, jnp.reshape


def synthetic_data(
    w: Any, b: Any, num_examples: int, *, noise: float = 0.01, seed: int | None = None
) -> tuple[jax.Array, jax.Array]:
    """Return float32 arrays `X` of shape (n, d), and `y = Xw + b + noise` of shape (n, 1).

    NumPy draws them, so they are the same in every version of JAX, whose own numbers are not.
    """
    X, y = data.synthetic_data(w, b, num_examples, noise=noise, seed=seed)
    return jax.device_put(X), jax.device_put(y)


class JaxArrayLoader(data.Batches):
    """Minibatches of JAX arrays. NumPy slices them, which is much faster than indexing in JAX."""

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(jax.device_put, super().__iter__())


def load_array(
    data_arrays: Sequence[Any], batch_size: int, is_train: bool = True, *, seed: int | None = None
) -> JaxArrayLoader:
    """Return minibatches of `data_arrays`, reshuffled each epoch if `is_train`."""
    return JaxArrayLoader(data_arrays, batch_size, is_train, seed)
