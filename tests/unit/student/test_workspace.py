"""How `d2lmini lab` populates the workspace and starts JupyterLab."""

import os
from pathlib import Path

import pytest
from jupyterlab.labapp import LabApp

from d2lmini.cli.main import main
from d2lmini.course.variants.table import create_student_notebook
from d2lmini.student import released_files
from d2lmini.student.workspace import find_outdated_files, populate_workspace
from tests.support.classes import make_notebook, text, to_bytes

FIRST_VERSION, SECOND_VERSION = (
    to_bytes(make_notebook(text(arguments))) for arguments in ("first edition", "second edition")
)


@pytest.fixture
def released_paths(tmp_path, monkeypatch):
    """A released lesson with its data and its check, which a test may change."""
    names = ("01.ipynb", "data/sales.csv", "checks/1.1-sum.json")
    files = {name: tmp_path / f"shipped {number}" for number, name in enumerate(names)}
    for path in files.values():
        path.write_bytes(FIRST_VERSION)
    monkeypatch.setattr(released_files, "list_released_files", lambda *_: files)
    return files


@pytest.fixture
def launches(tmp_path, monkeypatch):
    """Record the working directory and options of each JupyterLab launch, and start none."""
    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(LabApp, "launch_instance", lambda argv: calls.append((Path.cwd(), argv)))
    return calls


def test_lessons_are_copied_to_the_default_workspace(tmp_path, launches):
    assert main(["lab"]) == 0
    [(workspace, _)] = launches
    assert workspace.samefile(tmp_path / "coursework")
    lessons = sorted(workspace.glob("[!.]*"))
    assert [path.name[:2] for path in lessons][:12] == [f"{i:02}" for i in range(1, 13)]
    for path in lessons:
        released = released_files.list_released_files()[path.name].read_bytes()
        assert path.read_bytes() == create_student_notebook(released, "")  # with no variant yet


def test_existing_file_is_kept_and_deleted_file_is_copied_again(tmp_path, released_paths):
    workspace = tmp_path / "my" / "work"
    assert populate_workspace(workspace) == ["01.ipynb", "data/sales.csv"]
    (workspace / "01.ipynb").write_text("my answers")
    assert populate_workspace(workspace) == []
    (workspace / "data/sales.csv").unlink()
    assert populate_workspace(workspace) == ["data/sales.csv"]
    assert (workspace / "01.ipynb").read_text() == "my answers"
    assert (workspace / "data/sales.csv").read_bytes() == FIRST_VERSION


def test_new_version_is_reported_until_updated(tmp_path, released_paths, launches, capsys):
    workspace = tmp_path / "work"
    populate_workspace(workspace)
    (workspace / "01.ipynb").write_text("my answers")
    released_paths["01.ipynb"].write_bytes(SECOND_VERSION)
    for _ in range(2):
        main(["lab", str(workspace)])
        assert "There is a new edition of 01.ipynb." in capsys.readouterr().out
    (workspace / "01.ipynb").rename(workspace / "mine.ipynb")
    populate_workspace(workspace)
    assert find_outdated_files(workspace) == []
    assert (workspace / "01.ipynb").read_bytes() == SECOND_VERSION
    assert (workspace / "mine.ipynb").read_text() == "my answers"


def test_manually_updated_lesson_is_not_outdated(tmp_path, released_paths):
    populate_workspace(tmp_path / "work")
    for path in (released_paths["01.ipynb"], tmp_path / "work/01.ipynb"):
        path.write_bytes(SECOND_VERSION)
    assert populate_workspace(tmp_path / "work") == find_outdated_files(tmp_path / "work") == []


def test_lesson_survives_a_release_that_omits_it(tmp_path, released_paths):
    populate_workspace(workspace := tmp_path / "work")
    released_paths["02.ipynb"] = released_paths.pop("01.ipynb")
    del released_paths["checks/1.1-sum.json"]
    (workspace / "01.ipynb").unlink()
    assert populate_workspace(workspace) == ["01.ipynb", "02.ipynb"]
    assert (workspace / ".d2lmini/lessons" / "checks/1.1-sum.json").exists()


@pytest.mark.parametrize("content", [b"", b"[1]", b"null", b"\xff"])
def test_corrupt_versions_file_overwrites_nothing(tmp_path, released_paths, content):
    (tmp_path / "01.ipynb").write_text("my answers")
    (tmp_path / released_files.VERSIONS_FILENAME).write_bytes(content)
    assert populate_workspace(tmp_path) == ["data/sales.csv"]
    assert (tmp_path / "01.ipynb").read_text() == "my answers"


@pytest.mark.parametrize(
    ("arguments", "workspace", "options"),
    [
        ("", "coursework", ""),
        ("--port 8888", "coursework", "--port 8888"),
        ("--port 8888 work", "work", "--port 8888"),
        ("--port=8888 work", "work", "--port=8888"),
        ("--no-browser work -y", "work", "--no-browser -y"),
        ("work --ServerApp.base_url /a --debug", "work", "--ServerApp.base_url /a --debug"),
    ],
)
def test_workspace_is_separated_from_options(tmp_path, launches, arguments, workspace, options):
    assert main(["lab", *arguments.split()]) == 0
    [(cwd, actual_options)] = launches
    assert cwd.samefile(tmp_path / workspace)
    assert [word for word in actual_options if word != "--allow-root"] == options.split()


@pytest.mark.parametrize(("user", "options"), [(0, ["--allow-root"]), (1000, [])])
def test_root_user_gets_allow_root(launches, monkeypatch, user, options):
    monkeypatch.setattr(os, "geteuid", lambda: user, raising=False)
    main(["lab"])
    assert launches[0][1] == options


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("a b", "but got a and b"), ("notes", "is a file"), ("notes/a", "notes")],
)
def test_invalid_argument_gives_a_one_line_error(launches, capsys, arguments, cause):
    Path("notes").write_text("mine")
    assert main(["lab", *arguments.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and not launches and Path("notes").read_text() == "mine"
