"""Keep the students' directories consistent with the records, also after a killed run."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from d2lmini.common.filesystem import read_directory
from d2lmini.common.hashing import compute_digest
from d2lmini.common.serialization import decode
from d2lmini.course.notebook_parser import NotANotebookError, parse_notebook
from d2lmini.grading.ingestion.file_classification import serialize_notebook
from d2lmini.grading.ingestion.file_grouping import get_relative_path
from d2lmini.grading.ingestion.importer import differ_in
from d2lmini.grading.lms.adapters.directory import TIMESTAMP_FILENAME
from d2lmini.grading.models.submissions import AttemptNotebook, is_document
from d2lmini.grading.storage.class_directory import STAGES, ClassDirectory
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.tables import NOT_GRADED_MESSAGE, SubmissionRecord


def sync_submissions(
    class_directory: ClassDirectory, gradebook: Gradebook, cache: Mapping[str, bytes]
) -> None:
    """Copy each selected attempt to submitted/, and reset the records of deleted submissions.

    `cache` has the normalized notebooks that this run has parsed, by content digest.
    """
    written_keys, deleted_keys = [], []
    for key, record in gradebook.read_records(is_submitted=True).items():
        attempts_directory = class_directory.get_directory("attempts", *key)
        selected = record.selected_notebooks
        sources = (attempts_directory / each["folder"] / each["path"] for each in selected.values())
        copies = (class_directory.get_notebook_path("submitted", *key, name) for name in selected)
        if selected and all(path.exists() for path in sources):
            is_outdated = differ_in(selected, record.copied_notebooks, "content", "folder")
            if is_outdated or not all(path.exists() for path in copies):
                _write_submission(class_directory, record, cache)
                written_keys.append(key)
        elif not any(class_directory.get_directory("submitted", *key).glob("*")):
            if selected or not attempts_directory.exists():
                for path in class_directory.list_feedback_paths(*key):
                    class_directory.files.delete_path(path)
                deleted_keys.append(key)
    with gradebook.begin_transaction():
        records = gradebook.get_or_create_records([*written_keys, *deleted_keys])
        graded_keys = gradebook.read_submission_keys()
        for key in written_keys:
            record = records[key]
            has_changed = differ_in(record.selected_notebooks, record.copied_notebooks, "content")
            if has_changed and key in graded_keys and not record.submission_time:
                gradebook.clear_timestamp(*key)  # it applied to the earlier attempt
            record.copied_notebooks = record.selected_notebooks
            record.error_message = NOT_GRADED_MESSAGE
        for key in deleted_keys:
            # `results` stays, to show whether the marks apply to a later submission.
            record = records[key]
            record.is_submitted, record.attempt_notebooks = False, []
            record.selected_notebooks, record.copied_notebooks, record.lms_status = {}, {}, {}
            record.submission_time = record.time_override = record.unreadable_reason = ""
            record.review_issues, record.notes, record.manual_score = [], [], None


def _write_submission(
    class_directory: ClassDirectory, record: SubmissionRecord, cache: Mapping[str, bytes]
) -> None:
    """Write `record` to submitted/. An edited notebook stays until another attempt counts."""
    output_directory = class_directory.get_directory("submitted", *record.key)
    attempts_directory = class_directory.get_directory("attempts", *record.key)
    selected, copied = record.selected_notebooks, record.copied_notebooks
    existing = read_directory(output_directory)
    backup_name = compute_digest(existing)[:12]
    if existing and not copied:  # such as files from `nbgrader collect`
        class_directory.replace_directory(attempts_directory / backup_name, existing)
    notebooks = decode(list(selected.values()), list[AttemptNotebook])
    notebooks.sort(key=lambda n: (n.get_timestamp(None), n.sequence or 0, n.import_number))
    files, notebook_files = {}, {}
    for notebook in notebooks:
        directory = attempts_directory / notebook.directory_name
        for path in notebook.supporting_paths:
            with suppress(FileNotFoundError):
                files[get_relative_path(path, notebook.path)] = (directory / path).read_bytes()
        filename = f"{notebook.notebook_id}.ipynb"
        copied_digest = copied.get(notebook.notebook_id, {}).get("content")
        if filename in existing and copied_digest == notebook.content_digest:
            notebook_files[filename] = existing[filename]
        elif cached := cache.get(notebook.content_digest):
            notebook_files[filename] = cached
        else:
            content = (directory / notebook.path).read_bytes()
            notebook_files[filename] = serialize_notebook(parse_notebook(content))
    files.pop(TIMESTAMP_FILENAME, None)  # nbgrader would trust a student's own timestamp
    graded_ids = {name for name, result in record.results.items() if result["handed_in"]}
    if graded_ids - selected.keys() - copied.keys():
        # The assignment's other notebooks were not imported by d2lmini, and still count.
        files = {path: existing[path] for path in existing if path != TIMESTAMP_FILENAME} | files
    elif not differ_in(selected, copied, "content"):
        files |= {path: existing[path] for path in existing if not is_document(path)}
    files = _drop_path_conflicts(files | notebook_files)
    edited_paths = _find_edited_files(record, attempts_directory, existing)
    if any(files.get(path) != existing[path] for path in edited_paths):
        class_directory.replace_directory(attempts_directory / f"edited-{backup_name}", existing)
    class_directory.replace_directory(output_directory, files)


def _find_edited_files(
    record: SubmissionRecord, attempts_directory: Path, existing: Mapping[str, bytes]
) -> list[str]:
    """Return the paths in `existing` whose content is not from `record.copied_notebooks`."""
    if not record.copied_notebooks:
        return []
    copied: set[bytes] = set()
    for notebook in decode(list(record.copied_notebooks.values()), list[AttemptNotebook]):
        directory = attempts_directory / notebook.directory_name
        if not directory.exists():  # the instructor has deleted this attempt
            return []
        originals = read_directory(directory)
        copied.update(originals.values())
        with suppress(KeyError, NotANotebookError):
            copied.add(serialize_notebook(parse_notebook(originals[notebook.path])))
    return [
        p for p, content in existing.items() if p != TIMESTAMP_FILENAME and content not in copied
    ]


def _drop_path_conflicts(files: dict[str, bytes]) -> dict[str, bytes]:
    """Return `files` without those whose parent directory is another attempt's regular file."""
    return {
        path: content
        for path, content in files.items()
        if not any(str(parent) in files for parent in PurePosixPath(path).parents)
    }


def reassign_submission(gradebook: Gradebook, old_id: str, new_id: str, assignment_id: str) -> str:
    """Move a submission and its marks from student `old_id` to `new_id`. Return any error message.

    `finish_reassignments` moves its directories.
    """
    with gradebook.begin_transaction():
        source = gradebook.find_record(old_id, assignment_id)
        target = gradebook.find_record(new_id, assignment_id)
        if source is None:
            return ""
        if target is not None:
            if not source.is_submitted:  # it has only an extension or an excusal
                _merge_record(gradebook, source, into=target)
                return ""
            if target.is_submitted or gradebook.has_submission(new_id, assignment_id):
                return f"{old_id} is {new_id}, and both have a row for {assignment_id}."
            _merge_record(gradebook, target, into=source)
        gradebook.reassign_submission(old_id, new_id, assignment_id)
        source.student_id, source.former_student_id = new_id, source.former_student_id or old_id
    return ""


def _merge_record(gradebook: Gradebook, record: SubmissionRecord, into: SubmissionRecord) -> None:
    """Delete `record`, and keep its extension and excusal in `into`."""
    if record.extension_days is not None:
        into.extension_days = record.extension_days
    into.is_excused |= record.is_excused
    gradebook.delete_record(record)


def finish_reassignments(class_directory: ClassDirectory, gradebook: Gradebook) -> None:
    """Move the directories of each record that has a `former_student_id`."""
    for (student_id, assignment_id), record in gradebook.read_records().items():
        if not record.former_student_id:
            continue
        for stage in STAGES if assignment_id else ():
            source = class_directory.get_directory(stage, record.former_student_id, assignment_id)
            target = class_directory.get_directory(stage, student_id, assignment_id)
            if source.exists():
                for path in read_directory(source).keys() & read_directory(target).keys():
                    class_directory.files.delete_path(target / path)
                shutil.copytree(source, target, dirs_exist_ok=True)
                shutil.rmtree(source)
                with suppress(OSError):
                    source.parent.rmdir()
        with gradebook.begin_transaction():
            record.former_student_id = ""
