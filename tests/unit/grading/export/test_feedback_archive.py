"""Each feedback zip is parsed as its LMS parses an upload."""

import json
import re
import zipfile

import pytest

from d2lmini.cli.main import main
from d2lmini.grading.storage.account_migration import convert_accounts
from tests.support.classes import ROOT, CourseFixture, make_lesson, make_submission, make_zip

pytestmark = pytest.mark.slow

WRONG_ANSWER = "def mean(values):\n    return 0"
SUBMISSIONS = {
    "ada": make_submission(essay="By Ada."),
    "bob": make_submission(essay="By Bob.", mean=WRONG_ANSWER),
}
SUBMISSIONS["cy"] = make_submission(essay="By Cy.")


@pytest.fixture
def course(tmp_path):
    return CourseFixture(tmp_path, make_lesson(essay=True))


def grade_download(course, files, *options):
    (course.directory / "download.zip").write_bytes(make_zip(files))
    return course.grade("--trust-submissions", *options, inputs=[course.directory / "download.zip"])


def run_handback(course, *options, output="feedback.zip"):
    """Return the exit code, and the authors of the essays in each member of the zip."""
    path = course.directory / output
    arguments = ["handback", "--class", course.root, "--lesson", "sum", "--output", path, *options]
    if status := main([str(argument) for argument in arguments]):
        return status, {}
    with zipfile.ZipFile(path) as archive:
        course.pages = {name: archive.read(name).decode() for name in archive.namelist()}
    return 0, {name: set(re.findall(r"By (\w+)\.", page)) for name, page in course.pages.items()}


def parse_canvas_address(path):
    """Return the user and attachment ids: the first two numeric parts of `path`."""
    parts = path.split("_")
    assert "/" not in path and not parts[-1].startswith("link")
    return tuple(part for part in parts if part.isdigit())[:2]


def parse_moodle_address(path):
    directory, file = path.split("/")
    _, number, *plugin = directory.split("_")
    assert plugin == ["assignsubmission", "file"] and file[0] not in ".~"
    return number


def get_top_directory(path):
    return path.partition("/")[0]


BRIGHTSPACE_DIRECTORIES = [f"{n}-55 - Sam Lee - Mar 1, 2027 915 AM" for n in (7, 8, 9)]
LMS_CASES = {
    "canvas": (
        ["kingada_LATE_101_901_1_2.ipynb", "lee2bob_102_902_a.ipynb", "roycy_103_903_a.ipynb"],
        parse_canvas_address,
        [("101", "901"), ("102", "902"), ("103", "903")],
    ),
    "moodle": (
        [f"Sam Lee_{n}_assignsubmission_file_/a.ipynb" for n in (7, 8, 9)],
        parse_moodle_address,
        ["7", "8", "9"],
    ),
    "brightspace": (
        [f"{directory}/a.ipynb" for directory in BRIGHTSPACE_DIRECTORIES],
        get_top_directory,
        BRIGHTSPACE_DIRECTORIES,
    ),
    "blackboard": (
        [f"HW_{student}_attempt_2027-03-01-10-00-00_a.ipynb" for student in SUBMISSIONS],
        get_top_directory,
        list(SUBMISSIONS),
    ),
    "directories": (
        [f"{student}/a.ipynb" for student in SUBMISSIONS],
        get_top_directory,
        list(SUBMISSIONS),
    ),
}


@pytest.mark.parametrize("lms", LMS_CASES)
def test_each_submitter_gets_their_own_final_page(course, capsys, lms):
    names, parse_address, (ada, bob, cy) = LMS_CASES[lms]
    students = list(grade_download(course, dict(zip(names, SUBMISSIONS.values(), strict=True))))
    assert run_handback(course)[0] == 1 and not (course.directory / "feedback.zip").exists()

    for student in students[:2]:
        course.mark(student, "essay", 8, "Marked just now.")
    capsys.readouterr()
    authors = run_handback(course)[1]
    assert {parse_address(path): authors[path] for path in authors} == {ada: {"Ada"}, bob: {"Bob"}}
    assert all("Marked just now." in page for page in course.pages.values())
    assert "still needs marking" in capsys.readouterr().out

    authors = run_handback(course, "--partial")[1]
    assert len(authors) == 3 and {parse_address(path): authors[path] for path in authors}[cy] == {
        "Cy"
    }


def test_team_gets_one_page_if_all_members_pages_are_equal(course, capsys):
    roster = course.directory / "worksheet.csv"
    roster.write_text(
        "Identifier,Full name,Email address,Group\nParticipant 1,Ada King,a@x.edu,Blue\n"
        "Participant 2,Bob Lee,b@x.edu,Red\nParticipant 3,Cy Roy,c@x.edu,Red\n"
    )
    files = {"Red_1_assignsubmission_file/a.ipynb": SUBMISSIONS["bob"]}
    files["Blue_2_assignsubmission_file/a.ipynb"] = SUBMISSIONS["ada"]
    grade_download(course, files, "--roster", roster)
    for student, points, expected_message in [
        ("Ada King", 8, "still needs marking"),
        ("Bob Lee", 8, "not final for all"),
        ("Cy Roy", 5, "differs from others in Red"),
    ]:
        course.mark(student, "essay", points)
        assert {parse_moodle_address(path) for path in run_handback(course)[1]} == {"2"}
        assert expected_message in capsys.readouterr().out
    course.mark("Cy Roy", "essay", 8)
    authors = run_handback(course)[1]
    assert {parse_moodle_address(path): authors[path] for path in authors} == {
        "1": {"Bob"},
        "2": {"Ada"},
    }
    assert not any("Bob Lee" in page for page in course.pages.values())


def test_latest_attachment_is_addressed_and_download_is_never_overwritten(course, capsys):
    grade_download(
        course,
        {
            "kingada_101_1000_a.ipynb": SUBMISSIONS["ada"],
            "leebob_102_902_a.ipynb": SUBMISSIONS["bob"],
        },
    )
    grade_download(
        course, {"kingada_101_999_a.ipynb": SUBMISSIONS["ada"], "103/a.ipynb": SUBMISSIONS["cy"]}
    )
    authors = run_handback(course, "--partial")[1]
    assert sorted(map(parse_canvas_address, authors)) == [("101", "1000"), ("102", "902")]
    assert "103 is in no download: send" in capsys.readouterr().out

    before = (course.directory / "download.zip").read_bytes()
    assert run_handback(course, "--partial", output="download.zip")[0] == 2
    assert (course.directory / "download.zip").read_bytes() == before


def test_zip_with_an_added_member_is_not_overwritten(course):
    grade_download(course, {"ada/a.ipynb": SUBMISSIONS["ada"]})
    assert run_handback(course, "--partial")[0] == run_handback(course, "--partial")[0] == 0
    path = course.directory / "feedback.zip"
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("ada/oral_feedback.html", "Added by the teacher.")
    before = path.read_bytes()
    assert run_handback(course, "--partial")[0] == 2 and path.read_bytes() == before


def test_format_1_class_gets_feedback(course):
    zipfile.ZipFile(ROOT / "tests/fixtures/version1.zip").extractall(course.directory)
    assert {get_top_directory(path) for path in run_handback(course, "--partial")[1]} == {
        "ada",
        "bob",
        "cy",
        "ed",
    }


@pytest.mark.parametrize(
    ("lms", "numbers", "expected_addresses"),
    [
        ("canvas", (501, 777), {"week1": "501", "week2": "777"}),
        ("brightspace", (0, 0), {"week1": None, "week2": None}),
        ("moodle", (0, 0), {"week1": None}),
    ],
)
def test_format_1_account_becomes_a_match_per_assignment(lms, numbers, expected_addresses):
    account = {"source": lms, "key": "7", "name": "Ada", "lesson": "week1", "student": "ada"}
    sequence_numbers = {
        ("ada", "week1"): numbers[0],
        ("ada", "week2"): numbers[1],
        ("bo", "week3"): 9,
    }
    converted = convert_accounts({"accounts": [account | {"doubt": ""}]}, sequence_numbers)
    assert {each["lesson"]: each["address"] for each in converted["matches"]} == expected_addresses
    assert convert_accounts(converted, sequence_numbers) == converted


@pytest.mark.parametrize("lms", ["canvas", "moodle", "brightspace"])
def test_format_1_submitters_are_addressed(course, capsys, lms):
    names, parse_address, (ada, *_) = LMS_CASES[lms]
    grade_download(course, {names[0]: SUBMISSIONS["ada"]})
    stored = course.root / "students.json"
    [match] = json.loads(stored.read_text())["matches"]
    _, key, name = match["sender"].values()
    account = {"source": lms, "key": key, "name": name, "lesson": "sums", "doubt": ""}
    stored.write_text(json.dumps({"accounts": [account | {"student": match["student"]}]}))
    (course.root / ".d2lmini/settings.json").write_text('{"format": 2}')
    if lms == "brightspace":
        assert run_handback(course, "--partial")[0] == 1
        assert "grade the download again" in capsys.readouterr().out
        grade_download(course, {names[0]: SUBMISSIONS["ada"]})
    assert list(map(parse_address, run_handback(course, "--partial")[1])) == [ada]
