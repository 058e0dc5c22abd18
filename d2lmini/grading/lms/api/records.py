"""The records that every LMS client returns and accepts. Every time has a time zone."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from d2lmini.common.hashing import compute_digest
from d2lmini.grading.lms.models import Submitter


@dataclass(frozen=True)
class AssignmentUrl:
    """The URL of an assignment's page, without the parameters that do not identify it."""

    lms: str  # `LmsAdapter.name`
    url: str
    site_url: str  # the root of the LMS, with no trailing slash
    assignment_key: str  # the id in the URL
    course_key: str = ""  # if the URL has one


@dataclass(frozen=True)
class LmsAssignment:
    title: str
    max_points: float | None  # None if it is not graded in points
    due: datetime | None = None  # without overrides
    is_anonymous: bool = False  # the LMS hides the students' names from markers
    is_team_assignment: bool = False
    applies_late_penalty: bool = False  # the LMS deducts its own from a score that we write
    accepts_comments: bool = True
    accepts_feedback_files: bool = True
    release_steps: tuple[str, ...] = ()  # without which students cannot see their grades
    zone: str = ""  # the IANA name of the zone in which the teacher sees times, if it is known


@dataclass(frozen=True)
class LmsParticipant:
    """An enrolled student. In an anonymous assignment, only `user_id` reveals who."""

    # The key and the name that the LMS's zip would have, so that both give the same student.
    submitter: Submitter
    user_id: str  # for requests. It is never stored or shown for an anonymous assignment.
    ids: dict[str, str] = field(default_factory=dict)  # as `RosterRow.ids`; empty if anonymous
    team: Submitter | None = None  # as the zip would name it
    is_excused: bool = False
    stable_key: str = ""  # set where `submitter.key` may change between two runs

    @property
    def key(self) -> str:
        return self.stable_key or self.submitter.key


@dataclass(frozen=True)
class LmsFile:
    path: str  # as its uploader named it: untrusted
    size: int  # in bytes
    url: str = field(repr=False)  # may contain a secret
    version: str = ""  # is unique in the assignment, and changes whenever the content does
    upload_index: int | None = None  # as `InputFile.upload_index`


@dataclass(frozen=True)
class LmsAttempt:
    """The files that a student or a team uploaded at one time."""

    participant_keys: tuple[str, ...]  # one student, or every member of a team
    time: datetime
    files: tuple[LmsFile, ...]
    is_draft: bool = False
    feedback_address: str = ""  # as `Attempt.feedback_address`


def compute_attempt_versions(attempts: Iterable[LmsAttempt]) -> dict[str, str]:
    """Return by participant key a digest of the latest of `attempts` that is not a draft."""
    return {
        key: compute_digest({}, each.time.timestamp(), sorted(f.version for f in each.files))
        for each in sorted(attempts, key=lambda each: each.time)
        if not each.is_draft
        for key in each.participant_keys
    }
