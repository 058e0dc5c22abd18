"""Sum the grades of assignments that the LMS treats as one, and that share a score column."""

from collections import defaultdict
from dataclasses import replace

from d2lmini.grading.models.grades import SubmissionGrade

# A sum has the first of these that any of its parts has.
STATUS_PRECEDENCE = ["unreadable", "needs_review", "needs_marking", "graded", "missing", "excused"]


def sum_assignments(
    grades: list[SubmissionGrade], assignment_ids: list[str], sum_id: str
) -> list[SubmissionGrade]:
    """Return `grades`, with each student's in `assignment_ids` replaced by one in `sum_id`.

    A missing assignment counts as 0. An excused one counts in neither the score nor the maximum.
    """
    maxima, parts_by_student, unreadable = {}, defaultdict(list), {}
    for grade in grades:
        if grade.assignment_id in assignment_ids:
            parts_by_student[grade.student_id].append(grade)
            if grade.max_score:
                maxima[grade.assignment_id] = grade.max_score
        elif not grade.assignment_id and grade.status == "unreadable":
            unreadable[grade.student_id] = grade
    result = [grade for grade in grades if grade.assignment_id not in assignment_ids]
    for student_id, parts in parts_by_student.items():
        worst = min(parts, key=lambda part: STATUS_PRECEDENCE.index(part.status))
        if len(parts) < len(assignment_ids) or any(part.status == "missing" for part in parts):
            worst = unreadable.get(student_id, worst)  # that file may be the missing assignment
        scores = [part.score for part in parts if part.status not in ("missing", "excused")]
        max_points = maxima | {part.assignment_id: part.counted_maximum for part in parts}
        total = replace(
            worst,
            assignment_id=sum_id,
            score=sum(score or 0 for score in scores) if scores and None not in scores else None,
            max_score=sum(max_points.values()),
            late_penalty=sum(part.late_penalty for part in parts),
            # The exported comment then lists assignments instead of exercises.
            points=dict.fromkeys(max_points, 0) | {p.assignment_id: p.score or 0 for p in parts},
            max_points=max_points,
            titles={},
            comments={part.assignment_id: " ".join(part.comments.values()) for part in parts},
            rubric_lines={},
        )
        result.append(total)
    return result
