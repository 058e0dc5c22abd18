"""Run each notebook in its lesson's environment, and apply the markers of pyproject.toml."""

import functools
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import nbformat
import pytest

from d2lmini import frameworks
from d2lmini.common.errors import EnvironmentUnavailableError
from d2lmini.course.environments.builder import ensure_interpreter, measure_download_size
from d2lmini.course.environments.interpreters import find_interpreter
from d2lmini.course.environments.kernelspec import override_python_kernel
from d2lmini.course.environments.requirements import FRAMEWORK_NAMES, derive_requirements
from d2lmini.course.manifest import read_manifest

LIBRARY_NAMES = {library.module: name for name, library in frameworks.LIBRARIES.items()}
# .ci/run lists the libraries that pytest's own Python may lack, so that no test is skipped unseen.
# With this variable set, no notebook is skipped at all.
MAY_LACK = os.environ.get("D2LMINI_MAY_LACK")
MAX_DOWNLOAD_BYTES = 2 * 10**9  # excludes only PyTorch's CUDA build
KERNEL_OVERRIDE = pytest.StashKey[ExitStack]()


@functools.cache
def read_requirements(notebook_path):
    options = read_manifest(Path(__file__).parent / "solutions").get_lesson(notebook_path.stem)
    cells = nbformat.read(notebook_path, as_version=4).cells
    return derive_requirements(options, (c.source for c in cells if c.cell_type == "code"), {})


@functools.cache
def prepare_environment(requirements):
    """Build the environment if it is missing. Return why its notebooks cannot run, or ""."""
    try:
        if not find_interpreter(requirements):
            if (size := measure_download_size(requirements) or 0) > MAX_DOWNLOAD_BYTES:
                extras = " ".join(f"--extra {name}" for name in requirements.packages)
                return f"It needs a download of {size / 10**9:.1f} GB: add `{extras}` to `uv run`."
            ensure_interpreter(requirements)
    except EnvironmentUnavailableError as error:
        return str(error)
    names = [FRAMEWORK_NAMES[name] for name in requirements.packages if name in FRAMEWORK_NAMES]
    return "".join(map(frameworks.describe_missing_system_library, names))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Select the kernel, before nbval starts it in the setup of a notebook's first cell."""
    if item.path.suffix == ".ipynb":
        requirements = read_requirements(item.path)
        if reason := prepare_environment(requirements):
            (pytest.skip if MAY_LACK is None else pytest.fail)(reason)
        item.stash[KERNEL_OVERRIDE] = stack = ExitStack()
        stack.enter_context(override_python_kernel(ensure_interpreter(requirements)))


def pytest_runtest_teardown(item):
    item.stash.get(KERNEL_OVERRIDE, ExitStack()).close()


def get_required_modules(item):
    modules = [module for marker in item.iter_markers("requires") for module in marker.args]
    if unknown := set(modules) - set(LIBRARY_NAMES):
        raise pytest.UsageError(f"{item.nodeid} requires unknown modules: {sorted(unknown)}")
    return modules


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    skip_reasons = {name: frameworks.describe_unavailable([name]) for name in frameworks.LIBRARIES}
    if MAY_LACK is not None:
        if unexpected := [x for name, x in skip_reasons.items() if x and name not in MAY_LACK]:
            raise pytest.UsageError(*unexpected)
    for item in items:
        if item.path.suffix == ".ipynb":
            item.add_marker(pytest.mark.slow)
        for module in get_required_modules(item):
            # `-m` matches only keyword arguments: -m 'requires(module="jax")'.
            item.add_marker(pytest.mark.requires(module=module))
            if LIBRARY_NAMES[module] in frameworks.FRAMEWORKS:
                item.add_marker(pytest.mark.slow)
            if reason := skip_reasons[LIBRARY_NAMES[module]]:
                item.add_marker(pytest.mark.skip(reason=reason))
        if sys.platform != "linux" and item.get_closest_marker("linux"):
            item.add_marker(pytest.mark.skip(reason="the sandbox needs Linux"))
