"""`d2lmini handout`: write the selected lessons, as an archive or for nbgrader's exchange."""

import shlex
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from d2lmini.common.errors import InvalidInputError, SourceNotebookError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.zip_writer import validate_output_path
from d2lmini.course.assignment_lookup import resolve_assignment_id
from d2lmini.course.data_files import format_file_list
from d2lmini.course.handout.builder import build_handout, is_handout
from d2lmini.course.manifest import Manifest, read_manifest
from d2lmini.course.release import (
    add_worked_answers,
    build_manifest_file,
    build_student_files,
    extract_worked_answers,
    get_release_directory,
    get_release_path,
)
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.grading.autograder.check_files import build_check_files
from d2lmini.grading.course_reader import find_source_notebooks
from d2lmini.grading.storage.assignment_store import resolve_solutions_directory
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.validation.release_guard import reject_failing_solutions
from d2lmini.student.workspace import build_released_copies


def run_command(args: Namespace) -> int:
    if args.class_path:
        class_directory = open_class(args.class_path, must_exist=False)
        solutions = resolve_solutions_directory(class_directory, args.solutions)
    elif args.output.suffix.lower() != ".zip":
        raise InvalidInputError(f"pip could not install {args.output.name}: end the name in .zip.")
    else:
        validate_output_path(args.output, "handout", is_handout)
        solutions = args.solutions or Path("solutions")
    release_directory = get_release_directory(solutions)
    excluded = [args.output or args.class_path, release_directory]
    all_sources = find_source_notebooks(solutions, excluded) if solutions.is_dir() else []
    if not all_sources:
        raise InvalidInputError(f"There are no notebooks in {solutions}: give --solutions.")
    known_ids = {source.assignment_id for source in all_sources}
    manifest = read_manifest(solutions, known_ids)
    answer_ids = {resolve_assignment_id(text, known_ids) for text in args.answers}
    selected_ids = {resolve_assignment_id(text, known_ids) for text in args.lessons} | answer_ids
    sources = [source for source in all_sources if source.assignment_id in selected_ids]
    if message := next((source.error_message for source in sources if source.error_message), ""):
        raise SourceNotebookError(message)
    reject_failing_solutions(sources, release_directory)
    if args.class_path:
        files = _write_releases(class_directory, solutions, sources, manifest, answer_ids)
        destination = args.class_path / "release"
        instructions = [
            f"In {class_directory.root}, run `nbgrader release_assignment {shlex.quote(name)}`."
            for name in sorted(selected_ids)
        ]
    else:
        files = _build_files(sources, release_directory, answer_ids)
        write_atomically(args.output, build_handout(files | build_manifest_file(manifest, sources)))
        destination = args.output
        instructions = [f'Students run `pip install "{args.output.name}"`, and then `d2lmini lab`.']
    print(f"Wrote {destination}, with {format_file_list(selected_ids)}.")
    answers = f"the worked answers of {format_file_list(answer_ids)}"
    print(f"It has {answers if answer_ids else 'no answers'}.")
    checks = {name for source in sources for name in extract_worked_answers(source)}
    if data := {name for name in files if not name.endswith(".ipynb")} - checks:
        print(f"Students get these files too: {format_file_list(data)}.")
    print(*instructions, sep="\n")
    return 0


def _build_files(
    sources: list[SourceNotebook], release_directory: Path, answer_ids: Collection[str]
) -> dict[str, bytes]:
    """Return the students' files of `sources` by path, with the worked answers of `answer_ids`."""
    files = build_student_files(sources, release_directory, build_check_files)
    if outside := {name for name in files if name.startswith("../")}:
        raise InvalidInputError(
            f"A handout cannot hold what lies above the lessons: {format_file_list(outside)}."
        )
    for name in answer_ids:
        assignment_sources = [source for source in sources if source.assignment_id == name]
        if any(each.has_variants or each.settings.is_exam for each in assignment_sources):
            raise InvalidInputError(
                f"{name} is an exam or has variants, so leave it out of --answers."
                " `d2lmini assign --answers` writes an answer key."
            )
        answered = add_worked_answers(files, assignment_sources)
        if not answered:
            raise InvalidInputError(f"{name} has no worked answers, so leave it out of --answers.")
        files |= answered
    return files


def _write_releases(
    class_directory: ClassDirectory,
    solutions: Path,
    sources: list[SourceNotebook],
    manifest: Manifest,
    answer_ids: set[str],
) -> dict[str, bytes]:
    """Write a self-contained release/ASSIGNMENT/ for each of `sources`, and return all files."""
    root = class_directory.root
    if any(source.path.resolve().parent == root for source in sources):
        raise InvalidInputError(f"--class {root} holds the source notebooks: name a new directory.")
    all_files: dict[str, bytes] = {}
    releases = {}
    for name in dict.fromkeys(source.assignment_id for source in sources):
        own_sources = [source for source in sources if source.assignment_id == name]
        files = _build_files(own_sources, get_release_directory(solutions), answer_ids & {name})
        prefix = f"{name}/" if own_sources[0].siblings else ""
        if outside := {path for path in files if not path.startswith(prefix)}:
            raise InvalidInputError(
                f"nbgrader cannot release what lies above {name}: {format_file_list(outside)}."
            )
        all_files |= files
        releases[name] = {path.removeprefix(prefix): content for path, content in files.items()}
        releases[name] |= build_manifest_file(manifest, own_sources)
        paths = (get_release_path(source, source.path.name) for source in own_sources)
        releases[name] |= build_released_copies({path: files[path] for path in paths})
    with class_directory.acquire_lock():
        if not class_directory.is_plain_nbgrader_course:  # `grade` adopts one, with a backup
            class_directory.settings.solutions = str(solutions.resolve())
            class_directory.save_settings()
            class_directory.configure_nbgrader()
        for name, files in releases.items():
            class_directory.replace_directory(root / "release" / name, files)
    return all_files
