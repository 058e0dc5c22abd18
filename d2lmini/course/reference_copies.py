"""Generate the copy of each reference that a source notebook keeps for stock nbgrader."""

import ast
from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from d2lmini.checks import solutions, spec
from d2lmini.checks.static_analysis import parse_or_empty
from d2lmini.course.cells import get_grade_id, get_nbgrader_metadata, has_skip_tag


def refresh_copies(cells: Sequence[NotebookNode]) -> None:
    """Rewrite in place the copy in each `with checks.define()` cell, from the answers above it."""
    cells_above = []
    for cell in (each for each in cells if each.cell_type == "code" and not has_skip_tag(each)):
        metadata, call = get_nbgrader_metadata(cell), spec.parse_verdict_call(cell.source)
        if not call:
            cells_above.append((cell.source, bool(metadata.get("solution"))))
        elif "checks.define()" in cell.source:
            tree, copy = parse_or_empty(cell.source), {}
            if not solutions.find_method_calls(tree, "right"):
                copy["code"] = solutions.extract_reference(call[1], cells_above)
            # With an assertion beside it, the check alone does not decide the score.
            has_assertion = any(isinstance(node, ast.Assert) for node in tree.body)
            if solutions.find_method_calls(tree, "part") and not has_assertion:
                copy["points"] = metadata.get("points", 0)
            cell.source = _replace_copy(cell.source, solutions.format_copy(copy) if copy else "")


def build_refreshed_file(path: Path, cells: Sequence[NotebookNode]) -> bytes | None:
    """Return the notebook at `path` with the copies of `cells`, or None if it has them already."""
    matches = {get_grade_id(cell): solutions.COPY_PATTERN.search(cell.source) for cell in cells}
    notebook = nbformat.reads(path.read_text("utf-8-sig"), as_version=4)
    is_stale = False
    for cell in notebook.cells:
        if cell.cell_type == "code" and "checks.define()" in cell.source and get_grade_id(cell):
            match = matches.get(get_grade_id(cell))
            source = _replace_copy(cell.source, match[0] if match else "")
            if source != cell.source:
                warning = solutions.STALE_COPY_WARNING
                cell.outputs = [output for output in cell.outputs if output.get("text") != warning]
                cell.source, is_stale = source, True
    return f"{nbformat.writes(notebook)}\n".encode() if is_stale else None


def _replace_copy(source: str, line: str) -> str:
    """Return `source` with `line`, if it is not empty, as the only copy after the check's block."""
    lines = [each for each in source.split("\n") if not solutions.COPY_PATTERN.match(each)]
    block = next(filter(solutions.is_check_block, parse_or_empty("\n".join(lines)).body), None)
    if block and line:
        index = block.end_lineno or 0
        while index < len(lines) and not lines[index].strip():  # a formatter's blank lines
            index += 1
        lines.insert(index, line)
    return "\n".join(lines)
