"""Say which path a traced call took to its result: the branches, the loops, and the `return`."""

import ast

from d2lmini.checks import static_analysis
from d2lmini.checks.diagnosis import syntax
from d2lmini.checks.diagnosis.syntax import Finding, get_line, quote_node
from d2lmini.checks.diagnosis.tracing import Trace
from d2lmini.checks.formatting import format_value, join_with_and
from d2lmini.checks.reachability import ReachableCode

NO_RETURN = "The function then reaches its end with no `return`, and so gives None."


def describe_exit(definition: ast.FunctionDef, trace: Trace) -> Finding | None:
    """Return where the last call of `definition` in `trace` ended, and why there."""
    last_indices = {node: index for index, (node, _) in enumerate(trace.events)}
    if not trace.is_complete or not (path := _find_path(definition.body, last_indices)):
        return None
    last = path[-1]
    decisions = [each for each in path if isinstance(each, ast.If | ast.For | ast.While)]
    reason = _describe_decision(decisions[-1], trace, last_indices) if decisions else ""
    if not isinstance(last, ast.Return):
        return (decisions[-1], f"For this input, {reason}. {NO_RETURN}") if reason else None
    text = f"For this input, the function ends at `{quote_node(last)}`"
    if last.value in last_indices and not isinstance(last.value, ast.Constant):
        value = trace.get_value(last.value)
        if format_value(value) != quote_node(last.value):
            text += f", which gives {format_value(value)}"
        if value is None and isinstance(last.value, ast.Call):
            return last, f"{text}. A call that works in place, or that only prints, returns None."
    if reason:
        return last, f"{text}. It gets there because, in line {decisions[-1].lineno}, {reason}."
    return last, f"{text}."


def _find_path(
    block: list[ast.stmt], last_indices: dict[ast.AST, int], start: int = 0
) -> list[ast.stmt]:
    """Return the statements of `block` that last ran after event `start`, with their branches.

    A loop is entered only if it ended in a `return`.
    """
    path: list[ast.stmt] = []
    for statement in block:
        if (index := last_indices.get(statement, -1)) < start:
            break
        path.append(statement)
        start = index
        if isinstance(statement, ast.If | ast.For | ast.While):
            for branch in (statement.body, statement.orelse):
                inner = _find_path(branch, last_indices, start)
                if isinstance(statement, ast.If) or (inner and isinstance(inner[-1], ast.Return)):
                    path += inner
    return path


def _describe_decision(
    statement: ast.If | ast.For | ast.While, trace: Trace, last_indices: dict[ast.AST, int]
) -> str:
    start = last_indices[statement]
    has_entered = last_indices.get(statement.body[0], -1) > start
    if not isinstance(statement, ast.For) and not (has_entered and type(statement) is ast.While):
        outcome = "true" if has_entered else "false"
        values = _describe_variables(statement.test, trace, last_indices)
        return f"`{quote_node(statement.test)}` is {outcome}{values}"
    if isinstance(statement, ast.For) and not has_entered:
        return f"`{quote_node(statement.iter)}` is empty, so the loop's body never runs"
    for node in syntax.find_nodes(statement, ast.Break, ast.Return):
        if last_indices.get(node, -1) > start:
            return f"the loop is left at the `{quote_node(node)}` in line {get_line(node)}"
    for branch in syntax.find_nodes(statement, ast.If):
        if last_indices.get(branch, -1) > start > last_indices.get(branch.body[0], -1):
            condition = f"`{quote_node(branch.test)}` in line {branch.lineno}"
            return f"the loop runs to its end, and {condition} is never true"
    return "the loop runs to its end"


def _describe_variables(test: ast.expr, trace: Trace, last_indices: dict[ast.AST, int]) -> str:
    """Return the last values of the operands in `test`, as in " (`count` is 0)", or ""."""
    comparisons = syntax.find_nodes(test, ast.Compare)
    operands = [x for each in comparisons for x in (each.left, *each.comparators)] or [test]
    facts = [
        f"`{quote_node(operand)}` is {format_value(trace.get_value(operand))}"
        for operand in operands
        if operand in last_indices
        and isinstance(operand, ast.Name | ast.Subscript | ast.Call)
        and not callable(trace.get_value(operand))
        and not (operand is test and isinstance(trace.get_value(operand), bool))
    ]
    return f" ({join_with_and(list(dict.fromkeys(facts))[:3])})" if facts else ""


def explain_endless_loop(code: ReachableCode, limit_message: str) -> str:
    """Return why the `while` loop that `limit_message` names cannot end, or "" if unknown."""
    loops = (x for node in code.functions.values() for x in syntax.find_nodes(node, ast.While))
    loop = next((x for x in loops if f" in line {x.lineno}, " in limit_message), None)
    if not loop or syntax.find_nodes(loop, ast.Break):
        return ""
    calls = syntax.find_nodes(loop.test, ast.Call)
    names = static_analysis.find_read_names(loop.test) - {"len", "abs"}
    stored: list[ast.Subscript | ast.Attribute]
    stored = syntax.find_nodes(loop, ast.Subscript, ast.Attribute)
    may_mutate = any(
        static_analysis.find_read_names(node.value) & names
        for node in stored
        if isinstance(node, ast.Attribute) or not isinstance(node.ctx, ast.Load)
    )
    if not names or may_mutate or any(syntax.get_function_name(x) != "len" for x in calls):
        return ""
    if changed := sorted(names & static_analysis.find_bound_names(loop)):
        skips = [node.lineno for node in syntax.find_nodes(loop, ast.Continue)]
        updates = [n.lineno for n in syntax.find_nodes(loop, ast.Name) if _is_store(n, changed)]
        if skips and updates and skips[0] < updates[0]:
            return f"The `continue` in line {skips[0]} skips the update in line {updates[0]}."
        return ""
    subject = " or ".join(f"`{name}`" for name in sorted(names))
    return f"Nothing in the loop assigns to {subject}, so its condition stays true."


def _is_store(node: ast.Name, names: list[str]) -> bool:
    return node.id in names and isinstance(node.ctx, ast.Store)
