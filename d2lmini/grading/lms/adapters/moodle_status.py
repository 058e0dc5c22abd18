"""Read the states, extensions and overrides in a Moodle grading worksheet.

The format is that of `col_status` in Moodle's `mod/assign/gradingtable.php`: the state, any remarks
on lateness and grading, and any extension, joined by " - ". With overrides, three date columns
follow: "Allow submissions from", "Due date" and "Cut-off date".
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import replace

from d2lmini.common.text import strip_non_alphanumeric
from d2lmini.grading.lms.adapters.moodle_labels import STATE_LABELS
from d2lmini.grading.lms.date_parsing import is_timestamp_like, parse_timestamps
from d2lmini.grading.lms.spreadsheets import Sheet, find_column
from d2lmini.grading.models.submissions import SubmissionState, SubmissionStatus

STATE_BY_LABEL = {
    strip_non_alphanumeric(label): state
    for state, labels in STATE_LABELS.items()
    for label in labels
}
SEPARATOR = re.compile(r"(?:^|\s)[-\u2013\u2014](?=\s|$)")
# The words around an extension's date. Most languages end them with a colon.
EXTENSION_LABEL = re.compile(r"^\D*[:：]|^Prazo prolongado até|^Epearen .* da | arte$|까지.*")
MAX_STATUS_LENGTH = 500


def read_statuses(
    sheet: Sheet, rows: Mapping[str, int], columns: range, is_translated: bool
) -> dict[str, SubmissionStatus]:
    """Return each participant's status, without its `time`.

    `rows` maps participant numbers to row indices. `columns` are those to search.
    """
    cells = {
        column: {
            number: sheet.get_cell(row, column)[:MAX_STATUS_LENGTH] for number, row in rows.items()
        }
        for column in columns
    }
    status_column = _find_status_column(sheet, cells)
    if status_column is None:
        # Moodle always writes this column. In English its heading shows that it was deleted.
        state: SubmissionState = "unknown" if is_translated else ""
        statuses = dict.fromkeys(rows, SubmissionStatus(state))
    else:
        statuses = _parse_status_cells(cells[status_column])

    due_column = find_column(sheet.headings, "duedate")
    if is_translated and due_column is None and status_column is not None:
        due_column = _find_due_column(cells, status_column)
    if due_column in cells:
        for number, override in _parse_due_cells(cells[due_column]).items():
            status = statuses[number]
            if not (status.due or status.due_error):  # an extension outranks an override
                statuses[number] = replace(override, state=status.state, label=status.label)
    return statuses


def _split_status(text: str) -> list[str]:
    return [part.strip() for part in SEPARATOR.split(text)]


def _find_status_column(sheet: Sheet, cells: Mapping[int, Mapping[str, str]]) -> int | None:
    # The content takes precedence, since a profile field may be named "Status" too.
    for column, texts in cells.items():
        if any(
            strip_non_alphanumeric(_split_status(text)[0]) in STATE_BY_LABEL
            for text in texts.values()
        ):
            return column
    for column, texts in cells.items():
        if strip_non_alphanumeric(sheet.headings[column]) == "status":
            return column
        if all(text.endswith(" -") for text in texts.values()):
            return column
    return None


def _find_due_column(cells: Mapping[int, Mapping[str, str]], status_column: int) -> int | None:
    date_columns = []
    for column in range(status_column + 1, max(cells) + 1):
        if not all(is_timestamp_like(text) for text in cells[column].values() if text):
            break
        date_columns.append(column)
    if len(date_columns) >= 3:
        return date_columns[1]
    return date_columns[0] if len(date_columns) == 1 else None


def _parse_status_cells(texts: Mapping[str, str]) -> dict[str, SubmissionStatus]:
    statuses = {}
    for number, text in texts.items():
        label, *remarks = _split_status(text)
        state = STATE_BY_LABEL.get(strip_non_alphanumeric(label), "unknown") if label else ""
        statuses[number] = SubmissionStatus(state, label)
        # Only an extension has a year or a colon, except for "Assignment is overdue by: ...".
        pattern = r"\d{4}" if state == "absent" else r"\d{4}|:"
        dated_remarks = [remark for remark in remarks if re.search(pattern, remark)]
        if dated_remarks:
            due, error = _parse_date(EXTENSION_LABEL.sub("", dated_remarks[-1]).strip())
            statuses[number] = replace(
                statuses[number], due=due, due_error=error, is_individual_due=True
            )
    return statuses


def _parse_due_cells(texts: Mapping[str, str]) -> dict[str, SubmissionStatus]:
    """Return the due dates in `texts`. The most frequent is assumed to be the assignment's."""
    counts = Counter(texts.values())
    by_text = {}
    for text, count in counts.items():
        other_count = max((n for other, n in counts.items() if other != text), default=0)
        if text:
            due, error = _parse_date(text)
            by_text[text] = SubmissionStatus(
                due=due, due_error=error, is_individual_due=other_count >= count
            )
        elif other_count > count:
            # Moodle writes this both for a disabled due date and for an unchanged one.
            by_text[text] = SubmissionStatus(due_error="its override has an empty due date")
    return {number: by_text[text] for number, text in texts.items() if text in by_text}


@lru_cache(maxsize=2**10)
def _parse_date(text: str) -> tuple[str, str]:
    """Return `text` in ISO format and "", or "" and the reason that it cannot be parsed."""
    try:
        return parse_timestamps([text])[text].isoformat(), ""
    except ValueError as error:
        return "", str(error)
