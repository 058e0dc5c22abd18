"""List the files of a directory or a zip, without extracting it or trusting its member names."""

import io
import lzma
import os
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.filesystem import MB
from d2lmini.grading.lms.ignored_files import (
    IGNORED_DIRECTORIES,
    find_ignored_paths,
    find_orphaned_checkpoints,
)

MAX_FILE_SIZE = 256 * MB
# These apply to each zip in the download, including the zips nested in it.
MAX_ZIP_SIZE = 2048 * MB
MAX_ZIP_FILES = 20_000
MAX_ZIP_DEPTH = 3

# Not bzip2: zipfile decompresses a whole block at once, and a kilobyte can expand to gigabytes.
SUPPORTED_COMPRESSION_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA}
ENCRYPTED_FLAG, UTF8_FLAG = 0x1, 0x800
# zipfile raises any of these, depending on which byte is corrupt.
CORRUPT_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
SYMLINK_ERROR = "is a symbolic link, which is not followed"


class UnreadableFileError(Exception):
    """One file of a download cannot be read. The message becomes a note on the grade."""


@dataclass(frozen=True)
class InputFile:
    path: PurePosixPath
    size: int
    read: Callable[[], bytes]  # valid while the download is open; may raise UnreadableFileError
    error_message: str = ""  # set if the file is rejected
    upload_index: int | None = None  # a number from the LMS that is higher for a later upload


@dataclass
class _ExtractionBudget:
    """The limits that a zip shares with the zips nested in it."""

    remaining_bytes: int
    remaining_files: int


type _ZipOpener = Callable[[InputFile], zipfile.ZipFile]


@contextmanager
def open_files(path: Path, skip: Collection[Path] = ()) -> Iterator[list[InputFile]]:
    """Yield the files of the directory or zip at `path`, except those in or under `skip`.

    A nested zip appears as a directory: `outer/name.zip/member`.
    """
    if path.is_dir():
        skipped_paths = {skipped.resolve() for skipped in skip}
        yield expand_files(list(_walk_directory(path.resolve(), skipped_paths)))
        return
    if not path.is_file():
        raise InvalidInputError(f"There is no directory or zip at {path}.")
    try:
        archive = zipfile.ZipFile(path)
    except PermissionError as error:
        raise InvalidInputError(f"You have no permission to read {path}.") from error
    except CORRUPT_ZIP_ERRORS as error:
        raise InvalidInputError(f"{path} is neither a directory nor a complete zip.") from error
    with archive:
        yield expand_files(_list_members(archive, lambda: archive))


def expand_files(files: list[InputFile]) -> list[InputFile]:
    """Return the top-level `files` of an input, with each zip replaced by its members."""
    # A nested zip is reopened when a member is read, so only the last few stay in memory.
    return _expand_zips(files, lru_cache(maxsize=MAX_ZIP_DEPTH + 1)(_open_nested_zip))


def create_rejected_file(path: PurePosixPath, error_message: str) -> InputFile:
    """Return a placeholder for the rejected `path`, so that its submitter still gets a grade."""

    def raise_error() -> bytes:
        raise UnreadableFileError(error_message)

    return InputFile(path, 0, raise_error, error_message)


def read_short_text(file: InputFile) -> str:
    """Return the text of `file`, or "" if it is unreadable or has 1 MB or more."""
    try:
        content = file.read() if file.size < MB else b""
    except UnreadableFileError:
        return ""
    return content.decode("utf-8-sig", "replace").replace("\r", "")


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def create_input_file(
    name: str, size: int = 0, read: Callable[[], bytes] = bytes, error: str = ""
) -> InputFile:
    """Return a file for the untrusted `name`. Its path is always relative, with no `..`."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    is_absolute = re.match(r"/|[A-Za-z]:/", name)
    if is_absolute or ".." in parts or not parts:
        # The directories before the first `..` still identify the submitter.
        parents = [] if is_absolute or not parts else parts[: parts.index("..")]
        filename = parts[-1] if parts and parts[-1] != ".." else "unnamed"
        message = f"The path {name!r} leaves its folder."
        return create_rejected_file(PurePosixPath(*parents, filename), message)
    path = PurePosixPath(*parts)
    if not error and size > MAX_FILE_SIZE:
        error = f"is larger than the limit of {MAX_FILE_SIZE // MB} MB"
    if error:
        return create_rejected_file(path, f"{path.name} {error}.")
    return InputFile(path, size, read)


def _decode_filename(name: bytes) -> str:
    # The zip format specifies code page 437, but macOS and Linux write UTF-8 without the flag.
    try:
        return name.decode("utf-8")
    except UnicodeDecodeError:
        return name.decode("cp437")


def _walk_directory(root: Path, skipped_paths: set[Path]) -> Iterator[InputFile]:
    pending = [(root, "")]
    while pending:
        directory, prefix = pending.pop()
        try:
            with os.scandir(directory) as listing:
                entries = [(entry.name, entry.stat(follow_symlinks=False)) for entry in listing]
        except OSError as error:
            if directory == root:
                raise InvalidInputError(f"Cannot read {root}: {error.strerror}.") from error
            cause = f"cannot be read ({error.strerror})"
            yield create_input_file(prefix + directory.name, error=cause)
            continue
        for entry, metadata in sorted(entries):
            path, name = directory / entry, prefix + _decode_filename(os.fsencode(entry))
            if path in skipped_paths or entry in IGNORED_DIRECTORIES:
                continue
            if stat.S_ISDIR(metadata.st_mode):
                pending.append((path, name + "/"))
            elif stat.S_ISREG(metadata.st_mode):
                yield create_input_file(name, metadata.st_size, partial(_read_file, path))
            elif stat.S_ISLNK(metadata.st_mode):
                # A linked directory may be a student's, so it is listed as a directory.
                child = "/" + name.rpartition("/")[2] if os.path.isdir(path) else ""
                yield create_input_file(name + child, error=SYMLINK_ERROR)
            else:
                yield create_input_file(name, error="is not an ordinary file")


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnreadableFileError(f"{path.name} cannot be read ({error.strerror}).") from error


def _list_members(
    archive: zipfile.ZipFile, reopen: Callable[[], zipfile.ZipFile]
) -> list[InputFile]:
    files = []
    for member in archive.infolist():
        name = member.filename
        if not member.flag_bits & UTF8_FLAG and name == member.orig_filename:
            name = _decode_filename(name.encode("cp437"))
        if not name.endswith(("/", "\\")):
            error = SYMLINK_ERROR if stat.S_ISLNK(member.external_attr >> 16) else ""
            read = partial(_read_member, reopen, member, PurePosixPath(name).name)
            files.append(create_input_file(name, member.file_size, read, error))
    return files


def _read_member(
    reopen: Callable[[], zipfile.ZipFile], member: zipfile.ZipInfo, name: str
) -> bytes:
    if member.flag_bits & ENCRYPTED_FLAG:
        raise UnreadableFileError(f"{name} is protected by a password.")
    if member.compress_type not in SUPPORTED_COMPRESSION_METHODS:
        message = f"{name} is compressed by an unusual method; it needs an ordinary zip."
        raise UnreadableFileError(message)
    try:
        with reopen().open(member) as stream:
            # Small chunks stop a member early if it is larger than its header declares.
            return b"".join(iter(partial(stream.read, 2**14), b""))
    except CORRUPT_ZIP_ERRORS as error:
        raise UnreadableFileError(f"{name} is damaged inside its zip.") from error


def _open_nested_zip(file: InputFile) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(file.read()))


def _expand_zips(
    files: list[InputFile],
    open_zip: _ZipOpener,
    depth: int = 0,
    shared_budget: _ExtractionBudget | None = None,
) -> list[InputFile]:
    """Return `files` without the ignored ones, and with each zip replaced by its members."""
    expanded = []
    for file in _filter_and_deduplicate(files, is_top_level=depth == 0):
        if file.error_message or file.path.suffix.lower() != ".zip":
            expanded.append(file)
            continue
        budget = shared_budget or _ExtractionBudget(MAX_ZIP_SIZE, MAX_ZIP_FILES)
        try:
            expanded += _expand_zip(file, open_zip, depth + 1, budget)
        except UnreadableFileError as error:
            expanded.append(create_rejected_file(file.path, str(error)))
    return expanded


def _expand_zip(
    file: InputFile, open_zip: _ZipOpener, depth: int, budget: _ExtractionBudget
) -> list[InputFile]:
    name = file.path.name
    if depth > MAX_ZIP_DEPTH:
        message = f"{name} is nested deeper than the limit of {MAX_ZIP_DEPTH} zips."
        raise UnreadableFileError(message)
    try:
        members = _filter_and_deduplicate(_list_members(open_zip(file), partial(open_zip, file)))
    except CORRUPT_ZIP_ERRORS as error:
        if file.read().lstrip().startswith(b"{"):
            return [file]  # a notebook, renamed because the LMS restricts file types
        raise UnreadableFileError(f"{name} is a damaged or cut-off zip.") from error
    budget.remaining_files -= len(members)
    budget.remaining_bytes -= sum(member.size for member in members)
    if budget.remaining_files < 0:
        raise UnreadableFileError(f"{name} holds more than the limit of {MAX_ZIP_FILES:,} files.")
    if budget.remaining_bytes < 0:
        message = f"{name} unpacks to more than the limit of {MAX_ZIP_SIZE // MB:,} MB."
        raise UnreadableFileError(message)
    if not members:
        raise UnreadableFileError(f"{name} holds no files.")
    members = _expand_zips(members, open_zip, depth, budget)
    return [replace(member, path=file.path / member.path) for member in members]


def _filter_and_deduplicate(files: list[InputFile], is_top_level: bool = False) -> list[InputFile]:
    """Return `files` sorted, without the ignored ones, and with duplicate paths numbered."""
    paths = [file.path for file in files]
    ignored_paths = find_ignored_paths(paths)
    counts: dict[PurePosixPath, int] = {}
    included = []
    for file in files:
        if file.path in ignored_paths:
            continue
        path = file.path
        while path in counts:
            counts[file.path] += 1
            path = path.with_name(f"{file.path.stem} ({counts[file.path]}){file.path.suffix}")
        counts[path] = 1
        included.append(replace(file, path=path))
    if is_top_level:
        for path in find_orphaned_checkpoints(paths, ignored_paths):
            message = f"{path.name} is only Jupyter's checkpoint of a notebook."
            included.append(create_rejected_file(path, message))
    return sorted(included, key=lambda file: file.path.parts)
