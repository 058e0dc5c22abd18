"""Distinguish a class's records from an assignment's data files, so that none is released."""

import io
import zipfile
from pathlib import Path, PurePosixPath

from d2lmini.common.errors import UserError
from d2lmini.grading.lms.archive_reader import CORRUPT_ZIP_ERRORS
from d2lmini.grading.lms.gradebook_files import find_header, read_roster_rows
from d2lmini.grading.lms.registry import ADAPTERS
from d2lmini.grading.lms.rosters import find_roster_columns
from d2lmini.grading.lms.spreadsheets import SHEET_SUFFIXES, parse_sheet


def is_class_record(filename: str, content: bytes) -> bool:
    """Return whether `content` is an LMS download, a gradebook file or a roster."""
    suffix = PurePosixPath(filename).suffix.lower()
    if suffix == ".zip":
        return _is_download(content)
    if suffix not in SHEET_SUFFIXES:
        return False
    try:
        sheet = parse_sheet(Path(filename), content, find_header)
        if sheet is None:
            return False
        rows = read_roster_rows(sheet)
        if any(
            lms.find_score_columns(sheet, rows) and lms.find_key_columns(sheet) for lms in ADAPTERS
        ):
            return True
    except UserError:
        return False
    # Many data sets have an id and a name. A roster also has enrolment ids or contact details.
    fields = find_roster_columns(sheet.headings).keys()
    is_roster = bool(fields & {"orgdefinedid", "idnumber"}) or {"username", "email"} <= fields
    return is_roster or any(row.participant_numbers for row in rows.values())


def _is_download(content: bytes) -> bool:
    try:
        paths = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except CORRUPT_ZIP_ERRORS:
        return False
    # A data file such as `run_1_2_a.csv` matches an ambiguous pattern, but is not a notebook.
    return any(
        lms.parse_entry_name(path.split("/")[0])
        for path in paths
        for lms in ADAPTERS
        if ".ipynb" in path or not lms.has_ambiguous_patterns
    )
