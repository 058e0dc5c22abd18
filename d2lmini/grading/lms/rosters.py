"""Identify a roster's columns by their headings, and index its rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

from d2lmini.common.text import normalize_text, strip_non_alphanumeric
from d2lmini.grading.lms.models import RosterRow
from d2lmini.grading.lms.name_matching import compute_fuzzy_name_key, normalize_name
from d2lmini.grading.lms.spreadsheets import Sheet, find_column

# Patterns for `find_column`, by id type. A student's id is of the first type that their row has.
ID_HEADING_PATTERNS = {
    "id": "id|(canvas)?userid|studentid|studentnumber|studentno",
    "orgdefinedid": "orgdefinedid",
    "username": "username|user|login|loginid|sisloginid|netid",
    "idnumber": "idnumber|sisuserid|matrikelnummer",
    "email": "e?mail(address|adresse)?",
    "download": "downloadid",  # no LMS's heading: the submitter's key in a download
}
LMS_USER_ID_TYPE = "lms user"  # from an LMS's API. No sheet has it, and it is never a student id.
NAME_HEADING_PATTERNS = {
    "name": "(full|student)?name|student",
    "first": "firstname|givenname|forename|first",
    "last": "lastname|surname|familyname|last",
}
HEADING_PATTERNS = ID_HEADING_PATTERNS | NAME_HEADING_PATTERNS | {"team": "(team|group)(name)?"}


def format_lms_user_id(user_id: str) -> str:
    """Return the id of type `LMS_USER_ID_TYPE`, which cannot equal a participant number."""
    return f"user{user_id}"


def find_roster_columns(headings: list[str]) -> dict[str, int]:
    """Return the column index of each field of `HEADING_PATTERNS` that is in `headings`."""
    columns = {}
    for field, pattern in HEADING_PATTERNS.items():
        if (index := find_column(headings, pattern)) is not None:
            columns[field] = index
    # If there is also a username, "Student ID" is the registrar's number, which may be empty.
    has_both = "username" in columns and "id" in columns
    if has_both and strip_non_alphanumeric(headings[columns["id"]]) == "studentid":
        columns["idnumber"] = columns.pop("id")
    return columns


def read_roster_row(sheet: Sheet, row_index: int, columns: dict[str, int]) -> RosterRow:
    cells = {field: sheet.get_cell(row_index, index) for field, index in columns.items()}
    name = f"{cells.get('first', '')} {cells.get('last', '')}".strip()
    if not ("first" in cells and "last" in cells):
        name = cells.get("name", name)
    ids = {}
    for id_type in ID_HEADING_PATTERNS:
        # An export may prefix an id with #, and a spreadsheet's user with '.
        if value := cells.get(id_type, "").lstrip("#'"):
            value = re.sub(r"^(\d+)[.,]0$", r"\1", value)  # pandas writes 101 as 101.0
            ids[id_type] = unicodedata.normalize("NFC", value)
    return RosterRow(name, ids, teams=[cells["team"]] if cells.get("team") else [])


class Roster:
    """An index of roster rows. A search that matches several students returns None."""

    def __init__(self, rows: Iterable[RosterRow]) -> None:
        self.rows: list[RosterRow] = []
        self.id_types: set[str] = set()
        self._index: dict[tuple[str, str], list[RosterRow]] = defaultdict(list)
        for row in rows:
            self._add_row(row)

    def find_by_id(
        self, value: str, id_types: Collection[str] = ID_HEADING_PATTERNS
    ) -> RosterRow | None:
        """Return the row with the id `value`, in the first of `id_types` that has it."""
        results = [self._look_up(id_type, normalize_text(value)) for id_type in id_types]
        if value.isdigit():  # a spreadsheet removes leading zeros
            results += [self._look_up(f"{each} number", value.lstrip("0")) for each in id_types]
        if "email" in id_types:
            results.append(self._look_up("mailbox", normalize_text(value)))
        return _get_single_row(next(filter(None, results), []))

    def find_by_participant_number(self, number: str, name: str) -> RosterRow | None:
        """Return the row of the submitter that a download lists with `number` and `name`.

        Such numbers are small and collide with other ids and with groups', so `name` must match.
        """
        namesakes = self._look_up("fuzzy name", compute_fuzzy_name_key(name))
        rows = self._look_up("participant", number) + self._look_up("download", number)
        if not namesakes:
            return _get_single_row([row for row in rows if _is_compatible_name(row, name, number)])
        rows = [row for row in rows if row in namesakes]
        return _get_single_row(rows or [row for row in namesakes if number in row.ids.values()])

    def find_by_name(self, name: str) -> RosterRow | None:
        rows = self._look_up("name", normalize_name(name))
        return _get_single_row(rows or self._look_up("fuzzy name", compute_fuzzy_name_key(name)))

    def find_team_members(self, team_name: str) -> list[RosterRow]:
        return self._look_up("team", strip_non_alphanumeric(team_name))

    def merge_rows(self, new_rows: list[RosterRow], shared_names: set[str]) -> "Roster":
        """Update the rows from `new_rows`, which alone stay enrolled, and return a new index."""
        for row in self.rows:
            row.is_enrolled = False
        for new in new_rows:
            old = self._find_existing_row(new, normalize_name(new.name) not in shared_names)
            if old is None:
                self._add_row(new)
                continue
            old.name, old.alias = new.name or old.name, new.alias or old.alias
            old.ids |= new.ids
            old.participant_numbers = sorted({*old.participant_numbers, *new.participant_numbers})
            old.teams = [*old.teams, *new.teams] if old.is_enrolled else new.teams or old.teams
            old.is_enrolled = True
        return Roster(self.rows)

    def _find_existing_row(self, new: RosterRow, is_unique_name: bool) -> RosterRow | None:
        if old := self.find_by_id(new.ids.get(LMS_USER_ID_TYPE, ""), [LMS_USER_ID_TYPE]):
            return old
        # Two users of an LMS are two people, whatever else they have in common.
        old = self._find_similar_row(new, is_unique_name)
        return None if old and LMS_USER_ID_TYPE in old.ids.keys() & new.ids else old

    def _find_similar_row(self, new: RosterRow, is_unique_name: bool) -> RosterRow | None:
        for id_type, value in new.ids.items():
            if old := _get_single_row(self._look_up(id_type, normalize_text(value))):
                # Either another id has changed, or `value` is a placeholder such as "n/a".
                has_same_name = compute_fuzzy_name_key(old.name) == compute_fuzzy_name_key(new.name)
                if not _have_conflicting_ids(old, new) or (is_unique_name and has_same_name):
                    return old
        name = new.name or new.alias
        rows = [self.find_by_participant_number(number, name) for number in new.participant_numbers]
        if is_unique_name:
            rows.append(_get_single_row(self._look_up("name", normalize_name(new.name))))
        return next((old for old in rows if old and not _have_conflicting_ids(old, new)), None)

    def _look_up(self, field: str, value: str) -> list[RosterRow]:
        return self._index.get((field, value), []) if value else []

    def _add_row(self, row: RosterRow) -> None:
        self.rows.append(row)
        self.id_types.update(row.ids)
        keys = {
            ("name", normalize_name(row.name)),
            ("fuzzy name", compute_fuzzy_name_key(row.name)),
        }
        keys |= {("participant", number) for number in row.participant_numbers}
        keys |= {("team", strip_non_alphanumeric(team)) for team in row.teams if row.is_enrolled}
        for id_type, value in row.ids.items():
            keys.add((id_type, normalize_text(value)))
            if value.isdigit():
                keys.add((f"{id_type} number", value.lstrip("0")))
            if id_type == "email":
                keys.add(("mailbox", normalize_text(value).partition("@")[0]))
        for key in keys:
            self._index[key].append(row)


def _is_compatible_name(row: RosterRow, name: str, number: str) -> bool:
    """Return whether `name` may be a changed or an anonymous name of `row`."""
    is_alias = strip_non_alphanumeric(name) == strip_non_alphanumeric(row.alias)
    if row.ids.get("download") == number or not name or is_alias:
        return True
    words = set(compute_fuzzy_name_key(name).split())
    return not words.isdisjoint(compute_fuzzy_name_key(row.name).split())


def _have_conflicting_ids(old: RosterRow, new: RosterRow) -> bool:
    id_types = old.ids.keys() & new.ids
    return any(normalize_text(old.ids[each]) != normalize_text(new.ids[each]) for each in id_types)


def _get_single_row(rows: list[RosterRow]) -> RosterRow | None:
    return rows[0] if len(rows) == 1 else None
