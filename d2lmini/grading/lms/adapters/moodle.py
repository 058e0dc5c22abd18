"""Moodle: "Download all submissions", the grading worksheet, and the zip of feedback files.

A worksheet's headings are in its user's language. If they are not English, a column is identified
by its position and its content. Its statuses are read in the languages of `moodle_labels`.

A team's directory has the group's id where a student's has a participant number. Moodle 4.1.0 to
4.1.4, 4.2.0 and 4.2.1 read it as a participant number in an uploaded zip.
"""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING
from urllib.parse import parse_qs

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import normalize_text
from d2lmini.grading.lms import rosters
from d2lmini.grading.lms.adapters import moodle_status
from d2lmini.grading.lms.api.records import AssignmentUrl
from d2lmini.grading.lms.base import LmsAdapter, RosterRowsByIndex
from d2lmini.grading.lms.date_parsing import is_timestamp_like, parse_timestamps
from d2lmini.grading.lms.models import ScoreColumn, Submitter
from d2lmini.grading.lms.spreadsheets import Sheet, Table, find_column
from d2lmini.grading.models.submissions import SubmissionStatus

if TYPE_CHECKING:
    from d2lmini.grading.lms.api.client import LmsClient
    from d2lmini.grading.lms.api.session import LmsSession

ASSIGNMENT_PATH = "/mod/assign/view.php"
# The key is a participant's number in this assignment, or a group's id. The default group has none.
PLUGIN_PATTERN = r"_assignsubmission_[a-z0-9]+(?:_(?P<filename>.*))?"
ENTRY_NAME = re.compile(r"(?P<submitter_name>.*?)_(?P<key>\d+)" + PLUGIN_PATTERN)
DEFAULT_GROUP_ENTRY_NAME = re.compile(r"(?P<submitter_name>[^_]+)(?P<key>)" + PLUGIN_PATTERN)
# "Participant 4711", "Teilnehmer/in4711": the word is translated, but the structure is constant.
IDENTIFIER = re.compile(r"(?P<word>[^\W\d_][^\d@]*)(?P<number>\d+)")
RELEASE_IDENTITIES = (
    'Moodle keeps grades out of the gradebook until you choose "Reveal student identities"'
)
RELEASE_WORKFLOW = (
    "students see no grade or feedback until you select them and set the marking workflow state"
    ' to "Released"'
)
POSSIBLE_RELEASE_STEPS = (
    f"With anonymous submissions, {RELEASE_IDENTITIES}. With a marking workflow,"
    f" {RELEASE_WORKFLOW}."
)


class MoodleAdapter(LmsAdapter):
    name = "moodle"
    entry_patterns = (ENTRY_NAME, DEFAULT_GROUP_ENTRY_NAME)
    key_is_roster_id = False
    key_is_stable = False
    missing_timestamp_advice = (
        "Moodle's times are in the assignment's grading worksheet: grade the download again with"
        " that as --roster."
    )
    accepts_extra_points = False
    score_import_instructions = (
        'In Moodle: the submissions of the assignment, Actions, then "Upload grading worksheet".'
        " Moodle skips each student whose grade was modified after you downloaded the worksheet:"
        ' for them, download it again and export from that. (Ticking "Allow updating records that'
        ' have been modified more recently" stores them too, but overwrites those modifications.)'
    )
    import_headings = ("Identifier", "Grade", "Last modified (grade)", "Feedback comments")
    always_parses_decimal_point = True
    late_policy_setting = 'the assignment\'s settings, "Grade penalties"'
    comment_line_separator = "\n"
    strips_comment_html = True
    skips_newer_grades = True
    feedback_upload_instructions = (
        'In Moodle: the submissions of the assignment, Actions, then "Upload feedback'
        f' files in a zip". {POSSIBLE_RELEASE_STEPS}'
    )
    accepts_feedback_zip = True
    assignment_url_example = f"https://MOODLE{ASSIGNMENT_PATH}?id=7"
    token_instructions = (
        "For a Moodle token, POST your username, password and service=moodle_mobile_app to"
        " /login/token.php, or ask the site's administrator."
    )

    def parse_assignment_url(self, origin: str, path: str, query: str) -> AssignmentUrl | None:
        module_id = parse_qs(query).get("id", [""])[-1]
        if not path.endswith(ASSIGNMENT_PATH) or not re.fullmatch("[1-9][0-9]{0,17}", module_id):
            return None
        site_url = origin + path.removesuffix(ASSIGNMENT_PATH)
        return AssignmentUrl(self.name, f"{origin}{path}?id={module_id}", site_url, module_id)

    def create_client(self, assignment_url: AssignmentUrl, session: "LmsSession") -> "LmsClient":
        from d2lmini.grading.lms.api.moodle import MoodleClient

        return MoodleClient(assignment_url, session)

    def is_header(self, headings: list[str], rows_below: Table) -> bool:
        if find_column(headings, "identifier") is not None:
            return True
        is_wide = sum(map(bool, headings)) > 3
        return is_wide and _detect_identifier_column(headings, rows_below) is not None

    def read_roster_rows(self, sheet: Sheet) -> RosterRowsByIndex | None:
        identifier_column = _find_identifier_column(sheet)
        if identifier_column is None:
            return None
        columns = rosters.find_roster_columns(sheet.headings)
        columns = {field: index for field, index in columns.items() if index != identifier_column}
        for column in range(len(sheet.headings)):
            if all(_is_email(sheet.get_cell(row, column)) for row in sheet.data_row_indices):
                columns.setdefault("email", column)
        # The name follows the identifier, unless submissions are anonymous.
        next_column = identifier_column + 1
        used = (*columns.values(), find_column(sheet.headings, "status"))
        if columns.keys().isdisjoint(rosters.NAME_HEADING_PATTERNS) and next_column not in used:
            columns["name"] = next_column
        # With translated headings, the group may be in any other column before the grade.
        is_translated = "team" not in columns and find_column(sheet.headings, "grade") is None
        end = _find_grade_column(sheet) if is_translated else None
        team_columns = [i for i in range(next_column, end or 0) if i not in columns.values()]

        roster_rows = {}
        for index in sheet.data_row_indices:
            row = rosters.read_roster_row(sheet, index, columns)
            row.teams += filter(None, (sheet.get_cell(index, column) for column in team_columns))
            if match := IDENTIFIER.fullmatch(sheet.get_cell(index, identifier_column)):
                row.participant_numbers, row.alias = [match["number"]], match["word"].strip()
            if row.ids or row.participant_numbers:
                roster_rows[index] = row
        return roster_rows

    def read_submission_times(self, sheet: Sheet) -> dict[str, datetime]:
        rows = _map_participants_to_rows(sheet)
        column = _find_timestamp_columns(sheet)[0] if rows else None
        if column is None:
            return {}
        cells = {number: sheet.get_cell(row, column) for number, row in rows.items()}
        times = parse_timestamps(set(cells.values()) - {"", "-"})
        return {number: times[cell] for number, cell in cells.items() if cell in times}

    def read_statuses(self, sheet: Sheet) -> dict[str, SubmissionStatus]:
        rows = _map_participants_to_rows(sheet)
        if not rows:
            return {}
        has_english_headings = find_column(sheet.headings, "identifier|grade") is not None
        end = None if has_english_headings else _find_grade_column(sheet)
        columns = range(end or len(sheet.headings))
        return moodle_status.read_statuses(sheet, rows, columns, is_translated=end is not None)

    def find_score_columns(self, sheet: Sheet, roster_rows: RosterRowsByIndex) -> list[ScoreColumn]:
        if _find_identifier_column(sheet) is None:
            return []
        if find_column(sheet.headings, "scale") is not None:
            message = f"The assignment of {sheet.path} is graded on a scale, not in points."
            raise InvalidInputError(message)
        index = _find_grade_column(sheet)
        if index is None:
            return []
        maximum_column = find_column(sheet.headings, "maximumgrade")
        comment_column = find_column(sheet.headings, "feedbackcomments")
        time_column = _find_timestamp_columns(sheet)[1]
        if find_column(sheet.headings, "grade") is None:
            maximum_column = index + 1
            if time_column is not None and any(sheet.headings[time_column + 1 :]):
                comment_column = time_column + 1
        required = tuple((i, None) for i in (maximum_column, time_column) if i is not None)
        heading = sheet.headings[index]
        return [ScoreColumn(index, heading, heading, "", maximum_column, comment_column, required)]

    def find_key_columns(self, sheet: Sheet) -> list[int]:
        identifier_column = _find_identifier_column(sheet)
        assert identifier_column is not None
        # The import ignores the name and the ids, but they make the file readable.
        columns = rosters.find_roster_columns(sheet.headings)
        id_columns = [columns[field] for field in rosters.ID_HEADING_PATTERNS if field in columns]
        return [identifier_column, columns.get("name", identifier_column + 1), *id_columns]

    def build_timestamp_cells(self, sheet: Sheet, skip_row: bool) -> dict[int, str]:
        # The import skips a row whose grade record is newer than this cell. The worksheet's own
        # value has the user's language and no offset, so `strtotime` misreads it. The download
        # time with an offset skips exactly the records that the worksheet does not show.
        column = _find_timestamp_columns(sheet)[1]
        if column is None:
            return {}
        download_time = datetime.fromtimestamp(sheet.path.stat().st_mtime, UTC)
        return {column: "-" if skip_row else download_time.isoformat(timespec="seconds")}

    def is_grade_locked(self, sheet: Sheet, row_index: int) -> bool:
        column = find_column(sheet.headings, "gradecanbechanged")
        return column is not None and normalize_text(sheet.get_cell(row_index, column)) == "no"

    def list_release_steps(self, sheet: Sheet) -> list[str]:
        identifier_column = find_column(sheet.headings, "identifier")
        if identifier_column is None:  # translated headings
            return [POSSIBLE_RELEASE_STEPS]
        steps = []
        # A user who may see hidden names gets "Participant 7 (Ada King)".
        name_column = find_column(sheet.headings, "fullname")
        if name_column is None or any(
            sheet.get_cell(row, name_column).startswith(sheet.get_cell(row, identifier_column))
            for row in _map_participants_to_rows(sheet).values()
        ):
            steps.append(f"The submissions are anonymous: {RELEASE_IDENTITIES}.")
        if find_column(sheet.headings, "markingworkflowstate.*") is not None:
            steps.append(f"The assignment has a marking workflow: {RELEASE_WORKFLOW}.")
        return steps

    def build_feedback_path(self, submitter: Submitter, address: str, filename: str) -> str | None:
        # Moodle splits the directory name at "_", and reads the second part as the number.
        name, key = re.sub(r"[_/\\]", " ", submitter.name), submitter.key
        return f"{name}_{key}_assignsubmission_file/{filename}" if key.isdigit() else None


def _is_email(text: str) -> bool:
    return "@" in text.strip("@") and " " not in text


def _find_identifier_column(sheet: Sheet) -> int | None:
    return _detect_identifier_column(
        sheet.headings, [sheet.rows[i] for i in sheet.data_row_indices]
    )


def _detect_identifier_column(headings: list[str], rows: Table) -> int | None:
    """Return the index of the identifier column, or None if `rows` are not a worksheet's."""
    english_column = find_column(headings, "identifier")
    first_column = next((index for index, text in enumerate(headings) if text), 0)
    column = first_column if english_column is None else english_column
    cells = [row[column] for row in rows if sum(map(bool, row)) > 1 and column < len(row)]
    if 2 * sum(bool(IDENTIFIER.fullmatch(cell)) for cell in cells) <= len(cells):
        return None
    if english_column is not None:
        return column
    # A username such as s123 matches too, but has no space or slash before the number.
    match = IDENTIFIER.fullmatch(cells[0])
    has_word = match and (re.search("[ /]", match["word"]) or not match["word"].isascii())
    columns = rosters.find_roster_columns(headings)
    is_name = column in map(columns.get, (*rosters.NAME_HEADING_PATTERNS, "team"))
    is_data_row = IDENTIFIER.fullmatch(headings[column])
    return column if has_word and not is_name and not is_data_row else None


def _map_participants_to_rows(sheet: Sheet) -> dict[str, int]:
    """Return the row index of each participant number, or {} if `sheet` is not a worksheet."""
    column = _find_identifier_column(sheet)
    if column is None:
        return {}
    matches = {i: IDENTIFIER.fullmatch(sheet.get_cell(i, column)) for i in sheet.data_row_indices}
    return {match["number"]: index for index, match in matches.items() if match}


def _find_grade_column(sheet: Sheet) -> int | None:
    if (english_column := find_column(sheet.headings, "grade")) is not None:
        return english_column
    # The maximum is the last column with the same number in all rows. The grade precedes it.
    rows = _map_participants_to_rows(sheet).values()
    for column in reversed(range(1, len(sheet.headings) - 1)):
        maxima = {sheet.get_cell(row, column + 1) for row in rows}
        has_maximum = len(maxima) == 1 and re.fullmatch(r"\d[\d.,]*", min(maxima))
        if has_maximum and all(re.fullmatch(r"[\d.,-]*", sheet.get_cell(i, column)) for i in rows):
            return column
    return None


def _find_timestamp_columns(sheet: Sheet) -> tuple[int | None, int | None]:
    """Return the indices of `Last modified (submission)` and `Last modified (grade)`."""
    submitted = find_column(sheet.headings, "lastmodifiedsubmission")
    graded = find_column(sheet.headings, "lastmodifiedgrade")
    grade_column = _find_grade_column(sheet)
    if submitted is not None or graded is not None or grade_column is None:
        return submitted, graded
    rows, columns = _map_participants_to_rows(sheet).values(), []
    for column in range(grade_column + 2, len(sheet.headings)):
        cells = {sheet.get_cell(row, column) for row in rows} - {""}
        if cells and all(cell == "-" or is_timestamp_like(cell) for cell in cells):
            columns.append(column)
    if len(columns) < 2:
        return None, min(columns, default=None)  # an assignment that accepts no submissions
    return columns[0], columns[1]
