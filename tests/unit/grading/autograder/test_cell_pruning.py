"""A provided cell is pruned only if it cannot affect later code."""

import gc
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbformat.v4 import new_output

from d2lmini.checks.static_analysis import parse_or_empty
from d2lmini.grading.autograder.cell_pruning import prune_cells
from d2lmini.grading.autograder.reference_results import _reduce_to_inputs
from d2lmini.grading.autograder.statements import analyze_statements
from tests.support.autograding import (
    GradedNotebook,
    build_spec,
    build_submission,
    make_check_cell,
    provided_cell,
)
from tests.support.classes import make_answer_cell

SETUP = "import numpy as np\nnp.random.seed(0)\ndata = np.ones(3)"


def is_executed(provided, submission):
    cells = [("given", SETUP), ("given", provided), ("answer", submission), ("test", "f")]
    return 1 not in prune_cells(dict(enumerate(cells)))


@pytest.mark.parametrize(
    "provided, submission",
    [
        ("total = data.sum()", "def f(): return total"),
        ("data *= 2", "def f(): return data"),
        ("view = data[:2]\nview += 1", "def f(): return data"),
        ("np.random.rand()", "noise = np.random.rand()"),
        ("np.seterr(all=str('raise'))", "def f(): return 1"),
        ("import warnings\nwarnings.simplefilter('error', UserWarning)", "def f(): return 1"),
        ("np.save('x', data)", "def f(): return np.load('x.npy')"),
        ("total = 1 + 1", "def f(): return globals()['total']"),
        ("total = 1 + 1", "def f(): return eval('total')"),
        ("total = 1 + 1", "import sys\ndef f(): return sys.modules"),
        ("total = 1 + 1", "import my_module"),
        ("total = 1 + 1", "%who"),
        ("1 + 1", "f = _"),
        ("total = 1 + 1", "class f:\n    total = total"),
    ],
)
def test_cell_that_affects_later_code_is_executed(provided, submission):
    assert is_executed(provided, submission)


@pytest.mark.parametrize(
    "provided, submission",
    [
        ("total = data.sum()", "def f(data):\n    total = data.sum()\n    return total"),
        ("def g(x): return x\nprint(g(data))", "def f(x): return g(x)"),
        ("np.random.rand()", "def f(): return np.random.rand()"),
        ("np.random.rand()", "def f(x): return x\nprint(f(np.ones(2)))"),
        ("import warnings\nwith warnings.catch_warnings(): data / 0", "def f(): return 1"),
        ("SIZE = 3\nprint(data * SIZE)", "def f(): return SIZE"),
    ],
)
def test_cell_without_later_effects_is_pruned(provided, submission):
    assert not is_executed(provided, submission)


NAMES = st.sampled_from("abc")
LINES = [
    "{0} = [1]",
    "{0} = {1}",
    "{0} = [{1}]",
    "{0}.append(2)",
    "{0}.append({1})",
    "{0} += [random.random()]",
    "{0}[0] = len({1})",
    "random.seed(1)",
    "random.random()",
    "def f(): return {0}",
    "def f(): return g()",
    "def f(kept=[]):\n    kept.append(1)\n    return kept",
    "def g(): return {0}.append(3)",
    "def g():\n    global {0}\n    {0} = [4]",
    "def g():\n    global f\n    f = lambda: 7",
    "def g():\n    f.calls = getattr(f, 'calls', 0) + 1",
    "def f(): return getattr(f, 'calls', 0)",
    "g = lambda: {0}.append(5)",
    "K = 2",
    "K = len({0})",
    "def f(): return K",
    "f()",
    "g()",
    "{0} = [f]",
    "{0} = [g()]",
]
STATEMENTS = st.builds(str.format, st.sampled_from(LINES), NAMES, NAMES)
CELLS = st.tuples(
    st.sampled_from(["given", "given", "answer"]),
    st.lists(STATEMENTS, min_size=1, max_size=2).map("\n".join),
)
RANDOM_SETUP = "import random\nrandom.seed(0)\nK = 1\ndef f(): return 0\ndef g(): return 0"


def evaluate_sources(sources):
    namespace = {}
    for source in sources:
        exec(source, namespace)
    random.seed(0)  # as a check does
    return re.sub(r" at 0x\w+", "", repr(namespace["f"]()))


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(CELLS, max_size=7))
def test_pruning_preserves_the_checked_value(generated_cells):
    cells = [
        ("given", RANDOM_SETUP),
        *(("given", f"{name} = [0]") for name in "abc"),
        *generated_cells,
    ]
    pruned = prune_cells(dict(enumerate([*cells, ("test", "f")])))
    sources = [pruned.get(i, cell) for i, (_, cell) in enumerate(cells)]
    assert evaluate_sources(sources) == evaluate_sources(cell for _, cell in cells)


@pytest.mark.linux
@pytest.mark.slow
def test_pruned_cell_shows_the_submitted_output_and_not_the_authors():
    figure, result = (
        provided_cell("print(1 / 0)", "figure"),
        provided_cell("print(triple(7))", "result"),
    )
    figure.outputs = [new_output("display_data", {"image/png": "AAAA"})]
    result.outputs = [new_output("stream", text="twenty-one")]
    spec = build_spec(
        provided_cell("from d2lmini import checks"),
        figure,
        make_answer_cell("triple", "triple(x)", "return 3 * x"),
        make_check_cell("1", "triple", "3 * x"),
        result,
    )
    submission = build_submission(spec)
    submission.cells[1].outputs = [new_output("display_data", {"image/png": "BBBB"})]
    page = GradedNotebook(spec, submission).visible_content
    assert "BBBB" in page and not re.search("AAAA|ZeroDivisionError|twenty-one", page)


@pytest.mark.slow
def test_provided_cell_that_an_answer_needs_runs_without_rendering_figures():
    spec = build_spec(
        provided_cell("from d2lmini import checks\nimport matplotlib.pyplot as plt"),
        provided_cell("factors = [3]\nplt.plot(factors)\nplt.show()", "figure"),
        make_answer_cell("triple", "triple(x)", "return 3 * x"),
        make_check_cell("1", "triple", "3 * x"),
    )
    answer = "def triple(x):\n    return factors[0] * x\nplt.plot([1])\nplt.show()"
    graded = GradedNotebook(spec, build_submission(spec, triple=answer))
    assert not graded.result.mistakes
    assert graded.visible_content.count("image/png") == 1  # the answer's own figure


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("cases = [i + n for i in range(3)]", ["n", "range"]),
        ("cases = [i for i in i]", ["i"]),
        ("cases = [i for i in range(3)] + [i]", ["i", "range"]),
    ],
)
def test_comprehension_variable_is_no_input_of_a_check(statement, expected):
    assert _reduce_to_inputs(f"with checks.define() as check:\n    {statement}").split() == expected


@pytest.mark.slow
def test_concurrent_parsing_is_safe():
    def release_gil(*_):  # as a finaliser may, in the middle of a parse
        time.sleep(0.0001)

    def parse_at_depth(depth):
        return (
            parse_at_depth(depth - 1)
            if depth
            else analyze_statements.__wrapped__(cell) and parse_or_empty(cell).body
        )

    cell, thresholds = "x = [f(a, b) for a in c]\n" * 20, gc.get_threshold()
    gc.set_threshold(50)
    gc.callbacks.append(release_gil)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert [len(body) for body in threads.map(parse_at_depth, range(12))] == [20] * 12
    finally:
        gc.callbacks.remove(release_gil)
        gc.set_threshold(*thresholds)
