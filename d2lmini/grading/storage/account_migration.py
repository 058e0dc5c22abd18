"""Convert the entries that format 1 wrote to `students.json`, which format 2 also allowed.

Format 1 had one entry for each submitter, not one for each assignment, and no upload address.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from d2lmini.common.errors import create_corrupt_file_error
from d2lmini.common.filesystem import write_atomically
from d2lmini.grading.lms.registry import ADAPTERS_BY_NAME
from d2lmini.grading.storage.tables import SubmissionKey


def migrate_students_file(path: Path, sequence_numbers: Mapping[SubmissionKey, int]) -> None:
    """Rewrite `path` if it has an entry of format 1. A second call changes nothing.

    `sequence_numbers` has each submission's highest LMS file number, or 0 if it has none.
    """
    if not path.exists():
        return
    try:
        stored = json.loads(path.read_bytes())
        converted = convert_accounts(stored, sequence_numbers)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise create_corrupt_file_error(path) from None
    if converted != stored:
        text = json.dumps(converted, indent=1, ensure_ascii=False)
        write_atomically(path, text.encode(errors="backslashreplace"))


def convert_accounts(
    stored: dict[str, Any], sequence_numbers: Mapping[SubmissionKey, int]
) -> dict[str, Any]:
    """Return `stored` with a match for each submission that an entry of format 1 stood for."""
    matches = [*map(_convert_account, stored.get("accounts", [])), *stored.get("matches", [])]
    matched = {(match["student"], match["lesson"]) for match in matches}
    # If the LMS uses one key in all assignments, the entry also stood for the student's others.
    matches += [
        match | {"lesson": assignment_id}
        for match in matches
        if match["address"] is None and ADAPTERS_BY_NAME[match["sender"]["lms"]].key_is_stable
        for student_id, assignment_id in sequence_numbers
        if student_id == match["student"]
        and assignment_id
        and (student_id, assignment_id) not in matched
    ]
    for index, match in enumerate(matches):
        number = sequence_numbers.get((match["student"], match["lesson"]))
        if match["address"] is None and number:  # Canvas's address is the file's number
            matches[index] = match | {"address": str(number)}
    return {key: value for key, value in stored.items() if key != "accounts"} | {"matches": matches}


def _convert_account(account: dict[str, str]) -> dict[str, Any]:
    sender = {"lms": account["source"], "key": account["key"], "name": account["name"]}
    unchanged = {key: account[key] for key in ("lesson", "student", "doubt")}
    return {"sender": sender, **unchanged, "team": None, "address": None}
