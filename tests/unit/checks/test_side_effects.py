"""A check returns, and changes nothing that the student's own calls would not."""

import ast
import os
import pickle
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from d2lmini import checks
from d2lmini.checks import interactive, spec
from d2lmini.checks.diagnosis.mutations import search
from d2lmini.checks.diagnosis.mutations.isolation import IsolatedScope, UnsafeCodeError
from d2lmini.checks.serialization import decode_value
from tests.support.cells import exec_cell, run_cell
from tests.unit.checks.spread_exercise import CHECK, RIGHT

SETUP = """
import functools, pathlib
from numpy import savetxt
weights, calls, totals = np.arange(1.0, 9), [], {"count": 0}
nested, rng, call_count = [np.ones(8)], np.random.default_rng(0), 0
class Model:
    bias = 1.0
    def train(self):
        self.bias += 1
model = Model()
def get_weights(n):
    return weights[:n]
@functools.cache
def get_ones(n):
    return np.ones(n)
def log_call(value, seen=[]):
    seen.append(1)
    calls.append(len(seen))
    return value
def save_values(name, values):
    np.savetxt(name, values)
def increment_count():
    global call_count
    call_count += 1
"""
# Each sets `factor`. An edit that deletes or changes a line would reach other state.
FRAGMENTS = [
    "factor = get_weights(1)\nfactor = factor / 2",
    "factor = get_ones(1)\nfactor = factor * 3",
    "factor = nested[0][:1]\nfactor = factor + 1",
    "weights = np.ones(2)\nweights[0] = 5\nfactor = weights[0]",
    "model = Model()\nmodel.train()\nfactor = model.bias",
    "factor = log_call(2)",
    "factor = 2\nsave_values(f'values_{len(X)}.csv', X)",
    "factor = 2\nsavetxt(f'values_{len(X) + 1}.csv', X)",
    "factor = 2\nX.tofile(f'raw_{len(X) - 1}')",
    "factor = 2\npathlib.Path(f'note_{len(X)}').write_text('x')",
    "factor = 2\nincrement_count()",
    "totals['count'] += 1\nfactor = 2",
    "factor = 2 + rng.random()",
]
RESULTS = ["factor * np.sin(X[0]) + scale", "X.mean(axis=0) * factor", "X @ X * factor"]


def create_namespace(source):
    namespace = {"checks": checks, "np": np, "__name__": "__main__"}
    exec_cell(SETUP, namespace)
    exec_cell(source, namespace)
    return namespace


def capture_state(namespace):
    names = "weights", "calls", "totals", "nested", "call_count"
    state = {name: pickle.dumps(namespace[name]) for name in names}
    return state | {
        "names": sorted(namespace),
        "bias": namespace["model"].bias,
        "cache": (namespace["get_ones"].cache_info(), namespace["get_ones"](1).tolist()),
        "random": namespace["rng"].random(),
        "files": {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()},
    }


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=2), st.sampled_from(RESULTS))
def test_check_has_the_effects_of_one_call_for_each_case(
    tmp_path_factory, monkeypatch, fragments, result
):
    monkeypatch.setattr(spec, "load_check", lambda *key: CHECK)
    monkeypatch.setattr(search, "BUDGET", 60_000)
    body = "\n".join([*fragments, f"return {result}"]).replace("\n", "\n    ")
    source = f"def spread(X, scale):\n    {body}"
    with chdir(tmp_path_factory.mktemp("called")):
        namespace = create_namespace(source)
        for case in CHECK.cases:
            with suppress(Exception):
                namespace["spread"](*decode_value(case))
        expected = capture_state(namespace)
    with chdir(tmp_path_factory.mktemp("checked")):
        namespace = create_namespace(source)
        assert run_cell('checks.verdict("0.1", "spread")', namespace)[0].startswith("✗")
        assert capture_state(namespace) == expected


@pytest.mark.parametrize(
    "statement",
    [
        "np.save('a', X)",
        "np.seterr(all='raise')",
        "np.random.seed(1)",
        "np.mean = None",
        "import os",
        "from numpy import load",
        "from numpy import *",
        "open('a', 'w')",
        "getattr(np, 'save')",
        "X.__class__",
        "__builtins__",
        "os.getcwd()",
        "class Holder: pass",
        "with X: pass",
        "import scipy",
        "from scipy import io",
        "from pandas import read_csv",
        "X.to_csv('a')",
        "X.agg('to_csv')",
    ],
)
def test_code_outside_the_allow_list_gets_no_scope(statement):
    [definition] = ast.parse(f"def spread(X, scale):\n    {statement}").body
    with pytest.raises(UnsafeCodeError):
        IsolatedScope(CHECK, definition, {"np": np, "os": os})


def test_edit_is_found_through_a_helper(get_verdict):
    body = "def centre(X):\n    return X + X.mean(0)\nreturn scale * (centre(X) ** 2).mean(0)"
    assert "adds what should be subtracted" in get_verdict(body)


def test_edit_that_doubles_an_array_is_stopped(get_verdict):
    body = "rows = X\nfor _ in range(60):\n    rows = np.vstack([rows, X])\nreturn np.sin(rows[0])"
    assert get_verdict(body).startswith("✗")


@pytest.mark.parametrize(
    ("body", "header"),
    [
        ("i = 0\nwhile i < 3:\n    scale += 0", "line 3, `while i < 3:`"),
        ("while True:\n    for i in (1,):\n        pass", "line 2, `while True:`"),
        ("while True:\n    try:\n        continue\n    except Exception:\n        pass", "line 2"),
        ("values = [1]\nfor value in values:\n    values.append(1)", "line 3, `for value in"),
    ],
)
def test_endless_loop_fails_and_is_named(get_verdict, body, header):
    message = get_verdict(body)
    assert message.startswith("✗") and f"The loop in {header}" in message


def test_nested_loops_do_not_share_a_budget(get_verdict):
    loops = "for _ in range(3):\n    i = 0\n    while i < 40_000:\n        i += 1\n"
    assert get_verdict(loops + RIGHT).startswith("✓")


def test_slow_answer_is_not_checked(get_verdict, monkeypatch):
    monkeypatch.setattr(interactive, "TIMEOUT_SECONDS", 0.05)
    message = get_verdict(f"import time\nfor _ in range(1000):\n    time.sleep(0.05)\n{RIGHT}")
    assert message.startswith("○ Exercise 0.1: not checked. Your code was stopped")


def test_damaged_check_file_is_reported(get_verdict):
    Path(CHECK.filename).write_text(CHECK.to_json()[:200])
    assert "is missing or damaged" in get_verdict(RIGHT)


@pytest.mark.parametrize(
    ("value", "other"),
    [({1, 2}, {1}), (b"ab", b"ac"), (1 + 2j, 1 - 2j), ([{1}, b"a"], [{2}, b"a"])],
)
def test_same_compares_sets_bytes_and_complex_numbers(value, other):
    checks.same(pickle.loads(pickle.dumps(value)), value, "It")
    for wrong in (other, "text"):
        with pytest.raises(checks.Mistake):
            checks.same(wrong, value, "It")
