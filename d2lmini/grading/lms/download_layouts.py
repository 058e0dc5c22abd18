"""Classify the directories of an input: a student's, a wrapper, or a whole LMS download."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

from d2lmini.grading.lms.archive_reader import InputFile, is_zip
from d2lmini.grading.lms.base import Entries, EntryName
from d2lmini.grading.lms.registry import ADAPTERS

INDEX_FILENAME = "index.html"  # a file listing, which some LMSs add to a download
CLASS_DIRECTORY_NAME = re.compile(r".*submissions?|submitted|students|class|hand-?ins?|inbox", re.I)
WORK_DIRECTORY_NAME = re.compile(
    r"(lesson|week|ps|hw|homework|lab|assignment|problem.?set|exercise|part|attempt|version|draft)"
    r"([ _-]*\d.*)?|v\d|coursework|work|notebooks?|data|datasets|src|code|images|figures|old|new"
    r"|final|backup|project|content|documents|downloads|desktop|colab notebooks|d2lmini.*",
    re.I,
)


def group_by_entry(files: list[InputFile]) -> Entries:
    """Return `files` grouped by the first component of their paths, which is removed."""
    entries: Entries = {}
    for file in files:
        entry, *parts = file.path.parts
        entries.setdefault(entry, []).append(replace(file, path=PurePosixPath(*parts)))
    return entries


def select_directories(entries: Entries) -> Entries:
    """Return the `entries` that are directories. A zip is one, even if it could not be opened."""
    return {
        entry: [
            file if file.path.parts else replace(file, path=file.path / entry) for file in files
        ]
        for entry, files in entries.items()
        if is_zip(entry) or any(file.path.parts for file in files)
    }


def strip_zip_suffix(name: str) -> str:
    return name[:-4] if is_zip(name) else name


def parse_entry_names(entries: Entries) -> dict[str, EntryName]:
    """Return the parsed name of each of `entries` that an LMS named."""
    names = {}
    for entry in entries:
        if name := next(filter(None, (lms.parse_entry_name(entry) for lms in ADAPTERS)), None):
            names[entry] = name
    # An ambiguous pattern also matches a directory `ada_2024_17_b`, or a file `notes_1_2_old.txt`.
    ambiguous = {entry for entry, name in names.items() if name.lms.has_ambiguous_patterns}
    directories = {entry for entry in select_directories(entries) if not is_zip(entry)}
    if ambiguous <= directories or len(ambiguous) < len(directories - ambiguous):
        return {entry: name for entry, name in names.items() if entry not in ambiguous}
    return names


def find_download_directories(directories: Entries) -> set[str]:
    """Return the names of the `directories` that each contain an LMS download."""
    possible, likely, is_certain = set(), set(), False
    for directory, files in directories.items():
        entries = group_by_entry(files)
        names = list(parse_entry_names(entries).values())
        if not names or 2 * len(names) < len(entries.keys() - {INDEX_FILENAME}):
            continue
        possible.add(directory)
        has_several_submitters = len({name.key for name in names}) > 1
        if names[0].lms.has_ambiguous_patterns:
            # A student's `hw_6_2024_final.ipynb` matches too, but has a short key and one name.
            has_several_submitters &= len({name.submitter_name or name.key for name in names}) > 1
            has_long_keys = all(len(name.key) > 2 for name in names)
            has_class_name = CLASS_DIRECTORY_NAME.fullmatch(strip_zip_suffix(directory))
            if not (has_several_submitters or has_long_keys or has_class_name):
                continue
        likely.add(directory)
        is_certain |= has_several_submitters
    if is_certain:
        return possible
    # Directories with one submitter each are students' directories, sorted manually.
    return likely if len(directories) == 1 else set()


def is_wrapper_directory(
    directory: str, files: list[InputFile], input_name: str, assignment_ids: Collection[str]
) -> bool:
    """Return whether `directory`, the only one at its level, holds a class and not one student."""
    entries = group_by_entry(files)
    children = select_directories(entries)
    if find_download_directories(children):
        return True
    students = [
        child_files
        for name, child_files in children.items()
        if name not in assignment_ids and not _is_work_directory(name, child_files)
    ]
    if any(".ipynb" in entry for entry in entries.keys() - children.keys()):
        # Either one student's notebook beside their directories, or a handout beside the students'.
        return sum(any(".ipynb" in file.path.name for file in each) for each in students) > 1
    directory = strip_zip_suffix(directory)
    if CLASS_DIRECTORY_NAME.fullmatch(directory):
        return bool(children)
    for name in filter(CLASS_DIRECTORY_NAME.fullmatch, children):
        if is_wrapper_directory(name, children[name], input_name, assignment_ids):
            return len(children) == 1 or len(students) > 1
    return len(students) > 1 or (bool(students) and directory == strip_zip_suffix(input_name))


def _is_work_directory(directory: str, files: list[InputFile]) -> bool:
    """Return whether `directory` is named after an assignment or its content, not a student."""
    name = strip_zip_suffix(directory)
    is_assignment = re.match(r"\d\d_\D", name) and any(file.path.stem == name for file in files)
    return bool(is_assignment or WORK_DIRECTORY_NAME.fullmatch(name))
