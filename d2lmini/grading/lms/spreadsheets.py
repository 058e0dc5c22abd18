"""Read sheets as spreadsheet programs save them, and write CSV files with formulas escaped."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.filesystem import MB, write_atomically
from d2lmini.common.text import normalize_text, parse_decimal, strip_non_alphanumeric

MAX_SHEET_SIZE = 20 * MB
MAX_UNCOMPRESSED_SIZE = 200 * MB
MAX_ROWS = 100_000
MAX_CELLS = 2_000_000
HEADER_SEARCH_ROWS = 200

# Excel's plain "CSV" is cp1252; latin_1 decodes any other bytes.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
SEPARATORS = ",;\t|"
SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx")  # Blackboard names its text file .xls
XLSX_SIGNATURE, XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

type Table = list[list[str]]
type HeaderFinder = Callable[[Table], int | None]


@dataclass(frozen=True)
class CsvFormat:
    separator: str = ","
    encoding: str = "utf_8"
    quotes_all_fields: bool = False


@dataclass(frozen=True)
class Sheet:
    path: Path
    rows: Table  # all of the file's rows, with each cell stripped of whitespace
    header_index: int
    separator: str = ","

    @property
    def headings(self) -> list[str]:
        return self.rows[self.header_index]

    @cached_property
    def data_row_indices(self) -> list[int]:
        """The indices of the rows below the header, except empty rows and repeated headers."""
        indices = range(self.header_index + 1, len(self.rows))
        return [i for i in indices if any(self.rows[i]) and self.rows[i] != self.headings]

    def get_cell(self, row: int, column: int) -> str:
        return self.rows[row][column] if column < len(self.rows[row]) else ""


def find_columns(headings: list[str], pattern: str) -> list[int]:
    """Return the indices at which `strip_non_alphanumeric(heading)` matches `pattern`."""
    normalized = enumerate(map(strip_non_alphanumeric, headings))
    return [index for index, text in normalized if re.fullmatch(pattern, text)]


def find_column(headings: list[str], pattern: str) -> int | None:
    return min(find_columns(headings, pattern), default=None)


def read_sheet(path: Path, find_header: HeaderFinder) -> Sheet | None:
    """Return the sheet at `path`, or None if `find_header` finds no header in its rows."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_SHEET_SIZE + 1)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from error
    return parse_sheet(path, content, find_header)


def parse_sheet(path: Path, content: bytes, find_header: HeaderFinder) -> Sheet | None:
    if len(content) > MAX_SHEET_SIZE:
        raise InvalidInputError(f"{path} is larger than the limit of {MAX_SHEET_SIZE // MB} MB.")
    if content.startswith(XLS_SIGNATURE):
        raise InvalidInputError(f"{path} is an old or a locked workbook. Save it as .xlsx or CSV.")
    parse = _parse_workbook if content.startswith(XLSX_SIGNATURE) else _parse_csv
    return parse(path, content, find_header)


def _parse_csv(path: Path, content: bytes, find_header: HeaderFinder) -> Sheet | None:
    # No threshold: a gradebook is mostly punctuation, which the library scores as noise.
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=float("inf"))
    # Valid UTF-8 takes precedence: the library can rank cp1252 higher for text with symbols.
    decoded = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    assert decoded is not None  # latin_1 decodes any bytes
    lines = io.StringIO(str(decoded), newline="").readlines()
    csv.field_size_limit(MAX_SHEET_SIZE)  # a cell may contain a whole essay

    candidates = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        first_rows = _convert_to_table(path, islice(reader, HEADER_SEARCH_ROWS))
        if (header_index := find_header(first_rows)) is not None:
            candidates.append((len(first_rows[header_index]), header_index, separator))
    if not candidates:
        return None
    _, header_index, separator = max(candidates, key=lambda candidate: candidate[0])
    rows = _convert_to_table(path, _read_validated_rows(path, lines, separator))
    sheet = Sheet(path, rows, header_index, separator)
    for index in sheet.data_row_indices:
        if any(rows[index][len(sheet.headings) :]):
            raise InvalidInputError(
                f"Row {index + 1} of {path} has more cells than the header."
                f" Put quotes around any value that contains {separator!r}."
            )
    return sheet


def _read_validated_rows(path: Path, lines: list[str], separator: str) -> Iterable[list[str]]:
    """Yield the rows of `lines`. Raise if an unbalanced quote merges several into one cell."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    for number, row in enumerate(reader, 1):
        row_lines = lines[start : reader.line_num]
        if len(row_lines) > 1 and "".join(row_lines).count('"') % 2:
            raise InvalidInputError(f"Row {number} of {path} opens a quote and never closes it.")
        start = reader.line_num
        yield row


def _parse_workbook(path: Path, content: bytes, find_header: HeaderFinder) -> Sheet | None:
    """Return the first tab of the workbook `content` that has a header."""
    import openpyxl  # takes a third of a second, and a CSV file does not need it

    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(member.file_size for member in members) > MAX_UNCOMPRESSED_SIZE:
            limit = MAX_UNCOMPRESSED_SIZE // MB
            raise InvalidInputError(f"{path} unpacks to more than the limit of {limit} MB.")
        with warnings.catch_warnings(action="ignore"):  # about unsupported styles
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            for tab in workbook.worksheets:
                tab.reset_dimensions()  # the declared dimensions are often wrong
                rows = _convert_to_table(path, tab.iter_rows(values_only=True))
                if (header_index := find_header(rows[:HEADER_SEARCH_ROWS])) is not None:
                    return Sheet(path, rows, header_index)
    except InvalidInputError:
        raise
    except Exception as error:  # openpyxl raises arbitrary types for a corrupt file
        raise InvalidInputError(f"{path} is a zip, but no complete .xlsx workbook.") from error
    return None


def _convert_to_table(path: Path, rows: Iterable[Sequence[object]]) -> Table:
    table, column_count = [], 0
    for row in rows:
        table.append(["" if cell is None else str(cell).strip() for cell in row])
        column_count = max(column_count, len(row))
        if len(table) > MAX_ROWS or len(table) * column_count > MAX_CELLS:
            raise InvalidInputError(
                f"{path} is past the limit of {MAX_ROWS:,} rows and {MAX_CELLS:,} cells."
            )
    return table


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the most frequent decimal mark in `cells`, or None if no cell clearly has one."""
    # A mark before exactly three digits may be a thousands separator.
    matches = (re.fullmatch(r"-?[\d., ]*([.,])(\d\d?|\d{4,})", cell) for cell in cells)
    marks = [match[1] for match in matches if match]
    return max(".,", key=marks.count) if marks else None


def parse_localized_number(text: str, decimal_mark: str | None, cell_name: str) -> float | None:
    """Return the value of `text`, such as `1,000.50` or `10,5`, or None if it is not a number."""
    text = re.sub(r"[\s']", "", normalize_text(text))
    if re.fullmatch(r"\d([.,]\d+)?e[+-]?\d\d?", text):
        return parse_decimal(text)
    if not re.fullmatch(r"\d{1,9}([.,]\d{1,20}){0,4}", text):
        return None
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        if decimal_mark is None:
            raise InvalidInputError(
                f"{cell_name} is {text}, which can be read two ways. Write 1000 or 1.00."
            )
    elif marks := re.findall("[.,]", text):
        decimal_mark = marks[-1] if marks.count(marks[-1]) == 1 else None
    integer_part, _, fraction = text.partition(decimal_mark) if decimal_mark else (text, "", "")
    return float(re.sub("[.,]", "", integer_part) + "." + fraction)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `header` and `rows` to `path`. Pass numbers as numbers, and None for an empty cell."""
    write_atomically(path, encode_csv([header, *rows], CsvFormat()))


def encode_csv(rows: Iterable[Sequence[object]], csv_format: CsvFormat) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(
        buffer,
        delimiter=csv_format.separator,
        quoting=csv.QUOTE_ALL if csv_format.quotes_all_fields else csv.QUOTE_MINIMAL,
    )
    for row in rows:
        writer.writerow(_escape_formula(cell) if isinstance(cell, str) else cell for cell in row)
    return buffer.getvalue().encode(csv_format.encoding, "replace")


def _escape_formula(cell: str) -> str:
    # A spreadsheet evaluates such a cell even if it is quoted, unless it is a single hyphen.
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and cell != "-"
    return "'" + cell if is_formula else cell
