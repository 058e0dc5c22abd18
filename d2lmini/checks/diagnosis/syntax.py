"""Search and quote the syntax tree of an answer."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from d2lmini.checks.static_analysis import list_nodes

MAX_QUOTE_LENGTH = 70

type Finding = tuple[ast.AST, str]  # the node whose line is reported, and the sentences about it


def quote_node(node: ast.AST, source: str = "") -> str:
    """Return `node` in one short line, as `source` has it. Of a compound statement, its header."""
    text = ast.unparse(node)
    with suppress(SyntaxError, IndexError, UnicodeError):  # `node` may be from elsewhere
        segment = ast.get_source_segment(source, node) or ""
        if "\n" not in segment and ast.unparse(ast.parse(segment)) == text:
            text = segment
    text = text.partition("\n")[0]
    return text if len(text) <= MAX_QUOTE_LENGTH else f"{text[: MAX_QUOTE_LENGTH - 3]}..."


def make_finding(advice: str, *nodes: ast.AST) -> Finding:
    """Return a finding at the first of `nodes`. In `advice`, {0}, {1} and so on quote them."""
    return nodes[0], advice.format(*map(quote_node, nodes))


def get_line(node: ast.AST) -> int:
    return int(getattr(node, "lineno", 0))


def get_function_name(node: ast.Call) -> str:
    return str(getattr(node.func, "attr", getattr(node.func, "id", "")))


def find_nodes[Node: ast.AST](tree: ast.AST, *types: type[Node]) -> list[Node]:
    """Return the nodes in `tree` that have one of `types`, in the order of their lines."""
    return sorted((node for node in list_nodes(tree) if isinstance(node, types)), key=get_line)


def find_calls(tree: ast.AST, *names: str) -> list[ast.Call]:
    return [call for call in find_nodes(tree, ast.Call) if get_function_name(call) in names]


def find_loops(tree: ast.AST) -> list[ast.For | ast.While]:
    loops = (node for node in list_nodes(tree) if isinstance(node, ast.For | ast.While))
    return sorted(loops, key=get_line)


def iter_blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    """Yield each list of statements in `tree`."""
    for node in list_nodes(tree):
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list) and block:
                yield block


def contains_node(tree: ast.AST, node: ast.AST) -> bool:
    return any(each is node for each in list_nodes(tree))
