"""Render a student's feedback page."""

from collections.abc import Iterable, Mapping
from typing import Any

from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.reports import html_rendering
from d2lmini.grading.reports.feedback_cells import build_student_view


def render_feedback(grade: SubmissionGrade, cells: Iterable[Mapping[str, Any]]) -> bytes:
    """Return the HTML page for `grade`, with the `cells` of its graded notebook."""
    views = [build_student_view(cell, grade) for cell in cells if "d2lmini" in cell["metadata"]]
    return html_rendering.render_template("feedback.html", grade=grade, cells=views)
