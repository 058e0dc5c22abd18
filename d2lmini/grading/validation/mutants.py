"""Generate wrong answers from a solution cell, by one small change each."""

import ast
import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from d2lmini.checks.solutions import NO_MUTATE_PRAGMA
from d2lmini.checks.static_analysis import list_nodes, parse_or_empty
from d2lmini.course.cells import find_region_lines

OPERATOR_MUTATIONS: dict[type[ast.AST], type[ast.AST]] = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult,
    ast.MatMult: ast.Mult, ast.Pow: ast.Mult, ast.FloorDiv: ast.Mult, ast.Mod: ast.FloorDiv,
    ast.USub: ast.UAdd, ast.Invert: ast.UAdd, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd,
    ast.And: ast.Or, ast.Or: ast.And, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq,
    ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt,
    ast.In: ast.NotIn, ast.NotIn: ast.In,
}  # fmt: skip
BOUNDARY_MUTATIONS: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt,
}  # fmt: skip
BUILTIN_PAIRS = {"min": "max", "any": "all"}
ATTRIBUTE_PAIRS = BUILTIN_PAIRS | {
    "mean": "sum", "reduce_mean": "reduce_sum", "nanmean": "nansum", "argmin": "argmax",
    "std": "var", "minimum": "maximum",
}  # fmt: skip
BUILTIN_MUTATIONS = BUILTIN_PAIRS | {new: old for old, new in BUILTIN_PAIRS.items()}
ATTRIBUTE_MUTATIONS = ATTRIBUTE_PAIRS | {new: old for old, new in ATTRIBUTE_PAIRS.items()}
ATTRIBUTE_MUTATIONS["median"] = "mean"


@dataclass(frozen=True)
class Mutant:
    source: str  # the whole cell
    line_number: int
    original: str  # the expression or statement that was changed
    replacement: str
    is_boundary: bool  # it differs only where two compared values are equal


def iter_mutants(source: str) -> Iterator[Mutant]:
    """Yield each version of the answer cell `source` with one change in its solution."""
    lines = source.split("\n")
    line_numbers = find_region_lines(source, "SOLUTION") or range(1, len(lines) + 1)
    mutable_lines = {number for number in line_numbers if NO_MUTATE_PRAGMA not in lines[number - 1]}
    tree = parse_or_empty(source)
    roots = (root for node in list_nodes(tree) for root in _list_free_choices(node))
    exempt_nodes = {node for root in roots for node in list_nodes(root)}
    for index, original in enumerate(list_nodes(tree)):
        line_number = getattr(original, "lineno", 0)
        if line_number in mutable_lines and original not in exempt_nodes:
            for mutate, is_boundary in (_mutate_node, False), (_mutate_boundary, True):
                if mutate(replacement := copy.deepcopy(original)):
                    mutated_tree = copy.deepcopy(tree)
                    mutate(list_nodes(mutated_tree)[index])
                    change = ast.unparse(original), ast.unparse(replacement)
                    yield Mutant(ast.unparse(mutated_tree), line_number, *change, is_boundary)


def _list_free_choices(node: ast.AST) -> Sequence[ast.AST]:
    """Return the parts of `node` that decide only what is printed, or a curve's point count."""
    match node:
        case ast.Call(func=ast.Name(id="print")) | ast.keyword(arg="verbose"):
            return [node]
        case ast.Call(func=ast.Attribute(attr="linspace" | "logspace" | "geomspace")):
            return [*node.args[2:3], *(each for each in node.keywords if each.arg == "num")]
    return []


def _mutate_boundary(node: ast.AST) -> bool:
    """Make the comparison `node` strict, or not strict. Return whether it is one."""
    if isinstance(node, ast.Compare) and (operator := BOUNDARY_MUTATIONS.get(type(node.ops[0]))):
        node.ops[0] = operator()
        return True
    return False


def _mutate_node(node: ast.AST) -> bool:
    """Change `node` in place. Return whether a mutation applies to it."""
    match node:
        case ast.BinOp() | ast.AugAssign() | ast.UnaryOp() | ast.BoolOp() if (
            type(node.op) in OPERATOR_MUTATIONS
        ):
            node.op = OPERATOR_MUTATIONS[type(node.op)]()  # type: ignore[assignment]
        case ast.Compare() if type(node.ops[0]) in OPERATOR_MUTATIONS:
            node.ops[0] = OPERATOR_MUTATIONS[type(node.ops[0])]()  # type: ignore[call-overload]
        case ast.Constant(value=bool(value)):
            node.value = not value
        case ast.Constant(value=int(number) | float(number)):
            node.value = number + 1
        case ast.Attribute() if node.attr in ATTRIBUTE_MUTATIONS:
            node.attr = ATTRIBUTE_MUTATIONS[node.attr]
        case ast.Call(func=ast.Name() as function) if function.id in BUILTIN_MUTATIONS:
            function.id = BUILTIN_MUTATIONS[function.id]
        case ast.Return(value=ast.expr() as result) if ast.unparse(result) != "None":
            node.value = ast.Constant(None)
        case _:
            return False
    return True
