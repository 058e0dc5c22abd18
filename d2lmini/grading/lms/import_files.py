"""Build the files for an LMS's import, in which no score cell is blank or outdated."""

from collections.abc import Mapping
from pathlib import Path

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.lms.gradebook_files import GradebookFile
from d2lmini.grading.lms.models import ScoreColumn
from d2lmini.grading.lms.rosters import find_roster_columns
from d2lmini.grading.lms.spreadsheets import (
    Table,
    encode_csv,
    infer_decimal_mark,
    parse_localized_number,
)

type CellUpdates = dict[int, dict[int, str]]  # by row index, then by column index


def build_import_files(
    gradebook: GradebookFile,
    columns: Mapping[str, ScoreColumn],
    updates: Mapping[str, CellUpdates],
    output_path: Path,
) -> dict[Path, bytes]:
    """Return `output_path` with the students who have every score, and siblings with the rest."""
    lms = gradebook.lms
    csv_format = lms.import_formats.get(output_path.suffix.lower())
    if csv_format is None:
        raise InvalidInputError(
            f"{lms.name.title()} cannot import --output {output_path.name}:"
            f" end it in {' or '.join(lms.import_formats)}."
        )
    assignment_ids = [name for name in columns if updates[name]]
    row_sets = [set(updates[assignment_id]) for assignment_id in assignment_ids]
    complete_rows = frozenset(set.intersection(*row_sets) if row_sets else ())
    # Each file has a set of rows, and only assignments in which all of these rows have a score.
    partitions = {complete_rows: list(assignment_ids)} if complete_rows else {}
    for assignment_id in assignment_ids:
        if other_rows := frozenset(updates[assignment_id].keys() - complete_rows):
            partitions.setdefault(other_rows, []).append(assignment_id)
    # With no updates, a file with only the header replaces any earlier export.
    partitions = partitions or {frozenset(): list(columns)}

    files: dict[Path, bytes] = {}
    for rows, names in partitions.items():
        path = output_path.with_stem(f"{output_path.stem}.{names[0]}") if files else output_path
        table = _build_table(gradebook, {columns[n]: updates[n] for n in names}, sorted(rows))
        files[path] = encode_csv(table, csv_format)
    return files


def detect_decimal_mark(gradebook: GradebookFile) -> str | None:
    """Return the decimal mark of the scores and maxima, or None if none has a fraction."""
    sheet, columns = gradebook.sheet, gradebook.columns
    indices = [column.index for column in columns]
    indices += [column.maximum_column for column in columns if column.maximum_column]
    cells = [sheet.get_cell(row, index) for index in indices for row in sheet.data_row_indices]
    return infer_decimal_mark([*cells, *(column.maximum for column in columns)])


def _build_table(
    gradebook: GradebookFile, updates: Mapping[ScoreColumn, CellUpdates], rows: list[int]
) -> Table:
    sheet, lms = gradebook.sheet, gradebook.lms
    indices = set(lms.find_key_columns(sheet) or find_roster_columns(sheet.headings).values())
    cells: CellUpdates = {row: {} for row in rows}
    for column, column_updates in updates.items():
        indices |= {column.index, *(index for index, _ in column.required_columns)}
        if column.comment_column is not None:
            indices.add(column.comment_column)
        constants = {index: text for index, text in column.required_columns if text}
        for row in rows:
            cells[row] |= constants | column_updates[row]
    headings, sources = zip(*lms.arrange_columns(sheet, sorted(indices)), strict=True)

    mark = detect_decimal_mark(gradebook)
    maxima = {
        each.index: parse_localized_number(each.maximum, mark, f'The maximum of "{each.title}"')
        for each in updates
    }
    table = [list(headings), *lms.build_leading_rows(sheet, list(map(maxima.get, sources)))]
    for row in rows:
        values = {index: sheet.get_cell(row, index) for index in sources if isinstance(index, int)}
        values |= cells[row]
        table.append([source if isinstance(source, str) else values[source] for source in sources])
    return table
