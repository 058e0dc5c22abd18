"""Overwrite and delete files in a class directory without losing any that a person wrote or edited.

The digest of each file that d2lmini writes is appended to a log. A file whose digest is not in the
log goes to `backups/` before it is overwritten or deleted.
"""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from d2lmini.common.errors import UserError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.hashing import compute_file_digest


class FileStore:
    def __init__(self, root: Path, private_directory: Path) -> None:
        self.root = root
        self.backup_directory = root / "backups"
        self.backup_count = 0  # made by this process
        self._log_path = private_directory / "written.log"
        self._new_directory = private_directory / "new"
        self._old_directory = private_directory / "old"
        self._journal_path = private_directory / "old.path"  # the origin of `_old_directory`

    def write_file(self, path: Path, content: bytes) -> None:
        self._back_up_file(path, replacement=content)
        self._register_contents([content])
        write_atomically(path, content)

    @contextmanager
    def overwrite_files(self, paths: list[Path]) -> Iterator[None]:
        """Wrap code that writes `paths` itself."""
        for path in paths:
            self._back_up_file(path)
        yield
        self._register_contents(path.read_bytes() for path in paths)

    def delete_path(self, path: Path) -> None:
        """Delete a file or a directory tree, if it exists."""
        if path.is_dir() and not path.is_symlink():
            for child in list(path.iterdir()):
                self.delete_path(child)
            path.rmdir()
        else:
            self._back_up_file(path)
            path.unlink(missing_ok=True)

    def replace_directory(self, directory: Path, files: Mapping[str, bytes]) -> None:
        """Make `directory` hold exactly `files`. The caller holds the class's lock."""
        new, old = self._new_directory, self._old_directory
        shutil.rmtree(new, ignore_errors=True)
        try:
            new.mkdir()
            for name, content in files.items():
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                (new / name).write_bytes(content)
            directory.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            shutil.rmtree(new, ignore_errors=True)
            raise UserError(f"Cannot write {directory}: {error.strerror}.") from None
        for path in directory.rglob("*"):
            self._back_up_file(path, files.get(path.relative_to(directory).as_posix()))
        # A hand-edited file that is carried over unchanged must stay unregistered.
        self._register_contents(
            data for name, data in files.items() if _read_file(directory / name) != data
        )
        if directory.exists():
            write_atomically(self._journal_path, bytes(directory.relative_to(self.root)))
            directory.rename(old)
        new.rename(directory)
        shutil.rmtree(old, ignore_errors=True)
        self._journal_path.unlink(missing_ok=True)

    def recover_directory(self) -> None:
        """Roll back a `replace_directory` that was killed between its two renames."""
        if self._old_directory.exists() and self._journal_path.exists():
            origin = self.root / self._journal_path.read_text("utf-8", "surrogateescape")
            if not origin.exists():
                origin.parent.mkdir(parents=True, exist_ok=True)
                self._old_directory.rename(origin)
        self.delete_path(self._old_directory)

    def _register_contents(self, contents: Iterable[bytes]) -> None:
        with self._log_path.open("a", encoding="ascii") as log:
            log.write("".join(f"{compute_file_digest(content)}\n" for content in contents))

    def _back_up_file(self, path: Path, replacement: bytes | None = None) -> None:
        content = _read_file(path)
        if content is None or content == replacement:
            return
        digest = compute_file_digest(content)
        if digest.encode() not in (_read_file(self._log_path) or b""):
            backup_path = self.backup_directory / path.relative_to(self.root)
            write_atomically(backup_path.with_stem(f"{path.stem[:80]}-{digest[:8]}"), content)
            self.backup_count += 1


def _read_file(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
