"""Write final scores as files that the LMS imports.

An import treats every cell as a change, including a blank one. The files therefore have only the
rows and columns that are updated, and the columns by which the LMS identifies students.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.hashing import compute_file_digest
from d2lmini.course.assignment_lookup import resolve_assignment_id
from d2lmini.grading.export import column_mapping
from d2lmini.grading.export.column_update import ColumnUpdate
from d2lmini.grading.export.history import ExportHistory
from d2lmini.grading.export.totals import sum_assignments
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver
from d2lmini.grading.lms.gradebook_files import read_gradebook_file
from d2lmini.grading.lms.import_files import build_import_files
from d2lmini.grading.models.grades import SubmissionGrade


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of `d2lmini export`."""

    gradebook_path: Path
    output_path: Path
    assignment_names: Sequence[str] = ()  # as the user typed them
    column_name: str | None = None
    allow_partial: bool = False


def export_scores(
    request: ExportRequest,
    grades: list[SubmissionGrade],
    resolver: IdentityResolver,
    downloads: Sequence[list[str]] = (),
) -> list[str]:
    """Write the files to import, and return the lines to print.

    `downloads` has the assignment ids that each download contained.
    """
    gradebook = read_gradebook_file(request.gradebook_path)
    lms, class_directory = gradebook.lms, resolver.path.parent
    history = ExportHistory.load(class_directory)
    graded_ids = sorted({grade.assignment_id for grade in grades if grade.assignment_id})
    if not graded_ids:
        raise InvalidInputError("No lesson of this class has been graded, so there is no score.")
    requested = sorted({resolve_assignment_id(n, graded_ids) for n in request.assignment_names})
    groups = [requested] if requested else [sorted({*ids} & {*graded_ids}) for ids in downloads]
    sum_ids = {assignment_id: assignment_id for assignment_id in graded_ids}
    for group in column_mapping.find_groups_sharing_column(gradebook, resolver, groups):
        sum_ids |= dict.fromkeys(group, "+".join(group))
        grades = sum_assignments(grades, group, "+".join(group))
    columns = column_mapping.map_assignments_to_columns(
        gradebook, resolver, sum_ids, requested, request.column_name
    )

    lines, cells, penalty_count = [], {}, 0
    for sum_id, column in columns.items():
        column_grades = select_grades(grades, sum_id)
        assignment_ids = [name for name in graded_ids if sum_ids[name] == sum_id]
        student_ids = {grade.student_id for grade in column_grades}
        row_mapping = resolver.match_gradebook_rows(gradebook, assignment_ids, student_ids)
        links = filter(None, map(resolver.lms_links.get, assignment_ids))
        has_lms_penalty = any(link.applies_late_penalty for link in links)
        update = ColumnUpdate(gradebook, column, request.allow_partial, history, has_lms_penalty)
        update.add_grades(column_grades, row_mapping)
        cells[sum_id] = update.cells
        penalty_count += update.penalty_count
        count = f"{len(update.cells)} of {len(gradebook.roster_rows)}"
        lines.append(f'{sum_id}: filled {count} cells of "{column.title}".')
        lines += [f"  {message}" for message in update.messages]
    skipped_ids = [name for name in graded_ids if sum_ids[name] not in columns]
    if skipped_ids and not (requested or request.column_name) and lms.key_is_stable:
        lines.append(f"Not exported, as no column's title names it: {', '.join(skipped_ids)}.")

    files = build_import_files(gradebook, columns, cells, request.output_path)
    if len(files) > 1:
        lines.append(
            "Some students have a score in only some of the lessons. A blank cell would erase a"
            " grade, so their scores are in further files. Import each of them."
        )
    if penalty_count and lms.late_policy_setting:
        lines.append(
            f"{penalty_count} of the scores include a late penalty, and {lms.name.title()}"
            " can deduct its own as well. Before the import, check that it is off"
            f" ({lms.late_policy_setting}). To keep it on, remove this one with"
            " `d2lmini grade --late-penalty 0 --late-flat 0` for the lesson, and export again."
        )
    gradebook_digest = compute_file_digest(request.gradebook_path.read_bytes())
    if lms.skips_newer_grades and gradebook_digest in history.gradebook_digests:
        lines.append(
            f"An earlier export used this same {request.gradebook_path.name}. If you uploaded its"
            " scores, download the worksheet again and export from that, or these are skipped."
        )
    history.gradebook_digests = sorted({*history.gradebook_digests, gradebook_digest})
    lines += _write_files(request, files, history, class_directory)
    lines.append(f"Wrote {', '.join(map(str, files))}. {lms.score_import_instructions}")
    return lines + lms.list_release_steps(gradebook.sheet)


def select_grades(grades: list[SubmissionGrade], assignment_id: str) -> list[SubmissionGrade]:
    """Return the `grades` of `assignment_id`, and other students' with no known assignment."""
    selected = [grade for grade in grades if grade.assignment_id == assignment_id]
    student_ids = {grade.student_id for grade in selected}
    return selected + [g for g in grades if not g.assignment_id and g.student_id not in student_ids]


def _write_files(
    request: ExportRequest, files: dict[Path, bytes], history: ExportHistory, class_directory: Path
) -> list[str]:
    """Write `files`, delete the outdated ones of an earlier export, and return lines to print."""
    source, output = request.gradebook_path, request.output_path
    is_in_place = output.absolute() == source.absolute()
    for path in filter(Path.exists, files):
        if path == output and is_in_place:
            continue
        if path.samefile(source):
            raise InvalidInputError(f"{path} is {source} by another name. Choose another --output.")
        if not history.is_replaceable(path, files[path]):
            raise InvalidInputError(
                f"{path} exists, and is not an unmodified export of this class."
                " Delete it, or choose another --output."
            )
    lines = []
    if is_in_place and not history.is_replaceable(source, files[output]):
        content = source.read_bytes()
        backup = source.with_stem(f"{source.stem}.original-{compute_file_digest(content)[:8]}")
        write_atomically(backup, content)
        lines.append(f"Copied the gradebook to {backup}.")
    # Imported with the new files, an outdated one would restore its old scores.
    outdated = [path for path in history.find_exported_files(output) if path not in files]
    # The history is saved first, so that an interrupted export leaves no unrecorded file.
    history.add_files(output, files)
    history.save(class_directory)
    for path, content in files.items():
        write_atomically(path, content)
    for path in outdated:
        if not path.samefile(source):
            path.unlink()
    return lines
