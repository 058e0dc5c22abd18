"""The helpers for MXNet and Gluon: `from d2lmini import mxnet as d2l`.

Import this before `mxnet` itself, which cannot load on today's NumPy without the shim below.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from d2lmini import data
from d2lmini.arrays import to_numpy as to_numpy
from d2lmini.frameworks import guard_import
from d2lmini.plots import plot as plot
from d2lmini.plots import plot_loss_surface as plot_loss_surface
from d2lmini.plots import plt as plt
from d2lmini.plots import set_figsize as set_figsize

# MXNet was retired before NumPy removed these names. It reads the constants as it loads, and of
# the functions it only makes a list, for `mxnet.np` to fall back on.
REMOVED_CONSTANTS = {
    **dict.fromkeys(["Inf", "PINF"], np.inf),
    **dict.fromkeys(["NaN", "NAN"], np.nan),
    **{"NINF": -np.inf, "PZERO": 0.0, "NZERO": -0.0},
}
REMOVED_FUNCTIONS = "alltrue sometrue round_ in1d msort product trapz mirr npv pmt ppmt pv rate"


def _raise_removed(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError("NumPy no longer has this function.")


@contextmanager
def _restore_removed_names() -> Iterator[None]:
    """Restore NumPy's removed names for the block only, so that no answer depends on them."""
    removed = REMOVED_CONSTANTS | dict.fromkeys(REMOVED_FUNCTIONS.split(), _raise_removed)
    restored = {name: value for name, value in removed.items() if name not in vars(np)}
    vars(np).update(restored)
    try:
        yield
    finally:
        for name in restored:
            delattr(np, name)


# MXNet goes on using this one, which NumPy 1.26 lacks and NumPy 2 has again.
vars(np).setdefault("bool", bool)
# MXNet's usual engine runs operations later, on other threads. An error is then raised at a later
# line, which may be correct. `NaiveEngine` runs each operation synchronously.
os.environ.setdefault("MXNET_ENGINE_TYPE", "NaiveEngine")
with guard_import("MXNet"), _restore_removed_names():
    import mxnet as mx

    mx.nd.waitall()  # starts the engine, while its start-up log is hidden

# A `DataLoader` whose constructor raised lacks this, and prints a traceback when it is freed.
mx.gluon.data.DataLoader._worker_pool = None


def set_seed(seed: int) -> None:
    """Seed Python, NumPy and MXNet."""
    data.set_seed(seed)
    mx.random.seed(seed)


def tensor(values: Any) -> Any:
    """Return `values` as an `mxnet.np` array if `npx.set_np()` is on, else as `mxnet.nd`."""
    return (mx.np if mx.npx.is_np_array() else mx.nd).array(values)


def reshape(array: Any, shape: Any) -> Any:
    """Return `array` in `shape`, as the book's `d2l.reshape` does."""
    return array.reshape(shape)


def synthetic_data(
    w: Any, b: Any, num_examples: int, *, noise: float = 0.01, seed: int | None = None
) -> tuple[Any, Any]:
    """Return float32 arrays `X` of shape (n, d), and `y = Xw + b + noise` of shape (n, 1).

    They are `mxnet.np` arrays if `w` is one or `npx.set_np()` is on, and else `mxnet.nd` arrays.
    """
    X, y = data.synthetic_data(w, b, num_examples, noise=noise, seed=seed)
    return _convert_like(w, X), _convert_like(w, y)


class GluonArrayLoader(mx.gluon.data.DataLoader):
    """A `DataLoader` that slices whole batches, where Gluon's own stacks them row by row."""

    def __init__(self, batches: data.Batches, like: Any) -> None:
        super().__init__(mx.gluon.data.ArrayDataset(*batches.arrays), batches.batch_size)
        self.batches, self.like = batches, like

    def __iter__(self) -> Iterator[Any]:
        arrays = [_convert_like(self.like, array) for array in self.batches.draw_epoch()]
        for batch in self.batches.split_epoch(arrays):
            yield list(batch) if len(batch) > 1 else batch[0]


def load_array(
    data_arrays: Sequence[Any], batch_size: int, is_train: bool = True, *, seed: int | None = None
) -> GluonArrayLoader:
    """Return a Gluon `DataLoader` of minibatches, reshuffled each epoch if `is_train`."""
    return GluonArrayLoader(data.Batches(data_arrays, batch_size, is_train, seed), data_arrays[0])


def _convert_like(like: Any, array: Any) -> Any:
    module = mx.np if isinstance(like, mx.np.ndarray) or mx.npx.is_np_array() else mx.nd
    return module.array(array, dtype=array.dtype)
