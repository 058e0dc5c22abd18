"""Mutations of one expression: its operator, its brackets, a name, a number, an index."""

import ast
import math
from collections.abc import Iterator

from d2lmini.checks.diagnosis.mutations.models import Kind, Mutation, MutationContext, Rank
from d2lmini.checks.diagnosis.mutations.nodes import copy_node, make_call, make_name

OPERATOR_SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@", ast.Pow: "**",
    ast.FloorDiv: "//", ast.Mod: "%", ast.BitXor: "^", ast.BitAnd: "&", ast.BitOr: "|",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.In: "in", ast.NotIn: "not in", ast.Is: "is", ast.And: "and", ast.Or: "or",
}  # fmt: skip
OPERATOR_TYPES = {symbol: node_type for node_type, symbol in OPERATOR_SYMBOLS.items()}
OPERATOR_REPLACEMENTS = {
    "+": "-,*", "-": "+", "*": "@,/,+,**", "/": "*,//", "@": "*", "**": "*", "//": "/,%", "%": "//",
    "^": "**", "&": "|", "|": "&", "<": "<=,>,>=,==", "<=": "<,>=,>", ">": ">=,<,<=",
    ">=": ">,<=,<,==", "==": "!=,<=,>=", "!=": "==", "is": "==", "and": "or", "or": "and",
    "in": "not in", "not in": "in",
}  # fmt: skip
INVERSES = [{"==", "!="}, {"in", "not in"}, {"<", ">="}, {">", "<="}]
REPLACEMENT_ADVICE = {
    ("*", "@"): "`*` multiplies entry by entry, and a matrix product is needed.",
    ("@", "*"): "`@` is a matrix product, and a product entry by entry is needed.",
    ("+", "-"): "the sign is wrong: this adds what should be subtracted.",
    ("-", "+"): "the sign is wrong: this subtracts what should be added.",
    ("*", "/"): "this multiplies where it should divide.",
    ("/", "*"): "this divides where it should multiply.",
    ("*", "**"): "`*` multiplies. A power is `**`.",
    ("^", "**"): "`^` is not a power in Python. Write `**`.",
    ("//", "/"): "`//` cuts off the fraction. Use `/`.",
    ("/", "//"): "`/` gives a fraction, and a whole number is needed.",
}


def iter_operator_replacements(
    operator: ast.AST, operands: list[ast.expr], context: MutationContext
) -> Iterator[tuple[ast.AST, str]]:
    """Yield each operator that `operator` may have been typed in place of, with the advice."""
    old = OPERATOR_SYMBOLS.get(type(operator), "")
    kinds = [context.kinds[operand] for operand in operands]
    has_one = any(getattr(operand, "value", None) == 1 for operand in operands)
    for new in filter(None, OPERATOR_REPLACEMENTS.get(old, "").split(",")):
        if new in ("*", "**") and has_one:
            continue  # that removes the operand, which a simpler edit says
        if new == "@" and not all(kind & Kind.ARRAY for kind in kinds if kind):
            continue
        advice = REPLACEMENT_ADVICE.get((old, new), f"`{old}` stands where `{new}` is needed.")
        if {old, new} in INVERSES:
            advice = f"the condition is inverted: {advice}"
        elif {old, new} in ({"<", "<="}, {">", ">="}):
            advice += " They differ when the two sides are equal."
        yield OPERATOR_TYPES[new](), f"In `{{0}}`, {advice}"


def mutate_expression(
    node: ast.expr, parent: ast.AST, context: MutationContext
) -> Iterator[Mutation]:
    """Yield the mutations that replace `node` by a similar expression."""

    def mutate(new: ast.expr, advice: str, *quoted: ast.AST, rank: Rank = Rank.SWAP) -> Mutation:
        return Mutation(new, rank, advice, (node, *quoted))

    match node:
        case ast.BinOp(count, ast.Add() | ast.Sub(), ast.Constant(1)):
            if context.kinds[count] == Kind.INTEGER:
                amount, symbol = ("many", "+") if isinstance(node.op, ast.Add) else ("few", "-")
                yield mutate(
                    count, f"`{{0}}` is one too {amount}: the `{symbol} 1` does not belong."
                )
    if isinstance(node, ast.BinOp | ast.BoolOp):
        operands = node.values if isinstance(node, ast.BoolOp) else [node.left, node.right]
        for operator, advice in iter_operator_replacements(node.op, operands, context):
            # Leaving out a power is likelier than turning it into a factor.
            rank = Rank.INSERT if isinstance(node.op, ast.Pow) else Rank.SWAP
            yield Mutation(copy_node(node, op=operator), rank, advice, (node,), True)
            match node, operator:  # a product binds more tightly: `a + b * c` for `a + b + c`
                case ast.BinOp(ast.BinOp(a, ast.Add() | ast.Sub() as first, b), _, c), ast.Mult():
                    new: ast.expr = ast.BinOp(a, first, ast.BinOp(b, ast.Mult(), c))
                    if isinstance(node.op, ast.Add):
                        yield mutate(new, advice.replace("{0}", "{1}"), ast.BinOp(b, node.op, c))
    match node:
        case ast.BinOp(left, op, right):
            if not isinstance(op, ast.Add | ast.Mult):
                advice = "In `{0}`, the two sides are the wrong way round."
                yield mutate(ast.BinOp(right, op, left), advice)
            for new in _iter_regroupings(node):
                advice = "`{0}` is worked out in the wrong order. Look at its brackets."
                yield mutate(new, advice, rank=Rank.ARRANGE)
            symbol = OPERATOR_SYMBOLS.get(type(op), "")
            for new in _move_operator_into_call(node):
                advice = f"In `{{0}}`, the `{symbol}` comes after the call, and belongs before it."
                yield mutate(new, advice)
            # A base or a numerator is never the part that is too much.
            is_symmetric = isinstance(op, ast.Add | ast.Sub | ast.Mult | ast.MatMult)
            for kept, removed in [(left, right), (right, left)][: 1 + is_symmetric]:
                advice = f"In `{{0}}`, the `{symbol}` with `{{1}}` does not belong."
                yield mutate(kept, advice, removed, rank=Rank.REMOVE)
            if isinstance(op, ast.Div) and context.kinds[right] & Kind.MATRIX:
                advice = "`{0}` divides entry by entry. That does not undo a product with `{1}`"
                is_inverse = isinstance(left, ast.Constant)
                new = (
                    make_call("np.linalg.inv", right)
                    if is_inverse
                    else make_call("np.linalg.solve", right, left)
                )
                yield mutate(new, f"{advice}: solve the linear system.", right)
            if isinstance(op, ast.Pow) and context.kinds[left] & Kind.MATRIX:
                advice = "`{0}` works entry by entry, and is not the inverse of the matrix."
                if ast.unparse(right) == "-1":
                    yield mutate(make_call("np.linalg.inv", left), advice)
        case ast.Compare(ops=ops):
            for position, comparison in enumerate(ops):
                for operator, advice in iter_operator_replacements(comparison, [], context):
                    new = copy_node(node, ops=[*ops[:position], operator, *ops[position + 1 :]])
                    yield Mutation(new, Rank.SWAP, advice, (node,), True)
            yield from _mutate_bound(node)
            bound = node.comparators[-1]
            if context.kinds[bound] == Kind.FLOAT and isinstance(ops[-1], ast.Lt | ast.LtE):
                comparators = [*node.comparators[:-1], ast.UnaryOp(ast.USub(), bound)]
                advice = "In `{0}`, the lower limit `{1}` lacks its minus sign."
                yield mutate(copy_node(node, comparators=comparators), advice, bound)
        case ast.UnaryOp(op, operand):
            noun = "sign" if isinstance(op, ast.USub) else "negation"
            advice = f"The {noun} in `{{0}}` does not belong."
            yield mutate(operand, advice, rank=Rank.REMOVE if noun == "sign" else Rank.SWAP)
        case ast.IfExp(test, body, orelse):
            yield mutate(ast.IfExp(test, orelse, body), "In `{0}`, the two cases are swapped.")
        case ast.List([]):
            for name in (x for x in context.arguments if context.variables[x] & Kind.REAL):
                advice = f"The list starts empty, and should start with `{name}`."
                yield mutate(ast.List([make_name(name)], ast.Load()), advice, rank=Rank.REMOVE)
        case ast.Tuple([item]) | ast.List([item]):
            yield mutate(item, "`{0}` has a pair of brackets too many.", rank=Rank.REMOVE)
        case ast.Tuple(items) | ast.List(items):
            advice = "The items of `{0}` are in the wrong order."
            for order in iter_swapped_orders(items):
                yield mutate(copy_node(node, elts=order), advice)
        case ast.Subscript(value, ast.Slice(None, None, ast.UnaryOp())):
            yield mutate(value, "`{0}` reverses `{1}`, and should not.", value, rank=Rank.REMOVE)
        case ast.Subscript(value, index):
            if isinstance(index, ast.Constant) and isinstance(index.value, int):
                for other_index in sorted({0, 1, -1} - {index.value}):
                    hint = "They count from 0." if other_index >= 0 else "The last is needed."
                    advice = f"`{{0}}` takes the wrong entry of `{{1}}`. {hint}"
                    yield mutate(copy_node(node, slice=ast.Constant(other_index)), advice, value)
            advice = "`{0}` takes a part of `{1}`, and all of it is needed."
            yield mutate(value, advice, value, rank=Rank.REMOVE)
            advice = "`{0}` mixes up rows and columns. The first index picks rows."
            if context.kinds[value] & Kind.MATRIX and not isinstance(index, ast.Tuple):
                yield mutate(
                    copy_node(node, slice=ast.Tuple([ast.Slice(), index], ast.Load())), advice
                )
            if isinstance(value, ast.Subscript):
                yield mutate(
                    copy_node(node, value=copy_node(value, slice=index), slice=value.slice), advice
                )
        case ast.Slice(ast.expr() as start, ast.expr() as length, step):
            yield mutate(
                ast.Slice(start, ast.BinOp(start, ast.Add(), length), step),
                "A slice takes its start and its end. In `{0}`, the second is a length, "
                "not an end.",
                rank=Rank.ARRANGE,
            )
        case ast.Slice(lower, upper, step) if lower or upper:
            advice = "The slice `{0}` takes the wrong end."
            yield mutate(ast.Slice(upper, lower, step), advice, rank=Rank.ARRANGE)
        case ast.Attribute(value, "T"):
            yield mutate(value, "`{0}` is transposed, and should not be.", rank=Rank.REMOVE)
        case ast.Attribute(value, "size"):
            advice = "`{0}` counts all the entries, and the number of rows is needed."
            yield mutate(make_call("len", value), advice)
        case ast.Name(old) if old in context.variables or old in context.global_names:
            old_kind = context.kinds[node] or context.variables.get(old, Kind(0))
            # `a - a` and `a / a` would remove an operand, which a simpler edit says.
            cancels = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Sub | ast.Div)
            siblings = {getattr(x, "id", "") for x in ast.iter_child_nodes(parent) if cancels}
            for name, kind in context.variables.items():
                if name != old and name not in siblings and _are_compatible(old_kind, kind, parent):
                    # If `old` is made from `name`, the step between them is the likelier mistake.
                    rank = Rank.INSERT if context.sources.get(old) == {name} else Rank.SWAP
                    advice = f"In `{{1}}`, `{old}` stands where `{name}` is needed."
                    yield mutate(make_name(name), advice, parent, rank=rank)
        case ast.Constant(bool(value)):
            yield mutate(
                ast.Constant(not value), f"In `{{1}}`, `{value}` should be `{not value}`.", parent
            )
        case ast.Constant(int(value) | float(value)):
            for new, advice in _mutate_number(value, parent, context):
                yield mutate(new, advice, parent, rank=Rank.REMOVE)


def _are_compatible(old: Kind, new: Kind, parent: ast.AST) -> bool:
    """Return whether a variable of the kind `new` can replace one of the kind `old` in `parent`."""
    if not (old and new) or old & new:
        return True
    is_arithmetic = isinstance(parent, ast.BinOp | ast.Compare | ast.Assign | ast.Return)
    return is_arithmetic and bool(old & Kind.NUMERIC and new & Kind.NUMERIC)


def _mutate_bound(node: ast.Compare) -> Iterator[Mutation]:
    """Yield an equality for a one-sided test of a count, such as `n != 1` for `n >= 2`."""
    match node:
        case ast.Compare(count, [op], [ast.Constant(int(bound))]):
            largest = bound - isinstance(op, ast.GtE | ast.Lt)  # of the counts below the bound
            if isinstance(op, ast.Gt | ast.GtE | ast.Lt | ast.LtE) and largest > 0:
                operator = ast.NotEq() if isinstance(op, ast.Gt | ast.GtE) else ast.Eq()
                new = ast.Compare(count, [operator], [ast.Constant(largest)])
                advice = f"`{{0}}` treats {largest - 1} like {largest}. The test needed is `{{1}}`."
                yield Mutation(new, Rank.SWAP, advice, (node, new))


def _mutate_number(
    value: float, parent: ast.AST, context: MutationContext
) -> Iterator[tuple[ast.expr, str]]:
    for name in context.arguments:
        advice = f"`{value}` is a fixed number, but it must follow from `{name}`."
        if context.variables[name] & Kind.SCALAR:
            yield make_name(name), advice
        elif context.variables[name] & (Kind.ARRAY | Kind.SEQUENCE) and value > 1:
            yield make_call("len", make_name(name)), advice
    numbers = [value + 1, value - 1, 0, 1, 2, value * 2, value / 2]
    numbers += [value * 10, value / 10] if isinstance(value, float) else []
    for number in (number for number in dict.fromkeys(numbers) if value != number >= 0):
        advice = f"In `{{1}}`, the `{value}` is too {'small' if number > value else 'large'}."
        if isinstance(parent, ast.Call):
            advice = f"In `{{1}}`, the `{value}` should be `{number:g}`."
            if (value, number) == (1, 0) and ast.unparse(parent).startswith("range(1,"):
                advice = "`{1}` starts at 1, and so skips the first item. Indices count from 0."
        elif isinstance(parent, ast.Tuple | ast.Slice):  # which reads badly without its brackets
            advice = advice.replace("In `{1}`, the", "The number")
        elif isinstance(parent, ast.Assign):
            advice = (
                f"`{ast.unparse(parent.targets[0])}` should start at {number:g}, not at {value}."
            )
        yield ast.Constant(number), advice
    if isinstance(parent, ast.Assign | ast.Tuple):
        for bound, extreme in [(math.inf, "smallest"), (-math.inf, "largest")]:
            side = "above" if bound > 0 else "below"
            advice = f"A search for the {extreme} value must start {side} every candidate."
            yield ast.Constant(bound), f"{advice} Use `{'-' * (bound < 0)}np.inf`, not {value}."


def iter_swapped_orders(items: list[ast.expr]) -> Iterator[list[ast.expr]]:
    for i in range(len(items) - 1):
        yield [*items[:i], items[i + 1], items[i], *items[i + 2 :]]
    if len(items) > 2:
        yield [items[-1], *items[1:-1], items[0]]


def _iter_regroupings(node: ast.BinOp) -> Iterator[ast.expr]:
    """Yield `node` with other brackets, such as `(a - b) / c` for `a - b / c`."""
    if isinstance(right := node.right, ast.BinOp):
        yield ast.BinOp(ast.BinOp(node.left, node.op, right.left), right.op, right.right)
    if isinstance(left := node.left, ast.BinOp):
        yield ast.BinOp(left.left, left.op, ast.BinOp(left.right, node.op, node.right))
    if isinstance(left, ast.BinOp) and isinstance(right, ast.BinOp):  # a + (1 - b) * c
        middle = ast.BinOp(left.right, node.op, right.left)
        yield ast.BinOp(left.left, left.op, ast.BinOp(middle, right.op, right.right))
    if isinstance(left, ast.UnaryOp):  # ~a | b as ~(a | b)
        yield ast.UnaryOp(left.op, ast.BinOp(left.operand, node.op, node.right))


def _move_operator_into_call(node: ast.BinOp) -> Iterator[ast.expr]:
    """Yield `node` with its operator inside the call: `mean(e ** 2)` for `mean(e) ** 2`."""
    match node:
        case ast.BinOp(ast.Constant(), ast.Mult(), ast.Call(args=[argument]) as called):
            yield copy_node(called, args=[ast.BinOp(node.left, node.op, argument)])
    call = node.left
    if not isinstance(call, ast.Call) or ast.unparse(call).startswith("len("):
        return  # `len(a * b)` would ignore `b`, whatever it is
    if len(call.args) == 1:
        yield copy_node(call, args=[ast.BinOp(call.args[0], node.op, node.right)])
    elif isinstance(call.func, ast.Attribute):
        receiver = ast.BinOp(call.func.value, node.op, node.right)
        yield copy_node(call, func=copy_node(call.func, value=receiver))
