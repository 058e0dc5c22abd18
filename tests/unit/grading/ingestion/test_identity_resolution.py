import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import UserError
from d2lmini.grading.ingestion.identity_resolution import (
    IdentifiedStudent,
    IdentityResolver,
    Reassignment,
)
from d2lmini.grading.lms.models import Submitter
from d2lmini.grading.models.issues import IssueCode
from tests.support.autograding import list_codes
from tests.support.submitters import identify_submitters


@pytest.fixture
def identify(tmp_path):
    """Identify one download from what is stored, as each run of the command does."""

    def identify(lesson, *submitters, roster=None):
        if roster:
            (tmp_path / "roster.csv").write_text(roster, encoding="utf-8")
        identify.resolver = IdentityResolver(tmp_path, roster and tmp_path / "roster.csv")
        found = identify_submitters(identify.resolver, lesson, submitters)
        identify.resolver.save_mappings()
        identify.reassignments = identify.resolver.reassignments
        return [student for submitter in submitters for student in found[submitter]]

    return identify


def build_moodle_ada(participant):
    return Submitter("moodle", str(participant), "Ada King")


def build_worksheet(**participants):
    rows = [f"Participant {n},Ada King,{user}@example.edu" for user, n in participants.items()]
    return "\n".join(["Identifier,Full name,Email address", *rows])


def test_student_ids_come_from_the_download(identify):
    submitters = [Submitter("folder", "=Núñez, José"), Submitter("canvas", "101", "kingada")]
    submitters += [
        Submitter("blackboard", "a_k", "Al Kay"),
        Submitter("brightspace", "7", "Bo Li"),
        build_moodle_ada(1),
    ]
    assert [s.id for s in identify("one", *submitters)] == [
        "=Núñez, José",
        "101",
        "a_k",
        "Bo Li",
        "Ada King",
    ]


def test_colliding_ids_get_stable_suffixes(identify):
    assert identify("one", Submitter("folder", "ada"))[0].id == "ada"
    submitters = [Submitter("folder", name) for name in ("Ada", "ada", "a*", "a?")]
    for _ in range(2):
        assert [s.id for s in identify("two", *submitters)] == ["Ada (2)", "ada", "a_", "a_ (2)"]


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("aA.*/\\[ é\n\x00", max_size=4) | st.text(max_size=200), max_size=8))
def test_every_id_is_one_safe_and_unique_path_component(tmp_path_factory, names):
    unsaved = IdentityResolver(tmp_path_factory.getbasetemp() / "never saved")
    found = identify_submitters(unsaved, "", [Submitter("folder", name) for name in names])
    assert len({student.id.casefold() for [student] in found.values()}) == len(names)
    for [student] in found.values():
        assert student.id == student.id.strip(" .") and 0 < len(student.id.encode()) < 255
        assert not set(student.id) & set("/\\*?[]\n\x00")


def test_join_by_name_adds_a_note(identify):
    assert identify("one", build_moodle_ada(1)) == [IdentifiedStudent("Ada King", "Ada King")]
    [second] = identify("two", build_moodle_ada(11))
    assert second.id == "Ada King" and not second.review_issues
    assert list_codes(second.notes) == [IssueCode.JOINED_BY_NAME]
    assert "--roster" in identify.resolver.notes[0]
    assert identify("two", build_moodle_ada(11), roster=build_worksheet(a=11)) == [second]
    identify("one", build_moodle_ada(1), roster=build_worksheet(a=1))
    assert identify("two", build_moodle_ada(11), roster=build_worksheet(a=11)) == [
        IdentifiedStudent("Ada King", "Ada King")
    ]


def test_directory_name_matches_student_id(identify):
    identify("one", build_moodle_ada(1), Submitter("canvas", "101"))
    found = identify("two", Submitter("folder", "Ada King"), Submitter("folder", "101"))
    assert [student.id for student in found] == ["Ada King", "101"]


def test_moodle_namesakes_need_review_until_worksheets_resolve_them(identify):
    first = identify("one", build_moodle_ada(1), build_moodle_ada(2))
    assert [(s.id, s.review_issues) for s in first] == [("Ada King (1)", []), ("Ada King (2)", [])]
    second = identify("two", build_moodle_ada(11), build_moodle_ada(12))
    assert len({s.id for s in first + second}) == 4
    assert all(list_codes(s.review_issues) == [IssueCode.POSSIBLE_NAMESAKE] for s in second)
    assert identify("two", build_moodle_ada(11), build_moodle_ada(12)) == second

    assert (
        identify("one", build_moodle_ada(1), build_moodle_ada(2), roster=build_worksheet(a=1, b=2))
        == first
    )
    assert (
        identify(
            "two", build_moodle_ada(12), build_moodle_ada(11), roster=build_worksheet(a=12, b=11)
        )
        == first
    )
    assert Reassignment("Ada King (12)", "Ada King (1)", "two") in identify.reassignments
    assert identify("two", build_moodle_ada(12), build_moodle_ada(11)) == first


def test_namesake_on_roster_prevents_join_by_name(identify):
    [one] = identify("one", build_moodle_ada(1), roster="id,name\ns1,Ada King\ns2,Ada King")
    [two] = identify("two", build_moodle_ada(11))
    assert one.id != two.id and two.review_issues


def test_worksheets_split_wrongly_joined_students(identify):
    identify("one", build_moodle_ada(1))
    identify("two", build_moodle_ada(12))
    [one] = identify("one", build_moodle_ada(1), roster=build_worksheet(a=1, b=2))
    [two] = identify("two", build_moodle_ada(12), roster=build_worksheet(a=11, b=12))
    assert (one.id, two.id, two.review_issues) == ("Ada King", "Ada King (12)", [])
    assert identify.reassignments == [Reassignment("Ada King", "Ada King (12)", "two")]


def test_namesake_in_later_download_gets_another_id(identify):
    assert identify("one", build_moodle_ada(1))[0].id != identify("one", build_moodle_ada(2))[0].id


def test_one_roster_row_does_not_merge_two_submitters(identify):
    submitters = [Submitter("brightspace", key, "Ada King") for key in "78"]
    found = identify("one", *submitters, roster="id,name\ns1,Ada King")
    assert [student.id for student in found] == ["Ada King (7)", "Ada King (8)"]
    assert identify("two", *submitters) == found


def test_stored_roster_provides_ids_and_names(identify):
    identify("one", roster='Class list\n\nID;Name\ns1;"King, Ada"\n101;Bo Li\n')
    found = identify("one", build_moodle_ada(1), Submitter("canvas", "101", "libo"))
    assert found == [IdentifiedStudent("s1", "King, Ada"), IdentifiedStudent("101", "Bo Li")]


def test_download_ids_resolve_namesakes(identify):
    submitters = [Submitter("brightspace", key, "Ada King") for key in "78"]
    found = identify("one", *submitters, roster="id,name,download id\ns1,Ada King,8\ns2,Ada King,7")
    assert [student.id for student in found] == ["s2", "s1"]


def test_translated_worksheet_resolves_namesakes(identify):
    sheet = "ID,Vollständiger Name,E-Mail-Adresse,Status\n"
    sheet += "Teilnehmer/in{},Ada King,a@example.edu,\nTeilnehmer/in{},Ada King,b@example.edu,\n"
    first = identify("one", build_moodle_ada(1), build_moodle_ada(2), roster=sheet.format(1, 2))
    assert (
        identify("two", build_moodle_ada(12), build_moodle_ada(11), roster=sheet.format(12, 11))
        == first
    )


def test_invalid_roster_and_students_file_raise_user_errors(identify, tmp_path):
    with pytest.raises(UserError, match="no header"):
        identify("one", roster="a,b\n1,2")
    (tmp_path / "students.json").write_text("{")
    with pytest.raises(UserError, match="damaged"):
        identify("one")
