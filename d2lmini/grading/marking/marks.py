"""Merge and save marks, and update rubrics.

Compare and write inside one `gradebook.begin_transaction()`, so that no save comes between.

Concurrent changes to different fields, such as the points and the comment, are merged. A save is
rejected if another marker changed the same field, or if `grade` replaced the answer. One rejected
answer rejects its whole group. Each save is logged with the marker, the time and the answer's text.
"""

from collections import Counter
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import msgspec

from d2lmini.common.errors import UserError
from d2lmini.grading.models.questions import Question
from d2lmini.grading.models.rubrics import Rubric
from d2lmini.grading.storage import marking_queries
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.graded_notebooks import StudentAnswer
from d2lmini.grading.storage.marking_records import Mark, MarkingEntry

RECENT_REVISION_COUNT = 500  # searched for comments to offer again


@dataclass(frozen=True)
class EntrySnapshot:
    """The state of an entry when a marker's page was rendered."""

    entry_id: str
    answer_digest: str
    answer_version: str
    auto_score: float | None
    maximum: float
    mark: Mark

    @classmethod
    def from_entry(cls, entry: MarkingEntry, answer: StudentAnswer) -> "EntrySnapshot":
        return cls(
            entry.id,
            answer.digest,
            entry.answer_version,
            entry.auto_score,
            entry.maximum,
            entry.mark,
        )

    def matches_answer(self, entry: MarkingEntry, answer: StudentAnswer) -> bool:
        """Return whether `entry` and `answer` equal this snapshot in everything but the mark."""
        return replace(self, mark=entry.mark) == EntrySnapshot.from_entry(entry, answer)


def merge_marks(base: Mark, stored: Mark, submitted: Mark) -> tuple[Mark, bool]:
    """Return the three-way merge of `stored` and `submitted`, and whether they conflict.

    Points, extra credit and comment are merged separately. In a conflict, `submitted` wins.
    """
    merged, has_conflict = submitted, False
    for get_value, fields in MERGE_UNITS:
        if get_value(submitted) == get_value(base):
            merged = replace(merged, **{name: getattr(stored, name) for name in fields})
        elif get_value(stored) not in (get_value(base), get_value(submitted)):
            has_conflict = True
    return merged, has_conflict


def _get_scoring_key(mark: Mark) -> Any:
    """Return what the marker chose in `mark`, which a change to an item's points leaves equal."""
    return (mark.item_fractions, mark.adjustment) if mark.item_fractions else mark.points


MERGE_UNITS: list[tuple[Any, tuple[str, ...]]] = [
    (_get_scoring_key, ("points", "item_fractions", "adjustment")),
    (lambda mark: mark.extra_credit, ("extra_credit",)),
    (lambda mark: mark.comment, ("comment",)),
]


def compute_adjustment(submitted: Mark, base: Mark, rubric: Rubric, entry: MarkingEntry) -> Mark:
    """Return `submitted` with its typed points expressed as an adjustment to the rubric's total."""
    if not submitted.item_fractions or submitted.points is None:
        return submitted
    has_same_items = submitted.item_fractions == base.item_fractions
    if base.adjustment and has_same_items and submitted.points == base.points:
        # The page filled these points in, and the rubric may have changed since.
        return replace(submitted, adjustment=base.adjustment)
    total = rubric.compute_points(submitted.item_fractions, entry.maximum, entry.auto_score)
    return replace(submitted, adjustment=round(submitted.points - total, 4))


def apply_rubric(mark: Mark, rubric: Rubric, entry: MarkingEntry) -> Mark:
    """Return `mark` with the items and points that `rubric` gives it, if it has any item."""
    if not mark.item_fractions:
        return mark
    chosen = mark.item_fractions
    fractions = {item.id: chosen[item.id] for item in rubric.items if item.id in chosen}
    points = rubric.compute_points(fractions, entry.maximum, entry.auto_score, mark.adjustment)
    return replace(mark, item_fractions=fractions, points=points)


def save_mark(
    gradebook: Gradebook, entry: MarkingEntry, answer: StudentAnswer, mark: Mark, marker: str
) -> None:
    """Store `mark` for `entry`, and add it to the history."""
    text = answer.history_text
    last = next(iter(marking_queries.read_mark_history(gradebook, entry)), Mark())
    get_nbgrader_values = attrgetter("points", "extra_credit", "comment")
    if get_nbgrader_values(entry.mark) != get_nbgrader_values(last):
        # The formgrader saved the current mark, and keeps no history of its own.
        marking_queries.append_mark_revision(gradebook, entry, text, entry.mark, "The formgrader")
    marking_queries.write_mark(gradebook, entry, mark)
    marking_queries.append_mark_revision(gradebook, entry, text, mark, marker)


def list_frequent_comments(gradebook: Gradebook, cell_id: str) -> list[str]:
    """Return the paragraphs of recent comments on `cell_id`, the most frequent first."""
    comments = marking_queries.read_recent_comments(gradebook, cell_id, RECENT_REVISION_COUNT)
    counts = Counter(paragraph.strip() for text in comments for paragraph in text.split("\n\n"))
    return [paragraph for paragraph, _ in counts.most_common(40) if paragraph]


def update_rubric(gradebook: Gradebook, cell_id: str, question: Question, rubric: Rubric) -> int:
    """Replace revision `rubric.revision` with `rubric`. Return how many scores changed."""
    current = marking_queries.read_rubric(gradebook, cell_id) or question.rubric
    if rubric.revision != current.revision:
        raise UserError("Another marker has just changed this rubric: reload the page to see it.")
    rubric = msgspec.structs.replace(rubric, revision=rubric.revision + 1)
    marking_queries.write_rubric(gradebook, cell_id, rubric)
    changed_count = 0
    for entry in marking_queries.read_entries(gradebook, cell_id=cell_id):
        if (mark := apply_rubric(entry.mark, rubric, entry)) != entry.mark:
            marking_queries.rescore_mark(gradebook, entry, mark)
            changed_count += mark.points != entry.mark.points
    return changed_count
