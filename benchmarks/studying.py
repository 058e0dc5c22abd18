"""The latency of loaders, widgets and start-up."""

import statistics
import sys
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

from benchmarks.workloads import time_command
from d2lmini.course.student_version import KERNELSPEC

WIDGETS = """
import statistics, time
import ipywidgets
from d2lmini import numpy as d2l, widgets

d2l.set_figsize((6.4, 3.9))
x, y = d2l.synthetic_data([2.0], 1.0, 400, noise=1, seed=0)

def backdrop(ax):
    ax.plot(x, y, ".", label="data")
    ax.set(xlabel="feature", ylabel="label", xlim=(-4, 4), ylim=(-8, 8))
    ax.legend()

def draw(ax, w):
    ax.plot([-4, 4], [-4 * w, 4 * w], "C1")
    return f"loss {((w * x - y) ** 2).mean():.2f}"

def with_pyplot(w):
    ax = d2l.plt.gca()
    backdrop(ax)
    ax.set_title(draw(ax, w))
    d2l.plt.show()

slider, baseline = widgets.slider("w", 0, 30, 0), widgets.slider("w", 0, 30, 0)
widgets.explore(backdrop, draw, w=slider)
ipywidgets.interact(with_pyplot, w=baseline)

def redraw(slider, value):
    start = time.perf_counter()
    slider.value = value
    return time.perf_counter() - start

times = [statistics.median(redraw(s, v) for v in range(1, 31)) for s in (slider, baseline)]
"""


def format_comparison(seconds: float, baseline: float, name: str) -> str:
    ratio = baseline / seconds
    return f"ours {1000 * seconds:.1f} ms, {name} {1000 * baseline:.1f} ms, {ratio:.1f} times ours"


def measure_loaders(_: Path) -> Iterator[str]:
    from d2lmini import jax as d2l_jax
    from d2lmini import mxnet as d2l_mx
    from d2lmini import tensorflow as d2l_tf
    from d2lmini import torch as d2l_torch

    import jax
    import mxnet as mx
    import tensorflow as tf
    from torch.utils.data import DataLoader, TensorDataset

    def make_tensorflow_loader(arrays: Any, size: int) -> Any:
        return tf.data.Dataset.from_tensor_slices(arrays).shuffle(len(arrays[0])).batch(size)

    def make_mxnet_loader(arrays: Any, size: int) -> Any:
        return mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(*arrays), size, shuffle=True)

    def make_torch_loader(arrays: Any, size: int) -> Any:
        return DataLoader(TensorDataset(*arrays), size, shuffle=True)

    class JaxLoader:
        """JAX has no loader, so its users index their arrays with slices of a permutation."""

        def __init__(self, arrays: Any, size: int) -> None:
            self.arrays, self.size, self.key = arrays, size, jax.random.key(0)

        def __iter__(self) -> Iterator[Any]:
            self.key, order_key = jax.random.split(self.key)
            order = jax.random.permutation(order_key, len(self.arrays[0]))
            for start in range(0, len(order), self.size):
                rows = order[start : start + self.size]
                yield [array[rows] for array in self.arrays]

    def time_epoch(loader: Any, rows: int) -> float:
        def run_epoch() -> None:
            for _ in loader:
                pass
            mx.nd.waitall()

        repeat = 31 if rows <= 1000 else 3
        return statistics.median(timeit.repeat(run_epoch, number=1, repeat=repeat))

    frameworks: list[tuple[str, Any, Callable[[Any, int], Any], str, int]] = [
        ("TensorFlow", d2l_tf, make_tensorflow_loader, "the book", 10**6),
        ("MXNet", d2l_mx, make_mxnet_loader, "the book", 10**5),
        ("PyTorch", d2l_torch, make_torch_loader, "DataLoader", 10**5),
        ("JAX", d2l_jax, JaxLoader, "indexing", 10**5),
    ]
    for name, d2l, make_loader, baseline_name, large in frameworks:
        for rows, size in [(1000, 10), (large, 10), (large, 256)]:
            arrays = d2l.synthetic_data([2, -3.4], 4.2, rows, seed=0)
            seconds = time_epoch(d2l.load_array(arrays, size), rows)
            baseline = time_epoch(make_loader(arrays, size), rows)
            comparison = format_comparison(seconds, baseline, baseline_name)
            yield f"{name}, {rows:,} rows in batches of {size}: {comparison}"


def measure_widget(_: Path) -> Iterator[str]:
    """Time a real kernel from setting a slider until it has sent the image."""
    cells = [nbformat.v4.new_code_cell(source) for source in (WIDGETS, "print(*times)")]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNELSPEC})
    output = NotebookClient(notebook).execute().cells[1].outputs[0].text
    seconds, baseline = map(float, output.split())
    yield format_comparison(seconds, baseline, "interact")


def measure_start_up(_: Path) -> Iterator[str]:
    def time_median(*command: str) -> float:
        return statistics.median(time_command(*command) for _ in range(15))

    baseline = time_median(sys.executable, "-c", "import numpy")
    comparison = format_comparison(time_median("d2lmini", "--help"), baseline, "import numpy")
    yield f"d2lmini --help: {comparison}"
    seconds = time_median(sys.executable, "-c", "import d2lmini")
    yield f"import d2lmini: {format_comparison(seconds, baseline, 'import numpy')}"
