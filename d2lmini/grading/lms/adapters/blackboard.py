"""Blackboard: "Assignment File Download", and the Grade Center's sheet for working offline.

The formats follow its documentation and its users' published files. The least certain is a team's
filename, in which the team's name stands in place of the username.
"""

import os
import re
from dataclasses import replace
from datetime import datetime

from d2lmini.common.text import strip_non_alphanumeric
from d2lmini.grading.lms.archive_reader import read_short_text
from d2lmini.grading.lms.base import (
    Download,
    Entries,
    EntryName,
    LmsAdapter,
    RosterRowsByIndex,
    collect_files,
    group_entries_by_attempt,
)
from d2lmini.grading.lms.models import Attempt, ScoreColumn, Submitter
from d2lmini.grading.lms.spreadsheets import CsvFormat, Sheet, find_columns

# The key is `<assignment>_<username>`. The word after it is "attempt", in the course's language.
ENTRY_NAME = re.compile(
    r"(?P<key>.[^_]*_.+?)_[^\W\d_]+_(?P<timestamp>\d{4}(?:-\d\d){5})(?:\.txt|_(?P<filename>.+))"
)
# A receipt's labels are translated, so only the structure of its first two lines is matched.
RECEIPT_HEADER = re.compile(
    r"[^:\n]*: *(?P<name>.*) \((?P<username>.+)\)\s*\n[^:\n]*: *(?P<title>.*)"
)
RECEIPT_FILENAMES = re.compile(r"Original filename: (.{1,500})\n\s{0,20}Filename: (.+)")
# `calculated` matches the "up to" of a total that Blackboard calculates.
SCORE_HEADING = re.compile(
    r"(?P<title>.+?)\[[^\[\]:]+:\s*(?P<calculated>[^\W\d][^\d\]]*)?(?P<maximum>\d[\d.,]*+)"
    r"\s*+(?P<display>[^\]]*)\]\s*(\|\s*\d+)?"
)
# A column with one of these display types does not interpret a number as points.
NON_NUMERIC_DISPLAY = re.compile(r"text|letter|complete.*|percent.*", re.I)
COMMENT_COLUMNS = ["gradingnotes", "notesformat", "feedbacktolearner", "feedbackformat"]
# The separators and quoting are those of Blackboard's documentation.
COMMA_FORMAT = CsvFormat(",", "utf_8_sig", quotes_all_fields=True)
TAB_FORMAT = CsvFormat("\t", "utf_16", quotes_all_fields=True)


class BlackboardAdapter(LmsAdapter):
    name = "blackboard"
    entry_patterns = (ENTRY_NAME,)
    key_id_type = "username"
    key_may_be_name = True  # a group's name replaces the username
    missing_timestamp_advice = (
        "Blackboard's times are in the names of its files: grade the download unchanged."
    )
    score_import_instructions = (
        'In Blackboard Ultra: Gradebook, then "Upload Gradebook"; students see a grade once it is'
        " posted. In Original: Grade Center, Work Offline, then Upload."
    )
    import_formats = {".csv": COMMA_FORMAT} | dict.fromkeys((".xls", ".txt", ".tsv"), TAB_FORMAT)
    import_headings = ("Last Name", "First Name", "Username")
    feedback_upload_instructions = (
        "Blackboard takes no zip of feedback, so this one has a directory for each student. To"
        " upload the comments at once, download the score column with its comments for `export`."
    )

    def parse_downloads(
        self, entries: Entries, names: dict[str, EntryName], title: str
    ) -> list[Download]:
        receipts = {e: read_short_text(entries[e][0]) for e in names if not names[e].filename}
        submitters = self._parse_submitters(names, receipts)
        original_names = names.copy()
        for receipt in receipts.values():
            for original_path, entry in RECEIPT_FILENAMES.findall(receipt):
                if entry in names and (filename := re.split(r"[/\\]", original_path)[-1]):
                    original_names[entry] = replace(names[entry], filename=filename)
        attempts_by_prefix: dict[str, list[Attempt]] = {}
        for group in group_entries_by_attempt(names):
            name = names[group[0]]
            submitter, title = submitters[name.key]
            # An attempt without uploads has the student's text in its receipt.
            uploads = [entry for entry in group if entry not in receipts] or group
            files = collect_files(uploads, entries, original_names)
            attempt = Attempt(submitter, files, _parse_timestamp(name.timestamp), title=title)
            attempts_by_prefix.setdefault(name.key.removesuffix(submitter.key), []).append(attempt)
        return [
            Download(self, attempts[0].title, frozenset({f"{self.name} {prefix}"}), attempts)
            for prefix, attempts in attempts_by_prefix.items()
        ]

    def extract_assignment_title(self, title: str) -> str:
        return title

    def _parse_submitters(
        self, names: dict[str, EntryName], receipts: dict[str, str]
    ) -> dict[str, tuple[Submitter, str]]:
        """Return the submitter and the title in each key of `names`. Both may contain `_`."""
        parsed, prefixes = {}, set()
        for entry, text in receipts.items():
            key, match = names[entry].key, RECEIPT_HEADER.match(text[:600])
            if match and key.endswith("_" + match["username"]):
                parsed[key] = Submitter(self.name, match["username"], match["name"]), match["title"]
                prefixes.add(key.removesuffix(match["username"]))
        keys = {name.key for name in names.values()}
        # Without any receipt, the title is the common prefix of all keys.
        common_prefix = os.path.commonprefix([key[:-1] for key in keys])
        for key in keys - parsed.keys():
            start = max(map(len, filter(key[:-1].startswith, prefixes)), default=0)
            start = start or common_prefix.rfind("_") + 1 or key[:-1].rfind("_") + 1
            parsed[key] = Submitter(self.name, key[start:]), key[: start - 1]
        return parsed

    def find_score_columns(self, sheet: Sheet, roster_rows: RosterRowsByIndex) -> list[ScoreColumn]:
        columns = []
        for index, heading in enumerate(sheet.headings):
            match = SCORE_HEADING.fullmatch(heading)
            if not match or match["calculated"] or NON_NUMERIC_DISPLAY.fullmatch(match["display"]):
                continue
            following = map(strip_non_alphanumeric, sheet.headings[index + 1 : index + 5])
            indices = {text: i for i, text in enumerate(following, index + 1)}
            column = ScoreColumn(index, heading, match["title"].strip(), match["maximum"])
            comment = indices.get("feedbacktolearner")
            # If a score column comes next, the comment columns are that one's.
            if comment is not None and not SCORE_HEADING.fullmatch(sheet.headings[index + 1]):
                required = tuple(
                    (indices[text], "HTML" if text == "feedbackformat" else None)
                    for text in COMMENT_COLUMNS
                    if text in indices
                )
                column = replace(column, comment_column=comment, required_columns=required)
            columns.append(column)
        return columns

    def find_key_columns(self, sheet: Sheet) -> list[int]:
        indices = find_columns(sheet.headings, "lastname|firstname|username")
        return indices if find_columns(sheet.headings, "username") else []


def _parse_timestamp(text: str) -> datetime | None:
    try:
        return datetime.strptime(text, "%Y-%m-%d-%H-%M-%S")
    except ValueError:
        return None
