import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.lms.gradebook_files import read_roster_file
from d2lmini.grading.lms.spreadsheets import parse_localized_number, write_csv

CELLS = st.text('aé1 ,;\t"\n.', max_size=6)


@settings(derandomize=True, deadline=None)
@given(
    rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_ending=st.sampled_from(["\n", "\r\n"]),
)
def test_csv_round_trip_preserves_cells(tmp_path_factory, rows, separator, encoding, line_ending):
    table = [["ID", "a", "b", "c"], *[["7", *row] for row in rows]]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_ending).writerows(table)
    path = tmp_path_factory.getbasetemp() / "sheet.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    sheet, _ = read_roster_file(path)
    assert sheet.rows == [[cell.strip() for cell in row] for row in table]
    assert sheet.separator == separator


@pytest.mark.parametrize(
    "data",
    [
        "id,name\n7,José Núñez".encode("cp1252"),
        "\ufeffID\tNAME\r7\tJosé Núñez\r".encode("utf-16-be"),
        "Roster, autumn;;\n;;\nName ; Student ID;\n\nJosé Núñez ;7;\n;;\n".encode("utf-8-sig"),
        "id,name\n7.0,José Núñez".encode(),
        "id,name\n7,José Núñez\n---\nTotal: 1 student,".encode(),
        "sep=;\nLast name;First name;id\nNúñez;José;7\n".encode(),
    ],
)
def test_roster_variants_give_the_same_row(tmp_path, data):
    (tmp_path / "r.csv").write_bytes(data)
    [row] = read_roster_file(tmp_path / "r.csv")[1].values()
    assert (row.name, row.ids) == ("José Núñez", {"id": "7"})


@pytest.mark.parametrize(
    "data, expected_error",
    [
        (b"", "no header"),
        (b"PK\x03\x04", "no complete .xlsx"),
        (b"name,id\nKing, Ada,7\n", "Row 2 .* more cells"),
        (b'id,name\n7,"Ada\n8,Bo\n', "Row 2 .* never closes"),
    ],
)
def test_invalid_sheet_error_names_the_cause(tmp_path, data, expected_error):
    (tmp_path / "r.csv").write_bytes(data)
    with pytest.raises(InvalidInputError, match=expected_error):
        read_roster_file(tmp_path / "r.csv")


@pytest.mark.parametrize(
    "text, mark, value",
    [
        ("10,5", None, 10.5),
        ("1,000.50", None, 1000.5),
        ("1.000,50", None, 1000.5),
        ("1,000", ".", 1000),
        ("1,000", ",", 1),
        ("1.5E+01", None, 15),
        ("EX", None, None),
    ],
)
def test_localized_number_is_parsed(text, mark, value):
    assert parse_localized_number(text, mark, "It") == value


def test_ambiguous_number_raises():
    with pytest.raises(InvalidInputError, match="It is 1,000, which can be read two ways"):
        parse_localized_number("1,000", None, "It")


def test_write_csv_escapes_formulas(tmp_path):
    write_csv(tmp_path / "g.csv", ["a", "b"], [["=1+1", -2.5], ['Zoë, "Z"', None], ["@x", "-y"]])
    expected = 'a,b\r\n\'=1+1,-2.5\r\n"Zoë, ""Z""",\r\n\'@x,\'-y\r\n'
    assert (tmp_path / "g.csv").read_bytes() == expected.encode()
    assert [path.name for path in tmp_path.iterdir()] == ["g.csv"]
