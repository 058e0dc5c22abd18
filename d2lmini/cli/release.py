"""`d2lmini release`: write the student version of each lesson, reproducibly."""

import re
from argparse import Namespace
from functools import partial
from pathlib import PurePosixPath

from d2lmini.checks import spec
from d2lmini.common.errors import InvalidInputError, SourceNotebookError
from d2lmini.common.filesystem import list_visible_files, write_atomically
from d2lmini.course.data_files import format_file_list
from d2lmini.course.manifest import read_manifest
from d2lmini.course.reference_copies import build_refreshed_file
from d2lmini.course.release import (
    build_manifest_file,
    build_student_files,
    get_release_path,
    read_if_exists,
)
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.grading.autograder.check_files import build_check_files
from d2lmini.grading.course_reader import find_source_notebooks
from d2lmini.grading.validation.release_guard import reject_failing_solutions

SOURCE_DELIMITER = re.compile(rb"BEGIN (SOLUTION|HIDDEN TESTS|MARK SCHEME)")


def run_command(args: Namespace) -> int:
    is_directory = args.solutions.is_dir()
    sources = find_source_notebooks(args.solutions, [args.output]) if is_directory else []
    if not sources:
        raise InvalidInputError(f"There are no notebooks in {args.solutions}.")
    if any(
        (args.output / get_release_path(each, each.path.name)).resolve() == each.path.resolve()
        for each in sources
    ):
        raise InvalidInputError(
            "--output is the solutions directory, and would overwrite the sources."
        )
    manifest = read_manifest(args.solutions, {source.assignment_id for source in sources})
    invalid = [source for source in sources if source.error_message]
    valid = [source for source in sources if not source.error_message]
    if not valid:
        raise SourceNotebookError(invalid[0].error_message)
    if not args.check:
        reject_failing_solutions(valid, args.output)
    files = build_student_files(valid, args.output, partial(build_check_files, dry_run=args.check))
    outside = {name for name in files if name.startswith("../")}
    files = {name: content for name, content in files.items() if name not in outside}
    released = set(files)
    files |= build_manifest_file(manifest, valid)
    changed = [name for name in files if read_if_exists(args.output / name) != files[name]]
    for path in (args.output / name for name in changed if name.endswith(".ipynb")):
        if SOURCE_DELIMITER.search(read_if_exists(path) or b"") and not args.check:
            raise InvalidInputError(
                f"{path} is a source notebook, and --output would overwrite it."
            )
    for name in changed:
        if args.check:
            print(f"{args.output / name} is out of date.")
        else:
            write_atomically(args.output / name, files[name])
            print(f"Wrote {args.output / name}.")
    for source in valid:
        if content := build_refreshed_file(source.path, source.written_cells):
            changed.append(source.path.name)
            if args.check:
                print(f"{source.path} has a stale copy of an answer.")
            else:
                write_atomically(source.path, content)
                print(f"Copied the answers into the checks of {source.path}: reload it if open.")
    _print_data_files(valid, released, outside)
    for source in invalid:
        print(f"Not released: {source.error_message}")
    known = files.keys() | {get_release_path(source, source.path.name) for source in invalid}
    existing = list_visible_files(args.output)
    unexpected_paths = [path for name, path in existing.items() if name not in known]
    for path in unexpected_paths:
        print(f"{path} is not for students: delete it, or they will get it.")
    if changed and args.check:
        print("Run `d2lmini release` to update them.")
    if not changed and not unexpected_paths and not invalid:
        print(f"{args.output} is up to date.")
    return 1 if unexpected_paths or invalid or (args.check and changed) else 0


def _print_data_files(sources: list[SourceNotebook], released: set[str], outside: set[str]) -> None:
    notebooks = {get_release_path(source, source.path.name) for source in sources}
    withheld = {
        get_release_path(each, name) for each in sources for name in each.data_files.withheld
    }
    withheld -= released | {name.partition("/")[0] for name in released}
    check_pattern = spec.get_check_filename("*", "*")
    checks = {name for name in released if PurePosixPath(name).match(check_pattern)}
    if data := released - notebooks - checks:
        print(f"Students get these files too: {format_file_list(data)}.")
    if withheld:
        names = format_file_list(withheld)
        print(f"Not given, as no lesson uses them or they may be private: {names}.")
    if outside:
        names = format_file_list(outside)
        print(f"These lie outside the output, so give them out yourself: {names}.")
