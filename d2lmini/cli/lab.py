"""`d2lmini lab`: copy the lessons to the student's workspace, and open JupyterLab there."""

import os
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from d2lmini.checks.session.release_directory import is_course_directory
from d2lmini.cli.jupyter_launcher import launch_jupyter
from d2lmini.cli.main import build_parser
from d2lmini.common.errors import InvalidInputError
from d2lmini.student.released_files import VERSIONS_FILENAME
from d2lmini.student.workspace import find_outdated_files, populate_workspace

# JupyterLab's settings for a student: the course page, no pop-up about news, no error in place of
# a saved widget, and none of nbgrader's menus and buttons, which are for instructors.
JUPYTER_CONFIG_DIRECTORY = Path(__file__).parents[1] / "student" / "jupyterlab"


def run_command(args: Namespace) -> int:
    from jupyterlab.labapp import LabApp

    directory, options = split_arguments(args.jupyter_arguments, LabApp.flags)
    if copied_count := len(populate_workspace(directory, _release_own_course())):
        noun = "file" if copied_count == 1 else "files"
        print(f"Copied {copied_count} {noun} to {directory}.", flush=True)
    if names := find_outdated_files(directory):
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        print(
            f"There is a new edition of {names[0]}{others}. Your copy is untouched until you take "
            "the new one on the course page, which carries your answers over.",
            flush=True,
        )
    paths = [os.environ.get("JUPYTER_CONFIG_PATH"), str(JUPYTER_CONFIG_DIRECTORY)]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, paths))
    return launch_jupyter(LabApp, directory, options)


def _release_own_course() -> Path | None:
    """Update and return the release of the course in the working directory, if there is one."""
    root = Path.cwd()
    release_directory, solutions_directory = root / "notebooks", root / "solutions"
    if (root / "d2lmini" / "__init__.py").exists():  # a clone, in which students start
        return None
    source_paths = solutions_directory.rglob("*.ipynb")
    if any(b"### BEGIN SOLUTION" in path.read_bytes() for path in source_paths) or (
        is_course_directory(root) and solutions_directory.is_dir()
    ):
        from d2lmini.cli import release

        release.run_command(build_parser().parse_args(["release"]))
    elif not is_course_directory(root):
        return None
    return release_directory


def split_arguments(arguments: list[str], flags: Collection[str]) -> tuple[Path, list[str]]:
    """Return DIR and JupyterLab's options. An option that is not in `flags` takes a value."""
    directories: list[str] = []
    options: list[str] = []
    is_value = False
    for argument in arguments:
        (options if is_value or argument.startswith("-") else directories).append(argument)
        is_option = argument.startswith("-")
        is_value = is_option and "=" not in argument and argument.lstrip("-") not in flags
    if len(directories) > 1:
        raise InvalidInputError(
            f"`d2lmini lab` takes one directory, but got {' and '.join(directories)}."
        )
    # Inside an existing workspace, reuse it instead of nesting a new one.
    default = "." if Path(VERSIONS_FILENAME).exists() else "coursework"
    return Path(directories[0] if directories else default), options
