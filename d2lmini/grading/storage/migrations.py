"""Migrate a class directory from an earlier format to `CLASS_FORMAT`.

Each step is idempotent and the format number is written last, so the next command completes a
killed migration. `.d2lmini/format-N/` keeps the gradebook of the original format N, which the
earlier release can read.
"""

import json
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import nbformat
from nbgrader import api
from sqlalchemy import ColumnDefault, inspect, text, update

from d2lmini.common.errors import UserError
from d2lmini.common.filesystem import is_hidden_path, read_directory, write_atomically
from d2lmini.common.hashing import compute_digest, compute_file_digest
from d2lmini.common.serialization import encode
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.lms.adapters.directory import TIMESTAMP_FILENAME
from d2lmini.grading.models.submissions import AttemptNotebook, compute_content_digest
from d2lmini.grading.storage import marking_tables  # noqa: F401 (adds its tables to `Base`)
from d2lmini.grading.storage.account_migration import migrate_students_file
from d2lmini.grading.storage.class_directory import CLASS_FORMAT, FORMAT_2_CONFIG, ClassDirectory
from d2lmini.grading.storage.gradebook import Gradebook, copy_database
from d2lmini.grading.storage.graded_notebooks import compute_code_digests, read_graded_cells
from d2lmini.grading.storage.sentence_migration import convert_submission, parse_sentences
from d2lmini.grading.storage.tables import LatePolicy, SubmissionRecord, TableBase

OLD_TABLE = "d2lmini_record"
OLD_LATE_NOTE = "The LMS marks it as late."
OLD_CONFIG = b"""\
c.Autograde.sanitize_preprocessors = []
c.Autograde.autograde_preprocessors = ["d2lmini.grading.plugin.Grade"]
"""


def migrate_class(class_directory: ClassDirectory) -> None:
    """Run each migration that `class_directory` needs. The caller holds the class's lock."""
    _back_up_class(class_directory)
    if class_directory.read_format() == 1:
        _migrate_from_format_1(class_directory)
    if class_directory.read_format() == 2:
        _migrate_from_format_2(class_directory)


def _back_up_class(class_directory: ClassDirectory) -> None:
    """Copy the gradebook and the settings, unless an interrupted migration already did."""
    backup = class_directory.private_directory / f"format-{class_directory.read_format()}"
    has_backup = (backup / "gradebook.db").exists()
    is_outdated = class_directory.read_format() < CLASS_FORMAT
    if is_outdated and class_directory.database_path.exists() and not has_backup:
        write_atomically(backup / "settings.json", class_directory.settings_path.read_bytes())
        copy_database(class_directory.database_path, backup / "gradebook.db")


def _migrate_from_format_2(class_directory: ClassDirectory) -> None:
    sequence_numbers = {}
    if class_directory.database_path.exists():
        # Opening the gradebook creates any new table.
        with Gradebook(class_directory.database_path) as gradebook, gradebook.begin_transaction():
            _add_missing_columns(gradebook)
            _convert_sentences(gradebook)
            sequence_numbers = {
                key: max((each["sequence"] or 0 for each in record.attempt_notebooks), default=0)
                for key, record in gradebook.read_records(is_submitted=True).items()
            }
    migrate_students_file(class_directory.root / "students.json", sequence_numbers)
    settings = class_directory.read_raw_settings() | {"format": 3}
    write_atomically(class_directory.settings_path, json.dumps(settings, indent=1).encode())


def _add_missing_columns(gradebook: Gradebook) -> None:
    """Add the columns that our models declare and the database lacks, set to their defaults."""
    inspector = inspect(gradebook.db.connection())
    for table in TableBase.metadata.sorted_tables:
        stored_names = {column["name"] for column in inspector.get_columns(table.name)}
        new_columns = [column for column in table.columns if column.name not in stored_names]
        for column in new_columns:
            sql_type = column.type.compile(gradebook.engine.dialect)
            gradebook.db.execute(text(f'ALTER TABLE {table.name} ADD "{column.name}" {sql_type}'))
            if isinstance(column.default, ColumnDefault):
                default = column.default.arg
                value = default(None) if callable(default) else default
                gradebook.db.execute(update(table).values({column: value}))


def _convert_sentences(gradebook: Gradebook) -> None:
    """Replace the sentences in `d2lmini_submission` with issue codes."""
    rows = gradebook.db.execute(text("SELECT rowid, * FROM d2lmini_submission")).mappings().all()
    for row in rows:
        columns = convert_submission(dict(row))
        assignments = ", ".join(f"{name} = :{name}" for name in columns)
        statement = text(f"UPDATE d2lmini_submission SET {assignments} WHERE rowid = :rowid")
        gradebook.db.execute(statement, columns | {"rowid": row["rowid"]})


def _migrate_from_format_1(class_directory: ClassDirectory) -> None:
    old = class_directory.read_raw_settings()
    installed = _convert_installed_versions(
        class_directory.source_directory, old.get("installed", {})
    )
    if class_directory.database_path.exists():
        with Gradebook(class_directory.database_path) as gradebook:
            if inspect(gradebook.engine).has_table(OLD_TABLE):
                _convert_gradebook(class_directory, gradebook, old, installed)

    config_path = class_directory.config_path
    config = config_path.read_bytes() if config_path.exists() else b""
    if b"d2lmini.grading.plugin" in config and FORMAT_2_CONFIG.encode() not in config:
        config_prefix = config.replace(OLD_CONFIG, b"").rstrip()
        write_atomically(config_path, config_prefix + b"\n" + FORMAT_2_CONFIG.encode())

    settings = {"solutions": old.get("solutions", ""), "lms_zone": old.get("lms_zone", "")}
    for name in ("timeout", "notebook_timeout"):
        if isinstance(old.get(name), float):  # a default was stored as a whole number
            settings[name] = old[name]
    settings |= {"installed": installed, "format": 2}
    write_atomically(class_directory.settings_path, json.dumps(settings, indent=1).encode())


def _convert_installed_versions(source: Path, old: dict[str, str]) -> dict[str, str]:
    """Return the current version digest of each unedited assignment copy in `source`."""
    installed, assignments = {}, {}
    with suppress(UserError):
        assignments = read_course(source).assignments
    for name in old.keys() & assignments.keys():
        with suppress(UserError, KeyError, ValueError):
            files = read_directory(source / name)
            notebook = nbformat.reads(files.pop(f"{name}.ipynb").decode(), as_version=4)
            files = {k: v for k, v in files.items() if not is_hidden_path(k)}
            cells = [(cell.source, cell.metadata.get("nbgrader")) for cell in notebook.cells]
            if compute_digest(files, cells) == old[name]:
                installed[name] = assignments[name].version
    return installed


def _convert_gradebook(
    class_directory: ClassDirectory,
    gradebook: Gradebook,
    settings: dict[str, Any],
    installed: dict[str, str],
) -> None:
    rows = gradebook.db.execute(text(f"SELECT * FROM {OLD_TABLE}")).mappings().all()
    records = [
        _convert_record(class_directory, gradebook, dict(row), settings, installed) for row in rows
    ]
    penalties, zones = settings.get("late_penalties", {}), settings.get("due_zones", {})
    with gradebook.begin_transaction():
        gradebook.db.add_all(records)
        for assignment in gradebook.assignments:
            name, lms_zone = assignment.name, settings.get("lms_zone", "")
            zone, daily = zones.get(name, ""), penalties.get(name)
            gradebook.db.add(
                LatePolicy(assignment_id=name, zone=zone, lms_zone=lms_zone, daily_percent=daily)
            )
        gradebook.db.execute(text(f"DROP TABLE {OLD_TABLE}"))


def _convert_record(
    class_directory: ClassDirectory,
    gradebook: Gradebook,
    old: dict[str, Any],
    settings: dict[str, Any],
    installed: dict[str, str],
) -> SubmissionRecord:
    student_id, assignment_id = key = old["student"], old["lesson"]
    notes, review_texts = json.loads(old["notes"]), json.loads(old["doubts"])
    notes = [note for note in notes if note != OLD_LATE_NOTE]  # now computed when publishing
    attempts_directory = class_directory.get_directory("attempts", *key)
    attempts = []
    selected: dict[str, Any] = {}
    for upload in json.loads(old["attempts"]):
        is_selected = upload["key"] == old["chosen"]
        upload_notes = notes if is_selected else []
        attempt = encode(_convert_attempt(attempts_directory, upload, assignment_id, upload_notes))
        attempts.append(attempt)
        if is_selected:
            selected.setdefault(assignment_id, attempt)
    record = SubmissionRecord(
        student_id=student_id,
        assignment_id=assignment_id,
        student_name=old["name"],
        submission_time=old["time"],
        unreadable_reason=old["unreadable"],
        error_message=old["failure"],
        is_submitted=True,
        notes=parse_sentences(notes),
        review_issues=parse_sentences(review_texts),
        attempt_notebooks=attempts,
        selected_notebooks=selected,
        copied_notebooks=selected,
    )
    result, submission = json.loads(old["result"] or "null"), gradebook.get_submission_row(*key)
    notebooks = submission.notebooks if submission else []
    submitted = next((each for each in notebooks if each.name == assignment_id), None)
    if not result or submitted is None:
        return record

    cells = [c for c in submitted.notebook._base_cells if not isinstance(c, api.SolutionCell)]
    maxima = {cell.name: cell.max_score for cell in cells}
    maxima = {name: maxima[name] for name in result["scores"] if name in maxima}  # in cell order
    record.flagged_issues = parse_sentences(result["doubts"])
    record.auto_flagged_id = submitted.id if submitted.flagged and result["doubts"] else ""
    graded_path = class_directory.get_notebook_path("autograded", *key, assignment_id)
    result["doubts"] = [each for each in result["doubts"] if each not in review_texts]
    result["written"] = compute_code_digests(read_graded_cells(graded_path), {}) | result["written"]
    record.results = {assignment_id: {"result": result, "maxima": maxima, "handed_in": True}}
    files = read_directory(class_directory.get_directory("submitted", *key))
    files.pop(TIMESTAMP_FILENAME, None)
    fingerprint = _compute_format_1_fingerprint(files, assignment_id, review_texts, settings)
    if fingerprint == old["fingerprint"]:
        record.submission_digest = compute_digest(files)
        record.tests_digest = installed.get(assignment_id, "")
    return record


def _convert_attempt(
    attempts_directory: Path, upload: dict[str, Any], assignment_id: str, notes: list[str]
) -> AttemptNotebook:
    """Convert `upload`. Format 1 stored each notebook in its own directory, with its files."""
    files = read_directory(attempts_directory / upload["key"])
    digests = {path: compute_file_digest(content) for path, content in files.items()}
    name = PurePosixPath(upload["name"]).name.encode(errors="replace")[-200:]
    path = name.decode(errors="ignore")
    notebook_digest = digests.pop(path, compute_file_digest(b""))
    supporting_digests = {} if upload["problem"] else digests
    return AttemptNotebook(
        path,
        compute_content_digest(notebook_digest, supporting_digests),
        directory_name=upload["key"],
        notebook_id=assignment_id,
        supporting_paths=sorted(supporting_digests),
        notes=parse_sentences(notes),
        # Only Canvas numbers its files, and only Canvas marks them late.
        is_late=upload["late"] if upload["sequence"] is not None else None,
        source_digest=upload["cells"],
        answer_count=upload["answered"],
        error_message=upload["problem"],
        time=upload["time"],
        sequence=upload["sequence"],
        import_number=upload["arrival"],
    )


class _LiteralRepr(str):
    """A string whose `repr` is itself, to reproduce the digest of an object of format 1."""

    def __repr__(self) -> str:
        return str(self)


def _compute_format_1_fingerprint(
    files: dict[str, bytes], assignment_id: str, review_texts: list[str], settings: dict[str, Any]
) -> str:
    """Return format 1's fingerprint of `files`, to detect edits to submitted/ since grading."""
    cell_timeout = settings.get("timeout", 60)
    notebook_timeout = max(settings.get("notebook_timeout", 900), cell_timeout)
    limits = _LiteralRepr(
        f"Limits(cell_seconds={cell_timeout!r}, notebook_seconds={notebook_timeout!r})"
    )
    return compute_digest(
        files, settings.get("installed", {}).get(assignment_id), limits, review_texts, "0.1.0"
    )
