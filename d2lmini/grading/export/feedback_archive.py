"""Build the zip of one assignment's feedback that its LMS accepts.

Each page is addressed with the submitter's key from that assignment's own download, so a wrong
identity mapping in another assignment cannot send it to the wrong student.
"""

import zipfile
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from d2lmini.common.filesystem import write_atomically
from d2lmini.common.hashing import compute_digest
from d2lmini.common.zip_writer import create_zip
from d2lmini.grading.export.content import format_page_filename, load_feedback_pages
from d2lmini.grading.export.history import ExportHistory, HistoryEntry
from d2lmini.grading.export.withholding import (
    MESSAGE_TEMPLATES,
    WithholdingReason,
    find_withholding_reason,
)
from d2lmini.grading.ingestion.identity_mappings import IdentityMapping
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver
from d2lmini.grading.lms.base import LmsAdapter
from d2lmini.grading.lms.models import Submitter
from d2lmini.grading.lms.registry import DIRECTORY_ADAPTER
from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.storage.class_directory import ClassDirectory

ZIP_COMMENT_PREFIX = b"Feedback from d2lmini"  # followed by a digest of the members
PAGE_SUFFIX = "_feedback.html"


@dataclass(frozen=True)
class FeedbackRecipient:
    """A student, or a team whose members all get the same file from the LMS."""

    submitter: Submitter
    address: str | None = ""  # None if the release that graded the submission stored none
    team_name: str = ""


class FeedbackArchive:
    """The feedback pages for `grades`, which must all belong to one assignment."""

    def __init__(
        self, class_directory: ClassDirectory, grades: list[SubmissionGrade], allow_partial: bool
    ) -> None:
        self.class_directory, self.allow_partial = class_directory, allow_partial
        self.files: dict[str, bytes] = {}
        self.history = ExportHistory.load(class_directory.root)
        self.included_student_count = 0
        self.withheld_messages: list[str] = []  # one for each other student
        grades = [grade for grade in grades if grade.status != "missing"]
        self.lms, self.mappings = _select_mappings(IdentityResolver(class_directory.root), grades)
        grades_by_recipient = defaultdict(list)
        for grade in grades:
            if recipient := self._find_recipient(grade.student_id):
                grades_by_recipient[recipient].append(grade)
            else:
                self._withhold_feedback(grade, WithholdingReason.NOT_IN_DOWNLOAD)
        for recipient, members in grades_by_recipient.items():
            if reason := self._add_pages(recipient, members):
                for grade in members:
                    self._withhold_feedback(grade, reason, recipient.team_name)

    def write(self, output_path: Path) -> None:
        pages = {path: self.lms.feedback_prefix + page for path, page in self.files.items()}
        checksums = {path: zlib.crc32(page) for path, page in pages.items()}
        self.history.save(self.class_directory.root)
        write_atomically(output_path, create_zip(pages, comment=_build_zip_comment(checksums)))

    def _find_recipient(self, student_id: str) -> FeedbackRecipient | None:
        if not self.lms.accepts_feedback_zip:
            return FeedbackRecipient(Submitter(self.lms.name, student_id))
        mapping = self.mappings.get(student_id)
        if mapping is None:
            return None
        team_name = (mapping.team.name or mapping.team.key) if mapping.team else ""
        return FeedbackRecipient(mapping.team or mapping.submitter, mapping.address, team_name)

    def _add_pages(
        self, recipient: FeedbackRecipient, grades: list[SubmissionGrade]
    ) -> WithholdingReason | None:
        """Add the pages for `recipient`, whose members have `grades`, or return why not."""
        if any(find_withholding_reason(grade, self.allow_partial) for grade in grades):
            return WithholdingReason.TEAM_NOT_FINAL
        pages, *other_members = (
            load_feedback_pages(self.class_directory, grade, recipient.team_name)
            for grade in grades
        )
        if any(other_pages != pages for other_pages in other_members):
            return WithholdingReason.TEAM_PAGES_DIFFER
        entries, address = list(map(self.history.get_entry, grades)), recipient.address or ""
        files = {
            name: page for key, page in pages.items() for name in _list_filenames(key, entries)
        }
        for filename, page in files.items():
            if path := self.lms.build_feedback_path(recipient.submitter, address, filename):
                self.files[path] = page
                size = len(self.lms.feedback_prefix + page)
                for entry in entries:
                    entry.files = sorted({*entry.files, (filename, size)})
            elif recipient.address is None:
                return WithholdingReason.ADDRESS_NOT_STORED
            else:
                return WithholdingReason.NO_ADDRESS
        self.included_student_count += len(grades)
        return None

    def _withhold_feedback(
        self, grade: SubmissionGrade, reason: WithholdingReason, team_name: str = ""
    ) -> None:
        """Record `reason`, unless `grade` itself has a reason, which takes precedence."""
        reason = find_withholding_reason(grade, self.allow_partial) or reason
        page = self.class_directory.get_feedback_path(grade.student_id, grade.assignment_id)
        message = MESSAGE_TEMPLATES[reason].format(team=team_name, page=page)
        self.withheld_messages.append(f"  Held back: {grade.student_label} {message}.")


def is_feedback_archive(archive: zipfile.ZipFile) -> bool:
    """Return whether `handback` wrote `archive`, and no member was added or edited since."""
    checksums = {member.filename: member.CRC for member in archive.infolist()}
    if archive.comment == ZIP_COMMENT_PREFIX:  # 0.2.0 wrote no digest
        return all(name.endswith(PAGE_SUFFIX) for name in checksums)
    return archive.comment == _build_zip_comment(checksums)


def _list_filenames(notebook_id: str, entries: list[HistoryEntry]) -> list[str]:
    """Return the filenames under which `publish` last sent the page to `entries`, or the default.

    An uploaded zip replaces only files of the same name, so any other would leave an outdated page.
    """
    published = {format_page_filename(notebook_id, entry.digest) for entry in entries}
    published &= {filename for entry in entries for filename, _ in entry.files}
    return sorted(published) or [notebook_id + PAGE_SUFFIX]


def _build_zip_comment(checksums: dict[str, int]) -> bytes:
    return ZIP_COMMENT_PREFIX + b" " + compute_digest({}, sorted(checksums.items())).encode()


def _select_mappings(
    resolver: IdentityResolver, grades: list[SubmissionGrade]
) -> tuple[LmsAdapter, dict[str, IdentityMapping]]:
    """Return the LMS that most of `grades` came from, and its mappings by student id."""
    keys = {(grade.student_id, grade.assignment_id) for grade in grades}
    mappings = [each for each in resolver.mappings if (each.student_id, each.assignment_id) in keys]
    counts = Counter(mapping.lms for mapping in mappings if mapping.lms.is_single_assignment)
    lms = max(counts, key=counts.__getitem__, default=DIRECTORY_ADAPTER)
    return lms, {mapping.student_id: mapping for mapping in mappings if mapping.lms is lms}
