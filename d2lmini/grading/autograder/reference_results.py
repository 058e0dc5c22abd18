"""Compute the expected results of one-line checks, in a kernel that runs no student code."""

import ast
import pickle
import threading
from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from d2lmini.checks.solutions import is_check_block
from d2lmini.checks.spec import Check, load_check, parse_verdict_call
from d2lmini.checks.static_analysis import (
    find_bindings,
    find_bound_names,
    find_nonlocal_names,
    find_read_names,
    hash_source,
    list_nodes,
    parse_or_empty,
)
from d2lmini.checks.variants import MAX_CHOICE_COUNT
from d2lmini.common.hashing import compute_digest
from d2lmini.course.cells import find_hidden_test_lines, has_skip_tag
from d2lmini.course.environments.requirements import LessonRequirements
from d2lmini.course.notebook_spec import NotebookSpec, get_cell_role
from d2lmini.grading.autograder.cell_pruning import prune_cells
from d2lmini.grading.autograder.kernel_runner import CELL, KernelRunner, RequestKey, Timeouts
from d2lmini.grading.autograder.preloads import get_interpreter, list_preload_modules
from d2lmini.grading.sandbox.protocol import (
    CellFailure,
    CellRequest,
    CompileRequest,
    KernelRequest,
    KernelSetup,
    VerdictRequest,
)

MAX_CACHED_NOTEBOOKS = 4 * MAX_CHOICE_COUNT  # a notebook with variants takes one for each row
MIN_TIMEOUT_SECONDS = 600  # the students' timeouts do not apply to the author's code
COMPILED = "compiled"

type CheckId = tuple[str, str]  # an exercise's number and name


class ReferenceSolutionError(Exception):
    """The author's answers fail on this machine, so no submission can be evaluated."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail  # may reveal hidden inputs


@dataclass(frozen=True)
class ReferenceResult:
    check: Check  # public: students receive it too
    hidden_cases: list[Any]
    hidden_expected: list[Any]  # never sent to a student's kernel
    requirements: LessonRequirements = field(default_factory=LessonRequirements)

    @cached_property
    def interpreter(self) -> Path:
        return get_interpreter(self.requirements)

    @cached_property
    def public_json(self) -> bytes:
        return self.check.to_json().encode()

    @cached_property
    def verdict_request(self) -> VerdictRequest:
        """Pickled once, since a check may have hundreds of known mistakes."""
        return VerdictRequest(pickle.dumps(self.check))


_cache: OrderedDict[str, tuple[threading.Lock, dict[int, ReferenceResult]]] = OrderedDict()
_cache_lock = threading.Lock()


@lru_cache(maxsize=1024)
def parse_one_line_check(source: str) -> CheckId | None:
    """Return the check's ID if `source` has only imports and one call of `checks.verdict`."""
    body = parse_or_empty(source).body
    statement_count = sum(not isinstance(node, ast.Import | ast.ImportFrom) for node in body)
    return parse_verdict_call(source) if statement_count == 1 else None


def find_reference_tests(spec: NotebookSpec) -> dict[int, CheckId]:
    """Return, by source index, the tests that can be evaluated outside the student's kernel."""
    tests = {}
    for index, cell in enumerate(spec.source_cells):
        public_source = spec.student_cells[index].source
        if get_cell_role(cell) == "test" and (check_id := parse_one_line_check(public_source)):
            if _defines_only_check(cell.source):
                tests[index] = check_id
    return tests


@lru_cache(maxsize=1024)
def _defines_only_check(source: str) -> bool:
    """Return False for a test whose hidden part is empty, or asserts something about the answer."""
    hidden = parse_or_empty(_extract_hidden_source(source)).body
    others = (node for node in hidden if not is_check_block(node))
    return bool(hidden) and not any(isinstance(node, ast.Assert | ast.With) for node in others)


def build_public_checks(spec: NotebookSpec) -> list[Check]:
    """Return the checks that `release` writes for `spec`. This runs unsandboxed, on any OS."""
    references = _compute_references(spec, Timeouts(), sandboxed=False, reuse_released=False)
    return [reference.check for reference in references.values()]


def get_references(
    spec: NotebookSpec, timeouts: Timeouts, sandboxed: bool
) -> dict[int, ReferenceResult]:
    """Return each one-line check's reference by source index, computed once per process."""
    if table := spec.variant_table:
        row_indices = [spec.choices.get(group, 0) for group in table.cell_groups]
        return {
            index: reference
            for row_index in sorted(set(row_indices))
            for index, reference in get_references(
                spec.variant_rows[row_index], timeouts, sandboxed
            ).items()
            if row_indices[index] == row_index
        }
    if not any(parse_verdict_call(cell.source) for cell in spec.student_cells):
        return {}
    key = spec.reference_digest
    with _cache_lock:
        lock, references = _cache.setdefault(key, (threading.Lock(), {}))
        _cache.move_to_end(key)
        if len(_cache) > MAX_CACHED_NOTEBOOKS:
            _cache.popitem(last=False)
    with lock:
        if not references:
            references.update(_compute_references(spec, timeouts, sandboxed, reuse_released=True))
    return references


def compute_check_digests(spec: NotebookSpec) -> dict[int, str]:
    """Return "CELLS-FILES", the digests of the inputs of each `Check`, by source index."""
    files_digest, digests = compute_digest({**spec.files, **spec.judge_files}), {}
    for index in find_reference_tests(spec):
        sources = _list_provided_sources(spec, index), spec.source_cells[index].source
        digests[index] = f"{compute_digest({}, *sources)}-{files_digest}"
    return digests


def _compute_references(
    spec: NotebookSpec, timeouts: Timeouts, sandboxed: bool, reuse_released: bool
) -> dict[int, ReferenceResult]:
    tests, digests = find_reference_tests(spec), compute_check_digests(spec)
    if not tests:
        return {}
    released = {}  # running each known mistake is slow, and `release` may have stored the results
    for index, check_id in tests.items():
        check = load_check(*check_id) if reuse_released else None
        if check and check.digest.partition("-")[0] == digests[index].partition("-")[0]:
            released[index] = check
    seconds = max(timeouts.notebook_seconds, MIN_TIMEOUT_SECONDS)
    files, directory_name = {**spec.files, **spec.judge_files}, f"source/{spec.assignment_id}"
    setup = KernelSetup(frozenset(), lesson_files=files, directory_name=directory_name)
    timeouts, modules = Timeouts(seconds, seconds), list_preload_modules(spec)
    runner = KernelRunner(setup, timeouts, modules, sandboxed, requirements=spec.requirements)
    outcomes = runner.run_requests(dict(_build_requests(spec, tests, released)))
    # Reversed, so that each cell keeps its first failure.
    failures = {i: each.failure for (i, _), each in reversed(outcomes.items()) if each.failure}
    _raise_for_failures(spec, failures)
    references = {}
    for index in tests:
        data, names = outcomes[index, COMPILED].data, list_neighbouring_names(spec, index)
        check = replace(Check(**data["check"]), digest=digests[index], **names)
        if index in released and released[index].cases == check.cases:
            stored = released[index]
            check = replace(
                check,
                mistakes=stored.mistakes,
                extra_cases=stored.extra_cases,
                intermediates=stored.intermediates,
            )
        hidden_expected = data["expected"][len(check.cases) :]
        references[index] = ReferenceResult(
            check, data["hidden"], hidden_expected, spec.requirements
        )
    return references


def _build_requests(
    spec: NotebookSpec, tests: dict[int, CheckId], released: Container[int]
) -> Iterator[tuple[RequestKey, KernelRequest]]:
    cells = {}
    for index, cell in enumerate(spec.source_cells[: max(tests) + 1]):
        role = get_cell_role(cell)
        if index in tests:
            cells[index] = role, _extract_hidden_source(cell.source)
        elif cell.cell_type == "code" and role != "test" and not has_skip_tag(cell):
            cells[index] = role, cell.source
    inputs = {index: (cells[index][0], _reduce_to_inputs(cells[index][1])) for index in tests}
    pruned_sources = prune_cells(cells | inputs)
    for index, (_, source) in cells.items():
        source = pruned_sources.get(index, source)
        yield (index, CELL), CellRequest(source, "given", shows_figures=False)
        if index in tests:
            names = sorted(_collect_bound_names(_list_provided_sources(spec, index)))
            request = CompileRequest(*tests[index], names, include_mistakes=index not in released)
            yield (index, COMPILED), request


def _reduce_to_inputs(source: str) -> str:
    """Return `source`, with each check's block replaced by the notebook's names that it reads."""
    lines = []
    for node in parse_or_empty(source).body:
        if not (isinstance(node, ast.With) and is_check_block(node)):
            lines.append(ast.unparse(node))
            continue
        bound_names: set[str] = set()
        for statement in node.body:
            # `X = X[:3]` reads the notebook's `X`, and a function's parameters are its own.
            is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.For)
            find_names = find_nonlocal_names if is_definition else find_read_names
            lines += sorted(find_names(statement) - bound_names - _find_loop_variables(statement))
            if isinstance(statement, ast.Assign):
                bound_names.update(*map(find_bound_names, statement.targets))
    return "\n".join(lines)


def _find_loop_variables(statement: ast.stmt) -> set[str]:
    """Return the variables of the comprehensions in `statement` that it reads nowhere else."""
    comprehensions = [node for node in list_nodes(statement) if hasattr(node, "generators")]
    local_reads: set[ast.AST] = set()
    for node in comprehensions:
        generators = vars(node)["generators"]
        names = set().union(*(find_bound_names(each.target) for each in generators))
        inside = set(list_nodes(node)) - set(list_nodes(generators[0].iter))
        local_reads |= {each for each in inside if getattr(each, "id", None) in names}
    reads = (
        [node for node in list_nodes(statement) if isinstance(node, ast.Name)]
        if local_reads
        else []
    )
    return {node.id for node in reads} - {node.id for node in reads if node not in local_reads}


def _raise_for_failures(spec: NotebookSpec, failures: dict[int, CellFailure]) -> None:
    for index, failure in sorted(failures.items()):
        if failure.name == "MissingFrameworkError":
            raise ReferenceSolutionError(failure.diagnosis)
        if failure.missing_module:
            raise ReferenceSolutionError(
                f"The lesson needs {failure.missing_module}: install it, or add its package to "
                "the lesson's `requirements` in course.toml."
            )
        if get_cell_role(spec.source_cells[index]) == "test":
            raise ReferenceSolutionError(
                f"Cell {index + 1} of {spec.name} fails with the lesson's own answers "
                f"({failure.name}): run the source notebook to see why.",
                "\n".join(failures[i].detail for i in sorted(failures) if i <= index),
            )


def list_neighbouring_names(spec: NotebookSpec, index: int) -> dict[str, Any]:
    """Return the fields of the `Check` at `index` that describe the cells above and below it."""
    above = [cell for cell in spec.student_cells[:index] if cell.cell_type == "code"]
    below = [cell for cell in spec.student_cells[index + 1 :] if cell.cell_type == "code"]
    names_above = _collect_bound_names(cell.source for cell in above)
    answers = (cell.source for cell in above if get_cell_role(cell) == "answer")
    later_cells = [cell.source for cell in below if get_cell_role(cell) == "given"]
    return {
        "earlier_answers": sorted(_collect_bound_names(answers)),
        "later_names": sorted(_collect_bound_names(later_cells) - names_above),
        "later_cells": sorted(set(map(hash_source, later_cells))),
    }


def _collect_bound_names(sources: Iterable[str]) -> set[str]:
    return set().union(*map(_find_cell_bindings, sources))


@lru_cache(maxsize=256)  # each check of a notebook reads all its cells
def _find_cell_bindings(source: str) -> tuple[str, ...]:
    return tuple(find_bindings([source]))


def _list_provided_sources(spec: NotebookSpec, end_index: int) -> list[str]:
    cells = (cell for cell in spec.source_cells[:end_index] if cell.cell_type == "code")
    return [cell.source.rstrip() for cell in cells if get_cell_role(cell) == "given"]


def _extract_hidden_source(source: str) -> str:
    lines = source.split("\n")
    return "\n".join(lines[number - 1] for number in find_hidden_test_lines(source))
