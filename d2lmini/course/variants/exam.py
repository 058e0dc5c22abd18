"""Remove the hints from an exam's student version, and reject a test that would give a verdict."""

import ast
import re
from pathlib import Path
from urllib.parse import unquote

from nbformat import NotebookNode

from d2lmini.checks.spec import VERDICT_CALL_PATTERN
from d2lmini.checks.static_analysis import parse_cell
from d2lmini.common.errors import SourceNotebookError
from d2lmini.course.cells import get_grade_id
from d2lmini.course.notebook_spec import get_cell_role

# An element with no other inside it. A browser ends an unclosed one with its cell.
INNERMOST_DETAILS = re.compile(
    r"<details\b(?:(?!<details\b).)*?(?:</details\s*>|\Z)", re.DOTALL | re.IGNORECASE
)


def remove_hints(student_notebook: NotebookNode) -> None:
    """Delete the `<details>` elements of `student_notebook`, and the images that only they show."""
    for cell in student_notebook.cells:
        while cell.cell_type == "markdown" and INNERMOST_DETAILS.search(cell.source):
            cell.source = INNERMOST_DETAILS.sub("", cell.source).rstrip()
        for name in list(cell.get("attachments", ())):
            if unquote(name) not in unquote(cell.source):
                del cell.attachments[name]


def reject_visible_tests(student_notebook: NotebookNode, path: Path) -> None:
    """Raise if a test in `student_notebook` has code other than imports and `checks.verdict`."""
    for cell in student_notebook.cells:
        if get_cell_role(cell) == "test":
            tree = parse_cell(VERDICT_CALL_PATTERN.sub("import d2lmini", cell.source))
            if not tree or not all(isinstance(s, ast.Import | ast.ImportFrom) for s in tree.body):
                raise SourceNotebookError(
                    f"{path} is an exam, but students could read the test {get_grade_id(cell)}:"
                    " put its code between ### BEGIN HIDDEN TESTS and ### END HIDDEN TESTS."
                )
