"""The interface to an LMS's web API. `connection.open_client` returns an implementation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime

from d2lmini.grading.lms.api.grades import GradeWriter
from d2lmini.grading.lms.api.records import (
    AssignmentUrl,
    LmsAssignment,
    LmsAttempt,
    LmsFile,
    LmsParticipant,
)
from d2lmini.grading.lms.api.session import LmsSession


class LmsClient(ABC):
    """One assignment in an LMS. Methods may raise `LmsError`, and run in several threads."""

    def __init__(self, assignment_url: AssignmentUrl, session: LmsSession) -> None:
        self.assignment_url, self.session = assignment_url, session

    @abstractmethod
    def read_assignment(self) -> LmsAssignment:
        """Return the settings of the assignment."""

    @abstractmethod
    def list_participants(self) -> list[LmsParticipant]:
        """Return the students who are enrolled now, without teachers."""

    @abstractmethod
    def list_attempts(self, participants: Sequence[LmsParticipant]) -> list[LmsAttempt]:
        """Return the attempts and drafts of `participants`. A team's is listed once."""

    @abstractmethod
    def read_due_dates(self, participants: Sequence[LmsParticipant]) -> dict[str, datetime | None]:
        """Return by key the due date of each participant who has an extension or an override.

        None means that an override removes the due date.
        """

    @abstractmethod
    def download_file(self, file: LmsFile) -> bytes:
        """Return the content of `file`, of at most `file.size` bytes."""

    @abstractmethod
    def create_grade_writer(self) -> GradeWriter:
        """Return the writer with which `publish` sends grades."""
