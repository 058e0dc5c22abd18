"""Compare an answer's intermediate values with those of the reference and of the known mistakes.

A check holds a hash of each value, and none of the code. Shape and order do not change a hash, so a
loop that computes one entry at a time matches an operation on a whole array.
"""

import ast
import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from d2lmini.checks.diagnosis.syntax import Finding, find_nodes, make_finding
from d2lmini.checks.diagnosis.tracing import Trace
from d2lmini.checks.serialization import is_table
from d2lmini.checks.static_analysis import list_nodes

MAX_HASHES = 60  # that are stored for one case
OPERATIONS = ast.BinOp, ast.Call, ast.UnaryOp
FIRST_DEVIATION = (
    "Up to here, your values match those of a right answer. With `{0}` they start to differ, on at "
    "least one input. Check that step, and whether one is missing before it."
)


def hash_values(values: Iterable[Any]) -> int | None:
    """Return a hash of all the floats in `values`, or None unless one of them has a fraction."""
    total, has_fraction = 0.0, False
    for value in values:
        for number in _list_floats(value):
            total += math.asinh(number + 0.3)  # any nonlinear function that keeps the sign
            has_fraction = has_fraction or number % 1 != 0
    return round(total * 1e6) if has_fraction and math.isfinite(total) else None


def _list_floats(value: Any) -> list[float]:
    if isinstance(value, float):
        return [value]
    array = np.asarray(value) if is_table(value) else value
    is_small = type(array) is np.ndarray and array.dtype.kind == "f" and array.size <= 200
    return array.ravel().tolist() if is_small else []


def _group_values(trace: Trace) -> dict[ast.AST, list[Any]]:
    """Return each operation's values, and each variable's last one, in the order of evaluation."""
    series: dict[ast.AST, list[Any]] = defaultdict(list)
    for node, value in trace.events:
        if isinstance(node, OPERATIONS):
            series[node].append(value)
        elif isinstance(node, ast.Name):
            series[node] = [value]
    return series


def hash_trace(trace: Trace) -> dict[ast.AST, set[int]]:
    """Return for each expression the hashes of its first value, its last, and all together.

    The hashes of the answer's arguments are left out.
    """
    inputs = {hash_values([trace.get_value(each)]) for each in trace.parameters}
    hashes = {}
    for node, values in _group_values(trace).items():
        parts = [values[:1], values[-1:], values] if len(values) > 1 else [values]
        hashes[node] = {x for x in map(hash_values, parts) if x and x not in inputs}
    return hashes


def list_hashes(trace: Trace) -> list[int]:
    """Return the first `MAX_HASHES` hashes of `trace`, sorted so as to hide the order of steps."""
    hashes = (x for each in hash_trace(trace).values() for x in sorted(each))
    return sorted(list(dict.fromkeys(hashes))[:MAX_HASHES])


def hash_changed_code(trace: Trace, edited: ast.AST, original: ast.AST) -> list[int]:
    """Return the hashes of the operations around the first change in `edited`, innermost first."""
    path = [edited]
    while type(edited) is type(original):
        children = [list(ast.iter_child_nodes(each)) for each in (edited, original)]
        changes = [(a, b) for a, b in zip(*children, strict=False) if ast.dump(a) != ast.dump(b)]
        is_list = isinstance(edited, ast.stmt | ast.Tuple)
        if len(children[0]) != len(children[1]) or not changes or (changes[1:] and not is_list):
            break
        edited, original = changes[0]
        path.append(edited)
    series = _group_values(trace)
    operations = (node for node in reversed(path) if isinstance(node, OPERATIONS))
    return [x for node in operations if (x := hash_values(series[node]))]


def find_origin(trace: Trace, value_hash: int) -> ast.AST | None:
    """Return the code in `trace` that computes the value with `value_hash`, or None if unclear."""
    tested = {node.left for node, _ in trace.events if isinstance(node, ast.Compare)}
    series = (pair for pair in _group_values(trace).items() if pair[0] not in tested)
    node = next((node for node, values in series if hash_values(values) == value_hash), None)
    if not isinstance(node, ast.Name):
        return node
    # A variable that is built up in a loop. Its first assignment only initialises it.
    statements = dict.fromkeys(x for x, _ in trace.events if node.id in _find_updated_names(x))
    return [*statements][1] if len(statements) == 2 else None


def find_matching_nodes(trace: Trace, reference: Collection[int]) -> set[ast.AST]:
    """Return the expressions in `trace` that have a value of the `reference`."""
    return {node for node, own in hash_trace(trace).items() if not own.isdisjoint(reference)}


def find_first_deviation(trace: Trace, reference: Collection[int]) -> Finding | None:
    """Return the first statement that leads to no value of the `reference`, if others do."""
    matches, hashes = find_matching_nodes(trace, reference), hash_trace(trace)
    values = {node: value for node, _ in trace.events if (value := _get_assigned_value(node))}
    cleared = {each for node in matches for each in list_nodes(node)}
    for statement in reversed(values):  # clear what a right value is computed from
        if _find_updated_names(statement) & {getattr(node, "id", "") for node in cleared}:
            cleared.update(list_nodes(statement))
    has_match = False
    for value in (item for each in values.values() for item in getattr(each, "elts", [each])):
        nodes = (node for node in list_nodes(value) if node not in cleared)
        operations = (x for x in nodes if isinstance(x, OPERATIONS) and hashes.get(x))
        if any(operations) or (value not in cleared and find_nodes(value, ast.Compare)):
            return make_finding(FIRST_DEVIATION, value) if has_match else None
        has_match = has_match or value in matches
    return None


def _get_assigned_value(node: ast.AST) -> ast.expr | None:
    is_assignment = isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
    return getattr(node, "value", None) if is_assignment else None


def _find_updated_names(node: ast.AST) -> set[str]:
    """Return the variables that the statement `node` assigns, assigns an item of, or appends to."""
    match node:
        case ast.Assign([target]) | ast.AugAssign(target):
            targets = getattr(target, "elts", [target])
        case ast.Expr(ast.Call(ast.Attribute(target, "append"))):
            targets = [target]
        case _:
            return set()
    owners = (each.value if isinstance(each, ast.Subscript) else each for each in targets)
    return {each.id for each in owners if isinstance(each, ast.Name)}
