"""Write grading results to the gradebook, preserving manual marks, comments and flags."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from d2lmini.common.serialization import decode, encode
from d2lmini.course.notebook_spec import NotebookSpec, get_max_points
from d2lmini.grading.autograder.scoring import NotebookResult
from d2lmini.grading.models.issues import ScoreChangeCause
from d2lmini.grading.models.questions import list_questions
from d2lmini.grading.models.score_changes import ScoreChange
from d2lmini.grading.reports.review_issues import list_review_issues
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.graded_notebooks import SHOWN_SUFFIX
from d2lmini.grading.storage.result_queries import NotebookUpdate, write_results
from d2lmini.grading.storage.tables import StoredNotebookResult, SubmissionKey, SubmissionRecord


@dataclass(frozen=True)
class InputDigests:
    """Digests of the inputs that determine a submission's results."""

    submission: str
    tests: str
    fingerprint: str  # of both, the timeouts and the package version


def save_results(
    gradebook: Gradebook,
    key: SubmissionKey,
    digests: InputDigests,
    results: Mapping[str, tuple[NotebookSpec, NotebookResult]],
    submitted_ids: Collection[str],
    changed_answers: Collection[tuple[str, str]],
) -> None:
    """Store `results`: by notebook ID, the revision that was used and the result.

    `changed_answers` are the notebook and grade IDs of answers edited since nbgrader graded them.
    """
    with gradebook.begin_transaction():
        record = gradebook.get_or_create_record(*key)
        previous, updates, encoded = record.decode_results(), {}, {}
        is_changed = record.submission_digest != digests.submission
        for name, (spec, result) in results.items():
            changed_ids = {grade_id for notebook, grade_id in changed_answers if notebook == name}
            if name in previous and is_changed:
                old, new = previous[name].result.answer_digests, result.answer_digests
                differing = (each for each in old.keys() & new.keys() if old[each] != new[each])
                changed_ids = {each.removesuffix(SHOWN_SUFFIX) for each in differing}
            maxima = {grade_id: get_max_points(c) for grade_id, c in spec.graded_cells.items()}
            stored = StoredNotebookResult(result, maxima, name in submitted_ids)
            updates[name], encoded[name] = NotebookUpdate(spec, stored, changed_ids), encode(stored)
        before, after = write_results(gradebook, key, updates, previous, _find_commented_questions)

        if record.submission_digest and is_changed:
            record.flagged_issues = []  # a review of the previous submission does not carry over
        _record_score_change(record, digests, before, after)
        record.results, record.fingerprint = encoded, digests.fingerprint
        record.submission_digest, record.tests_digest = digests.submission, digests.tests
        record.error_message = record.unreadable_reason = record.feedback_digest = ""
        update_flag(gradebook, record)


def update_flag(gradebook: Gradebook, record: SubmissionRecord) -> None:
    """Set nbgrader's flag if `record` has a new review issue. Never clear a marker's flag."""
    issues = list_review_issues(record)
    if issues == record.flagged_issues and (issues or not record.auto_flagged_id):
        return
    row_ids = gradebook.read_notebook_ids(*record.key)
    if not row_ids:
        return
    if set(issues) - set(record.flagged_issues):
        if not gradebook.read_flagged_ids(*record.key):
            results = record.decode_results()
            notebook_ids = {name for name, each in results.items() if each.result.review_issues}
            row_id = row_ids[min(notebook_ids & row_ids.keys() or row_ids)]
            gradebook.set_flag(row_id, True)
            record.auto_flagged_id = row_id
    elif not issues:
        if record.auto_flagged_id in row_ids.values():
            gradebook.set_flag(record.auto_flagged_id, False)
        record.auto_flagged_id = ""
    record.flagged_issues = issues


def _find_commented_questions(spec: NotebookSpec, commented_cells: set[str]) -> set[str]:
    """Return the questions whose own cell, or an answer that they test, is in `commented_cells`."""
    questions = list_questions(spec).items()
    return {name for name, each in questions if commented_cells & {name, *each.answer_names}}


def _record_score_change(
    record: SubmissionRecord,
    digests: InputDigests,
    before: list[float] | None,
    after: list[float] | None,
) -> None:
    if not record.submission_digest:
        cause = ScoreChangeCause.FIRST_RUN
    elif record.submission_digest != digests.submission:
        cause = ScoreChangeCause.SUBMISSION_CHANGED
    elif record.tests_digest != digests.tests:
        cause = ScoreChangeCause.TESTS_CHANGED
    else:
        cause = ScoreChangeCause.RERUN
    last = decode(record.score_change, ScoreChange) if record.score_change else None
    if before and after and before != after:
        # Merge with a change that an interrupted run did not report.
        start = last.before if last and not last.is_reported else before
        record.score_change = encode(ScoreChange(start, after, cause)) if start != after else {}
    elif last and last.is_reported and cause == ScoreChangeCause.SUBMISSION_CHANGED:
        record.score_change = {}


def list_unreported_changes(gradebook: Gradebook) -> dict[SubmissionKey, ScoreChange]:
    """Return the score changes that `grade` has not printed, the largest loss first."""
    records = [record for record in gradebook.read_records().values() if record.score_change]
    changes = [(record.key, decode(record.score_change, ScoreChange)) for record in records]
    changes.sort(key=lambda item: item[1].after[0] - item[1].before[0])
    return {key: change for key, change in changes if not change.is_reported}


def mark_changes_reported(gradebook: Gradebook, changes: dict[SubmissionKey, ScoreChange]) -> None:
    with gradebook.begin_transaction():
        for key, change in changes.items():
            record = gradebook.get_or_create_record(*key)
            record.score_change = encode(replace(change, is_reported=True))
