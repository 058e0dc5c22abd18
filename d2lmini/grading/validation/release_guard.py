"""Refuse to release a test that its own solution fails."""

from collections.abc import Iterable
from pathlib import Path

from d2lmini.checks.solutions import parse_copy
from d2lmini.common.errors import SourceNotebookError
from d2lmini.course.notebook_spec import get_cell_role
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.grading.autograder.check_files import has_stale_checks
from d2lmini.grading.validation.notebook_validator import NotebookValidator


def reject_failing_solutions(sources: Iterable[SourceNotebook], release_directory: Path) -> None:
    """Raise SourceNotebookError if a solution in `sources` fails one of its tests."""
    messages: list[str] = []
    for source in sources:
        if not _was_verified(source, release_directory):
            for validator in map(NotebookValidator, source.variant_sources):
                faults = validator.iter_solution_faults(include_unanswered=False)
                messages += map(validator.format_finding, faults)
    if messages:
        raise SourceNotebookError("\n".join([*messages, "Nothing was written."]))


def _was_verified(source: SourceNotebook, release_directory: Path) -> bool:
    """Return whether each test has a current check file, whose digest covers the solution."""
    tests = (cell for cell in source.notebook.cells if get_cell_role(cell) == "test")
    if not all("code" in parse_copy(cell.source) for cell in tests):
        return False
    return not has_stale_checks(source, release_directory)
