"""Choose a kernel's interpreter and preloaded modules. Each combination has its own fork server."""

import re
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from d2lmini.common.errors import EnvironmentUnavailableError
from d2lmini.common.imports import find_imports
from d2lmini.course.environments.builder import ensure_interpreter
from d2lmini.course.environments.requirements import LessonRequirements
from d2lmini.course.notebook_spec import NotebookSpec

# A module is preloaded if its pattern matches an import of the lesson or of the student.
BASE_PATTERNS = {
    "d2lmini.widgets": r"d2lmini|matplotlib|ipywidgets",
    "d2lmini.numpy": r"d2lmini|matplotlib",
}
LIBRARY_PATTERNS = {  # in this order, so that servers share the longest prefix
    "scipy.stats": r"scipy\b.*\bstats|sklearn|statsmodels",
    "pandas": r"pandas|sklearn|statsmodels",
    "sklearn.linear_model": r"sklearn",
    "statsmodels.api": r"statsmodels",
}
FRAMEWORK_PATTERNS = {
    "d2lmini.tensorflow": r"tensorflow|keras",
    "d2lmini.mxnet": r"mxnet",
    "d2lmini.mindspore": r"mindspore",
    "d2lmini.torch": r"\btorch",
    "d2lmini.jax": r"\bjax",
}
RETRY_INTERVAL_SECONDS = 60  # otherwise each submission would repeat a failed build

_failures: dict[LessonRequirements, tuple[float, str]] = {}  # the time to retry, and the message
_locks: dict[LessonRequirements, threading.Lock] = {}


class LessonEnvironmentError(EnvironmentUnavailableError):
    """One lesson's environment cannot be built. Other lessons can still be graded."""


def get_interpreter(requirements: LessonRequirements) -> Path:
    """Return the interpreter for `requirements`, and build its environment if necessary."""
    with _locks.setdefault(requirements, threading.Lock()):
        retry_time, message = _failures.get(requirements, (0.0, ""))
        if time.monotonic() >= retry_time:
            try:
                return ensure_interpreter(requirements)
            except EnvironmentUnavailableError as error:
                message = str(error)
                _failures[requirements] = time.monotonic() + RETRY_INTERVAL_SECONDS, message
    raise LessonEnvironmentError(message)


def list_preload_modules(spec: NotebookSpec, answers: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the modules to preload for the imports of `spec` and of the student's `answers`."""
    lesson_imports = _list_imports(c.source for c in spec.source_cells if c.cell_type == "code")
    student_code = "\n".join(answers)
    if "SKLearn" in student_code:  # Keras's wrappers need scikit-learn to be imported first
        lesson_imports += "\nsklearn"
    imports = f"{lesson_imports}\n{_list_imports([student_code])}"
    frameworks = _select_modules(FRAMEWORK_PATTERNS, imports)
    # Otherwise a class could import a framework again for each combination of libraries.
    libraries = _select_modules(LIBRARY_PATTERNS, lesson_imports if frameworks else imports)
    return *_select_modules(BASE_PATTERNS, imports), *libraries, *frameworks


def _list_imports(sources: Iterable[str]) -> str:
    return "\n".join(each.qualified_name for source in sources for each in find_imports(source))


def _select_modules(patterns: dict[str, str], imports: str) -> list[str]:
    return [module for module, pattern in patterns.items() if re.search(pattern, imports)]
