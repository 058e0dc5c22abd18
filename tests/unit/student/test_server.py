"""The server's side of the course page: where it finds lessons, and when it installs anything."""

import asyncio
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest

from d2lmini.common.errors import EnvironmentUnavailableError
from d2lmini.course.environments import builder, interpreters
from d2lmini.course.manifest import parse_manifest
from d2lmini.course.student_manifest import STUDENT_MANIFEST_PATH, build_student_manifest
from d2lmini.student import lesson_requirements
from d2lmini.student.server import actions, installer
from d2lmini.student.server_extension import redirect_kernel
from tests.support.classes import to_bytes
from tests.support.coursework import CORRECT_ANSWERS, StudentFixture, build_source

MANIFEST = 'title = "Sums"\n[lessons.01_sums]\nrequirements = ["absent-package"]'


def write_manifest(directory, text=MANIFEST):
    (path := directory / STUDENT_MANIFEST_PATH).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(build_student_manifest(parse_manifest(text), ["01_sums"]).to_json())


def run_action(root, name, **request):
    return (actions.ACTIONS["GET"] | actions.ACTIONS["POST"])[name](root, request)


def create_environment(requirements, on_progress):
    directory = interpreters.get_environment_root(requirements) / "built"
    (interpreter := interpreters.get_interpreter_path(directory)).parent.mkdir(parents=True)
    interpreter.touch()
    (directory / interpreters.COMPLETION_FILENAME).write_text(sys.base_prefix)


def prepare_kernel(path, kernel_name="python3"):
    """Return the executable with which a kernel for the notebook at `path` would start."""

    async def prepare_start(**options):
        return [sys.executable, "-m", "ipykernel_launcher"], options

    manager = SimpleNamespace(
        _async_pre_start_kernel=prepare_start, kernel_name=kernel_name, log=logging.getLogger()
    )
    pending = redirect_kernel(manager)._async_pre_start_kernel(env={"JPY_SESSION_NAME": str(path)})
    with ThreadPoolExecutor() as executor:  # Playwright may have left this thread's loop running
        return executor.submit(asyncio.run, pending).result()[0][0]


@pytest.fixture
def student(tmp_path, monkeypatch):
    """A student whose lesson lacks its environment. Background threads run in the foreground."""
    monkeypatch.setenv(interpreters.DIRECTORY_VARIABLE, str(tmp_path / "environments"))
    monkeypatch.setattr(actions, "_registry", installer.InstallerRegistry())
    monkeypatch.setattr(installer, "Thread", lambda target, daemon: SimpleNamespace(start=target))
    monkeypatch.setattr(builder, "measure_download_size", lambda requirements: 10**8)
    monkeypatch.setattr(builder, "ensure_interpreter", create_environment)
    fixture = StudentFixture(tmp_path, monkeypatch)
    write_manifest(fixture.release_directory)
    return fixture


def test_nothing_is_checked_or_built_before_the_student_agrees(student, monkeypatch):
    student.write_answers(**CORRECT_ANSWERS)
    monkeypatch.setattr(actions.subprocess, "run", lambda *_, **__: pytest.fail("`check` ran"))
    overview = run_action(student.workspace, "course")
    state = overview["environments"][overview["lessons"][0]["environment"]]
    assert (state["state"], state["size"], overview["unchecked"]) == ("missing", None, [])
    [state] = run_action(student.workspace, "lesson", path=student.path.name)[
        "environments"
    ].values()
    assert (state["state"], state["size"], state["needsMeasurement"]) == ("missing", 10**8, False)
    run_action(student.workspace, "check", paths=[student.path.name])
    assert prepare_kernel(student.path) == sys.executable


def test_a_renamed_lesson_gets_the_installed_environment(student):
    path = student.path.rename(student.path.with_name("mine.ipynb"))
    [state] = run_action(student.workspace, "install", path=path.name).values()
    assert state["state"] == "ready"
    assert "built" in Path(prepare_kernel(path)).parts
    assert prepare_kernel(path, "her-own-kernel") == sys.executable
    request = {"path": path.name, "kernelInterpreter": sys.executable}
    assert run_action(student.workspace, "lesson", **request)["needsRestart"]


@pytest.mark.parametrize(
    "source, is_offered",
    [
        ("import pandas as pd", True),
        ("def fit():\n    from scipy import stats", True),
        ("import helper", True),
        ("import seaborn  # import pandas", False),
    ],
)
def test_an_import_that_only_grading_has_offers_the_scientific_libraries(
    student, monkeypatch, source, is_offered
):
    write_manifest(student.release_directory, 'title = "Sums"')
    for module in (lesson_requirements, interpreters):
        monkeypatch.setattr(module, "find_spec", lambda name: None)
    student.path.with_name("helper.py").write_text("import helper\nimport sklearn.linear_model")
    notebook = nbformat.read(student.path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(source))
    nbformat.write(notebook, student.path)
    states = run_action(student.workspace, "lesson", path=student.path.name)["environments"]
    expected = ["the scientific libraries"] if is_offered else []
    assert [state["description"] for state in states.values()] == expected


def test_a_kernel_in_a_built_environment_also_serves_a_base_lesson(student):
    write_manifest(student.release_directory, 'title = "Sums"')
    request = {"path": student.path.name, "kernelInterpreter": "built/bin/python"}
    assert not run_action(student.workspace, "lesson", **request)["needsRestart"]


def test_a_failed_or_interrupted_build_is_reported_and_can_be_retried(student, monkeypatch):
    def fail_build(requirements, on_progress):
        (interpreters.get_environment_root(requirements) / "partial").mkdir(parents=True)
        raise EnvironmentUnavailableError("Check the network.")

    with monkeypatch.context() as patch:
        patch.setattr(builder, "ensure_interpreter", fail_build)
        [state] = run_action(student.workspace, "install", path=student.path.name).values()
    assert (state["state"], state["message"]) == ("failed", "Check the network.")
    monkeypatch.setattr(actions, "_registry", installer.InstallerRegistry())  # a new server
    [state] = run_action(student.workspace, "course")["environments"].values()
    assert state["message"] == installer.INTERRUPTED_MESSAGE
    [state] = run_action(student.workspace, "install", path=student.path.name).values()
    assert state["state"] == "ready"


@pytest.mark.parametrize("directory", ["ps1", "statistics/ps1"])
def test_a_fetched_lesson_is_found_and_its_own_requirements_are_not_resolved(student, directory):
    (home := student.workspace.with_name("home")).mkdir()
    assert not run_action(home, "status")["hasCourse"]
    write_manifest(home / directory, MANIFEST.replace("absent", "unknown"))
    (home / directory / "01_sums.ipynb").write_bytes(student.path.read_bytes())
    files = sorted(home.rglob("*"))
    assert run_action(home, "status") == {"hasCourse": True, "isWorkspace": False}
    overview = run_action(home, "course")
    assert (overview["title"], overview["next"]["path"]) == ("Sums", f"{directory}/01_sums.ipynb")
    [state] = run_action(home, "lesson", path=overview["next"]["path"])["environments"].values()
    assert (state["description"], state["size"]) == ("unknown-package", None)
    assert sorted(home.rglob("*")) == files


def test_an_instructors_files_are_not_coursework(student):
    home = student.workspace.with_name("home")
    for directory in ("drafts", "course/release"):
        write_manifest(home / directory)
    (home / "drafts/01_sums.ipynb").write_bytes(to_bytes(build_source()))
    (home / "course/release/01_sums.ipynb").write_bytes(student.path.read_bytes())
    (home / "course/gradebook.db").touch()
    assert not run_action(home, "status")["hasCourse"]


def test_a_workspace_in_the_root_is_served(student):
    (home := student.workspace.with_name("home")).mkdir()
    path = student.workspace.rename(home / "coursework") / student.path.name
    path.unlink()
    [row] = run_action(home, "course")["lessons"]
    run_action(home, "hand-out")
    assert home / row["defaultPath"] == path and path.exists()
