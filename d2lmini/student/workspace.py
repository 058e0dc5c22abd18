"""Copy the released files into a student's workspace, and record the version of each."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from d2lmini.checks.session.release_directory import RELEASE_LINK_PATH
from d2lmini.checks.spec import LESSON_COPIES_DIRECTORY
from d2lmini.common.errors import InvalidInputError
from d2lmini.common.filesystem import generate_numbered_names, list_visible_files, write_atomically
from d2lmini.course.student_manifest import STUDENT_MANIFEST_PATH
from d2lmini.course.variants import table
from d2lmini.student import released_files
from d2lmini.student.released_files import CHECKS_PREFIX, SUPERSEDED_DIRECTORY, VERSIONS_FILENAME
from d2lmini.student.released_hashes import HASHES_PATH, ReleasedHashes

BACKUP_DIRECTORY = "backups"


def populate_workspace(workspace: Path, release_directory: Path | None = None) -> list[str]:
    """Copy the released files that `workspace` lacks, and return their names. Overwrite none.

    With `release_directory`, the workspace follows that release from now on, and not the package's.
    """
    if workspace.exists() and not workspace.is_dir():
        raise InvalidInputError(f"{workspace} is a file, not a directory.")
    workspace.mkdir(parents=True, exist_ok=True)
    with lock_workspace(workspace):
        if release_directory:
            write_atomically(workspace / RELEASE_LINK_PATH, str(release_directory).encode())
        # Read first: with copies and no versions file yet, a new workspace looks fetched.
        identifier = released_files.read_identifier(workspace)
        _store_released_copies(workspace)
        versions, copied = _read_versions(workspace), []
        for name, path in _list_workspace_sources(workspace).items():
            content, target = path.read_bytes(), workspace / name
            if not target.exists():
                write_atomically(target, table.create_student_notebook(content, identifier))
                copied.append(name)
            if name not in versions or (target.is_file() and target.read_bytes() == content):
                versions[name] = _hash_content(content)
        _write_versions(workspace, versions)
    return copied


def build_released_copies(notebooks: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the hidden files from which the fetched `notebooks` are checked and restored."""
    hashes = ReleasedHashes(None)
    for content in notebooks.values():
        hashes.add_notebook(content)
    copies = {f"{LESSON_COPIES_DIRECTORY}/{name}": content for name, content in notebooks.items()}
    return copies | {HASHES_PATH.as_posix(): hashes.to_json()}


def store_identifier(workspace: Path, text: str) -> None:
    """Store the identifier `text`. A notebook changes its variant only when it is restored."""
    path = workspace / released_files.IDENTIFIER_PATH
    write_atomically(path, table.parse_identifier(text).encode())


def find_student_notebooks(directory: Path) -> list[Path]:
    """Return the notebooks in `directory`, except backups. Search a workspace recursively.

    From the parent of a workspace, return those in the workspace.
    """
    if released_files.find_workspace(directory):
        paths = list(_walk_workspace(directory))
    elif not (paths := list(directory.glob("[!.]*.ipynb"))):
        for subdirectory in directory.glob("[!.]*/"):
            if (subdirectory / VERSIONS_FILENAME).exists():
                paths += _walk_workspace(subdirectory)
            elif subdirectory.name != BACKUP_DIRECTORY:
                paths += subdirectory.glob("[!.]*.ipynb")
    return sorted(path for path in paths if path.is_file())


def _walk_workspace(directory: Path) -> Iterator[Path]:
    """Yield the student's notebooks below `directory`."""
    # A workspace may contain the repository, an environment or another workspace.
    release_directory = released_files.get_release_directory(directory).resolve()
    course_directories = release_directory, release_directory.with_name("solutions")
    markers = "pyvenv.cfg", "conda-meta", "course.toml", VERSIONS_FILENAME
    for parent, subdirectories, _ in directory.walk():
        yield from parent.glob("[!.]*.ipynb")
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(".")
            and name != BACKUP_DIRECTORY
            and (parent / name).resolve() not in course_directories
            and not any(os.path.exists(parent / name / marker) for marker in markers)
        ]


def find_outdated_files(workspace: Path) -> list[str]:
    """Return the names of the files in `workspace` that have a newer released version."""
    versions = _read_versions(workspace)
    sources = _list_workspace_sources(workspace)
    newest = {name: _hash_content(path.read_bytes()) for name, path in sources.items()}
    return [name for name, version in newest.items() if versions.get(name, version) != version]


def update_workspace(workspace: Path, notebook: str | None = None) -> None:
    """Update the outdated data files, and record that `notebook` is now the newest version."""
    files, versions = _list_workspace_sources(workspace), _read_versions(workspace)
    for name in find_outdated_files(workspace):
        content, target = files[name].read_bytes(), workspace / name
        if not name.endswith(".ipynb"):
            if target.is_file() and _hash_content(target.read_bytes()) != versions[name]:
                create_backup(target, target.read_bytes())
            write_atomically(target, content)
        elif name != notebook:
            continue
        versions[name] = _hash_content(content)
    _write_versions(workspace, versions)


def create_backup(path: Path, content: bytes) -> Path:
    """Write `content` to `backups/` beside `path`, unless it is there. Return the backup path."""
    directory = path.parent / BACKUP_DIRECTORY
    for existing in directory.glob("*"):
        if existing.name.startswith(path.stem) and existing.is_file():
            if existing.read_bytes() == content:
                return existing
    stem = f"{path.stem[:150]} {datetime.now():%Y-%m-%d %H.%M}"  # Windows allows no colon
    names = generate_numbered_names(stem, path.suffix)
    target = next(directory / name for name in names if not (directory / name).exists())
    write_atomically(target, content)
    return target


def lock_workspace(workspace: Path) -> FileLock:
    """Return the lock that serialises changes from the course page and from a terminal."""
    return FileLock(workspace / released_files.LOCK_PATH)


def _list_workspace_sources(workspace: Path) -> dict[str, Path]:
    files = list_visible_files(workspace / LESSON_COPIES_DIRECTORY)
    files |= released_files.list_released_files(workspace)
    return {name: files[name] for name in sorted(files) if not name.startswith(CHECKS_PREFIX)}


def _store_released_copies(workspace: Path) -> None:
    """Store a copy of each lesson and its checks, because a later handout may omit them."""
    hashes, versions, changed = ReleasedHashes(workspace), _read_versions(workspace), {}
    for name, path in released_files.list_released_files(workspace).items():
        if name.endswith(".ipynb") or name.startswith(CHECKS_PREFIX):
            content, copy_path = path.read_bytes(), workspace / LESSON_COPIES_DIRECTORY / name
            if name == STUDENT_MANIFEST_PATH:
                content = released_files.read_released_manifest(workspace).to_json()
            previous = copy_path.read_bytes() if copy_path.is_file() else None
            if previous != content:
                changed[copy_path] = content
                if previous is not None and _hash_content(previous) == versions.get(name):
                    directory = workspace / SUPERSEDED_DIRECTORY / versions[name]
                    write_atomically(directory / name, previous)
    for copy_path, content in changed.items():
        if copy_path.suffix == ".ipynb":
            hashes.add_notebook(content)
    if changed:  # hashes first, so that the next run repeats everything after a kill
        write_atomically(workspace / HASHES_PATH, hashes.to_json())
    for copy_path, content in changed.items():
        write_atomically(copy_path, content)


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read_versions(workspace: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((workspace / VERSIONS_FILENAME).read_bytes()))
    return {}


def _write_versions(workspace: Path, versions: dict[str, str]) -> None:
    write_atomically(workspace / VERSIONS_FILENAME, json.dumps(versions, indent=1).encode())
