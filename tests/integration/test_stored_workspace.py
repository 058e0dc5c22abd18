"""A workspace of release 0.2.0, with answers in lessons 1, 3 and 6, opens with nothing lost."""

import zipfile

import nbformat
import pytest
from nbclient import NotebookClient

from d2lmini.cli.main import main
from d2lmini.common.filesystem import list_visible_files
from d2lmini.student.overview import build_overview
from d2lmini.student.released_files import get_release_directory
from d2lmini.student.restore import restore_notebook
from d2lmini.student.workspace import find_outdated_files, populate_workspace
from tests.support.classes import ROOT
from tests.support.parameters import mark_lessons

pytestmark = pytest.mark.slow

# The verdict of each exercise, as `d2lmini check` of release 0.2.0 printed it.
VERDICTS = {
    "01_line_through_data": "✗✓✓✓✓○",
    "03_gradient_descent": "✗✓✓✓✓✓○",
    "06_concise_keras": "✗✓✓✓✓○",
}
MARKS = {"passed": "✓", "failed": "✗", "not attempted": "○", "not checked": "?"}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)
    with zipfile.ZipFile(ROOT / "tests/fixtures/workspace2.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path / "coursework"


def read_sources(path):
    return [cell.source for cell in nbformat.read(path, 4).cells]


def get_rows(workspace):
    return {row["name"]: row for row in build_overview(workspace)["lessons"]}


def test_lab_overwrites_no_file(workspace):
    contents = {path: path.read_bytes() for path in list_visible_files(workspace).values()}
    populate_workspace(workspace)
    assert {path: path.read_bytes() for path in contents} == contents


@pytest.mark.parametrize("has_started_lab", [False, True])
def test_each_renamed_notebook_is_recognised(workspace, has_started_lab):
    (workspace / "mine").mkdir()
    expected = {}
    for index, path in enumerate(sorted(workspace.glob("*.ipynb"))):
        expected[path.stem] = f"mine/{index}.ipynb"
        path.rename(workspace / expected[path.stem])
    if has_started_lab:
        for name in populate_workspace(workspace):
            (workspace / name).unlink()
    rows = get_rows(workspace)
    assert {name: rows[name].get("path") for name in expected} == expected


def test_check_and_the_course_page_give_the_same_verdicts_as_before(workspace):
    populate_workspace(workspace)
    assert main(["check", str(workspace)]) == 1
    rows = get_rows(workspace)
    for name, expected in VERDICTS.items():
        assert "".join(MARKS[each["state"]] for each in rows[name]["exercises"]) == expected
    assert [(rows[name]["done"], rows[name]["required"]) for name in VERDICTS] == [
        (3, 5),
        (4, 5),
        (4, 6),
    ]


@pytest.mark.parametrize("name", mark_lessons(VERDICTS))
def test_run_all_gives_the_same_verdicts_as_before(workspace, name):
    populate_workspace(workspace)
    notebook = nbformat.read(workspace / f"{name}.ipynb", 4)
    NotebookClient(notebook, startup_timeout=600).execute(cwd=str(workspace))
    checks = [cell for cell in notebook.cells if "checks.verdict(" in cell.source]
    assert "".join(cell.outputs[-1].data["text/plain"][0] for cell in checks) == VERDICTS[name]


def test_update_keeps_every_answer_and_own_cell(workspace):
    written = {}
    for path in workspace.glob("*.ipynb"):
        original = read_sources(workspace / ".d2lmini/lessons" / path.name)
        written[path] = [source for source in read_sources(path) if source not in original]
    assert sum(map(len, written.values())) == 19
    populate_workspace(workspace)
    for path, sources in written.items():
        restore_notebook(path)
        updated, newest = read_sources(path), read_sources(get_release_directory() / path.name)
        for source in sources:
            assert sum(each.endswith(source) for each in updated) == 1
        remainder = [each for each in updated if not each.endswith(tuple(sources))]
        assert set(remainder) <= set(newest)
        assert not restore_notebook(path).has_changes
    assert find_outdated_files(workspace) == []
    for row in get_rows(workspace).values():
        assert not row["isOutdated"]
        assert row.get("identifier") == "" or not row["missingCells"]  # "": it has no variant yet
