"""Our source notebooks, and test parameters that carry a `requires` marker."""

from pathlib import Path

import nbformat
import pytest

from d2lmini import frameworks

SOLUTIONS_DIRECTORY = Path(__file__).parents[2] / "solutions"
SOURCE_PATHS = sorted(SOLUTIONS_DIRECTORY.glob("*.ipynb"))
# The problem sets and the exam. A student's cells differ from their source cells.
PROBLEM_SET_PATHS = [path for path in SOURCE_PATHS if b"define_variants" in path.read_bytes()]
LESSON_PATHS = [path for path in SOURCE_PATHS if path not in PROBLEM_SET_PATHS]
SAMPLED_LESSONS = "01", "03", "04"


def get_framework_marks(module):
    """Return the marks for a case that imports `module`, which is "numpy" or a framework."""
    return [] if module == "numpy" else [pytest.mark.requires(module)]


def mark_frameworks(modules):
    """Return a parameter for each name in `modules`, which requires that module."""
    return [pytest.param(module, marks=get_framework_marks(module)) for module in modules]


def mark_lessons(lesson_names, is_sampled=False):
    """Return a parameter for each of `lesson_names`, which requires the lesson's framework.

    With `is_sampled`, those outside `SAMPLED_LESSONS` are `exhaustive`.
    """
    parameters = []
    for lesson_name in lesson_names:
        cells = nbformat.read(SOLUTIONS_DIRECTORY / f"{lesson_name}.ipynb", as_version=4).cells
        sources = [cell.source for cell in cells if cell.cell_type == "code"]
        names = frameworks.find_imported_libraries(sources)
        modules = [each.module for name, each in frameworks.FRAMEWORKS.items() if name in names]
        marks = [*map(pytest.mark.requires, modules)]
        if is_sampled and lesson_name[:2] not in SAMPLED_LESSONS:
            marks.append(pytest.mark.exhaustive)
        parameters.append(pytest.param(lesson_name, marks=marks))
    return parameters
