"""Compare the identifiers of an assignment's variants with the roster, and with each other."""

from collections import defaultdict
from collections.abc import Mapping

from d2lmini.checks.formatting import join_truncated
from d2lmini.course.variants.table import normalize_identifier
from d2lmini.grading.ingestion.identity_mappings import STUDENTS_FILENAME, load_students_file
from d2lmini.grading.ingestion.teammates import read_teams
from d2lmini.grading.lms.models import RosterRow
from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.pipeline.result_writer import update_flag
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.gradebook import Gradebook


def review_identifiers(
    class_directory: ClassDirectory, gradebook: Gradebook, assignment_id: str
) -> None:
    """Store the identifier issues of every submission, since one submission can affect another."""
    rows = load_students_file(class_directory.root / STUDENTS_FILENAME).roster_rows
    teams = read_teams(class_directory, assignment_id)
    with gradebook.begin_transaction():
        records = gradebook.read_records(assignment_id=assignment_id, is_submitted=True).values()
        identifiers = {
            record.student_id: {each.result.identifier for each in record.decode_results().values()}
            for record in records
        }
        review_issues, notes = find_identifier_issues(identifiers, rows, teams)
        for record in records:
            record.variant_notes = notes[record.student_id]
            if record.variant_review_issues != review_issues[record.student_id]:
                record.variant_review_issues = review_issues[record.student_id]
                update_flag(gradebook, record)


def find_identifier_issues(
    identifiers: Mapping[str, set[str]], rows: list[RosterRow], teams: Mapping[str, str]
) -> tuple[dict[str, list[Issue]], dict[str, list[Issue]]]:
    """Return the review issues and the notes. All mappings are keyed by student id."""
    owners: dict[str, list[RosterRow]] = defaultdict(list)
    for row in rows:
        mailbox = row.ids.get("email", "").partition("@")[0]
        for value in {*map(normalize_identifier, [*row.ids.values(), mailbox, row.name])}:
            owners[value].append(row)
    users = defaultdict(list)
    for student_id, values in sorted(identifiers.items()):
        for identifier in sorted(values - {""}):
            users[identifier].append(student_id)
    review_issues, notes = defaultdict(list), defaultdict(list)
    listed_ids = {row.student_id for row in rows}
    for identifier, student_ids in users.items():
        owner_ids = [row.student_id for row in owners[identifier]]
        for student_id in student_ids:
            team, parameters = teams.get(student_id, student_id), {"identifier": identifier}
            # An anonymous participant is on no roster, and may be the owner.
            is_foreign = all(teams.get(each, each) != team for each in owner_ids)
            if owner_ids and is_foreign and student_id in listed_ids:
                parameters["owner"] = owners[identifier][0].name or owner_ids[0]
                review_issues[student_id].append(Issue(IssueCode.IDENTIFIER_OF_OTHER, parameters))
            elif others := [each for each in student_ids if teams.get(each, each) != team]:
                parameters["students"] = join_truncated(others, 3)
                review_issues[student_id].append(Issue(IssueCode.IDENTIFIER_SHARED, parameters))
            elif not owner_ids and any(row.ids.get("email") for row in rows):
                notes[student_id].append(Issue(IssueCode.IDENTIFIER_NOT_ON_ROSTER, parameters))
    return review_issues, notes
