"""Record what `export`, `handback` and `publish` wrote, so that later runs replace only that."""

import json
from collections.abc import Mapping
from pathlib import Path

import msgspec

from d2lmini.common.errors import create_corrupt_file_error
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.hashing import compute_file_digest
from d2lmini.common.serialization import StoredRecord, decode, encode
from d2lmini.grading.models.grades import SubmissionGrade

HISTORY_PATH = Path(".d2lmini", "exports.json")


class HistoryEntry(StoredRecord):
    """Everything exported so far for one student and assignment."""

    scores: list[str] = msgspec.field(name="scores", default_factory=list)
    # Scores in the gradebook files, which the LMS still has if an export is never imported.
    replaced_scores: list[str] = msgspec.field(name="replaced_scores", default_factory=list)
    comment_lines: list[str] = msgspec.field(name="comment_lines", default_factory=list)
    # the filename and the size of each feedback page
    files: list[tuple[str, int]] = msgspec.field(name="files", default_factory=list)
    # The rest is set by `publish`. This is the assignment's URL and the `LmsGrade.key`.
    lms_key: str = msgspec.field(name="lms_key", default="")
    digest: str = msgspec.field(name="digest", default="")  # of the last update that was begun
    is_confirmed: bool = msgspec.field(name="confirmed", default=False)  # it was read back
    hidden_revision: str = msgspec.field(name="hidden_revision", default="")  # see `LmsGrade`


class ExportHistory(StoredRecord):
    # By the name of --output, then by file name: directories can be moved.
    file_digests: dict[str, dict[str, list[str]]] = msgspec.field(
        name="file_digests", default_factory=dict
    )
    gradebook_digests: list[str] = msgspec.field(name="gradebook_digests", default_factory=list)
    # by "<student_id>/<assignment_id>"
    entries: dict[str, HistoryEntry] = msgspec.field(name="entries", default_factory=dict)

    @classmethod
    def load(cls, class_directory: Path) -> "ExportHistory":
        path = class_directory / HISTORY_PATH
        if not path.exists():
            return cls()
        try:
            return decode(json.loads(path.read_bytes()), cls)
        except ValueError as error:
            raise create_corrupt_file_error(path) from error

    def save(self, class_directory: Path) -> None:
        write_atomically(class_directory / HISTORY_PATH, json.dumps(encode(self)).encode())

    def get_entry(self, grade: SubmissionGrade) -> HistoryEntry:
        return self.entries.setdefault(f"{grade.student_id}/{grade.assignment_id}", HistoryEntry())

    def link_entry(self, grade: SubmissionGrade, lms_key: str) -> HistoryEntry:
        """Return the entry of `grade`, merged with any that had `lms_key` under another student id.

        A student's id changes when an anonymous assignment's names are revealed.
        """
        entry = self.get_entry(grade)
        if entry.lms_key != lms_key:
            entry.digest = entry.hidden_revision = ""
            for other in self.entries.values():
                if other.lms_key == lms_key:
                    entry.scores = sorted({*entry.scores, *other.scores})
                    entry.comment_lines = sorted({*entry.comment_lines, *other.comment_lines})
                    entry.files = sorted({*entry.files, *other.files})
                    entry.hidden_revision, other.lms_key = other.hidden_revision, ""
            entry.lms_key = lms_key
        return entry

    def add_files(self, output: Path, files: Mapping[Path, bytes]) -> None:
        digests = self.file_digests.setdefault(output.name, {})
        for path, content in files.items():
            digests[path.name] = sorted({*digests.get(path.name, []), compute_file_digest(content)})

    def find_exported_files(self, output: Path) -> list[Path]:
        """Return the unmodified files that earlier exports to `output` wrote."""
        digests = self.file_digests.get(output.name, {})
        paths = filter(Path.is_file, map(output.with_name, digests))
        return [
            path for path in paths if compute_file_digest(path.read_bytes()) in digests[path.name]
        ]

    def is_replaceable(self, path: Path, new_content: bytes) -> bool:
        """Return whether the existing `path` is empty, equals `new_content` or is an export."""
        if not path.is_file():
            return False
        content = path.read_bytes()
        digest = compute_file_digest(content)
        return content in (b"", new_content) or any(
            digest in digests.get(path.name, []) for digests in self.file_digests.values()
        )
