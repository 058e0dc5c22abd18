"""Find the mistakes in loops that an answer's source shows, whichever library it uses."""

import ast
import re
from collections.abc import Iterator

from d2lmini.checks.diagnosis.syntax import Finding, find_calls, find_nodes, make_finding
from d2lmini.checks.static_analysis import find_bound_names, find_read_names, list_nodes

type Loop = ast.For | ast.While

EMPTY_VALUES = "[]", "()", "{}", "0", "0.0"
EARLY_RETURN = (
    "This `return` is inside the loop, and every path through the loop's body returns. So the loop "
    "ends in its first iteration."
)
SHIFTED_ROWS = (
    "Each deletion moves the later rows up, so the next `{1}` points at the wrong row. Delete them "
    "all in one call."
)
CHANGED_LIST = "`{0}` changes the list that the loop goes through, so it skips or repeats items."
REBOUND_TARGET = (
    "`{0}` only points the loop variable at a new value. The original is unchanged: update it in "
    "place."
)
RESET_ACCUMULATOR = (
    "`{0}` is inside the loop, so each iteration discards what the earlier ones collected. It "
    "belongs before the loop."
)
OVERWRITTEN_ACCUMULATOR = (
    "`{0}` replaces `{1}` in each iteration, so only the last one counts. It should build on the "
    "old value."
)
STALE_STATE = (
    "The new value goes to `{1}`, but `{2}` never changes in the loop. So every iteration starts "
    "from the same `{2}`."
)
UNUSED_TARGETS = "The loop's body never uses the variables `{1}`."
REPEATED_EPOCHS = (
    "`{0}` runs all the epochs in one call, and the loop over `{1}` repeats that call. Call it "
    "once, with no loop."
)
SKIPPED_FIRST = "`{0}` starts at 1, so the loop skips index 0 and runs once less than `{1}`."
SKIPPED_ZERO = "`{0}` stops before index 0, since a range excludes its limit. Stop at -1."
SKIPPED_LAST = "`{0}` stops one short: a range already ends before its limit."


def iter_definite_loop_findings(loop: Loop, definition: ast.AST) -> Iterator[Finding]:
    if find_nodes(loop, ast.Continue, ast.Break):
        return
    if _always_returns(loop.body):
        yield make_finding(EARLY_RETURN, find_nodes(ast.Module(loop.body, []), ast.Return)[-1])
    if not isinstance(loop, ast.For) or find_nodes(loop, ast.Return):
        return
    for call in find_calls(loop, "remove", "pop", "insert"):
        if ast.unparse(getattr(call.func, "value", call)) == ast.unparse(loop.iter):
            yield make_finding(CHANGED_LIST, call)
    if find_calls(
        definition, "reverse", "reversed", "sorted", "sort", "flip"
    ) or "::-1" in ast.unparse(definition):
        return
    for statement in find_nodes(loop, ast.Assign):
        match statement, loop.iter:  # `a = np.delete(a, i)`, for each `i` in rising order
            case (
                ast.Assign([target], ast.Call(ast.Attribute(attr="delete"), [array, row, *_])),
                ast.Name() | ast.Call(ast.Name("range"), [_]),
            ) if _is_same_code(target, array) and _is_same_code(row, loop.target):
                yield make_finding(SHIFTED_ROWS, statement, row)


def iter_probable_loop_findings(loop: Loop, definition: ast.AST) -> Iterator[Finding]:
    for statement in find_nodes(loop, ast.Assign):
        yield from _iter_assignment_findings(statement, loop, definition)
    if isinstance(loop, ast.For):
        names = {name for name in find_bound_names(loop.target) if not name.startswith("_")}
        if len(names) > 1 and not any(names & find_read_names(each) for each in loop.body):
            yield make_finding(UNUSED_TARGETS, loop, loop.target)
        yield from _iter_range_findings(loop, definition)
        if re.fullmatch(r"range\(.* - 1, 0, -1\)", ast.unparse(loop.iter)):
            if not re.search(
                rf"\[0\]|\b{re.escape(ast.unparse(loop.target))} - 1", _unparse_indices(definition)
            ):
                yield make_finding(SKIPPED_ZERO, loop.iter)
        for keyword in (x for x in find_nodes(loop, ast.keyword) if x.arg == "epochs"):
            if ast.unparse(loop.iter) == f"range({ast.unparse(keyword.value)})":
                yield make_finding(REPEATED_EPOCHS, keyword, loop.iter)


def _iter_assignment_findings(
    statement: ast.Assign, loop: Loop, definition: ast.AST
) -> Iterator[Finding]:
    target = getattr(statement.targets[0], "elts", statement.targets)[0]
    if not isinstance(target, ast.Name):
        return
    name, inputs = target.id, find_read_names(statement.value)
    reads = [x for x in find_nodes(definition, ast.Name) if x.id == name and _is_read(x)]
    if isinstance(loop, ast.For) and name in find_bound_names(loop.target):
        if all(x.lineno <= (statement.end_lineno or 0) for x in reads):
            yield make_finding(REBOUND_TARGET, statement)
    if statement not in loop.body:
        return
    if any(x.lineno > (loop.end_lineno or 0) for x in reads):
        if ast.unparse(statement.value) in EMPTY_VALUES and _is_only_added_to(name, loop):
            yield make_finding(RESET_ACCUMULATOR, statement)
        earlier = [x for x in find_nodes(definition, ast.Assign) if x.lineno < loop.lineno]
        starts = [ast.unparse(x.value) for x in earlier if name in find_bound_names(x)]
        is_sum = starts and starts[-1] in (*EMPTY_VALUES, "True", "False")
        is_computed = not isinstance(statement.value, ast.Name | ast.Constant)
        if is_sum and is_computed and name not in find_read_names(loop):
            yield make_finding(OVERWRITTEN_ACCUMULATOR, statement, target)
    for old in sorted(inputs - find_bound_names(loop)):
        if name in (f"new_{old}", f"{old}_new", f"next_{old}", f"updated_{old}"):
            if name not in find_read_names(loop):
                yield make_finding(STALE_STATE, statement, target, ast.Name(old, ast.Load()))


def _iter_range_findings(loop: ast.For, definition: ast.AST) -> Iterator[Finding]:
    """Find a range that leaves out one index, which no other code makes up for."""
    indices = (node.slice for node in find_nodes(definition, ast.Subscript))
    sums = [node for node in find_nodes(loop, ast.BinOp) if _is_same_code(node.left, loop.target)]
    outside = [x for x in indices if ast.unparse(x) in ("0", "-1") and x.lineno < loop.lineno]
    has_neighbour = any(not isinstance(x.op, ast.Add | ast.Sub) or _is_index(x, loop) for x in sums)
    if has_neighbour or outside:
        return
    match loop.iter:
        case ast.Call(ast.Name("range"), [ast.Constant(1), ast.Name() | ast.Call() as stop]):
            # A loop that assigns items often leaves out the first on purpose, such as a bias.
            if all(isinstance(x.ctx, ast.Load) for x in find_nodes(loop, ast.Subscript)):
                yield make_finding(SKIPPED_FIRST, loop.iter, stop)
        case ast.Call(ast.Name("range"), [ast.BinOp(_, ast.Sub(), ast.Constant(1))]):
            yield make_finding(SKIPPED_LAST, loop.iter)


def _unparse_indices(definition: ast.AST) -> str:
    """Return the source of the indices in `definition`, except those of a `shape`."""
    nodes = find_nodes(definition, ast.Subscript)
    indices = (x.slice for x in nodes if getattr(x.value, "attr", "") != "shape")
    return "".join(f"[{ast.unparse(index)}]" for index in indices)


def _is_index(node: ast.expr, loop: Loop) -> bool:
    """Return whether `node` is an index in `loop`, and not the bound of a slice."""
    indices = (subscript.slice for subscript in find_nodes(loop, ast.Subscript))
    return any(node in getattr(index, "elts", [index]) for index in indices)


def _always_returns(block: list[ast.stmt]) -> bool:
    branches = [each for each in block if isinstance(each, ast.If)]
    return any(isinstance(each, ast.Return) for each in block) or any(
        _always_returns(each.body) and _always_returns(each.orelse) for each in branches
    )


def _is_only_added_to(name: str, loop: Loop) -> bool:
    """Return whether `loop` adds to the variable `name`, and reads it for nothing else."""
    update_count = read_count = 0
    for node in list_nodes(loop):
        match node:
            case ast.AugAssign(ast.Name(target)) if target == name:
                update_count, read_count = update_count + 1, read_count + 1
            case ast.Attribute(ast.Name(target), "append" | "extend") if target == name:
                update_count += 1
            case ast.Assign([ast.Name(target)], ast.BinOp(ast.Name(left))) if target == left:
                update_count += target == name
            case ast.Name(target, ast.Load()) if target == name:
                read_count += 1
    return 0 < update_count == read_count


def _is_read(node: ast.Name) -> bool:
    return isinstance(node.ctx, ast.Load)


def _is_same_code(a: ast.AST, b: ast.AST) -> bool:
    return ast.unparse(a) == ast.unparse(b)
