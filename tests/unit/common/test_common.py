"""The utilities that several packages share."""

import ast
import json
from itertools import islice
from pathlib import Path

import pytest

from d2lmini.checks import static_analysis
from d2lmini.common.filesystem import generate_numbered_names, is_hidden_path, list_files
from d2lmini.common.imports import find_imports
from d2lmini.grading.autograder.statements import find_bound_names


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import os.path, numpy as np  # or torch", {"os.path": "os", "numpy": "np"}),
        ("from scipy import stats as st", {"scipy.stats": "st"}),
        ("from a.b import (\n  c,  # not (d)\n  e as f,\n)\ng = 1", {"a.b.c": "c", "a.b.e": "f"}),
        ("from a import b, \\\n    c\nd = 1", {"a.b": "b", "a.c": "c"}),
        ("import a; import b\ndef broken(:", {"a": "a", "b": "b"}),
        ("from a import *", {"a.*": "*"}),
        ("from . import a\nimportant = 1\n# import b", {}),
    ],
)
def test_find_imports_returns_qualified_and_bound_names(source, expected):
    assert {each.qualified_name: each.bound_name for each in find_imports(source)} == expected


def test_find_imports_agrees_with_the_parser_on_the_lessons():
    paths = sorted((Path(__file__).parents[3] / "notebooks").glob("*.ipynb"))
    assert paths
    for path in paths:
        for cell in json.loads(path.read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                source = "".join(cell["source"])
                nodes = (
                    n
                    for n in static_analysis.parse_or_empty(source).body
                    if isinstance(n, ast.Import | ast.ImportFrom)
                )
                actual = {each.bound_name for each in find_imports(source) if each.is_top_level}
                assert actual == set().union(*map(static_analysis.find_bound_names, nodes)), (
                    path.name
                )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("%matplotlib inline\nif True:\n    def f(x):\n        y = x", {"f"}),
        ("import numpy as np\na, b = 1, 2\ndef f(:\n    import os", {"np", "a", "b", "f"}),
    ],
)
def test_find_bound_names_reads_valid_and_invalid_code(source, expected):
    assert find_bound_names(source) == expected


def test_numbered_names_keep_the_suffix():
    names = islice(generate_numbered_names("a", ".csv"), 3)
    assert list(names) == ["a.csv", "a (2).csv", "a (3).csv"]


def test_list_files_is_sorted_and_hidden_paths_are_recognised(tmp_path):
    names = [".git/config", "a/__pycache__/b.pyc", "a/b.py", "c.txt"]
    for name in reversed(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list(list_files(tmp_path)) == names
    assert [name for name in names if not is_hidden_path(name)] == ["a/b.py", "c.txt"]
