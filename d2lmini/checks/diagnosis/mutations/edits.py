"""List the edits of a function that respect the types which its traced calls showed."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from d2lmini.checks import static_analysis
from d2lmini.checks.diagnosis.mutations import call_mutators, statement_mutators
from d2lmini.checks.diagnosis.mutations.expression_mutators import mutate_expression
from d2lmini.checks.diagnosis.mutations.insertion_mutators import insert_operations
from d2lmini.checks.diagnosis.mutations.models import (
    CodeEdit,
    Kind,
    Mutation,
    MutationContext,
    Rank,
    classify_value,
)
from d2lmini.checks.diagnosis.syntax import get_function_name
from d2lmini.checks.diagnosis.tracing import Trace

SIZE_FUNCTIONS = set("range arange linspace zeros ones eye identity empty full".split())


def list_edits(
    function: ast.FunctionDef, traces: Sequence[Trace], namespace: Mapping[str, Any], max_rank: Rank
) -> list[CodeEdit]:
    context = _build_context(function, traces, namespace)

    def visit_children(parent: ast.AST, statement: ast.AST, in_size: bool) -> Iterator[CodeEdit]:
        if isinstance(parent, ast.Call):
            in_size |= get_function_name(parent) in SIZE_FUNCTIONS
        receiver = _get_appended_list_name(parent)
        for field, value in ast.iter_fields(parent):
            if isinstance(parent, ast.FunctionDef) and field != "body":
                continue
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                for mutation in statement_mutators.reorder_statements(value):
                    yield CodeEdit(mutation, function, statement, vars(parent), field)
            container = value if isinstance(value, list) else vars(parent)
            for key, node in enumerate(value) if isinstance(value, list) else [(field, value)]:
                if isinstance(node, ast.AST) and not _has_no_effect(node):
                    owner = node if isinstance(node, ast.stmt) else statement
                    for each in _iter_mutations(node, parent, context, in_size, max_rank):
                        # A list that contains itself is an infinite sequence to NumPy.
                        if field != "args" or getattr(each.replacement, "id", None) != receiver:
                            yield CodeEdit(each, function, owner, container, key)
                    yield from visit_children(node, owner, in_size)

    edits = visit_children(function, function.body[0], False)
    return [edit for edit in edits if edit.mutation.rank <= max_rank]


def _build_context(
    function: ast.FunctionDef, traces: Sequence[Trace], namespace: Mapping[str, Any]
) -> MutationContext:
    kinds: dict[ast.AST, Kind] = defaultdict(lambda: Kind(0))
    for trace in traces:
        # The first and the last value of each node: an accumulator may start as an `int`.
        for node, value in [*dict(reversed(trace.events)).items(), *dict(trace.events).items()]:
            if not isinstance(node, ast.stmt):
                kinds[node] |= classify_value(value)
    arguments = [each.arg for each in function.args.args]
    local_names = static_analysis.find_bound_names(function) - {*arguments, "_", function.name}
    variables = dict.fromkeys([*arguments, *sorted(local_names)], Kind(0))
    sources: dict[str, set[str]] = defaultdict(set)
    for node in static_analysis.list_nodes(function):
        match node:
            case ast.Name(name) | ast.arg(name) if name in variables:
                variables[name] |= kinds[node]
            case ast.Assign([ast.Name(name)], value) if name in variables:
                variables[name] |= kinds[value]
                sources[name] |= static_analysis.find_read_names(value) & variables.keys()
            case ast.For(ast.Name(name), ast.Name(sequence)):
                sources[name].add(sequence)
    free_names = sorted(static_analysis.find_free_names(function))
    global_names = [name for name in free_names if not inspect.ismodule(namespace.get(name))]
    unread_names = variables.keys() - static_analysis.find_read_names(function)
    return MutationContext(
        arguments, variables, unread_names, sources, global_names, kinds, namespace
    )


def _has_no_effect(node: ast.AST) -> bool:
    """Return whether `node` is a docstring or a `print`."""
    match node:
        case ast.Expr(ast.Constant() | ast.Call(ast.Name("print"))):
            return True
    return False


def _get_appended_list_name(node: ast.AST) -> str:
    """Return the `a` of `a.append(b)` if `node` is such a call, or else ""."""
    match node:
        case ast.Call(func=ast.Attribute(ast.Name(name), "append" | "insert")):
            return name
    return ""


def _iter_mutations(
    node: ast.AST, parent: ast.AST, context: MutationContext, is_size: bool, max_rank: Rank
) -> Iterator[Mutation]:
    if max_rank is Rank.ARRANGE:  # the others propose none of that rank
        if isinstance(node, ast.BinOp | ast.Slice):
            yield from mutate_expression(node, parent, context)
    elif isinstance(node, ast.stmt):
        yield from statement_mutators.mutate_statement(node, context)
    elif isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store):
        yield from call_mutators.mutate_function(node)
        yield from mutate_expression(node, parent, context)
        if isinstance(node, ast.Call):
            yield from call_mutators.mutate_arguments(node, context)
        if node is not getattr(parent, "func", None) and not isinstance(node, ast.Constant):
            yield from insert_operations(node, parent, context, is_size, max_rank)
