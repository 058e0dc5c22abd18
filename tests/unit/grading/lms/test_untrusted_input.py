"""Any download or sheet is either parsed or rejected with a UserError."""

import io
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import UserError
from d2lmini.grading.export.scores import ExportRequest, export_scores
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver
from d2lmini.grading.lms import spreadsheets
from d2lmini.grading.lms.archive_reader import open_files
from d2lmini.grading.lms.class_records import is_class_record
from d2lmini.grading.lms.download_reader import read_downloads
from d2lmini.grading.lms.gradebook_files import read_roster_file
from d2lmini.grading.models.grades import SubmissionGrade
from tests.support.classes import make_zip

seeded = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

HEADERS = [
    "Student,ID,Section,Lesson 1 (7),Lesson 2 (8)",
    "Identifier,Full name,Group,Grade,Maximum Grade,Last modified (submission),Feedback comments",
    "Kennung,Voller Name,Gruppe,Note,Bestwertung,Abgabe,Bewertet",
    "Username,Lesson 1 [Total Pts: 10 Score] |2,Feedback to Learner,Feedback Format",
    "OrgDefinedId,Name,Lesson 1 Points Grade <Numeric MaxPoints:10>,End-of-Line Indicator",
    "id,name,team,download id",
]
CELLS = st.sampled_from(
    ["", "", "-", "1", "2", "10", "0", "1.000", "9" * 400, "²", "Ada", "Red", "a@b", "=1", '"', "#"]
    + ["Participant 1", "Participant 2", "Points Possible", "EX", "1 March 2027 9:15", "\x00", ";"]
)
SHEETS = st.builds(
    lambda header, rows: "\n".join([header, *map(",".join, rows)]).encode(),
    st.sampled_from(HEADERS),
    st.lists(st.lists(CELLS, min_size=1, max_size=7), max_size=4),
)
ENTRY_PREFIXES = st.sampled_from(
    ["ada_1_5_", "red_LATE_2_6_", "anon_x_7_", "_1_", "Ada/", "Red/", "1/", ""]
    + [f"{key}_assignsubmission_file/" for key in ("Ada_1", "Red_1", "Ada_2", "_2", "Red")]
    + [f"HW_{key}_attempt_2027-03-01-10-00-00" for key in ("1", "Red", "_")]
    + [f"{key} - 1 March 2027 915/" for key in ("1-5 - Ada", "2-5 - Red", "2-6 -  ")]
)
ENTRY_SUFFIXES = st.sampled_from(
    ["a.ipynb", "_a.zip", ".txt", "text.html", "..", "../a", "b/c", " ", "."]
)
NAMES = st.sets(st.builds(str.__add__, ENTRY_PREFIXES, ENTRY_SUFFIXES), min_size=1, max_size=4)


def build_workbook(*rows):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def generate_corruptions(data):
    """Return a strategy for `data` with a few bytes changed."""
    change = st.tuples(st.integers(0, len(data) - 1), st.integers(0, 255))
    changes = st.lists(change, min_size=1, max_size=3).map(dict)
    return changes.map(lambda new: bytes(new.get(i, byte) for i, byte in enumerate(data)))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@seeded
@given(st.lists(st.tuples(NAMES, st.none() | SHEETS, st.sampled_from("12")), max_size=3), SHEETS)
def test_arbitrary_downloads_and_sheets_raise_only_user_errors(directory, runs, gradebook):
    (directory / "students.json").unlink(missing_ok=True)
    download, sheet, rows = directory / "in.zip", directory / "sheet.csv", {}
    for names, roster, number in runs:
        download.write_bytes(make_zip(dict.fromkeys(sorted(names), "{}")))
        sheet.write_bytes(roster or b"")
        try:
            resolver = IdentityResolver(directory, roster and sheet)
        except UserError:
            resolver = IdentityResolver(directory)
        with open_files(download) as files:
            for each in read_downloads(files, "in.zip")[0]:
                assignment_id = f"lesson{number}"
                pairs = resolver.identify_submitters(
                    each, assignment_id * each.is_single_assignment
                )
                assert {attempt.submitter for _, attempt in pairs} == {
                    a.submitter for a in each.attempts
                }
                present = {student.id for student, _ in pairs}
                assert all(present) and not present & {
                    s.id for s in resolver.list_absent_students(each, assignment_id)
                }
                rows |= {
                    (key, assignment_id): SubmissionGrade(key, assignment_id, 1, 2, "graded")
                    for key in present
                }
        resolver.save_mappings()
    sheet.write_bytes(gradebook)
    resolver = IdentityResolver(directory)
    with suppress(UserError):
        export_scores(ExportRequest(sheet, directory / "out.csv"), list(rows.values()), resolver)


@seeded
@given(
    st.binary(max_size=40).map(b"id,name\n".__add__)
    | generate_corruptions(build_workbook(["id"], [7]))
)
def test_arbitrary_bytes_are_parsed_or_raise_user_error(directory, data):
    (directory / "bytes.csv").write_bytes(data)
    assert is_class_record("bytes.csv", data) is False
    with suppress(UserError):
        assert all(row.ids for row in read_roster_file(directory / "bytes.csv")[1].values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Zoë", "José Núñez", "Åsa Öst", "Œuvre Šimek", "Müller Weiß"])
@pytest.mark.parametrize("padding", ["", "\n"])
def test_short_roster_keeps_its_accents(directory, encoding, name, padding):
    (directory / "short.csv").write_bytes(f"id,name\n7,{name}{padding}".encode(encoding))
    assert [row.name for row in read_roster_file(directory / "short.csv")[1].values()] == [name]


def test_sheet_over_cell_limit_is_rejected(directory, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_CELLS", 100)
    sparse = openpyxl.Workbook()
    sparse.active["A1"], sparse.active["XFD1048576"] = "id", 1
    sparse.save(directory / "far.xlsx")
    (directory / "wide.csv").write_text("id" + "," * 60 + "\n1\n2")
    for name in ("far.xlsx", "wide.csv"):
        with pytest.raises(UserError, match="past the limit"):
            read_roster_file(directory / name)


def test_deep_path_is_one_attempt(directory):
    (directory / "deep.zip").write_bytes(make_zip({"submissions/" * 1500 + "a.ipynb": "{}"}))
    with open_files(directory / "deep.zip") as files:
        [download], _ = read_downloads(files, "deep.zip")
    assert len(download.attempts) == 1


@pytest.mark.parametrize(
    "sidecar",
    ["a.ipynb:Zone.Identifier", "a.ipynb\uf03aZone.Identifier", "a.ipynbZone.Identifier"]
    + [".~a.ipynb", "a.ipynb~", ".a.ipynb.swp", "a.ipynb:com.dropbox.attrs", "._a.ipynb"],
)
@pytest.mark.parametrize("prefix", ["ada/", "ada_1_5_", "Ada_1_assignsubmission_file_"])
def test_sidecar_files_are_ignored(directory, prefix, sidecar):
    (directory / "sidecar.zip").write_bytes(
        make_zip({prefix + "a.ipynb": "{}", prefix + sidecar: "x"})
    )
    with open_files(directory / "sidecar.zip") as files:
        [download], warnings = read_downloads(files, "sidecar.zip")
    assert [str(file.path) for file in download.attempts[0].files] == ["a.ipynb"] and not warnings


@pytest.mark.parametrize(
    "name, content, expected",
    [
        *(("a.csv", f"{header}\nParticipant 1,1".encode(), True) for header in HEADERS[:2]),
        ("a.xlsx", build_workbook(["Username", "Email"], ["ada", "a@b"]), True),
        ("a.zip", make_zip({"ada_1_5_a.ipynb": ""}), True),
        ("a.zip", make_zip({"run_1_5_a.csv": ""}), False),
        ("a.csv", b"id,name,price\n1,Tea,3", False),
    ],
    ids=range(6),
)
def test_class_record_is_distinguished_from_data(name, content, expected):
    assert is_class_record(name, content) is expected
