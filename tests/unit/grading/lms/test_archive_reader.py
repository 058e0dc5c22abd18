import io
import os
import stat
import unicodedata
import warnings
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.lms import archive_reader
from d2lmini.grading.lms.archive_reader import UnreadableFileError, open_files


def build_zip(*members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return buffer.getvalue()


def read_contents(path, **options):
    """Return the content or the error message of each file at `path`."""
    contents = {}
    with open_files(path, **options) as files:
        for file in files:
            try:
                contents[str(file.path)] = file.read()
            except UnreadableFileError as error:
                contents[str(file.path)] = str(error)
    return contents


@pytest.fixture
def read_zip(tmp_path):
    def read_zip(data):
        (tmp_path / "class.zip").write_bytes(data)
        return read_contents(tmp_path / "class.zip")

    return read_zip


@pytest.fixture(params=["zip", "directory"])
def read_input(request, tmp_path, read_zip):
    def read_input(members):
        if request.param == "zip":
            return read_zip(build_zip(*members.items()))
        for name, data in members.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return read_contents(tmp_path)

    return read_input


def test_nested_zips_are_expanded(read_input):
    inner = build_zip(("a.ipynb", b"1"), ("more.ZIP", build_zip(("b.ipynb", b"2"))))
    assert read_input({"ada/work.zip": inner}) == {
        "ada/work.zip/a.ipynb": b"1",
        "ada/work.zip/more.ZIP/b.ipynb": b"2",
    }


def test_ignored_files_are_removed_and_work_beside_environment_is_kept(read_input):
    ignored = [
        "__MACOSX/ada/._a.ipynb",
        ".DS_Store",
        "ada/._a.ipynb",
        "ada/.ipynb_checkpoints/a-checkpoint.ipynb",
        "ada/__pycache__/a.pyc",
        "ada/.git/HEAD",
        "ada/pyvenv.cfg",
        "ada/bin/python",
        "ada/conda/conda-meta/history",
        "ada/conda/share/example.ipynb",
    ]
    work = {"ada/a.ipynb": b"1", "bob/lib/mine.py": b"2"}
    assert read_input(dict.fromkeys(ignored, b"") | work) == work


def test_orphaned_checkpoint_is_listed_as_rejected(read_input):
    orphan = "bob/.ipynb_checkpoints/a-checkpoint.ipynb"
    assert "checkpoint" in read_input({"ada/a.ipynb": b"1", orphan: b"2"})[orphan]


def test_accents_and_backslashes_are_normalised(read_input):
    assert read_input({unicodedata.normalize("NFD", "José\\a.ipynb"): b"1"}) == {
        "José/a.ipynb": b"1"
    }


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_without_utf8_flag_are_decoded(read_zip, encoding):
    name = "Zoë".encode(encoding)
    data = build_zip(("Q" * len(name) + "/a", b"1")).replace(b"Q" * len(name), name)
    assert read_zip(data) == {"Zoë/a": b"1"}


def test_duplicate_member_names_are_numbered(read_zip):
    contents = read_zip(build_zip(("a/x.ipynb", b"1"), ("a/x.ipynb", b"2")))
    assert contents == {"a/x.ipynb": b"1", "a/x (2).ipynb": b"2"}


@pytest.mark.parametrize(
    "name, path",
    [("ada/../bob/x", "ada/x"), ("../bob/x", "x"), ("/bob/x", "x"), ("C:\\bob\\x", "x")],
)
def test_path_traversal_is_rejected_under_its_own_student(read_zip, name, path):
    contents = read_zip(build_zip((name, b"1"), ("bob/a", b"2")))
    assert "leaves" in contents.pop(path)
    assert contents == {"bob/a": b"2"}


def test_symlinks_pipes_and_skipped_directories_are_not_read(tmp_path):
    root = tmp_path / "in"
    for directory in (root / "ada", root / "class", tmp_path / "private"):
        directory.mkdir(parents=True)
        (directory / "a").write_bytes(b"1")
    (root / "ada/link").symlink_to(tmp_path / "private/a")
    (root / "bob").symlink_to(tmp_path / "private")
    os.mkfifo(root / "ada/pipe")
    assert read_contents(root, skip=[root / "class"]) == {
        "ada/a": b"1",
        "ada/link": "link is a symbolic link, which is not followed.",
        "ada/pipe": "pipe is not an ordinary file.",
        "bob/bob": "bob is a symbolic link, which is not followed.",
    }


def test_symlink_in_zip_is_rejected(read_zip):
    link = zipfile.ZipInfo("ada/a")
    link.external_attr = stat.S_IFLNK << 16
    assert "symbolic link" in read_zip(build_zip((link, b"elsewhere")))["ada/a"]


@pytest.mark.parametrize(
    "inner, expected_error",
    [
        (build_zip(("a", b"1" * 99))[:40], "cut-off"),
        (build_zip(), "no files"),
        (build_zip(*[(str(n), b"") for n in range(6)]), "limit of 5 files"),
        (build_zip(("a", b"0" * 900), ("b", b"0" * 900)), "unpacks to more"),
        (b"0" * 1001, "larger than"),
    ],
    ids=["cut", "empty", "count", "total", "size"],
)
def test_invalid_nested_zip_does_not_affect_other_files(
    read_input, monkeypatch, inner, expected_error
):
    for name, limit in {"MAX_ZIP_FILES": 5, "MAX_ZIP_SIZE": 1500, "MAX_FILE_SIZE": 1000}.items():
        monkeypatch.setattr(archive_reader, name, limit)
    contents = read_input({"ada/w.zip": inner, "ada/a": b"1"})
    assert expected_error in contents.pop("ada/w.zip")
    assert contents == {"ada/a": b"1"}


def test_nesting_depth_is_limited(read_zip):
    data = build_zip(("a", b"1"))
    for _ in range(6):
        data = build_zip(("z.zip", data))
    assert "nested deeper" in read_zip(data)["z.zip/z.zip/z.zip/z.zip"]


def test_notebook_renamed_to_zip_is_not_expanded(read_input):
    assert read_input({"ada/a.zip": b'{"cells": []}'}) == {"ada/a.zip": b'{"cells": []}'}


def test_corrupt_and_encrypted_members_report_the_cause(read_zip):
    data = bytearray(build_zip(("a", b"first"), ("b", b"second"), method=zipfile.ZIP_STORED))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    assert read_zip(data.replace(b"second", b"sekond")) == {
        "a": "a is protected by a password.",
        "b": "b is damaged inside its zip.",
    }


def test_missing_or_invalid_input_raises(tmp_path, read_zip):
    with pytest.raises(InvalidInputError, match="no directory or zip"):
        read_contents(tmp_path / "missing")
    with pytest.raises(InvalidInputError, match="neither"):
        read_zip(b"text")


VALID_ZIP = build_zip(("é/a.ipynb", b"{}" * 20), ("b", b"2"))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, len(VALID_ZIP) - 1), st.integers(0, 255), st.text("./\\:aC", min_size=1))
def test_corrupt_zip_or_member_name_never_affects_another_student(
    tmp_path_factory, index, byte, name
):
    corrupt = VALID_ZIP[:index] + bytes([byte]) + VALID_ZIP[index + 1 :]
    path = tmp_path_factory.getbasetemp() / "damaged.zip"
    members = {"ada/x.zip": corrupt, "ada/y.zip": build_zip((name, b"")), "bob/a": b"1"}
    path.write_bytes(build_zip(*members.items()))
    contents = read_contents(path)
    assert contents.pop("bob/a") == b"1"
    assert contents and all(p.startswith("ada/") and ".." not in p.split("/") for p in contents)
