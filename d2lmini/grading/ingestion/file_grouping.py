"""Group the files of an attempt by the assignment that they were submitted for."""

import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, Self

import msgspec

from d2lmini.checks.formatting import join_truncated
from d2lmini.common.filesystem import MB, generate_numbered_names
from d2lmini.common.hashing import compute_digest
from d2lmini.course.assignment_lookup import find_matching_assignment_ids
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.grading.ingestion.file_classification import ClassifiedFile
from d2lmini.grading.ingestion.identity_mappings import WINDOWS_RESERVED_NAME
from d2lmini.grading.models.issues import Issue, IssueCode, wrap_messages
from d2lmini.grading.models.submissions import AttemptNotebook, compute_content_digest, is_document

MAX_SUPPORTING_BYTES = 50 * MB

type Files = list[ClassifiedFile]


@dataclass
class AssignmentFiles:
    """The files of one attempt at one assignment, by their path in attempts/."""

    files: dict[str, ClassifiedFile] = field(default_factory=dict)
    candidates: list[AttemptNotebook] = field(default_factory=list)

    @property
    def directory_name(self) -> str:
        return compute_directory_name({path: file.digest for path, file in self.files.items()})

    def replace_candidate_fields(self, **values: Any) -> Self:
        candidates = [msgspec.structs.replace(each, **values) for each in self.candidates]
        return replace(self, candidates=candidates)


def group_download_files(files: Files, assignment_ids: list[str]) -> dict[str, AssignmentFiles]:
    """Return `files` by assignment id, given that all were submitted for `assignment_ids`."""
    gradable_ids = {file.assignment_id for file in files} & set(assignment_ids)
    unrelated = [file for file in files if file.assignment_id not in ("", *assignment_ids)]
    groups = {}
    for assignment_id in assignment_ids:
        other_ids = set(assignment_ids) - {assignment_id}
        members = [file for file in files if file.intended_assignment_id not in other_ids]
        has_error = any(file.error_message for file in members)
        if assignment_id in gradable_ids:
            groups[assignment_id] = _build_gradable_group(members, assignment_id, unrelated)
        elif not gradable_ids:
            groups[assignment_id] = _build_unreadable_group(members or files, assignment_id)
        elif has_error or any(file.assignment_id or is_document(file.path) for file in members):
            groups[assignment_id] = _build_unreadable_group(members, assignment_id, not has_error)
    return groups


def group_directory_files(
    files: Files, matcher: NotebookMatcher, default_id: str, active_ids: Collection[str]
) -> dict[str, AssignmentFiles]:
    """Return the `files` of a student's directory by the assignment id that each one indicates.

    A file that indicates none joins the student's other files, or else `default_id`.
    `active_ids` are the assignments that have submissions.
    """
    gradable_ids = {file.assignment_id for file in files} - {""}
    files_by_id: dict[str, Files] = {name: [] for name in sorted(gradable_ids)}
    unassigned = []
    for file in files:
        name = file.intended_assignment_id or _find_named_assignment(file, matcher, active_ids)
        if not name and file.error_message and ".ipynb" in file.path.name:
            name = default_id
        if name:
            files_by_id.setdefault(name, []).append(file)
        else:
            unassigned.append(file)
    if not files_by_id:
        if {file.is_practice for file in unassigned if file.is_notebook} == {True}:
            default_id = ""  # a practice notebook is not a failed attempt at an assignment
        return {default_id: _build_unreadable_group(unassigned, default_id)}
    parents = {name: {file.path.parent for file in files_by_id[name]} for name in files_by_id}
    for file in unassigned:
        enclosing_ids = [name for name in parents if parents[name] & set(file.path.parents)]
        for name in enclosing_ids or parents:
            files_by_id[name].append(file)
    groups = {}
    for name, members in files_by_id.items():
        if name in gradable_ids:
            groups[name] = _build_gradable_group(members, name, [])
        else:
            is_incidental = bool(gradable_ids) and not any(file.error_message for file in members)
            groups[name] = _build_unreadable_group(members, name, is_incidental)
    return groups


def get_relative_path(supporting_path: str, notebook_path: str) -> str:
    """Return `supporting_path` relative to the notebook, or its filename if it is elsewhere."""
    path, directory = PurePosixPath(supporting_path), PurePosixPath(notebook_path).parent
    return str(path.relative_to(directory)) if path.is_relative_to(directory) else path.name


def compute_directory_name(digests: Mapping[str, str]) -> str:
    """Return a name from the file `digests` by path, so that equal attempts are stored once."""
    return compute_digest({}, sorted(digests.items()))[:12]


def _find_named_assignment(
    file: ClassifiedFile, matcher: NotebookMatcher, active_ids: Collection[str]
) -> str:
    """Return the assignment id in the path of a document or an unknown notebook, or ""."""
    if file.is_practice or not (file.is_notebook or is_document(file.path)):
        return ""
    if spec := matcher.match_name(str(file.path)):
        return spec.assignment_id if spec.graded_cells else ""
    # A number, as in "lesson 6.pdf", is enough only for an assignment that has submissions.
    for part in (file.path.stem, *file.path.parent.parts):
        if any(map(str.isdigit, part)) and not file.is_notebook:
            matches = find_matching_assignment_ids(part, active_ids)
            if len(matches) == 1:
                return matches[0]
    return ""


def _build_gradable_group(files: Files, assignment_id: str, unrelated: Files) -> AssignmentFiles:
    """Return a group with a candidate for each notebook. `unrelated` are other assignments'."""
    group = _assign_stored_paths(files)
    notebooks, supporting, unreadable, notes = {}, {}, [], []
    for path, file in group.files.items():
        if file.assignment_id == assignment_id:
            notebooks[path] = file
        elif file.file.error_message and file.error_message and ".ipynb" not in path.lower():
            notes += wrap_messages(file.error_message)  # a rejected file, but not the notebook
        elif file.error_message:
            unreadable.append(
                _build_unreadable_attempt(path, file, file.error_message, assignment_id)
            )
        elif not file.assignment_id:
            supporting[path] = file
    for file in unrelated:
        parameters = {"file": file.path.name, "assignment": file.assignment_id}
        notes.append(Issue(IssueCode.OTHER_ASSIGNMENT_FILE, parameters))
    is_blank = not any(file.answer_count for file in notebooks.values())
    needs_review = is_blank and any(file.answer_count for file in unrelated)
    for path, file in notebooks.items():
        assert file.notebook_spec is not None
        supporting_paths, limit_notes = _select_supporting_files(path, supporting)
        digests = {get_relative_path(p, path): supporting[p].digest for p in supporting_paths}
        parameters = {"file": file.path.name}
        pasted_notes = [
            Issue(IssueCode.PASTED_NOTEBOOK, parameters | {"other": name})
            for name in file.pasted_notebooks
        ]
        blank_issue = Issue(IssueCode.BLANK_WITH_OTHER_WORK, parameters)
        candidate = AttemptNotebook(
            path,
            compute_content_digest(file.digest, digests),
            notebook_id=file.notebook_spec.notebook_id,
            source_digest=file.source_digest,
            answer_count=file.answer_count,
            supporting_paths=supporting_paths,
            notes=[*pasted_notes, *notes, *limit_notes],
            review_issues=[blank_issue] if needs_review else [],
            sequence=file.file.upload_index,
        )
        group.candidates.append(candidate)
    group.candidates += unreadable
    return group.replace_candidate_fields(directory_name=group.directory_name)


def _build_unreadable_group(
    files: Files, assignment_id: str, is_incidental: bool = False
) -> AssignmentFiles:
    """Return a group whose candidates say why none of `files` can be graded."""
    group = _assign_stored_paths(files)
    for path, file in group.files.items():
        filename, message = file.path.name, file.error_message
        if file.assignment_id:
            message = f"{filename} is a notebook of {file.assignment_id}, not of {assignment_id}."
        elif file.is_practice:
            message = f"{filename} is one of the course's notebooks that carry no points."
        elif file.is_notebook:
            message = f"{filename} is a notebook, but not one of the lessons."
        if message:
            group.candidates.append(_build_unreadable_attempt(path, file, message, assignment_id))
    if not group.candidates:
        filenames = join_truncated([file.path.name for file in files], 3)
        path, file = next(iter(group.files.items()))
        message = f"No notebook was handed in, only {filenames}."
        group.candidates.append(_build_unreadable_attempt(path, file, message, assignment_id))
    name = group.directory_name
    return group.replace_candidate_fields(directory_name=name, is_incidental=is_incidental)


def _build_unreadable_attempt(
    path: str, file: ClassifiedFile, error_message: str, assignment_id: str
) -> AttemptNotebook:
    spec = file.notebook_spec
    return AttemptNotebook(
        path,
        compute_content_digest(file.digest, {}),
        notebook_id=spec.notebook_id if spec and spec.assignment_id == assignment_id else "",
        error_message=error_message,
        sequence=file.file.upload_index,
    )


def _select_supporting_files(
    notebook_path: str, files: dict[str, ClassifiedFile]
) -> tuple[list[str], list[Issue]]:
    """Return the files below the notebook up to the size limit, all documents, and any note."""
    directory = PurePosixPath(notebook_path).parent
    paths = [path for path in files if PurePosixPath(path).is_relative_to(directory)]
    paths = [path for path in paths if not is_document(path)]
    paths.sort(key=lambda path: files[path].file.size)
    documents = sorted(filter(is_document, files), key=lambda path: files[path].file.size)
    total_bytes = 0
    for index, path in enumerate(paths):
        total_bytes += files[path].file.size
        if total_bytes > MAX_SUPPORTING_BYTES:
            note = Issue(IssueCode.FILES_OVER_LIMIT, {"megabytes": str(MAX_SUPPORTING_BYTES // MB)})
            return paths[:index] + documents, [note]
    return paths + documents, []


def _assign_stored_paths(files: Files) -> AssignmentFiles:
    """Give each of `files` a valid, unique path. A zip allows long and conflicting paths."""
    paths = [_sanitize_path(file.path) for file in files]
    used_paths = {_normalize_case(parent) for path in paths for parent in path.parents}
    group = AssignmentFiles()
    for path, file in zip(paths, files, strict=True):
        numbered = (path.parent / name for name in generate_numbered_names(path.stem, path.suffix))
        unique_path = next(each for each in numbered if _normalize_case(each) not in used_paths)
        used_paths.add(_normalize_case(unique_path))
        group.files[str(unique_path)] = file
    return group


def _sanitize_path(path: PurePosixPath) -> PurePosixPath:
    parts = []
    for part in path.parts[-12:]:
        name = part.encode(errors="replace")[-200:].decode(errors="ignore")
        if sys.platform == "win32":  # the student's system may allow names that Windows rejects
            name = re.sub(r'[\x00-\x1f:*?"<>|]|[. ]$', "_", name)
            name = f"_{name}" if WINDOWS_RESERVED_NAME.fullmatch(name) else name
        parts.append(name)
    return PurePosixPath(*parts)


def _normalize_case(path: PurePosixPath) -> str:
    """Return the key by which the file system compares `path`. Only Linux is case-sensitive."""
    return str(path) if sys.platform == "linux" else str(path).casefold()
