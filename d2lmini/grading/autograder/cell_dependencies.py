"""Find the cells that a test may depend on, so that its failure can be traced to one of them."""

import builtins
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from d2lmini.common.caching import cache_by_source
from d2lmini.course.notebook_spec import NotebookSpec, find_code_words, find_defined_names
from d2lmini.grading.autograder.cell_alignment import AlignedCell
from d2lmini.grading.autograder.statements import (
    MAX_SOURCE_LENGTH,
    find_reachable,
    parse_statements,
)
from d2lmini.grading.autograder.student_additions import MUTATING_METHODS

DYNAMIC_BINDING_PATTERN = re.compile(r"%(run|load|store)|import +\*|\b(exec|globals|setattr)\(")
# A partly edited stub: a function that has no `return`, and raises at its end.
EDITED_STUB_PATTERN = re.compile(
    r"(?s)def (?!.*\breturn\b).*\n    raise NotImplementedError(\(\))?"
)


@dataclass(frozen=True)
class CellNames:
    writes: set[str]
    reads: set[str]
    imports: set[str]
    is_opaque: bool = False  # the cell may write other names too


class DependencyGraph:
    """Links each cell to the global names that it reads, and each name to its writers."""

    def __init__(self, cells: list[AlignedCell]) -> None:
        self.cells = cells
        sources = {i: cell.source for i, cell in enumerate(cells) if cell.cell_type == "code"}
        is_too_long = sum(map(len, sources.values())) > MAX_SOURCE_LENGTH
        analyze = _match_names if is_too_long else _analyze_cell
        self.names = {index: analyze(source) for index, source in sources.items()}
        provided = (names for i, names in self.names.items() if cells[i].role == "given")
        # Repeating a provided import creates no dependency.
        imported = set().union(*(names.imports for names in provided))
        self.writers: dict[str, list[int]] = defaultdict(list)
        for index, names in self.names.items():
            for name in names.writes if cells[index].role == "given" else names.writes - imported:
                self.writers[name].append(index)

    def find_dependencies(self, test_index: int, answer_indices: list[int]) -> set[int]:
        """Return the indices of a test, its answers, and the earlier cells that they may need."""

        def get_successors(node: int | str) -> Iterable[int | str]:
            if isinstance(node, int):
                return self.names[node].reads
            return (index for index in self.writers.get(node, ()) if index < test_index)

        opaque = [i for i, names in self.names.items() if i < test_index and names.is_opaque]
        words = find_code_words(self.cells[test_index].source)  # a check quotes its answer's name
        roots: list[int | str] = [test_index, *answer_indices, *opaque, *words]
        return {node for node in find_reachable(roots, get_successors) if isinstance(node, int)}

    def find_late_bindings(self, test_index: int, indices: set[int]) -> list[str]:
        """Return the names that student code at `indices` reads, but binds only after the test."""
        reads = (self.names[i].reads for i in indices if self.cells[i].is_student_code)
        names = set().union(*reads) - vars(builtins).keys()
        first = {name: self.writers[name][0] for name in names if self.writers.get(name)}
        return sorted(n for n, i in first.items() if i > test_index and self.cells[i].role == "own")


def find_overwritten_answers(spec: NotebookSpec, cells: list[AlignedCell]) -> dict[int, str]:
    """Return, by cell index, the names that a stub rebinds after the student has defined them."""
    code_cells = {index: cell for index, cell in enumerate(cells) if cell.is_student_code}
    if sum(len(cell.source) for cell in code_cells.values()) > MAX_SOURCE_LENGTH:
        return {}
    answers = [cell.source_index for cell in code_cells.values() if cell.source_index is not None]
    stubs = [each for i in answers for each in parse_statements(spec.student_cells[i].source) or ()]
    stub_texts = {each.text for each in stubs if not each.is_import}
    origins: dict[str, int | None] = {}  # the source index of each name's last definition
    overwritten: dict[str, int] = {}
    for index, cell in code_cells.items():
        for statement in parse_statements(cell.source) or ():
            is_stub = statement.text in stub_texts or EDITED_STUB_PATTERN.fullmatch(statement.text)
            for name in statement.binds & spec.solution_names:
                if not is_stub:
                    origins[name] = cell.source_index
                    overwritten.pop(name, None)
                elif name in origins:
                    origin = origins.pop(name)
                    # A later exercise may reuse the name of an earlier one.
                    if (
                        origin is None
                        or cell.source_index in (None, origin)
                        or name not in find_defined_names(spec.source_cells[origin].source)
                    ):
                        overwritten[name] = index
    return {index: name for name, index in overwritten.items()}


def _match_names(source: str, is_opaque: bool = True) -> CellNames:
    """Return the names that patterns find in `source`, which is not parsed."""
    return CellNames(
        set(find_defined_names(source)), set(find_code_words(source)), set(), is_opaque
    )


@cache_by_source
def _analyze_cell(source: str) -> CellNames:
    statements = parse_statements(source)
    if statements is None:
        return _match_names(source, is_opaque=False)
    writes = set().union(*(each.binds | each.mutates for each in statements))
    calls = (name.split(".") for each in statements for name in each.dotted_names)
    writes |= {parts[0] for parts in calls if parts[-1] in MUTATING_METHODS}
    reads = set().union(*(each.reads for each in statements))
    imports = {name for each in statements for name, _ in each.imports}
    return CellNames(writes, reads, imports, bool(DYNAMIC_BINDING_PATTERN.search(source)))
