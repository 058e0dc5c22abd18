"""Run an answer on a case, and record its outcome. No expected result is needed or used here."""

import ast
import importlib
import inspect
import io
import logging
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from typing import Any

import numpy as np

from d2lmini.arrays import Array
from d2lmini.checks.diagnosis.exceptions import summarize_exception
from d2lmini.checks.figures import close_new_figures
from d2lmini.checks.mistakes import ADVICE, Mistake
from d2lmini.checks.serialization import decode_value, encode_value, is_table, to_numeric_array
from d2lmini.checks.spec import Check, Outcome
from d2lmini.checks.static_analysis import list_nodes
from d2lmini.frameworks import suppress_output


def run_case(check: Check, answer: Any, case: Any) -> tuple[Outcome, BaseException | None]:
    """Return the outcome of `answer` on the encoded `case`, and the exception if it raised one."""
    seed_generators()
    try:
        probe = load_function(check, check.probe) if check.probe else call
        with close_new_figures():
            return {"value": encode_value(probe(answer, *decode_value(case)))}, None
    except Mistake as mistake:
        return {"refused": mistake.advice}, mistake
    except (Exception, SystemExit) as error:
        return {"error": summarize_exception(error)}, error


def seed_generators() -> None:
    random.seed(0)
    np.random.seed(0)


@contextmanager
def preserve_random_state() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def isolate_side_effects() -> Iterator[io.StringIO]:
    """Yield a buffer of what the block prints. Restore the global random state afterwards."""
    disabled_level, unraisable_hook = logging.root.manager.disable, sys.unraisablehook
    # A timeout or an edit's `RecursionError` can be raised in a garbage collector's callback.
    sys.unraisablehook = lambda unraisable: None
    logging.disable(logging.WARNING)  # the check itself causes warnings, such as of retracing
    try:
        with preserve_random_state(), suppress_output(), redirect_stdout(io.StringIO()) as printed:
            yield printed
    finally:
        logging.disable(disabled_level)
        sys.unraisablehook = unraisable_hook


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`. Raise a `Mistake` if that is None, or if it modified `args`.

    This is the default probe. A function that should update in place is called directly instead.
    """
    original_arrays = {index: array.copy() for index, array in find_array_arguments(args).items()}
    original_tables = {index: arg.copy() for index, arg in enumerate(args) if is_table(arg)}
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            result = function(*args)
    finally:
        sys.stdout.write(printed.getvalue())
    if result is None:
        advice = ADVICE["print" if printed.getvalue() else "no return"]
        raise Mistake(f"{format_signature(function)} returned None.", advice)
    arrays = find_array_arguments(args)
    modified = [index for index, table in original_tables.items() if not table.equals(args[index])]
    for index, original in original_arrays.items():
        if index not in arrays or not _is_unchanged(arrays[index], original):
            modified.append(index)
    if modified:
        index, names = modified[0], _get_parameter_names(function)
        argument = f"`{names[index]}`" if index < len(names) else f"its argument number {index + 1}"
        raise Mistake(f"{format_signature(function)} changed {argument}.", ADVICE["input changed"])
    return result


def _is_unchanged(array: Array, original: Array) -> bool:
    is_identical = array.shape == original.shape and array.tobytes() == original.tobytes()
    return is_identical or np.array_equal(array, original, equal_nan=True)


def find_array_arguments(args: tuple[Any, ...]) -> dict[int, Array]:
    """Return each numeric list or tensor in `args` as an array, by its index."""
    arrays = {
        index: to_numeric_array(arg)
        for index, arg in enumerate(args)
        if isinstance(arg, list) or (hasattr(arg, "shape") and hasattr(arg, "dtype"))
    }
    return {index: array for index, array in arrays.items() if array is not None}


def format_signature(function: Callable[..., Any]) -> str:
    if not inspect.isfunction(function):
        return f"`{getattr(function, '__name__', type(function).__name__)}`"
    return f"`{function.__name__}({', '.join(_get_parameter_names(function))})`"


def _get_parameter_names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters) if inspect.isfunction(function) else []


def load_function(check: Check, source: str) -> Callable[..., Any]:
    """Return the probe or judge in `source`. Its globals hold only `check.modules`."""
    return _compile_function(source, tuple(check.modules.items()))


@lru_cache(maxsize=512)
def _compile_function(source: str, modules: tuple[tuple[str, str], ...]) -> Callable[..., Any]:
    tree = ast.parse(source)
    used = {node.id for node in list_nodes(tree) if isinstance(node, ast.Name)}
    namespace = {alias: importlib.import_module(name) for alias, name in modules if alias in used}
    functions: dict[str, Callable[..., Any]] = {}
    exec(compile(tree, "<check>", "exec"), namespace, functions)
    return functions.popitem()[1]
