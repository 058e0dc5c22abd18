"""Compile the check files that are released with a source notebook."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from d2lmini.checks.diagnosis.exam import create_exam_check
from d2lmini.checks.spec import Check, get_check_filename
from d2lmini.checks.static_analysis import hash_source
from d2lmini.common.errors import SourceNotebookError
from d2lmini.course.notebook_spec import get_cell_role
from d2lmini.course.release import get_release_path, read_if_exists
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.grading.autograder import reference_results

STALE_CHECK_PLACEHOLDER = b"stale"


def build_check_files(
    source: SourceNotebook, release_directory: Path, has_new_data: bool, dry_run: bool = False
) -> dict[str, bytes]:
    """Return the check files of `source` by path. With `dry_run`, stale ones are placeholders.

    An up-to-date file in `release_directory` is reused, since floats differ between machines.
    """
    if source.has_variants:
        options = release_directory, has_new_data, dry_run
        rows = (build_check_files(each, *options) for each in source.variant_sources)
        return _merge_later_cells(
            {path: data for row in rows for path, data in row.items()}, source
        )
    if not reference_results.find_reference_tests(source.outline):
        return {}
    with tempfile.TemporaryDirectory() as cache_directory:
        spec = source.load_spec(Path(cache_directory))
    digests = reference_results.compute_check_digests(spec)
    # An exam's files lack the known mistakes, so neither grading nor another mode may reuse them.
    prefix = "exam:" if source.settings.is_exam else ""
    files, stale = {}, set()
    for index, (number, name) in reference_results.find_reference_tests(spec).items():
        path = get_release_path(source, get_check_filename(number, name))
        if path in files:
            raise SourceNotebookError(
                f"{source.path} checks {name} twice as {number}: renumber one."
            )
        files[path] = read_if_exists(release_directory / path) or b""
        if has_new_data or _read_check_digest(files[path]) != prefix + digests[index]:
            stale.add(path)
        else:  # later cells may have changed, and updating their names needs no kernel
            names = reference_results.list_neighbouring_names(spec, index)
            files[path] = replace(Check.from_json(files[path]), **names).to_json().encode()
    if dry_run or not stale:
        return files | dict.fromkeys(stale, STALE_CHECK_PLACEHOLDER)
    try:
        checks = reference_results.build_public_checks(spec)
    except reference_results.ReferenceSolutionError as error:
        raise SourceNotebookError(f"{error}\n{error.detail}".strip()) from None
    if source.settings.is_exam:
        checks = [replace(create_exam_check(each), digest=prefix + each.digest) for each in checks]
    compiled = {get_release_path(source, check.filename): check for check in checks}
    return files | {path: compiled[path].to_json().encode() for path in stale}


def has_stale_checks(source: SourceNotebook, release_directory: Path) -> bool:
    """Return whether a check file of `source` is missing or outdated in `release_directory`."""
    files = build_check_files(source, release_directory, has_new_data=False, dry_run=True)
    return STALE_CHECK_PLACEHOLDER in files.values()


def describe_stale_release(source: SourceNotebook, release_directory: Path) -> str:
    """Return a sentence if a check of `source` has changed since it was released, or else ""."""
    if not (release_directory / get_release_path(source, source.path.name)).exists():
        return ""
    if not has_stale_checks(source, release_directory):
        return ""
    return (
        f"An answer or a check in {source.path} has changed since `d2lmini release`, so students"
        " may get another verdict than their grade. Release it again, or undo the change."
    )


def _merge_later_cells(files: dict[str, bytes], source: SourceNotebook) -> dict[str, bytes]:
    """Add each varying provided cell to `later_cells`, since a student may have any choice's."""
    hashes = {
        hash_source(cell.source)
        for row in source.variant_sources
        for index, cell in enumerate(row.outline.student_cells)
        if index in row.variant_labels and cell.cell_type == "code"
        if get_cell_role(cell) == "given"
    }
    checks = {k: Check.from_json(v) for k, v in files.items() if v != STALE_CHECK_PLACEHOLDER}
    return files | {
        path: replace(check, later_cells=sorted({*check.later_cells, *hashes})).to_json().encode()
        for path, check in checks.items()
        if check.later_names
    }


def _read_check_digest(content: bytes) -> str:
    with suppress(ValueError, TypeError):
        return Check.from_json(content).digest
    return ""
