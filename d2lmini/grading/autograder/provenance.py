"""Detect a submission that holds parts of the source notebook which students were not given."""

from nbformat import NotebookNode

from d2lmini.course.cells import find_region_lines
from d2lmini.course.notebook_spec import (
    NotebookSpec,
    get_cell_role,
    normalize_lines,
    normalize_source,
)
from d2lmini.grading.autograder.cell_alignment import has_valid_checksum

REGION_DESCRIPTIONS = {"HIDDEN TESTS": "hidden tests", "MARK SCHEME": "marking scheme"}
# A student's own assertion can equal a short hidden one by chance.
MIN_MATCH_LENGTH = 60


def find_private_content(spec: NotebookSpec, notebook: NotebookNode) -> str:
    """Return the description of a private region of `spec` that `notebook` holds, or else ""."""
    public_lines = _collect_lines(spec.student_cells)
    submitted_lines = _collect_lines(notebook.cells) - public_lines
    found = _match_regions(spec, submitted_lines, public_lines)
    if found:  # an earlier release may have shown what the source now hides
        edited_cells = [cell for cell in notebook.cells if not has_valid_checksum(cell)]
        found = _match_regions(spec, _collect_lines(edited_cells) - public_lines, public_lines)
    return found


def _match_regions(spec: NotebookSpec, submitted_lines: set[str], public_lines: set[str]) -> str:
    answer_lines = _collect_lines([c for c in spec.source_cells if get_cell_role(c) == "answer"])
    for region, description in REGION_DESCRIPTIONS.items():
        matched_lines: set[str] = set()
        for cell in (each for each in spec.source_cells if region in each.source):
            lines = cell.source.split("\n")
            private_lines = [lines[n - 1] for n in find_region_lines(cell.source, region)]
            if not private_lines:
                continue
            body = set(map(normalize_source, private_lines[1:-1])) - public_lines
            # `read_source_notebook` appends nbgrader's marker to a course's own.
            markers = private_lines[0], private_lines[0].removesuffix(f"  # BEGIN {region}")
            if not submitted_lines.isdisjoint(map(normalize_source, markers)):
                return description
            if body <= submitted_lines:
                matched_lines |= body - answer_lines if cell.cell_type == "code" else body
        if sum(map(len, matched_lines)) >= MIN_MATCH_LENGTH:
            return description
    return ""


def _collect_lines(cells: list[NotebookNode]) -> set[str]:
    return {""}.union(*(normalize_lines(cell.source) for cell in cells))
