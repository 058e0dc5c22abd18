"""Determine the requirements of the lesson that a notebook is a copy of."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from nbformat import NotebookNode

from d2lmini.common.imports import find_imports
from d2lmini.course.environments.requirements import (
    LIBRARY_MODULES,
    SCIENTIFIC_PACKAGES,
    LessonRequirements,
    derive_requirements,
)
from d2lmini.course.manifest import find_manifest_path, read_manifest
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.student.released_files import find_workspace, read_released_manifest


def derive_notebook_requirements(
    path: Path, notebook: NotebookNode, released: NotebookSpec | None
) -> LessonRequirements:
    """Return the requirements of `notebook`, at `path`. `released` is its lesson, if known.

    A student's own imports do not count for a released lesson, as in grading. But if she imports
    one of the `SCIENTIFIC_PACKAGES` that is missing here, the result is what grading requires.
    """
    workspace = find_workspace(path)
    if not workspace and find_manifest_path(path.parent):  # in an instructor's course
        options, released = read_manifest(path.parent).get_lesson(path.stem), None
    else:
        name = released.name if released else str(path.resolve())
        manifest = read_released_manifest(workspace, [path.parent])
        options = manifest.select_lessons([name]).get_lesson(name)
    cells = released.student_cells if released else notebook.cells
    code = (cell.source for cell in cells if cell.cell_type == "code")
    imported_modules = _find_imported_modules(path, notebook)
    scientific_modules = imported_modules & {LIBRARY_MODULES[each] for each in SCIENTIFIC_PACKAGES}
    is_any_missing = not all(map(find_spec, scientific_modules))
    return derive_requirements(options, code, {}, for_grading=is_any_missing)


def _find_imported_modules(path: Path, notebook: NotebookNode) -> set[str]:
    """Return the top-level modules that `notebook` imports, also through files beside `path`."""
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    modules: set[str] = set()
    while sources:
        for module in {each.package for each in find_imports(sources.pop())} - modules:
            modules.add(module)
            with suppress(OSError):
                sources.append((path.parent / f"{module}.py").read_text("utf-8-sig", "replace"))
    return modules
