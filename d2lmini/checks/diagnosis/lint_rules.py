"""Find mistakes in a failing answer's source, without running it."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from d2lmini.checks import static_analysis
from d2lmini.checks.diagnosis import loop_rules, syntax
from d2lmini.checks.diagnosis.syntax import Finding, find_nodes, make_finding
from d2lmini.checks.formatting import join_with_and
from d2lmini.checks.spec import Check
from d2lmini.checks.static_analysis import Definition, find_read_names

# These return a new value and change nothing, in every library that the lessons use.
PURE_FUNCTIONS = set(
    "abs astype batch cast clone concatenate copy delete detach dropna "
    "flatten hstack jit mean ravel reshape round sorted sqrt squeeze sum transpose vstack".split()
)
DISCARDED_VALUE = "`{0}` makes a new value, which is then thrown away. Assign it to a name."
NAN_COMPARISON = "`{0}` cannot find a NaN, which equals nothing, not even itself. Use `isnan`."
BARE_OPERAND = (
    "In `{0}`, nothing is compared with `{1}`. Each side of `or` needs its own comparison."
)


def iter_definite_findings(definition: Definition) -> Iterator[Finding]:
    """Yield the code in `definition` that cannot do what it was written to do."""
    is_generator = bool(find_nodes(definition, ast.Yield))
    for node in static_analysis.list_nodes(definition):
        match node:
            case ast.Return(ast.expr()) if is_generator and node in definition.body:
                yield node, "A generator hands nothing over with `return`."
            case ast.Expr(ast.Attribute() as method):
                yield make_finding("This names `{0}` but never calls it. Write `{0}()`.", method)
            case ast.Compare(_, [ast.Eq() | ast.NotEq()], [ast.Attribute(attr="nan")]):
                yield make_finding(NAN_COMPARISON, node)
            case ast.For() | ast.While():
                yield from loop_rules.iter_definite_loop_findings(node, definition)


def iter_probable_findings(definition: Definition) -> Iterator[Finding]:
    """Yield the code in `definition` that is seldom right, the likeliest mistake first."""
    for loop in syntax.find_loops(definition):
        yield from loop_rules.iter_probable_loop_findings(loop, definition)
    for node in static_analysis.list_nodes(definition):
        match node:
            case ast.FunctionDef() | ast.Lambda() if _is_inner_function(node, definition):
                yield from _iter_unused_parameters(node)
            case ast.Expr(ast.Compare(ops=[ast.Eq()])):
                yield make_finding("`{0}` compares, and assigns nothing. Write one `=`.", node)
            case ast.Expr(value) if _is_pure(value):
                yield make_finding(DISCARDED_VALUE, value)
            case ast.BoolOp(ast.Or(), [ast.Compare(), ast.Constant() | ast.List() | ast.Tuple()]):
                yield make_finding(BARE_OPERAND, node, node.values[1])
    for block in syntax.iter_blocks(definition):
        for first, second in pairwise(block):
            if isinstance(first, ast.Return) and isinstance(second, ast.If | ast.For | ast.Assign):
                advice = f"`{{0}}` ends the function, so line {second.lineno} never runs."
                yield make_finding(advice, first)


def _is_inner_function(node: ast.AST, definition: Definition) -> bool:
    is_method = isinstance(definition, ast.ClassDef) and node in definition.body
    return node is not definition and not is_method


def _iter_unused_parameters(function: ast.FunctionDef | ast.Lambda) -> Iterator[Finding]:
    names = (each.arg for each in function.args.args if not each.arg.startswith("_"))
    if unused := [name for name in names if name not in find_read_names(function)]:
        subject = f"`{getattr(function, 'name', 'lambda')}`"
        effect = "so its result is the same whatever is passed there"
        yield function, f"{subject} receives {_format_names(unused)} and never uses that, {effect}."


def iter_unused_results(definition: Definition) -> Iterator[Finding]:
    """Yield each variable that is computed by arithmetic and then never read."""
    read_names = find_read_names(definition)
    for node in find_nodes(definition, ast.Assign):
        match node.targets:
            case [ast.Name(name) as target] if name not in read_names and _is_pure(node.value):
                yield make_finding("`{0}` is computed here, but nothing uses it.", target)


def _is_pure(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name("np"), "append" | "sort" | "insert" | "clip")):
            return not any(keyword.arg == "out" for keyword in node.keywords)
        case ast.Call(ast.Attribute(ast.Subscript(ast.Attribute(attr="at")))):  # JAX's update
            return True
        case ast.Call():
            return syntax.get_function_name(node) in PURE_FUNCTIONS
    return isinstance(node, ast.BinOp | ast.Compare)


def describe_ignored_inputs(
    check: Check, definition: Definition, namespace: Mapping[str, Any]
) -> list[str]:
    """Return a sentence on the lesson's data that `definition` reads, and one on unread arguments.

    Each is "" if there is none.
    """
    names = static_analysis.find_free_names(definition).intersection(check.provided_names)
    variables = [x for x in sorted(names & namespace.keys()) if _is_data(x, namespace[x])]
    unused = static_analysis.find_unused_arguments(definition)
    ignored = [name for name in unused if name not in check.unused_arguments]
    predicate = "is a variable" if len(variables) == 1 else "are variables"
    origin = f"{predicate} from the lesson's cells, not among your arguments."
    reason = f"Your code never uses {_format_names(ignored)}, which the result depends on."
    return [f"{_format_names(variables)} {origin}" if variables else "", reason if ignored else ""]


def _is_data(name: str, value: Any) -> bool:
    """Return whether `value` is data. Answers may use functions, modules and CONSTANTS."""
    is_constant = name.isupper() and len(name) > 1
    return not (callable(value) or inspect.ismodule(value) or is_constant)


def _format_names(names: list[str]) -> str:
    return join_with_and([f"`{name}`" for name in names])
