"""Fill a student's variant with the author's answers."""

import nbformat

from d2lmini.course.cells import find_region_lines
from d2lmini.course.notebook_spec import get_cell_role
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.course.variants.selection import create_variant


def create_answer_key(source: SourceNotebook, identifier: str, student_notebook: bytes) -> bytes:
    """Return `student_notebook` with its answers, and still no hidden test or marking scheme."""
    notebook = nbformat.reads(student_notebook.decode(), as_version=4)
    originals = create_variant(source.outline, identifier).source_cells
    for cell, original in zip(notebook.cells, originals, strict=True):
        if get_cell_role(original) == "answer":
            regions = "MARK SCHEME", "HIDDEN TESTS"
            hidden = {n for region in regions for n in find_region_lines(original.source, region)}
            cell.source = "\n".join(
                line
                for number, line in enumerate(original.source.split("\n"), 1)
                if number not in hidden
                and not any(f"{edge} SOLUTION" in line for edge in ("BEGIN", "END"))
            )
            cell.update({key: original[key] for key in original.keys() & {"attachments"}})
    return f"{nbformat.writes(notebook)}\n".encode()
