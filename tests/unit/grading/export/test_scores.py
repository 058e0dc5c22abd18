import csv
import html
import io
import os

import openpyxl
import pytest

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.export.scores import ExportRequest, export_scores
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver
from d2lmini.grading.lms.models import Submitter
from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.models.issues import wrap_messages
from tests.support.submitters import create_download, identify_submitters
from tests.unit.grading.lms.test_comments import strip_like_moodle

DOWNLOAD_TIME = "2027-01-15T08:00:00+00:00"
LESSON_6, LESSON_7 = "06_concise_keras", "07_concise_gluon"
CANVAS = """Student,ID,SIS User ID,Section,Quiz 6 (1),Lesson 6 (2),Current Score
,,,,Manual Posting,,
    Points Possible,,,,5.00,10.00,(read only)
"King, Ada",101,102,A,4.00,{},80
"Li, Bo",102,007,A,,{},
"""
MOODLE = """Identifier,Full name,Email address,Status,Grade,Maximum Grade,Feedback comments
Participant 1,Ada King,a@example.edu,Submitted,{},10.00,
Participant 2,Ada King,b@example.edu,Submitted,{},10.00,
"""
GERMAN = """ID;Vollständiger Name;Status;Bewertung;Bestwertung;Bewertung kann geändert werden
Teilnehmer/in1;Ada King;Abgegeben;{};10,00;Ja
Teilnehmer/in2;Ada King;Abgegeben;{};10,00;Ja
"""
BLACKBOARD = (
    '"Last Name"\t"Username"\t"Student ID"\t"Total [Total Pts: up to 10 Score] |1"'
    '\t"Homework [Total Pts: 10 Score] |2"\r\n'
    '"King"\t"a_k"\t"bo"\t""\t"{}"\r\n"Li"\t"bo"\t""\t""\t"{}"\r\n'
)
BRIGHTSPACE = (
    "OrgDefinedId,Last Name,First Name,Concise Keras Points Grade <Numeric MaxPoints:10 Weight:5>,"
    "End-of-Line Indicator\n#s1,O'Neil,Ada,{},#\n#s2,Lí,Bo,{},#\n"
)


@pytest.fixture
def course(tmp_path):
    return ExportFixture(tmp_path)


class ExportFixture:
    def __init__(self, directory):
        self.directory, self.resolver, self.grades = directory, IdentityResolver(directory), []

    def add_grades(self, lms, scores, assignment_id=LESSON_6, status="graded"):
        """Record scores out of 20, by key or by (key, name)."""
        scores_by_submitter = {
            Submitter(lms, *([k] if isinstance(k, str) else k)): v for k, v in scores.items()
        }
        for submitter, students in identify_submitters(
            self.resolver, assignment_id, scores_by_submitter
        ).items():
            self.grades += [
                SubmissionGrade(each.id, assignment_id, scores_by_submitter[submitter], 20, status)
                for each in students
            ]

    def run_export(self, text, encoding="utf-8", downloads=(), output_name="out.csv", **options):
        """Export into the gradebook file `text`, and return the rows of the output."""
        gradebook, output = self.directory / "book.csv", self.directory / output_name
        gradebook.write_bytes(text.encode(encoding))
        os.utime(gradebook, (1_800_000_000, 1_800_000_000))
        request = ExportRequest(gradebook, output, **options)
        self.stdout = "\n".join(export_scores(request, self.grades, self.resolver, downloads))
        assert gradebook.read_bytes() == text.encode(encoding)
        return parse_csv(
            output.read_bytes().decode("utf-16" if output.suffix == ".xls" else "utf-8-sig")
        )

    def export_column(self, text, heading, **options):
        """Return the exported cells under `heading`, by the first cell of their row."""
        header, *rows = self.run_export(text, **options)
        return {row[0]: row[header.index(heading)] for row in rows if row[0] != "Points Possible"}


def parse_csv(text):
    separator = max(",;\t", key=text.splitlines()[0].count)
    return list(csv.reader(io.StringIO(text), delimiter=separator))


NAMESAKES = [("1", "Ada King"), ("2", "Ada King")]


CANVAS_OUT = """Student,ID,SIS User ID,SIS Login ID,Section,Lesson 6 (2)
Points Possible,,,,,10.00
"King, Ada",101,102,,A,7.5
"Li, Bo",102,007,,A,0"""
MOODLE_OUT = """Identifier,Full name,Email address,Grade,Maximum Grade,Feedback comments
Participant 1,Ada King,a@example.edu,7.5,10.00,<p>Score: 15 of 20 points.</p>
Participant 2,Ada King,b@example.edu,0,10.00,<p>Score: 0 of 20 points.</p>"""
GERMAN_OUT = """ID;Vollständiger Name;Bewertung;Bestwertung
Teilnehmer/in1;Ada King;7.5;10,00
Teilnehmer/in2;Ada King;0;10,00"""
BLACKBOARD_OUT = "Last Name,Username,Homework [Total Pts: 10 Score] |2\nKing,a_k,7.5\nLi,bo,0"
BRIGHTSPACE_OUT = (
    "OrgDefinedId,Concise Keras Points Grade <Numeric MaxPoints:10 Weight:5>,"
    "End-of-Line Indicator\n#s1,7.5,#\n#s2,0,#"
)
NAMED_KEYS = [("7", "Ada ONeil"), ("8", "Li, Bo")]


@pytest.mark.parametrize(
    "lms, keys, gradebook, encoding, expected",
    [
        ("canvas", ["101", "102"], CANVAS, "utf-8", CANVAS_OUT),
        ("folder", ["Ada King", "7"], CANVAS, "utf-8-sig", CANVAS_OUT),
        ("moodle", NAMESAKES, MOODLE, "utf-8-sig", MOODLE_OUT),
        ("moodle", NAMESAKES, GERMAN, "cp1252", GERMAN_OUT),
        ("folder", ["a", "B@example.edu"], MOODLE, "utf-8", MOODLE_OUT),
        ("blackboard", ["a_k", "bo"], BLACKBOARD, "utf-16", BLACKBOARD_OUT),
        ("brightspace", NAMED_KEYS, BRIGHTSPACE, "utf-8", BRIGHTSPACE_OUT),
        ("folder", ["s1", "s2"], BRIGHTSPACE, "utf-8", BRIGHTSPACE_OUT),
    ],
    ids=range(8),
)
def test_only_scaled_scores_and_their_keys_are_written(
    course, lms, keys, gradebook, encoding, expected
):
    course.add_grades(lms, dict(zip(keys, [15, 0], strict=True)))
    assert course.run_export(gradebook.format("", "3"), encoding) == parse_csv(expected)
    assert "Changes from 3 to 0" in course.stdout


@pytest.mark.parametrize(
    "cell, score, status, reason",
    [
        ("EX", 20, "graded", "is excused"),
        ("3", None, "excused", "is excused"),
        ("3", None, "missing", "handed in nothing"),
        ("3", None, "unreadable", "handed in something unreadable"),
        ("3", 20, "needs_marking", "still needs marking"),
        ("3", 20, "needs_review", "needs review"),
    ],
)
def test_withheld_rows_are_omitted_with_reason(course, cell, score, status, reason):
    course.add_grades("canvas", {"101": score, "999": 20}, status=status)
    assert course.export_column(CANVAS.format(cell, "4"), "Lesson 6 (2)") == {}
    assert f"King, Ada (101) {reason}" in course.stdout
    assert "Li, Bo (102) handed in nothing" in course.stdout
    assert "Not matched: 999" in course.stdout


def test_partial_exports_the_points_so_far(course):
    course.grades = [
        SubmissionGrade(
            "101",
            LESSON_6,
            20,
            20,
            "needs_review",
            wrap_messages("Two attempts."),
            has_unmarked_answer=True,
        )
    ]
    assert course.export_column(CANVAS.format("", ""), "Lesson 6 (2)", allow_partial=True) == {
        "King, Ada": "10"
    }
    assert "Two attempts." in course.stdout


def test_each_assignment_maps_to_its_column(course):
    for assignment_id, score in {LESSON_6: 10, LESSON_7: 20, "08_other": 0}.items():
        course.add_grades("canvas", {"101": score}, assignment_id)
    empty = "Student,ID,Lesson 7 (1),Lesson 6 (2),Essay (3)\nAda,101,,,\n"
    assert course.run_export(empty) == parse_csv(
        "Student,ID,Section,Lesson 7 (1),Lesson 6 (2)\nAda,101,,20,10"
    )
    assert "unscaled" in course.stdout and "08_other" in course.stdout
    assert course.run_export(empty, assignment_names=["6"]) == parse_csv(
        "Student,ID,Section,Lesson 6 (2)\nAda,101,,10"
    )
    assert course.export_column(
        empty, "Essay (3)", assignment_names=["08_other"], column_name="essay"
    ) == {"Ada": "0"}
    with pytest.raises(InvalidInputError, match="--lesson with one of: 06_concise_keras, 07"):
        course.run_export(empty, column_name="Essay")


@pytest.mark.parametrize("titles", ["A (1),B (2)", "Lesson 7 (1)", "Lesson 6 (1),Lesson 6 (2)"])
def test_ambiguous_column_raises_with_choices(course, titles):
    course.add_grades("canvas", {"101": 10})
    with pytest.raises(InvalidInputError, match=r'--column with one of: ".* \(1\)"'):
        course.run_export(f"Student,ID,{titles}\nAda,101\n")
    assert not (course.directory / "out.csv").exists()


def test_worksheet_is_identified_by_its_participants(course):
    course.add_grades("moodle", {("11", "Ada King"): 2, ("12", "Ada King"): 4}, LESSON_7)
    with pytest.raises(InvalidInputError, match="not graded here"):
        course.run_export(MOODLE.format("", ""))
    course.add_grades("moodle", dict(zip(NAMESAKES, [20, 10], strict=True)))
    assert list(course.export_column(MOODLE.format("", ""), "Grade").values()) == ["10", "5"]


def test_namesakes_are_matched_only_through_a_roster(course):
    gradebook = BRIGHTSPACE.replace("Lí,Bo", "O'Neil,Ada")
    course.add_grades("brightspace", {("7", "Ada ONeil"): 20, ("8", "Ada ONeil"): 10})
    assert course.run_export(gradebook.format("", ""))[1:] == []
    assert course.stdout.count("Not matched") == 2
    course.resolver.save_mappings()
    roster = course.directory / "roster.csv"
    roster.write_text("id,name,download id\ns1,Ada O'Neil,8\ns2,Ada O'Neil,7\n")
    course.resolver = IdentityResolver(course.directory, roster)
    assert course.run_export(gradebook.format("", ""))[1:] == [
        ["#s1", "5", "#"],
        ["#s2", "10", "#"],
    ]


def test_missing_worksheet_maximum_raises(course):
    course.add_grades("moodle", dict(zip(NAMESAKES, [20, 10], strict=True)))
    with pytest.raises(InvalidInputError, match="maximum .* not a number"):
        course.run_export(MOODLE.format("", "").replace("10.00", "", 1))


def test_input_is_overwritten_only_by_its_own_path(course):
    course.add_grades("canvas", {"101": 20})
    gradebook, link = course.directory / "book.csv", course.directory / "link.csv"
    gradebook.write_text(CANVAS.format("", ""))
    link.symlink_to(gradebook)
    with pytest.raises(InvalidInputError, match="another name"):
        export_scores(ExportRequest(link, gradebook), course.grades, course.resolver)
    for _ in range(2):
        export_scores(ExportRequest(gradebook, gradebook), course.grades, course.resolver)
        assert parse_csv(gradebook.read_text())[2:] == [["King, Ada", "101", "102", "", "A", "10"]]
    [backup] = course.directory.glob("book.original-*.csv")
    assert backup.read_text() == CANVAS.format("", "")


def test_no_cell_of_several_assignments_is_blank_or_outdated(course):
    course.add_grades("canvas", {"101": 20, "102": 10, "103": 2}, LESSON_6)
    course.add_grades("canvas", {"101": 4}, LESSON_7)
    course.add_grades("canvas", {"102": 6}, LESSON_7, status="needs_marking")
    gradebook = (
        "Student,ID,Section,Lesson 6 (1),Lesson 7 (2)\nAda,101,A,,\nBo,102,A,,9\nCy,103,A,,\n"
    )
    assert course.run_export(gradebook)[1:] == [["Ada", "101", "A", "20", "4"]]
    sibling = course.directory / f"out.{LESSON_6}.csv"
    assert parse_csv(sibling.read_text()) == parse_csv(
        "Student,ID,Section,Lesson 6 (1)\nBo,102,A,10\nCy,103,A,2"
    )
    assert str(sibling) in course.stdout


WORKSHEET = (
    "Identifier,Full name,Grade,Maximum Grade,Last modified (submission),Online text,"
    "Last modified (grade),Feedback comments\n"
    'Participant 1,=Ada,,10.00,-,=essay,"Monday, 1 March 2027, 9:15 AM",{}\n'
    "Participant 2,Bo,,10.00,-,,-,Keep me\n"
)


def test_comment_is_escaped_and_appended_to_existing_text(course):
    course.add_grades("moodle", {("1", "Ada"): 0})
    cells = {"points": {"a": 1, "b": 2}, "max_points": {"a": 3, "b": 2}, "titles": {"a": "Mean"}}
    course.grades = [
        SubmissionGrade("Ada", LESSON_6, 30, 20, "graded", comments={"a": "x < 2 ✓"}, **cells)
    ]
    exported = "<p>Score: 30 of 20 points.</p>\n<p>Mean: 1 of 3. x &lt; 2 &#10003;</p>"
    for before in ("Well done.", "Well done.Score: 1 of 20 points.Mean: 1 of 3. x < 2 &#10003;"):
        before = html.unescape(before)
        header, row = course.run_export(WORKSHEET.format(before))
        assert dict(zip(header, row, strict=True)) == {
            "Identifier": "Participant 1",
            "Full name": "'=Ada",
            "Grade": "10",  # Moodle would skip 15
            "Maximum Grade": "10.00",
            "Last modified (grade)": DOWNLOAD_TIME,
            "Feedback comments": "<p>Well done.</p>\n" + exported,
        }


def test_translated_worksheet_keeps_required_columns(course):
    course.add_grades("moodle", {("1", "Ada King"): 10})
    gradebook = (
        "Identifiant,Nom complet,Statut,Note,Note maximale,Modifiable,Modification (travail),"
        "Modification (note),Feedback\n"
        'Participant 1,Ada King,Remis,,"10,00",Oui,"lundi 1 mars 2027, 09:15",-,\n'
    )
    header, row = course.run_export(gradebook)
    assert header[2:] == ["Note", "Note maximale", "Modification (note)", "Feedback"]
    assert row[2:] == ["5", "10,00", DOWNLOAD_TIME, "<p>Score: 10 of 20 points.</p>"]


def test_blackboards_comment_columns_are_filled(course):
    course.add_grades("blackboard", {"bo": 10})
    gradebook = (
        "Username,Last Access,Lesson 6 [Total Pts: 10 Score] |2,Grading Notes,Notes Format,"
        "Feedback to Learner,Feedback Format\nbo,today,,Seen,SMART_TEXT,,SMART_TEXT\n"
    )
    exported = "<p>Score: 10 of 20 points.</p>"
    assert course.run_export(gradebook)[1] == ["bo", "5", "Seen", "SMART_TEXT", exported, "HTML"]


@pytest.mark.parametrize(
    "submitter, title, heading",
    [
        (Submitter("blackboard", "bo"), "Homework 2", "Homework {} [Total Pts: 10 Score] |1"),
        (
            Submitter("brightspace", "7", "Bo Li"),
            "Homework 2 Download Mar 1, 2027 1035 PM.zip",
            "Homework {} Points Grade <Numeric MaxPoints:10>",
        ),
    ],
)
def test_column_is_matched_by_download_title(course, submitter, title, heading):
    [(student, _)] = course.resolver.identify_submitters(
        create_download(submitter, title=title), LESSON_6
    )
    course.grades = [SubmissionGrade(student.id, LESSON_6, 10, 20, "graded")]
    gradebook = f"Username,Name,{heading.format(1)},{heading.format(2)}\nbo,Bo Li,,\n"
    assert [row[:2] for row in course.run_export(gradebook)] == [
        ["Username", heading.format(2)],
        ["bo", "5"],
    ]


def test_each_moodle_namesake_gets_the_score_of_their_own_directory(course):
    course.add_grades("moodle", {("11", "Ada King"): 2}, LESSON_7)
    course.add_grades("moodle", {("2", "Ada King"): 20})
    assert course.export_column(MOODLE.format("", ""), "Grade") == {"Participant 2": "10"}


def test_xlsx_gradebook_is_read(course):
    course.add_grades("canvas", {"101": 15})
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes to self"])
    tab = workbook.create_sheet()
    for row in (["Grades"], [], ["Student", "ID", "Section", "Lesson 6 (2)"]):
        tab.append(row)
    tab.append(["Points Possible", None, None, 10])
    tab.append(["Núñez, Ada", 101, "A", 2.5])
    gradebook, output = course.directory / "book.xlsx", course.directory / "out.csv"
    workbook.save(gradebook)
    export_scores(ExportRequest(gradebook, output), course.grades, course.resolver)
    assert parse_csv(output.read_text("utf-8"))[2] == ["Núñez, Ada", "101", "A", "7.5"]
    with pytest.raises(InvalidInputError, match="end it in .csv"):
        export_scores(ExportRequest(gradebook, gradebook), course.grades, course.resolver)


def test_assignments_of_one_download_share_its_column(course):
    course.add_grades("canvas", {"101": 20, "102": 20, "103": 20, "104": 10}, LESSON_6)
    course.add_grades("canvas", {"101": 10}, LESSON_7)
    course.add_grades("canvas", {"103": 10}, LESSON_7, status="needs_marking")
    course.add_grades("canvas", {"104": None}, LESSON_7, status="excused")
    rows = "".join(f"S{n},10{n}\n" for n in range(1, 5))
    gradebook, both = f"Student,ID,Week 3 (1)\nPoints Possible,,8\n{rows}", [[LESSON_6, LESSON_7]]
    expected = {"S1": "6", "S2": "4", "S4": "4"}
    assert course.export_column(gradebook, "Week 3 (1)", downloads=both) == expected
    assert course.export_column(gradebook, "Week 3 (1)", assignment_names=["6", "7"]) == expected

    separate_columns = "Student,ID,Lesson 6 (1),Lesson 7 (2)\nS1,101"
    assert course.run_export(separate_columns, downloads=both)[1] == ["S1", "101", "", "20", "10"]


def test_sum_is_withheld_if_unreadable_file_may_be_the_missing_assignment(course):
    course.add_grades("canvas", {"101": 20, "102": 20}, LESSON_6)
    course.add_grades("canvas", {"102": 20}, LESSON_7)
    course.grades.append(SubmissionGrade("101", "", None, None, "unreadable"))
    gradebook = "Student,ID,Week 3 (1)\nAda,101,\nBo,102,\n"
    assert course.export_column(gradebook, "Week 3 (1)", assignment_names=["6", "7"]) == {
        "Bo": "40"
    }


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize("separator", ";\t")
def test_canvas_output_is_independent_of_the_input_format(course, encoding, separator):
    course.add_grades("canvas", {"101": 15})
    gradebook = "id;STUDENT;Lesson 6(2)\n;points possible;10,00\n101;Núñez;\n"
    course.run_export(gradebook.replace(";", separator), encoding)
    expected = "Student,ID,Section,Lesson 6 (2)\r\nPoints Possible,,,10.00\r\nNúñez,101,,7.5\r\n"
    assert (course.directory / "out.csv").read_bytes() == expected.encode()


@pytest.mark.parametrize(
    "name, separator, encoding", [("out.csv", ",", "utf-8-sig"), ("out.xls", "\t", "utf-16")]
)
def test_blackboard_format_follows_the_output_extension(course, name, separator, encoding):
    course.add_grades("blackboard", {"bo": 15})
    course.run_export(BLACKBOARD.format("", ""), "utf-16", output_name=name)
    lines = (course.directory / name).read_text(encoding).splitlines()
    assert lines[1:] == [separator.join(['"Li"', '"bo"', '"7.5"'])]
    assert "Ultra" in course.stdout and "Original" in course.stdout


@pytest.mark.parametrize("name", ["out.csv", f"out.{LESSON_6}.csv"])
def test_file_that_export_did_not_write_is_never_overwritten(course, name):
    course.add_grades("canvas", {"101": 20, "102": 10}, LESSON_6)
    course.add_grades("canvas", {"101": 4}, LESSON_7)
    (course.directory / name).write_text("student,adjustment\n")
    with pytest.raises(InvalidInputError, match=f"{name} exists"):
        course.run_export("Student,ID,Lesson 6 (1),Lesson 7 (2)\nAda,101,,\nBo,102,,\n")
    assert [path.read_text() for path in course.directory.glob("out*")] == ["student,adjustment\n"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_only_unmodified_outdated_files_are_deleted(course, is_edited):
    course.add_grades("canvas", {"101": 20, "102": 10}, LESSON_6)
    course.add_grades("canvas", {"101": 4}, LESSON_7)
    gradebook = "Student,ID,Lesson 6 (1),Lesson 7 (2)\nAda,101,,\nBo,102,,\n"
    course.run_export(gradebook)
    sibling, unrelated = (
        course.directory / f"out.{assignment_id}.csv" for assignment_id in (LESSON_6, LESSON_7)
    )
    unrelated.write_text("notes")
    if is_edited:
        sibling.write_text("edited")
    course.run_export(gradebook, assignment_names=["7"])
    assert sibling.exists() == is_edited and unrelated.read_text() == "notes"


@pytest.mark.parametrize(
    "cell, expected", [("7.50", "10"), ("3", "10"), ("", "10"), ("10.00", "10"), ("9", None)]
)
def test_grade_entered_in_the_lms_since_the_last_export_is_kept(course, cell, expected):
    course.add_grades("canvas", {"101": 15})
    course.run_export(CANVAS.format("3", ""))
    course.grades = [SubmissionGrade("101", LESSON_6, 20, 20, "graded")]
    assert (
        course.export_column(CANVAS.format(cell, ""), "Lesson 6 (2)").get("King, Ada") == expected
    )
    assert ("entered in the LMS" in course.stdout) == (expected is None)


@pytest.mark.parametrize("penalty", [0, 2])
def test_late_penalty_adds_the_step_against_a_second_deduction(course, penalty):
    course.grades = [SubmissionGrade("101", LESSON_6, 10, 20, "graded", late_penalty=penalty)]
    course.run_export(CANVAS.format("", ""))
    assert ("Late Policies" in course.stdout) == bool(penalty)


def build_worksheet(grade="", comment=""):
    text = io.StringIO()
    header = "Identifier,Full name,Grade,Maximum Grade,Last modified (grade),Feedback comments"
    csv.writer(text).writerows(
        [header.split(","), ["Participant 1", "Ada", grade, 20, "-", comment]]
    )
    return text.getvalue()


def test_regrade_replaces_only_the_exported_comment_lines(course):
    course.add_grades("moodle", {("1", "Ada"): 0})
    cells = {"points": {"a": 1}, "max_points": {"a": 3}, "titles": {"a": "Essay"}}
    rubric = {"a": ["Cause: 1 of 2", "Remedy: 0 of 1"]}
    course.grades = [
        SubmissionGrade("Ada", LESSON_6, 18, 20, "graded", rubric_lines=rubric, **cells)
    ]
    stored = f"<p>Above.</p>{course.run_export(build_worksheet())[1][-1]}<p>Below: a &lt; b.</p>"
    assert "1 of 3.\n• Cause: 1 of 2\n• Remedy" in strip_like_moodle(stored)
    worksheet = build_worksheet("18.00", strip_like_moodle(stored))
    # With nothing to update, Moodle must skip the row, which preserves the teacher's markup.
    assert course.run_export(worksheet)[1][-2] == "-"

    course.grades = [
        SubmissionGrade("Ada", LESSON_6, 20, 20, "graded", comments={"": "Seen on paper."})
    ]
    *_, time, comment = course.run_export(worksheet)[1]
    assert time == DOWNLOAD_TIME and "download the worksheet again" in course.stdout
    assert strip_like_moodle(comment).splitlines() == [
        "Above.",
        "Score: 20 of 20 points.",
        "Comment: Seen on paper.",
        "Below: a < b.",
    ]


@pytest.mark.parametrize(
    "headings, cells, expected",
    [
        ("Full name", "Ada", []),
        ("Status", "Submitted", ["Reveal student identities"]),
        ("Full name", "Participant 1 (Ada)", ["Reveal student identities"]),
        ("Full name,Marking workflow state", "Ada,In marking", ["Released"]),
    ],
)
def test_steps_name_what_hides_a_moodle_grade(course, headings, cells, expected):
    course.add_grades("moodle", {("1", "Ada"): 10})
    gradebook = f"Identifier,{headings},Grade,Maximum Grade\nParticipant 1,{cells},,10.00\n"
    course.run_export(gradebook, assignment_names=["6"])
    steps = ["Reveal student identities", "Released"]
    assert [step for step in steps if step in course.stdout] == expected


def test_locked_moodle_grade_is_omitted(course):
    course.add_grades("moodle", {("1", "Ada"): 10})
    gradebook = (
        "Identifier,Full name,Grade,Maximum Grade,Grade can be changed\nParticipant 1,Ada,,10,No"
    )
    assert (
        course.export_column(gradebook, "Grade") == {} and "locked or overridden" in course.stdout
    )


@pytest.mark.parametrize(
    "status, note", [("Reopened -  - ", "reopened attempt"), ("Draft (not submitted)", "a draft")]
)
def test_score_for_an_unsubmitted_moodle_attempt_is_named(course, status, note):
    course.add_grades("moodle", dict(zip(NAMESAKES, [20, 10], strict=True)))
    course.run_export(MOODLE.format("", "").replace("Submitted", status, 1))
    [line] = [line for line in course.stdout.splitlines() if note in line]
    assert "a@example.edu" in line


def test_non_numeric_canvas_maximum_raises(course):
    course.add_grades("canvas", {"101": 15})
    with pytest.raises(InvalidInputError, match="'n/a', which is not a number"):
        course.run_export(CANVAS.format("", "").replace("10.00", "n/a"))


def test_key_columns_come_first(course):
    # Moodle ignores comments in column 0.
    course.add_grades("moodle", {("1", "Ada"): 10})
    gradebook = (
        "Feedback comments,IDENTIFIER,Full name,grade,Maximum grade\n,Participant 1,Ada,,10\n"
    )
    assert course.run_export(gradebook)[0][:4] == [
        "Identifier",
        "Full name",
        "Feedback comments",
        "Grade",
    ]
