"""Store an import batch: every file in `attempts/`, and the selected attempts in the records.

Files are written first, and the gradebook afterwards in short transactions. So a killed run leaves
no record without its files, and no marker waits for file I/O.
"""

import dataclasses
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from d2lmini.common.filesystem import read_directory
from d2lmini.common.hashing import compute_file_digest
from d2lmini.common.serialization import decode, encode
from d2lmini.grading.ingestion.attempt_selection import Candidates, label_attempts, select_attempt
from d2lmini.grading.ingestion.file_grouping import AssignmentFiles, compute_directory_name
from d2lmini.grading.ingestion.input_reader import ImportBatch
from d2lmini.grading.lms.archive_reader import UnreadableFileError
from d2lmini.grading.models.issues import Issue, IssueCode, wrap_messages
from d2lmini.grading.models.submissions import AttemptNotebook, SubmissionStatus
from d2lmini.grading.models.time_zones import has_offset, may_be_later
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.tables import NOT_GRADED_MESSAGE, SubmissionKey, SubmissionRecord

type LmsZones = Mapping[str, tzinfo]  # by assignment id, where the zone is known
type EncodedNotebooks = Mapping[str, Mapping[str, Any]]  # `AttemptNotebook`s by notebook id


@dataclasses.dataclass(frozen=True)
class AttemptSelection:
    """A submission's stored and incoming candidates, and which of them count."""

    candidates: list[AttemptNotebook]
    selected: dict[str, AttemptNotebook]  # by notebook id
    review_issues: list[Issue]
    time: str  # the latest in `selected`: an assignment is as late as its last notebook
    is_new: bool = False  # the batch has an upload that was not stored before
    file_groups: Collection[AssignmentFiles] = ()  # to be stored in attempts/


def select_attempts(
    class_directory: ClassDirectory, gradebook: Gradebook, batch: ImportBatch, zones: LmsZones
) -> dict[SubmissionKey, AttemptSelection]:
    """Return what would count for each submission in `batch`, without writing anything."""
    records, selections = gradebook.read_records(), {}
    for key, groups in batch.file_groups.items():
        directory = class_directory.get_directory("attempts", *key)
        stored = _list_stored_candidates(directory, records[key]) if key in records else []
        groups = [_reuse_stored_directory(group, stored, directory) for group in groups]
        incoming = [each for group in groups for each in group.candidates]
        merged = _merge_candidates(stored, incoming, directory)
        incoming = [each for each in merged if any(map(each.is_same_upload, incoming))]
        selection = _build_selection(merged, incoming, zones.get(key[1]))
        is_new = len(merged) > len(stored)
        selections[key] = dataclasses.replace(selection, is_new=is_new, file_groups=groups)
    return selections


def reselect_stored(class_directory: ClassDirectory, gradebook: Gradebook, zones: LmsZones) -> None:
    """Select again where an attempt's directory was deleted, or where the LMS's zone matters."""
    for key, record in gradebook.read_records(is_submitted=True).items():
        stored = _list_stored_candidates(class_directory.get_directory("attempts", *key), record)
        has_mixed_zones = len({each.is_from_lms for each in stored if each.time}) > 1
        is_outdated = has_mixed_zones or len(stored) < len(record.attempt_notebooks)
        if is_outdated and any(not each.error_message for each in stored):
            selection = _build_selection(stored, [], zones.get(record.assignment_id))
            with gradebook.begin_transaction():
                _update_record(gradebook.get_or_create_record(*key), selection)


def store_batch(
    class_directory: ClassDirectory,
    gradebook: Gradebook,
    batch: ImportBatch,
    selections: Mapping[SubmissionKey, AttemptSelection],
) -> None:
    """Store the files, students and downloads of `batch`, and the `selections` made from it."""
    for key, selection in selections.items():
        for group in selection.file_groups:
            _store_attempt_files(class_directory, key, group)
    with gradebook.begin_transaction():
        records = gradebook.get_or_create_records(batch.students)
        for key, student in batch.students.items():
            record = records[key]
            record.student_name = student.name
            if key in selections:
                record.identity_review_issues = student.review_issues
                record.identity_notes = student.notes
                _update_record(record, selections[key])
            else:
                record.is_on_roster = True
        for (student_id, _), selection in selections.items():
            unassigned = records.get((student_id, ""))
            # A new, gradable notebook supersedes an earlier file that matched no assignment.
            if unassigned and selection.is_new and selection.selected:
                unassigned.is_submitted &= unassigned.key in selections
                if not unassigned.is_submitted:
                    feedback_path = class_directory.get_feedback_path(*unassigned.key)
                    class_directory.files.delete_path(feedback_path)
        for download in batch.downloads:
            gradebook.write_download(download)
        for key, record in records.items():
            if record.assignment_id in batch.rostered_assignment_ids and key not in batch.students:
                record.is_on_roster = False


def store_statuses(
    gradebook: Gradebook, statuses: Mapping[SubmissionKey, SubmissionStatus]
) -> None:
    """Store a roster's `statuses`, and give their times to the LMS's attempts that have none."""
    if not statuses:
        return
    with gradebook.begin_transaction():
        for key, record in gradebook.read_records().items():
            status = statuses.get(key)
            if status is None or _is_outdated(status, record.lms_status.get("time", "")):
                continue
            record.lms_status = encode(status)
            attempts, selected = record.attempt_notebooks, record.selected_notebooks
            is_from_lms = any(each["from_lms"] for each in selected.values())
            # Format 1 did not record `from_lms`, and its classes have no other candidates.
            is_from_lms |= not any(each["from_lms"] for each in attempts)
            if status.time and selected and is_from_lms and not record.submission_time:
                record.submission_time, update = status.time, {"time": status.time}
                record.attempt_notebooks = [
                    each | update if each in selected.values() else each for each in attempts
                ]
                record.selected_notebooks = {name: selected[name] | update for name in selected}


def differ_in(first: EncodedNotebooks, second: EncodedNotebooks, *keys: str) -> bool:
    """Return whether `first` and `second` differ in their notebook ids, or in any of `keys`."""
    if first.keys() != second.keys():
        return True
    return any(first[name][key] != second[name][key] for name in first for key in keys)


def _is_outdated(status: SubmissionStatus, stored_time: str) -> bool:
    """Return whether `status` is from a worksheet that predates the status with `stored_time`."""
    if status.is_from_api or not (status.time and stored_time):
        return False
    return may_be_later(stored_time, status.time) and not may_be_later(status.time, stored_time)


def _list_stored_candidates(directory: Path, record: SubmissionRecord) -> list[AttemptNotebook]:
    """Return the candidates of `record` whose files are still in `directory`."""
    candidates = decode(record.attempt_notebooks, list[AttemptNotebook])
    return [each for each in candidates if (directory / each.directory_name).exists()]


def _reuse_stored_directory(
    group: AssignmentFiles, stored: Candidates, directory: Path
) -> AssignmentFiles:
    """Point `group` to a subdirectory that already has its files under another name, if any."""
    if not (directory / group.directory_name).exists():
        same_uploads = (each for each in stored if any(map(each.is_same_upload, group.candidates)))
        for name in {each.directory_name for each in same_uploads}:
            files = read_directory(directory / name)
            digests = {path: compute_file_digest(content) for path, content in files.items()}
            if compute_directory_name(digests) == group.directory_name:
                return group.replace_candidate_fields(directory_name=name)
    return group


def _merge_candidates(
    stored: Candidates, incoming: Candidates, directory: Path
) -> list[AttemptNotebook]:
    """Return `stored` and `incoming`, with one candidate for each upload."""
    import_number = 1 + max((each.import_number for each in stored), default=0)
    merged = list(stored)
    for new in incoming:
        index = next((i for i, old in enumerate(merged) if old.is_same_upload(new)), None)
        if index is None:
            merged.append(replace(new, import_number=import_number))
            continue
        # The upload is known, but may now have another document, a time or a late marker.
        old = merged[index]
        has_new_files = not (directory / new.directory_name).exists()
        merged[index] = replace(
            new if has_new_files or new.directory_name == old.directory_name else old,
            import_number=old.import_number,
            time=new.time if has_offset(new.time) else old.time or new.time,
            is_late=old.is_late if new.is_late is None else new.is_late,
            is_from_lms=old.is_from_lms or new.is_from_lms,
            is_assignment_uncertain=old.is_assignment_uncertain and new.is_assignment_uncertain,
        )
    return merged


def _build_selection(
    candidates: list[AttemptNotebook], incoming: Candidates, lms_zone: tzinfo | None
) -> AttemptSelection:
    selected, issues = {}, []
    for notebook_id in sorted({each.notebook_id for each in candidates if not each.error_message}):
        attempts = [each for each in candidates if each.notebook_id in (notebook_id, "")]
        selected[notebook_id], selection_issues = select_attempt(attempts, incoming, lms_zone)
        issues += selection_issues + selected[notebook_id].review_issues
    if selected:  # another notebook of the assignment may have only unreadable attempts
        unreadable = [each for each in candidates if each.notebook_id not in ("", *selected)]
        issues += wrap_messages(*(each.error_message for each in unreadable))
    latest = max(selected.values(), key=lambda each: each.get_timestamp(lms_zone), default=None)
    return AttemptSelection(candidates, selected, issues, latest.time if latest else "")


def _store_attempt_files(
    class_directory: ClassDirectory, key: SubmissionKey, group: AssignmentFiles
) -> None:
    directory = class_directory.get_directory("attempts", *key) / group.candidates[0].directory_name
    if not directory.exists():
        contents = {}
        for path, classified in group.files.items():
            with suppress(UnreadableFileError):
                contents[path] = classified.file.read()
        class_directory.replace_directory(directory, contents)


def _update_record(record: SubmissionRecord, selection: AttemptSelection) -> None:
    selected, encoded = selection.selected.values(), encode(selection.selected)
    is_other_upload = differ_in(encoded, record.selected_notebooks, "content", "sequence")
    if is_other_upload or (selection.is_new and not selected):
        record.time_override = ""  # it applied to the earlier attempt
    if differ_in(encoded, record.copied_notebooks, "content", "folder"):
        record.error_message = NOT_GRADED_MESSAGE
    if selection.is_new:
        record.manual_score, record.manual_comment = None, ""
    record.attempt_notebooks = encode(selection.candidates)
    record.is_submitted, record.selected_notebooks = True, encoded
    issues = selection.review_issues + record.identity_review_issues
    record.review_issues = list(dict.fromkeys(issues))
    notes = [note for each in selected for note in each.notes] + record.identity_notes
    attempts = [each for each in selection.candidates if not each.is_incidental]
    labels = label_attempts(attempts, selected)
    if len(labels) > 1:
        notes.insert(0, Issue(IssueCode.SEVERAL_ATTEMPTS, {"attempts": "; ".join(labels.values())}))
    record.notes = list(dict.fromkeys(notes))
    if selected:
        record.submission_time, record.unreadable_reason = selection.time, ""
    else:
        messages = dict.fromkeys(each.error_message for each in selection.candidates)
        record.unreadable_reason = " ".join(messages)
