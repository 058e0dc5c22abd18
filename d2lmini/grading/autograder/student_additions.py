"""Extract what a student added to a provided cell or a test, before that cell is restored."""

import ast
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from d2lmini.checks.static_analysis import find_bound_names, list_nodes, parse_or_empty
from d2lmini.course.notebook_spec import (
    NotebookSpec,
    find_code_words,
    find_defined_names,
    get_cell_role,
    has_points,
    normalize_source,
)
from d2lmini.grading.autograder.statements import MAX_SOURCE_LENGTH

IMPORT_NODES = (ast.Import, ast.ImportFrom)
DEFINITION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
MUTATING_METHODS = {"append", "extend", "insert", "remove", "sort", "update", "add"}
MUTATING_METHODS |= {"dropna", "fillna"}  # with pandas's `inplace=True`


@dataclass
class CellEdit:
    before: list[str] = field(default_factory=list)  # statements to run before the cell
    after: list[str] = field(default_factory=list)
    reverted_names: set[str] = field(default_factory=set)  # changed by the dropped statements


def extract_added_text(spec: NotebookSpec, index: int, edited: str) -> str:
    """Return the new lines in `edited`, if the cell at `index` precedes a written answer."""
    following = spec.source_cells[index + 1 : index + 2]
    if not any(get_cell_role(cell) == "answer" and has_points(cell) for cell in following):
        return ""
    question = normalize_source(spec.student_cells[index].source)
    return "\n".join(line for line in edited.splitlines() if normalize_source(line) not in question)


def analyze_edit(spec: NotebookSpec, index: int, edited: str, used: Collection[str]) -> CellEdit:
    """Return the new imports in `edited`, and the new definitions that the `used` names need."""
    edit, original = CellEdit(), spec.student_cells[index].source
    is_too_long = len(edited) > MAX_SOURCE_LENGTH // 10
    if is_too_long or normalize_source(edited) == normalize_source(original):
        return edit
    is_test = get_cell_role(spec.source_cells[index]) == "test"
    with suppress(RecursionError):
        original_nodes = list_nodes(parse_or_empty(original))
        provided = {ast.unparse(node) for node in original_nodes if isinstance(node, ast.stmt)}
        statements = [(node, ast.unparse(node)) for node in parse_or_empty(edited).body]
        added = [text for _, text in statements if text not in provided]
        kept, is_at_top = _find_used_definitions(spec, added, used), True
        for node, text in statements:
            if text in provided:
                is_at_top = False
                continue
            # The test calls the answer, which may already need the import or the function.
            runs_before = is_at_top or (is_test and not isinstance(node, ast.Assign))
            destination = edit.before if runs_before else edit.after
            if text in kept or text.startswith("sys.path."):
                destination.append(text)
            elif not isinstance(node, DEFINITION_NODES):
                imports = [ast.unparse(n) for n in list_nodes(node) if isinstance(n, IMPORT_NODES)]
                destination += [line for line in imports if line not in provided]
            if text not in kept and not isinstance(node, IMPORT_NODES):
                edit.reverted_names |= _find_changed_names(node)
    return edit


def _find_used_definitions(spec: NotebookSpec, added: list[str], used: Iterable[str]) -> set[str]:
    """Return the `added` statements that `used` depends on, unless they rebind a provided name."""
    provided = (cell.source for cell in spec.student_cells if get_cell_role(cell) != "answer")
    provided_names = set().union(*map(find_defined_names, provided))
    definitions: dict[str, list[str]] = {}
    for text in added:
        if (names := find_defined_names(text)).isdisjoint(provided_names):
            for name in names:
                definitions.setdefault(name, []).append(text)
    kept, pending = set(), list(used)
    while pending:
        for text in definitions.pop(pending.pop(), []):
            kept.add(text)
            pending += find_code_words(text)
    return kept


def _find_changed_names(node: ast.stmt) -> set[str]:
    """Return the names that `node` binds, or evidently mutates."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method))):
            return {name} if method in MUTATING_METHODS else set()
        case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name))]):
            return {name}
        case ast.Assign() | ast.AugAssign() | ast.AnnAssign():
            return find_bound_names(node)
    return set()
