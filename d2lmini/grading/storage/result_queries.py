"""Write autograding results to nbgrader's tables, keeping the markers' scores and comments."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from nbgrader import api
from sqlalchemy import bindparam, delete, insert, select

from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.grading.storage.grade_queries import compute_cell_points
from d2lmini.grading.storage.gradebook import Gradebook, build_cell_fields
from d2lmini.grading.storage.tables import StoredNotebookResult, SubmissionKey

Totals = list[float] | None  # the points and their maximum; None if nothing was ever graded
QuestionFinder = Callable[[NotebookSpec, set[str]], set[str]]  # from cell names to question names
Row = dict[str, Any]

# Rows are written in bulk, by statements that are built once. The ORM takes twice as long.
GRADES, COMMENTS, CELLS = api.Grade.__table__, api.Comment.__table__, api.BaseCell.__table__
NOTEBOOKS, SUBMITTED = api.Notebook.__table__, api.SubmittedNotebook.__table__
ASSIGNMENTS, SUBMISSIONS = api.Assignment.__table__, api.SubmittedAssignment.__table__
ASSIGNMENT_ID = select(ASSIGNMENTS.c.id).filter_by(name=bindparam("assignment")).scalar_subquery()
STUDENT_INSERT = insert(api.Student.__table__).prefix_with("OR IGNORE")
SUBMISSION_INSERT = insert(SUBMISSIONS).values(
    student_id=bindparam("student"), assignment_id=ASSIGNMENT_ID
)
NOTEBOOKS_QUERY = (
    select(NOTEBOOKS.c.name, NOTEBOOKS.c.id, SUBMISSIONS.c.id, SUBMITTED.c.id)
    .join_from(SUBMISSIONS, NOTEBOOKS, NOTEBOOKS.c.assignment_id == SUBMISSIONS.c.assignment_id)
    .outerjoin(
        SUBMITTED,
        (SUBMITTED.c.assignment_id == SUBMISSIONS.c.id)
        & (SUBMITTED.c.notebook_id == NOTEBOOKS.c.id),
    )
    .where(SUBMISSIONS.c.student_id == bindparam("student"))
    .where(SUBMISSIONS.c.assignment_id == ASSIGNMENT_ID)
)
CELLS_QUERY = select(CELLS.c["type", "name", "id"]).filter_by(notebook_id=bindparam("notebook"))
ROWS_QUERIES = {
    table: select(table).filter_by(notebook_id=bindparam("notebook"))
    for table in (GRADES, COMMENTS)
}


@dataclass(frozen=True)
class NotebookUpdate:
    """The new result of one notebook."""

    notebook_spec: NotebookSpec  # the revision that graded it
    graded: StoredNotebookResult
    changed_answers: Collection[str]  # names of the cells that changed since the last result


def write_results(
    gradebook: Gradebook,
    key: SubmissionKey,
    updates: Mapping[str, NotebookUpdate],
    previous: Mapping[str, StoredNotebookResult],
    find_questions: QuestionFinder,
) -> tuple[Totals, Totals]:
    """Replace the `previous` results of submission `key`. Return its totals before and after.

    Both are None for a first result, which is no change of score.
    `updates` and `previous` are by notebook name. `find_questions` returns the questions that
    comments on the given cells apply to. Call this inside `gradebook.begin_transaction()`.
    """
    parameters = {"student": key[0], "assignment": key[1]}
    submission = gradebook.get_submission_row(*key)
    previous_totals = _sum_points(submission, previous) if submission else None
    if submission is None:
        gradebook.db.execute(STUDENT_INSERT, {"id": key[0]})
        gradebook.db.execute(SUBMISSION_INSERT, parameters)
    rows = gradebook.db.execute(NOTEBOOKS_QUERY, parameters).all()
    for name, notebook_id, submission_id, submitted_id in rows:
        if name in updates:
            if submitted_id is None:
                submitted_id = api.new_uuid()
                ids = {"id": submitted_id, "assignment_id": submission_id}
                gradebook.db.execute(insert(SUBMITTED), ids | {"notebook_id": notebook_id})
            _write_notebook(gradebook, notebook_id, submitted_id, updates[name], find_questions)
        elif submitted_id:  # the assignment no longer has this notebook
            for table in (GRADES, COMMENTS):
                gradebook.db.execute(delete(table).filter_by(notebook_id=submitted_id))
            gradebook.db.execute(delete(SUBMITTED).filter_by(id=submitted_id))
    if submission is None:
        return None, None
    gradebook.db.flush()
    gradebook.db.expire_all()
    current = {name: each.graded for name, each in updates.items()}
    return previous_totals, previous_totals and _sum_points(submission, current)


def _write_notebook(
    gradebook: Gradebook,
    notebook_id: str,
    submitted_id: str,
    change: NotebookUpdate,
    find_questions: QuestionFinder,
) -> None:
    """Write a grade or a comment for each cell in `change`, and delete the others."""
    spec, result = change.notebook_spec, change.graded.result
    cell_ids = _read_cell_ids(gradebook, notebook_id)
    old_grades, old_comments = (_read_rows(gradebook, t, submitted_id) for t in (GRADES, COMMENTS))
    commented_ids = {cell_id for cell_id, row in old_comments.items() if row["manual_comment"]}
    commented_cells = {name for (_, name), each in cell_ids.items() if each in commented_ids}
    commented = find_questions(spec, commented_cells) if commented_cells else set()
    grades, comments = [], []
    for (cell_class, name), fields in build_cell_fields(spec).items():
        if cell_class is api.SourceCell:
            continue
        cell_id = cell_ids.get((cell_class, name))
        if cell_id is None:  # only an earlier edition has it, so it adds nothing to the maximum
            retired = fields | {"max_score": 0} if fields else {}
            cell = cell_class(name=name, notebook_id=notebook_id, **retired)
            gradebook.db.add(cell)
            gradebook.db.flush()
            cell_id = cell.id
        if cell_class is not api.GradeCell:
            comment = old_comments.get(cell_id) or _create_row(COMMENTS, submitted_id, cell_id)
            auto_comment = "No response." if name in result.blank_ids else None
            comments.append(comment | {"auto_comment": auto_comment})
        elif cell_id in old_comments:  # a marker has commented on a test
            comments.append(old_comments[cell_id])
        if cell_class is not api.SolutionCell:
            grade = old_grades.get(cell_id) or _create_row(GRADES, submitted_id, cell_id)
            score, maximum = result.scores[name], fields["max_score"]
            flags = name in change.changed_answers, name in commented
            needs_mark = _needs_manual_grade(grade, score, maximum, *flags)
            grades.append(grade | {"auto_score": score, "needs_manual_grade": needs_mark})
    for table, old_rows, rows in ((GRADES, old_grades, grades), (COMMENTS, old_comments, comments)):
        if old_rows:  # a row that stays is inserted again with its id
            gradebook.db.execute(delete(table).filter_by(notebook_id=submitted_id))
        if rows:
            gradebook.db.execute(insert(table), rows)


def _read_rows(gradebook: Gradebook, table: Any, submitted_id: str) -> dict[str, Row]:
    """Return a submitted notebook's rows in `table`, by cell id."""
    rows = gradebook.db.execute(ROWS_QUERIES[table], {"notebook": submitted_id}).mappings()
    return {row["cell_id"]: dict(row) for row in rows}


def _create_row(table: Any, submitted_id: str, cell_id: str) -> Row:
    ids = {"id": api.new_uuid(), "notebook_id": submitted_id, "cell_id": cell_id}
    return dict.fromkeys(table.c.keys()) | ids


def _read_cell_ids(gradebook: Gradebook, notebook_id: str) -> dict[tuple[Any, str], str]:
    """Return the ids of a notebook's cells by table and name."""
    rows = gradebook.db.execute(CELLS_QUERY, {"notebook": notebook_id})
    mappers = api.BaseCell.__mapper__.polymorphic_map
    return {(mappers[kind].class_, name): cell_id for kind, name, cell_id in rows}


def _needs_manual_grade(
    grade: Row, score: float | None, maximum: float, answer_changed: bool, has_comment: bool
) -> bool:
    """Return whether `grade` awaits a marker. A mark that `score` outdates is queued again."""
    mark, was_queued = grade["manual_score"], grade["needs_manual_grade"]
    rescored = grade["auto_score"] != score and None not in (grade["auto_score"], score)
    if mark is None and not grade["extra_credit"] and not has_comment:
        return score is None
    if answer_changed:
        return True
    if mark is None:  # extra credit or a comment, beside the automatic score
        return bool(score is None or was_queued or (rescored and has_comment))
    return bool(was_queued or (maximum and (rescored or mark > maximum)))


def _sum_points(submission: Any, graded: Mapping[str, StoredNotebookResult]) -> Totals:
    """Return the points of `submission` and their maximum, or None if it has no grades."""
    earned, possible = [], []
    for submitted in submission.notebooks:
        maxima = graded[submitted.notebook.name].maxima if submitted.notebook.name in graded else {}
        cells = {cell.id: cell for cell in submitted.notebook._base_cells}
        for grade in submitted.grades:
            cell = cells[grade.cell_id]
            possible.append(maxima[cell.name] if cell.name in maxima else cell.max_score)
            earned.append(compute_cell_points(grade, possible[-1]))
    return [round(sum(earned), 4), round(sum(possible), 4)] if possible else None
