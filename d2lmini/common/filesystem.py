"""List, read and atomically write files, and generate unused file names."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from d2lmini.common.errors import UserError

MB = 2**20


def list_files(directory: Path) -> dict[str, Path]:
    """Return the files below `directory` in path order, keyed by relative POSIX path."""
    paths = (path for path in sorted(directory.rglob("*")) if path.is_file())
    return {path.relative_to(directory).as_posix(): path for path in paths}


def is_hidden_path(name: str) -> bool:
    """Return whether a part of the POSIX path `name` starts with a dot or is `__pycache__`."""
    return any(part.startswith(".") or part == "__pycache__" for part in name.split("/"))


def generate_numbered_names(stem: str, suffix: str = "") -> Iterator[str]:
    """Yield `stem` + `suffix`, and then the same with " (2)", " (3)" and so on between them."""
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in count(2))


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`, so that a killed process leaves the old or the new content."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        if os.path.isfile(partial):
            partial.unlink()
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


def read_directory(directory: Path) -> dict[str, bytes]:
    """Return the content of the files below `directory` by relative path, without symlinks."""
    paths = list_files(directory).items()
    return {name: path.read_bytes() for name, path in paths if not path.is_symlink()}


def list_visible_files(directory: Path) -> dict[str, Path]:
    """Return `list_files(directory)` without hidden paths, such as checkpoints and caches."""
    return {name: path for name, path in list_files(directory).items() if not is_hidden_path(name)}
