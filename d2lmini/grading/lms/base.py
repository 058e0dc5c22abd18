"""The interface between the grader and an LMS, so that no other module depends on which it is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from d2lmini.common.hashing import compute_digest
from d2lmini.common.text import strip_non_alphanumeric
from d2lmini.grading.lms.api.records import AssignmentUrl
from d2lmini.grading.lms.archive_reader import InputFile, UnreadableFileError
from d2lmini.grading.lms.models import Attempt, RosterRow, ScoreColumn, Submitter
from d2lmini.grading.lms.spreadsheets import CsvFormat, Sheet, Table
from d2lmini.grading.models.submissions import SubmissionStatus

if TYPE_CHECKING:  # they import `requests`, which a run without a URL does not need
    from d2lmini.grading.lms.api.client import LmsClient
    from d2lmini.grading.lms.api.session import LmsSession

MAX_ENTRY_NAME_LENGTH = 600

# The files under each entry (child) of a directory. An entry that is a file has the empty path.
type Entries = dict[str, list[InputFile]]
type RosterRowsByIndex = dict[int, RosterRow]
# Each output column's heading, and either its index in the input sheet or a constant cell.
type ColumnLayout = list[tuple[str, int | str]]


@dataclass(frozen=True)
class EntryName:
    """The fields in the name that an LMS gave to a file or directory of its download."""

    lms: "LmsAdapter"
    key: str  # identifies the submitter
    submitter_name: str = ""
    filename: str = ""  # as the student uploaded it; "" for a directory or a receipt
    timestamp: str = ""  # as written: it distinguishes attempts even if it cannot be parsed
    late_marker: str = ""
    upload_index: str = ""


@dataclass(frozen=True)
class Download:
    """The attempts at one assignment of an LMS, or those in plain directories."""

    lms: "LmsAdapter"
    title: str
    identifiers: frozenset[str]  # most of these recur in another download of this assignment
    attempts: list[Attempt]

    @property
    def is_single_assignment(self) -> bool:
        return self.lms.is_single_assignment

    def is_same_assignment(self, identifiers: list[str]) -> bool:
        """Return whether the earlier download that had `identifiers` was of this assignment."""
        shared_count = len(self.identifiers.intersection(identifiers))
        return 2 * shared_count > min(len(self.identifiers), len(identifiers))


class LmsAdapter(ABC):
    """The formats of one LMS's downloads, gradebook files and feedback uploads.

    To add an LMS, write a subclass in `adapters/` that sets the required attributes and implements
    the two abstract methods, and list it in `registry.py`. Override the rest only where the LMS
    differs. `tests/unit/grading/lms/test_base.py` has a minimal example. If its roster has new
    id headings, add them to `rosters.ID_HEADING_PATTERNS`.

    A participant number identifies a student within one assignment, as in Moodle. An `address` is
    an `Attempt.feedback_address`.
    """

    # Required.
    name: str  # lower case; stored in `students.json`
    entry_patterns: tuple[re.Pattern[str], ...]  # their groups are named as EntryName's fields

    @abstractmethod
    def find_score_columns(self, sheet: Sheet, roster_rows: RosterRowsByIndex) -> list[ScoreColumn]:
        """Return the score columns of `sheet`, or [] if it is not this LMS's gradebook file."""

    @abstractmethod
    def find_key_columns(self, sheet: Sheet) -> list[int]:
        """Return the indices of the columns of `sheet` by which the import identifies a student."""

    # Downloads.
    is_single_assignment = True  # a download contains exactly one of the LMS's assignments
    has_ambiguous_patterns = False  # `entry_patterns` also match names that users choose
    has_late_marker = False  # so an attempt without the marker was on time
    missing_timestamp_advice = "The download has no submission times."

    def parse_entry_name(self, entry: str) -> EntryName | None:
        """Return the fields of `entry`, or None if it matches none of `entry_patterns`."""
        if len(entry) > MAX_ENTRY_NAME_LENGTH:  # the patterns would backtrack for too long
            return None
        for pattern in self.entry_patterns:
            if match := pattern.fullmatch(entry):
                fields = {field: text.strip() for field, text in match.groupdict("").items()}
                return EntryName(self, **fields)
        return None

    def parse_downloads(
        self, entries: Entries, names: dict[str, EntryName], title: str
    ) -> list[Download]:
        """Return the downloads formed by the `entries` in `names`, in the input named `title`.

        The attempts have no times. Override this to parse each `EntryName.timestamp`.
        """
        attempts = []
        for group in group_entries_by_attempt(names):
            name = names[group[0]]
            submitter = Submitter(self.name, name.key, name.submitter_name)
            files = collect_files(group, entries, names)
            attempts.append(Attempt(submitter, files, is_late=bool(name.late_marker), title=title))
        return [Download(self, title, compute_content_identifiers(attempts), attempts)]

    def extract_assignment_title(self, title: str) -> str:
        """Return the title of the gradebook column for a download's `title`, or "" if unknown."""
        return ""

    # Submitters and rosters.
    key_id_type = ""  # which key of `rosters.ID_HEADING_PATTERNS` a submitter's key corresponds to
    key_is_roster_id = True  # otherwise the student is matched by name
    key_is_stable = True  # the same in every assignment
    key_may_be_name = False  # of a student or a team

    def list_team_names(self, submitter: Submitter) -> list[str]:
        """Return the names to look up among the teams, in case `submitter` is a team."""
        return [submitter.name, submitter.key] if self.key_may_be_name else [submitter.name]

    def is_header(self, headings: list[str], rows_below: Table) -> bool:
        """Return whether `headings`, which has no known id heading, is a header of this LMS."""
        return False

    def read_roster_rows(self, sheet: Sheet) -> RosterRowsByIndex | None:
        """Return the students in `sheet`, or None to use the generic roster parser."""
        return None

    def read_submission_times(self, sheet: Sheet) -> dict[str, datetime]:
        """Return the times in `sheet` by participant number. Raise ValueError if one is invalid."""
        return {}

    def read_statuses(self, sheet: Sheet) -> dict[str, SubmissionStatus]:
        """Return the states and due dates in `sheet` by participant number."""
        return {}

    # Score import.
    score_import_instructions = "Import it into the LMS's gradebook."
    accepts_extra_points = True  # above the column's maximum
    import_formats: Mapping[str, CsvFormat] = {".csv": CsvFormat()}  # by file extension
    import_headings: tuple[str, ...] = ()  # in the spelling that the import requires
    always_parses_decimal_point = False  # in every locale
    late_policy_setting = ""  # where the LMS's own deduction from an imported score is set
    comment_line_separator = ""  # between the paragraphs of a comment's HTML
    strips_comment_html = False  # from the file that it exports
    skips_newer_grades = False  # the import skips a grade modified after the file's download

    def arrange_columns(self, sheet: Sheet, indices: list[int]) -> ColumnLayout:
        """Return the columns at `indices`, in the order and spelling that the import requires."""
        spellings = {strip_non_alphanumeric(heading): heading for heading in self.import_headings}
        key_indices = self.find_key_columns(sheet)
        layout: ColumnLayout = []
        for index in sorted(indices, key=lambda index: index not in key_indices):
            heading = sheet.headings[index]
            layout.append((spellings.get(strip_non_alphanumeric(heading), heading), index))
        return layout

    def build_leading_rows(self, sheet: Sheet, maxima: list[float | None]) -> Table:
        """Return the rows between the header and the students. `maxima` is by output column."""
        return []

    def build_timestamp_cells(self, sheet: Sheet, skip_row: bool) -> dict[int, str]:
        """Return the cells, by column index, from which the import decides to skip a row."""
        return {}

    def is_grade_locked(self, sheet: Sheet, row_index: int) -> bool:
        return False

    def list_release_steps(self, sheet: Sheet) -> list[str]:
        """Return the steps after the import without which students cannot see their scores."""
        return []

    # Feedback upload.
    feedback_upload_instructions = "It has a directory for each student. Send each only their own."
    feedback_prefix = b""  # prepended to each page
    accepts_feedback_zip = False  # in which a team gets one file for all its members

    def build_feedback_path(self, submitter: Submitter, address: str, filename: str) -> str | None:
        """Return the path of `filename` in the feedback zip, or None if `address` is insufficient.

        Unless `accepts_feedback_zip`, the key of `submitter` is the student's id.
        """
        return f"{submitter.key}/{filename}"

    # Web API.
    assignment_url_example = ""  # "" if there is no client
    token_instructions = ""  # how a teacher gets a token

    def parse_assignment_url(self, origin: str, path: str, query: str) -> AssignmentUrl | None:
        """Return the assignment at a URL with these parts, or None if it is not this LMS's."""
        return None

    def create_client(self, assignment_url: AssignmentUrl, session: "LmsSession") -> "LmsClient":
        """Return a client for a result of `parse_assignment_url`."""
        raise NotImplementedError


def group_entries_by_attempt(names: dict[str, EntryName]) -> list[list[str]]:
    """Return the entries of each attempt. A key is only unique together with the name."""
    groups: dict[tuple[str, str, str], list[str]] = {}
    for entry, name in names.items():
        groups.setdefault((name.key, name.submitter_name, name.timestamp), []).append(entry)
    return list(groups.values())


def collect_files(
    group: list[str], entries: Entries, names: dict[str, EntryName]
) -> list[InputFile]:
    """Return the files of the entries in `group`, named as the student uploaded them."""
    files = []
    for entry in group:
        name = names[entry]
        root = PurePosixPath("" if name.filename == ".." else name.filename)
        upload_index = int(name.upload_index) if name.upload_index else None
        for file in entries[entry]:
            path = root / file.path
            path = path if path.parts else PurePosixPath("submission.txt")
            files.append(replace(file, path=path, upload_index=upload_index))
    return files


def compute_content_identifiers(attempts: list[Attempt]) -> frozenset[str]:
    """Return a digest of each of `attempts`, for a download that has no assignment id."""
    identifiers = set()
    for attempt in attempts:
        with suppress(UnreadableFileError):
            first_file = {"": attempt.files[0].read()}
            attempt_digest = compute_digest(
                first_file, attempt.submitter.key, attempt.feedback_address
            )
            identifiers.add(attempt_digest[:12])
    return frozenset(identifiers)
