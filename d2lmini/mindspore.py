"""The helpers for MindSpore: `from d2lmini import mindspore as d2l`."""

import os
from collections.abc import Sequence
from typing import Any

from d2lmini import data
from d2lmini.arrays import to_numpy as to_numpy
from d2lmini.frameworks import guard_import
from d2lmini.plots import plot as plot
from d2lmini.plots import plot_loss_surface as plot_loss_surface
from d2lmini.plots import plt as plt
from d2lmini.plots import set_figsize as set_figsize

# Whenever MindSpore runs compiled code, as its optimisers do, it takes over Ctrl+C and answers it
# by ending the process. So interrupting a cell would kill the kernel. This turns compiling off.
os.environ.setdefault("MS_JIT", "0")
with guard_import("MindSpore"):
    import mindspore as ms
    from mindspore.dataset import GeneratorDataset


def set_seed(seed: int) -> None:
    """Seed Python, NumPy and MindSpore."""
    data.set_seed(seed)
    ms.set_seed(seed)
    ms.dataset.config.set_seed(seed)


def synthetic_data(
    w: Any, b: Any, num_examples: int, *, noise: float = 0.01, seed: int | None = None
) -> tuple[ms.Tensor, ms.Tensor]:
    """Return float32 tensors `X` of shape (n, d), and `y = Xw + b + noise` of shape (n, 1)."""
    X, y = data.synthetic_data(w, b, num_examples, noise=noise, seed=seed)
    return ms.Tensor(X), ms.Tensor(y)


def load_array(
    data_arrays: Sequence[Any], batch_size: int, is_train: bool = True, *, seed: int | None = None
) -> GeneratorDataset:
    """Return a `GeneratorDataset` of minibatches, reshuffled each epoch if `is_train`.

    Two arrays give the columns "data" and "label"; any other number "column_0", "column_1", ...
    """
    batches = data.Batches(data_arrays, batch_size, is_train, seed)
    count = len(batches.arrays)
    columns = ["data", "label"] if count == 2 else [f"column_{i}" for i in range(count)]
    return GeneratorDataset(batches, columns, shuffle=False)
