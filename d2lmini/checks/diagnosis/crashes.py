"""Find the expression in the student's code that raised, and say what was wrong with its values."""

import ast
import linecache
import traceback
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from d2lmini.checks import static_analysis
from d2lmini.checks.diagnosis import exceptions, syntax
from d2lmini.checks.formatting import describe_value, format_count


@dataclass(frozen=True)
class CrashSite:
    line_number: int
    source_line: str
    variable_descriptions: list[str]  # "X: float64 array of shape (3, 2)"
    namespace: Mapping[str, Any]  # the globals and locals at that line
    function_name: str  # of the top-level definition
    function: ast.FunctionDef | None  # the innermost one
    expression: ast.expr | None


def find_crash_site(error: BaseException, provided_names: Collection[str]) -> CrashSite | None:
    """Return the innermost frame of `error` in a cell, outside the lesson's `provided_names`."""
    summaries = traceback.extract_tb(error.__traceback__)
    frames = [
        (frame, line_number, summary)
        for (frame, line_number), summary in zip(
            traceback.walk_tb(error.__traceback__), summaries, strict=False
        )
        if static_analysis.is_cell_filename(frame.f_code.co_filename)
        and frame.f_code.co_qualname.partition(".")[0] not in provided_names
    ]
    if not frames:
        return None
    frame, line_number, summary = frames[-1]
    lines = linecache.getlines(frame.f_code.co_filename)
    tree = static_analysis.parse_or_empty("".join(lines))
    nodes = [node for node in syntax.find_nodes(tree, ast.expr) if node.lineno == line_number]
    nodes.sort(key=lambda node: node.col_offset)
    names = dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name))
    local_names = [name for name in names if name in frame.f_locals and name != "self"]
    descriptions = [f"{name}: {describe_value(frame.f_locals[name])}" for name in local_names[:6]]
    span = summary.colno, summary.end_colno
    functions = [
        function
        for function in syntax.find_nodes(tree, ast.FunctionDef)
        if function.lineno <= line_number <= (function.end_lineno or 0)
    ]
    return CrashSite(
        line_number,
        lines[line_number - 1].strip(),
        descriptions,
        {**frame.f_globals, **frame.f_locals},
        frame.f_code.co_qualname.partition(".")[0],
        functions[-1] if functions else None,
        next((node for node in nodes if (node.col_offset, node.end_col_offset) == span), None),
    )


def explain_crash(error: BaseException, site: CrashSite) -> str:
    """Return what `error` means at `site`, or else the expression that raised it."""
    match error, site.expression, site.function:
        case IndexError(), ast.Subscript() as subscript, _:
            if advice := _explain_index(subscript, site.namespace):
                return advice
        case UnboundLocalError(), ast.Name(name), ast.FunctionDef() as function:
            if advice := _explain_unset_variable(name, function, site.line_number):
                return advice
        case NameError(name=str(name)), _, ast.FunctionDef() as function:
            advice = exceptions.explain_exception(error, site.namespace)
            unused = static_analysis.find_unused_arguments(function)
            is_guess = "no such name" in advice or ("Did you mean" in advice and len(name) < 5)
            if len(unused) == 1 and is_guess:
                return f"`{name}` is not defined, and the argument `{unused[0]}` is never used."
        case ValueError(), ast.BinOp(left, _, right), _:
            shapes = [getattr(_evaluate(x, site.namespace), "shape", None) for x in (left, right)]
            are_arrays = all(type(shape) is tuple for shape in shapes)
            if are_arrays and (advice := exceptions.explain_exception(error, site.namespace)):
                texts = map(syntax.quote_node, (left, right))
                facts = (f"`{x}` has shape {shape}" for x, shape in zip(texts, shapes, strict=True))
                return f"{advice} Here {', and '.join(facts)}."
    code = syntax.quote_node(site.expression) if site.expression else site.source_line
    fallback = f"`{code}` stops with the error below. Look at what each name in that line holds."
    return exceptions.explain_exception(error, site.namespace) or fallback


def _explain_index(node: ast.Subscript, namespace: Mapping[str, Any]) -> str:
    sequence, index = _evaluate(node.value, namespace), _evaluate(node.slice, namespace)
    if getattr(node.value, "attr", "") == "shape":
        return "The array has too few axes for that: a shape of (n,) has no second entry."
    if type(sequence) not in (list, tuple, str):
        return ""  # NumPy's own message has the index and the size
    start = f"`{syntax.quote_node(node)}` does not exist"
    name = syntax.quote_node(node.value)
    if not sequence:
        return f"{start}, because `{name}` is empty. Handle that case before you index it."
    if not isinstance(index, int | np.integer):
        return ""
    return (
        f"{start}: the index is {index}, but `{name}` has {format_count(len(sequence), 'item')}, "
        f"so its last index is {len(sequence) - 1}."
    )


def _explain_unset_variable(name: str, function: ast.FunctionDef, line_number: int) -> str:
    """Name the earlier assignment to `name` that did not run, if there is one."""
    lines = [
        node.lineno
        for node in syntax.find_nodes(function, ast.Name)
        if node.id == name and isinstance(node.ctx, ast.Store)
    ]
    if not lines or lines[0] >= line_number:
        others = sorted(static_analysis.find_bound_names(function) - {name})
        similar = len(name) > 4 and exceptions.find_similar_name(name, others)
        return f"`{name}` has no value yet. Did you mean `{similar}`?" if similar else ""
    return (
        f"`{name}` has no value here. Line {lines[0]} would set it, but for this input that "
        "assignment never runs. Give it a value on every path, before the loop or the `if`."
    )


def _evaluate(node: ast.expr, namespace: Mapping[str, Any]) -> Any:
    """Return the value of a name or of index arithmetic, or None. No student's code is run."""
    with suppress(TypeError):
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return namespace.get(name)
            case ast.Attribute(owner, "T"):
                array = _evaluate(owner, namespace)
                return array.T if type(array) is np.ndarray else None
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
                return -value
            case ast.Call(ast.Name("len"), [argument]):
                sized = _evaluate(argument, namespace)
                return len(sized) if type(sized) in (list, tuple, str, np.ndarray) else None
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
                a, b = _evaluate(left, namespace), _evaluate(right, namespace)
                if type(a) is type(b) is int:
                    return a + b if isinstance(operator, ast.Add) else a - b
    return None
