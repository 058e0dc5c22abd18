"""The paths and settings of a class directory, which is also a valid nbgrader course."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from d2lmini.common.errors import (
    InvalidInputError,
    UnsupportedFormatError,
    UserError,
    create_corrupt_file_error,
)
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.serialization import StoredRecord, decode, encode
from d2lmini.grading.storage.ownership import FileStore

CLASS_FORMAT = 3  # increment it, and add a migration, when what is stored changes
STAGES = ("attempts", "submitted", "autograded", "feedback")
FORMAT_2_CONFIG = """\
c.Autograde.exporter_class = "d2lmini.grading.plugin.Autograde"
c.CourseDirectory.ignore.extend(["judge-only", "markers-only", ".d2lmini.json", ".above"])
"""
NBGRADER_CONFIG = f"""
# d2lmini: nbgrader's commands and buttons grade with isolation, and hide the hidden tests.
import pathlib

c = get_config()  # noqa: F821
c.CourseDirectory.root = str(pathlib.Path(__file__).resolve().parent)
c.GenerateFeedback.preprocessors = []
c.GenerateFeedback.exporter_class = "d2lmini.grading.plugin.Feedback"
{FORMAT_2_CONFIG}"""


class ClassSettings(StoredRecord):
    """The options and state that persist between runs, outside the gradebook."""

    format: int = msgspec.field(name="format", default=CLASS_FORMAT)
    solutions: str = msgspec.field(name="solutions", default="")
    timeout: float | None = msgspec.field(name="timeout", default=None)
    notebook_timeout: float | None = msgspec.field(name="notebook_timeout", default=None)
    lms_zone: str = msgspec.field(name="lms_zone", default="")
    # by assignment id, the digest of the copy in source/
    installed_versions: dict[str, str] = msgspec.field(name="installed", default_factory=dict)


class ClassDirectory:
    def __init__(self, root: Path) -> None:
        """Locate the files of the class in `root`. Use `open_class`, which also migrates them."""
        self.root = root.resolve()
        self.database_path = self.root / "gradebook.db"
        self.config_path = self.root / "nbgrader_config.py"
        self.source_directory = self.root / "source"
        self.private_directory = self.root / ".d2lmini"
        self.settings_path = self.private_directory / "settings.json"
        self.files = FileStore(self.root, self.private_directory)
        if self.root.is_file():
            raise InvalidInputError(f"--class {root} is a file; expected a directory.")

    @cached_property
    def settings(self) -> ClassSettings:
        try:
            return decode(self.read_raw_settings(), ClassSettings)
        except ValueError:
            raise create_corrupt_file_error(self.settings_path) from None

    @property
    def is_plain_nbgrader_course(self) -> bool:
        """Whether this is an nbgrader course in which d2lmini has not graded yet."""
        nbgrader_paths = (self.database_path, self.config_path)
        return not self.settings_path.exists() and any(path.exists() for path in nbgrader_paths)

    def read_raw_settings(self) -> dict[str, Any]:
        if not self.settings_path.exists():
            return {"format": CLASS_FORMAT}
        try:
            return dict(json.loads(self.settings_path.read_bytes()))
        except (ValueError, TypeError):
            raise create_corrupt_file_error(self.settings_path) from None

    def read_format(self) -> int:
        number = self.read_raw_settings().get("format", 1)
        if not isinstance(number, int):
            raise create_corrupt_file_error(self.settings_path)
        if number > CLASS_FORMAT:
            raise UnsupportedFormatError(
                f"{self.root} was written by a newer d2lmini (format {number}, and this one reads"
                f" up to {CLASS_FORMAT}): upgrade d2lmini."
            )
        return number

    def save_settings(self) -> None:
        write_atomically(self.settings_path, json.dumps(encode(self.settings), indent=1).encode())

    def get_directory(self, stage: str, student_id: str, assignment_id: str) -> Path:
        """Return the directory of a submission in `stage`, which is one of `STAGES`."""
        return self.root / stage / student_id / assignment_id

    def get_notebook_path(
        self, stage: str, student_id: str, assignment_id: str, notebook_id: str
    ) -> Path:
        return self.get_directory(stage, student_id, assignment_id) / f"{notebook_id}.ipynb"

    def get_feedback_path(self, student_id: str, assignment_id: str, notebook_id: str = "") -> Path:
        """Return the feedback page for `notebook_id`, by default the first that exists."""
        if not notebook_id and (paths := self.list_feedback_paths(student_id, assignment_id)):
            return paths[0]
        name = notebook_id or assignment_id or "unreadable"
        return self.get_directory("feedback", student_id, assignment_id) / f"{name}.html"

    def list_feedback_paths(self, student_id: str, assignment_id: str) -> list[Path]:
        """Return a submission's existing feedback pages, one for each notebook."""
        return sorted(self.get_directory("feedback", student_id, assignment_id).glob("*.html"))

    def list_submissions(self) -> list[tuple[str, str]]:
        """Return the (student id, assignment id) of each non-empty directory in submitted/."""
        directories = (path for path in self.root.glob("submitted/[!.]*/[!.]*") if path.is_dir())
        return sorted((path.parent.name, path.name) for path in directories if any(path.iterdir()))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other runs. The operating system releases the lock if this process is killed."""
        self.private_directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.private_directory / "lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another run is using {self.root}: wait for it to finish.") from None
        with lock:
            self.files.recover_directory()
            yield

    def configure_nbgrader(self) -> None:
        if not self.config_path.exists() and not (self.root / ".gitignore").exists():
            write_atomically(self.root / ".gitignore", b"# Grades and students' work.\n*\n")
        text = self.config_path.read_bytes() if self.config_path.exists() else b""
        if b"d2lmini.grading.plugin" not in text:
            write_atomically(self.config_path, (text + NBGRADER_CONFIG.encode()).lstrip())

    def replace_directory(self, directory: Path, files: Mapping[str, bytes]) -> None:
        """Make `directory` hold exactly `files`. A killed run never leaves it half written."""
        self.files.replace_directory(directory, files)
