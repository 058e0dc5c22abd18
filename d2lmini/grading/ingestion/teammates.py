"""Look up which students submitted an assignment as one team."""

from functools import lru_cache
from pathlib import Path

from d2lmini.grading.ingestion import identity_mappings
from d2lmini.grading.storage.class_directory import ClassDirectory


def read_teams(class_directory: ClassDirectory, assignment_id: str) -> dict[str, str]:
    """Return a key of the team, by student id, for each member of a team in `assignment_id`."""
    path = class_directory.root / identity_mappings.STUDENTS_FILENAME
    return _read_teams(path, assignment_id, path.stat().st_mtime_ns) if path.exists() else {}


@lru_cache(maxsize=8)
def _read_teams(path: Path, assignment_id: str, modification_time: int) -> dict[str, str]:
    mappings = identity_mappings.load_students_file(path).mappings
    # A mapping with no assignment id applies to all, unless the assignment has its own.
    return {
        mapping.student_id: repr(identity_mappings.get_identity_key(mapping.team))
        for mapping in sorted(mappings, key=lambda mapping: mapping.assignment_id)
        if mapping.team and mapping.assignment_id in ("", assignment_id)
    }
