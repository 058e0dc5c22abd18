"""Give a student id to each participant that an LMS's API lists.

The roster rows and mappings are those that the LMS's zip and worksheet would leave, so a class can
alternate between the two. An anonymous participant is a separate student until the LMS reveals her.
"""

from collections import defaultdict

from d2lmini.grading.ingestion.identity_mappings import IdentityMapping
from d2lmini.grading.ingestion.identity_resolution import (
    IdentifiedStudent,
    IdentityResolver,
    Reassignment,
)
from d2lmini.grading.lms.api.records import LmsParticipant
from d2lmini.grading.lms.api.snapshot import LmsSnapshot
from d2lmini.grading.lms.models import RosterRow
from d2lmini.grading.lms.rosters import LMS_USER_ID_TYPE, format_lms_user_id
from d2lmini.grading.models.issues import Issue, IssueCode


def identify_participants(
    resolver: IdentityResolver, snapshot: LmsSnapshot, assignment_id: str
) -> dict[str, IdentifiedStudent]:
    """Return the student of each participant key, and update the mappings of `assignment_id`."""
    lms, link = snapshot.download.lms, resolver.lms_links.get(assignment_id)
    rows = {} if snapshot.assignment.is_anonymous else _merge_roster(resolver, snapshot)
    linked_keys = link.participant_keys if link and link.url == snapshot.url else {}
    linked_ids = {key: student_id for student_id, key in linked_keys.items()}
    addresses = defaultdict(list)
    for keys, attempt in zip(snapshot.participant_keys, snapshot.download.attempts, strict=True):
        for key in keys:
            addresses[key].append(attempt.feedback_address)
    unclaimed = [m for m in resolver.mappings if m.assignment_id == assignment_id and m.lms is lms]
    stored, students, mappings = set(unclaimed), {}, []

    for participant in sorted(snapshot.participants, key=lambda each: each.key):
        key, submitter, team = participant.key, participant.submitter, participant.team
        own = _claim_mappings(unclaimed, participant, addresses[key])
        old_ids = [each.student_id for each in own if each.submitter.key == submitter.key]
        old_ids += filter(None, [linked_ids.get(key)])
        if key in rows:
            student_id = resolver.ensure_student_id(rows[key], lms)
        else:
            label = f"{submitter.name} ({submitter.key})" if submitter.name else submitter.key
            student_id = old_ids[0] if old_ids else resolver.allocate_student_id(label)
        for old_id in sorted({*old_ids, *(each.student_id for each in own)} - {student_id}):
            resolver.reassignments.append(Reassignment(old_id, student_id, assignment_id))
        notes = []
        if own or addresses[key]:
            known = [*addresses[key], *(each.address or "" for each in own)]
            address = max(known, key=lambda each: (len(each), each))
            mappings.append(
                IdentityMapping(submitter, assignment_id, student_id, "", team, address)
            )
            if team:
                notes.append(Issue(IssueCode.TEAM_SUBMISSION, {"team": team.name or team.key}))
        students[key] = IdentifiedStudent(student_id, submitter.name or submitter.key, [], notes)

    mapped_ids = {each.student_id for each in mappings}
    obsolete = stored - {each for each in unclaimed if each.student_id not in mapped_ids}
    resolver.mappings = [each for each in resolver.mappings if each not in obsolete] + mappings
    return students


def _merge_roster(resolver: IdentityResolver, snapshot: LmsSnapshot) -> dict[str, RosterRow]:
    """Make the participants the enrolled students, and return their stored rows by key."""
    rows = []
    for each in snapshot.participants:
        user_id, key = format_lms_user_id(each.user_id), each.submitter.key
        is_number = not snapshot.download.lms.key_is_stable and key != user_id
        row = RosterRow(
            each.submitter.name,
            each.ids | {LMS_USER_ID_TYPE: user_id},
            participant_numbers=[key] if is_number else [],
            teams=[each.team.name] if each.team else [],
        )
        rows.append(row)
    resolver.merge_roster_rows(rows)
    stored = {row.ids.get(LMS_USER_ID_TYPE): row for row in resolver.roster.rows}
    return {each.key: stored[format_lms_user_id(each.user_id)] for each in snapshot.participants}


def _claim_mappings(
    unclaimed: list[IdentityMapping], participant: LmsParticipant, addresses: list[str]
) -> list[IdentityMapping]:
    """Remove from `unclaimed`, and return, the mappings whose submission is of `participant`."""
    submitter, team = participant.submitter, participant.team

    def has_same_key(mapping: IdentityMapping) -> bool:
        # Without a roster, a zip's team was stored as one student. Its first member takes that.
        is_team = not mapping.team and not mapping.lms.key_is_stable
        return mapping.submitter.key == (team.key if team and is_team else submitter.key)

    claimed = list(filter(has_same_key, unclaimed))
    if submitter.name and not claimed:  # an upload keeps its address when its key is revealed
        anonymous = (each for each in unclaimed if each.address and not each.submitter.name)
        claimed = [each for each in anonymous if each.address in addresses][:1]
    for mapping in claimed:
        unclaimed.remove(mapping)
    return claimed
