"""Read a roster or a gradebook file, with the adapter that recognises it."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import strip_non_alphanumeric
from d2lmini.grading.lms.base import LmsAdapter, RosterRowsByIndex
from d2lmini.grading.lms.models import RosterRow, ScoreColumn
from d2lmini.grading.lms.registry import ADAPTERS
from d2lmini.grading.lms.rosters import ID_HEADING_PATTERNS, find_roster_columns, read_roster_row
from d2lmini.grading.lms.spreadsheets import Sheet, Table, read_sheet
from d2lmini.grading.models.submissions import SubmissionStatus

MAX_HEADING_LENGTH = 1_000


@dataclass(frozen=True)
class GradebookFile:
    """A gradebook as an LMS exported it."""

    lms: LmsAdapter
    sheet: Sheet
    roster_rows: RosterRowsByIndex
    columns: list[ScoreColumn]


def read_roster_file(path: Path) -> tuple[Sheet, RosterRowsByIndex]:
    sheet = read_sheet(path, find_header)
    if sheet is None:
        raise InvalidInputError(
            f"{path} has no header that names a column of ids, such as ID, Username,"
            " OrgDefinedId or Identifier."
        )
    return sheet, read_roster_rows(sheet)


def read_roster_rows(sheet: Sheet) -> RosterRowsByIndex:
    for lms in ADAPTERS:
        if (rows := lms.read_roster_rows(sheet)) is not None:
            return rows
    columns = find_roster_columns(sheet.headings)
    rows = {index: read_roster_row(sheet, index, columns) for index in sheet.data_row_indices}
    return {index: row for index, row in rows.items() if _has_valid_id(row, sheet.rows[index])}


def _has_valid_id(row: RosterRow, cells: list[str]) -> bool:
    # A footer such as "3 students" may be in the id column, as the only cell of its row.
    is_single_cell = sum(map(bool, cells)) == 1
    ids = (value for value in row.ids.values() if not (is_single_cell and " " in value))
    return any(map(strip_non_alphanumeric, ids))


def read_submission_times(sheet: Sheet) -> dict[str, datetime]:
    """Return the times in `sheet` by participant number. Raise ValueError if one is invalid."""
    return dict(item for lms in ADAPTERS for item in lms.read_submission_times(sheet).items())


def read_statuses(sheet: Sheet, times: dict[str, datetime]) -> dict[str, SubmissionStatus]:
    """Return each participant's status, with its entry in `times` if that dates a submission."""
    statuses = {}
    for lms in ADAPTERS:
        for number, status in lms.read_statuses(sheet).items():
            # An empty attempt has the time at which it was reopened.
            has_time = number in times and status.state != "reopened"
            statuses[number] = replace(status, time=times[number].isoformat() if has_time else "")
    return statuses


def read_gradebook_file(path: Path) -> GradebookFile:
    sheet, roster_rows = read_roster_file(path)
    for lms in ADAPTERS:
        if columns := lms.find_score_columns(sheet, roster_rows):
            return GradebookFile(lms, sheet, roster_rows, columns)
    names = ", ".join(lms.name.title() for lms in ADAPTERS if lms.is_single_assignment)
    raise InvalidInputError(
        f"{path} has no column for points in a supported format ({names}). Create the assignment"
        " in the LMS, and export its gradebook or grading worksheet again."
    )


def find_header(rows: Table) -> int | None:
    """Return the index of the first of `rows` that has an id heading or is an LMS's header."""
    for index, row in enumerate(rows[:50]):
        if any(len(heading) > MAX_HEADING_LENGTH for heading in row):
            continue
        has_ids = not find_roster_columns(row).keys().isdisjoint(ID_HEADING_PATTERNS)
        if has_ids or any(lms.is_header(row, rows[index + 1 :]) for lms in ADAPTERS):
            return index
    return None
