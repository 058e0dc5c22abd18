"""The plugins that a class's `nbgrader_config.py` names, so that nbgrader's commands and the
formgrader give the same scores, isolation and feedback as `d2lmini grade`."""

from functools import partial
from pathlib import Path
from typing import Any

import nbformat
from nbconvert.exporters import Exporter, NotebookExporter
from nbformat import NotebookNode
from nbgrader.converters.base import NbGraderException
from nbgrader.preprocessors import NbGraderPreprocessor
from traitlets import default

from d2lmini.common.errors import InvalidInputError, UserError
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.pipeline import executors
from d2lmini.grading.pipeline.scheduler import GradingScheduler, read_tests
from d2lmini.grading.pipeline.source_validation import validate_tests
from d2lmini.grading.reports.deadlines import apply_late_penalties
from d2lmini.grading.reports.feedback import render_feedback
from d2lmini.grading.reports.grade_summary import read_grades
from d2lmini.grading.sandbox import environment
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.edition_store import read_stored_edition
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.tables import SubmissionKey


class Autograde(NotebookExporter):
    """Replaces the loop of `nbgrader autograde`, which deletes graded files before any hook runs.

    The exporter is the only configurable object that nbgrader instantiates before that loop.
    """

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent=parent, **options)
        parent.convert_notebooks = partial(_run_autograde, parent)


class Grade(NbGraderPreprocessor):
    """The preprocessor that a format 1 class names. Running it migrates that class."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        metadata = resources["nbgrader"]
        class_directory, key = _open_current_class(), (metadata["student"], metadata["assignment"])
        _grade_submissions(class_directory, [key], force=True)
        path = class_directory.get_notebook_path("autograded", *key, metadata["notebook"])
        return nbformat.read(path, as_version=4), resources


class Feedback(Exporter):
    """Replaces the exporter of `nbgrader generate_feedback`."""

    @default("file_extension")
    def _file_extension_default(self) -> str:
        return ".html"

    def from_notebook_node(self, nb: NotebookNode, resources: Any = None, **_: Any) -> Any:
        metadata = resources["nbgrader"]
        student_id, assignment_id = metadata["student"], metadata["assignment"]
        with Gradebook(_open_current_class().database_path) as gradebook:
            apply_late_penalties(gradebook, student_id)
            grades = {each.assignment_id: each for each in read_grades(gradebook, student_id)}
        if (grade := grades.get(assignment_id)) is None:
            raise UserError(f"Autograde {assignment_id} for {student_id} again, with --force.")
        page = render_feedback(
            grade.select_notebook(metadata["notebook"]), nb.cells if grade.points else []
        )
        return page.decode(), {**resources, "output_extension": ".html"}


def _open_current_class() -> ClassDirectory:
    return open_class(Path.cwd())  # nbgrader's converters run in the course's root


def _run_autograde(converter: Any) -> None:
    excluded = converter.coursedir.student_id_exclude.split(",")
    paths = sorted(map(Path, converter.assignments))
    keys = [(each.parent.name, each.name) for each in paths if each.parent.name not in excluded]
    try:
        graded = _grade_submissions(_open_current_class(), keys, converter.force)
    except UserError as error:
        converter.log.error(str(error))
        raise NbGraderException(str(error)) from None
    converter.log.info("Graded %d of %d submissions.", len(graded), len(keys))
    converter.run_post_convert_hook()


def _grade_submissions(
    class_directory: ClassDirectory, keys: list[SubmissionKey], force: bool
) -> list[SubmissionKey]:
    environment.require_private_paths([class_directory.root])
    with (
        class_directory.acquire_lock(),
        Gradebook(class_directory.database_path) as gradebook,
        executors.open_local_pool(executors.count_cores(), sandboxed=True) as pool,
    ):
        source_directory = class_directory.root / "source"
        course = read_course(source_directory)
        assignment_ids = {assignment_id for _, assignment_id in keys}
        if unknown_ids := assignment_ids - course.assignments.keys():
            message = f"{source_directory} has no assignment {min(unknown_ids)} with points."
            raise InvalidInputError(message)
        tests = {
            name: read_tests(class_directory, course.assignments[name]) for name in assignment_ids
        }
        for each in tests.values():
            previous = read_stored_edition(class_directory, each.assignment)
            validate_tests(gradebook, each, previous, pool, force)
        scheduler = GradingScheduler(class_directory, gradebook, tests, course.matcher)
        scheduler.sync_gradebook()
        outdated = scheduler.invalidate_outdated(keys, set(keys) if force else ())
        graded = list(scheduler.grade_submissions(outdated, pool))
        apply_late_penalties(gradebook)
        records = gradebook.read_records()
        for student_id, assignment_id in graded:
            record = records[student_id, assignment_id]
            if error_message := record.unreadable_reason or record.error_message:
                raise UserError(f"{student_id}'s {assignment_id} has no score. {error_message}")
    return graded
