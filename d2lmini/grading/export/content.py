"""The score, the comment and the feedback pages that one grade sends to an LMS."""

from dataclasses import replace

from d2lmini.grading.lms.base import LmsAdapter
from d2lmini.grading.models.grades import POINT_DECIMALS, SubmissionGrade, format_points
from d2lmini.grading.reports.publisher import render_feedback_page
from d2lmini.grading.storage.class_directory import ClassDirectory


def scale_score(grade: SubmissionGrade, maximum: float | None, lms: LmsAdapter) -> tuple[str, bool]:
    """Return the score of `grade` out of `maximum`, and whether `maximum` capped it."""
    score = grade.score or 0.0
    if maximum and grade.max_score:
        score *= maximum / grade.max_score
    if maximum and round(score, POINT_DECIMALS) > maximum and not lms.accepts_extra_points:
        return format_points(maximum), True
    return format_points(score), False


def format_page_filename(notebook_id: str, digest: str) -> str:
    """Return the filename of a page that `publish` sends in the update with `digest`."""
    return f"{notebook_id}_feedback_{digest[:8]}.html"


def load_feedback_pages(
    class_directory: ClassDirectory, grade: SubmissionGrade, display_name: str = ""
) -> dict[str, bytes]:
    """Return the pages by notebook id, with any `display_name` instead of the student's name."""
    paths = class_directory.list_feedback_paths(grade.student_id, grade.assignment_id)
    if display_name in ("", grade.student_name):
        return {path.stem: path.read_bytes() for path in paths}
    grade = replace(grade, student_name=display_name)
    return {path.stem: render_feedback_page(class_directory, grade, path.stem) for path in paths}


def build_comment_lines(grade: SubmissionGrade) -> list[str]:
    """Return the score, each exercise that lost points or has a comment, and any penalty."""
    label = "Score" if grade.is_final else "Score so far"
    score, total = (format_points(points or 0) for points in (grade.score, grade.max_score))
    lines = [f"{label}: {score} of {total} points."]
    for cell_id in dict.fromkeys([*grade.points, *grade.comments]):
        points, maximum = grade.points.get(cell_id), grade.max_points.get(cell_id)
        comment, rubric_lines = grade.comments.get(cell_id, ""), grade.rubric_lines.get(cell_id, [])
        is_scored = points is not None and maximum is not None
        if comment or rubric_lines or (is_scored and points != maximum):
            # A comment on the whole submission has the cell id "".
            title = grade.titles.get(cell_id, cell_id) or "Comment"
            score = f" {format_points(points or 0)} of {format_points(maximum or 0)}."
            lines.append(f"{title}:{score if is_scored else ''} {comment}".strip())
            lines += [f"• {line}" for line in rubric_lines]
    if grade.late_penalty:
        lines.append(f"Late penalty: {format_points(grade.late_penalty)}.")
    return lines
