"""Write grades.csv, exercises.csv and totals.csv."""

from collections import defaultdict
from pathlib import Path

from d2lmini.grading.lms.spreadsheets import write_csv
from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.models.mistakes import format_mistake

GRADES_FILE, EXERCISES_FILE, TOTALS_FILE = "grades.csv", "exercises.csv", "totals.csv"
CSV_FILES = (GRADES_FILE, EXERCISES_FILE, TOTALS_FILE)


def write_csv_reports(
    root: Path, grades: list[SubmissionGrade], assignment_order: list[str]
) -> None:
    """Write the three `CSV_FILES` for `grades` in the directory `root`."""
    grade_rows: list[list[object]] = []
    exercise_rows: list[list[object]] = []
    for grade in grades:
        key = grade.student_id, grade.assignment_id
        scores = map(_format_value, (grade.score, grade.max_score))
        details = grade.student_name, _format_value(grade.late_penalty), _join_comments(grade)
        grade_rows.append([*key, *scores, grade.status, grade.note, *details])
        for name, points in grade.points.items():
            scores = map(_format_value, (points, grade.max_points[name]))
            mistake = format_mistake(grade.mistakes.get(name, ""))
            exercise_rows.append([*key, name, *scores, mistake])
    header = ["student", "lesson", "score", "max_score", "status", "note", "name", "late_penalty"]
    write_csv(root / GRADES_FILE, [*header, "comments"], grade_rows)
    header = ["student", "lesson", "exercise", "score", "max_score", "mistake"]
    write_csv(root / EXERCISES_FILE, header, exercise_rows)
    _write_totals(root, grades, assignment_order)


def _write_totals(root: Path, grades: list[SubmissionGrade], assignment_order: list[str]) -> None:
    """Write totals.csv. A student's maximum sums the editions answered, except excused ones."""
    default_maxima: dict[str, float] = defaultdict(float)
    by_student = defaultdict(list)
    for grade in grades:
        by_student[grade.student_id].append(grade)
        if assignment_id := grade.assignment_id:
            default_maxima[assignment_id] = max(default_maxima[assignment_id], grade.max_score or 0)
    assignment_ids, table = sorted(default_maxima, key=assignment_order.index), []
    for student_id, student_grades in by_student.items():
        scores = {grade.assignment_id: grade.score for grade in student_grades}
        maxima = {grade.assignment_id: grade.counted_maximum for grade in student_grades}
        total = round(sum(score or 0 for score in scores.values()), 4)
        max_total = round(sum((default_maxima | maxima).values()), 4)
        is_final = all(grade.is_final or grade.is_excused for grade in student_grades)
        numbers = [*map(scores.get, assignment_ids), total, max_total]
        name = next((grade.student_name for grade in student_grades if grade.student_name), "")
        table.append([student_id, name, *map(_format_value, numbers), "yes" if is_final else "no"])
    header = ["student", "name", *assignment_ids, "total", "max_total", "final"]
    write_csv(root / TOTALS_FILE, header, table)


def _format_value(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _join_comments(grade: SubmissionGrade) -> str:
    return " ".join(f"{name}: {text}" if name else text for name, text in grade.comments.items())
