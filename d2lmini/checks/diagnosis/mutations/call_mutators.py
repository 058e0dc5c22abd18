"""Mutations of one call: which function it calls, and how its arguments are passed."""

import ast
import inspect
from collections.abc import Iterator

from d2lmini.checks.diagnosis.mutations.expression_mutators import iter_swapped_orders
from d2lmini.checks.diagnosis.mutations.models import Kind, Mutation, MutationContext, Rank
from d2lmini.checks.diagnosis.mutations.nodes import copy_node, make_method_call, make_name
from d2lmini.checks.diagnosis.syntax import get_function_name

# Functions that students confuse with one another.
FUNCTION_GROUPS = [
    "mean sum median", "mean nanmean", "nanmean nanmedian nansum", "min max", "argmin argmax",
    "min argmin", "max argmax", "minimum maximum", "max maximum", "min minimum", "std var",
    "any all", "vstack hstack column_stack", "concatenate column_stack", "array stack column_stack",
    "zeros ones", "zeros_like ones_like", "ceil floor round", "log log10 log2 log1p",
    "quantile percentile", "sqrt square", "square abs", "permutation shuffle", "append extend",
    "sort argsort", "dot multiply outer", "matmul multiply", "split array_split",
    "eig eigvalsh eigvals", "triu tril", "isnan isfinite", "float32 float64", "size ndim",
]  # fmt: skip
AXIS_FUNCTIONS = set(
    "mean sum median std var min max argmin argmax any all nanmean nanmedian quantile percentile "
    "delete concatenate stack insert append sort count_nonzero norm average cumsum".split()
)
BUILTINS_IN_NUMPY = {"sum", "max", "min", "any", "all", "abs"}
OPPOSITES = {"max": "min", "min": "max", "any": "all", "all": "any"}
AXIS_ADVICE = "Axis 0 runs down the rows, and axis 1 along each row."


def mutate_function(node: ast.expr) -> Iterator[Mutation]:
    """Yield the mutations that replace `node` by a similar function, or by NumPy's version."""
    if isinstance(node, ast.Attribute):
        groups = (group for group in map(str.split, FUNCTION_GROUPS) if node.attr in group)
        for other in (name for group in groups for name in group if name != node.attr):
            advice = f"`{node.attr}` stands where `{other}` is needed."
            yield Mutation(copy_node(node, attr=other), Rank.SWAP, advice, (node,))
        if isinstance(node.value, ast.Name) and node.value.id == "math":
            advice = "`{0}` is from the wrong library for these values. Use `np`."
            yield Mutation(make_name(f"np.{node.attr}"), Rank.SWAP, advice, (node,))
    elif isinstance(node, ast.Name) and node.id in BUILTINS_IN_NUMPY:
        if opposite := OPPOSITES.get(node.id):
            advice = f"`{node.id}` stands where `{opposite}` is needed."
            yield Mutation(make_name(opposite), Rank.SWAP, advice, (node,))
        advice = f"Python's own `{node.id}` takes an array row by row. Use `np.{node.id}`."
        yield Mutation(make_name(f"np.{node.id}"), Rank.SWAP, advice, (node,))


def mutate_arguments(node: ast.Call, context: MutationContext) -> Iterator[Mutation]:
    def mutate(new: ast.expr, advice: str, rank: Rank = Rank.SWAP) -> Mutation:
        return Mutation(new, rank, advice, (node, node.func))

    args, function = node.args, get_function_name(node)
    for order in iter_swapped_orders(args):
        yield mutate(copy_node(node, args=order), "The arguments of `{0}` are in the wrong order.")
    for start in range(len(args) - 1):
        new = copy_node(node, args=[*args[:start], ast.Tuple(args[start:], ast.Load())])
        yield mutate(new, "`{1}` takes those values as one argument: put brackets round them.")
    if len(args) == 1 and isinstance(args[0], ast.Tuple | ast.List):
        new = copy_node(node, args=args[0].elts)
        yield mutate(new, "`{1}` takes its arguments one by one, not in a list or tuple.")
    if not args and not node.keywords and not context.kinds[node.func] & Kind.FUNCTION:
        yield mutate(node.func, "`{1}` is not to be called here: leave out the `()`.")
    parameters = _get_parameter_names(node.func, context)
    if 1 < len(args) <= len(parameters):
        actual = parameters[len(args) - 1]
        for intended in parameters[len(args) : len(args) + 4]:
            keywords = [*node.keywords, ast.keyword(intended, args[-1])]
            advice = f"`{{1}}` takes that value for `{actual}`. Pass it by name, as `{intended}=`."
            yield mutate(copy_node(node, args=args[:-1], keywords=keywords), advice)
    for keyword in node.keywords:
        new = copy_node(node, keywords=[each for each in node.keywords if each is not keyword])
        yield mutate(new, f"In `{{0}}`, `{keyword.arg}=` does not belong.", Rank.REMOVE)
    if function in ("std", "var") and not any(each.arg == "ddof" for each in node.keywords):
        new = copy_node(node, keywords=[*node.keywords, ast.keyword("ddof", ast.Constant(1))])
        yield mutate(new, "`{0}` divides by n, and n - 1 is needed: `ddof=1`.", Rank.INSERT)
    if function == "len" and args and context.kinds[args[0]] & Kind.MATRIX:
        columns = ast.Subscript(
            ast.Attribute(args[0], "shape", ast.Load()), ast.Constant(1), ast.Load()
        )
        yield mutate(columns, "`{0}` counts the rows, and the number of columns is needed.")
    if function in AXIS_FUNCTIONS:
        yield from (mutate(new, advice) for new, advice in _mutate_axis(node))
    if args and isinstance(inner := args[-1], ast.BinOp) and function != "len":
        advice = "`{0}` is worked out in the wrong order. Look at where its bracket closes."
        new = copy_node(node, args=[*args[:-1], inner.left])
        yield mutate(ast.BinOp(new, inner.op, inner.right), advice)
    if len(args) == 1 and isinstance(inner := args[0], ast.Call) and len(inner.args) == 1:
        new = copy_node(inner, args=[copy_node(node, args=inner.args)])
        yield mutate(new, "In `{0}`, the two functions are applied in the wrong order.")
    is_numpy = ast.unparse(node.func).partition(".")[0] == "np"
    receiver = [node.func.value] if isinstance(node.func, ast.Attribute) and not is_numpy else []
    for operand in [*args[:1], *receiver] if function not in ("len", "range") else []:
        yield mutate(operand, f"In `{{0}}`, `{function}` does not belong.", Rank.REMOVE)
    if function in ("abs", "absolute") and args:
        square = ast.BinOp(args[0], ast.Pow(), ast.Constant(2))
        yield mutate(square, "`{0}` is an absolute value, and a square is needed.")


def _get_parameter_names(function: ast.expr, context: MutationContext) -> list[str]:
    """Return the parameters of `function` if it is a dotted name, such as `np.linalg.norm`."""
    root, *attributes = ast.unparse(function).split(".")
    value = context.namespace.get(root) if root not in context.variables else None
    for attribute in attributes:
        value = getattr(value, attribute, None) if inspect.ismodule(value) else None
    try:
        return list(inspect.signature(value).parameters) if callable(value) else []
    except (ValueError, TypeError):  # some functions that are written in C have no signature
        return []


def _mutate_axis(node: ast.Call) -> Iterator[tuple[ast.Call, str]]:
    others = [keyword for keyword in node.keywords if keyword.arg != "axis"]
    error = "works along the wrong axis" if len(others) < len(node.keywords) else "lacks an `axis`"
    last_argument = node.args[-1] if node.args else None
    for axis in (0, 1):
        keywords = [*others, ast.keyword("axis", ast.Constant(axis))]
        yield copy_node(node, keywords=keywords), f"`{{0}}` {error}. {AXIS_ADVICE}"
        if len(others) == len(node.keywords) and not isinstance(last_argument, ast.Constant):
            column = make_method_call(copy_node(node, keywords=keywords), "reshape", -1, 1)
            yield column, f"`{{0}}` {error}, and its result must be a column. {AXIS_ADVICE}"
        if isinstance(last_argument, ast.Constant) and last_argument.value == 1 - axis:
            args = [*node.args[:-1], ast.Constant(axis)]
            yield copy_node(node, args=args), f"`{{0}}` works along the wrong axis. {AXIS_ADVICE}"
