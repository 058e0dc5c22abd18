"""What each system installs, and the error message where a library is missing."""

import itertools
import linecache
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement

from d2lmini import frameworks
from d2lmini.checks.static_analysis import is_cell_filename
from d2lmini.course.preamble import PREAMBLE
from d2lmini.course.student_version import create_student_version
from d2lmini.course.variants.table import create_student_notebook

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
PROJECT = PYPROJECT["project"]


def select_requirements(texts, system, machine, minor):
    python_markers = {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"}
    environment = {"sys_platform": system, "platform_machine": machine, **python_markers}
    return [r for r in map(Requirement, texts) if not r.marker or r.marker.evaluate(environment)]


def run_python(code, *options):
    return subprocess.run([sys.executable, *options, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("package", "version"),
    [
        ("numpy", "2.1.3"),
        ("tensorflow", "2.20.0"),
        ("keras", "3.13.2"),
        ("ipywidgets", "7.7.1"),
        ("matplotlib", "3.10.0"),
        ("pandas", "2.2.3"),
        ("scikit-learn", "1.6.1"),
    ],
    ids=itertools.count(),
)
def test_colab_versions_satisfy_the_requirements(package, version):
    extras = PROJECT["optional-dependencies"]
    listed = PROJECT["dependencies"] + extras["tensorflow"] + extras["scientific"]
    requirements = select_requirements(listed, "linux", "x86_64", 13)
    assert {version in r.specifier for r in requirements if r.name == package} == {True}


@pytest.mark.parametrize(
    ("name", "is_colab", "step"),
    [
        ("TensorFlow", False, "with `d2lmini lab`, and press Install"),
        ("MXNet", True, "`%pip install --no-deps mxnet==1.9.1`"),
        ("MindSpore", True, "a computer of your own"),
        ("scikit-learn", True, "`%pip install scikit-learn`"),
    ],
)
def test_missing_library_error_names_the_install_step(monkeypatch, name, is_colab, step):
    monkeypatch.setattr(frameworks, "find_spec", lambda name: None)
    if is_colab:
        monkeypatch.setitem(sys.modules, "google.colab", None)
    advice = frameworks.describe_unavailable([name])
    assert advice.startswith(f"{name} cannot be loaded") and step in advice
    with pytest.raises(frameworks.MissingFrameworkError) as caught, frameworks.guard_import(name):
        pass
    assert caught.value._render_traceback_() == [advice]


def test_one_command_installs_all_missing_libraries(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", None)
    monkeypatch.setattr(frameworks, "find_spec", lambda name: None)
    advice = frameworks.describe_unavailable(["pandas", "statsmodels"])
    assert advice.count("%pip") == 1 and "statsmodels" in advice.partition("%pip")[2]


def test_required_libraries_come_from_top_level_imports():
    code = [
        "import numpy as np  # no torch\nfrom d2lmini import checks, mxnet as d2l",
        "from sklearn.linear_model import Lasso\ntry:\n    import jax\nexcept ImportError: ...",
    ]
    assert frameworks.find_imported_libraries(code) == ["MXNet", "scikit-learn"]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), SystemError("initialization failed\n...")])
def test_failed_import_asks_for_a_restart_in_one_line(monkeypatch, error):
    monkeypatch.setattr(frameworks, "_failed_imports", {})
    with pytest.raises(BaseException) as first, frameworks.guard_import("pandas"):
        raise error
    with (
        pytest.raises(frameworks.MissingFrameworkError) as second,
        frameworks.guard_import("pandas"),
    ):
        pytest.fail("the import was tried again")
    # Ctrl-C must still end a script.
    assert isinstance(first.value, KeyboardInterrupt) == isinstance(error, KeyboardInterrupt)
    [line] = second.value._render_traceback_()
    assert first.value._render_traceback_() == [line]
    assert "Restart the kernel" in line and "\n" not in line


@pytest.mark.requires("mxnet")
def test_mxnet_import_leaves_no_removed_name_in_numpy():
    process = run_python("""
import numpy as np
before = set(vars(np))
import d2lmini.mxnet as d2l
print(sorted((set(vars(np)) - before) & {*d2l.REMOVED_CONSTANTS, *d2l.REMOVED_FUNCTIONS.split()}))
""")
    assert process.stdout == "[]\n"


def get_released_first_cell(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    return create_student_version(nbformat.v4.new_notebook(cells=cells)).cells[0].source


@pytest.mark.slow
def test_every_lesson_starts_with_the_install_preamble():
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        cells = nbformat.reads(create_student_notebook(path.read_bytes(), "ada").decode(), 4).cells
        first = next(cell.source for cell in cells if cell.cell_type == "code")
        assert first.startswith(PREAMBLE), path.name
    process = run_python(first, "-I", "-S")
    assert "%pip install --no-deps ./" in process.stderr.splitlines()[-1]


def test_first_cell_requires_libraries_of_later_cells():
    cell = get_released_first_cell("from d2lmini import numpy as d2l", "import sklearn")
    process = run_python(f"import sys; sys.modules['sklearn'] = None\n{cell}")
    assert "scikit-learn cannot be loaded: it is not installed" in process.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "source",
    [
        "import pandas",
        "%%time\nimport d2lmini",
        "from __future__ import annotations\nimport d2lmini",
    ],
)
def test_other_first_cells_get_no_preamble(source):
    assert get_released_first_cell(source) == source


def test_cell_is_recognised_in_the_cache_of_ipython_7(monkeypatch):
    source, filename = "def double(x):\n    return 2 * x\n", "/tmp/ipykernel_1/2.py"
    entry = len(source), 1.7e9, source.splitlines(keepends=True), filename
    monkeypatch.setitem(linecache.cache, filename, entry)
    assert not is_cell_filename(filename)  # as yet it looks like any file
    monkeypatch.setattr(linecache, "_ipython_cache", {filename: entry}, raising=False)
    assert is_cell_filename(filename)
