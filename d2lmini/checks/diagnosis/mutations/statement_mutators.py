"""Mutations of statements: their indentation, their order, or their type."""

import ast
from collections.abc import Iterator
from itertools import product, takewhile

from d2lmini.checks.diagnosis.mutations.expression_mutators import iter_operator_replacements
from d2lmini.checks.diagnosis.mutations.models import Kind, Mutation, MutationContext, Rank
from d2lmini.checks.diagnosis.mutations.nodes import copy_node
from d2lmini.checks.static_analysis import find_bound_names, find_read_names

BLOCK_NAMES = {ast.For: "loop", ast.While: "loop", ast.If: "`if`", ast.With: "`with` block"}

type NamesByStatement = dict[ast.stmt, tuple[set[str], set[str]]]  # those read, and those bound


def reorder_statements(block: list[ast.stmt]) -> Iterator[Mutation]:
    """Yield `block` with one statement indented, dedented, moved or removed."""
    names = {each: (find_read_names(each), find_bound_names(each)) for each in block}
    for index, statement in enumerate(block):
        before, after = block[:index], block[index + 1 :]
        if isinstance(statement, ast.For | ast.While | ast.If | ast.With):
            yield from _move_across_block(before, statement, after)
        elif len(block) > 1 and not isinstance(statement, ast.Return):
            yield Mutation([*before, *after], Rank.REMOVE, "`{0}` does not belong.", (statement,))
        if isinstance(statement, ast.If) and not statement.orelse and not after:
            new = copy_node(statement, body=[*statement.body, ast.Break()])
            advice = "The loop goes on after `{0}` has found its item, so a later one replaces it."
            yield Mutation([*before, new], Rank.INSERT, advice, (statement,))
        for count, distance in product((1, 2), (1, 2, 3, 4)):
            moved, passed = block[index : index + count], block[index + count :][:distance]
            if len(passed) == distance and (advice := _describe_move(moved, passed, names)):
                order = [*before, *passed, *moved, *block[index + count + distance :]]
                yield Mutation(order, Rank.ARRANGE, advice, (statement, passed[-1]))
        for distance, other in enumerate(after[1:3], 2):
            if _describe_move([statement], [other], names):
                order = [*before, other, statement, *after[: distance - 1], *after[distance:]]
                advice = "`{0}` comes too late: it belongs before `{1}`."
                yield Mutation(order, Rank.ARRANGE, advice, (other, statement))


def _describe_move(moved: list[ast.stmt], passed: list[ast.stmt], names: NamesByStatement) -> str:
    """Return the advice to put `moved` after `passed`, or "" if their order cannot matter."""
    read, bound, later_read, later_bound = (
        set().union(*(names[each][index] for each in block))
        for block, index in product((moved, passed), (0, 1))
    )
    if any(isinstance(each, ast.Return) for each in [*moved, passed[-1]]):
        return ""
    overwritten = sorted(bound & read & later_read)
    if len(moved) > 1:
        variables = " and ".join(f"`{name}`" for name in overwritten)
        reason = f"the lines down to `{{1}}` need the old {variables}."
        advice = f"`{{0}}` and the next line come too early: {reason}"
        return advice if len(overwritten) > 1 else ""
    shared = (read | bound) & (later_read | later_bound)
    advice = "`{0}` comes too early: it belongs after `{1}`."
    if overwritten:
        return f"{advice} Until then, the old `{overwritten[0]}` is needed."
    return advice if shared else ""


def _move_across_block(
    before: list[ast.stmt], outer: ast.For | ast.While | ast.If | ast.With, after: list[ast.stmt]
) -> Iterator[Mutation]:
    body, noun = outer.body, BLOCK_NAMES[type(outer)]

    def mutate(block: list[ast.stmt], moved: ast.stmt, advice: str) -> Mutation:
        return Mutation(block, Rank.ARRANGE, f"`{{0}}` {advice}", (moved,))

    for count in range(1, min(len(body), 4)):
        block = [*before, copy_node(outer, body=body[:-count]), *body[-count:], *after]
        advice = f"is indented too far: it belongs after the {noun}, not inside it."
        yield mutate(block, body[-count], advice)
        block = [*before, *body[:count], copy_node(outer, body=body[count:]), *after]
        yield mutate(block, body[count - 1], f"belongs before the {noun}, not inside it.")
    # A `return` that is moved inwards passes only by leaving some path without one.
    before_count, after_count = (
        len(list(takewhile(lambda each: not isinstance(each, ast.Return), statements)))
        for statements in (reversed(before), after)
    )
    for count in range(1, min(after_count, 4) + 1):
        block = [*before, copy_node(outer, body=[*body, *after[:count]]), *after[count:]]
        yield mutate(block, after[0], f"is not indented far enough: it belongs inside the {noun}.")
    for count in range(1, min(before_count, 4) + 1):
        block = [*before[:-count], copy_node(outer, body=[*before[-count:], *body]), *after]
        yield mutate(block, before[-count], f"belongs inside the {noun}, not before it.")
    for moved in (x for each in before[-4:] for x in _split_assignment(each)):
        others = [each for each in before if each is not moved]
        block = [*others, copy_node(outer, body=[moved, *body]), *after]
        yield mutate(block, moved, f"belongs inside the {noun}, not before it.")


def _split_assignment(statement: ast.stmt) -> list[ast.stmt]:
    """Return `a = 1` and `b = 2` for `a, b = 1, 2`, and another assignment as it is."""
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = zip(targets, values, strict=False)
            return [copy_node(statement, targets=[a], value=b) for a, b in pairs]
    return [statement] if isinstance(statement, ast.Assign) else []


def mutate_statement(statement: ast.stmt, context: MutationContext) -> Iterator[Mutation]:
    """Yield the mutations that replace `statement` by another type with the same parts."""

    def mutate(new: ast.stmt, advice: str) -> Mutation:
        return Mutation(new, Rank.SWAP, advice, (statement,))

    match statement:
        case ast.AugAssign(target, op, value):
            for operator, advice in iter_operator_replacements(op, [target, value], context):
                yield mutate(copy_node(statement, op=operator), advice)
            operation = ast.BinOp(copy_node(target, ctx=ast.Load()), op, value)
            advice = "`{0}` changes the array in place, for everyone who holds it. Build a new one."
            yield mutate(ast.Assign([target], operation), advice)
            advice = "`{0}` keeps the old value, and should replace it."
            if not isinstance(value, ast.Constant):
                yield mutate(ast.Assign([target], value), advice)
        case ast.Assign([ast.Name() | ast.Subscript() | ast.Attribute() as target], value):
            whole = ast.Subscript(copy_node(target, ctx=ast.Load()), ast.Slice(), ast.Store())
            advice = "`{0}` only points the name at a new value. Update the existing one in place."
            if context.kinds[value] & Kind.ARRAY and ast.unparse(target) in find_read_names(value):
                yield mutate(ast.Assign([whole], value), advice)
            for op in (ast.Add(), ast.Sub()):
                advice = "`{0}` replaces the old value, and should build on it."
                update = ast.BinOp(copy_node(target, ctx=ast.Load()), op, value)
                yield mutate(ast.Assign([target], update), advice)
            if isinstance(value, ast.Call) and context.kinds[value] == Kind.OTHER:
                advice = "In `{0}`, the call works in place and returns None."
                yield mutate(ast.Expr(value), f"{advice} Do not assign its result.")
            for name in _list_updated_names(value, context) if isinstance(target, ast.Name) else []:
                advice = f"`{{0}}` leaves `{name}` as it was. Store the new value there."
                yield mutate(ast.Assign([ast.Name(name, ast.Store())], value), advice)
        case ast.Assign([ast.Tuple(targets) as target]) | ast.For(ast.Tuple(targets) as target):
            swapped = copy_node(target, elts=targets[::-1])
            new = copy_node(statement, target=swapped, targets=[swapped])
            yield Mutation(new, Rank.SWAP, "The names `{0}` are in the wrong order.", (target,))
            yield from _rename_unpacked(statement, targets, context)
        case ast.Expr(value):
            yield mutate(ast.Return(value), "The result of `{0}` is never returned.")
            for name in _list_updated_names(value, context):
                advice = "`{0}` makes a new value, which is then thrown away. Assign it to a name."
                yield mutate(ast.Assign([ast.Name(name, ast.Store())], value), advice)
        case ast.Return(ast.expr() as value):
            advice = "`{0}` ends the function at once. `yield` hands a value over and carries on."
            yield mutate(ast.Expr(ast.Yield(value)), advice)
        case ast.Break():
            yield mutate(ast.Continue(), "`break` ends the loop. To skip one item, use `continue`.")
        case ast.Continue():
            yield mutate(
                ast.Break(), "`continue` only skips one item. To end the loop, use `break`."
            )


def _rename_unpacked(
    statement: ast.stmt, targets: list[ast.expr], context: MutationContext
) -> Iterator[Mutation]:
    """Yield `a, b = f(a, b)` for `a, new_b = f(a, b)`, if `new_b` is never read."""
    for index, target in enumerate(targets if isinstance(statement, ast.Assign) else []):
        if getattr(target, "id", "") in {*context.unread_names, "_"}:
            for name in _list_updated_names(statement, context):
                names = [*targets[:index], ast.Name(name, ast.Store()), *targets[index + 1 :]]
                new = copy_node(statement, targets=[ast.Tuple(names, ast.Store())])
                advice = f"`{{0}}` is never used, so `{name}` keeps its old value. Update `{name}`."
                yield Mutation(new, Rank.SWAP, advice, (target,))


def _list_updated_names(value: ast.AST, context: MutationContext) -> list[str]:
    """Return the variables of which `value` may be the new value: those that it is made from."""
    return sorted(find_read_names(value) & context.variables.keys())
