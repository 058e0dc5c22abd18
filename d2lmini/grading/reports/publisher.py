"""Update a class's late penalties, feedback pages, CSV files and report from its gradebook.

This runs no notebook and does not take the class's lock, so it can run during `d2lmini grade`.
"""

import secrets
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.hashing import compute_digest
from d2lmini.course.manifest import read_manifest
from d2lmini.course.release import read_if_exists
from d2lmini.grading.lms.adapters.directory import EXCHANGE_FILENAMES, SECRET_FILENAME
from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.reports.class_report import write_report
from d2lmini.grading.reports.csv_reports import CSV_FILES, write_csv_reports
from d2lmini.grading.reports.deadlines import apply_late_penalties
from d2lmini.grading.reports.feedback import render_feedback
from d2lmini.grading.reports.grade_summary import read_grades
from d2lmini.grading.reports.similar_answers import update_similar_answers
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.graded_notebooks import read_graded_cells
from d2lmini.grading.storage.tables import PACKAGE_VERSION


def publish_reports(class_directory: ClassDirectory, gradebook: Gradebook) -> list[SubmissionGrade]:
    """Write everything that derives from `gradebook`, and return the grades."""
    root, files = class_directory.root, class_directory.files
    # The lock keeps a slower process from overwriting the files with older data.
    with FileLock(class_directory.private_directory / "publishing"):
        apply_late_penalties(gradebook)
        grades = read_grades(gradebook)
        assignment_order = _sort_assignments(class_directory, grades)
        _write_feedback(class_directory, gradebook, grades)
        with files.overwrite_files([root / name for name in CSV_FILES]):
            write_csv_reports(root, grades, assignment_order)
        with files.overwrite_files([root / "report.html"]):
            pairs = update_similar_answers(class_directory, grades)
            write_report(root, grades, class_directory.get_feedback_path, pairs, assignment_order)
    return grades


def render_feedback_page(
    class_directory: ClassDirectory, grade: SubmissionGrade, notebook_id: str
) -> bytes:
    """Return the encoded feedback page of `grade` for the notebook `notebook_id`."""
    key = grade.student_id, grade.assignment_id
    path = class_directory.get_notebook_path("autograded", *key, notebook_id)
    cells = read_graded_cells(path) if grade.points else []
    grade = grade.select_notebook(notebook_id) if grade.points else grade
    return render_feedback(grade, cells)


def _sort_assignments(class_directory: ClassDirectory, grades: list[SubmissionGrade]) -> list[str]:
    """Return the assignment ids in `grades`, in the course's order or else by name."""
    names = sorted({grade.assignment_id for grade in grades if grade.assignment_id})
    # `grade` reports an invalid course.toml. Marking must continue while it is being edited.
    with suppress(InvalidInputError, OSError):
        if solutions := class_directory.settings.solutions:
            return read_manifest(Path(solutions)).sort_lessons(names)
    return names


def _write_feedback(
    class_directory: ClassDirectory, gradebook: Gradebook, grades: list[SubmissionGrade]
) -> None:
    records = gradebook.read_records()
    new_digests = {}
    secret_paths = class_directory.root.glob(f"submitted/*/*/{SECRET_FILENAME}")
    collected_ids = {path.parent.name for path in secret_paths}
    for grade in grades:
        key = grade.student_id, grade.assignment_id
        if key not in records:  # a concurrent run has reassigned the submission
            continue
        notebook_ids = grade.notebook_ids if grade.points else grade.notebook_ids[:1]
        notebook_ids = notebook_ids or (grade.assignment_id or "unreadable",)
        paths = {
            notebook_id: class_directory.get_feedback_path(*key, notebook_id)
            for notebook_id in notebook_ids
            if grade.status != "missing"
        }
        feedback_digest = compute_digest({}, records[key].fingerprint, grade, PACKAGE_VERSION)
        if paths and grade.assignment_id in collected_ids:
            _copy_exchange_files(class_directory, grade)
        is_current = records[key].feedback_digest == feedback_digest
        if is_current and all(path.exists() for path in paths.values()):
            continue
        for notebook_id, path in paths.items():
            page = render_feedback_page(class_directory, grade, notebook_id)
            class_directory.files.write_file(path, page)
        for notebook_id in set(grade.notebook_ids) - paths.keys():
            class_directory.files.delete_path(class_directory.get_feedback_path(*key, notebook_id))
        new_digests[key] = feedback_digest
    if new_digests:
        with gradebook.begin_transaction():
            current = gradebook.read_records()
            for key in new_digests.keys() & current.keys():
                current[key].feedback_digest = new_digests[key]


def _copy_exchange_files(class_directory: ClassDirectory, grade: SubmissionGrade) -> None:
    """Write the files by which `nbgrader release_feedback` addresses the pages of `grade`."""
    key = grade.student_id, grade.assignment_id
    # submitted/ may hold a later attempt than the one that was graded.
    origin = class_directory.get_directory("autograded" if grade.points else "submitted", *key)
    for name in EXCHANGE_FILENAMES:
        path = class_directory.get_directory("feedback", *key) / name
        content, previous = read_if_exists(origin / name), read_if_exists(path)
        # One missing file would abort the release for all students. Work from outside the
        # exchange gets a random secret, so that nobody can fetch its pages.
        if not content and not previous:
            content = secrets.token_hex(64).encode() if name == SECRET_FILENAME else b"unknown"
        if content and content != previous:
            class_directory.files.write_file(path, content)
