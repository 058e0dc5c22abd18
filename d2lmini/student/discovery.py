"""Find a student's lessons below a Jupyter server's root, which need not be a workspace."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from d2lmini.common.filesystem import MB
from d2lmini.course.manifest import MANIFEST_FILENAME
from d2lmini.course.student_manifest import STUDENT_MANIFEST_PATH
from d2lmini.student.released_files import VERSIONS_FILENAME, find_fetched_directory
from d2lmini.student.workspace import BACKUP_DIRECTORY, find_student_notebooks

MAX_DEPTH = 2  # nbgrader fetches to ASSIGNMENT/, or to COURSE/ASSIGNMENT/
MAX_NOTEBOOK_BYTES = 50 * MB
# A directory with one of these is an instructor's, a Python environment or a workspace.
EXCLUSION_MARKERS = (
    MANIFEST_FILENAME,
    ".d2lmini/settings.json",
    "pyvenv.cfg",
    "conda-meta",
    VERSIONS_FILENAME,
)
NBGRADER_DIRECTORIES = "source", "release", "submitted", "autograded"


def find_served_workspace(root: Path) -> Path | None:
    """Return `root` if it is a workspace, or else the first workspace directly in it, or None."""
    candidates = [root, *sorted(root.glob("[!.]*/"))]
    return next((each for each in candidates if os.path.exists(each / VERSIONS_FILENAME)), None)


def find_served_notebooks(root: Path) -> list[Path]:
    """Return the notebooks in the workspace of `root`, and the lessons outside that workspace."""
    workspace = find_served_workspace(root)
    in_workspace = find_student_notebooks(workspace) if workspace else []
    return [*in_workspace, *_walk_lessons(root, MAX_DEPTH)]


def read_lesson_content(path: Path) -> bytes:
    """Return the content of `path` if it is a lesson that was written for d2lmini, or else b""."""
    with suppress(OSError):
        if path.suffix == ".ipynb" and path.is_file() and path.stat().st_size < MAX_NOTEBOOK_BYTES:
            content = path.read_bytes()
            has_manifest = (path.parent / STUDENT_MANIFEST_PATH).exists()
            is_ours = b"d2lmini" in content or has_manifest or find_fetched_directory(path)
            if b'"grade_id"' in content and is_ours:
                return content
    return b""


def _walk_lessons(directory: Path, depth: int) -> Iterator[Path]:
    if any(os.path.exists(directory / marker) for marker in EXCLUSION_MARKERS):
        return
    # The formgrader creates a gradebook in the home directory of any student who opens it.
    excluded_names = NBGRADER_DIRECTORIES if os.path.exists(directory / "gradebook.db") else ()
    for path in sorted(directory.glob("[!.]*")):
        if not os.path.isdir(path):
            content = read_lesson_content(path)
            if content and b"### BEGIN SOLUTION" not in content:
                yield path
        elif depth and path.name not in (BACKUP_DIRECTORY, *excluded_names):
            yield from _walk_lessons(path, depth - 1)
