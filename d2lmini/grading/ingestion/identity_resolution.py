"""Resolve identities: from a submitter to a stable student id, and from that to a gradebook row."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import msgspec

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import normalize_text, strip_non_alphanumeric
from d2lmini.grading.ingestion import identity_mappings, teams
from d2lmini.grading.ingestion.identity_mappings import IdentityMapping, find_row_by_key
from d2lmini.grading.lms import gradebook_files
from d2lmini.grading.lms.base import Download, LmsAdapter
from d2lmini.grading.lms.models import Attempt, RosterRow, Submitter
from d2lmini.grading.lms.name_matching import compute_fuzzy_name_key, is_same_name, normalize_name
from d2lmini.grading.lms.registry import DIRECTORY_ADAPTER
from d2lmini.grading.lms.rosters import LMS_USER_ID_TYPE, Roster
from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.models.submissions import SubmissionStatus


@dataclass(frozen=True)
class IdentifiedStudent:
    id: str
    name: str
    review_issues: list[Issue] = field(default_factory=list)
    notes: list[Issue] = field(default_factory=list)


@dataclass(frozen=True)
class Reassignment:
    """A submission that is stored under one student id, and belongs under another."""

    old_student_id: str
    new_student_id: str
    assignment_id: str


@dataclass(frozen=True)
class RowMapping:
    """The rows of students in an LMS's gradebook file."""

    row_indices: dict[str, int]  # by student id
    matched_by_name: set[str]  # the student ids that only a name matched


class IdentityResolver:
    """The students of a class, from its `students.json` and from any roster at `roster_path`."""

    def __init__(self, class_root: Path, roster_path: Path | None = None) -> None:
        self.path = class_root / identity_mappings.STUDENTS_FILENAME
        stored = identity_mappings.load_students_file(self.path)
        self.mappings, self.roster = stored.mappings, Roster(stored.roster_rows)
        self.shared_names = set(stored.shared_names)  # normalized names of several people
        self.assignments_by_title, self.lms_links = stored.assignments_by_title, stored.lms_links
        self.reassignments: list[Reassignment] = []
        self.notes: list[str] = []  # for the instructor
        self.times_error_message = ""  # why the roster's times cannot be parsed
        # Not stored, since a roster's times apply only to the download that it accompanies.
        self._new_roster, self._statuses = Roster([]), dict[str, SubmissionStatus]()
        self._linked_rows = {row.student_id: row for row in self.roster.rows if row.student_id}
        self._used_ids = set(map(normalize_text, self._list_student_ids()))
        if roster_path is not None:
            self._merge_roster(roster_path)
        for mapping in self.mappings:
            self._link_roster_row(mapping)

    @property
    def has_new_roster(self) -> bool:
        return bool(self._new_roster.rows)

    def save_mappings(self) -> None:
        content = identity_mappings.StudentsFile(
            self.mappings,
            self.roster.rows,
            sorted(self.shared_names),
            self.assignments_by_title,
            self.lms_links,
        )
        identity_mappings.save_students_file(self.path, content)

    def identify_submitters(
        self, download: Download, assignment_id: str
    ) -> list[tuple[IdentifiedStudent, Attempt]]:
        """Return each attempt in `download` with its student, once for each member of a team."""
        if title := download.lms.extract_assignment_title(download.title):
            self.assignments_by_title[title] = assignment_id
        result = teams.map_submitters(
            download, assignment_id, self.mappings, self.roster, self._new_roster
        )
        present = list(dict.fromkeys(mapping for _, mapping in result.attempt_mappings))
        self._reject_ambiguous_names(present, download.title)
        self.mappings = list(dict.fromkeys(self.mappings + present))
        self._update_shared_names()
        self._assign_student_ids(sorted(present, key=lambda m: (m.submitter.key, m.submitter.name)))
        for old, new in result.replacements:
            self.mappings.remove(old)
            self.reassignments.append(Reassignment(old.student_id, new.student_id, assignment_id))
        present_keys = {(each.student_id, assignment_id) for each in present}
        for each in list(filter(self._has_provisional_key, self.mappings)):
            if (each.student_id, each.assignment_id) in present_keys and each not in present:
                self.mappings.remove(each)
        by_name = identity_mappings.find_joined_by_name(self.mappings, self.roster) & set(present)
        if by_name:
            self.notes.append(
                f"{download.title}: only the name joins {len(by_name)} of its students to other"
                " lessons. To rule out namesakes, give each download's own worksheet as --roster."
            )
        identified = []
        for attempt, mapping in result.attempt_mappings:
            team_issue, status = result.review_issues.get(mapping), self._find_status(mapping)
            if status and status.time and not attempt.timestamp:
                attempt = replace(attempt, timestamp=datetime.fromisoformat(status.time))
            student = self._build_student(mapping, team_issue, mapping in by_name)
            identified.append((student, attempt))
        return identified

    def list_absent_students(
        self, download: Download, assignment_id: str
    ) -> list[IdentifiedStudent]:
        """Return the enrolled students with no mapping. Call `identify_submitters` first."""
        # A mapping from a directory has no assignment id, so it shows no submission for this one.
        scopes = {assignment_id} if download.is_single_assignment else {assignment_id, ""}
        rows = {
            mapping: self.find_roster_row(mapping) or self._linked_rows.get(mapping.student_id)
            for mapping in self.mappings
            if mapping.assignment_id in scopes
        }
        unmatched = [mapping.submitter for mapping, row in rows.items() if row is None]
        if self.roster.rows and 2 * len(unmatched) > len(rows):
            self.notes.append(
                f"Most senders in {download.title} are not on the roster, so it cannot show who"
                " handed in nothing."
            )
            return []
        # An unmatched submitter may still be the student with a similar name.
        names = {_sort_letters(text) for s in unmatched for text in (s.key, s.name) if text}
        present = {row for mapping, row in rows.items() if mapping.assignment_id}
        absent = []
        for row in self.roster.rows:
            if row.is_enrolled and row not in present and _sort_letters(row.name) not in names:
                student_id = self.ensure_student_id(row, download.lms)
                absent.append(IdentifiedStudent(student_id, row.name or student_id))
        return absent

    def find_student_id(self, text: str) -> str | None:
        """Return the id of the only student whose id, email address or name is `text`."""
        student_ids = self._list_student_ids()
        if text in student_ids:
            return text
        if row := self.roster.find_by_id(text) or self.roster.find_by_name(text):
            return self.ensure_student_id(row, self.mappings[-1].lms if self.mappings else None)
        matches = {each for each in student_ids if normalize_text(each) == normalize_text(text)}
        matches |= {m.student_id for m in self.mappings if is_same_name(m.submitter.name, text)}
        return matches.pop() if len(matches) == 1 and compute_fuzzy_name_key(text) else None

    def find_roster_row(self, mapping: IdentityMapping) -> RosterRow | None:
        """Return the row of `mapping`: by its key or, if rosters lack such keys, by its name."""
        row = find_row_by_key(mapping.submitter, self.roster)
        if row or mapping.lms.key_is_roster_id:
            return row
        return self._find_row_by_name(mapping.submitter.name, self.roster)

    def match_gradebook_rows(
        self, file: gradebook_files.GradebookFile, assignment_ids: list[str], student_ids: set[str]
    ) -> RowMapping:
        """Return the rows of `student_ids` in `file`, for a score column of `assignment_ids`."""
        roster = Roster(file.roster_rows.values())
        linked_rows = {row.student_id: row for row in self.roster.rows}
        mappings_by_student = defaultdict(list)
        for mapping in self.mappings:
            mappings_by_student[mapping.student_id].append(mapping)
        by_id, by_name = {}, {}
        for student_id in mappings_by_student.keys() | student_ids:
            # Prefer this assignment's submitter: a name may have joined it to a namesake's work.
            mappings = mappings_by_student[student_id]
            mappings = [m for m in mappings if m.assignment_id in assignment_ids] or mappings
            default = IdentityMapping(Submitter(DIRECTORY_ADAPTER.name, student_id), "")
            mappings = mappings or [default]
            rows = [find_row_by_key(each.submitter, roster, file.lms) for each in mappings]
            if not any(rows) and student_id in linked_rows:
                rows = [_find_row_by_ids(linked_rows[student_id], roster)]
            if row := next(filter(None, rows), None):
                by_id[student_id] = row
            elif student_id in student_ids:
                rows = [self._find_row_by_name(_get_fallback_name(m), roster) for m in mappings]
                if row := next(filter(None, rows), None):
                    by_name[student_id] = row
        # A name is enough only for a row that matches no other student.
        match_counts = Counter([*by_id.values(), *by_name.values()])
        by_name = {student_id: row for student_id, row in by_name.items() if match_counts[row] == 1}
        indices = {row: index for index, row in file.roster_rows.items()}
        row_indices = {student_id: indices[row] for student_id, row in (by_id | by_name).items()}
        return RowMapping(row_indices, set(by_name))

    def find_status_assignments(self) -> set[str]:
        """Return the ids of the assignments that have participants of this run's roster."""
        return {mapping.assignment_id for mapping in self.mappings if self._find_status(mapping)}

    def find_statuses(self, assignment_id: str) -> dict[str, SubmissionStatus]:
        """Return by student id the statuses in this run's roster, which is for `assignment_id`."""
        statuses = {}
        for new_row in self._new_roster.rows:
            for number in self._statuses.keys() & new_row.participant_numbers:
                row = self.roster.find_by_participant_number(number, new_row.name or new_row.alias)
                if row and row.student_id:  # without a mapping, the time is not of a stored attempt
                    undated_status = msgspec.structs.replace(self._statuses[number], time="")
                    statuses[row.student_id] = undated_status
        for mapping in self.mappings:
            if mapping.assignment_id == assignment_id and (status := self._find_status(mapping)):
                statuses[mapping.student_id] = status
        return statuses

    def _list_student_ids(self) -> set[str]:
        return {mapping.student_id for mapping in self.mappings} | self._linked_rows.keys()

    def _find_row_by_name(self, name: str, roster: Roster) -> RosterRow | None:
        return None if normalize_name(name) in self.shared_names else roster.find_by_name(name)

    def _find_status(self, mapping: IdentityMapping) -> SubmissionStatus | None:
        row = find_row_by_key(mapping.submitter, self._new_roster)
        is_participant = row is not None and mapping.submitter.key in row.participant_numbers
        return self._statuses.get(mapping.submitter.key) if is_participant else None

    def _merge_roster(self, path: Path) -> None:
        sheet, rows_by_index = gradebook_files.read_roster_file(path)
        rows, times = list(rows_by_index.values()), {}
        if not rows:
            raise InvalidInputError(f"{path} lists no students.")
        try:
            times = gradebook_files.read_submission_times(sheet)
        except ValueError as error:
            self.times_error_message = (
                f"The times in {path} were not used: {error}. Give the worksheet as it was"
                " downloaded, or write them as 2027-03-01 09:15."
            )
            self.notes.append(self.times_error_message)
        self._statuses = gradebook_files.read_statuses(sheet, times)
        self._new_roster = Roster(msgspec.structs.replace(row, ids=dict(row.ids)) for row in rows)
        self.merge_roster_rows(rows)

    def merge_roster_rows(self, rows: list[RosterRow]) -> None:
        """Make `rows` the enrolled students, and link them to the students of the class."""
        # One person may have several rows, such as one for each section.
        people = {
            (normalize_name(r.name), *(r.ids.values() or r.participant_numbers)) for r in rows
        }
        name_counts = Counter(name for name, *_ in people if name)
        self.shared_names |= {name for name, count in name_counts.items() if count > 1}
        self.roster = self.roster.merge_rows(rows, self.shared_names)
        for mapping in self.mappings:
            self._link_roster_row(mapping)

    def allocate_student_id(self, preferred_id: str) -> str:
        return identity_mappings.allocate_student_id(preferred_id, self._used_ids)

    def _has_provisional_key(self, mapping: IdentityMapping) -> bool:
        """Return whether `mapping` is from an API that had no participant number for it yet."""
        return self.roster.find_by_id(mapping.submitter.key, [LMS_USER_ID_TYPE]) is not None

    def _reject_ambiguous_names(self, mappings: list[IdentityMapping], title: str) -> None:
        """Raise if a new mapping has only a name, which an LMS's API listed for several users."""
        rows = (row for row in self.roster.rows if LMS_USER_ID_TYPE in row.ids)
        name_counts = Counter(normalize_name(row.name) for row in rows)
        for mapping in mappings:
            name = mapping.submitter.name
            is_new = not (mapping.student_id or mapping.lms.key_is_stable)
            if is_new and (count := name_counts[normalize_name(name)]) > 1:
                row = self.find_roster_row(mapping)
                if not (row and row.ids):
                    raise InvalidInputError(
                        f"{count} students are named {name}, and {title} does not say whose"
                        " submission is which. Give the assignment's URL instead, or add its"
                        " grading worksheet, with the email column, as --roster."
                    )

    def _update_shared_names(self) -> None:
        """Add the names that have several keys, within a scope in which keys are stable."""
        keys = defaultdict(set)
        for mapping in self.mappings:
            lms, submitter = mapping.lms, mapping.submitter
            if self._has_provisional_key(mapping):
                continue
            if not lms.key_is_roster_id and not (mapping.team and lms.key_is_stable):
                scope = lms.name, "" if lms.key_is_stable else mapping.assignment_id
                keys[normalize_name(submitter.name), scope].add(submitter.key)
        self.shared_names |= {name for (name, _), values in keys.items() if len(values) > 1}

    def _link_roster_row(self, mapping: IdentityMapping) -> None:
        """Link the student id of `mapping` to its roster row, if neither is linked yet."""
        row, is_linked = self.find_roster_row(mapping), mapping.student_id in self._linked_rows
        if row and not (row.student_id or mapping.issue_code or is_linked):
            row.student_id = mapping.student_id
            self._linked_rows[row.student_id] = row

    def _has_other_row(self, student_id: str, row: RosterRow | None) -> bool:
        """Return whether the roster shows that `student_id` and `row` are different people."""
        return row is not None and self._linked_rows.get(student_id, row) is not row

    def _assign_student_ids(self, mappings: list[IdentityMapping]) -> None:
        """Set the student id of each of `mappings` that has none, or has a doubtful one."""
        by_key, by_id, by_name = {}, {}, defaultdict(list)
        for known in filter(lambda mapping: mapping.student_id, self.mappings):
            by_key[known.identity_key] = known
            # An emailed notebook may be in a directory that is named after the student's id.
            by_id[known.submitter.key if known.lms.key_is_roster_id else known.student_id] = known
            by_name[normalize_name(known.submitter.name)].append(known)
        assigned_ids = {mapping.student_id for mapping in mappings}
        for mapping in mappings:
            row, old_id = self.find_roster_row(mapping), mapping.student_id
            if old_id and not mapping.issue_code and not self._has_other_row(old_id, row):
                continue
            match = None if old_id else by_key.get(mapping.identity_key)
            if match is None and not old_id and mapping.lms.key_is_roster_id:
                match = by_id.get(mapping.submitter.key)
            row_id, mapping.issue_code = row.student_id if row else "", ""
            if match and not self._has_other_row(match.student_id, row):
                mapping.student_id, mapping.issue_code = match.student_id, match.issue_code
            elif row_id and (old_id or mapping.team or row_id not in assigned_ids):
                mapping.student_id = row_id
            else:
                namesakes = by_name[normalize_name(mapping.submitter.name)]
                self._join_or_add_student(mapping, row, namesakes)
            new_id = mapping.student_id
            assigned_ids.add(new_id)
            self._link_roster_row(mapping)
            if old_id and old_id != new_id:
                self.reassignments.append(Reassignment(old_id, new_id, mapping.assignment_id))

    def _join_or_add_student(
        self, mapping: IdentityMapping, row: RosterRow | None, namesakes: list[IdentityMapping]
    ) -> None:
        """Give `mapping` the id of the only student among `namesakes`, or else a new id."""
        lms, submitter = mapping.lms, mapping.submitter
        matches = [
            other
            for other in namesakes
            if not lms.key_is_stable and other.lms is lms
            if other.assignment_id != mapping.assignment_id
            if not (row and row.ids and other.student_id in self._linked_rows)  # another person
        ]
        if matches and normalize_name(submitter.name) not in self.shared_names:
            mapping.student_id = matches[0].student_id
            return
        if matches:
            mapping.issue_code = IssueCode.POSSIBLE_NAMESAKE
        if not mapping.student_id or mapping.student_id in self._linked_rows:
            preferred = submitter.key if lms.key_is_roster_id else self._suggest_id(row, submitter)
            mapping.student_id = self.allocate_student_id(preferred)

    def _suggest_id(self, row: RosterRow | None, submitter: Submitter) -> str:
        ids = list(_get_public_ids(row).values()) if row else []
        if ids and ("@" not in ids[0] or not submitter.name):
            return ids[0]
        if normalize_name(submitter.name) in self.shared_names or not submitter.name:
            return f"{submitter.name} ({submitter.key})".strip()
        return submitter.name

    def ensure_student_id(self, row: RosterRow, lms: LmsAdapter | None) -> str:
        """Return the student id of `row`. A new one is the id that its submission will get."""
        if not row.student_id:
            submitter = Submitter("", teams.get_submitter_key(row, lms), row.name)
            preferred = (lms and row.ids.get(lms.key_id_type)) or self._suggest_id(row, submitter)
            row.student_id = self.allocate_student_id(preferred)
            self._linked_rows[row.student_id] = row
        return row.student_id

    def _build_student(
        self, mapping: IdentityMapping, team_issue: Issue | None, is_joined_by_name: bool
    ) -> IdentifiedStudent:
        row, submitter = self.find_roster_row(mapping), mapping.submitter
        name = (row and row.name) or submitter.name or submitter.key
        notes = [Issue(IssueCode.JOINED_BY_NAME)] if is_joined_by_name else []
        if team := mapping.team:
            notes.append(Issue(IssueCode.TEAM_SUBMISSION, {"team": team.name or team.key}))
        issues = [team_issue] if team_issue else []
        if mapping.issue_code:
            issues.insert(0, Issue(IssueCode.POSSIBLE_NAMESAKE, {"name": submitter.name}))
        return IdentifiedStudent(mapping.student_id, name, issues, notes)


def _get_public_ids(row: RosterRow) -> dict[str, str]:
    """Return the ids of `row` that a gradebook may have, by id type."""
    return {key: each for key, each in row.ids.items() if key not in ("download", LMS_USER_ID_TYPE)}


def _find_row_by_ids(row: RosterRow, roster: Roster) -> RosterRow | None:
    """Return the row of `roster` with an id of `row`, preferably of the same id type."""
    ids = _get_public_ids(row)
    typed_matches = [roster.find_by_id(value, [id_type]) for id_type, value in ids.items()]
    return next(filter(None, [*typed_matches, *map(roster.find_by_id, ids.values())]), None)


def _get_fallback_name(mapping: IdentityMapping) -> str:
    """Return the name to look up if no id matches, or "" if the LMS's id is authoritative."""
    if not mapping.lms.key_is_roster_id:
        return mapping.submitter.name
    return "" if mapping.lms.key_id_type else mapping.submitter.key


def _sort_letters(name: str) -> str:
    """Return the sorted letters of `name`, which are equal for `Ada King` and `kingada`."""
    return "".join(sorted(strip_non_alphanumeric(compute_fuzzy_name_key(name))))
