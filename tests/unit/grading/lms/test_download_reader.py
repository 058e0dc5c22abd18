from datetime import UTC, datetime
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.lms import download_reader
from d2lmini.grading.lms.archive_reader import InputFile, create_rejected_file
from d2lmini.grading.lms.models import Submitter

seeded = settings(derandomize=True, deadline=None)


def read_attempts(files, input_name):
    downloads, warnings = download_reader.read_downloads(files, input_name)
    return [attempt for download in downloads for attempt in download.attempts], warnings


def read_paths(paths, input_name="download.zip"):
    texts = paths if isinstance(paths, dict) else dict.fromkeys(paths, "")
    return read_attempts(
        [InputFile(PurePosixPath(p), len(t), t.encode) for p, t in texts.items()], input_name
    )


def list_files_by_key(paths, input_name="download.zip"):
    attempts, _ = read_paths(paths, input_name)
    return {a.submitter.key: [str(file.path) for file in a.files] for a in attempts}


@pytest.mark.parametrize("wrapper", ["", "fall/", "export/submitted/", "all.zip/"])
def test_each_directory_is_one_submitter(wrapper):
    paths = ["ada/deep/a.ipynb", "Núñez, José/b.pdf", "=cy.zip/a.ipynb", "dee_2024_17_b/a.ipynb"]
    assert list_files_by_key([wrapper + path for path in paths]) == {
        "ada": ["deep/a.ipynb"],
        "Núñez, José": ["b.pdf"],
        "=cy": ["a.ipynb"],
        "dee_2024_17_b": ["a.ipynb"],
    }


@pytest.mark.parametrize(
    "paths",
    [
        ["ada/a.ipynb"],
        ["ada/stuff/a.ipynb"],
        ["ada/a.ipynb", "ada/pics/a.png", "ada/mine/b.ipynb"],
        ["ada/01_line/01_line.ipynb", "ada/02_squares/02_squares.ipynb"],
        ["ada/week 1/a.ipynb", "ada/week 2/b.ipynb"],
        ["ada/hw_6_2024_final.ipynb"],
        ["download/ada/a.ipynb"],
        ["submissions/ada/a.ipynb"],
    ],
)
def test_single_student_is_not_treated_as_wrapper(paths):
    assert list(list_files_by_key(paths)) == ["ada"]


def test_assignment_directories_are_not_treated_as_students():
    files = [InputFile(PurePosixPath(f"ann/{name}/a.ipynb"), 0, bytes) for name in ("warm", "zero")]
    [download], _ = download_reader.read_downloads(files, "submitted", {"warm", "zero"})
    assert [attempt.submitter.key for attempt in download.attempts] == ["ann"]


def test_student_filenames_are_not_parsed_as_lms_names():
    paths = ["ada/hw_600_2024_x.ipynb", "bob/Bob_12_assignsubmission_file_/a.ipynb"]
    assert list(list_files_by_key(paths)) == ["ada", "bob"]


def test_unassigned_file_is_reported_and_rejected_zip_keeps_its_submitter():
    assert read_paths(["ada/a.ipynb", "x.ipynb"])[1] == [
        "x.ipynb in download.zip belongs to no student."
    ]
    [attempt], _ = read_attempts([create_rejected_file(PurePosixPath("bob.zip"), "Damaged.")], "in")
    assert (attempt.submitter.key, attempt.files[0].error_message) == ("bob", "Damaged.")


@pytest.mark.parametrize(
    "timestamp",
    [
        "2024-09-20 22:35:00.000000 UTC\n",
        "2024-09-20 22:35:00",
        "2024-09-21 00:35:00 +0200",
        "2024-09-20 15:35:00 America/Los_Angeles",
    ],
)
def test_nbgrader_timestamp_applies_to_its_own_directory(timestamp):
    attempts, _ = read_paths(
        {"ada/ps1/a.ipynb": "", "ada/ps1/timestamp.txt": timestamp, "ada/ps2/b.ipynb": ""}
    )
    assert [(a.submitter.key, a.timestamp, [str(f.path) for f in a.files]) for a in attempts] == [
        ("ada", datetime(2024, 9, 20, 22, 35, tzinfo=UTC), ["a.ipynb"]),
        ("ada", None, ["ps2/b.ipynb"]),
    ]


def test_invalid_timestamp_is_reported():
    [attempt], [warning] = read_paths({"ada/a.ipynb": "", "ada/timestamp.txt": "yesterday"})
    assert attempt.timestamp is None and "no readable time" in warning


@pytest.mark.parametrize("wrapper", ["", "lesson six/", "submissions.zip/"])
def test_canvas_names_give_key_late_marker_and_upload_index(wrapper):
    paths = [
        "lovelaceada_LATE_101_9001_06_12_a.ipynb",
        "lovelaceada_LATE_101_9002_w.zip/a.ipynb",
        "de_la_cruz_102_text.html",
        "LATE_anon_x7Kp2_9003_a.ipynb",
        "anon_12345_link.html",
    ]
    attempts, warnings = read_paths([wrapper + path for path in paths])
    assert [
        (a.submitter.key, a.is_late, [(str(f.path), f.upload_index) for f in a.files])
        for a in attempts
    ] == [
        ("101", True, [("06_12_a.ipynb", 9001), ("w.zip/a.ipynb", 9002)]),
        ("102", False, [("text.html", None)]),
        ("anon_x7Kp2", True, [("a.ipynb", 9003)]),
        ("anon_12345", False, [("link.html", None)]),
    ]
    assert not warnings and {a.timestamp for a in attempts} == {None}


def test_directory_added_to_download_is_a_student():
    assert list_files_by_key(["ada_1_2_a.ipynb", "102/a.ipynb"]) == {
        "1": ["a.ipynb"],
        "102": ["a.ipynb"],
    }


def test_nested_downloads_keep_their_titles():
    paths = ["L6.zip/ada_1_2_a.ipynb", "L6.zip/bob_3_4_a.ipynb", "L7/ada_1_5_b.ipynb"]
    attempts, _ = read_paths(paths)
    assert [(a.submitter.key, a.title) for a in attempts] == [
        ("1", "L6.zip"),
        ("3", "L6.zip"),
        ("1", "L7"),
    ]


@pytest.mark.parametrize("separator", ["/", "_/", "_"])
def test_moodle_entries_are_grouped_by_participant(separator):
    assert list_files_by_key(
        [
            f"Ada King_11_assignsubmission_file{separator}a_1_2_b.ipynb",
            f"Ada King_11_assignsubmission_onlinetext{separator}onlinetext.html",
            f"Ada King_12_assignsubmission_file{separator}w.zip/a.ipynb",
        ]
    ) == {"11": ["a_1_2_b.ipynb", "onlinetext.html"], "12": ["w.zip/a.ipynb"]}


def test_blackboard_receipt_gives_submitter_and_original_filename():
    first, second = (f"HW_6_ada_k_attempt_2024-09-{day}-22-35-07" for day in (20, 21))
    receipt = "Name: Ada (Addy) King (ada_k)\r\nAssignment: HW_6\r\n"
    renamed = f"Files:\n\tOriginal filename: é.ipynb\n\tFilename: {first}_e9.ipynb\n"
    attempts, warnings = read_paths(
        {
            f"{first}.txt": receipt + renamed,
            f"{first}_e9.ipynb": "",
            f"{second}.txt": receipt,
            "HW_6_bob_b_attempt_2024-09-20-01-02-03_notes.txt": "",
        }
    )
    ada = Submitter("blackboard", "ada_k", "Ada (Addy) King")
    assert [(a.submitter, a.timestamp, [str(f.path) for f in a.files]) for a in attempts] == [
        (ada, datetime(2024, 9, 20, 22, 35, 7), ["é.ipynb"]),
        (ada, datetime(2024, 9, 21, 22, 35, 7), ["submission.txt"]),
        (Submitter("blackboard", "bob_b"), datetime(2024, 9, 20, 1, 2, 3), ["notes.txt"]),
    ]
    assert not warnings and {a.title for a in attempts} == {"HW_6"}


def test_title_is_common_prefix_without_blackboard_receipts():
    paths = [f"HW_6_{user}_attempt_2024-09-20-01-02-03_a.ipynb" for user in ("al_k", "ann")]
    assert list(list_files_by_key(paths)) == ["al_k", "ann"]


@pytest.mark.parametrize(
    "timestamp, time",
    [
        ("Sep 20, 2024 1205 AM", datetime(2024, 9, 20, 0, 5)),
        ("Sept. 2, 2024 935 PM", datetime(2024, 9, 2, 21, 35)),
        ("20 September 2024 2235", datetime(2024, 9, 20, 22, 35)),
        ("2024-09-20 2235", datetime(2024, 9, 20, 22, 35)),
        ("01-02-2024 2235", None),
        ("20 août 2024 2235", datetime(2024, 8, 20, 22, 35)),
    ],
)
@pytest.mark.parametrize("separator", ["/", " - "])
def test_brightspace_names_give_submitter_and_timestamp(timestamp, time, separator):
    [attempt], warnings = read_paths(
        [f"7-55 - Ada - King - {timestamp}{separator}a - b.ipynb", "index.html"]
    )
    assert (attempt.submitter, attempt.timestamp) == (
        Submitter("brightspace", "7", "Ada - King"),
        time,
    )
    assert str(attempt.files[0].path) == "a - b.ipynb" and not warnings


def test_file_count_limit_keeps_the_notebook(monkeypatch):
    monkeypatch.setattr(download_reader, "MAX_ATTEMPT_FILES", 3)
    [attempt], _ = read_paths([f"ada/data/{n}.png" for n in range(9)] + ["ada/z.ipynb"])
    assert str(attempt.files[0].path) == "z.ipynb"
    assert attempt.files[3].error_message.startswith("7 files are past the limit")


@seeded
@given(
    st.from_regex(r"[a-zé0-9][a-z0-9_ ()-]{0,12}\.ipynb", fullmatch=True),
    st.sampled_from(
        [
            "kingada_71_900_",
            "Ada King_71_assignsubmission_file_",
            "HW_71_attempt_2024-09-20-01-02-03_",
            "71-5 - Ada King - Sep 20, 2024 1035 PM - ",
        ]
    ),
)
def test_original_filename_is_restored(name, prefix):
    assert list_files_by_key([prefix + name]) == {"71": [name]}


NAME_FRAGMENTS = [
    "a",
    "_1",
    "_",
    ".zip",
    ".ipynb",
    "_assignsubmission_file",
    "_attempt_2024-99-20-01-02-03",
]
PATH_COMPONENTS = st.lists(st.sampled_from(NAME_FRAGMENTS), min_size=1, max_size=5).map("".join)


@seeded
@given(st.sets(st.lists(PATH_COMPONENTS, min_size=1, max_size=3).map("/".join), max_size=5))
def test_every_file_is_in_one_attempt_or_reported(paths):
    attempts, warnings = read_paths({path: path for path in sorted(paths)})
    read = [file.read().decode() for attempt in attempts for file in attempt.files]
    assert len(read) == len(set(read)) == len(paths) - len(warnings)
