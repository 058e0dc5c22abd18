"""Analyze statically which names a cell's statements bind, read and mutate."""

import ast
import symtable
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from d2lmini.checks.static_analysis import list_nodes, parse_or_empty
from d2lmini.common.imports import find_imports
from d2lmini.course.notebook_spec import find_defined_names

MAX_SOURCE_LENGTH = 300_000  # Python's parser allocates about 300 bytes per character
MAX_STATEMENTS = 600  # the alias analysis is quadratic in their count


@dataclass(frozen=True, eq=False)
class Statement:
    text: str
    binds: frozenset[str]  # global names, here or in a function that it defines
    reads: frozenset[str]
    dotted_names: frozenset[str]  # such as "np.random.seed"
    attributes: frozenset[str]
    mutates: frozenset[str]  # the `a` of `a.b = c` and of `a[b] = c`
    imports: tuple[tuple[str, str], ...]  # pairs of a bound name and its qualified name
    is_import: bool
    is_definition: bool  # of a stateless function, class or constant, with no side effect
    is_plain_call: bool  # with constant arguments, such as `np.random.seed(0)`


@lru_cache(maxsize=2048)
def analyze_statements(source: str) -> tuple[Statement, ...] | None:
    """Return the top-level statements of `source`, or None if it is too long or not Python."""
    try:
        body = ast.parse(source).body
        return tuple(map(_analyze_statement, body)) if len(body) <= MAX_STATEMENTS else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@lru_cache(maxsize=256)
def parse_statements(source: str) -> tuple[Statement, ...] | None:
    """Return the statements of `source` without its magics, or None if it is empty or invalid."""
    if statements := analyze_statements(source):
        return statements
    with suppress(RecursionError):
        if (tree := parse_or_empty(source)).body:
            return analyze_statements(ast.unparse(tree))
    return None


def find_bound_names(source: str) -> set[str]:
    """Return the global names that `source` binds. Patterns find them if it does not parse."""
    if statements := parse_statements(source):
        return {name for statement in statements for name in statement.binds}
    imported = {each.bound_name for each in find_imports(source) if each.is_top_level}
    return imported | find_defined_names(source)


def find_reachable[T](roots: Iterable[T], get_successors: Callable[[T], Iterable[T]]) -> set[T]:
    """Return `roots` and their transitive closure under `get_successors`."""
    reached = set(roots)
    pending = list(reached)
    while pending:
        successors = set(get_successors(pending.pop())) - reached
        reached |= successors
        pending += successors
    return reached


def _analyze_statement(node: ast.stmt) -> Statement:
    text, nodes = ast.unparse(node), list_nodes(node)
    imports = [each for each in nodes if isinstance(each, (ast.Import, ast.ImportFrom))]
    symbols = list(_iter_global_symbols(symtable.symtable(text, "<cell>", "exec")))
    accesses = [each for each in nodes if isinstance(each, (ast.Attribute, ast.Subscript))]
    owners = {id(each.value) for each in accesses if isinstance(each, ast.Attribute)}
    chains = (n for n in nodes if isinstance(n, (ast.Attribute, ast.Name)) and id(n) not in owners)
    return Statement(
        text=text,
        binds=frozenset(s.get_name() for s in symbols if s.is_assigned() or s.is_imported()),
        reads=frozenset(s.get_name() for s in symbols if s.is_referenced()),
        dotted_names=frozenset(filter(None, map(_get_dotted_name, chains))),
        attributes=frozenset(each.attr for each in accesses if isinstance(each, ast.Attribute)),
        mutates=frozenset(_get_root_name(a) for a in accesses if not isinstance(a.ctx, ast.Load)),
        imports=tuple(pair for each in imports for pair in _iter_imports(each)),
        is_import=isinstance(node, ast.Import | ast.ImportFrom),
        is_definition=_is_definition(node),
        is_plain_call=_is_plain_call(node),
    )


def _iter_global_symbols(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    scope = table.get_type()
    for symbol in table.get_symbols():
        # `x = x` in a class reads the global.
        if scope == "module" or symbol.is_global() or (scope == "class" and symbol.is_referenced()):
            yield symbol
    for child in table.get_children():
        yield from _iter_global_symbols(child)


def _get_dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        owner = _get_dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _get_root_name(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _iter_imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            package = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (package, package)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield alias.asname or alias.name, f"{node.module}.{alias.name}"


def _is_definition(node: ast.stmt) -> bool:
    match node:
        case ast.FunctionDef(decorator_list=[], args=arguments):
            defaults = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
            return all(map(_is_constant, defaults))
        case ast.ClassDef(decorator_list=[], keywords=[]):
            return all(map(_get_dotted_name, node.bases)) and all(map(_is_definition, node.body))
        case ast.Assign(targets=[ast.Name() | ast.Tuple() as target], value=value):
            names = target.elts if isinstance(target, ast.Tuple) else []
            return _is_constant(value) and all(isinstance(name, ast.Name) for name in names)
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
    return False


def _is_constant(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(_is_constant, node.elts))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _is_plain_call(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Call(func=function, args=arguments, keywords=keywords)):
            values = [*arguments, *(keyword.value for keyword in keywords)]
            return bool(_get_dotted_name(function)) and all(map(_is_constant, values))
    return False
