"""The helpers for TensorFlow and Keras: `from d2lmini import tensorflow as d2l`."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from d2lmini import data
from d2lmini.arrays import to_numpy as to_numpy
from d2lmini.frameworks import guard_import
from d2lmini.plots import plot as plot
from d2lmini.plots import plot_loss_surface as plot_loss_surface
from d2lmini.plots import plt as plt
from d2lmini.plots import set_figsize as set_figsize

# TensorFlow's C++ log reports absent GPUs and the end of every epoch. Python warnings stay on.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with guard_import("TensorFlow"):
    import keras
    import tensorflow as tf

# `Dataset.shuffle` and `batch` move rows one by one. From this many on, it is faster to reorder
# the whole set in one step and slice it, though that takes 5 ms an epoch to set up.
BULK_SHUFFLE_MIN_ROWS = 4000

# The book's source spells these two the same way for every framework.
tensor, reshape = tf.constant, tf.reshape


def set_seed(seed: int) -> None:
    """Seed Python, NumPy, TensorFlow and Keras."""
    keras.utils.set_random_seed(seed)


def synthetic_data(
    w: Any, b: Any, num_examples: int, *, noise: float = 0.01, seed: int | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return float32 tensors `X` of shape (n, d), and `y = Xw + b + noise` of shape (n, 1)."""
    X, y = data.synthetic_data(w, b, num_examples, noise=noise, seed=seed)
    return tf.constant(X), tf.constant(y)


def load_array(
    data_arrays: Sequence[Any], batch_size: int, is_train: bool = True, *, seed: int | None = None
) -> tf.data.Dataset:
    """Return a `tf.data.Dataset` of minibatches, reshuffled each epoch if `is_train`."""
    batches = data.Batches(data_arrays, batch_size, is_train, seed)
    tensors = tuple(tf.constant(array) for array in batches.arrays)
    key = int(batches.rng.integers(1, 2**31)) if batches.rng else None
    if batches.num_examples < BULK_SHUFFLE_MIN_ROWS:
        rows = tf.data.Dataset.from_tensor_slices(tensors)
        if key:
            rows = _build_without_global_seed(partial(rows.shuffle, batches.num_examples, key))
        dataset = rows.batch(batches.batch_size)
    else:
        whole = _shuffle_in_bulk(tensors, key) if key else tf.data.Dataset.from_tensors(tensors)
        known_length = tf.data.experimental.assert_cardinality(len(batches))
        dataset = whole.rebatch(batches.batch_size).apply(known_length)
    # Tuning and background prefetching cost more than the slicing that they would speed up.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(options)


def _shuffle_in_bulk(tensors: tuple[tf.Tensor, ...], seed: int) -> tf.data.Dataset:
    """Return a dataset of one item: the whole `tensors`, in a new order for each epoch."""

    @tf.autograph.experimental.do_not_convert
    def reorder(key: tf.Tensor) -> tuple[tf.Tensor, ...]:
        order = tf.random.experimental.stateless_shuffle(tf.range(len(tensors[0])), [key, 0])
        return tuple(tf.gather(column, order) for column in tensors)

    keys = _build_without_global_seed(
        partial(tf.data.Dataset.random, seed, rerandomize_each_iteration=True)
    )
    return keys.take(1).map(reorder)


def _build_without_global_seed(build: Callable[[], tf.data.Dataset]) -> tf.data.Dataset:
    """Return `build()`, a dataset with only its own seed. TensorFlow would add the global one."""

    @tf.function(autograph=False)
    def build_in_new_graph() -> tf.data.Dataset:
        tf.compat.v1.get_default_graph().seed = 0
        return build()

    return build_in_new_graph.get_concrete_function()()  # a plain call warns of retracing
