"""Brightspace: an assignment's download, the grades export, and "Add Feedback Files"."""

import re
from datetime import datetime

from d2lmini.grading.lms.base import (
    ColumnLayout,
    Download,
    Entries,
    EntryName,
    LmsAdapter,
    RosterRowsByIndex,
    collect_files,
    group_entries_by_attempt,
)
from d2lmini.grading.lms.date_parsing import parse_timestamps
from d2lmini.grading.lms.models import Attempt, ScoreColumn, Submitter
from d2lmini.grading.lms.spreadsheets import CsvFormat, Sheet, find_columns

# The key is two numbers: the user's or group's, and the assignment's.
ENTRY_NAME = re.compile(
    r"(?P<key>\d+-\d+) - (?P<submitter_name>.+?) - "
    r"(?P<timestamp>(?=(?:(?! - ).)*\b20\d\d\b).+?)(?: - (?P<filename>.+))?"
)
TIME_WITHOUT_COLON = re.compile(r"\s(\d\d?)[_.]?(\d\d)(?=\D*$)")
SCORE_HEADING = re.compile(
    r"(?P<title>.+?)\sPoints Grade\s*(<(.*?Max ?Points:?\s*(?P<maximum>\d[\d.,]*))?.*>)?", re.I
)


class BrightspaceAdapter(LmsAdapter):
    name = "brightspace"
    entry_patterns = (ENTRY_NAME,)
    key_is_roster_id = False
    missing_timestamp_advice = (
        "The times in the names of Brightspace's directories could not be read: download again"
        " with your account's language set to English."
    )
    score_import_instructions = "In Brightspace: Grades, Enter Grades, then Import."
    import_formats = {".csv": CsvFormat(), ".txt": CsvFormat(), ".tsv": CsvFormat("\t")}
    import_headings = ("OrgDefinedId", "Username")
    feedback_upload_instructions = (
        'In Brightspace: the submissions of the assignment, then "Add Feedback Files".'
    )
    accepts_feedback_zip = True

    def parse_downloads(
        self, entries: Entries, names: dict[str, EntryName], title: str
    ) -> list[Download]:
        numbers = [{name.key.split("-")[index] for name in names.values()} for index in (0, 1)]
        submitter_count = len({name.submitter_name for name in names.values()})
        # The user's number is the first, unless several submitters all have the same one there.
        is_swapped = len(numbers[0]) == 1 and len(numbers[1]) > 1 and submitter_count > 1
        user_index, assignment_index = (1, 0) if is_swapped else (0, 1)
        times = _parse_entry_timestamps({name.timestamp for name in names.values()})
        attempts = []
        for group in group_entries_by_attempt(names):
            name = names[group[0]]
            submitter = Submitter(self.name, name.key.split("-")[user_index], name.submitter_name)
            files, time = collect_files(group, entries, names), times.get(name.timestamp)
            # The feedback zip must be flat if the download was.
            separator = " - " if name.filename else "/"
            address = f"{name.key} - {name.submitter_name} - {name.timestamp}{separator}"
            attempts.append(Attempt(submitter, files, time, title=title, feedback_address=address))
        identifiers = frozenset(f"{self.name} {number}" for number in numbers[assignment_index])
        return [Download(self, title, identifiers, attempts)]

    def extract_assignment_title(self, title: str) -> str:
        # The zip is named `<title> Download <time>.zip`.
        return title.rpartition(" Download ")[0]

    def list_team_names(self, submitter: Submitter) -> list[str]:
        # The group's name may be followed by that of the member who submitted.
        return [submitter.name, submitter.name.rpartition(" - ")[0]]

    def find_score_columns(self, sheet: Sheet, roster_rows: RosterRowsByIndex) -> list[ScoreColumn]:
        return [
            ScoreColumn(index, heading, match["title"].strip(), match["maximum"] or "")
            for index, heading in enumerate(sheet.headings)
            if (match := SCORE_HEADING.fullmatch(heading))
        ]

    def find_key_columns(self, sheet: Sheet) -> list[int]:
        # Brightspace's documentation advises against importing the name columns.
        return find_columns(sheet.headings, "orgdefinedid|username")

    def arrange_columns(self, sheet: Sheet, indices: list[int]) -> ColumnLayout:
        return [*super().arrange_columns(sheet, indices), ("End-of-Line Indicator", "#")]

    def build_feedback_path(self, submitter: Submitter, address: str, filename: str) -> str | None:
        return address + filename if address else None


def _parse_entry_timestamps(timestamps: set[str]) -> dict[str, datetime]:
    """Parse `timestamps` such as `Sep 20, 2024 1035 PM`. Return {} if any is invalid."""
    with_colons = {text: TIME_WITHOUT_COLON.sub(r" \1:\2", text) for text in timestamps}
    try:
        times = parse_timestamps(with_colons.values())
    except ValueError:
        return {}
    return {text: times[with_colons[text]] for text in timestamps}
