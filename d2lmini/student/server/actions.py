"""The course page's requests. Each takes the server's root and the request's JSON body."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tornado import web

from d2lmini.common.errors import UserError
from d2lmini.course import notebook_parser
from d2lmini.course.environments.interpreters import find_interpreter
from d2lmini.course.environments.requirements import LessonRequirements, select_python_version
from d2lmini.student import workspace
from d2lmini.student.discovery import find_served_notebooks, find_served_workspace
from d2lmini.student.executions import record_execution
from d2lmini.student.overview import build_overview
from d2lmini.student.released_files import read_identifier
from d2lmini.student.restore import restore_notebook
from d2lmini.student.server.installer import InstallerRegistry
from d2lmini.student.server.kernels import read_lesson_requirements

_registry = InstallerRegistry()


def _get_status(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    directory = find_served_workspace(root)
    return {
        "isWorkspace": directory == root,
        "hasCourse": bool(directory or find_served_notebooks(root)),
    }


def _get_overview(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    overview = build_overview(root)
    for row in overview["lessons"]:
        if requirements := row.pop("missingRequirements", None):
            row["environment"] = _registry.register_environment(requirements)
    return overview | {"environments": _registry.describe_states()}


def _describe_lesson_environment(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    """Return whether an open notebook is a lesson, and what its kernel lacks."""
    requirements = _read_requirements(root, request["path"])
    status: dict[str, Any] = {"isLesson": requirements is not None}
    if requirements and (interpreter := find_interpreter(requirements)):
        # A built environment also has the base installation, so its kernel need not move back.
        is_other = request.get("kernelInterpreter") not in (None, str(interpreter))
        status["needsRestart"] = is_other and interpreter != Path(sys.executable)
    elif requirements:
        select_python_version(requirements)  # raises if this computer has no build
        status["environment"] = _registry.register_environment(requirements)
        _registry.installers[status["environment"]].start_measurement(find_served_workspace(root))
    return status | {"environments": _registry.describe_states()}


def _install_environment(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    requirements = _read_requirements(root, request["path"])
    if requirements is None:
        raise web.HTTPError(404, "%s", f"There is no lesson {request['path']}.")
    _registry.installers[_registry.register_environment(requirements)].start_build()
    return _registry.describe_states()


def _read_requirements(root: Path, name: str) -> LessonRequirements | None:
    path = Path(os.path.normpath(root / name))
    return read_lesson_requirements(path) if path.is_relative_to(root) else None


def _check_notebooks(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    """Run `d2lmini check` in a subprocess, so that no framework stays in the server's memory."""
    paths = [_resolve_notebook_path(root, name) for name in request["paths"]]
    # `check` would build a missing environment without asking.
    paths = [path for path in paths if _has_interpreter(path)]
    if not paths:
        return {}
    fresh = ["--fresh"] if request.get("fresh") else []
    # With -P, a student's random.py shadows nothing.
    command = [sys.executable, "-P", "-X", "utf8", "-m", "d2lmini", "check", *fresh]
    process = subprocess.run([*command, *paths], stdin=subprocess.DEVNULL, capture_output=True)
    if process.returncode and (process.returncode > 1 or b"Traceback" in process.stderr):
        last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(last_line.removeprefix("d2lmini: "))
    return {}


def _has_interpreter(path: Path) -> bool:
    requirements = read_lesson_requirements(path)
    return requirements is None or find_interpreter(requirements) is not None


def _restore_notebook(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    path = _resolve_notebook_path(root, request["path"])
    identifier = read_identifier(_get_workspace(root)) if request.get("reassign") else ""
    result = restore_notebook(path, request.get("exercise"), identifier)
    message = " ".join(result.format_messages(path.name))
    return {"changed": result.has_changes, "message": message}


def _store_identifier(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    workspace.store_identifier(_get_workspace(root), request["identifier"])
    return {}


def _back_up_unsaved_changes(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    """Back up the unsaved state of a notebook that is about to be reloaded from its file."""
    content = json.dumps(request["notebook"], indent=1).encode()
    backup = workspace.create_backup(_resolve_notebook_path(root, request["path"]), content)
    return {"message": f"Your unsaved changes are in {workspace.BACKUP_DIRECTORY}/{backup.name}."}


def _back_up_file(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    """Back up a file that changed on disk, before the open notebook can overwrite it."""
    path = _resolve_notebook_path(root, request["path"])
    backup = workspace.create_backup(path, path.read_bytes())
    backup_name = f"{workspace.BACKUP_DIRECTORY}/{backup.name}"
    return {"message": f"{path.name} changed on disk. That version is in {backup_name}."}


def _record_execution(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    path = _resolve_notebook_path(root, request["path"])
    with suppress(notebook_parser.NotANotebookError):
        record_execution(path, notebook_parser.parse_notebook(path.read_bytes()))
    return {}


def _copy_missing_files(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    return {"copied": workspace.populate_workspace(_get_workspace(root))}


def _update_data_files(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    directory = _get_workspace(root)
    with workspace.lock_workspace(directory):
        workspace.update_workspace(directory)
    return {}


def _get_workspace(root: Path) -> Path:
    if directory := find_served_workspace(root):
        return directory
    raise UserError(f"There is no workspace in {root}. `d2lmini lab` creates one.")


def _resolve_notebook_path(root: Path, name: object) -> Path:
    notebooks = find_served_notebooks(root)
    paths = {path.relative_to(root).as_posix(): path for path in notebooks}
    if not isinstance(name, str) or name not in paths:
        raise web.HTTPError(404, "%s", f"There is no notebook {name} in the workspace.")
    return paths[name]


ACTIONS: dict[str, dict[str, Callable[[Path, dict[str, Any]], dict[str, Any]]]] = {
    "GET": {
        "status": _get_status,
        "course": _get_overview,
        "environments": lambda root, request: _registry.describe_states(),
    },
    "POST": {
        "lesson": _describe_lesson_environment,
        "install": _install_environment,
        "check": _check_notebooks,
        "restore": _restore_notebook,
        "identifier": _store_identifier,
        "keep": _back_up_unsaved_changes,
        "back-up": _back_up_file,
        "executed": _record_execution,
        "hand-out": _copy_missing_files,
        "data": _update_data_files,
    },
}
