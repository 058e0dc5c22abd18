"""Turn nbgrader's `### AUTOTEST` comments into assertions."""

import copy
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.preprocessors import InstantiateTests

from d2lmini.common.errors import SourceNotebookError
from d2lmini.common.filesystem import write_atomically
from d2lmini.course.cells import KERNELSPEC
from d2lmini.course.environments.builder import ensure_interpreter
from d2lmini.course.environments.kernelspec import override_python_kernel
from d2lmini.course.environments.requirements import LessonRequirements
from d2lmini.course.settings import AssignmentSettings
from d2lmini.course.student_version import create_preprocessor


def read_templates(
    notebook: NotebookNode, settings: AssignmentSettings, path: Path
) -> dict[str, bytes]:
    """Return `autotests.yml` by name if `notebook` has AUTOTEST lines. It may be above `path`."""
    preprocessor = create_preprocessor(InstantiateTests, settings)
    delimiter = re.escape(preprocessor.autotest_delimiter)
    autotest_line = re.compile(rf"^\s*#.*{delimiter}", re.MULTILINE)
    if not any(
        autotest_line.search(cell.source) for cell in notebook.cells if cell.cell_type == "code"
    ):
        return {}
    name = preprocessor.autotest_filename
    for directory in path.absolute().parents[:3]:
        if (directory / name).is_file():
            return {name: (directory / name).read_bytes()}
    raise SourceNotebookError(f"{path} has AUTOTEST lines, but there is no {name} beside it.")


def expand_autotests(
    source: NotebookNode,
    settings: AssignmentSettings,
    path: Path,
    files: Mapping[str, bytes],
    requirements: LessonRequirements,
) -> NotebookNode:
    """Return `source` with its AUTOTEST lines expanded.

    This runs the reference solutions in a temporary copy of `files`, which they may modify.
    """
    notebook = copy.deepcopy(source)
    notebook.metadata.kernelspec = KERNELSPEC
    interpreter = ensure_interpreter(requirements)
    with override_python_kernel(interpreter), tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "1", "2", "3")  # `files` may start with ../../../
        for name, content in files.items():
            write_atomically(directory / name, content)
        try:
            preprocessor = create_preprocessor(InstantiateTests, settings)
            preprocessor(notebook, {"metadata": {"path": directory}})
        except Exception as error:  # nbgrader raises many kinds, a bare Exception among them
            cause = getattr(error, "evalue", "") or repr(error)
            raise SourceNotebookError(
                f"The AUTOTEST lines of {path} cannot be expanded: {cause}."
            ) from None
    return notebook
