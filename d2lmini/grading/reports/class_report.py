"""The instructor's `report.html`, and its summary for the terminal."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from d2lmini.common.filesystem import write_atomically
from d2lmini.common.serialization import FrozenRecord
from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.models.mistakes import MistakeCode, format_mistake
from d2lmini.grading.reports import html_rendering

STATUS_PRIORITY = {"needs_review": 0, "unreadable": 1, "graded": 2}
MAX_SUMMARY_LINE_COUNT = 15
MAX_NOTE_LENGTH = 300
MIN_FAILURE_COUNT = 3


class SimilarAnswerPair(FrozenRecord, frozen=True):
    """Two students' answers to one question that are nearly the same."""

    assignment_id: str = msgspec.field(name="lesson")
    question: str = msgspec.field(name="question")
    is_code: bool = msgspec.field(name="is_code")
    students: list[str] = msgspec.field(name="students")
    answers: list[str] = msgspec.field(name="answers")
    similarity: float = msgspec.field(name="share")  # the fraction of rare n-grams shared


def write_report(
    root: Path,
    grades: list[SubmissionGrade],
    get_feedback_path: Callable[[str, str], Path],
    pairs: Sequence[SimilarAnswerPair],
    assignment_order: list[str],
) -> None:
    def build_link(path: Path) -> str:
        return quote(path.relative_to(root).as_posix())

    def list_attempt_links(grade: SubmissionGrade) -> list[tuple[str, str]]:
        """Return the label and URL of each submitted file in which a browser runs no script."""
        attempt_paths = (root / "attempts" / grade.student_id / grade.assignment_id).glob("*/*")
        paths = sorted(path for path in attempt_paths if path.suffix.lower() in (".ipynb", ".pdf"))
        return [(grade.label_file(path.parent.name, path.name), build_link(path)) for path in paths]

    scored = defaultdict(list)
    for grade in grades:
        if grade.score is not None:
            scored[grade.assignment_id].append(grade)
    page = html_rendering.render_template(
        "report.html",
        grades=grades,
        names={grade.student_id: grade.student_name or grade.student_id for grade in grades},
        statuses=Counter(grade.status for grade in grades).most_common(),
        grades_to_review=select_grades_to_review(grades),
        assignments=[
            _compute_assignment_statistics(scored[name])
            for name in assignment_order
            if name in scored
        ],
        pairs=pairs,
        build_feedback_link=lambda *key: build_link(get_feedback_path(*key)),
        list_attempt_links=list_attempt_links,
    )
    write_atomically(root / "report.html", page)


def format_summary(grades: list[SubmissionGrade], current_ids: Collection[str] = ()) -> list[str]:
    """Return the summary's lines, with the assignments in `current_ids` listed first."""
    statuses = Counter(grade.status for grade in grades).most_common()
    lines = [", ".join(f"{count} {status}" for status, count in statuses) + "."] if grades else []
    to_review = select_grades_to_review(grades)
    listed = [each for each in to_review if each.assignment_id in current_ids or not each.is_final]
    listed.sort(key=lambda grade: grade.assignment_id not in current_ids)
    for grade in listed[:MAX_SUMMARY_LINE_COUNT]:
        note = grade.note[:MAX_NOTE_LENGTH] + ("..." if len(grade.note) > MAX_NOTE_LENGTH else "")
        subject = f"{grade.student_label}, {grade.assignment_id or 'no lesson'}, {grade.status}"
        lines.append(replace_unprintable(f"  {subject}: {note}"))
    if len(listed) > MAX_SUMMARY_LINE_COUNT:
        lines.append(f"  ... and {len(listed) - MAX_SUMMARY_LINE_COUNT} more, in report.html.")
    for assignment_id in sorted(current_ids):
        assignment_grades = [grade for grade in grades if grade.assignment_id == assignment_id]
        lines += [
            f"Nobody passed {title} in {assignment_id}: check that the lesson's own answer does."
            for title in _find_unpassed_tests(assignment_grades)
        ]
    return lines


def replace_unprintable(line: str) -> str:
    """Return `line` with spaces for control characters, which a student's filename may contain."""
    return "".join(c if c.isprintable() else " " for c in line)


def _find_unpassed_tests(grades: list[SubmissionGrade]) -> list[str]:
    """Return the titles of tests that several students attempted and all failed."""
    failed = Counter(
        (key, grade.titles.get(key, key))
        for grade in grades
        for key, mistake in grade.mistakes.items()
        if mistake != MistakeCode.NOT_ATTEMPTED and grade.max_points.get(key)
    )
    passed = {key for grade in grades for key, points in grade.points.items() if points}
    return [
        title
        for (key, title), count in failed.items()
        if count >= MIN_FAILURE_COUNT and key not in passed
    ]


def select_grades_to_review(grades: list[SubmissionGrade]) -> list[SubmissionGrade]:
    """Return the `grades` that need review, are unreadable or scored 0, the most urgent first."""
    selected = (grade for grade in grades if grade.status != "graded" or grade.score == 0)
    listed = (grade for grade in selected if grade.status in STATUS_PRIORITY)
    return sorted(listed, key=lambda grade: STATUS_PRIORITY[grade.status])


def _compute_assignment_statistics(grades: list[SubmissionGrade]) -> dict[str, Any]:
    scores, maximum = [grade.score or 0 for grade in grades], grades[0].max_score or 0
    deciles = Counter(min(10, int(round(10 * score / (maximum or 1), 6))) for score in scores)
    titles = {key: title for grade in grades for key, title in grade.titles.items()}
    return {
        "name": grades[0].assignment_id,
        "count": len(grades),
        "provisional": sum(not grade.is_final for grade in grades),
        "mean": statistics.fmean(scores),
        "median": statistics.median(scores),
        "maximum": maximum,
        "histogram": [deciles[decile] for decile in range(11)],
        "exercises": [
            _compute_exercise_statistics(key, title, grades) for key, title in titles.items()
        ],
    }


def _compute_exercise_statistics(
    key: str, title: str, grades: list[SubmissionGrade]
) -> dict[str, Any]:
    grades = [grade for grade in grades if key in grade.points]
    mistakes = Counter(
        format_mistake(grade.mistakes[key]) for grade in grades if key in grade.mistakes
    )
    scores = [grade.points[key] or 0 for grade in grades]
    # A practice exercise has no points, so it passes if it has no mistake.
    has_full_marks = [
        score >= grade.max_points[key] if grade.max_points[key] else key not in grade.mistakes
        for grade, score in zip(grades, scores, strict=True)
    ]
    return {
        "title": title,
        # Blank answers score 0 at once, so the rate is biased until all are marked.
        "pending_count": sum(grade.points[key] is None for grade in grades),
        "rate": round(100 * statistics.fmean(has_full_marks or [0])),
        "mean": statistics.fmean(scores or [0]),
        "maximum": max((grade.max_points[key] for grade in grades), default=0),
        "mistakes": mistakes.most_common(3),
    }
