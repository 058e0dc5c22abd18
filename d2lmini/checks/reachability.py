"""Find the definitions that an answer reaches, by following its live objects.

The text of a notebook cannot tell which of two definitions is in force, or what an imported name
stands for. The objects in the kernel can.
"""

import ast
import functools
import inspect
import linecache
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from d2lmini.checks import static_analysis
from d2lmini.checks.session import history
from d2lmini.checks.spec import PACKAGE_DIRECTORY

STANDARD_LIBRARY = os.path.dirname(os.__file__)
MAX_CONTAINER_ITEMS = 100  # a longer list or dict holds data, and is not searched for functions

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass
class ReachableCode:
    """The student's functions that an answer can call, and what they take from elsewhere."""

    functions: dict[FunctionType, FunctionNode] = field(default_factory=dict)
    # Each part of the qualified names of the library objects and lesson functions that they use.
    external_names: set[str] = field(default_factory=set)


def find_reachable_code(
    roots: Iterable[Any], namespace: Mapping[str, Any], provided_names: Collection[str] = ()
) -> ReachableCode:
    """Return the code that `roots` can call, without entering the lesson's `provided_names`."""
    reachable, provided = ReachableCode(), {name: namespace.get(name) for name in provided_names}
    visited: dict[int, Any] = {}
    pending = list(roots)[::-1]
    while pending:
        value = pending.pop()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        if not is_student_function(value):
            reachable.external_names.update(_iter_qualified_parts(value))
            pending += _iter_members(value)
        elif _is_provided(value.__name__, value, reachable, provided):
            reachable.external_names.add(value.__name__)
        elif node := find_node(value):
            reachable.functions[value] = node
            for name, variable in _iter_variables(value, node):
                if not _is_provided(name, variable, reachable, provided):
                    pending.append(variable)
    return reachable


def is_student_function(value: Any) -> bool:
    """Return whether `value` is a function from a cell, or from a file beside the notebook."""
    if not isinstance(value, FunctionType):
        return False
    filename = value.__code__.co_filename
    is_main = value.__globals__.get("__name__") == "__main__"
    return is_main or static_analysis.is_cell_filename(filename) or _is_student_file(filename)


def find_node(function: FunctionType) -> FunctionNode | None:
    """Return the syntax tree of `function`, or None if its source is not available."""
    code = function.__code__
    for node in static_analysis.list_nodes(static_analysis.parse_or_empty(get_cell_source(code))):
        if isinstance(node, FunctionNode) and getattr(node, "name", "<lambda>") == code.co_name:
            first_line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            if first_line == code.co_firstlineno:
                return node
    return None


def get_cell_source(code: CodeType) -> str:
    """Return the source of the cell or file in which `code` was defined."""
    if lines := linecache.getlines(code.co_filename):
        return "".join(lines)
    # IPython keeps no source for the body of a cell magic such as `%%time`.
    for body in history.iter_magic_bodies():
        with suppress(SyntaxError, ValueError):
            candidates = iter_nested_code(compile(body, "<magic>", "exec"))
            if _identify_code(code) in map(_identify_code, candidates):
                return body
    return ""


def iter_nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of each function and class that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_nested_code(constant)


def _identify_code(code: CodeType) -> tuple[Any, ...]:
    return code.co_qualname, code.co_firstlineno, code.co_names, code.co_varnames


def _is_provided(name: str, value: Any, reachable: ReachableCode, provided: dict[str, Any]) -> bool:
    """Return whether `name` is the lesson's. A helper in the answer's cell is the student's."""
    if name not in provided or provided[name] is not value:
        return False
    answer = next(iter(reachable.functions), None)
    if answer is None or not isinstance(value, FunctionType):
        return True
    return value.__code__.co_filename != answer.__code__.co_filename


def _iter_variables(function: FunctionType, node: FunctionNode) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each global, closure variable and default of `function`."""
    for name in sorted(static_analysis.find_nonlocal_names(node)):
        if name in function.__globals__ and name not in function.__code__.co_freevars:
            value = function.__globals__[name]
            yield name, value
            if isinstance(value, ModuleType) and _is_student_file(vars(value).get("__file__")):
                members = sorted(static_analysis.find_used_names(node) & vars(value).keys())
                yield from ((name, vars(value)[member]) for member in members)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            yield "", cell.cell_contents
    for default in [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]:
        yield "", default


def _iter_members(value: Any) -> Iterator[Any]:
    """Yield what a wrapper, a container, or a class or object of the student's holds."""
    match value:
        case ModuleType():
            pass
        case functools.partial():
            yield from (value.func, *value.args, *value.keywords.values())
        case np.vectorize():
            yield value.pyfunc
        case staticmethod() | classmethod():
            yield value.__func__
        case property():
            yield value.fget
        case list() | tuple() | dict() if len(value) <= MAX_CONTAINER_ITEMS:
            yield from filter(callable, value.values() if isinstance(value, dict) else value)
        case type() if _is_student_class(value):
            yield from (*value.__bases__, *reversed(_list_methods(value)))
        case _ if inspect.ismethod(value):
            yield from (value.__func__, value.__self__)
        case _ if _is_student_class(type(value)):
            yield from (type(value), *filter(callable, getattr(value, "__dict__", {}).values()))
        case _ if callable(value):  # as `functools.cache`, `tf.function` and `jax.jit` return
            yield inspect.getattr_static(value, "__wrapped__", None)


def _iter_qualified_parts(value: Any) -> Iterator[str]:
    """Yield "scipy", "linalg" and "solve" for SciPy's `solve`, whatever name it has here."""
    if isinstance(value, ModuleType):
        yield from value.__name__.split(".")
        return
    if isinstance(value, FunctionType):
        # A wrapper takes the name of what it wraps. Its code still names its factory, as `vmap`.
        yield value.__code__.co_qualname.partition(".")[0]
    named = value if callable(value) and hasattr(value, "__name__") else type(value)
    if not is_student_function(inspect.unwrap(named)) and not _is_student_class(named):
        yield from f"{getattr(named, '__module__', '')}.{named.__name__}".split(".")


def _list_methods(owner: type) -> list[Any]:
    kinds = FunctionType, staticmethod, classmethod, property
    return [each for each in vars(owner).values() if isinstance(each, kinds) or callable(each)]


def _is_student_class(value: Any) -> bool:
    return isinstance(value, type) and (
        value.__module__ == "__main__"
        or any(is_student_function(inspect.unwrap(each)) for each in _list_methods(value))
    )


def _is_student_file(filename: str | None) -> bool:
    if not filename or "site-packages" in filename or filename.startswith(str(PACKAGE_DIRECTORY)):
        return False
    return filename.startswith(os.getcwd() + os.sep) and not filename.startswith(STANDARD_LIBRARY)
