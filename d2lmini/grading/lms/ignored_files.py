"""Identify the files that tools and operating systems add to a submission."""

import re
from pathlib import PurePosixPath

CHECKPOINT_DIRECTORY = ".ipynb_checkpoints"
IGNORED_DIRECTORIES = {
    *("$RECYCLE.BIN", "@eaDir", "__MACOSX", ".Trashes"),  # operating systems
    *(".git", ".idea", ".vscode", ".virtual_documents"),  # editors and version control
    *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"),  # caches
    *(".venv", "node_modules", "site-packages"),  # installed packages
}
IGNORED_FILENAMES = {".DS_Store", "Thumbs.db", "desktop.ini", "Icon\r", "pyvenv.cfg"}
# A sidecar file is named after another file, so its name may contain .ipynb.
SIDECAR_FILENAME = re.compile(
    # macOS resource forks, and editors' lock, swap and backup files.
    r"(\._|\.~|~\$|\.#).*|\..+\.sw[op]|.+\.ipynb~"
    # NTFS alternate data streams, copied into WSL. The colon may be replaced or removed.
    r"|.+(Zone\.Identifier|com\.dropbox\.attr(ibute)?s|mshield|sec\.endpointdlp)(.\$DATA)?",
    re.S,
)
# Only these are ignored, since `python -m venv .` creates them beside the student's notebooks.
ENVIRONMENT_DIRECTORIES = {
    "bin",
    "conda-meta",
    "etc",
    "include",
    "lib",
    "lib64",
    "scripts",
    "share",
}


def find_ignored_paths(paths: list[PurePosixPath]) -> set[PurePosixPath]:
    """Return the `paths` that are not the student's work."""
    environments = {path.parts[:-1] for path in paths if path.name == "pyvenv.cfg"}
    environments |= {path.parts[:-2] for path in paths if path.parts[-2:-1] == ("conda-meta",)}
    return {
        path
        for path in paths
        if path.name in IGNORED_FILENAMES
        or SIDECAR_FILENAME.fullmatch(path.name)
        or any(
            part in IGNORED_DIRECTORIES
            or part == CHECKPOINT_DIRECTORY
            or (part.lower() in ENVIRONMENT_DIRECTORIES and path.parts[:index] in environments)
            for index, part in enumerate(path.parts)
        )
    }


def find_orphaned_checkpoints(
    paths: list[PurePosixPath], ignored_paths: set[PurePosixPath]
) -> list[PurePosixPath]:
    """Return the checkpoints in `paths` whose student has no other file, but needs a grade."""
    included = [path.parts for path in paths if path not in ignored_paths]
    has_one_root = len({parts[0] for parts in included}) == 1
    depth = 2 if has_one_root and all(len(parts) > 2 for parts in included) else 1
    student_directories = {parts[:depth] for parts in included}
    return [
        path
        for path in paths
        if CHECKPOINT_DIRECTORY in path.parts[depth:]
        and path.parts[:depth] not in student_directories
        and IGNORED_DIRECTORIES.isdisjoint(path.parts)
    ]
