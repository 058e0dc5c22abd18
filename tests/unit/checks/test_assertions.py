"""The advice that the written-out checks give for a wrong result or an exception."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini import checks
from d2lmini.checks import Mistake
from d2lmini.checks.diagnosis.exceptions import (
    find_exception_advice,
    is_unanswered,
    summarize_exception,
)
from d2lmini.checks.mistakes import ADVICE
from d2lmini.checks.serialization import decode_value, encode_value
from tests.support.parameters import get_framework_marks, mark_frameworks

quick_settings = settings(derandomize=True, max_examples=40, deadline=None, database=None)
seeds, sizes = st.integers(0, 10**6), st.integers(3, 9)

X = np.array([[1.0, 2], [3, 4], [5, 7]])
w = np.array([[10.0], [1]])
y = np.array([[1.5], [4.25], [9.75]])

# kind: (a wrong result, the right one, options)
RESULTS = {
    "no return": (None, y, {}),
    "not in place": (y, y - 1, {"before": y}),
    "type": ("3", 3, {}),
    "count": ((1, 2, 3), (1, 2), {}),
    "swapped": ((y, X), (X, y), {}),
    "broadcast": (2 * y - y.ravel(), y, {}),
    "transpose": (X.T, X, {}),
    "star": (X * w.ravel() + 5, X @ w + 5, {}),
    "not reduced": (y, y.mean(), {}),
    "reduced": (y.mean(), y, {}),
    "axis": (X.mean(axis=1), X.mean(axis=0), {"n": 3}),
    "one entry": ([[3.0]], 3, {}),
    "reshape": (y.ravel(), y, {}),
    "shape": (X[:2], X, {}),
    "not finite": (y * np.inf, y, {}),
    "sign": (-y, y, {}),
    "double": (2 * y, y, {}),
    "half": (y / 2, y, {}),
    "sum for mean": (y.sum(), y.mean(), {"n": 3}),
    "mean for sum": (y.mean(), y.sum(), {"n": 3}),
    "factor": (1.7 * y, y, {}),
    "offset": (y + 5, y, {}),
    "order": (y[::-1], y, {}),
    "squared": (25, 5, {}),
    "root": (5, 25, {}),
    "upside down": (1 / y, y, {}),
    "integers": (y // 1, y, {}),
    "values": (X[:, :1], y, {}),
}
TAPE = "v = tf.Variable(1.0)\nwith tf.GradientTape() as tape:\n    square = v * v\n"
GLUON = "net = mx.gluon.nn.Dense(1, in_units=1)\nnet.initialize()\n"
# (kind, framework, code that raises the framework's real error)
CRASHES = [
    ("shapes clash", "numpy", "X * w"),
    ("shapes clash", "numpy", "w @ X"),
    ("dtype", "numpy", "a = np.arange(3); a -= 0.5"),
    ("exhausted", "numpy", "next(iter([]))"),
    ("no return", "numpy", "a, b = print()"),
    ("caret", "numpy", "X ^ 2"),
    ("quotes", "numpy", "q"),
    ("layer list", "tensorflow", "keras.Sequential(keras.layers.Dense(1))"),
    ("truth value", "numpy", "bool(X > 2)"),
    ("no method", "tensorflow", "tf.ones(2).reshape(2, 1)"),
    ("no matmul", "mxnet", "mx.nd.ones((1, 1)) @ mx.nd.ones((1, 1))"),
    ("undefined", "numpy", "weigths"),
    ("tape reused", "tensorflow", TAPE + "tape.gradient(square, v); tape.gradient(square, v)"),
    ("no gradient", "tensorflow", TAPE + "0.1 * tape.gradient(v * v, v)"),
    ("no gradient", "tensorflow", TAPE + "v.assign_sub(tape.gradient(v * v, v))"),
    ("no gradient", "tensorflow", TAPE + "tape.gradient(np.mean(square), v)"),
    ("no gradient", "tensorflow", "keras.optimizers.SGD().apply([None], [keras.Variable(1.0)])"),
    ("dtype", "tensorflow", "tf.ones(2) * tf.ones(2, tf.float64)"),
    ("dtype", "tensorflow", "tf.constant([1, 2]) * 0.5"),
    ("shapes clash", "tensorflow", "tf.ones((3, 2)) @ tf.ones((3, 2))"),
    ("shapes clash", "tensorflow", "tf.ones((3, 2)) * tf.ones((2, 1))"),
    ("not recorded", "mxnet", GLUON + "net(mx.nd.ones((1, 1))).backward()"),
    ("stale gradient", "mxnet", GLUON + "mx.gluon.Trainer(net.collect_params(), 'sgd').step(1)"),
    ("dtype", "mxnet", "mx.nd.ones(2) * mx.nd.ones(2, dtype='float64')"),
    ("shapes clash", "mxnet", "mx.nd.dot(mx.nd.ones((3, 2)), mx.nd.ones((3, 2)))"),
    ("shapes clash", "mxnet", "mx.nd.ones((3, 2)) * mx.nd.ones((2, 1))"),
    ("shapes clash", "mindspore", "(ms.ops.ones((3, 2)) * ms.ops.ones((2, 1))).asnumpy()"),
    ("shapes clash", "mindspore", "(ms.ops.ones((3, 2)) @ ms.ops.ones((3, 2))).asnumpy()"),
]


def catch_mistake(check, *args, **options):
    with pytest.raises(Mistake) as caught:
        check(*args, **options)
    return caught.value


def import_layer(framework):
    return __import__(f"d2lmini.{framework}", fromlist=["*"])


def test_every_advice_has_a_test():
    tested_elsewhere = {"endless loop", "print", "input changed", "syntax"}
    tested_elsewhere |= {
        "crash",
        "labels",
        "figure",
        "no figure",
        "no labels",
        "axes swapped",
        "figure labels",
        "extra series",
    }
    assert {*RESULTS, *(kind for kind, _, _ in CRASHES), *tested_elsewhere} == set(ADVICE)


@pytest.mark.parametrize("kind", RESULTS)
def test_wrong_result_gets_its_advice(kind):
    actual, expected, options = RESULTS[kind]
    assert catch_mistake(checks.same, actual, expected, "It", **options).advice == ADVICE[kind]


@pytest.mark.parametrize(
    ("kind", "framework", "code"),
    [
        pytest.param(
            kind, framework, code, id=f"{framework}: {kind}", marks=get_framework_marks(framework)
        )
        for kind, framework, code in CRASHES
    ],
)
def test_real_exception_gets_its_advice(kind, framework, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MindSpore leaves files behind after an error
    with pytest.raises(Exception) as caught:
        exec(code, vars(import_layer(framework)) | {"np": np, "X": X, "w": w})
    assert find_exception_advice(caught.value) == ADVICE[kind], caught.value
    line = summarize_exception(caught.value)
    assert "\n" not in line and "{{" not in line and "Traceback" not in line


@pytest.mark.parametrize(
    "framework", mark_frameworks(["numpy", "tensorflow", "mxnet", "mindspore"])
)
def test_returns_accepts_each_framework_array(framework):
    _, labels = import_layer(framework).synthetic_data([1, 2], 3, 4, seed=0)
    _, expected = import_layer("numpy").synthetic_data([1, 2], 3, 4, seed=0)
    checks.returns(lambda a: a + 0, labels, expected=expected)
    assert (
        catch_mistake(checks.returns, lambda a: -a, labels, expected=expected).advice
        == ADVICE["sign"]
    )


@pytest.mark.requires("mxnet")
def test_mxnet_mean_is_a_scalar():
    mean = import_layer("mxnet").mx.nd.array([1, 3]).mean()
    checks.same(mean, 2, "It")
    assert catch_mistake(checks.same, mean, 4, "It").advice == ADVICE["half"]


def test_call_detects_printing_and_modified_arguments(capsys):
    assert catch_mistake(checks.call, lambda a: None, 1).advice == ADVICE["no return"]
    assert catch_mistake(checks.call, lambda a: print(a), "shown").advice == ADVICE["print"]
    assert capsys.readouterr().out == "shown\n"
    changed = catch_mistake(checks.call, lambda a, b: b.__isub__(a), 1, y.copy())
    assert changed.advice == ADVICE["input changed"] and "changed `b`" in changed.observed
    assert catch_mistake(checks.call, lambda a: a.pop(), [1, 2]).advice == ADVICE["input changed"]


@quick_settings
@given(seeds, st.integers(2, 6), st.sampled_from([(-1,), (-1, 1)]))
def test_entrywise_product_and_broadcast_differ_when_n_is_d(seed, n, shape):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(n, n)), rng.normal(size=n).reshape(shape)
    expected = X @ w.reshape(-1, 1) + 2
    star = catch_mistake(checks.returns, lambda X, w, b: X * w + b, X, w, 2, expected=expected)
    assert star.advice == ADVICE["star"]
    b = np.full((n, 1), 2)
    paired = catch_mistake(
        checks.returns, lambda X, w, b: X @ w.ravel() + b, X, w, b, expected=expected
    )
    assert paired.advice == ADVICE["broadcast"]


@quick_settings
@given(seeds, sizes, sizes)
def test_same_accepts_any_container_but_no_other_shape_or_entry(seed, n, d):
    rng = np.random.default_rng(seed)
    correct = rng.normal(size=(n, d))
    for actual in (
        correct.astype(np.float32),
        correct.tolist(),
        list(correct),
        np.asfortranarray(correct),
    ):
        checks.same(actual, correct, "It")
    for shape in [(), (1,), (d,), (n, 1), (1, n, d)]:  # all of these would broadcast
        assert "shape" in catch_mistake(checks.same, np.ones(shape), np.ones((n, d)), "It").observed
    actual, where = correct.copy(), [int(rng.integers(n)), int(rng.integers(d))]
    actual[tuple(where)] += 0.01
    assert f"at {where}" in catch_mistake(checks.same, actual, correct, "It").observed


@quick_settings
@given(seeds, sizes, st.sampled_from([0.01, 1, 1000]))
def test_factor_is_found_in_a_result_and_in_a_step(seed, n, scale):
    correct, before = scale * np.random.default_rng(seed).normal(size=(2, 2, 1))
    factors = {"sign": -1, "double": 2, "half": 0.5, "sum for mean": n, "mean for sum": 1 / n}
    for kind, factor in factors.items():
        assert (
            catch_mistake(checks.same, factor * correct, correct, "It", n=n).advice == ADVICE[kind]
        )
        step = catch_mistake(
            checks.same, before + factor * correct, before + correct, "It", n=n, before=before
        )
        assert step.advice.endswith(ADVICE[kind])


@settings(quick_settings, max_examples=150)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
        lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner),
        max_leaves=6,
    ),
    st.sampled_from([0.123, y, X, (w, 0.123), "right", ((0.123, 1), 2)]),
)
@pytest.mark.filterwarnings("error")
def test_advice_for_any_result_contains_no_value(actual, expected):
    assert catch_mistake(checks.same, actual, expected, "It").advice in ADVICE.values()


@pytest.mark.parametrize(
    ("actual", "expected", "sentence"),
    [
        (y.T, y, "returned shape (1, 3); expected (3, 1)."),
        ((1, 7), (1, 2), "returned 7 in the second item; expected 2."),
        ((None, 2), (1, 2), "returned None in the first item."),
        ((1, (7, 3)), (1, (2, 3)), "returned 7 in the first item of the second item; expected 2."),
        ((2, 1), (1, 2), "returned two items swapped."),
        (1.0003, 1, "returned 1.0003; expected 1."),
    ],
)
def test_observed_text_describes_the_difference(actual, expected, sentence):
    def answer(a):
        return actual

    assert (
        catch_mistake(checks.returns, answer, 0, expected=expected).observed
        == f"`answer(a)` {sentence}"
    )


def test_observed_text_names_a_wrong_shape():
    assert (
        catch_mistake(checks.same, y.T, y, "`w`").observed
        == "`w` has shape (1, 3); expected (3, 1)."
    )


def test_wrong_option_takes_priority_and_fails_no_correct_result():
    wrong = {"Halve it.": 6, "This one coincides.": 3}
    checks.same(3, 3, "It", wrong=wrong)
    assert catch_mistake(checks.same, 6, 3, "It", wrong=wrong).advice == "Halve it."
    assert catch_mistake(checks.same, -3, 3, "It", wrong=wrong).advice == ADVICE["sign"]


def test_choice_gives_the_advice_of_the_wrong_option():
    question = ("the task", checks.key("the task", "b"), {"a": "Think of a.", "b": "Think of b."})
    checks.choice(" B ", *question)
    assert catch_mistake(checks.choice, "a", *question).advice == "Think of a."
    assert catch_mistake(checks.choice, 2, *question).advice == 'Choose one of "a", "b".'
    assert catch_mistake(checks.choice, None, *question).advice == ADVICE["no return"]
    assert checks.key("another task", "b") != question[1]


def test_library_not_implemented_error_is_not_a_stub():
    assert is_unanswered(NotImplementedError())
    assert not is_unanswered(NotImplementedError("Cannot convert a symbolic tf.Tensor"))


TABLE = pd.DataFrame({"mass": [3.5, 5.0, np.nan], "kind": ["a", "b", "a"]}, index=["x", "y", "z"])


@pytest.mark.parametrize(
    "transfer", [lambda table: table, lambda table: decode_value(encode_value(table))]
)
def test_tables_are_compared_by_label(transfer):
    checks.same(transfer(TABLE.iloc[::-1, ::-1]), TABLE, "It")
    checks.same(transfer(TABLE.mass.sort_values(ascending=False)), TABLE.mass, "It")
    for wrong, message in [
        (TABLE.set_axis(["y", "x", "z"]), "row 'x'"),
        (TABLE.rename(columns={"mass": "weight"}), "the columns"),
        (TABLE.fillna(0), "row 'z', column 'mass'"),
        (TABLE.mass, "`Series`"),
    ]:
        with pytest.raises(Mistake, match=message):
            checks.same(transfer(wrong), TABLE, "It")


def test_call_detects_a_modified_table():
    with pytest.raises(Mistake, match="changed"):
        checks.call(lambda table: table.pop("kind"), TABLE.copy())
