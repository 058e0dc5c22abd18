"""The verdict and the cause that a student gets for an answer."""

import numpy as np
import pytest

from d2lmini.checks.mistakes import ADVICE
from tests.support.cells import exec_cell
from tests.unit.checks.spread_exercise import RIGHT


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return scale * np.mean((X - np.median(X, 0)) ** 2, 0)", "centres on the median."),
        ("return scale * np.mean((X - np.median(X, 0)) ** 2, 0)[:, None]", "on the median."),
        (RIGHT.replace("X - X", "X + X"), "this adds what should be subtracted"),
        (RIGHT.replace("scale *", "scale +"), "`+` stands where `*` is needed"),
        (RIGHT.replace("X.mean(axis=0)", "X.mean()"), "`X.mean()` lacks an `axis`"),
        (RIGHT.replace("axis=0", "axis=1"), "wrong axis"),
        (RIGHT.replace(").mean", ").sum"), "That is a sum."),
        (RIGHT.replace("** 2", "^ 2"), "`^` is not a power"),
        (RIGHT.replace("scale *", "2.0 *"), "must follow from `scale`"),
        (RIGHT.replace("(X - X.mean(axis=0)) ** 2", "X - X.mean(axis=0) ** 2"), "brackets"),
        (RIGHT.replace("X", "table"), "`table` is a variable from the lesson's cells"),
        (RIGHT.replace("return", "result ="), "End the function with `return`"),
        ("X - X.mean(axis=0)\nreturn scale * (X**2).mean(axis=0)", "thrown away"),
        ("X -= X.mean(axis=0)\nreturn scale * (X**2).mean(axis=0)", "in place"),
        (f"X.sort\n{RIGHT} + 1", "never calls it"),
        (f"for row in X:\n    {RIGHT} + row", "is inside the loop"),
        ("return scale * X.var(axis=0)", "Not with `var`."),
        (RIGHT.replace("scale *", "scale +").replace("X - X", "X + X"), "subtracted. "),
        (
            "return np.sum((X - np.median(X, 0)) ** 2, 0) * scale",
            "two mistakes. (1) Line 2: That centres",
        ),
        ("var = X - X.mean(axis=0)\nreturn scale * var.mean(axis=0)", "never squared"),
        ("return scale * ((X - X.mean(axis=0)) ^ 2).mean(0)", "`(X - X.mean(axis=0)) ^ 2`"),
        ("return {'spread': X * scale}", "you give a value of type `dict`"),
        ("yield X\nreturn scale", "A generator hands nothing over"),
        ("return math.pi", "Add `import math`"),
        ("return X.shape[2]", "a shape of (n,) has no second entry"),
        (f"value = 1\nraise NotImplementedError()\n{RIGHT}", "delete `raise"),
    ],
)
def test_verdict_names_the_mistake(get_verdict, body, cause):
    assert cause in get_verdict(body)


def test_misplaced_line_is_reported_before_the_matching_known_mistake(get_verdict):
    lines = [
        "middle = np.median(X, 0)",
        "squares = (X - middle) ** 2",
        "middle = X.mean(0)",
        "return scale * squares.mean(0)",
    ]
    output = get_verdict("\n".join(lines))
    assert "comes too early" in output and "a known mistake: that centres on the median." in output
    assert "centres on the median" in get_verdict("\n".join(lines[:2] + lines[3:]))


def test_pattern_is_named_only_if_it_fits_every_input(get_verdict):
    unsafe_line = "open\n"  # no edit is tried in code that might touch a file
    assert ADVICE["sign"] in get_verdict(unsafe_line + RIGHT.replace("scale", "-scale"))
    assert ADVICE["factor"] in get_verdict(unsafe_line + RIGHT.replace("scale", "1.37 * scale"))
    # Twice the right result on the first input alone, where scale is 2.
    assert "twice" not in get_verdict(unsafe_line + RIGHT.replace("scale", "scale**2"))


def test_verdict_without_a_cause_shows_steps_and_example(get_verdict):
    output = get_verdict("return np.ptp(X, axis=0) ** 1.5 + np.sin(scale)")
    assert "No known mistake fits" in output and "np.ptp(X, axis=0) is [7, 5]" in output
    assert (
        "Input: X = [[1, 2], [3, 6], [8, 1]], scale = 2" in output and "Worked by hand." in output
    )


def test_exception_shows_the_line_and_its_shapes(get_verdict):
    output = get_verdict("column = X[:, :1]\nreturn column @ X @ X")
    assert "return column @ X @ X column: float64 array of shape (3, 1) X: float64" in output


def test_edits_neither_loop_forever_nor_write_files(get_verdict, tmp_path):
    assert get_verdict("i = 0\nwhile i < 3:\n    i += 1\nreturn np.sin(X[0]) * i").startswith("✗")
    get_verdict("open(f'log{len(X)}', 'w').close()\nreturn np.sin(X[0])")
    assert sorted(path.name for path in tmp_path.glob("log*")) == ["log2", "log3", "log4", "log5"]


@pytest.mark.parametrize(
    "body",
    [
        "return np.sin(np.c_[X, X][0]) * scale",
        "rows = []\nfor row in X:\n    rows.append(row)\nreturn np.sin(np.hstack(rows)) * scale",
    ],
)
def test_no_edit_passes_numpy_an_infinite_sequence(get_verdict, body):
    assert get_verdict(body).startswith("✗")


def test_check_restores_the_global_random_state(get_verdict):
    np.random.seed(5)
    expected = np.random.rand()
    np.random.seed(5)
    assert get_verdict(f"np.random.rand()\n{RIGHT}").startswith("✓")
    assert np.random.rand() == expected


def test_name_from_an_unrun_cell_is_not_checked(get_verdict):
    assert "not checked. `helper` is not defined. Not all the cells" in get_verdict(
        "return helper(X)"
    )


def test_verdict_names_the_blank_answer_that_is_called(get_verdict):
    other = {}
    exec_cell("def earlier(X):\n    raise NotImplementedError()", other)
    assert "uses `earlier`, which is not" in get_verdict(
        "return earlier(X)", earlier=other["earlier"]
    )
