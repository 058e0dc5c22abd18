"""The helpers that lessons import, in each of their layers."""

import importlib
import os
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pytest

from d2lmini import data, plots
from d2lmini.arrays import to_numpy
from tests.support.parameters import mark_frameworks

# Each layer's array type and loader type.
LAYER_TYPES = {
    "numpy": ("numpy.ndarray", "d2lmini.data.Batches"),
    "tensorflow": ("tensorflow.Tensor", "tensorflow.data.Dataset"),
    "mxnet": ("mxnet.nd.NDArray", "mxnet.gluon.data.DataLoader"),
    "mindspore": ("mindspore.Tensor", "mindspore.dataset.GeneratorDataset"),
    "torch": ("torch.Tensor", "torch.utils.data.DataLoader"),
    "jax": ("jax.Array", "d2lmini.data.Batches"),
}


@pytest.fixture(params=mark_frameworks(LAYER_TYPES))
def layer(request):
    return request.param


@pytest.fixture
def d2l(layer):
    return importlib.import_module(f"d2lmini.{layer}")


@pytest.fixture
def ax():
    matplotlib.use("agg")
    with matplotlib.rc_context():
        yield plots.plt.subplots()[1]
    plots.plt.close("all")


def resolve_dotted_name(path):
    package, *names = path.split(".")
    value = importlib.import_module(package)
    for name in names:
        value = getattr(value, name)
    return value


def make_numbered_data(n):
    """Return `n` rows of features and labels, each of which encodes its row index."""
    rows = np.arange(n, dtype=np.float32).reshape(-1, 1)
    return np.hstack([rows, -rows]), 10 * rows


def read_epoch(loader):
    return [[to_numpy(part) for part in batch] for batch in loader]


def read_row_order(loader):
    return [int(row) for X, _ in read_epoch(loader) for row in X[:, 0]]


def run_python(source):
    """Run `source` in a new interpreter, which must succeed."""
    # An earlier test's `import jax` sets this variable, which would make TensorFlow log.
    env = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    command = [sys.executable, "-c", source]
    process = subprocess.run(command, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process


def test_synthetic_data_follows_its_formula(d2l, layer):
    X, y = d2l.synthetic_data([2, -3.4], 4.2, 5000, seed=0)
    assert isinstance(X, resolve_dotted_name(LAYER_TYPES[layer][0])) and isinstance(
        y, resolve_dotted_name(LAYER_TYPES[layer][0])
    )
    X, y = to_numpy(X), to_numpy(y)
    assert (X.shape, y.shape, X.dtype, y.dtype) == ((5000, 2), (5000, 1), "float32", "float32")
    assert X.mean(axis=0) == pytest.approx([0, 0], abs=0.05)
    assert np.cov(X.T) == pytest.approx(np.eye(2), abs=0.06)
    noise = y - X @ [[2], [-3.4]] - 4.2
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.01), abs=5e-4)


def test_synthetic_data_accepts_a_framework_column_and_noise(d2l):
    _, w = d2l.synthetic_data([1], 0, 3, seed=0)
    for noise in (0, 2):
        X, y = map(to_numpy, d2l.synthetic_data(w, 1, 4000, noise=noise, seed=1))
        assert np.std(y - X @ to_numpy(w) - 1) == pytest.approx(noise, rel=0.05, abs=1e-5)


def test_seed_overrides_the_global_seed(d2l):
    def draw_samples(global_seed, seed):
        d2l.set_seed(global_seed)
        X, y = d2l.synthetic_data([1, 2], 3, 5, seed=seed)
        loader = d2l.load_array(make_numbered_data(30), 8, seed=seed)
        return (
            to_numpy(X).tolist(),
            to_numpy(y).tolist(),
            read_row_order(loader),
            read_row_order(loader),
        )

    assert draw_samples(1, None) == draw_samples(1, None)
    assert draw_samples(1, 0) == draw_samples(2, 0)
    for one, other in [
        (draw_samples(1, None), draw_samples(2, None)),
        (draw_samples(1, 0), draw_samples(1, 1)),
    ]:
        assert all(a != b for a, b in zip(one, other, strict=True))


def test_set_seed_seeds_the_framework_and_calls_still_differ(d2l, layer):
    draw = {
        "numpy": lambda: np.random.randn(3),
        "tensorflow": lambda: d2l.keras.initializers.RandomNormal()((3,)),
        "mxnet": lambda: d2l.mx.nd.random.normal(shape=3),
        "mindspore": lambda: d2l.ms.nn.Dense(3, 1).weight,
        "torch": lambda: d2l.torch.nn.Linear(3, 1).weight,
        "jax": lambda: d2l.synthetic_data([1], 0, 3)[0],  # it has no generator of its own
    }[layer]
    results = []
    for seed in (5, 5, 6):
        d2l.set_seed(seed)
        results.append(to_numpy(draw()).tolist())
    assert results[0] == results[1] != results[2]
    first, second = (to_numpy(d2l.synthetic_data([1], 0, 3)[0]).tolist() for _ in range(2))
    assert first != second


def test_loader_has_the_framework_type(d2l, layer):
    loader = d2l.load_array(d2l.synthetic_data([1, 2], 3, 10), 4)
    assert isinstance(loader, resolve_dotted_name(LAYER_TYPES[layer][1]))
    assert len(loader) == 3
    X, y = next(iter(loader))
    assert isinstance(X, resolve_dotted_name(LAYER_TYPES[layer][0])) and isinstance(
        y, resolve_dotted_name(LAYER_TYPES[layer][0])
    )
    assert to_numpy(X).dtype == to_numpy(y).dtype == np.float32


@pytest.mark.parametrize("is_train", [True, False])
@pytest.mark.parametrize(("batch_size", "sizes"), [(4, [4, 4, 2]), (5, [5, 5]), (99, [10])])
def test_every_epoch_has_every_row_once_with_its_label(d2l, is_train, batch_size, sizes):
    loader = d2l.load_array(make_numbered_data(10), batch_size, is_train)
    for _ in range(2):
        batches = read_epoch(loader)
        assert [len(X) for X, _ in batches] == sizes
        X, y = map(np.vstack, zip(*batches, strict=True))
        assert np.array_equal(y, 10 * X[:, :1]) and np.array_equal(X[:, 1], -X[:, 0])
        assert (sorted(X[:, 0]) if is_train else list(X[:, 0])) == list(range(10))


@pytest.mark.parametrize("n", [3500, 5003])  # TensorFlow's loader has one way for each
def test_all_rows_are_reshuffled_each_epoch(d2l, n):
    loader = d2l.load_array(make_numbered_data(n), 500, seed=0)
    first, second = read_row_order(loader), read_row_order(loader)
    assert first != second and sorted(first) == sorted(second) == list(range(n))
    assert first == read_row_order(d2l.load_array(make_numbered_data(n), 500, seed=0))
    assert read_row_order(d2l.load_array(make_numbered_data(n), 500, is_train=False)) == list(
        range(n)
    )
    # With a buffer of 1,000, the first batch would hold no row beyond 1,500.
    assert np.mean(first[:500]) == pytest.approx(n / 2, abs=300)
    assert np.mean(second[:500]) == pytest.approx(n / 2, abs=300)


def test_unfinished_epoch_does_not_shorten_the_next(d2l):
    loader = d2l.load_array(make_numbered_data(10), 2)
    next(iter(loader))
    assert sorted(read_row_order(loader)) == list(range(10))


def test_lists_flat_labels_and_a_third_array_load(d2l):
    [(X, y, ids)] = read_epoch(d2l.load_array(([[1.0], [2.0]], [3.0, 4.0], [7, 8]), 2, False))
    assert (X.tolist(), y.tolist(), ids.tolist()) == ([[1], [2]], [3, 4], [7, 8])
    assert X.dtype == y.dtype == np.float32 and ids.dtype.kind == "i"


def test_modifying_a_batch_does_not_modify_the_data():
    X, y = make_numbered_data(4)
    for batch, _ in data.load_array((X, y), 2, is_train=False):
        batch *= 0
    assert np.array_equal(X, make_numbered_data(4)[0])


@pytest.mark.parametrize(
    ("arrays", "batch_size", "message"),
    [
        ((np.ones((3, 2)), np.ones(4)), 2, "same length, but have [3, 4] rows"),
        ((np.ones((0, 2)), np.ones(0)), 2, "no rows"),
        ((np.ones(3), 1.5), 2, "one row per example"),
        (np.ones((3, 2)), 2, "a tuple of arrays"),
        ((), 2, "a tuple of arrays"),
        *[
            (make_numbered_data(3), size, "batch_size must be a whole")
            for size in (0, -1, 2.5, True, None)
        ],
    ],
)
def test_load_array_rejects_invalid_arguments(d2l, arrays, batch_size, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        d2l.load_array(arrays, batch_size)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": []}, "one weight per feature"),
        ({"w": np.ones((2, 2))}, "one weight per feature"),
        ({"b": [1, 2]}, "b must be one number"),
        ({"num_examples": 0}, "num_examples must be a whole"),
        ({"noise": -1}, "standard deviation"),
        ({"noise": np.nan}, "standard deviation"),
    ],
)
def test_synthetic_data_rejects_invalid_arguments(d2l, change, message):
    with pytest.raises(ValueError, match=message):
        d2l.synthetic_data(**{"w": [1, 2], "b": 0, "num_examples": 5} | change)


def test_help_imports_no_heavy_library():
    process = run_python("""
import contextlib, sys
import d2lmini
from d2lmini.cli.main import main
for words in ["--help"], ["lab", "--help"], ["grade", "--help"]:
    with contextlib.suppress(SystemExit):
        main(words)
print(*sys.modules, file=sys.stderr)
""")
    assert "usage: d2lmini" in process.stdout
    heavy = {"tensorflow", "keras", "mxnet", "mindspore", "matplotlib", "nbgrader", "numpy"}
    heavy |= {"torch", "jax"}
    assert heavy.isdisjoint(process.stderr.split())


@pytest.mark.requires("tensorflow")
def test_book_style_keras_code_trains():
    process = run_python("""
from d2lmini import tensorflow as d2l
import tensorflow as tf

d2l.set_seed(0)
truth = d2l.tensor([2, -3.4])
inputs, targets = d2l.synthetic_data(truth, 4.2, 1000)
batches = d2l.load_array((inputs, targets), 10)
model = tf.keras.Sequential()
model.add(tf.keras.layers.Dense(1, kernel_initializer=tf.initializers.RandomNormal(stddev=0.01)))
mse, sgd = tf.keras.losses.MeanSquaredError(), tf.keras.optimizers.SGD(learning_rate=0.03)
for _ in range(3):
    for rows, labels in batches:
        with tf.GradientTape() as tape:
            cost = mse(model(rows, training=True), labels)
        variables = model.trainable_variables
        sgd.apply_gradients(zip(tape.gradient(cost, variables), variables))
kernel, bias = model.get_weights()
print(f"{mse(model(inputs), targets):f}", 4.2 - bias[0])
print(*(truth - d2l.reshape(kernel, truth.shape)).numpy())
""")
    loss, *errors = map(float, process.stdout.split())
    assert loss == pytest.approx(1e-4, rel=0.2)
    assert errors == pytest.approx([0, 0, 0], abs=3e-3)
    assert process.stderr == ""  # no log noise


@pytest.mark.parametrize(
    ("start", "kind"), [("npx.set_np()", "np.ndarray"), ("", "nd.NDArray")], ids=["np", "nd"]
)
@pytest.mark.requires("mxnet")
def test_book_style_gluon_code_trains(start, kind):
    process = run_python(f"""
from d2lmini import mxnet as d2l
from mxnet import autograd, gluon, init, nd, np, npx
{start}
d2l.set_seed(0)
truth = d2l.tensor([2, -3.4])
inputs, targets = d2l.synthetic_data(truth, 4.2, 1000)
batches = d2l.load_array((inputs, targets), 10)
assert {{type(a) for a in (truth, inputs, targets, *next(iter(batches)))}} == {{{kind}}}
model = gluon.nn.Sequential()
model.add(gluon.nn.Dense(1))
model.initialize(init.Normal(sigma=0.01))
halved = gluon.loss.L2Loss()
sgd = gluon.Trainer(model.collect_params(), "sgd", dict(learning_rate=0.03))
for _ in range(3):
    for rows, labels in batches:
        with autograd.record():
            cost = halved(model(rows), labels)
        cost.backward()
        sgd.step(10)
print(2 * halved(model(inputs), targets).mean().asnumpy().item())
print(*(truth - d2l.reshape(model[0].weight.data(), truth.shape)).asnumpy())
print(*(4.2 - model[0].bias.data()).asnumpy())
""")
    loss, *errors = map(float, process.stdout.split())
    assert loss == pytest.approx(1e-4, rel=0.2)
    assert errors == pytest.approx([0, 0, 0], abs=3e-3)
    assert process.stderr == ""


@pytest.mark.requires("torch")
def test_book_style_torch_code_trains():
    d2l = importlib.import_module("d2lmini.torch")
    torch = d2l.torch
    d2l.set_seed(0)
    truth = d2l.tensor([2, -3.4])
    batches = d2l.load_array(d2l.synthetic_data(truth, 4.2, 1000), 10)
    model = torch.nn.Linear(2, 1)
    sgd = torch.optim.SGD(model.parameters(), lr=0.03)
    for _ in range(3):
        for rows, labels in batches:
            sgd.zero_grad()
            torch.nn.MSELoss()(model(rows), labels).backward()
            sgd.step()
    assert len(batches.dataset) == 1000
    errors = truth - d2l.reshape(model.weight, truth.shape)
    assert errors.requires_grad and to_numpy(errors) == pytest.approx([0, 0], abs=3e-3)
    assert to_numpy([model.bias, model.bias]) == pytest.approx(np.full((2, 1), 4.2), abs=3e-3)


def test_read_only_array_with_negative_stride_loads(d2l):
    X, y = (array[::-1] for array in make_numbered_data(4))
    X.flags.writeable = False
    assert read_row_order(d2l.load_array((X, y), 3, is_train=False)) == [3, 2, 1, 0]


@pytest.mark.linux
@pytest.mark.parametrize("name", mark_frameworks(["torch", "jax"]))
def test_import_prints_nothing_and_starts_no_thread(name):
    process = run_python(f"""
import os
from d2lmini.grading.sandbox.environment import SINGLE_THREAD_VARIABLES
os.environ.update(SINGLE_THREAD_VARIABLES)
import d2lmini.{name}
print(len(os.listdir("/proc/self/task")))
""")
    assert (process.stdout, process.stderr) == ("1\n", "")


def get_curves(ax):
    return [(list(line.get_xdata()), list(line.get_ydata())) for line in ax.lines]


def test_plot_takes_each_frameworks_arrays(d2l, ax):
    x, y = d2l.synthetic_data([2], 1, 4, seed=0)
    d2l.plot(x, [y, x], "across", "up", ["y", "x"], xlim=(-3, 3), yscale="symlog")
    x, y = list(to_numpy(x).ravel()), list(to_numpy(y).ravel())
    assert get_curves(ax) == [(x, y), (x, x)]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale()) == ("across", "up", "symlog")
    assert ax.get_xlim() == (-3, 3)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["y", "x"]
    assert ax.lines[0].get_linestyle() != ax.lines[1].get_linestyle()


def test_plot_takes_a_list_of_each_frameworks_single_losses(d2l, ax):
    losses = [d2l.synthetic_data([0], value, 1, noise=0)[1] for value in (3, 2, 1)]
    d2l.plot(losses)
    assert get_curves(ax) == [([0, 1, 2], [3, 2, 1])]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (([5, 6],), [([0, 1], [5, 6])]),
        (([[5, 6], [7]],), [([0, 1], [5, 6]), ([0], [7])]),
        (([1, 2], np.array([[3, 4], [5, 6]])), [([1, 2], [3, 4]), ([1, 2], [5, 6])]),
        (([[1, 2], [1, 2, 3]], [[4, 5], [6, 7, 8]]), [([1, 2], [4, 5]), ([1, 2, 3], [6, 7, 8])]),
        (([[1, 2]] * 6,), [([0, 1], [1, 2])] * 6),  # more curves than line styles
    ],
)
def test_plot_reads_one_curve_or_several(ax, arguments, expected):
    plots.plot(*arguments, axes=ax)
    assert get_curves(ax) == expected


def test_plot_rejects_unequal_lengths(ax):
    with pytest.raises(ValueError, match=r"\[3\] and \[2\]"):
        plots.plot([1, 2, 3], [1, 2])
    assert get_curves(ax) == []


def test_set_figsize_sizes_the_next_figure(d2l, ax):
    d2l.set_figsize((3, 2))
    assert list(d2l.plt.figure().get_size_inches()) == [3, 2]


def test_loss_surface_contours_match_the_loss(ax):
    x = np.arange(5.0)
    plots.plot_loss_surface(ax, x, 2 * x + 1, (-1, 5), (-4, 6))
    assert ax.lines[0].get_xydata()[0] == pytest.approx([2, 1])
    [contours] = ax.collections
    w, b = contours.get_paths()[8].vertices.T[:, :, None]
    losses = np.mean((w * x + b - (2 * x + 1)) ** 2, axis=1)
    assert losses == pytest.approx(contours.levels[8], rel=0.01)
