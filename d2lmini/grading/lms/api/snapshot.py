"""Read all that an LMS has for one assignment, and download the files that are not cached."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path, PurePosixPath

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.filesystem import MB, write_atomically
from d2lmini.common.hashing import compute_digest
from d2lmini.grading.lms import archive_reader
from d2lmini.grading.lms.api.connection import open_client
from d2lmini.grading.lms.api.records import (
    AssignmentUrl,
    LmsAssignment,
    LmsAttempt,
    LmsFile,
    LmsParticipant,
)
from d2lmini.grading.lms.api.session import LmsError, map_in_parallel
from d2lmini.grading.lms.archive_reader import InputFile
from d2lmini.grading.lms.base import Download, compute_content_identifiers
from d2lmini.grading.lms.download_reader import (
    MAX_ATTEMPT_FILES,
    MAX_ATTEMPT_SIZE,
    apply_attempt_limits,
)
from d2lmini.grading.lms.models import Attempt
from d2lmini.grading.lms.registry import ADAPTERS_BY_NAME
from d2lmini.grading.models.time_zones import parse_zone

ATTEMPT_LIMIT_ERROR = (
    f"is past the limit of {MAX_ATTEMPT_FILES:,} files and {MAX_ATTEMPT_SIZE // MB:,} MB"
    " for one attempt"
)


@dataclass(frozen=True)
class LmsSnapshot:
    """One assignment of an LMS. Its times are in `assignment.zone`, or else in UTC."""

    url: str
    assignment: LmsAssignment
    participants: list[LmsParticipant]
    due_dates: dict[str, datetime | None]  # see `LmsClient.read_due_dates`
    attempts: list[LmsAttempt]  # with the drafts
    download: Download  # the attempts to grade
    participant_keys: list[tuple[str, ...]]  # of each of `download.attempts`
    includes_drafts: bool  # in `download`
    downloaded_count: int  # the files that were not cached

    def get_due_date(self, participant_key: str) -> datetime | None:
        return self.due_dates.get(participant_key, self.assignment.due)


def fetch_snapshot(url: AssignmentUrl, cache_root: Path, include_drafts: bool) -> LmsSnapshot:
    """Return the assignment at `url`. `cache_root` keeps its current files for the next run."""
    cache = _FileCache(cache_root / compute_digest({}, url.url))
    with open_client(url) as client:
        assignment, zone = _resolve_zone(client.read_assignment())
        participants = client.list_participants()
        if not participants:
            raise LmsError(f"{url.url} has no students that the token's user may see.")
        attempts = [
            replace(attempt, time=attempt.time.astimezone(zone))
            for attempt in client.list_attempts(participants)
            if attempt.files or not attempt.is_draft
        ]
        due_dates = client.read_due_dates(participants)
        included = [each for each in attempts if include_drafts or not each.is_draft]
        files = {cache.get_path(f): f for each in included for f in _select_files(each)}
        missing_paths = [path for path in files if not path.exists()]

        def download_file(path: Path) -> None:
            write_atomically(path, client.download_file(files[path]))

        map_in_parallel(download_file, missing_paths, "Downloading")
    for path in set(cache.directory.glob("*")) - files.keys():
        path.unlink()

    submitters = {each.key: each.team or each.submitter for each in participants}
    graded = [
        Attempt(
            submitters[each.participant_keys[0]],
            cache.list_input_files(each),
            each.time,
            title=assignment.title,
            feedback_address=each.feedback_address,
        )
        for each in included
    ]
    identifiers = compute_content_identifiers(graded) | {url.url}
    return LmsSnapshot(
        url.url,
        assignment,
        participants,
        {key: due and due.astimezone(zone) for key, due in due_dates.items()},
        attempts,
        Download(ADAPTERS_BY_NAME[url.lms], assignment.title, identifiers, graded),
        [each.participant_keys for each in included],
        include_drafts,
        len(missing_paths),
    )


@dataclass(frozen=True)
class _FileCache:
    directory: Path

    def get_path(self, file: LmsFile) -> Path:
        return self.directory / compute_digest({}, file.version, file.path)

    def list_input_files(self, attempt: LmsAttempt) -> list[InputFile]:
        """Return the files of `attempt` as its zip would give them. There is at least one."""
        files, selected = [], _select_files(attempt)
        for file in attempt.files:
            is_rejected = file not in selected and file.size <= archive_reader.MAX_FILE_SIZE
            input_file = archive_reader.create_input_file(
                file.path,
                file.size,
                self.get_path(file).read_bytes,
                ATTEMPT_LIMIT_ERROR if is_rejected else "",
            )
            files.append(replace(input_file, upload_index=file.upload_index))
        message = "The submission has no file to grade. Open it in the LMS."
        placeholder = archive_reader.create_rejected_file(PurePosixPath("submission.txt"), message)
        return apply_attempt_limits(archive_reader.expand_files(files)) or [placeholder]


def _select_files(attempt: LmsAttempt) -> set[LmsFile]:
    """Return the files of `attempt` that are within the size limits. Notebooks have priority."""
    selected, total_size = set[LmsFile](), 0
    ordered = sorted(attempt.files, key=lambda file: (".ipynb" not in file.path, file.size))
    for file in ordered[:MAX_ATTEMPT_FILES]:
        if file.size <= min(archive_reader.MAX_FILE_SIZE, MAX_ATTEMPT_SIZE - total_size):
            selected.add(file)
            total_size += file.size
    return selected


def _resolve_zone(assignment: LmsAssignment) -> tuple[LmsAssignment, tzinfo]:
    """Return `assignment` with its due date in its zone, and the zone. An invalid one is UTC."""
    try:
        zone = parse_zone(assignment.zone)
    except InvalidInputError:
        return replace(assignment, zone=""), UTC
    return replace(assignment, due=assignment.due and assignment.due.astimezone(zone)), zone
