"""Locate the released lessons: those of an instructor's own course, or those in the package."""

import os
from contextlib import suppress
from pathlib import Path

RELEASE_LINK_PATH = Path(".d2lmini", "release-directory")  # in a workspace: a file with the path


def find_release_directory(start: Path) -> Path:
    """Return the release of the workspace or course that contains `start`, or the package's."""
    start = start.resolve()
    for directory in (start, *start.parents):
        with suppress(OSError, ValueError):
            return Path((directory / RELEASE_LINK_PATH).read_text("utf-8"))
        if is_course_directory(directory):
            return directory / "notebooks"
    package_directory = Path(__file__).parents[2]
    installed = package_directory / "notebooks"
    return installed if installed.is_dir() else package_directory.parent / "notebooks"


def is_course_directory(directory: Path) -> bool:
    has_lessons = any(os.path.isdir(directory / name) for name in ("solutions", "notebooks"))
    return has_lessons and os.path.isfile(directory / "course.toml")
