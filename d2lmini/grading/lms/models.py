"""The records into which every adapter reads its LMS's files."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from d2lmini.common.serialization import FrozenRecord, StoredRecord
from d2lmini.grading.lms.archive_reader import InputFile


class Submitter(FrozenRecord, frozen=True):
    """A student or a team, as a download identifies them."""

    lms: str = msgspec.field(name="lms")
    # a directory name, a user id, a username, or a participant's or group's number
    key: str = msgspec.field(name="key")
    name: str = msgspec.field(name="name", default="")


@dataclass(frozen=True)
class Attempt:
    """The files that one submitter uploaded at one time."""

    submitter: Submitter
    files: list[InputFile]
    timestamp: datetime | None = None  # naive if it is in the LMS's time zone
    is_late: bool = False  # according to the LMS
    title: str = ""  # of the assignment, or of the directory that contained the files
    feedback_address: str = ""  # what a feedback upload requires in addition to the submitter


class RosterRow(StoredRecord, eq=False):
    """One student, as rosters and gradebook files list them."""

    name: str = msgspec.field(name="name")
    # by id type: the keys of `rosters.ID_HEADING_PATTERNS`
    ids: dict[str, str] = msgspec.field(name="ids", default_factory=dict)
    # each is valid for one assignment
    participant_numbers: list[str] = msgspec.field(name="participants", default_factory=list)
    alias: str = msgspec.field(name="alias", default="")  # the name in an anonymous download
    teams: list[str] = msgspec.field(name="teams", default_factory=list)
    is_enrolled: bool = msgspec.field(name="enrolled", default=True)  # on the latest roster
    student_id: str = msgspec.field(name="student", default="")  # "" until one is assigned


@dataclass(frozen=True)
class ScoreColumn:
    """A column of a gradebook file that accepts points."""

    index: int
    heading: str
    title: str  # of the assignment
    maximum: str = ""  # as written; "" if the file has none
    maximum_column: int | None = None  # the index of a column with each row's maximum
    comment_column: int | None = None  # the index of a column that accepts HTML
    # The index and value of each other column that the import requires. None copies the input.
    required_columns: tuple[tuple[int, str | None], ...] = ()
