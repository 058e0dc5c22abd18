"""Add the import guard that tells a student how to install the course."""

from nbformat import NotebookNode

from d2lmini import frameworks
from d2lmini.common.imports import find_imports
from d2lmini.course.cells import get_nbgrader_metadata

# Colab's own advice for a missing module is `pip install` by name, which would not fetch ours.
PREAMBLE = """\
try:
    import d2lmini.frameworks
except ModuleNotFoundError:
    raise RuntimeError(
        "The course is not installed here, and is not on PyPI. In Colab, upload the course's "
        "file, and run `%pip install --no-deps ./ITS_NAME`. Elsewhere, start with `d2lmini lab`."
    ) from None
"""


def add_preamble(notebook: NotebookNode) -> None:
    """Prepend `PREAMBLE` to the first code cell, if it is provided and imports d2lmini."""
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    metadata = get_nbgrader_metadata(code_cells[0]) if code_cells else {}
    if not code_cells or metadata.get("solution") or metadata.get("grade"):
        return
    source = code_cells[0].source
    imports_d2lmini = any(i.package == "d2lmini" and i.is_top_level for i in find_imports(source))
    must_come_first = source.startswith(("%%", PREAMBLE)) or "__future__" in source
    if imports_d2lmini and not must_come_first:
        code_cells[0].source = f"{PREAMBLE}{_build_require_call(code_cells)}\n{source}"


def _build_require_call(code_cells: list[NotebookNode]) -> str:
    """Return a `require` call for the libraries in `code_cells` that have no helper module."""
    needed = frameworks.find_imported_libraries(cell.source for cell in code_cells)
    names = [f'"{name}"' for name in needed if name not in frameworks.FRAMEWORKS]
    return f"d2lmini.frameworks.require({', '.join(names)})\n" if names else ""
