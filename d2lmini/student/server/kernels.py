"""Find the environment that a notebook's kernel needs."""

from contextlib import suppress
from pathlib import Path

from d2lmini.common.errors import UserError
from d2lmini.course import notebook_parser
from d2lmini.course.environments.interpreters import find_interpreter
from d2lmini.course.environments.requirements import LessonRequirements
from d2lmini.student.discovery import read_lesson_content
from d2lmini.student.lesson_requirements import derive_notebook_requirements
from d2lmini.student.notebook_recovery import read_last_save
from d2lmini.student.released_files import ReleasedLessons, find_fetched_directory, find_workspace


def read_lesson_requirements(path: Path) -> LessonRequirements | None:
    """Return the requirements of the notebook at `path`, or None if it is not a lesson."""
    workspace = find_workspace(path)
    with suppress(OSError, notebook_parser.NotANotebookError):
        if (workspace and path.suffix == ".ipynb") or read_lesson_content(path):
            notebook = notebook_parser.parse_notebook(read_last_save(path))
            lessons = ReleasedLessons(find_fetched_directory(path) or workspace)
            released = lessons.identify_lesson(notebook, path)
            return derive_notebook_requirements(path, notebook, released)
    return None


def find_kernel_interpreter(path: Path) -> Path | None:
    """Return the interpreter for the lesson at `path`, or None if it has none yet."""
    with suppress(UserError):  # the notebook's banner reports an invalid course.toml
        if requirements := read_lesson_requirements(path):
            return find_interpreter(requirements)
    return None
