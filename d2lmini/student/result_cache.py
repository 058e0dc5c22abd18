"""Cache the result of a notebook's last check, with digests of all that it depends on."""

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from d2lmini.checks.spec import PACKAGE_DIRECTORY
from d2lmini.common.errors import UserError
from d2lmini.common.filesystem import MB, write_atomically
from d2lmini.common.hashing import compute_digest
from d2lmini.common.serialization import FrozenRecord, decode, encode
from d2lmini.student import released_files
from d2lmini.student.exercises import ExerciseProgress

MAX_FILES, MAX_BYTES = 2000, 100 * MB  # a notebook in a larger directory is never cached
# These change often, and cannot affect a result.
IGNORED_NAMES = {"__pycache__", ".git", ".ipynb_checkpoints", ".virtual_documents", ".DS_Store"}
WORKSPACE_STATE_FILES = released_files.LOCK_PATH, released_files.VERSIONS_FILENAME
# Matches code that may depend on more than its own directory, which is all that is hashed.
EXTERNAL_ACCESS_PATTERN = re.compile(
    r"""["'](?:\.\.|[/~\\](?![nt])|[A-Za-z]:[\\/]) | :// | ipynb | ^\s*(?:!|%(?!matplotlib|time))
    | \b(?:os|sys|site|pathlib|subprocess|importlib|socket|datetime|secrets|get_ipython)\b""",
    re.MULTILINE | re.VERBOSE,
)


class CachedResult(FrozenRecord, frozen=True):
    cells_digest: str = msgspec.field(name="work")  # of the notebook's cells and the lesson's
    # A digest of the other inputs of a run, or "" if they cannot be determined.
    environment_digest: str = msgspec.field(name="surroundings")
    exercises: list[ExerciseProgress] = msgspec.field(name="exercises")
    error_message: str = msgspec.field(name="problem", default="")


def load_cached_result(path: Path) -> CachedResult | None:
    with suppress(OSError, ValueError):
        return decode(json.loads(_get_cache_path(path).read_bytes()), CachedResult)
    return None


def save_cached_result(path: Path, result: CachedResult) -> None:
    with suppress(UserError):  # if the cache is read-only, the next check runs the notebook again
        write_atomically(_get_cache_path(path), json.dumps(encode(result)).encode())


class EnvironmentHasher:
    """Hashes this package, the installed distributions and the files beside a notebook."""

    def __init__(self, workspace: Path | None) -> None:
        package = _read_files(PACKAGE_DIRECTORY)
        lessons = _read_files(released_files.get_release_directory(workspace))
        installed = [each.name for entry in sys.path for each in Path(entry).glob("*.dist-info")]
        facts = sys.executable, sys.version, os.environ.get("PYTHONPATH"), sorted(set(installed))
        is_complete = package is not None and lessons is not None
        digest = compute_digest(package or {}, compute_digest(lessons or {}), facts)
        self.software_digest = digest if is_complete else ""
        self.directory_digests: dict[Path, str] = {}

    def compute_digest(self, path: Path, student_code: Iterable[str]) -> str:
        """Return the digest for the notebook at `path`, or "" if it must not be cached."""
        if any(map(EXTERNAL_ACCESS_PATTERN.search, student_code)):
            return ""
        directory = path.resolve().parent
        if directory not in self.directory_digests:
            self.directory_digests[directory] = self._hash_directory(directory)
        return self.directory_digests[directory]

    def _hash_directory(self, directory: Path) -> str:
        files = _read_files(directory)
        if files is None or not self.software_digest:
            return ""
        sources = (files[name].decode(errors="replace") for name in files if name.endswith(".py"))
        if any(map(EXTERNAL_ACCESS_PATTERN.search, sources)):
            return ""
        return compute_digest(files, self.software_digest)


def _read_files(directory: Path) -> dict[str, bytes] | None:
    """Return the files below `directory` except notebooks, or None if too large or unreadable."""
    files, total_size, entry_count = {}, 0, 0
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        parent_path = Path(parent)
        # A virtual environment is hashed by its distributions' names and versions instead.
        subdirectories[:] = [
            name
            for name in set(subdirectories) - IGNORED_NAMES
            if not os.path.exists(parent_path / name / "pyvenv.cfg")
        ]
        entry_count += 1 + len(names)
        if entry_count > MAX_FILES:
            return None
        names = [name for name in set(names) - IGNORED_NAMES if ".ipynb" not in name]
        for path in map(parent_path.joinpath, names):
            try:
                if not path.is_file() or any(map(path.match, WORKSPACE_STATE_FILES)):
                    continue
                total_size += path.stat().st_size
                if total_size > MAX_BYTES:
                    return None
                files[path.relative_to(directory).as_posix()] = path.read_bytes()
            except OSError:
                return None
    return files


def _get_cache_path(path: Path) -> Path:
    path_digest = compute_digest({}, str(path.resolve()))
    return user_cache_path("d2lmini") / "checks" / f"{path_digest}.json"
