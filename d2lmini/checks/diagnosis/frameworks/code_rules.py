"""Find the slips in calls and loops that, in a NumPy answer, an edit or a trace would find."""

import ast
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from d2lmini.checks.diagnosis.syntax import (
    Finding,
    find_calls,
    find_loops,
    find_nodes,
    iter_blocks,
    make_finding,
)
from d2lmini.checks.static_analysis import find_read_names

# The patterns match the whole of a statement, and of an expression, as `ast.unparse` gives it.
STATEMENT_ADVICE = {
    r"(\w+ = ){2,}(\[\]|\{\})|\w+ = \[\[\]\] \* \w+": (
        "`{0}` makes only one container, so what is added under one name or index is under all. "
        "Make a separate one for each."
    ),
    r"(?!self\.)\w+\.lr = .*": (
        "`{0}` only adds an attribute, which the optimiser never reads. Pass the learning rate "
        "when you make the optimiser."
    ),
    r"(tf\.(function|cast|reshape|transpose|expand_dims)|jax\.jit|\w+\.(reshape|sub|batch)"
    r"|(data\w*|ds|examples)\.shuffle|\S+\.at\[.*\]\.\w+)\(.*\)": (
        "`{0}` changes nothing. It returns a new object, which is then thrown away."
    ),
    r"\w+ = (np\.random\.shuffle|.*\.(initialize|attach_grad)|.*\(\)\.add)\(.*\)": (
        "In `{0}`, the call works in place and returns None. Make it a statement of its own."
    ),
}
EXPRESSION_ADVICE = {
    r"\w+ [=!]= '(?i:true|false)'": (
        "`{0}` compares with a string, which no boolean equals. Test the boolean itself."
    ),
    r"tf\.Variable\(\w+, tf\.float32\)": (
        "In `{0}`, the second argument is `trainable`, and not `dtype`."
    ),
    r"tf\.reshape\(\w+, [^(\[,]+, [^=]+\)": "In `{0}`, the shape must be one argument, a tuple.",
    r"\w+\.gradient\((\[.*\]|\S+variables), \w+\)": (
        "In `{0}`, the arguments are swapped. The tape takes the value first, then the variables."
    ),
    r"\w+\.gradient\(\w+, [\w.]+, [\w.]+\)": "In `{0}`, the variables must be in one list.",
    r"\w+\.apply(_gradients\(zip)?\(\S+(variables|weights), \w+\)+": (
        "In `{0}`, the order is swapped. The gradients come first, then the variables."
    ),
    r"j?np\.(array_)?split\(\w+, batch_size\)": (
        "`{0}` makes `batch_size` pieces, and not pieces of `batch_size` rows."
    ),
}
OVERRIDING_ELSE = (
    "`{0}` starts a new `if`, so its `else` also runs after `{1}`, and replaces what that branch "
    "assigned. Use `elif`."
)
NO_RETURN = "`{1}` ends at `{0}` with no `return`, so the code that uses its result gets None."
SWAPPED_ARGUMENTS = (
    "`{0}` passes `{1}` in the position of `{2}`. Check the order of the arguments, or name them."
)
RUNNING_TOTAL = (
    "`{0}` uses `{1}`, which is not reset in this loop, so it includes all the earlier iterations."
)
REPEATED_DIVISION = "`{0}` is inside the loop, so every iteration divides the earlier result again."
UNUSED_INDEX = "The loop never uses its index `{0}`, so every iteration works on the same item."
NESTED_LIST = "`{0}` adds a whole list as one item. `extend` adds its items."
OVERWRITTEN = "`{0}` replaces `{1}` in each iteration, so only the last iteration's value is kept."


def iter_certain_findings(definition: ast.AST, module: ast.Module) -> Iterator[Finding]:
    """Yield the code in `definition` that is wrong in any task. `module` is its whole cell."""
    statements = find_nodes(definition, ast.Assign, ast.Expr)
    expressions = find_nodes(definition, ast.Call, ast.Compare)
    for nodes, table in (statements, STATEMENT_ADVICE), (expressions, EXPRESSION_ADVICE):
        for node in nodes:
            code = ast.unparse(node)
            yield from (make_finding(table[x], node) for x in table if re.fullmatch(x, code))
    discarded = [statement.value for statement in find_nodes(module, ast.Expr)]
    for function in find_nodes(definition, ast.FunctionDef):
        calls = (x for x in find_calls(module, function.name) if isinstance(x.func, ast.Name))
        if not find_nodes(function, ast.Return, ast.Yield) and set(calls) - set(discarded):
            yield make_finding(NO_RETURN, function.body[-1], ast.Name(function.name))
    for pair in (pair for block in iter_blocks(definition) for pair in pairwise(block)):
        match pair:
            case (
                ast.If(ast.Compare(a, [ast.Eq()]), [ast.Assign([first])], []),
                ast.If(ast.Compare(b, [ast.Eq()]), _, [ast.Assign([second], value)]),
            ) if ast.dump(a) == ast.dump(b) and ast.dump(first) == ast.dump(second):
                if ast.unparse(first) not in find_read_names(value):
                    yield make_finding(OVERRIDING_ELSE, *reversed(pair))


def iter_suspect_findings(definition: ast.AST, namespace: Mapping[str, Any]) -> Iterator[Finding]:
    """Yield the code in `definition` that few tasks need, for an answer with no other cause."""
    for call in find_nodes(definition, ast.Call):
        parameters = _get_parameter_names(call.func, namespace)
        for argument, parameter in zip(call.args, parameters, strict=False):
            if isinstance(argument, ast.Name) and argument.id in {*parameters} - {parameter}:
                if len(argument.id) > 2:  # names such as `x` and `y` are shared by chance
                    yield make_finding(SWAPPED_ARGUMENTS, call, argument, ast.Name(parameter))
    for loop in find_loops(definition):
        names = find_nodes(definition, ast.Name)
        later_names = {each.id for each in names if each.lineno > (loop.end_lineno or 0)}
        code = ast.unparse(loop)
        if isinstance(loop, ast.For) and re.match(r"range\((len|0,)", ast.unparse(loop.iter)):
            if ast.unparse(loop.target) not in {*find_read_names(loop), "_"}:
                yield make_finding(UNUSED_INDEX, loop.target)
        for statement in loop.body:
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(attr="append" | "step"), [argument])):
                    for name in sorted(find_read_names(argument)):
                        is_sum = re.search(rf" {name} (\+=|= {name} \+) (?!1\n|1$)", code)
                        if is_sum and not re.search(rf" {name} = (?!{name} )", code):
                            yield make_finding(RUNNING_TOTAL, statement, ast.Name(name))
                    if f" {ast.unparse(argument)} = []" in code:
                        yield make_finding(NESTED_LIST, statement)
                case _ if re.match(r"(\w+) (/=|= \1 /) ", text := ast.unparse(statement)):
                    if not re.search(rf" {text.split()[0]} = (?!{text.split()[0]} )", code):
                        yield make_finding(REPEATED_DIVISION, statement)
                case ast.Assign([ast.Name(name) as target], ast.Call() | ast.BinOp()):
                    if name in later_names - find_read_names(loop):
                        yield make_finding(OVERWRITTEN, statement, target)


def _get_parameter_names(function: ast.expr, namespace: Mapping[str, Any]) -> list[str]:
    """Return the parameters of `function`, if it is a global name or a module's attribute."""
    root, *attributes = ast.unparse(function).split(".")
    value: Any = namespace.get(root)
    for attribute in attributes:
        value = getattr(value, attribute, None) if inspect.ismodule(value) else None
    with suppress(TypeError, ValueError):  # not callable, or written in C
        return list(inspect.signature(value).parameters)
    return []
