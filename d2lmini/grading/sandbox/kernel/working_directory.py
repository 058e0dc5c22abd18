"""Prepare a kernel's working directory, import path and random seeds, and track its files."""

import base64
import os
import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from d2lmini.common.zip_writer import list_site_directories
from d2lmini.grading.sandbox.protocol import MAX_SHARED_BYTES, KernelSetup


class WorkingDirectory:
    def __init__(self, setup: KernelSetup) -> None:
        self.path = setup.working_directory or _create_directory(setup.directory_name)
        self.lesson_files = setup.lesson_files
        for name, content in (setup.student_files | setup.lesson_files).items():
            self._write_entry(name, content)
        student_names = setup.student_files.keys() - setup.lesson_files.keys()
        self.student_files = {str(self.path / name) for name in student_names}
        self.initial_versions = self._read_versions() if setup.tracks_files else None
        os.chdir(self.path)
        _add_cwd_to_import_path()
        sys.argv = [""]
        sys.breakpointhook = lambda *args, **options: None
        _seed_generators()

    def stat_lesson_files(self) -> dict[str, tuple[int, int]]:
        """Return the size and mtime of each existing file of the lesson."""
        file_stats = {}
        for name in self.lesson_files:
            with suppress(OSError):
                status = (self.path / name).stat()
                file_stats[name] = status.st_size, status.st_mtime_ns
        return file_stats

    def restore_lesson_files(self, file_stats: dict[str, tuple[int, int]]) -> None:
        """Rewrite the lesson's files whose size or mtime differs from `file_stats`."""
        for name, _ in file_stats.items() - self.stat_lesson_files().items():
            self._write_entry(name, self.lesson_files[name])

    def find_written_files(self) -> list[str]:
        """Return the names of the new and changed entries, smallest first."""
        if self.initial_versions is None:
            return []
        changed = self._read_versions().items() - self.initial_versions.items()
        return [name for _, name in sorted((version, name) for name, version in changed)]

    def collect_files(self) -> dict[str, str]:
        """Return the new and changed entries in base64, up to MAX_SHARED_BYTES in total."""
        files, total_size = {}, 0
        for name in self.find_written_files():
            with suppress(OSError):
                content = b"" if name.endswith("/") else (self.path / name).read_bytes()
                total_size += len(content)
                if total_size > MAX_SHARED_BYTES:
                    break
                files[name] = base64.b64encode(content).decode()
        return files

    def _read_versions(self) -> dict[str, tuple[int, int]]:
        """Return the size and mtime of each entry. A directory's name ends in a slash."""
        versions = {}
        for path in self.path.rglob("*"):
            name = path.relative_to(self.path).as_posix()
            with suppress(OSError):
                if "__pycache__" in name:
                    continue
                if path.is_dir():
                    versions[f"{name}/"] = 0, 0
                elif path.is_file():
                    status = path.stat()
                    versions[name] = status.st_size, status.st_mtime_ns
        return versions

    def _write_entry(self, name: str, content: bytes) -> None:
        with suppress(OSError):  # a name that is invalid on this file system
            if name.endswith("/"):
                (self.path / name).mkdir(parents=True, exist_ok=True)
                return
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)
            if content.startswith((b"#!", b"\x7fELF")):
                (self.path / name).chmod(0o755)


def _create_directory(name: str) -> Path:
    """Create a temporary directory ending in course/`name`: data may be in a parent."""
    directory = Path(tempfile.mkdtemp(), "course", name)
    directory.mkdir(parents=True)
    return directory


def _add_cwd_to_import_path() -> None:
    """Order `sys.path` as Jupyter does: standard library, working directory, site packages."""
    site_directories = list_site_directories()
    other_entries = [entry for entry in sys.path if entry not in site_directories]
    sys.path[:] = [*other_entries, "", *site_directories]


def _seed_generators() -> None:
    random.seed(0)
    np.random.seed(0)
    # Where `np.random.default_rng()` gets its entropy.
    np.random.bit_generator.randbits = random.Random(0).getrandbits  # type: ignore[attr-defined]
    for framework in ("tensorflow", "mxnet", "mindspore", "torch"):
        if helpers := sys.modules.get(f"d2lmini.{framework}"):
            helpers.set_seed(0)
