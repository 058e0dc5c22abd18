"""Find the first value that goes wrong in a traced call, where no reference is needed."""

import ast
from typing import Any

import numpy as np

from d2lmini.checks.diagnosis.syntax import (
    Finding,
    find_nodes,
    get_function_name,
    make_finding,
    quote_node,
)
from d2lmini.checks.diagnosis.tracing import Trace
from d2lmini.checks.formatting import format_value
from d2lmini.checks.static_analysis import has_return_value

CANCELLING_SUM = "`{0}` is 0, because `{1}` is centred: its positive and negative values cancel."


def find_truncation(trace: Trace) -> Finding | None:
    """Return the first operation that cuts the fraction off a float array or an assigned float."""
    assignments = {node.value: node for node, _ in trace.events if isinstance(node, ast.Assign)}
    for index, (node, value) in enumerate(trace.events):
        match node:
            case ast.Call(ast.Attribute(operand, "astype")) if _has_dtype(value, "iu"):
                if _has_fraction(old := trace.get_value(operand, index)):
                    change = f"{format_value(old)} becomes {format_value(value)}"
                    return node, f"`{quote_node(node)}` cuts off the fractions: {change}."
            case ast.expr() if node in assignments and _has_fraction(value):
                # The target's array is evaluated next.
                target, following = assignments[node].targets[0], trace.events[index + 1 :][:1]
                if isinstance(target, ast.Subscript) and following:
                    if following[0][0] is target.value and _has_dtype(following[0][1], "iu"):
                        return node, (
                            f"`{quote_node(target.value)}` holds integers, so this assignment "
                            f"cuts the fraction off {format_value(value)}. Make it a float array."
                        )
    return None


def find_outer_broadcast(trace: Trace) -> Finding | None:
    """Return the first sum or difference of an (n,) array and an (n, 1) array."""
    for index, (node, value) in enumerate(trace.events):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            if isinstance(value, np.ndarray) and value.ndim == 2 and (n := len(value)) > 1:
                left, right = (np.shape(trace.get_value(x, index)) for x in (node.left, node.right))
                if {left, right} == {(n,), (n, 1)}:
                    return node, (
                        f"In `{quote_node(node)}`, the shapes {left} and {right} broadcast to "
                        f"{value.shape}, which pairs every row with every other. Give both sides "
                        "the same shape first."
                    )
    return None


def find_first_non_finite(trace: Trace) -> Finding | None:
    """Return the first operation that makes NaN or infinity out of finite operands."""
    for index, (node, value) in enumerate(trace.events):
        if not isinstance(node, ast.BinOp | ast.Call) or not _is_non_finite(value):
            continue
        if isinstance(node, ast.BinOp):
            operands = [node.left, node.right]
        elif get_function_name(node) in ("float", "full", "where"):
            continue  # these write such a value on purpose
        else:
            operands = [*node.args[:1]] or [getattr(node.func, "value", node.func)]
        values = [trace.get_value(operand, index) for operand in operands]
        if not any(map(_is_non_finite, values)):
            return node, (
                f"`{quote_node(node)}` is the first value that is not finite: it is "
                f"{format_value(value)}, where `{quote_node(operands[-1])}` is "
                f"{format_value(values[-1])}."
            )
    return None


def find_cancelling_sum(trace: Trace) -> Finding | None:
    """Return the first sum or mean of centred values that is used for more than centring again."""
    operations = (node for node, _ in trace.events if isinstance(node, ast.BinOp))
    subtracted = {node.right for node in operations if isinstance(node.op, ast.Sub)}
    inputs = [trace.get_value(each) for each in trace.parameters]  # a task may centre these
    if any(_has_dtype(each, "f") and abs(each.sum()) < 1e-12 for each in inputs):
        return None
    for index, (node, value) in enumerate(trace.events):
        if isinstance(node, ast.Call) and get_function_name(node) in ("sum", "mean"):
            operand = node.args[0] if node.args else getattr(node.func, "value", node.func)
            if isinstance(value, float) and abs(value) < 1e-12 and node not in subtracted:
                if _has_fraction(trace.get_value(operand, index)):
                    return make_finding(CANCELLING_SUM, node, operand)
    return None


def find_mutation(trace: Trace) -> Finding | None:
    """Return the statement that changed an argument, given a trace that stopped there."""
    statements = [node for node, _ in trace.events if isinstance(node, ast.stmt)]
    if not (name := trace.mutated_argument) or not trace.is_complete:
        return None
    node = statements[-1]
    text = f"`{quote_node(node)}` changes the caller's `{name}` in place."
    target = getattr(node, "targets", [getattr(node, "target", None)])[0]
    if isinstance(node, ast.AugAssign) and isinstance(target, ast.Name):
        return node, f"{text} Build a new array instead: `a = a - b`, not `a -= b`."
    if (alias := getattr(getattr(target, "value", None), "id", name)) != name:
        text += f" `{alias}` is not a copy: it shares its data with `{name}`."
    return node, f"{text} Work on a copy, from `.copy()`."


def find_lost_update(definitions: list[ast.FunctionDef], trace: Trace) -> Finding | None:
    """Return where a helper that returns nothing updates a parameter that holds a number."""
    for helper in (x for each in definitions for x in find_nodes(each, ast.FunctionDef)):
        if helper is not definitions[0] and not has_return_value(helper):
            numbers = {x.arg for x in helper.args.args if isinstance(trace.get_value(x), float)}
            for node in find_nodes(helper, ast.AugAssign):
                if (name := getattr(node.target, "id", "")) in numbers:
                    return node, (
                        f"`{quote_node(node)}` changes only the `{name}` inside `{helper.name}`, "
                        "since a number cannot change in place. Return it, and assign the result."
                    )
    return None


def find_container_comparison(definition: ast.AST, trace: Trace) -> Finding | None:
    """Return a test for an empty list that meets an empty tuple, or the reverse."""
    operands = [node.comparators[0] for node in find_nodes(definition, ast.Compare)]
    if {"[]", "()"} <= set(map(ast.unparse, operands)):
        return None  # the code tests for both
    for index, (node, _) in enumerate(trace.events):
        match node:
            case ast.Compare(left, [ast.Eq()], [ast.List([]) | ast.Tuple([]) as right]):
                value = trace.get_value(left, index)
                if type(value) is (tuple if isinstance(right, ast.List) else list) and not value:
                    return node, (
                        f"`{quote_node(node)}` is false for {format_value(value)}, since a list "
                        f"never equals a tuple. Test `len({quote_node(left)}) == 0`."
                    )
    return None


def _has_dtype(value: Any, kinds: str) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in kinds


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or _has_dtype(value, "f")


def _has_fraction(value: Any) -> bool:
    return _is_float(value) and bool(np.any(np.abs(value - np.round(value)) > 1e-6))


def _is_non_finite(value: Any) -> bool:
    return _is_float(value) and not np.isfinite(value).all()
