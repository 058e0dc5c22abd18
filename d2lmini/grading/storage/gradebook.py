"""nbgrader's gradebook, extended with d2lmini's tables. Markers and a run write concurrently."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from alembic.script import ScriptDirectory
from nbgrader import api, dbutil, utils
from sqlalchemy import URL, create_engine, event, or_, select, text, update
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DatabaseError, SQLAlchemyError

from d2lmini.common.errors import UserError
from d2lmini.course.cells import KERNELSPEC, get_grade_id
from d2lmini.course.notebook_spec import NotebookSpec, get_max_points
from d2lmini.grading.storage.joins import select_submitted_notebooks
from d2lmini.grading.storage.tables import (
    KnownDownload,
    LatePolicy,
    SubmissionKey,
    SubmissionRecord,
    TableBase,
)

BUSY_TIMEOUT_SECONDS = 60  # to wait for another writer
SCHEMA_ADDITIONS = [
    # Without these, finding one student's grades reads everybody's.
    "CREATE INDEX IF NOT EXISTS grade_by ON grade (notebook_id)",
    "CREATE INDEX IF NOT EXISTS comment_by ON comment (notebook_id)",
    "CREATE INDEX IF NOT EXISTS submitted_notebook_by ON submitted_notebook (assignment_id)",
    # A flag that a person has written, in any program, is no longer cleared automatically.
    """CREATE TRIGGER IF NOT EXISTS d2lmini_flag AFTER UPDATE OF flagged ON submitted_notebook
    BEGIN UPDATE d2lmini_submission SET our_flag = '' WHERE our_flag = NEW.id; END""",
]
# The SQLite error names that the environment causes, and not a statement.
ENVIRONMENT_ERROR_NAMES = ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY", "CORRUPT", "NOTADB")
DATABASE_ERRORS = (sqlite3.Error, SQLAlchemyError)

CellFields = dict[tuple[Any, str], dict[str, Any]]  # by table and grade id


class Gradebook(api.Gradebook):
    def __init__(self, path: Path) -> None:
        self.path, self._in_transaction = path, False
        query = {"timeout": str(BUSY_TIMEOUT_SECONDS)}
        try:
            if not path.exists():
                _create_database(path)
            super().__init__(URL.create("sqlite", database=str(path), query=query))
        except (DatabaseError, api.InvalidEntry) as error:
            raise UserError(f"{path} cannot be opened: {getattr(error, 'orig', error)}.") from None
        event.listen(self.engine, "handle_error", self._translate_error)
        self.db.remove()
        self.db.configure(expire_on_commit=False)
        self._require_current_schema()
        TableBase.metadata.create_all(self.engine)
        for statement in SCHEMA_ADDITIONS:
            self.db.execute(text(statement))
        self.db.commit()

    def _require_current_schema(self) -> None:
        try:
            for table in (api.Assignment, api.Notebook, api.Student, api.BaseCell, api.Grade):
                self.db.execute(select(table.__table__).limit(0))
        except DatabaseError:
            raise UserError(
                f"{self.path} has an old nbgrader schema: run `nbgrader db upgrade` beside it."
            ) from None

    def _translate_error(self, context: ExceptionContext) -> None:
        error = context.original_exception
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if name.startswith(ENVIRONMENT_ERROR_NAMES):
            raise UserError(f"Cannot use {self.path}: {error}.")

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Hold the write lock and read fresh rows. Other writers wait, so keep the block short."""
        if self._in_transaction:
            yield
            return
        self.db.commit()
        self.db.execute(text("BEGIN IMMEDIATE"))
        self.db.expire_all()
        self._in_transaction = True
        try:
            yield
            self.db.commit()
        except BaseException:
            self.db.rollback()
            raise
        finally:
            self._in_transaction = False

    def reset_session(self) -> None:
        """Discard the cached rows, so that the next query reads the database."""
        self.db.remove()

    def create_backup(self) -> Path:
        """Write a consistent, timestamped copy of the database, and return its path."""
        backup_path = self.path.with_name(f"gradebook-{datetime.now():%Y%m%d-%H%M%S}.db")
        if not backup_path.exists():
            copy_database(self.path, backup_path)
        return backup_path

    def get_or_create_record(self, student_id: str, assignment_id: str) -> SubmissionRecord:
        """Return the record of a submission, which is created if it does not exist."""
        record = self.find_record(student_id, assignment_id)
        if record is None:
            record = SubmissionRecord(student_id=student_id, assignment_id=assignment_id)
            self.db.add(record)
            self.db.flush()
        return record

    def get_or_create_records(
        self, keys: Iterable[SubmissionKey]
    ) -> dict[SubmissionKey, SubmissionRecord]:
        """Return all the records, after creating those of `keys` that do not exist."""
        records = self.read_records()
        for key in keys:
            if key not in records:
                records[key] = SubmissionRecord(student_id=key[0], assignment_id=key[1])
                self.db.add(records[key])
        self.db.flush()
        return records

    def read_records(self, **filters: object) -> dict[SubmissionKey, SubmissionRecord]:
        """Return the current records that match `filters`, in key order. None matches all."""
        filters = {name: value for name, value in filters.items() if value is not None}
        query = select(SubmissionRecord).filter_by(**filters)
        query = query.order_by(SubmissionRecord.student_id, SubmissionRecord.assignment_id)
        fresh = query.execution_options(populate_existing=True)
        return {record.key: record for record in self.db.scalars(fresh)}

    def find_record(self, student_id: str, assignment_id: str) -> SubmissionRecord | None:
        """Return the record of a submission, without creating one."""
        record: SubmissionRecord | None = self.db.get(SubmissionRecord, (student_id, assignment_id))
        return record

    def delete_record(self, record: SubmissionRecord) -> None:
        """Delete `record`, so that its key is free at once."""
        self.db.delete(record)
        self.db.flush()

    def read_late_policies(self) -> dict[str, LatePolicy]:
        """Return the current late policies, by assignment id."""
        query = select(LatePolicy).execution_options(populate_existing=True)
        return {policy.assignment_id: policy for policy in self.db.scalars(query)}

    def get_or_create_late_policy(self, assignment_id: str) -> LatePolicy:
        """Return the late policy of `assignment_id`. Call this inside `begin_transaction()`."""
        policy: LatePolicy | None = self.db.get(LatePolicy, assignment_id)
        if policy is None:
            policy = LatePolicy(assignment_id=assignment_id)
            self.db.add(policy)
            self.db.flush()
        return policy

    def read_downloads(self) -> list[KnownDownload]:
        """Return the LMS assignments that the class has imported."""
        return list(self.db.scalars(select(KnownDownload)))

    def write_download(self, download: KnownDownload) -> None:
        """Insert `download`, or update the row that has its id."""
        self.db.merge(download)

    def set_due_date(self, assignment_id: str, due: datetime) -> None:
        """Set the due date of `assignment_id` to `due`, which is in naive UTC."""
        self.get_assignment_row(assignment_id).duedate = due

    def has_submission(self, student_id: str, assignment_id: str) -> bool:
        """Return whether nbgrader's tables have the submission."""
        return self.get_submission_row(student_id, assignment_id) is not None

    def clear_timestamp(self, student_id: str, assignment_id: str) -> None:
        """Remove nbgrader's timestamp from the submission, if it exists."""
        if submission := self.get_submission_row(student_id, assignment_id):
            submission.timestamp = None

    def reassign_submission(self, old_id: str, new_id: str, assignment_id: str) -> None:
        """Move nbgrader's submission, if it exists, with its grades to the student `new_id`."""
        if submission := self.get_submission_row(old_id, assignment_id):
            self.db.merge(api.Student(id=new_id))
            submission.student_id = new_id

    def read_submission_keys(self) -> set[SubmissionKey]:
        """Return the key of each submission in nbgrader's tables, which its commands may delete."""
        query = select(api.SubmittedAssignment.student_id, api.Assignment.name).join(api.Assignment)
        return {(student_id, assignment_id) for student_id, assignment_id in self.db.execute(query)}

    def get_assignment_row(self, assignment_id: str) -> Any:
        return self.db.scalar(select(api.Assignment).filter_by(name=assignment_id))

    def get_submission_row(self, student_id: str, assignment_id: str) -> Any:
        query = select(api.SubmittedAssignment).filter_by(student_id=student_id)
        query = query.join(api.Assignment).where(api.Assignment.name == assignment_id)
        return self.db.scalar(query)

    def read_notebook_ids(self, student_id: str, assignment_id: str) -> dict[str, str]:
        """Return the id of each submitted notebook of a submission, by notebook name."""
        columns = api.Notebook.name, api.SubmittedNotebook.id
        query = select_submitted_notebooks(*columns, student_id=student_id)
        return dict(self.db.execute(query.where(api.Assignment.name == assignment_id)).all())

    def read_flagged_ids(self, student_id: str, assignment_id: str) -> set[str]:
        """Return the ids of the flagged notebooks of a submission."""
        query = select_submitted_notebooks(api.SubmittedNotebook.id, student_id=student_id)
        query = query.where(api.Assignment.name == assignment_id, api.SubmittedNotebook.flagged)
        return set(self.db.scalars(query))

    def set_flag(self, submitted_notebook_id: str, is_flagged: bool) -> None:
        """Flag or unflag a submitted notebook. Any write counts as a marker's decision."""
        statement = update(api.SubmittedNotebook).filter_by(id=submitted_notebook_id)
        self.db.execute(statement.values(flagged=is_flagged))

    def sync_assignment(self, name: str, specs: Mapping[str, NotebookSpec]) -> list[str]:
        """Store the cells of `specs`, which nbgrader refuses once there are submissions.

        Return a note if marked cells were removed.
        """
        expected_cells = {stem: build_cell_fields(spec) for stem, spec in specs.items()}
        notes = []
        if removed_names := self._find_removed_marked_cells(name, expected_cells):
            backup_path = self.create_backup()
            names = ", ".join(removed_names)
            notes.append(f"{name} no longer has {names}. {backup_path.name} keeps the marks.")
        with self.begin_transaction():
            assignment = self.get_assignment_row(name) or api.Assignment(name)
            self.db.add(assignment)
            stored_names = {notebook.name for notebook in assignment.notebooks}
            for stem in sorted(expected_cells.keys() - stored_names):
                kernel = json.dumps(KERNELSPEC)
                self.db.add(api.Notebook(name=stem, assignment=assignment, kernelspec=kernel))
            for notebook in assignment.notebooks:
                self._sync_notebook(notebook, expected_cells.get(notebook.name, {}))
        return notes

    def _sync_notebook(self, notebook: Any, expected_cells: CellFields) -> None:
        stale = {(type(c), c.name): c for c in [*notebook._base_cells, *notebook.source_cells]}
        for (cell_class, name), fields in expected_cells.items():
            cell = stale.pop((cell_class, name), None) or cell_class(name=name, notebook=notebook)
            for field, value in fields.items():
                setattr(cell, field, value)
            self.db.add(cell)
        for cell in stale.values():
            if isinstance(cell, api.SourceCell) or not self._is_cell_referenced(cell):
                self.db.delete(cell)
            elif not isinstance(cell, api.SolutionCell):
                # Submissions of an earlier edition refer to it, but it adds 0 to the maximum.
                cell.max_score = 0

    def _is_cell_referenced(self, cell: Any) -> bool:
        entries = (select(t.id).filter_by(cell_id=cell.id) for t in (api.Grade, api.Comment))
        return any(self.db.scalar(query.limit(1)) for query in entries)

    def _find_removed_marked_cells(
        self, name: str, expected_cells: dict[str, CellFields]
    ) -> list[str]:
        assignment = self.get_assignment_row(name)
        if assignment is None:
            return []
        is_manual = or_(api.Grade.manual_score.is_not(None), api.Grade.extra_credit != 0)
        marks = select(api.Grade.id).where(is_manual).limit(1)
        comments = select(api.Comment.id).where(api.Comment.manual_comment != "").limit(1)
        removed_names = set()
        for notebook in assignment.notebooks:
            # A cell that an earlier run removed has no source row.
            current = {cell.name for cell in notebook.source_cells}
            for cell in notebook._base_cells:
                is_retained = (type(cell), cell.name) in expected_cells.get(notebook.name, {})
                if cell.name in current and not is_retained:
                    if any(self.db.scalar(q.filter_by(cell_id=cell.id)) for q in (marks, comments)):
                        removed_names.add(cell.name)
        return sorted(removed_names)


def describe_database_error(error: BaseException) -> str:
    """Return the message of `error`, without the SQL statement that SQLAlchemy appends."""
    return str(getattr(error, "orig", error))


def build_cell_fields(spec: NotebookSpec) -> CellFields:
    """Return the fields that nbgrader's `SaveCells` would store for the cells of `spec`."""
    cells: CellFields = {}
    for cell, student_cell in zip(spec.source_cells, spec.student_cells, strict=True):
        if not (name := get_grade_id(cell)) or cell.cell_type == "raw":
            continue
        if utils.is_grade(cell) or utils.is_task(cell):
            cell_class = api.GradeCell if utils.is_grade(cell) else api.TaskCell
            maximum = get_max_points(cell)
            cells[cell_class, name] = {"max_score": maximum, "cell_type": cell.cell_type}
        if utils.is_solution(cell):
            cells[api.SolutionCell, name] = {}
            cell = student_cell  # the stub is stored, and not the answer
        cells[api.SourceCell, name] = {
            "cell_type": cell.cell_type,
            "locked": utils.is_locked(cell),
            "source": cell.source,
            "checksum": utils.compute_checksum(cell),
        }
    return cells


def copy_database(path: Path, backup_path: Path) -> None:
    temporary_path = backup_path.with_suffix(".new")
    temporary_path.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS)) as original:
            with closing(sqlite3.connect(temporary_path)) as target:
                original.backup(target)
    except sqlite3.Error as error:
        temporary_path.unlink(missing_ok=True)
        raise UserError(f"Cannot copy {path} to {backup_path}: {error}.") from None
    temporary_path.replace(backup_path)


def _create_database(path: Path) -> None:
    """Create the database atomically. nbgrader takes two steps, and needs `alembic` on PATH."""
    temporary_path = path.with_suffix(".new")
    temporary_path.unlink(missing_ok=True)
    engine = create_engine(URL.create("sqlite", database=str(temporary_path)))
    with engine.begin() as connection:
        connection.execute(text("PRAGMA synchronous = OFF"))
        api.Base.metadata.create_all(connection)
        TableBase.metadata.create_all(connection)
        connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL)"))
        head = ScriptDirectory(dbutil.ALEMBIC_DIR).get_current_head()
        connection.execute(text("INSERT INTO alembic_version VALUES (:head)"), {"head": head})
    engine.dispose()
    temporary_path.replace(path)
