"""No LMS: one directory for each student, as in nbgrader's `submitted/`."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

from d2lmini.grading.lms.archive_reader import InputFile, is_zip, read_short_text
from d2lmini.grading.lms.base import LmsAdapter, RosterRowsByIndex
from d2lmini.grading.lms.models import Attempt, ScoreColumn, Submitter
from d2lmini.grading.lms.spreadsheets import Sheet

TIMESTAMP_FILENAME = "timestamp.txt"  # nbgrader's record of the submission time
# `nbgrader submit` adds these to a submission, and `release_feedback` reads them beside each page.
SECRET_FILENAME = "submission_secret.txt"
EXCHANGE_FILENAMES = TIMESTAMP_FILENAME, SECRET_FILENAME


class DirectoryAdapter(LmsAdapter):
    name = "folder"
    entry_patterns = ()
    is_single_assignment = False
    key_may_be_name = True
    missing_timestamp_advice = "Put nbgrader's timestamp.txt beside each notebook."

    def find_score_columns(self, sheet: Sheet, roster_rows: RosterRowsByIndex) -> list[ScoreColumn]:
        return []

    def find_key_columns(self, sheet: Sheet) -> list[int]:
        return []


def split_into_attempts(
    key: str, files: list[InputFile], title: str, warnings: list[str]
) -> list[Attempt]:
    """Return one attempt for each directory in `files` with a timestamp, and one for the rest."""
    timestamp_files = {
        file.path.parent: file
        for file in files
        # A timestamp inside the student's own zip is not trusted.
        if file.path.name == TIMESTAMP_FILENAME and not any(map(is_zip, file.path.parts))
    }
    groups: dict[PurePosixPath, list[InputFile]] = {}
    for file in files:
        # The outermost timestamp is nbgrader's. Any other is one of the student's files.
        parents = reversed(file.path.parents)
        root = next((parent for parent in parents if parent in timestamp_files), PurePosixPath())
        if file is not timestamp_files.get(root):
            groups.setdefault(root, []).append(replace(file, path=file.path.relative_to(root)))
    attempts, submitter = [], Submitter(DirectoryAdapter.name, key)
    for root, group in groups.items():
        source = timestamp_files.get(root)
        timestamp = parse_nbgrader_timestamp(read_short_text(source)) if source else None
        if source and timestamp is None:
            warnings.append(f"{key}/{source.path} holds no readable time and is ignored.")
        attempts.append(Attempt(submitter, group, timestamp, title=root.name or title))
    return attempts


def parse_nbgrader_timestamp(text: str) -> datetime | None:
    """Parse `text` such as `2024-09-20 22:35:00.123456 UTC`. The time zone defaults to UTC."""
    match = re.fullmatch(r"(.+?)(?: +([A-Za-z][\w/+-]*))?", text.strip()[:100])
    if not match:
        return None
    try:
        time = datetime.fromisoformat(re.sub(r" (?=[+-])", "", match[1]))
        zone = UTC if match[2] in (None, "UTC") else ZoneInfo(match[2])
    except (ValueError, KeyError, OSError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=zone)
