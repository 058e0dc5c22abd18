"""Teams, the times in Moodle worksheets, and absent students."""

from datetime import datetime

import pytest

from d2lmini.cli.main import main
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver, Reassignment
from d2lmini.grading.lms.models import Submitter
from d2lmini.grading.models.issues import Issue, IssueCode
from tests.support.autograding import list_codes
from tests.support.classes import CourseFixture, make_submission
from tests.support.submitters import create_download

pytestmark = pytest.mark.slow

ENGLISH = (
    "Identifier,Full name,Email address,Status,Group,Grade,Maximum Grade,Grade can be changed,"
    "Last modified (submission),Online text,Last modified (grade),Feedback comments"
)
GERMAN = (
    "ID,Vollständiger Name,E-Mail-Adresse,Status,Gruppe,Bewertung,Bestwertung,Änderbar,"
    "Zuletzt geändert (Abgabe),Texteingabe,Zuletzt geändert (Bewertung),Feedback als Kommentar"
)
PEOPLE = [(1, "Ada King", "Team Blue"), (2, "Bob Lee", "Team_Red"), (3, "Cy Roy", "Team_Red")]
RED, BLUE = Submitter("moodle", "1", "Team Red"), Submitter("moodle", "2", "Team Blue")
TEAMS = "id,username,name,team\n101,ada,Ada King,Blue\n102,bob,Bob Lee,Red 1\n103,cy,Cy Roy,Red 1"


def build_worksheet(header=ENGLISH, time="Monday, 1 March 2027, 9:1{} AM", people=PEOPLE):
    word = "Participant " if header == ENGLISH else "Teilnehmer/in"
    rows = [
        f'{word}{n},{name},{name[:2]}@example.edu,ok,{team},,10,Yes,"{time.format(n)}",,-,'
        for n, name, team in people
    ]
    return "\n".join([header, *rows])


@pytest.fixture
def identify(tmp_path):
    """Return a function that gives the attempts of one download by student id."""

    def identify(*submitters, lesson="one", roster=None):
        if roster:
            (tmp_path / "roster.csv").write_text(roster, encoding="utf-8")
        identify.resolver = resolver = IdentityResolver(
            tmp_path, roster and tmp_path / "roster.csv"
        )
        download = create_download(*submitters)
        pairs = resolver.identify_submitters(download, lesson)
        identify.students = {student.id: student for student, _ in pairs}
        identify.absent = [
            student.id for student in resolver.list_absent_students(download, lesson)
        ]
        resolver.save_mappings()
        return {student.id: attempt for student, attempt in pairs}

    return identify


def get_submitters(attempts):
    return {student: attempt.submitter for student, attempt in attempts.items()}


@pytest.mark.parametrize(
    "sheet",
    [build_worksheet(), build_worksheet(GERMAN, "Montag, 1. März 2027, 09:1{}")],
    ids=["en", "de"],
)
def test_moodle_team_maps_to_members_and_not_to_participant_number(identify, sheet):
    attempts = identify(RED, BLUE, roster=sheet)
    assert get_submitters(attempts) == {"Ada King": BLUE, "Bob Lee": RED, "Cy Roy": RED}
    assert attempts["Cy Roy"].timestamp == datetime(2027, 3, 1, 9, 13)
    assert not identify.absent
    assert identify.students["Cy Roy"].notes == [
        Issue(IssueCode.TEAM_SUBMISSION, {"team": "Team Red"})
    ]

    again = identify(RED, BLUE)
    assert get_submitters(again) == get_submitters(attempts)
    assert again["Cy Roy"].timestamp is None  # the old worksheet says nothing of a new download


def test_moodle_teams_apply_to_one_assignment(identify):
    identify(RED, BLUE, roster=build_worksheet())
    assert list(identify(RED, lesson="two")) == ["Team Red"]
    assert list_codes(identify.students["Team Red"].review_issues) == [
        IssueCode.UNKNOWN_TEAM_MEMBERS
    ]

    people = [(11, "Ada King", "Team Red"), (12, "Bob Lee", "Team Red"), (13, "Cy Roy", "Green")]
    assert list(identify(RED, lesson="two", roster=build_worksheet(people=people))) == [
        "Ada King",
        "Bob Lee",
    ]
    assert identify.resolver.reassignments == [Reassignment("Team Red", "Ada King", "two")]
    assert identify.absent == ["Cy Roy"]


def test_group_number_does_not_match_participant_number(identify):
    sheet = "Identifier,Full name,Email address\nParticipant 1,Ada King,a@example.edu"
    assert list(identify(RED, roster=sheet)) == ["Team Red"]


def test_per_member_moodle_directory_maps_to_that_member(identify):
    submitter = Submitter("moodle", "2", "Team Red-Bob Lee")
    [attempt] = identify(submitter, roster=build_worksheet()).values()
    assert [student.name for student in identify.students.values()] == [
        "Bob Lee"
    ] and attempt.timestamp


def test_hidden_names_are_matched_by_number(identify):
    sheet = "Identifier,Status,Grade,Maximum Grade,Last modified (submission)\n"
    sheet += 'Participant 7,ok,,10,"1 March 2027, 9:15 AM"\nParticipant 8,ok,,10,-'
    [attempt] = identify(Submitter("moodle", "7", "Participant"), roster=sheet).values()
    assert attempt.timestamp == datetime(2027, 3, 1, 9, 15) and len(identify.absent) == 1


def test_ambiguous_times_are_reported(identify):
    attempts = identify(
        Submitter("moodle", "1", "Ada King"), roster=build_worksheet(time="01/03/2027 09:1{}")
    )
    assert attempts["Ada King"].timestamp is None
    assert "can be read as two different times" in identify.resolver.notes[0]


def test_refused_penalty_names_the_ambiguous_time(tmp_path, capsys):
    course, sheet = CourseFixture(tmp_path), tmp_path / "worksheet.csv"
    course.submit("Ada King_1_assignsubmission_file", make_submission())
    sheet.write_text(build_worksheet(time="01/03/2027 09:1{}"))
    terms = ["--due", "2027-03-01 23:59 UTC", "--late-penalty", "10"]
    assert main(course.build_arguments("--roster", sheet, *terms)) == 2
    assert "'01/03/2027 09:11' can be read as two" in capsys.readouterr().err


@pytest.mark.parametrize(
    "submitter, members",
    [
        (Submitter("canvas", "102", "red1"), ["102", "103"]),
        (Submitter("blackboard", "Red 1"), ["bob", "cy"]),
        (Submitter("brightspace", "55", "Red 1"), ["102", "103"]),
        (Submitter("brightspace", "55", "Red 1 - Bob Lee"), ["102", "103"]),
        (Submitter("folder", "red_1"), ["102", "103"]),
        (Submitter("canvas", "102", "leebob"), ["102"]),
        (Submitter("blackboard", "bob", "Bob Lee"), ["bob"]),
    ],
)
def test_roster_teams_apply_to_every_lms(identify, submitter, members):
    for _ in range(2):
        assert list(identify(submitter, roster=TEAMS)) == members
        assert not any(student.review_issues for student in identify.students.values())
    assert list(identify(submitter, lesson="two")) == members


def test_brightspace_member_keeps_id_in_individual_submission(identify):
    identify(Submitter("brightspace", "55", "Red 1"), roster=TEAMS)
    assert list(identify(Submitter("brightspace", "9001", "Cy Roy"), lesson="two")) == ["103"]
    assert identify.absent == ["101", "102"]


def test_two_teams_with_one_name_need_review(identify):
    identify(RED, Submitter("moodle", "9", "Team Red"), roster=build_worksheet())
    assert IssueCode.SEVERAL_SUBMITTERS in list_codes(identify.students["Bob Lee"].review_issues)


@pytest.mark.parametrize(
    "ada, bob",
    [
        (Submitter("canvas", "101", "kingada"), Submitter("canvas", "102", "leebob")),
        (Submitter("blackboard", "ada"), Submitter("blackboard", "bob")),
        (Submitter("brightspace", "7", "Ada King"), Submitter("brightspace", "8", "Bob Lee")),
        (Submitter("moodle", "7", "Ada King"), Submitter("moodle", "8", "Bob Lee")),
    ],
)
def test_absent_student_keeps_id_after_submitting(identify, ada, bob):
    identify(ada, roster=TEAMS)
    absent = identify.absent
    assert len(absent) == 2 and identify.resolver.find_student_id("lee, bob") == absent[0]
    assert list(identify(bob)) == absent[:1] and identify.absent == absent[1:]


def test_unenrolled_student_is_not_absent(identify):
    identify(Submitter("canvas", "101"), roster=TEAMS)
    identify(Submitter("canvas", "101"), lesson="two", roster=TEAMS.rpartition("\n")[0])
    assert identify.absent == ["102"]


def test_roster_with_unmatched_ids_lists_no_absent_students(identify):
    identify(Submitter("canvas", "9", "kingada"), roster=TEAMS)
    assert not identify.absent and "not on the roster" in identify.resolver.notes[0]


def test_canvas_id_does_not_match_sis_id(identify):
    roster = "Student,ID,SIS User ID\nAda King,101,102"
    assert list(
        identify(Submitter("canvas", "101"), Submitter("canvas", "102"), roster=roster)
    ) == [
        "101",
        "102",
    ]
