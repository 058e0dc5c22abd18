"""Run each test in an empty course directory, with no user-level Jupyter configuration."""

import pytest


@pytest.fixture(autouse=True)
def course_directory(tmp_path, monkeypatch):
    (tmp_path / "course").mkdir()
    monkeypatch.chdir(tmp_path / "course")
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(tmp_path / "jupyter"))
