"""A real kernel and the grader give one verdict, even with redefinitions, magics and errors."""

import random

import pytest
from jupyter_client.manager import start_new_kernel

from d2lmini.grading.autograder.reference_results import build_public_checks
from tests.support.autograding import (
    GradedNotebook,
    build_spec,
    build_submission,
    make_check_cell,
    provided_cell,
)
from tests.support.classes import code, make_answer_cell

pytestmark = pytest.mark.slow

RULES = 'check.ban("a loop", "linalg", "lesson_square", advice="Do without that.")'
LESSON = build_spec(
    provided_cell("import numpy as np\nfrom d2lmini import checks"),
    provided_cell("def lesson_square(x):\n    return sum(x for _ in range(x))", "helpers"),
    make_answer_cell("triple", "triple(x)", "return 3 * x"),
    make_check_cell("1", "triple", "3 * x"),
    make_answer_cell("square", "square(x)", "return x * x"),
    make_check_cell("2", "square", "x * x", RULES),
    provided_cell("def later_square(x):\n    return x * x", "later"),
    provided_cell("with checks.uses_answers():\n    total = triple(1) + square(2)", "training"),
    provided_cell("with checks.uses_answers():\n    print('total', total)", "result"),
)
IMPORTS, HELPERS, TRIPLE_STUB, _, SQUARE_STUB, CHECK, LATER, TRAINING, RESULT = (
    cell.source for cell in LESSON.student_cells
)
# Code that defines `helper`, and whether the rules allow it.
HELPERS_BY_RULE = [
    ("def helper(x):\n    return x * x", True),
    ("def helper(x):\n    return sum(x for _ in range(x))", False),
    ("helper = lambda x: x**2", True),
    ("from numpy.linalg import norm\nhelper = lambda x: norm([x]) ** 2", False),
    ("from numpy.linalg import norm\nfrom numpy import square as helper", True),
    ("from numpy import square as helper, linalg", True),
    ("import numpy.linalg as la\ndef helper(x, f=la.norm):\n    return f([x * x])", False),
    ("def helper(x):\n    from numpy import linalg, square\n    return square(x)", True),
    ("helper = lesson_square", False),
    ("import functools\n@functools.cache\ndef helper(x):\n    return lesson_square(x)", False),
    ("import functools\nhelper = functools.partial(pow, exp=2)", True),
    (
        "class A:\n    def f(self, x):\n        return [x * x for _ in 'a'][0]\nhelper = A().f",
        False,
    ),
    ("def make(f):\n    return lambda x: f(x)\nhelper = make(lesson_square)", False),
    ("if True:\n    helper = np.square\nelse:\n    helper = lesson_square", True),
    ("helper = lesson_square\nfor _ in range(1):\n    helper = np.square", True),
    ("def helper(x):\n    return later_square(x)", False),
]
SUFFIXES = [
    "",
    "\nelapsed = %timeit -q -o -n1 -r1 1",
    "\nprint(undefined_name)",
    "\nfor i in range(2):\n    np.linalg.norm([i])",
    "\nfiles = !echo",
]


class Kernel:
    def __init__(self, client):
        self.client = client

    def start_execution(self, source):
        return self.client.execute(source, stop_on_error=False)

    def read_output(self, on_text=lambda text: None):
        texts = []
        while (message := self.client.get_iopub_msg(timeout=300)["content"]) != {
            "execution_state": "idle"
        } or not texts:
            text = message.get("text") or message.get("data", {}).get("text/plain")
            texts.append(text or "\n".join(message.get("traceback", [])))
            on_text(texts[-1])
        return "".join(texts)

    def run_cells(self, *sources):
        """Return the output of each cell, with white space collapsed."""
        outputs = []
        for source in sources:
            self.start_execution(source)
            outputs.append(" ".join(self.read_output().split()))
        return outputs

    def reset(self):
        self.run_cells("%reset -f\n__import__('d2lmini.checks').checks.history._runs.clear()")


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kernel")
    (directory / "checks").mkdir()
    for check in build_public_checks(LESSON):
        (directory / check.filename).write_text(check.to_json())
    manager, client = start_new_kernel(cwd=directory, startup_timeout=300)
    kernel = Kernel(client)
    kernel.manager = manager
    client.execute_interactive("pass", timeout=300)  # takes the messages of the start-up
    yield kernel
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(shared_kernel):
    shared_kernel.reset()
    return shared_kernel


@pytest.mark.parametrize("seed", range(2 * len(HELPERS_BY_RULE)))
def test_kernel_and_grader_agree_on_a_generated_notebook(kernel, seed):
    rng = random.Random(seed)
    helper, is_allowed = HELPERS_BY_RULE[seed % len(HELPERS_BY_RULE)]
    source = "def square(x):\n    return helper(x)"
    extra_cells = [rng.choice(HELPERS_BY_RULE)[0] + rng.choice(SUFFIXES)]  # an earlier attempt
    magic = rng.choice(["", "", "%%time\n", "%%capture\n"])
    if rng.random() < 0.5:
        extra_cells.append(magic + helper + rng.choice(SUFFIXES))
    else:
        pasted_check = rng.choice(["", 'checks.verdict("1", "triple")\n'])
        source = f"{magic}{pasted_check}{helper}\n{source}"
    notebook = build_submission(LESSON, square=source + rng.choice(SUFFIXES))
    notebook.cells[4:4] = map(code, extra_cells)
    sources = [cell.source for cell in notebook.cells]
    first_verdict = kernel.run_cells(*sources)[sources.index(CHECK)]
    [verdict_after_run_all] = kernel.run_cells(CHECK)
    assert first_verdict[0] == ("✓" if is_allowed else "✗"), (sources, first_verdict)
    assert verdict_after_run_all == first_verdict
    graded = GradedNotebook(LESSON, notebook)
    assert graded.scores == [0, is_allowed]
    assert " ".join(graded.result.diagnoses.get("square-test", "").split()) in first_verdict


def test_own_helper_may_have_the_name_of_a_later_function(kernel):
    source = "def later_square(x):\n    return x * x\nsquare = lambda x: later_square(x)"
    assert kernel.run_cells(IMPORTS, HELPERS, TRIPLE_STUB, source, LATER, CHECK)[-1][0] == "✓"


@pytest.mark.parametrize("expression", ["triple(x) * x / 3", "math.pow(x, 2)"])
def test_name_from_a_skipped_cell_is_not_checked(kernel, expression):
    verdict = kernel.run_cells(IMPORTS, f"def square(x):\n    return {expression}", CHECK)[-1]
    assert verdict.startswith("○ Exercise 2: not checked")


def test_misspelt_name_fails_once_the_cells_above_have_run(kernel):
    cells = IMPORTS, HELPERS, TRIPLE_STUB, "def square(x):\n    return nq.square(x)", CHECK
    assert kernel.run_cells(*cells)[-1].startswith("✗")


def test_answer_whose_edit_has_a_syntax_error_is_not_checked(kernel):
    correct_source = "def square(x):\n    return x * x"
    verdict = kernel.run_cells(
        IMPORTS, HELPERS, TRIPLE_STUB, correct_source, f"{correct_source} +", CHECK
    )[-1]
    assert "not checked" in verdict and "not valid Python" in verdict


def test_given_cell_lists_the_blank_answers_that_it_needs(kernel):
    assert kernel.run_cells(IMPORTS, RESULT)[-1].startswith("○ Not checked")
    for output in kernel.run_cells(TRIPLE_STUB, SQUARE_STUB, TRAINING, RESULT)[2:]:
        assert output.startswith("○ This cell needs `triple` and `square`.")
    assert "needs `square`." in kernel.run_cells("triple = lambda x: 3 * x", RESULT)[-1]
    assert kernel.run_cells("square = lambda x: x * x", TRAINING, RESULT)[-1] == "total 7"


def test_interrupted_cell_shows_two_lines(kernel):
    kernel.run_cells(IMPORTS)
    kernel.start_execution("import time\nwhile True:\n    print(1, flush=True); time.sleep(300)")
    output = kernel.read_output(lambda text: text[:1] == "1" and kernel.manager.interrupt_kernel())
    assert "you stopped this cell" in output and len(output.splitlines()) == 3
