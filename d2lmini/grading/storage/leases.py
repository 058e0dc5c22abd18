"""Give each marker entries that no other browser tab has open.

A lease is advisory: the comparison at save time is what protects a mark from being overwritten.
"""

import time
from collections.abc import Collection

from nbgrader.api import Grade, GradeCell
from sqlalchemy import ColumnElement, and_, delete, exists, insert, or_, select

from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.joins import select_active_grades
from d2lmini.grading.storage.marking_tables import LeaseRecord, MarkRecord

LEASE_SECONDS = 150  # a page renews its leases, but a hidden tab's timers run only once a minute


def acquire_leases(
    gradebook: Gradebook, tab_id: str, marker: str, entry_ids: Collection[str]
) -> dict[str, str]:
    """Replace the leases of `tab_id` with the free `entry_ids`. Return the other tabs' holders."""
    is_released = or_(LeaseRecord.tab_id == tab_id, LeaseRecord.expires_at < time.time())
    gradebook.db.execute(delete(LeaseRecord).where(is_released))
    holders = read_lease_holders(gradebook, tab_id)
    lease = {"tab_id": tab_id, "marker": marker, "expires_at": time.time() + LEASE_SECONDS}
    if free_ids := set(entry_ids) - holders.keys():
        gradebook.db.execute(insert(LeaseRecord), [lease | {"grade_id": each} for each in free_ids])
    return holders


def read_lease_holders(gradebook: Gradebook, tab_id: str) -> dict[str, str]:
    """Return, by entry id, the marker of each entry that a tab other than `tab_id` has leased."""
    query = select(LeaseRecord.grade_id, LeaseRecord.marker).where(_match_other_leases(tab_id))
    return dict(gradebook.db.execute(query).all())


def _match_other_leases(tab_id: str) -> ColumnElement[bool]:
    return and_(LeaseRecord.tab_id != tab_id, LeaseRecord.expires_at >= time.time())


def find_next_free_entry(
    gradebook: Gradebook, tab_id: str, cell_id: str, after_id: str, excluded_ids: Collection[str]
) -> str | None:
    """Return the id of the next unmarked entry that no other tab has leased.

    The search starts after the submitted notebook `after_id`, wraps around and skips
    `excluded_ids`. With no unmarked entry, it returns a failed test that has no saved mark.
    """
    test = GradeCell.__table__.c
    maximum = select(test.max_score).where(test.id == cell_id, test.cell_type == "code")
    has_saved_mark = exists().where(MarkRecord.grade_id == Grade.id)
    has_failed = and_(Grade.auto_score < maximum.scalar_subquery(), Grade.manual_score.is_(None))
    is_leased = exists().where(LeaseRecord.grade_id == Grade.id, _match_other_leases(tab_id))
    query = select_active_grades(Grade.id).order_by(Grade.notebook_id).limit(1)
    query = query.where(Grade.cell_id == cell_id, ~is_leased, Grade.id.not_in(excluded_ids))
    for needs_marker in (Grade.needs_manual_grade, and_(has_failed, ~has_saved_mark)):
        for in_range in (Grade.notebook_id > after_id, Grade.notebook_id <= after_id):
            if entry_id := gradebook.db.scalar(query.where(needs_marker, in_range)):
                return str(entry_id)
    return None


def find_adjacent_entry(
    gradebook: Gradebook, cell_id: str, submitted_id: str, forwards: bool
) -> str | None:
    """Return the id of the entry after or before that of `submitted_id`, marked or not."""
    query = select_active_grades(Grade.id).where(Grade.cell_id == cell_id).limit(1)
    if forwards:
        query = query.where(Grade.notebook_id > submitted_id).order_by(Grade.notebook_id)
    else:
        query = query.where(Grade.notebook_id < submitted_id).order_by(Grade.notebook_id.desc())
    entry_id: str | None = gradebook.db.scalar(query)
    return entry_id
