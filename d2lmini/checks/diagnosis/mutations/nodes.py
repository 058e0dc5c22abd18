"""Construct the syntax nodes that a mutation inserts."""

import ast
from typing import Any


def copy_node[Node: ast.AST](node: Node, **fields: Any) -> Node:
    """Return a shallow copy of `node`, with `fields` replaced."""
    new = type(node).__new__(type(node))
    vars(new).update(vars(node), **fields)
    return new


def make_name(dotted_name: str) -> ast.expr:
    """Return the node for `dotted_name`, such as "x" or "np.sum"."""
    owner, _, name = dotted_name.rpartition(".")
    if owner:
        return ast.Attribute(make_name(owner), name, ast.Load())
    return ast.Name(name, ast.Load())


def make_call(function_name: str, *arguments: ast.expr, **options: int) -> ast.Call:
    keywords = [ast.keyword(name, ast.Constant(value)) for name, value in options.items()]
    return ast.Call(make_name(function_name), list(arguments), keywords)


def make_method_call(owner: ast.expr, name: str, *arguments: int) -> ast.Call:
    return ast.Call(ast.Attribute(owner, name, ast.Load()), [*map(ast.Constant, arguments)], [])
