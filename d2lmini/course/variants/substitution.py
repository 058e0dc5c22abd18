"""Substitute the chosen parameters into a cell, and keep only the branches that they select.

`if`, `elif` and conditional expressions are resolved if their condition reads only the group.
This applies to checks too, so a known mistake's edit must match the substituted text, as in
`{"{{penalty.strength}} * ": ""}`. The group's name may have no other use in the notebook.
"""

import ast
import re
from collections.abc import Mapping
from typing import Any

from d2lmini.checks.static_analysis import find_read_names, list_nodes, parse_cell, parse_or_empty

PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_]\w*)\.(\w+) *\}\}")


def substitute_text(text: str, parameters: Mapping[str, Any]) -> str:
    """Replace each `{{group.parameter}}` in `text` with the parameter's `str`."""
    return PLACEHOLDER.sub(lambda match: str(_get_parameter(parameters, match[2])), text)


def substitute_code(source: str, group: str, parameters: Mapping[str, Any]) -> str:
    """Return `source` with no reference to `group`. Raises `ValueError` if that is impossible.

    Comments and layout are kept, because students read the result.
    """
    source = substitute_text(source, parameters)
    while (edited := _apply_next_edit(source, group, parameters)) is not None:
        if parse_cell(edited) is None:
            raise ValueError(f"a block is empty once the `if` on `{group}` is resolved: add `else`")
        source = edited
    if group in find_read_names(parse_or_empty(source)):
        raise ValueError(f"`{group}` is used by itself: use only `{group}.PARAMETER`")
    return source


def _apply_next_edit(source: str, group: str, parameters: Mapping[str, Any]) -> str | None:
    """Resolve one condition or parameter, the outermost first. Return None if none is left."""
    for parent in list_nodes(parse_or_empty(source)):
        for node in ast.iter_child_nodes(parent):
            match node:
                case ast.If(test=test) if find_read_names(test) == {group}:
                    return _resolve_if(source, node, _evaluate_condition(test, group, parameters))
                case ast.IfExp(test=test) if find_read_names(test) == {group}:
                    is_true = _evaluate_condition(test, group, parameters)
                    branch = node.body if is_true else node.orelse
                    text = ast.get_source_segment(source, branch) or ""
                    return _replace_node(source, node, f"({text})" if "\n" in text else text)
                case ast.Attribute(value=ast.Name(id=name)) if name == group:
                    text = repr(_get_parameter(parameters, node.attr))
                    is_base = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Pow)
                    is_ambiguous = is_base and text.startswith("-")
                    is_ambiguous |= isinstance(parent, ast.Attribute) and text[-1].isdigit()
                    return _replace_node(source, node, f"({text})" if is_ambiguous else text)
    return None


def _get_parameter(parameters: Mapping[str, Any], name: str) -> Any:
    if name not in parameters:
        raise ValueError(f"there is no parameter `{name}`, only {', '.join(parameters)}")
    return parameters[name]


def _evaluate_condition(test: ast.expr, group: str, parameters: Mapping[str, Any]) -> bool:
    expression = substitute_code(f"[{ast.unparse(test)}]", group, parameters)
    try:
        return bool(eval(expression, {"__builtins__": {}})[0])  # the author's own literals
    except Exception as error:
        raise ValueError(f"the condition `{ast.unparse(test)}` fails: {error}") from error


def _replace_node(source: str, node: ast.expr, text: str) -> str:
    lines = source.encode().split(b"\n")  # a node's columns count bytes
    assert node.end_lineno
    before = b"\n".join([*lines[: node.lineno - 1], lines[node.lineno - 1][: node.col_offset]])
    last_line = lines[node.end_lineno - 1][node.end_col_offset :]
    return before.decode() + text + b"\n".join([last_line, *lines[node.end_lineno :]]).decode()


def _resolve_if(source: str, node: ast.If, is_true: bool) -> str:
    """Replace the `if` or `elif` clause `node` with the branch that `is_true` selects."""
    lines, indent = source.split("\n"), " " * node.col_offset
    assert node.end_lineno and node.test.end_lineno and node.body[-1].end_lineno
    start, end = node.lineno - 1, node.end_lineno
    for index in range(end, len(lines)):  # comments that end the last branch, such as a delimiter
        if lines[index].startswith(f"{indent} ") and lines[index].strip():
            end = index + 1
        elif lines[index].strip():
            break

    def find_line(pattern: str, first: int) -> int:
        return next((i for i in range(first, end) if re.match(pattern, lines[i])), end)

    body_start = find_line(r".*:\s*(#.*)?$", node.test.end_lineno - 1) + 1
    body_end = find_line(rf"{indent}(elif|else)\b", node.body[-1].end_lineno)
    body, rest = lines[body_start:body_end], lines[body_end:end]
    has_elif = bool(rest) and rest[0].startswith(f"{indent}elif")
    has_inline_else = bool(rest) and not has_elif and node.orelse[0].lineno == body_end + 1
    if body_start >= node.body[0].lineno or has_inline_else:
        raise ValueError("each branch of an `if` on a parameter needs its own lines")
    if lines[start].startswith(f"{indent}elif"):
        kept = [f"{indent}else:", *body] if is_true else rest
    elif has_elif and not is_true:
        kept = [rest[0].replace("elif", "if", 1), *rest[1:]]
    else:
        branch, inner_indent = body if is_true else rest[1:], " " * node.body[0].col_offset
        kept = [re.sub(f"^{inner_indent}", indent, line) for line in branch]
    return "\n".join([*lines[:start], *kept, *lines[end:]])
