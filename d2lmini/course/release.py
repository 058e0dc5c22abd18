"""Collect the files of a release: student versions, data files and check files."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from d2lmini.checks import solutions, spec
from d2lmini.common.errors import SourceNotebookError
from d2lmini.course.manifest import Manifest
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.course.student_manifest import (
    STUDENT_MANIFEST_PATH,
    StudentManifest,
    build_student_manifest,
)

# Takes a source, the previous release and whether its data changed. Returns check files by path.
type CheckBuilder = Callable[[SourceNotebook, Path, bool], dict[str, bytes]]


def build_student_files(
    sources: list[SourceNotebook], release_directory: Path, build_checks: CheckBuilder
) -> dict[str, bytes]:
    """Return the release of `sources` by path. `release_directory` has the previous one, if any."""
    by_source = {source: source.build_student_files() for source in sources}
    files: dict[str, bytes] = {}
    for source in sources:
        files |= {get_release_path(source, name): data for name, data in by_source[source].items()}
    # A helper notebook is also another notebook's data file, and its student version replaces that.
    for source in sources:
        files[get_release_path(source, source.path.name)] = by_source[source][source.path.name]
    for source in sources:
        data_names = (name for name in by_source[source] if not name.endswith(".ipynb"))
        paths = (get_release_path(source, name) for name in data_names)
        inside = (path for path in paths if not path.startswith("../"))
        has_new_data = any(read_if_exists(release_directory / p) != files[p] for p in inside)
        checks = build_checks(source, release_directory, has_new_data)
        if duplicates := checks.keys() & files.keys():
            raise SourceNotebookError(
                f"Two lessons would write {min(duplicates)}: renumber one exercise."
            )
        files |= checks
    return files


def build_manifest_file(manifest: Manifest, sources: list[SourceNotebook]) -> dict[str, bytes]:
    """Return the students' manifest for `sources` by its path, or {} if it would be empty."""
    lessons = {}
    for name in dict.fromkeys(source.assignment_id for source in sources):
        lessons[name] = manifest.get_lesson(name)
        # Only the instructor's machine knows which distribution provides each import.
        own_sources = (source for source in sources if source.assignment_id == name)
        if packages := {package for each in own_sources for package in each.requirements.packages}:
            lessons[name] = msgspec.structs.replace(
                lessons[name], requirements=tuple(sorted(packages))
            )
    released = build_student_manifest(msgspec.structs.replace(manifest, lessons=lessons), lessons)
    return {} if released == StudentManifest() else {STUDENT_MANIFEST_PATH: released.to_json()}


def get_release_directory(solutions_directory: Path) -> Path:
    """Return the directory that holds the student version of `solutions_directory`."""
    return solutions_directory.parent / "notebooks"


def get_release_path(source: SourceNotebook, name: str) -> str:
    """Return the path of `name` in the release, which keeps an assignment's own directory."""
    return posixpath.normpath(f"{source.assignment_id}/{name}" if source.siblings else name)


def read_if_exists(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def extract_worked_answers(source: SourceNotebook) -> dict[str, str]:
    """Return the worked answer of each exercise in `source`, by the path of its check file."""
    answers = {}
    for cell in (cell for row in source.variant_sources for cell in row.notebook.cells):
        if cell.cell_type == "code" and (call := spec.parse_verdict_call(cell.source)):
            path = get_release_path(source, spec.get_check_filename(*call))
            answers[path] = solutions.extract_worked_answer(cell.source)
    return answers


def add_worked_answers(files: dict[str, bytes], sources: list[SourceNotebook]) -> dict[str, bytes]:
    """Return the check files in `files` that have a worked answer in `sources`, with it added."""
    answered = {}
    for source in sources:
        for path, answer in extract_worked_answers(source).items():
            if answer:
                check = replace(spec.Check.from_json(files[path]), worked_answer=answer)
                answered[path] = check.to_json().encode()
    return answered
