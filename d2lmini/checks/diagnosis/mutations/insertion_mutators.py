"""Mutations that add what an expression lacks: a call, a transpose, a square, a factor."""

import ast
from collections.abc import Iterator

from d2lmini.checks.diagnosis.mutations.models import Kind, Mutation, MutationContext, Rank
from d2lmini.checks.diagnosis.mutations.nodes import make_call, make_method_call, make_name
from d2lmini.checks.diagnosis.syntax import get_function_name

OPERATION_NAMES = {
    ast.Mult: "a product with",
    ast.Div: "a division by",
    ast.Add: "a sum with",
    ast.Sub: "a subtraction of",
}

type Insertion = tuple[ast.expr, str, Rank]  # the new node, the advice and the rank


def insert_operations(
    node: ast.expr, parent: ast.AST, context: MutationContext, is_size: bool, max_rank: Rank
) -> Iterator[Mutation]:
    """Yield the mutations that wrap `node`. If `is_size`, it grows by at most 1, to save memory."""
    kind = context.kinds[node]
    insertions = list(_iter_conversions(node, parent, kind))
    is_index = isinstance(parent, ast.Slice) or node is getattr(parent, "slice", None)
    is_owner = isinstance(parent, ast.Attribute | ast.Subscript)
    if kind & Kind.ARRAY and not is_index:
        insertions += _iter_array_operations(node, parent, kind)
    is_value = not (is_size or is_index or isinstance(parent, ast.Subscript))
    if kind & Kind.REAL and is_value and max_rank >= Rank.INSERT:
        insertions += _iter_functions(node)
        if not is_owner:  # `e.sum() / n`, and not `(e / n).sum()`
            insertions += _iter_operands(node, parent, context)
    return (Mutation(new, rank, advice, (node, parent)) for new, advice, rank in insertions)


def _apply_operator(node: ast.expr, operator: ast.operator, other: ast.expr | float) -> ast.expr:
    return ast.BinOp(node, operator, other if isinstance(other, ast.expr) else ast.Constant(other))


def _iter_conversions(node: ast.expr, parent: ast.AST, kind: Kind) -> Iterator[Insertion]:
    if kind & Kind.FUNCTION:
        yield ast.Call(node, [], []), "`{0}` is never called: it lacks its `()`.", Rank.SWAP
    # In a sum, the whole is reported. A fraction may lack a 1 too, as in `1 + alpha`.
    is_term = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add | ast.Sub)
    if kind & Kind.SCALAR and not is_term:
        rank = Rank.REMOVE if kind == Kind.INTEGER else Rank.UNLIKELY
        subject = "In `{1}`, `{0}`" if isinstance(parent, ast.BinOp | ast.Call) else "`{0}`"
        advice = f"{subject} is too small by 1."
        if isinstance(parent, ast.Call) and parent.args[-1:] == [node]:
            is_end = get_function_name(parent) in ("range", "arange") and len(parent.args) < 3
            advice += " A range stops before its end, so the last index is left out." * is_end
        yield _apply_operator(node, ast.Add(), 1), advice, rank
        yield _apply_operator(node, ast.Sub(), 1), f"{subject} is too large by 1.", rank
    if kind & Kind.FLOAT and isinstance(parent, ast.Slice | ast.Subscript | ast.Call):
        yield make_call("int", node), "`{0}` must be a whole number, of type `int`.", Rank.INSERT
    if kind == Kind.BOOLEAN and not isinstance(node, ast.UnaryOp | ast.Compare):
        advice = "The condition `{0}` is inverted: it is true just where it should be false."
        yield ast.UnaryOp(ast.Not(), node), advice, Rank.SWAP
    if kind == Kind.INTEGER | Kind.OTHER and node is getattr(parent, "test", None):
        advice = "As a condition, `{0}` is false for 0 as well as for None. Test `{0} is not None`."
        yield ast.Compare(node, [ast.IsNot()], [ast.Constant(None)]), advice, Rank.SWAP
    if kind == Kind.MASK and not isinstance(node, ast.UnaryOp | ast.Compare):
        advice = "The mask `{0}` is inverted: it is true just where it should be false."
        yield ast.UnaryOp(ast.Invert(), node), advice, Rank.SWAP
    is_shared = isinstance(node, ast.Name | ast.Subscript) and isinstance(
        parent, ast.Assign | ast.Call | ast.List
    )
    if kind & (Kind.ARRAY | Kind.SEQUENCE) and is_shared:
        advice = "`{0}` is the same array, not a copy, so changing one changes both."
        yield make_method_call(node, "copy"), advice, Rank.SWAP  # before any sum, which also copies
    if isinstance(parent, ast.For) and isinstance(node, ast.Call):
        advice = "The loop over `{0}` runs in the wrong direction."
        yield make_call("reversed", node), advice, Rank.SWAP
    if kind & Kind.SEQUENCE and isinstance(parent, ast.Return | ast.BinOp):
        advice = "`{0}` is a list, and an array is needed here."
        yield make_call("np.array", node), advice, Rank.INSERT


def _iter_array_operations(node: ast.expr, parent: ast.AST, kind: Kind) -> Iterator[Insertion]:
    if getattr(parent, "attr", "") in ("shape", "size", "reshape", "ravel", "flatten"):
        return
    if getattr(getattr(parent, "func", None), "id", "") == "len":
        return
    for shape, description in [((-1, 1), "a column"), ((-1,), "flat")]:
        advice = f"`{{0}}` has the wrong shape here. It must be {description}."
        yield make_method_call(node, "reshape", *shape), advice, Rank.REMOVE
    if kind & Kind.MATRIX:
        advice = "`{0}` lies the wrong way round here: a transpose is missing."
        yield ast.Attribute(node, "T", ast.Load()), advice, Rank.REMOVE
    if kind & Kind.SINGLETON:
        advice = "`{0}` is an array with one entry. `.item()` takes the number out."
        yield make_method_call(node, "item"), advice, Rank.REMOVE
    for function in ("sum", "mean"):
        advice = f"`{{0}}` holds many numbers, and their {function} is missing."
        yield make_method_call(node, function), advice, Rank.INSERT
    if isinstance(node, ast.Name):
        mean = make_call("np.mean", node, axis=0)
        advice = "`{0}` is not centred here: its mean is never subtracted."
        yield _apply_operator(node, ast.Sub(), mean), advice, Rank.INSERT
    if isinstance(parent, ast.Assign | ast.Subscript):
        advice = "`{0}` is not sorted, and the next steps need it in order."
        yield make_call("np.sort", node, axis=0), advice, Rank.INSERT


def _iter_functions(node: ast.expr) -> Iterator[Insertion]:
    advice = "`{0}` can be negative, and its size is what counts. An absolute value is missing."
    yield make_call("abs", node), advice, Rank.INSERT
    yield _apply_operator(node, ast.Pow(), 2), "`{0}` is never squared.", Rank.INSERT
    complement = ast.BinOp(ast.Constant(1), ast.Sub(), node)
    yield complement, "`{0}` is never subtracted from 1.", Rank.INSERT
    advice = "A square root of `{0}` is missing."
    yield _apply_operator(node, ast.Pow(), 0.5), advice, Rank.INSERT


def _iter_operands(
    node: ast.expr, parent: ast.AST, context: MutationContext
) -> Iterator[Insertion]:
    """Yield `node` with another factor or term. Of a product or a sum, only the whole gets one."""
    outer = type(parent.op) if isinstance(parent, ast.BinOp) else None
    takes_factor = outer not in (ast.Mult, ast.Div, ast.MatMult)
    takes_term = outer not in (ast.Add, ast.Sub)
    if takes_factor:
        yield ast.UnaryOp(ast.USub(), node), "The sign of `{0}` is wrong.", Rank.INSERT
        advice = "A factor of 2 is missing at `{0}`."
        yield _apply_operator(node, ast.Mult(), 2), advice, Rank.INSERT
        advice = "`{0}` is twice what it should be: a ½ is missing."
        yield _apply_operator(node, ast.Div(), 2), advice, Rank.INSERT
    for name, kind in context.variables.items():
        if name in context.arguments and kind & (Kind.ARRAY | Kind.SEQUENCE) and takes_factor:
            row_count = make_call("len", make_name(name))
            advice = f"`{{0}}` is never divided by the number of rows of `{name}`."
            if getattr(node, "id", "") in context.arguments:  # a division may only compensate
                advice = (
                    f"`{{0}}` counts too much, by a factor of the number of rows of `{name}`. "
                    "Either a sum adds it that many times, or a division is missing."
                )
            yield _apply_operator(node, ast.Div(), row_count), advice, Rank.INSERT
            advice = f"At `{{0}}`, a factor is missing: the number of rows of `{name}`."
            yield _apply_operator(node, ast.Mult(), row_count), advice, Rank.INSERT
        if kind & Kind.NUMERIC and name != getattr(node, "id", ""):
            rank = Rank.INSERT if name in context.unread_names else Rank.UNLIKELY
            for operator, operation in OPERATION_NAMES.items():
                if takes_factor if operator in (ast.Mult, ast.Div) else takes_term:
                    advice = f"At `{{0}}`, {operation} `{name}` is missing."
                    yield _apply_operator(node, operator(), make_name(name)), advice, rank
