"""Parse the variants that a source notebook declares, and render its rows."""

import ast
import copy
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbformat import NotebookNode, v4

from d2lmini.checks import solutions, spec, static_analysis
from d2lmini.checks.variants import list_choices
from d2lmini.common.errors import SourceNotebookError
from d2lmini.common.imports import find_imports
from d2lmini.course.cells import extract_mark_scheme, find_hidden_test_lines
from d2lmini.course.notebook_spec import EXERCISE_HEADING, get_cell_role, has_points
from d2lmini.course.reference_copies import refresh_copies
from d2lmini.course.variants.substitution import PLACEHOLDER, substitute_code, substitute_text
from d2lmini.course.variants.table import IDENTIFIER_CELL_ID, UNASSIGNED_TEXT, VariantTable

DECLARATION = re.compile(r"^[^#\n]*\bdefine_variants\(", re.MULTILINE)
CHECK_NUMBER = re.compile(r"""(checks\.(?:verdict|define)\(\s*["'][\w.]+)""")

type Choices = list[dict[str, Any]]  # the parameters of each choice


@dataclass(frozen=True)
class Template:
    table: VariantTable
    choices: dict[str, Choices]  # by group
    path: Path
    notebook: NotebookNode
    cells: dict[int, tuple[NotebookNode, str]]  # all but declarations, with their group, by number

    @property
    def row_count(self) -> int:
        return max(self.table.choice_counts.values())

    def render_row(self, row_index: int) -> NotebookNode:
        """Return the source notebook that has the choice `row_index` of each group."""
        rendered = []
        for number, (cell, group) in self.cells.items():
            with _report_errors(self.path, number):
                rendered.append(_render_cell(cell, group, self.choices.get(group, [{}]), row_index))
        notice = v4.new_markdown_cell(UNASSIGNED_TEXT.format(self.path.stem), id=IDENTIFIER_CELL_ID)
        rendered.insert(self.table.identifier_index, notice)
        for index, cell in enumerate(rendered):
            cell.setdefault("id", f"variant-cell-{index}")
        refresh_copies(rendered)
        return NotebookNode(self.notebook, cells=rendered, nbformat_minor=5)

    def describe_row(self, row_index: int) -> dict[int, str]:
        """Return the parameters with which each varying cell of a row was rendered, by index."""
        labels = {}
        for group, choices in self.choices.items():
            parameters = choices[row_index if row_index < len(choices) else 0]
            values = (f"{name}={value!r:.40}" for name, value in parameters.items())
            labels[group] = f"{group}: {', '.join(values)}"
        return {i: labels[group] for i, group in enumerate(self.table.cell_groups) if group}


def parse_template(notebook: NotebookNode, seed: str, path: Path) -> Template | None:
    """Return the template of the source `notebook` at `path`, or None if it has no variants."""
    if not any(DECLARATION.search(c.source) for c in notebook.cells if c.cell_type == "code"):
        return None
    choices: dict[str, Choices] = {}
    cells = {}  # by number, for messages
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "code" and DECLARATION.search(cell.source):
            with _report_errors(path, number):
                choices |= _parse_declarations(cell, choices)
        else:
            # Each row gets its own copy of the reference.
            cells[number] = NotebookNode(cell, source=solutions.COPY_PATTERN.sub("", cell.source))
    tracker, groups = _DependencyTracker(choices), {}
    for number, cell in cells.items():
        with _report_errors(path, number):
            groups[number] = tracker.find_group(cell)
    counts = {group: len(each) for group, each in choices.items()}
    first = next(iter(cells.values()), v4.new_raw_cell())
    has_title = first.cell_type == "markdown" and not has_points(first)
    position = int(has_title and not next(iter(groups.values())))
    cell_groups = list(groups.values())
    cell_groups.insert(position, "")
    table = VariantTable(seed, counts, cell_groups, position)
    return Template(table, choices, path, notebook, {n: (cells[n], groups[n]) for n in cells})


@contextmanager
def _report_errors(path: Path, cell_number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = f"The variants of {path} are invalid in cell {cell_number}: {error}."
        raise SourceNotebookError(message) from error


def _parse_declarations(cell: NotebookNode, earlier_groups: Collection[str]) -> dict[str, Choices]:
    if get_cell_role(cell) != "given" or not find_hidden_test_lines(cell.source):
        raise ValueError(
            "`define_variants` needs a read-only cell of its own, between ### BEGIN HIDDEN TESTS"
            " and ### END HIDDEN TESTS, which makes stock nbgrader refuse the notebook"
        )
    if (tree := static_analysis.parse_cell(cell.source)) is None:
        raise ValueError("it has a syntax error")
    choices: dict[str, Choices] = {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(group)], ast.Call(function, arguments, keywords)) if (
                ast.unparse(function).endswith("define_variants")
            ):
                if group in choices or group in earlier_groups:
                    raise ValueError(f"`{group}` is defined twice: rename one")
                independent = {each.arg or "**": _parse_literal(each.value) for each in keywords}
                choices[group] = list_choices([*map(_parse_literal, arguments)], independent)
            case _:
                raise ValueError("it may hold only lines like `NAME = checks.define_variants(...)`")
    return choices


def _parse_literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise ValueError(f"`{ast.unparse(node):.60}` must be written out in literals") from None


def _render_cell(cell: NotebookNode, group: str, choices: Choices, row_index: int) -> NotebookNode:
    """Return `cell` in the row `row_index`. A test that an earlier row has is left empty."""
    rendered: NotebookNode = copy.deepcopy(NotebookNode(cell, **_get_empty_outputs(cell)))
    if row_index >= len(choices):
        if get_cell_role(cell) == "test":
            return NotebookNode(cell_type="raw", metadata=NotebookNode(), source="")
        row_index = 0
    if group and cell.cell_type == "code":
        source = substitute_code(cell.source, group, choices[row_index])
        suffix = f"{spec.VARIANT_SEPARATOR}{row_index + 1}"  # so each choice has its own check file
        rendered.source = CHECK_NUMBER.sub(rf"\1{suffix}", source)
    elif group:
        rendered.source = substitute_text(cell.source, choices[row_index])
    return rendered


def _get_empty_outputs(cell: NotebookNode) -> dict[str, Any]:
    return {"outputs": [], "execution_count": None} if cell.cell_type == "code" else {}


class _DependencyTracker:
    """Follows the groups on which each variable depends, through the cells in their order."""

    def __init__(self, groups: Collection[str]) -> None:
        self.groups = set(groups)
        self.dependencies = {group: {group} for group in groups}  # by variable
        self.imported_names: set[str] = set()

    def find_group(self, cell: NotebookNode) -> str:
        """Return the group that changes the text of `cell` or, for a test, its results."""
        groups = {match[1] for match in PLACEHOLDER.finditer(cell.source)}
        if unknown := groups - self.groups:
            raise ValueError(f"no `define_variants` defines `{min(unknown)}`")
        if groups:
            shared_parts = *EXERCISE_HEADING.findall(cell.source), extract_mark_scheme(cell.source)
            if any(map(PLACEHOLDER.search, shared_parts)):
                raise ValueError("all variants share an exercise's heading and its marking scheme")
        if cell.cell_type == "code":
            tree = static_analysis.parse_or_empty(cell.source)
            if rebound := static_analysis.find_bound_names(tree) & self.groups:
                raise ValueError(f"`{min(rebound)}` names both variants and a variable: rename one")
            groups |= static_analysis.find_read_names(tree) & self.groups
            if call := spec.parse_verdict_call(cell.source):
                groups |= self._find_dependencies({call[1], *static_analysis.find_free_names(tree)})
            else:
                self._record_bindings(cell.source, tree)
        if len(groups) > 1:
            raise ValueError(
                f"it depends on both `{'` and `'.join(sorted(groups))}`: put their parameters in"
                " one `define_variants`, or pass the values as arguments"
            )
        return min(groups, default="")

    def _find_dependencies(self, names: Collection[str]) -> set[str]:
        return {group for name in names for group in self.dependencies.get(name, ())}

    def _record_bindings(self, source: str, tree: ast.Module) -> None:
        self.imported_names |= {each.bound_name for each in find_imports(source)}
        for statement in tree.body:
            names = static_analysis.find_read_names(statement)
            bound_names = static_analysis.find_bound_names(statement)
            if isinstance(statement, static_analysis.Definition):
                names, bound_names = names - bound_names, {statement.name}
            elif isinstance(statement, ast.If):  # it may choose between definitions
                branches = ast.Module([*statement.body, *statement.orelse], [])
                bound_names = set(static_analysis.find_bindings([ast.unparse(branches)]))
            elif isinstance(statement, ast.With | ast.For):
                names -= bound_names
            names |= {match[1] for match in PLACEHOLDER.finditer(ast.unparse(statement))}
            changed_names = {*bound_names, *_find_mutated_names(statement)} - self.imported_names
            self.dependencies |= dict.fromkeys(changed_names, self._find_dependencies(names))


def _find_mutated_names(statement: ast.stmt) -> list[str]:
    """Return the `x` of a statement such as `x[0] = 1`, `x.y += 1` or `x.append(1)`."""
    match statement:
        case ast.Assign([target]) | ast.AugAssign(target) | ast.Expr(ast.Call(target)):
            return re.findall(r"^(\w+)[.[]", ast.unparse(target))
    return []
