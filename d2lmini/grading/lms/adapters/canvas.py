"""Canvas: "Download Submissions", the gradebook's export, and "Re-Upload Submissions".

The formats follow Canvas's source: its gradebook importer, and its matching of uploaded files.
A team's file starts with its name (`teamred` for `Team Red`), and has one member's user id.
"""

import re
from typing import TYPE_CHECKING

from d2lmini.common.text import normalize_text, strip_non_alphanumeric
from d2lmini.grading.lms.api.records import AssignmentUrl
from d2lmini.grading.lms.base import (
    ColumnLayout,
    Download,
    Entries,
    EntryName,
    LmsAdapter,
    RosterRowsByIndex,
    collect_files,
    compute_content_identifiers,
)
from d2lmini.grading.lms.models import Attempt, ScoreColumn, Submitter
from d2lmini.grading.lms.spreadsheets import Sheet, Table, find_columns

if TYPE_CHECKING:
    from d2lmini.grading.lms.api.client import LmsClient
    from d2lmini.grading.lms.api.session import LmsSession

ASSIGNMENT_PATH = re.compile(r"/courses/([0-9~]{1,40})/assignments/([0-9~]{1,40})(?:/.*)?")
# A file has an attachment id, which increases with time. A text or a link has none.
FILENAME_PATTERN = r"_(?:(?P<upload_index>[1-9]\d{0,19})_|(?=(?:text|link)\.html$))(?P<filename>.+)"
ANONYMOUS_PREFIX = r"(?P<late_marker>LATE_)?(?P<key>anon_(?!LATE_)[A-Za-z0-9]+)"
NAMED_PREFIX = r"(?P<submitter_name>[^.]*?)_(?P<late_marker>LATE_|late_)?(?P<key>[1-9]\d*)"
SCORE_HEADING = re.compile(r"(?P<title>.+)[(（](?P<id>\d+)[)）]", re.S)
# The import requires these after the name, in this order. The two SIS ids may be absent.
ID_HEADINGS = ("ID", "SIS User ID", "SIS Login ID", "Section")
KEY_HEADINGS = ("student", "lastname", "firstname", *map(strip_non_alphanumeric, ID_HEADINGS))


class CanvasAdapter(LmsAdapter):
    name = "canvas"
    entry_patterns = (
        re.compile(ANONYMOUS_PREFIX + FILENAME_PATTERN),
        re.compile(NAMED_PREFIX + FILENAME_PATTERN),
    )
    has_ambiguous_patterns = True
    has_late_marker = True
    key_id_type = "id"
    missing_timestamp_advice = "Canvas's download marks LATE work, but gives no times."
    score_import_instructions = "In Canvas: Grades, then Import."
    always_parses_decimal_point = True
    late_policy_setting = 'Grades, the settings, "Late Policies"'
    feedback_upload_instructions = (
        'In Canvas: the assignment, then "Re-Upload Submissions". Canvas may show a page under the'
        " name of the student's own file, so tell students to save it with the ending .html."
    )
    # Jupyter quotes the start of a file that it cannot open.
    feedback_prefix = b"<!-- Your feedback: rename this file to feedback.html, and open it. -->\n"
    accepts_feedback_zip = True
    assignment_url_example = "https://HOST/courses/ID/assignments/ID"
    token_instructions = 'In Canvas: Account, Settings, "New Access Token".'

    def parse_assignment_url(self, origin: str, path: str, query: str) -> AssignmentUrl | None:
        if not (match := ASSIGNMENT_PATH.fullmatch(path)):
            return None
        course_id, assignment_id = match.groups()
        url = f"{origin}/courses/{course_id}/assignments/{assignment_id}"
        return AssignmentUrl(self.name, url, origin, assignment_id, course_id)

    def create_client(self, assignment_url: AssignmentUrl, session: "LmsSession") -> "LmsClient":
        from d2lmini.grading.lms.api.canvas import CanvasClient

        return CanvasClient(assignment_url, session)

    def parse_downloads(
        self, entries: Entries, names: dict[str, EntryName], title: str
    ) -> list[Download]:
        groups: dict[str, list[str]] = {}
        for entry, name in names.items():
            groups.setdefault(name.key, []).append(entry)
        attempts = []
        for key, group in groups.items():
            files = collect_files(group, entries, names)
            submitter = Submitter(self.name, key, names[group[0]].submitter_name)
            is_late = any(names[entry].late_marker for entry in group)
            attachment_id = str(max(file.upload_index or 0 for file in files) or "")
            attempts.append(Attempt(submitter, files, None, is_late, title, attachment_id))
        return [Download(self, title, compute_content_identifiers(attempts), attempts)]

    def find_score_columns(self, sheet: Sheet, roster_rows: RosterRowsByIndex) -> list[ScoreColumn]:
        # If its label is translated, the row of maxima is one of those above the first student.
        first_student_row = min(roster_rows, default=len(sheet.rows))
        labelled_rows = _find_maxima_rows(sheet)
        rows = labelled_rows or [row for row in sheet.data_row_indices if row < first_student_row]
        columns = []
        for index, heading in enumerate(sheet.headings):
            cells = [sheet.get_cell(row, index) for row in rows]
            # The maximum of a total is "(read only)", in the user's language.
            is_read_only = any(cell.startswith(("(", "（")) for cell in cells)
            if (match := SCORE_HEADING.fullmatch(heading)) and not is_read_only:
                maximum = next((cell for cell in cells if re.search(r"\d", cell)), "")
                if labelled_rows and not maximum:
                    maximum = cells[0]  # text such as "n/a", which `export` rejects
                columns.append(ScoreColumn(index, heading, match["title"].strip(), maximum))
        return columns

    def find_key_columns(self, sheet: Sheet) -> list[int]:
        indices = find_columns(sheet.headings, "|".join(KEY_HEADINGS))
        return indices if find_columns(sheet.headings, "id") else []

    def arrange_columns(self, sheet: Sheet, indices: list[int]) -> ColumnLayout:
        keys = {strip_non_alphanumeric(sheet.headings[i]): i for i in self.find_key_columns(sheet)}
        if not keys:
            return super().arrange_columns(sheet, indices)
        name_headings = ["LastName", "FirstName"] if "lastname" in keys else ["Student"]
        has_sis_ids = "sisuserid" in keys or "sisloginid" in keys
        layout: ColumnLayout = [
            (heading, keys.get(strip_non_alphanumeric(heading), ""))
            for heading in (*name_headings, *ID_HEADINGS)
            if has_sis_ids or not heading.startswith("SIS")
        ]
        for index in indices:
            # Without " (<id>)" in ASCII, the import creates a new assignment.
            if match := SCORE_HEADING.fullmatch(sheet.headings[index]):
                layout.append((f"{match['title'].strip()} ({match['id']})", index))
        return layout

    def build_leading_rows(self, sheet: Sheet, maxima: list[float | None]) -> Table:
        cells = ["" if maximum is None else f"{maximum:.2f}" for maximum in maxima]
        return [["Points Possible", *cells[1:]]] if _find_maxima_rows(sheet) else []

    def list_release_steps(self, sheet: Sheet) -> list[str]:
        cells = (cell for row in sheet.data_row_indices[:2] for cell in sheet.rows[row])
        if not any(normalize_text(cell).startswith("manual posting") for cell in cells):
            return []
        return ['A column marked "Manual Posting" stays hidden until you choose "Post grades".']

    def build_feedback_path(self, submitter: Submitter, address: str, filename: str) -> str | None:
        # Canvas splits at "_", and reads the first two numbers as the user and attachment ids.
        name = re.sub(r"[\W\d_]", "", submitter.name)
        prefix = submitter.key if submitter.key.startswith("anon_") else f"{name}_{submitter.key}"
        return f"{prefix}_{address}_{filename}" if address else None


def _find_maxima_rows(sheet: Sheet) -> list[int]:
    """Return the index of the first "Points Possible" row as a list, which is empty if none is."""
    rows = sheet.data_row_indices
    return [row for row in rows if "points possible" in map(normalize_text, sheet.rows[row])][:1]
