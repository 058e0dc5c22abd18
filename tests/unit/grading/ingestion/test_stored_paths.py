"""Submitted file names are stored under names that are valid on the instructor's system."""

from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from d2lmini.grading.ingestion import file_grouping

SUBMITTED = ["why? a:b.ipynb", "aux.ipynb", "old./con", "Work.ipynb", "work.ipynb"]


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("linux", SUBMITTED),
        ("darwin", [*SUBMITTED[:-1], "work (2).ipynb"]),
        ("win32", ["why_ a_b.ipynb", "_aux.ipynb", "old_/_con", "Work.ipynb", "work (2).ipynb"]),
    ],
)
def test_stored_paths_are_unique_and_valid(monkeypatch, system, expected):
    monkeypatch.setattr(file_grouping, "sys", SimpleNamespace(platform=system))
    items = [SimpleNamespace(path=PurePosixPath(name)) for name in SUBMITTED]
    assert list(file_grouping._assign_stored_paths(items).files) == expected
