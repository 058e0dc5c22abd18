"""Expand each submitter of a download into people: one student, or the members of a team."""

from collections import defaultdict
from dataclasses import dataclass, field

from d2lmini.grading.ingestion.identity_mappings import (
    IdentityMapping,
    find_row_by_key,
    get_identity_key,
)
from d2lmini.grading.lms.base import Download, LmsAdapter
from d2lmini.grading.lms.models import Attempt, RosterRow, Submitter
from d2lmini.grading.lms.name_matching import compute_fuzzy_name_key
from d2lmini.grading.lms.rosters import Roster
from d2lmini.grading.models.issues import Issue, IssueCode


@dataclass
class SubmitterMappings:
    """The identity mappings of one download."""

    attempt_mappings: list[tuple[Attempt, IdentityMapping]] = field(default_factory=list)
    review_issues: dict[IdentityMapping, Issue] = field(default_factory=dict)
    # A team or an anonymous submitter that was stored as a student, and its successor.
    replacements: list[tuple[IdentityMapping, IdentityMapping]] = field(default_factory=list)


def map_submitters(
    download: Download,
    assignment_id: str,
    stored: list[IdentityMapping],
    roster: Roster,
    new_roster: Roster,
) -> SubmitterMappings:
    """Find the mappings of `download` in `stored`, or create them. `new_roster` is this run's."""
    known = {each.identity_key: each for each in stored if each.assignment_id == assignment_id}
    members_by_team, anonymous_by_address = defaultdict(list), {}
    for mapping in known.values():
        if mapping.team:
            members_by_team[mapping.team].append(mapping.submitter)
        # An upload keeps its address when the LMS reveals its submitter's name.
        if mapping.address and mapping.lms is download.lms and not mapping.submitter.name:
            anonymous_by_address[mapping.address] = mapping
    result, submitter_keys = SubmitterMappings(), defaultdict(set)
    for attempt in download.attempts:
        submitter, address = attempt.submitter, attempt.feedback_address
        members, is_team = _find_team_members(
            submitter, download.lms, roster, new_roster, members_by_team[submitter]
        )
        people = members or [submitter]
        # If the team uses one member's key, that member keeps the mapping.
        key = get_identity_key(submitter)
        obsolete = None if key in map(get_identity_key, people) else known.pop(key, None)
        anonymous = anonymous_by_address.pop(address, None) if submitter.name else None
        if anonymous and anonymous.submitter.key != submitter.key:
            obsolete = obsolete or anonymous
        for person in people:
            new_mapping = IdentityMapping(person, assignment_id)
            mapping = known.setdefault(new_mapping.identity_key, new_mapping)
            mapping.team = submitter if members else None
            # An address may be an increasing number, and an older download may be imported last.
            mapping.address = max(mapping.address or "", address, key=lambda a: (len(a), a))
            result.attempt_mappings.append((attempt, mapping))
            submitter_keys[mapping].add(submitter.key)
            if is_team and not members:
                parameters = {"team": submitter.name or submitter.key}
                result.review_issues[mapping] = Issue(IssueCode.UNKNOWN_TEAM_MEMBERS, parameters)
        if obsolete:
            result.replacements.append((obsolete, known[get_identity_key(people[0])]))
    for mapping, keys in submitter_keys.items():
        if len(keys) > 1:
            parameters = {"name": mapping.submitter.name or mapping.submitter.key}
            result.review_issues[mapping] = Issue(IssueCode.SEVERAL_SUBMITTERS, parameters)
    return result


def find_unexpanded_teams(mappings: list[IdentityMapping], roster: Roster) -> list[IdentityMapping]:
    """Return the `mappings` that were graded as one student, and that `roster` lists as teams."""
    return [
        each
        for each in mappings
        if not each.team and _find_team_members(each.submitter, each.lms, roster, roster, [])[0]
    ]


def get_submitter_key(row: RosterRow, lms: LmsAdapter | None) -> str:
    """Return the key that a download of `lms` would give to `row`, or else any of its ids."""
    numbers = [] if lms and lms.key_is_stable else row.participant_numbers[-1:]
    lms_ids = [row.ids.get(id_type, "") for id_type in (lms.key_id_type if lms else "", "download")]
    return next(filter(None, [*numbers, *lms_ids, *row.ids.values(), *row.participant_numbers]))


def _find_team_members(
    submitter: Submitter,
    lms: LmsAdapter,
    roster: Roster,
    new_roster: Roster,
    stored_members: list[Submitter],
) -> tuple[list[Submitter], bool]:
    """Return the known members of `submitter`, and whether it is a team."""
    team_names = [name for name in lms.list_team_names(submitter) if name]
    # A team's key may be a group number or one member's id, so the name must match too.
    if row := find_row_by_key(submitter, roster):
        has_same_name = compute_fuzzy_name_key(submitter.name) == compute_fuzzy_name_key(row.name)
        if has_same_name or lms.key_may_be_name:
            return [], False

    def list_members(source: Roster) -> list[Submitter]:
        rows = next(filter(None, map(source.find_team_members, team_names)), [])
        members = [Submitter(lms.name, get_submitter_key(row, lms), row.name) for row in rows]
        return list(dict.fromkeys(members))

    roster_members = list_members(roster)
    members = list_members(new_roster) or stored_members
    if lms.key_is_stable:  # otherwise a roster's teams apply only to its own assignment
        members = members or roster_members
    return members, bool(members or roster_members or not submitter.key)
