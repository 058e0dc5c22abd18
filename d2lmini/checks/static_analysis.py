"""Read code without running it: where a name is defined, and what a definition uses."""

import ast
import builtins
import hashlib
import linecache
import re
import textwrap
from collections.abc import Iterable
from contextlib import suppress

Definition = ast.FunctionDef | ast.ClassDef
LOOP_NODES = (ast.For, ast.While, ast.comprehension)


def parse_cell(source: str) -> ast.Module | None:
    """Return the syntax tree of `source` with `pass` for each magic, or None if it is invalid."""
    for text in (source, re.sub(r"^([ \t]*)[%!].*", r"\1pass", source, flags=re.MULTILINE)):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.parse(text)
    return None


def parse_or_empty(cell: str) -> ast.Module:
    """Return the syntax tree of `cell`, which is empty if `cell` has a syntax error."""
    return parse_cell(cell) or ast.Module([], [])


def list_nodes(tree: ast.AST) -> list[ast.AST]:
    """Return what `ast.walk(tree)` yields, in half the time."""
    nodes = [tree]
    for node in nodes:
        for name in node._fields:
            value = getattr(node, name, None)
            if isinstance(value, ast.AST):
                nodes.append(value)
            elif isinstance(value, list):
                nodes += [item for item in value if isinstance(item, ast.AST)]
    return nodes


def find_bindings(cells: Iterable[str]) -> dict[str, ast.stmt]:
    """Return for each name that `cells` bind the last top-level statement that binds it."""
    statements: dict[str, ast.stmt] = {}
    for cell in cells:
        for statement in parse_or_empty(cell).body:
            if isinstance(statement, Definition):
                statements[statement.name] = statement
            else:
                statements |= dict.fromkeys(find_bound_names(statement), statement)
    return statements


def find_definition(source: str, name: str) -> Definition | None:
    """Return the first definition of `name` in `source`, at any depth, or None."""
    definitions = (
        node for node in list_nodes(parse_or_empty(source)) if isinstance(node, Definition)
    )
    return next((node for node in definitions if node.name == name), None)


def get_definition_source(definition: Definition, source: str) -> str:
    """Return the text of `definition` in `source`, without decorators and indentation."""
    lines = source.splitlines()[definition.lineno - 1 : definition.end_lineno]
    return textwrap.dedent("\n".join(lines))


def find_bound_names(node: ast.AST) -> set[str]:
    """Return every name that is assigned, defined, imported or a parameter in `node`."""
    names = set()
    for each in list_nodes(node):
        match each:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                names.add(name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.alias():
                names.add(each.asname or each.name.partition(".")[0])
    return names


def find_read_names(node: ast.AST) -> set[str]:
    nodes = list_nodes(node)
    loads = (n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
    updates = (n.target for n in nodes if isinstance(n, ast.AugAssign))
    return {n.id for n in [*loads, *updates] if isinstance(n, ast.Name)}


def find_nonlocal_names(node: ast.AST) -> set[str]:
    """Return the names that `node` reads and does not bind, including the built-in ones."""
    return find_read_names(node) - find_bound_names(node)


def find_free_names(node: ast.AST) -> set[str]:
    """Return the names that `node` reads from the notebook's namespace."""
    return find_nonlocal_names(node) - set(vars(builtins))


def find_used_names(node: ast.AST) -> set[str]:
    """Return the free names, attributes and used imports in `node`, and "a loop" for a loop."""
    read_names = find_read_names(node)
    names = read_names - find_bound_names(node)
    for each in list_nodes(node):
        if isinstance(each, ast.Attribute):
            names.add(each.attr)
        elif isinstance(each, ast.Import | ast.ImportFrom):
            for alias in each.names:
                if not read_names.isdisjoint(find_bound_names(alias)):
                    names.update(f"{getattr(each, 'module', '')}.{alias.name}".split("."))
        elif isinstance(each, LOOP_NODES):
            names.add("a loop")
    return names


def hash_source(source: str) -> str:
    """Return a short hash of `source` that ignores white space."""
    return hashlib.sha256("".join(source.split()).encode(errors="replace")).hexdigest()[:8]


def find_unused_arguments(definition: Definition) -> list[str]:
    """Return the parameters that `definition`, a function or a class's methods, never reads."""
    unused = []
    for function in list_functions(definition):
        used = find_read_names(function) | {"self"}
        unused += [each.arg for each in function.args.args if each.arg not in used]
    return unused


def has_return_value(definition: Definition) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in list_nodes(definition))


def get_docstring(source: str) -> str:
    """Return the docstring of the first definition in `source`, or ""."""
    definitions = (each for each in parse_or_empty(source).body if isinstance(each, Definition))
    return next((ast.get_docstring(each) or "" for each in definitions), "")


def list_functions(definition: Definition) -> list[ast.FunctionDef]:
    """Return `definition` itself if it is a function, or its methods if it is a class."""
    body = definition.body if isinstance(definition, ast.ClassDef) else [definition]
    return [each for each in body if isinstance(each, ast.FunctionDef)]


def is_cell_filename(filename: str) -> bool:
    if filename in getattr(linecache, "_ipython_cache", ()):  # IPython 7, which Colab has
        return True
    # Later ones cache each cell's source with no modification time, which real files have.
    entry = linecache.cache.get(filename, ())
    return len(entry) == 4 and entry[1] is None and not filename.startswith("<string>")
