"""Extensions, overrides, drafts and reopened attempts in a Moodle grading worksheet."""

import csv
import io
from datetime import datetime
from pathlib import Path

import pytest
from babel.dates import format_datetime
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.lms.adapters.moodle_labels import STATE_LABELS
from d2lmini.grading.lms.adapters.moodle_status import STATE_BY_LABEL
from d2lmini.grading.lms.gradebook_files import find_header, read_statuses
from d2lmini.grading.lms.spreadsheets import parse_sheet
from tests.support.terms import Term, build_week_submission, format_moodle_name

pytestmark = pytest.mark.slow

DEADLINE = ("--due", "2027-03-01 23:59 Europe/Berlin", "--late-penalty", "10")
NAMES = ["Ada King", "Bob Lee", "Cy Roy", "Dee Fox", "Eve Stone", "Flo Park"]
SUBMITTED = "Submitted for grading"
HEADINGS = {
    "en": "Identifier|Full name|Status|Allow submissions from|Due date|Cut-off date|Grade"
    "|Maximum grade|Last modified (submission)|Last modified (grade)",
    "de": "ID|Vollständiger Name|Status|Abgabebeginn|Fälligkeitsdatum|Letzte Abgabemöglichkeit"
    "|Bewertung|Bestwertung|Zuletzt geändert (Abgabe)|Zuletzt geändert (Bewertung)",
}
EXTENSION_TEMPLATES = {
    "en": "Extension granted until: {}",
    "de": "Verlängertes Abgabeende bis: {}",
    "es": "Plazo ampliado hasta: {}",
    "fr": "Prolongation accordée jusqu\u2019au\xa0: {}",
    "pt": "Prazo prolongado até {}",
    "eu": "Epearen luzapena eman da {} arte",
    "ko": "{} 까지 연장되었습니다.",
    "zh": "延期到\uff1a{}",
}


def format_date(day, time_of_day="23:59", language="en"):
    time = datetime.fromisoformat(f"2027-03-{day:02} {time_of_day}")
    return format_datetime(time, "EEEE, d MMMM y, HH:mm", locale=language)


def make_worksheet(rows, language="en"):
    """Return a CSV file. Each of `rows` is a status, a time and, with overrides, a due date."""
    buffer = io.StringIO()
    writer, headings = csv.writer(buffer), HEADINGS[language].split("|")
    writer.writerow(headings if len(rows[0]) == 3 else headings[:3] + headings[6:])
    for index, (status, time, *due) in enumerate(rows):
        dates = [format_date(1, "08:00", language), *due, ""] if due else []
        identifier = f"Participant {index + 1}" if language == "en" else f"Teilnehmer/in{index + 1}"
        writer.writerow([identifier, NAMES[index], f"{status} -  - ", *dates, "", "10", time, "-"])
    return buffer.getvalue().encode()


def make_download(student_count, week=1):
    return {
        format_moodle_name(NAMES[index], index + 1): build_week_submission(week)
        for index in range(student_count)
    }


def grade_worksheet(term, rows, *arguments, language="en"):
    path = term.write_file("worksheet.csv", make_worksheet(rows, language))
    return list(term.grade_and_read_scores(*arguments, "--roster", path).values())


def parse_statuses(rows, language="en"):
    sheet = parse_sheet(Path("worksheet.csv"), make_worksheet(rows, language), find_header)
    return list(read_statuses(sheet, {}).values())


@pytest.fixture
def term(tmp_path):
    return Term(tmp_path)


def test_extension_moves_due_date_until_it_is_withdrawn(term):
    extended = f"{SUBMITTED} - Extension granted until: {format_date(4)}"
    rows = [
        (extended, format_date(4)),
        (extended, format_date(5, "00:00")),
        (f"{SUBMITTED} - 2 days 10 hours late", format_date(4, "10:00")),
        (f"{SUBMITTED} - Extension granted until: 4/3/2027, 23:59", format_date(4, "10:00")),
    ]
    assert grade_worksheet(term, rows, make_download(4), *DEADLINE) == [
        (10, "graded"),
        (9, "graded"),
        (7, "graded"),
        (7, "needs_review"),
    ]
    assert "until 2027-03-04 23:59" in term.read_row("Ada King")["note"]
    # The later of the LMS's extension and of --extend counts, also without the worksheet.
    scores = term.grade_and_read_scores(
        "--extend", "Ada King=1", "--extend", "Bob Lee=4", "--extend", "Dee Fox=3"
    )
    assert [score for score, status in scores.values() if status == "graded"] == [10, 10, 7, 10]
    rows[0], rows[2] = (SUBMITTED, format_date(4)), (extended, format_date(4, "10:00"))
    assert [score for score, _ in grade_worksheet(term, rows)] == [8, 10, 10, 10]


@pytest.mark.parametrize(
    ("language", "label"), [("en", SUBMITTED), ("de", "Zur Bewertung abgegeben")]
)
def test_override_replaces_due_date(term, language, label):
    time = format_date(2, "10:00", language)
    default, later = format_date(1, language=language), format_date(3, language=language)
    earlier = format_date(1, "09:00", language)
    rows = [(label, time, due) for due in (default, default, later, earlier, "")]
    assert grade_worksheet(term, rows, make_download(5), *DEADLINE, language=language) == [
        (9, "graded"),
        (9, "graded"),
        (10, "graded"),
        (8, "graded"),
        (9, "needs_review"),
    ]
    assert term.grade_and_read_scores("--due", "2027-03-02 Europe/Berlin")["Ada King", "week1"] == (
        10,
        "needs_review",
    )


def test_draft_needs_review_until_it_is_submitted(term):
    time = format_date(1, "10:00")
    rows = [(label, time) for label in ("Draft (not submitted)", "Wersja robocza", SUBMITTED)]
    statuses = [status for _, status in grade_worksheet(term, rows, make_download(3), *DEADLINE)]
    assert statuses == ["needs_review", "needs_review", "graded"]
    assert "Wersja robocza" in term.read_row("Bob Lee")["note"]
    assert term.grade_and_read_scores(make_download(3))["Ada King", "week1"] == (10, "needs_review")

    later_rows = [(SUBMITTED, format_date(2, "10:00")), (SUBMITTED, time), ("No submission", "-")]
    statuses = [status for _, status in grade_worksheet(term, later_rows)]
    assert statuses == ["needs_review", "graded", "needs_review"]
    assert "later submission" in term.read_row("Ada King")["note"]
    assert grade_worksheet(term, later_rows, make_download(2))[0] == (9, "graded")
    assert grade_worksheet(term, rows)[0] == (9, "graded")  # an outdated worksheet


def test_reopened_attempt_gets_note_and_does_not_date_earlier_work(term):
    term.grade_and_read_scores(make_download(2))
    reopened = ("Reopened", format_date(9))
    rows = [reopened, (SUBMITTED, format_date(1)), reopened, (SUBMITTED, format_date(1))]
    assert grade_worksheet(term, rows, *DEADLINE)[:2] == [(10, "needs_review"), (10, "graded")]
    assert (
        term.grade_and_read_scores("--handed-in", "Ada King=2027-03-01 09:00")["Ada King", "week1"][
            1
        ]
        == "graded"
    )
    assert "reopened" in term.read_row("Ada King")["note"]
    assert "reopened" in term.read_row("Cy Roy")["note"]
    assert "the download lacks" in term.read_row("Dee Fox")["note"]


def test_later_worksheet_applies_to_every_lesson_of_assignment(term):
    files = {
        format_moodle_name("Ada King", 1, f"week{number}.ipynb"): build_week_submission(number)
        for number in (1, 2)
    }
    term.grade_and_read_scores(files, "--lesson", "1", "--lesson", "2")
    rows = [("Draft (not submitted)", format_date(1))]
    assert grade_worksheet(term, rows) == [(10, "needs_review")] * 2


def test_rearranged_and_retyped_worksheet_keeps_its_statuses():
    rows = [
        (f"Draft (not submitted) \u2013 Extension granted until: {format_date(4)}", "-"),
        (f"{SUBMITTED} - Extension granted until: Thursday", "-"),
        ("No submission - Assignment is overdue by: 2 days 3 hours", "-"),
    ]
    lines = csv.reader(make_worksheet(rows).decode().splitlines())
    content = "\n".join("\t".join(reversed(line)) for line in lines).encode()
    statuses = read_statuses(parse_sheet(Path("worksheet.csv"), content, find_header), {})
    assert [(each.state, each.due, bool(each.due_error)) for each in statuses.values()] == [
        ("draft", "2027-03-04T23:59:00", False),
        ("submitted", "", True),
        ("absent", "", False),
    ]


def test_each_label_maps_to_one_state():
    for state, labels in STATE_LABELS.items():
        assert {parse_statuses([(label, "-")], "de")[0].state for label in labels} == {state}
    assert set(STATE_BY_LABEL.values()) == set(STATE_LABELS)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.sampled_from(sorted(EXTENSION_TEMPLATES)),
    st.integers(1, 31),
    st.times().map(lambda time: f"{time:%H:%M}"),
    st.sampled_from(["", " - 2 h 30 min late", " - Graded - resubmitted"]),
)
def test_extension_date_survives_each_template(language, day, time_of_day, remark):
    extension = EXTENSION_TEMPLATES[language].format(format_date(day, time_of_day, language))
    [status] = parse_statuses([(f"{SUBMITTED}{remark} - {extension}", "-")])
    assert (status.state, status.due) == ("submitted", f"2027-03-{day:02}T{time_of_day}:00")
