"""Copy the instructor's assignments into the class's `source/`, and keep replaced editions."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path

from d2lmini.common.errors import InvalidInputError, UserError
from d2lmini.common.filesystem import read_directory
from d2lmini.course.loader import Assignment, Course
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.grading.course_reader import find_source_notebooks, read_course
from d2lmini.grading.models.questions import Question, list_questions
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.edition_store import store_edition

DEFAULT_LAYOUT = {
    "db_url": "/gradebook.db",
    "directory_structure": "{nbgrader_step}/{student_id}/{assignment_id}",
    **{f"{step}_directory": step for step in ("source", "submitted", "autograded", "feedback")},
}
LAYOUT_OPTION = re.compile(
    rf"""^\s*c\.\w+\.({"|".join(DEFAULT_LAYOUT)}) *=.*?["']([^"']*)["']""", re.M
)


def resolve_solutions_directory(class_directory: ClassDirectory, requested: Path | None) -> Path:
    """Return `requested`, or else the previous --solutions, the class's source/, or solutions/."""
    class_source, previous = class_directory.source_directory, class_directory.settings.solutions
    if requested:
        return requested
    if previous and Path(previous).is_dir():
        return Path(previous)
    return class_source if class_source.is_dir() else Path(previous or "solutions")


def load_class_course(
    class_directory: ClassDirectory, directory: Path, excluded_paths: list[Path]
) -> Course:
    """Return the assignments in `directory`, and those that only the class still has."""
    class_source = class_directory.source_directory
    if class_directory.is_plain_nbgrader_course:
        _require_default_layout(class_directory)
    root = class_directory.root
    course = read_course(directory, [root, *excluded_paths], stored_directory=class_source)
    sources = [source for each in course.assignments.values() for source in each.sources.values()]
    if any(source.path.resolve().parent == root for source in sources):
        raise InvalidInputError(f"--class {root} holds the source notebooks: name a new directory.")
    if class_source.is_dir() and directory.resolve() not in (root, class_source):
        is_same_directory = class_directory.settings.solutions == str(directory.resolve())
        _reject_renamed_notebooks(class_source, sources, is_same_directory)
    return course


def _require_default_layout(class_directory: ClassDirectory) -> None:
    """Raise for a custom nbgrader layout, in which no submission or mark would be found."""
    path = class_directory.config_path
    config = path.read_text(errors="replace") if path.exists() else ""
    for option, value in LAYOUT_OPTION.findall(config):
        if not value.endswith(DEFAULT_LAYOUT[option]):
            raise InvalidInputError(
                f"{path} sets CourseDirectory.{option}, and a class needs nbgrader's default"
                " layout: give that course as --solutions, and a new directory as --class."
            )


def _reject_renamed_notebooks(
    class_source: Path, sources: list[SourceNotebook], is_same_directory: bool
) -> None:
    """Raise if `sources` has a renamed notebook: its marks and old tests are stored by name."""
    provided = [each for each in sources if not each.path.resolve().is_relative_to(class_source)]
    added = [s for s in provided if not (class_source / s.assignment_id / s.path.name).exists()]
    if not added:
        return
    names = {source.name for source in provided}
    removed = [each for each in find_source_notebooks(class_source) if each.name not in names]
    for old, new in product(removed, added):
        features = old.outline.content_features
        is_similar = len(features & new.outline.content_features) > 0.8 * len(features)
        is_related = is_same_directory or new.assignment_id == old.assignment_id
        if is_related and is_similar and old.outline.graded_cells:
            old_path = old.path.relative_to(class_source) if "/" in old.name else old.path.name
            raise InvalidInputError(f"This class knows {new.path} as {old_path}: rename it back.")


def is_in_place(class_directory: ClassDirectory, assignment: Assignment) -> bool:
    """Return whether the instructor edits `assignment` directly in the class's source/."""
    class_copy = (class_directory.source_directory / assignment.name).resolve()
    return all(source.path.resolve().parent == class_copy for source in assignment.sources.values())


def find_outdated_copy(
    class_directory: ClassDirectory, assignment: Assignment
) -> Assignment | None:
    """Return the class's copy of `assignment` if it must be replaced. Raise if it was edited."""
    directory = class_directory.source_directory / assignment.name
    if is_in_place(class_directory, assignment):
        return None
    if read_directory(directory) in ({}, assignment.files):
        return None
    installed_version = class_directory.settings.installed_versions.get(assignment.name)
    with suppress(UserError, KeyError):
        class_copy = read_course(class_directory.source_directory).assignments[assignment.name]
        if class_copy.version in (assignment.version, installed_version):
            return class_copy
    origin = next(iter(assignment.sources.values())).path
    raise UserError(
        f"{directory} was edited, but tests come from {origin}: "
        "make the change there and delete the class's copy."
    )


def install_assignment(
    class_directory: ClassDirectory, assignment: Assignment, replaced: Assignment | None
) -> None:
    """Copy `assignment` into the class. `replaced` is the result of `find_outdated_copy`."""
    if is_in_place(class_directory, assignment):
        store_edition(class_directory, assignment)  # it may be edited before the next run
        return
    directory = class_directory.source_directory / assignment.name
    if replaced:
        store_edition(class_directory, replaced, replacement=assignment)
    if replaced or not any(directory.glob("*")):
        class_directory.replace_directory(directory, assignment.files)
    if class_directory.settings.installed_versions.get(assignment.name) != assignment.version:
        class_directory.settings.installed_versions[assignment.name] = assignment.version
        class_directory.save_settings()


def read_questions(class_directory: ClassDirectory) -> dict[tuple[str, str], dict[str, Question]]:
    """Return the class's questions by (assignment id, notebook id), then by grade id."""
    paths = sorted(class_directory.source_directory.glob("*/*.ipynb"))
    cache_key = [(path, path.stat().st_mtime_ns) for path in paths]
    return _read_questions_cached(class_directory.source_directory, *cache_key)


@lru_cache(maxsize=1)
def _read_questions_cached(
    source_directory: Path, *cache_key: object
) -> dict[tuple[str, str], dict[str, Question]]:
    assignments = read_course(source_directory).assignments if cache_key else {}
    return {
        (name, stem): list_questions(source.outline)
        for name, assignment in assignments.items()
        for stem, source in assignment.sources.items()
    }
