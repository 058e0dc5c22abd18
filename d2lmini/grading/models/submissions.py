"""What a student submitted: the notebooks of each attempt, and the status that the LMS reports."""

from collections.abc import Mapping
from datetime import tzinfo
from pathlib import PurePosixPath
from typing import Literal, Self

import msgspec

from d2lmini.common.hashing import compute_digest
from d2lmini.common.serialization import FrozenRecord
from d2lmini.grading.models.issues import Issue
from d2lmini.grading.models.time_zones import is_same_time, parse_stored_time

# No notebook needs these files in order to run.
DOCUMENT_SUFFIXES = (".pdf", ".html", ".htm", ".doc", ".docx", ".odt", ".pptx")

# "" if the sheet has no status, and "unknown" if it has one that is not recognised.
type SubmissionState = Literal["", "submitted", "draft", "reopened", "absent", "unknown"]


class AttemptNotebook(FrozenRecord, frozen=True):
    """A notebook in an attempt, or the ungradable file that was submitted instead."""

    path: str = msgspec.field(name="path")  # relative to the attempt's directory
    content_digest: str = msgspec.field(name="content")  # see `compute_content_digest`
    directory_name: str = msgspec.field(name="folder", default="")  # in attempts/STUDENT/LESSON
    notebook_id: str = msgspec.field(name="notebook", default="")  # "" if unknown
    source_digest: str = msgspec.field(name="cells", default="")  # ignores the cells' outputs
    answer_count: int = msgspec.field(name="answered", default=0)
    error_message: str = msgspec.field(name="problem", default="")  # why it cannot be graded
    # It accompanied another assignment's notebook, so it does not supersede an earlier attempt.
    is_incidental: bool = msgspec.field(name="aside", default=False)
    # The files that are copied to submitted/ with it.
    supporting_paths: list[str] = msgspec.field(name="companions", default_factory=list)
    notes: list[Issue] = msgspec.field(name="notes", default_factory=list)
    review_issues: list[Issue] = msgspec.field(name="doubts", default_factory=list)
    time: str = msgspec.field(name="time", default="")  # ISO; "" if unknown
    sequence: int | None = msgspec.field(name="sequence", default=None)  # the LMS's upload index
    is_late: bool | None = msgspec.field(name="late", default=None)  # None if the LMS has no marker
    is_from_lms: bool = msgspec.field(name="from_lms", default=False)
    # Its download may belong to another assignment.
    is_assignment_uncertain: bool = msgspec.field(name="unsure", default=False)
    # Increases with each run that imports a new upload for this submission.
    import_number: int = msgspec.field(name="arrival", default=0)

    @property
    def filename(self) -> str:
        return PurePosixPath(self.path).name

    def get_timestamp(self, lms_zone: tzinfo | None) -> float:
        """Return `time` in seconds since the epoch, or 0 if it is unknown."""
        return parse_stored_time(self.time, lms_zone).timestamp() if self.time else 0

    def is_same_upload(self, other: Self) -> bool:
        """Return whether `other` is this upload. Either record may lack the time."""
        if self.content_digest != other.content_digest or self.sequence != other.sequence:
            return False
        return not (self.time and other.time) or is_same_time(self.time, other.time)


class SubmissionStatus(FrozenRecord, frozen=True):
    """What an LMS reports of one submission. Times are ISO. A naive one is in the LMS's zone."""

    state: SubmissionState = msgspec.field(name="state", default="")
    label: str = msgspec.field(name="label", default="")  # the state as written
    time: str = msgspec.field(name="time", default="")  # of the student's last change
    due: str = msgspec.field(name="due", default="")  # for this student
    # `due` is an extension or an override.
    is_individual_due: bool = msgspec.field(name="is_individual_due", default=False)
    due_error: str = msgspec.field(name="due_problem", default="")  # why `due` is unknown
    has_no_due: bool = msgspec.field(name="no_due", default=False)  # so it is never late
    # It is current, whereas a sheet may be outdated.
    is_from_api: bool = msgspec.field(name="from_api", default=False)


def is_document(path: str | PurePosixPath) -> bool:
    return PurePosixPath(path).suffix.lower() in DOCUMENT_SUFFIXES


def compute_content_digest(file_digest: str, supporting_digests: Mapping[str, str]) -> str:
    """Return the digest of an upload: its notebook, and the files that the notebook may read."""
    dependencies = [
        (path, digest)
        for path, digest in supporting_digests.items()
        if not is_document(path) and ".ipynb" not in path.lower()
    ]
    return compute_digest({}, file_digest, sorted(dependencies))
