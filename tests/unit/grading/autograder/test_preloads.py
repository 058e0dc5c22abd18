"""The modules that a fork server imports for a lesson and a student's answers."""

import pytest

from d2lmini.grading.autograder.preloads import list_preload_modules
from tests.support.autograding import build_spec, provided_cell
from tests.support.classes import make_answer_cell

SKLEARN_MODULES = "scipy.stats", "pandas", "sklearn.linear_model"


@pytest.mark.parametrize(
    ("lesson", "answer", "expected"),
    [
        ("import numpy", "import math", ()),
        ("import numpy", "def f():\n    from sklearn import svm", SKLEARN_MODULES),
        ("import torch", "import pandas", ("d2lmini.torch",)),
        ("import keras", "SKLearnRegressor", (*SKLEARN_MODULES, "d2lmini.tensorflow")),
    ],
)
def test_answers_select_libraries_only_without_a_framework(lesson, answer, expected):
    spec = build_spec(provided_cell(lesson), make_answer_cell("f", "f(x)", "return x"))
    assert list_preload_modules(spec, [answer]) == expected
