"""The verdicts of `exercise`, `hidden` and `uses_answers`."""

import linecache
import textwrap

import numpy as np
import pytest

from d2lmini import checks
from d2lmini.checks import Mistake
from d2lmini.checks.mistakes import ADVICE


@pytest.fixture
def run_cells(capsys, monkeypatch):
    """Return a function that runs cells in one namespace, and returns what they print."""
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)
    namespace = {"checks": checks, "np": np}

    def run_cells(*cells):
        for cell in map(textwrap.dedent, cells):
            name = f"<cell {hash(cell)}>"
            monkeypatch.setitem(linecache.cache, name, (0, None, cell.splitlines(True), name))
            exec(compile(cell, name, "exec"), namespace)
        return capsys.readouterr().out

    return run_cells


BLANK, WRONG, RIGHT = (
    f"def twice(x):\n    {body}"
    for body in ("raise NotImplementedError()", "return -2 * x", "return 2 * x")
)
TEST = 'with checks.exercise("Exercise 1"):\n    checks.returns(twice, 3, expected=6)'
HIDDEN = "with checks.hidden():\n    checks.returns(twice, 5, expected=10)"
USES = "with checks.uses_answers():\n    print(twice(1) + 1)"


def test_exercise_prints_each_verdict(run_cells):
    assert run_cells(BLANK, TEST) == "○ Exercise 1: not attempted yet.\n"
    assert run_cells(RIGHT, TEST, HIDDEN) == "✓ Exercise 1: passed.\n"
    assert run_cells(WRONG, TEST) == (
        "✗ Exercise 1: not yet.\n"
        "  `twice(x)` returned -6; expected 6. The sign is wrong. Check the order of each\n"
        "  subtraction.\n"
    )


@pytest.mark.parametrize(
    "line",
    [
        "return x / 0",
        "return [x / i for i in [0]]",
        "return sum(x / i for i in [0])",
        "return (lambda: x / 0)()",
    ],
)
def test_exception_shows_the_student_function_and_line(run_cells, line):
    assert run_cells(f"def twice(x):\n    {line}", TEST).splitlines()[1:] == [
        "  ZeroDivisionError: division by zero",
        "  in `twice`, line 2 of its cell:",
        f"      {line}",
    ]


def test_leftover_raise_gets_a_hint(run_cells):
    stub = "def twice(x):\n    # YOUR CODE HERE\n{}    raise NotImplementedError()".format
    assert "delete" in run_cells(stub("    y = 2 * x\n"), TEST)
    assert "delete" not in run_cells(stub(""), TEST)


def test_library_exception_shows_the_student_line(run_cells):
    assert "      return np.stack([])" in run_cells("def twice(x):\n    return np.stack([])", TEST)


def test_undefined_answer_does_not_show_the_test_line(run_cells):
    output = run_cells(TEST)
    assert ADVICE["undefined"] in output and "checks.returns" not in output


@pytest.mark.parametrize(("answer", "error"), [(BLANK, NotImplementedError), (WRONG, Mistake)])
def test_failure_raises_under_nbgrader(run_cells, monkeypatch, answer, error):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    with pytest.raises(error):
        run_cells(answer, TEST)
    assert run_cells(RIGHT, TEST, HIDDEN).endswith("passed.\n")


@pytest.mark.parametrize("body", ["10", "6"], ids=["fails the visible", "fails the hidden"])
def test_hidden_raises_without_the_nbgrader_variable(run_cells, body):
    run_cells(f"def twice(x):\n    return {body}", TEST)
    with pytest.raises(Mistake):
        run_cells(HIDDEN)


def test_failure_does_not_affect_the_next_exercise(run_cells):
    assert run_cells(WRONG, TEST, RIGHT, TEST, HIDDEN).endswith("passed.\n")


def test_exercise_propagates_an_interrupt(run_cells):
    with pytest.raises(KeyboardInterrupt):
        run_cells("def twice(x):\n    raise KeyboardInterrupt", TEST)


def test_uses_answers_does_not_raise_under_nbgrader(run_cells, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    assert (
        run_cells(BLANK, USES)
        == "○ This cell needs `twice`. Answer that, then run this cell again.\n"
    )
    assert run_cells("def twice(x):\n    return x.T", USES).startswith(
        "✗ This cell uses your answers"
    )
    assert run_cells(RIGHT, USES) == "3\n"


def test_cell_that_assigns_a_variable_needs_only_its_own_answers(run_cells):
    stubs = [f"def {name}():\n    raise NotImplementedError()" for name in ("first", "second")]
    cell = "with checks.uses_answers():\n    result = {}()\n    print(result)"
    run_cells(*stubs, cell.format("first"))
    assert run_cells(cell.format("second")).startswith("○ This cell needs `second`.")
