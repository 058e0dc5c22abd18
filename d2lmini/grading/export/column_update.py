"""Compute the new score and comment cells for one score column of a gradebook file."""

from collections import defaultdict

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import normalize_text
from d2lmini.grading.export.content import build_comment_lines, scale_score
from d2lmini.grading.export.history import ExportHistory
from d2lmini.grading.export.withholding import (
    MESSAGE_TEMPLATES,
    WithholdingReason,
    find_withholding_reason,
)
from d2lmini.grading.ingestion.identity_resolution import RowMapping
from d2lmini.grading.lms.comments import merge_comment
from d2lmini.grading.lms.gradebook_files import GradebookFile
from d2lmini.grading.lms.import_files import CellUpdates, detect_decimal_mark
from d2lmini.grading.lms.models import ScoreColumn
from d2lmini.grading.lms.spreadsheets import parse_localized_number
from d2lmini.grading.models.grades import SubmissionGrade

UNSCORED_CELL_VALUES = {"", "-", "needs grading", "in progress"}
EXCUSED_CELL_VALUES = {"ex", "excused", "exempt", "exempted"}
STATE_MESSAGES = {
    "reopened": "Gets the earlier attempt's score, as the reopened attempt is empty",
    "draft": "Gets a score for a draft that is not submitted",
}


class ColumnUpdate:
    """The new cells for `column`, and a message on each student who needs attention."""

    def __init__(
        self,
        file: GradebookFile,
        column: ScoreColumn,
        allow_partial: bool,
        history: ExportHistory,
        has_lms_penalty: bool,
    ) -> None:
        self.has_lms_penalty = has_lms_penalty  # the LMS is known to deduct its own
        self.lms, self.sheet, self.roster_rows = file.lms, file.sheet, file.roster_rows
        self.column, self.allow_partial, self.history = column, allow_partial, history
        self.cells: CellUpdates = {}
        self.messages: list[str] = []
        self.penalty_count = 0
        self.statuses = self.lms.read_statuses(self.sheet)
        self.input_decimal_mark = detect_decimal_mark(file)
        # With semicolons, a decimal comma comes from a spreadsheet program and not from the LMS.
        uses_point = self.lms.always_parses_decimal_point or self.sheet.separator == ";"
        self.output_decimal_mark = "." if uses_point else self.input_decimal_mark or "."

    def add_grades(self, grades: list[SubmissionGrade], row_mapping: RowMapping) -> None:
        grades_by_row: dict[int | None, list[SubmissionGrade]] = defaultdict(list)
        for grade in grades:
            grades_by_row[row_mapping.row_indices.get(grade.student_id)].append(grade)
        unmatched, report = grades_by_row[None], self.messages.append
        if not self.column.maximum and self.column.maximum_column is None:
            report("The file gives no maximum for this column, so the points are unscaled.")
        for index, row in self.roster_rows.items():
            row_id = [*row.ids.values(), *row.participant_numbers][0]
            label = f"{row.name} ({row_id})" if row.name else row_id
            reason, values = self._find_withholding_reason(index, grades_by_row[index], unmatched)
            if reason:
                report(f"Left out: {label} {MESSAGE_TEMPLATES[reason].format(**values)}.")
            else:
                self._update_row(index, grades_by_row[index][0], label)
        if row_mapping.matched_by_name:
            report(f"Matched by name alone: {', '.join(sorted(row_mapping.matched_by_name))}.")
        for grade in unmatched:
            report(f"Not matched: {grade.student_label} fits no row of the gradebook, or several.")
        if unmatched:
            report(
                "To match them, grade the download again with a --roster that lists their ids or"
                " teams."
            )

    def _find_withholding_reason(
        self, row_index: int, grades: list[SubmissionGrade], unmatched: list[SubmissionGrade]
    ) -> tuple[WithholdingReason | None, dict[str, str]]:
        """Return any reason to omit the row that `grades` map to, and its message's values."""
        old_score = self.sheet.get_cell(row_index, self.column.index)
        if normalize_text(old_score) in EXCUSED_CELL_VALUES:
            return WithholdingReason.EXCUSED, {}
        if not grades and unmatched:
            return WithholdingReason.MISSING_OR_UNMATCHED, {}
        if not grades:
            return WithholdingReason.MISSING, {}
        if len(grades) > 1:
            student_ids = ", ".join(grade.student_id for grade in grades)
            return WithholdingReason.AMBIGUOUS_ROW, {"student_ids": student_ids}
        if reason := find_withholding_reason(grades[0], self.allow_partial):
            return reason, {}
        if self.lms.is_grade_locked(self.sheet, row_index):
            return WithholdingReason.LOCKED_IN_LMS, {}
        if self.has_lms_penalty and grades[0].late_penalty:
            return WithholdingReason.DOUBLE_PENALTY, {}
        new_score, _ = self._format_score(row_index, grades[0])
        entry = self.history.get_entry(grades[0])
        known = entry.scores + entry.replaced_scores
        if known and _normalize_score(old_score) not in ("", _normalize_score(new_score), *known):
            values = {"old": old_score, "new": new_score, "filename": self.sheet.path.name}
            return WithholdingReason.MODIFIED_IN_LMS, values
        return None, {}

    def _format_score(self, row_index: int, grade: SubmissionGrade) -> tuple[str, bool]:
        """Return the cell for `grade` on the column's scale, and whether the maximum capped it."""
        score, is_capped = scale_score(grade, self._parse_maximum(row_index), self.lms)
        return score.replace(".", self.output_decimal_mark), is_capped

    def _parse_maximum(self, row_index: int) -> float | None:
        index = self.column.maximum_column
        text = self.column.maximum if index is None else self.sheet.get_cell(row_index, index)
        cell_name = f'The maximum of "{self.column.title}" in {self.sheet.path}'
        maximum = parse_localized_number(text, self.input_decimal_mark, cell_name)
        if maximum is None and (text or index is not None):
            raise InvalidInputError(f"{cell_name} is {text!r}, which is not a number.")
        return maximum

    def _update_row(self, row_index: int, grade: SubmissionGrade, label: str) -> None:
        old_cell, report = self.sheet.get_cell(row_index, self.column.index), self.messages.append
        new_cell, is_capped = self._format_score(row_index, grade)
        old_score, new_score = _normalize_score(old_cell), _normalize_score(new_cell)
        if is_capped:
            report(f"Lowered to the maximum, as the import takes no more: {label}.")
        if old_score not in ("", new_score):
            report(f"Changes from {old_cell} to {new_cell}: {label}.")
        if not grade.is_final:
            report(f"Not final: {label}. {grade.note}".rstrip())
        for number in self.roster_rows[row_index].participant_numbers:
            if (status := self.statuses.get(number)) and status.state in STATE_MESSAGES:
                report(f"{STATE_MESSAGES[status.state]}: {label}.")
        self.penalty_count += bool(grade.late_penalty)
        cells = self.cells[row_index] = {self.column.index: new_cell}

        entry = self.history.get_entry(grade)
        entry.scores = sorted({*entry.scores, new_score})
        entry.replaced_scores = sorted({*entry.replaced_scores, old_score})
        skip_row = False
        if (index := self.column.comment_column) is not None:
            lines, existing = build_comment_lines(grade), self.sheet.get_cell(row_index, index)
            separator = self.lms.comment_line_separator
            comment = merge_comment(existing, lines, entry.comment_lines, separator)
            entry.comment_lines = sorted({*entry.comment_lines, *lines})
            cells[index] = comment.html
            if comment.has_other_text and self.lms.strips_comment_html:
                # The file lacks that text's markup, so the row is imported only if it must be.
                skip_row = old_score == new_score and not comment.is_modified
                if not skip_row:
                    report(f"Keeps your comment's text, without links or formatting: {label}.")
        cells |= self.lms.build_timestamp_cells(self.sheet, skip_row)


def _normalize_score(cell: str) -> str:
    """Return `cell` in a form for comparison (`7.5` for `7,50`), or "" if it has no score."""
    if normalize_text(cell) in UNSCORED_CELL_VALUES:
        return ""
    integer_part, _, fraction = cell.replace(",", ".").partition(".")
    return f"{integer_part}.{fraction}".rstrip("0").rstrip(".")
