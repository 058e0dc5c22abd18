"""The options of nbgrader and course.toml that apply to one assignment, and their stored form."""

import json
from pathlib import Path
from typing import Any

import msgspec

from d2lmini.common.errors import create_corrupt_file_error
from d2lmini.common.serialization import FrozenRecord, decode, encode
from d2lmini.course.manifest import LessonOptions, Manifest

# Stored with a class's copy of an assignment, which then needs no nbgrader_config.py.
SETTINGS_FILENAME = ".d2lmini.json"


class AssignmentSettings(FrozenRecord, frozen=True):
    """The defaults are those of a course with no configuration."""

    # The non-default options of nbgrader's preprocessors, by class name.
    preprocessor_options: dict[str, dict[str, Any]] = msgspec.field(
        name="steps", default_factory=dict
    )
    include: list[str] = msgspec.field(name="include", default_factory=list)  # empty: everything
    # `Autograde.exclude_overwriting`
    student_files: list[str] = msgspec.field(name="student_files", default_factory=list)
    # An `int` must stay one: the JSON text is part of the lesson's version digest.
    cell_timeout: int | float | None = msgspec.field(name="cell_seconds", default=None)
    # "zero", or the name of the course's own late plugin
    late_rule: str = msgspec.field(name="late_rule", default="")
    # Only its requirements and Python, which can change a score
    environment: LessonOptions = msgspec.field(name="environment", default=LessonOptions())
    seed: str = msgspec.field(name="seed", default="")  # of the variants
    is_exam: bool = msgspec.field(name="exam", default=False)

    # These are applied when the source is read, so they are not stored.
    # (custom, default) pairs
    delimiters: list[tuple[str, str]] = msgspec.field(name="delimiters", default_factory=list)
    header: str = msgspec.field(name="header", default="")
    footer: str = msgspec.field(name="footer", default="")
    ignore: list[str] = msgspec.field(name="ignore", default_factory=list)

    def with_environment(
        self, requirements: tuple[str, ...] | None, python: str
    ) -> "AssignmentSettings":
        environment = LessonOptions(requirements=requirements, python=python)
        return msgspec.structs.replace(self, environment=environment)

    def apply_manifest(self, manifest: Manifest, assignment_id: str) -> "AssignmentSettings":
        """Return a copy with the options that `manifest` has for `assignment_id`."""
        options = manifest.get_lesson(assignment_id)
        settings = self.with_environment(options.requirements, options.python)
        return msgspec.structs.replace(settings, seed=str(manifest.seed), is_exam=options.is_exam)

    def to_json(self) -> bytes:
        """Return the content of `SETTINGS_FILENAME`: the non-empty settings that a copy needs."""
        applied = ("delimiters", "header", "footer", "ignore")
        stored = {key: value for key, value in encode(self).items() if value and key not in applied}
        return json.dumps(stored, indent=1, sort_keys=True).encode()


def read_stored_settings(directory: Path) -> AssignmentSettings | None:
    path = directory / SETTINGS_FILENAME
    try:
        return decode(json.loads(path.read_bytes()), AssignmentSettings) if path.exists() else None
    except (ValueError, TypeError):
        raise create_corrupt_file_error(path) from None
