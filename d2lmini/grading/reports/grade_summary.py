"""Compute each submission's score, status and issues from the gradebook."""

from dataclasses import replace

from d2lmini.common.serialization import decode
from d2lmini.grading.ingestion.attempt_selection import label_attempts
from d2lmini.grading.ingestion.lms_status import list_status_notes
from d2lmini.grading.models.grades import GradeStatus, SubmissionGrade, format_points
from d2lmini.grading.models.issues import Issue, IssueCode, ScoreChangeCause, wrap_messages
from d2lmini.grading.models.late_penalties import round_late_penalty
from d2lmini.grading.models.rubrics import format_change
from d2lmini.grading.models.score_changes import ScoreChange
from d2lmini.grading.models.submissions import AttemptNotebook
from d2lmini.grading.reports.review_issues import list_review_issues
from d2lmini.grading.storage.grade_queries import (
    CellGrade,
    SubmissionRows,
    compute_cell_points,
    read_notebook_maxima,
    read_table_rows,
)
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.marking_queries import RubricUse, read_rubric_uses
from d2lmini.grading.storage.tables import NOT_GRADED_MESSAGE, SubmissionRecord

LOSS_CODES = (IssueCode.POINTS_FELL, IssueCode.POINTS_FELL_IN_UNCERTAIN_DOWNLOAD)


def read_grades(gradebook: Gradebook, student_id: str | None = None) -> list[SubmissionGrade]:
    """Return the grade of each submitted or expected assignment, of everyone or of `student_id`."""
    records = gradebook.read_records(student_id=student_id)
    rows, notebook_maxima = read_table_rows(gradebook, student_id), read_notebook_maxima(gradebook)
    grades, rubric_uses = [], read_rubric_uses(gradebook, student_id)
    for key, record in records.items():
        if record.is_submitted or record.is_on_roster or record.is_excused:
            maxima = notebook_maxima.get(record.assignment_id, {})
            grade = SubmissionGrade(
                *key,
                score=None,
                max_score=sum(maxima.values()) if maxima else None,
                status="missing",
                issues=[Issue(IssueCode.NOT_SUBMITTED)],
                student_name=record.student_name,
                notebook_ids=tuple(sorted(maxima)),
                attempt_labels=_label_attempts(record),
            )
            grade = _complete_grade(grade, record, rows[key])
            grade = replace(grade, issues=[*grade.issues, *list_status_notes(record)])
            grade.rubric_lines.update(_explain_marks(grade, rows[key].grades, rubric_uses[key]))
            grades.append(grade)
    return grades


def _label_attempts(record: SubmissionRecord) -> tuple[tuple[str, str], ...]:
    """Return each attempt's directory name and label, or nothing if there is only one attempt."""
    attempts = decode(record.attempt_notebooks, list[AttemptNotebook])
    selected = decode(list(record.selected_notebooks.values()), list[AttemptNotebook])
    labels = label_attempts(attempts, selected)
    return tuple(labels.items()) if len(labels) > 1 else ()


def _explain_marks(
    grade: SubmissionGrade,
    cell_grades: list[CellGrade],
    rubric_uses: dict[tuple[str, str], RubricUse],
) -> dict[str, list[str]]:
    """Return the rubric lines that add up to each marked cell's points in `grade`."""
    explanations = {}
    for cell_grade in cell_grades:
        key = grade.get_cell_key(cell_grade.notebook, cell_grade.cell)
        if grade.points.get(key) is None:
            continue
        lines = []
        rubric_use = rubric_uses.get((cell_grade.notebook, cell_grade.cell))
        if rubric_use and cell_grade.manual_score is not None:
            (rubric, fractions), maximum = rubric_use, grade.max_points[key]
            points = min(cell_grade.manual_score, maximum)
            lines = rubric.explain_points(fractions, points, maximum, cell_grade.auto_score)
        if cell_grade.extra_credit:
            lines.append(f"Extra credit: {format_change(cell_grade.extra_credit)}")
        if lines:
            explanations[key] = lines
    return explanations


def _complete_grade(
    grade: SubmissionGrade, record: SubmissionRecord, rows: SubmissionRows
) -> SubmissionGrade:
    """Return `grade`, which starts as missing, with the status and score that `record` gives it."""
    if record.is_excused:
        return replace(grade, status="excused", issues=[Issue(IssueCode.EXCUSED)])
    if record.is_submitted:
        if record.is_graded and rows.notebooks:
            return _apply_results(grade, record, rows)
        message = record.unreadable_reason or record.error_message or NOT_GRADED_MESSAGE
        issues = [*wrap_messages(message), *record.review_issues, *record.notes]
        status: GradeStatus = "unreadable" if record.unreadable_reason else "needs_review"
        grade = replace(grade, status=status, issues=issues)
    if record.manual_score is None:
        return grade
    return _apply_manual_score(grade, record, record.manual_score)


def _apply_manual_score(
    grade: SubmissionGrade, record: SubmissionRecord, points: float
) -> SubmissionGrade:
    """Return `grade` with the `points` from the review queue, less the late penalty."""
    earned = points if grade.max_score is None else min(points, grade.max_score)
    penalty = round_late_penalty(record.manual_score_penalty or 0, earned)
    issues = [Issue(IssueCode.SCORED_MANUALLY), *record.late_review_issues]
    issues += [*_describe_penalty(penalty), *record.late_notes]
    return replace(
        grade,
        score=round(earned - penalty, 4),
        status="needs_review" if record.late_review_issues else "graded",
        issues=[*issues, *grade.issues],
        late_penalty=round(penalty, 4),
        comments={"": record.manual_comment} if record.manual_comment else {},
    )


def _apply_results(
    grade: SubmissionGrade, record: SubmissionRecord, rows: SubmissionRows
) -> SubmissionGrade:
    """Return `grade` with the score, status and issues of an autograded submission."""
    grade = _add_cell_grades(grade, record, rows)
    is_flagged = any(notebook.flagged for notebook in rows.notebooks)
    review_issues = list_review_issues(record)
    issues = [*review_issues, *record.late_review_issues]
    for stored in record.decode_results().values():
        issues += stored.result.info_issues
    issues += [*record.notes, *record.variant_notes]
    if is_flagged and not review_issues:
        issues.append(Issue(IssueCode.FLAGGED_BY_MARKER))

    pending = [cell_grade for cell_grade in rows.grades if cell_grade.needs_manual_grade]
    for cell_grade in sorted(pending, key=lambda each: (each.notebook, each.cell)):
        key = grade.get_cell_key(cell_grade.notebook, cell_grade.cell)
        title = grade.titles.get(key, cell_grade.cell)
        if cell_grade.manual_score is None and cell_grade.auto_score is None:
            issues.append(Issue(IssueCode.AWAITS_MARKING, {"title": title}))
        else:
            issues.append(Issue(IssueCode.MARK_OUTDATED, {"title": title}))

    earned = max(0, sum(score or 0 for score in grade.points.values()))
    penalties = [notebook.late_submission_penalty or 0 for notebook in rows.notebooks]
    penalty = round_late_penalty(sum(penalties), earned)
    issues += [*_describe_penalty(penalty), *record.late_notes]
    if record.score_change:
        change = decode(record.score_change, ScoreChange)
        has_fallen = change.after[0] < change.before[0]
        is_reported = any(each.code in LOSS_CODES for each in review_issues)
        if (has_fallen or change.cause != ScoreChangeCause.SUBMISSION_CHANGED) and not is_reported:
            issues.append(Issue(IssueCode.POINTS_CHANGED, change.get_parameters()))

    status: GradeStatus = "needs_marking" if pending else "graded"
    return replace(
        grade,
        score=round(earned - penalty, 4),
        max_score=sum(grade.max_points.values()),
        status="needs_review" if is_flagged or record.late_review_issues else status,
        issues=list(dict.fromkeys(issues)),
        has_unmarked_answer=bool(pending),
        late_penalty=round(penalty, 4),
    )


def _describe_penalty(penalty: float) -> list[Issue]:
    return [Issue(IssueCode.LATE_PENALTY, {"points": format_points(penalty)})] if penalty else []


def _add_cell_grades(
    grade: SubmissionGrade, record: SubmissionRecord, rows: SubmissionRows
) -> SubmissionGrade:
    """Return `grade` with each cell's title, maximum, points, mistake and comment."""
    stored = record.decode_results()
    grade = replace(grade, notebook_ids=tuple(sorted(stored)))
    for notebook in grade.notebook_ids:
        result, prefix = stored[notebook].result, grade.get_cell_key(notebook, "")
        for cell, maximum in stored[notebook].maxima.items():
            grade.max_points[prefix + cell] = maximum
            title = result.titles.get(cell, cell)
            grade.titles[prefix + cell] = f"{notebook}, {title}" if prefix else title
        for cell, answer_digest in result.answer_digests.items():
            grade.answer_digests[prefix + cell] = answer_digest
        grade.mistakes.update({prefix + cell: text for cell, text in result.mistakes.items()})
    cell_grades = {grade.get_cell_key(each.notebook, each.cell): each for each in rows.grades}
    for key, maximum in grade.max_points.items():
        if cell_grade := cell_grades.get(key):
            is_unmarked = cell_grade.needs_manual_grade and cell_grade.manual_score is None
            is_unscored = is_unmarked and cell_grade.auto_score is None
            grade.points[key] = None if is_unscored else compute_cell_points(cell_grade, maximum)
            if cell_grade.needs_manual_grade and not is_unscored:
                grade.outdated_marks[key] = True
            if cell_grade.auto_score is not None and grade.points[key] != cell_grade.auto_score:
                grade.overridden_points[key] = cell_grade.auto_score
    for comment in sorted(rows.comments, key=lambda comment: (comment.notebook, comment.cell)):
        if comment.manual_comment:
            key = grade.get_cell_key(comment.notebook, comment.cell)
            grade.comments[key] = comment.manual_comment
    return grade
