"""Group the files of an input into downloads and attempts."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

from d2lmini.common.filesystem import MB
from d2lmini.grading.lms import download_layouts
from d2lmini.grading.lms.adapters.directory import split_into_attempts
from d2lmini.grading.lms.archive_reader import InputFile, create_rejected_file
from d2lmini.grading.lms.base import Download
from d2lmini.grading.lms.ignored_files import find_ignored_paths
from d2lmini.grading.lms.models import Attempt
from d2lmini.grading.lms.registry import ADAPTERS, DIRECTORY_ADAPTER

MAX_ATTEMPT_FILES = 2_000
MAX_ATTEMPT_SIZE = 1024 * MB
MAX_WRAPPER_DEPTH = 20  # any deeper directory is a student's


def read_downloads(
    files: list[InputFile], input_name: str, assignment_ids: Collection[str] = ()
) -> tuple[list[Download], list[str]]:
    """Return the downloads in `files`, and a warning for each file that could not be used.

    A directory whose name is in `assignment_ids` is never treated as a student's.
    """
    warnings: list[str] = []
    downloads = _collect_downloads(files, input_name, assignment_ids, PurePosixPath(), warnings)
    for download in downloads:
        for index, attempt in enumerate(download.attempts):
            download.attempts[index] = replace(attempt, files=apply_attempt_limits(attempt.files))
    return downloads, warnings


def _collect_downloads(
    files: list[InputFile],
    title: str,
    assignment_ids: Collection[str],
    parent: PurePosixPath,
    warnings: list[str],
) -> list[Download]:
    """Return the downloads in `files`, which are relative to `parent`, and extend `warnings`."""
    entries = download_layouts.group_by_entry(files)
    names = download_layouts.parse_entry_names(entries)
    downloads = []
    for lms in ADAPTERS:
        if lms_names := {entry: name for entry, name in names.items() if name.lms is lms}:
            downloads += lms.parse_downloads(entries, lms_names, title)

    unmatched = {entry: entries[entry] for entry in entries if entry not in names}
    children = download_layouts.select_directories(unmatched)
    may_descend = len(parent.parts) < MAX_WRAPPER_DEPTH
    nested = download_layouts.find_download_directories(children) if may_descend else set()
    may_be_wrapper = may_descend and not names and len(children) == 1
    attempts: list[Attempt] = []
    for entry in unmatched:
        path, child = parent / entry, children.get(entry)
        if child is None:
            if not (names and entry == download_layouts.INDEX_FILENAME):
                cause = entries[entry][0].error_message
                warnings.append(f"{path} in {title} belongs to no student. {cause}".strip())
        elif entry in nested or (
            may_be_wrapper
            and download_layouts.is_wrapper_directory(entry, child, title, assignment_ids)
        ):
            # Among several directories, the name of each may identify its assignment.
            child_title = entry if len(children) > 1 else title
            downloads += _collect_downloads(child, child_title, assignment_ids, path, warnings)
        else:
            key = download_layouts.strip_zip_suffix(entry)
            attempts += split_into_attempts(key, child, title, warnings)
    if attempts:
        downloads.append(Download(DIRECTORY_ADAPTER, title, frozenset(), attempts))
    return downloads


def apply_attempt_limits(files: list[InputFile]) -> list[InputFile]:
    """Return `files` without the ignored ones, and one rejected file for any over the limits."""
    # An ignored file is recognisable only now that the LMS's prefix is removed from its name.
    paths = [file.path for file in files]
    names = {path.name for path in paths}
    ignored_paths = find_ignored_paths(paths) | {
        path
        for path in paths
        if path.name.endswith("-checkpoint.ipynb") and path.name.replace("-checkpoint", "") in names
    }
    files = [file for file in files if file.path not in ignored_paths] or files
    if len(files) <= MAX_ATTEMPT_FILES and sum(file.size for file in files) <= MAX_ATTEMPT_SIZE:
        return files
    # Notebooks come first, so that a large data set cannot displace them.
    files.sort(key=lambda file: (".ipynb" not in file.path.name, len(file.path.parts), file.size))
    count = size = 0
    while count < MAX_ATTEMPT_FILES and size + files[count].size <= MAX_ATTEMPT_SIZE:
        size += files[count].size
        count += 1
    error_message = (
        f"{len(files) - count:,} files are past the limit of {MAX_ATTEMPT_FILES:,} files"
        f" and {MAX_ATTEMPT_SIZE // MB:,} MB for one attempt."
    )
    return [*files[:count], create_rejected_file(files[count].path, error_message)]
