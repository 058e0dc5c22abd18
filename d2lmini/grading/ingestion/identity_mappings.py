"""Which student each submitter is, and `students.json`, which stores that and the roster."""

import json
import re
from datetime import datetime
from pathlib import Path

import msgspec

from d2lmini.common.errors import create_corrupt_file_error
from d2lmini.common.filesystem import generate_numbered_names, write_atomically
from d2lmini.common.serialization import StoredRecord, decode, encode
from d2lmini.common.text import normalize_text
from d2lmini.grading.lms.base import LmsAdapter
from d2lmini.grading.lms.models import RosterRow, Submitter
from d2lmini.grading.lms.name_matching import normalize_name
from d2lmini.grading.lms.registry import ADAPTERS_BY_NAME
from d2lmini.grading.lms.rosters import ID_HEADING_PATTERNS, Roster

STUDENTS_FILENAME = "students.json"
UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\[\]]|^[.\s]|[.\s]$')
WINDOWS_RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)


class IdentityMapping(StoredRecord, eq=False):
    """The student id of one person in the downloads of one assignment."""

    # For a member of `team`, as the LMS would name that member alone.
    submitter: Submitter = msgspec.field(name="sender")
    assignment_id: str = msgspec.field(name="lesson")  # "" for a directory of students
    student_id: str = msgspec.field(name="student", default="")
    issue_code: str = msgspec.field(name="doubt", default="")  # set for a possible namesake
    team: Submitter | None = msgspec.field(name="team", default=None)
    # `Attempt.feedback_address`. None if it is unknown until the download is imported again.
    address: str | None = msgspec.field(name="address", default="")

    @property
    def lms(self) -> LmsAdapter:
        return ADAPTERS_BY_NAME[self.submitter.lms]

    @property
    def identity_key(self) -> tuple[str, str, str]:
        return get_identity_key(self.submitter)


class LmsLink(StoredRecord):
    """The assignment in an LMS that `grade URL` last read for one of the class's assignments."""

    url: str = msgspec.field(name="url")
    # `LmsParticipant.key` by student id, also of those who submitted nothing
    participant_keys: dict[str, str] = msgspec.field(name="participants", default_factory=dict)
    # of the attempts that were imported: see `compute_attempt_versions`
    attempt_versions: dict[str, str] = msgspec.field(name="attempts", default_factory=dict)
    # What the LMS last gave, to distinguish it from what the instructor gave.
    due: datetime | None = msgspec.field(name="due", default=None)
    excused_ids: list[str] = msgspec.field(name="excused", default_factory=list)
    # by `LmsParticipant.key`, with any extension or override
    due_dates: dict[str, datetime | None] = msgspec.field(name="due_dates", default_factory=dict)
    applies_late_penalty: bool = msgspec.field(name="late_penalty", default=False)  # the LMS does


class StudentsFile(StoredRecord):
    """The content of `students.json`."""

    mappings: list[IdentityMapping] = msgspec.field(name="matches", default_factory=list)
    roster_rows: list[RosterRow] = msgspec.field(name="roster", default_factory=list)
    shared_names: list[str] = msgspec.field(name="shared_names", default_factory=list)
    assignments_by_title: dict[str, str] = msgspec.field(name="titles", default_factory=dict)
    # by assignment id
    lms_links: dict[str, LmsLink] = msgspec.field(name="lms_links", default_factory=dict)


def get_identity_key(submitter: Submitter) -> tuple[str, str, str]:
    """Return what identifies `submitter`. A key that varies by assignment needs the name too."""
    is_stable = ADAPTERS_BY_NAME[submitter.lms].key_is_stable
    return submitter.lms, submitter.key, "" if is_stable else normalize_name(submitter.name)


def find_row_by_key(
    submitter: Submitter, roster: Roster, roster_lms: LmsAdapter | None = None
) -> RosterRow | None:
    """Return the row with the key of `submitter`. `roster_lms` exported `roster`, if known."""
    lms = ADAPTERS_BY_NAME[submitter.lms]
    if not lms.key_is_roster_id:
        return roster.find_by_participant_number(submitter.key, submitter.name)
    if roster_lms and roster_lms is not lms:
        return roster.find_by_id(submitter.key, [roster_lms.key_id_type, *ID_HEADING_PATTERNS])
    if lms.key_id_type in roster.id_types:  # a user id may equal another student's registrar id
        return roster.find_by_id(submitter.key, [lms.key_id_type, "download"])
    return roster.find_by_id(submitter.key)


def find_joined_by_name(mappings: list[IdentityMapping], roster: Roster) -> set[IdentityMapping]:
    """Return the `mappings` that share no id with the first mapping of their student."""
    first_mappings: dict[str, IdentityMapping] = {}
    joined = set()
    for mapping in mappings:
        first = first_mappings.setdefault(mapping.student_id, mapping)
        if mapping.lms.key_is_roster_id or mapping.identity_key == first.identity_key:
            continue
        row = find_row_by_key(mapping.submitter, roster)
        if not (row and row.ids and row is find_row_by_key(first.submitter, roster)):
            joined.add(mapping)
    return joined


def allocate_student_id(preferred_id: str, used_ids: set[str]) -> str:
    """Return a safe path component like `preferred_id`, and add it, normalized, to `used_ids`."""
    truncated = preferred_id.encode(errors="replace")[:120].decode(errors="ignore")
    stem = UNSAFE_CHARACTERS.sub("_", truncated) or "_"
    names = generate_numbered_names(f"_{stem}" if WINDOWS_RESERVED_NAME.fullmatch(stem) else stem)
    student_id = next(name for name in names if normalize_text(name) not in used_ids)
    used_ids.add(normalize_text(student_id))
    return student_id


def load_students_file(path: Path) -> StudentsFile:
    """Return the content of `path`, which is empty if the file does not exist."""
    try:
        content = decode(json.loads(path.read_bytes()) if path.exists() else {}, StudentsFile)
    except (OSError, ValueError) as error:
        raise create_corrupt_file_error(path) from error
    if any(mapping.submitter.lms not in ADAPTERS_BY_NAME for mapping in content.mappings):
        raise create_corrupt_file_error(path)
    return content


def read_lms_links(class_root: Path) -> dict[str, LmsLink]:
    """Return the links of the class at `class_root`, by assignment id."""
    return load_students_file(class_root / STUDENTS_FILENAME).lms_links


def save_students_file(path: Path, content: StudentsFile) -> None:
    text = json.dumps(encode(content), indent=1, ensure_ascii=False)
    write_atomically(path, text.encode(errors="backslashreplace"))
