"""The handlers of the review queue, and of the form that flags a submission for it."""

import time
from collections import defaultdict
from typing import Any

from d2lmini.common.errors import UserError
from d2lmini.common.hashing import compute_digest
from d2lmini.grading.marking.web import forms
from d2lmini.grading.marking.web.base_handler import MarkingHandler
from d2lmini.grading.models.grades import SubmissionGrade, format_points
from d2lmini.grading.reports.class_report import select_grades_to_review
from d2lmini.grading.reports.deadlines import apply_late_penalties
from d2lmini.grading.reports.grade_summary import read_grades
from d2lmini.grading.storage import marking_queries
from d2lmini.grading.storage.marking_records import ReviewDecision
from d2lmini.grading.storage.tables import SubmissionRecord

MAX_CARD_COUNT = 100
MAX_FILE_COUNT = 20  # for each card

type DecisionsByKey = dict[tuple[str, str], list[ReviewDecision]]


class ReviewQueueHandler(MarkingHandler):
    def get(self) -> None:
        self.render_queue()

    def render_queue(self, rejected: SubmissionGrade | None = None) -> None:
        """Render the queue. `rejected` is the grade that changed since its form was rendered."""
        grades = read_grades(self.gradebook)
        pending = [grade for grade in select_grades_to_review(grades) if not grade.is_final]
        manually_scored = [
            grade for grade in grades if grade.is_final and self.needs_manual_score(grade)
        ]
        shown = pending[:MAX_CARD_COUNT] + manually_scored
        if rejected and rejected not in shown:
            shown.insert(0, rejected)
        decisions: DecisionsByKey = defaultdict(list)
        all_decisions = marking_queries.read_decisions(self.gradebook)
        for decision in all_decisions:
            decisions[decision.student_id, decision.assignment_id].append(decision)
        self.render_page(
            "review.html",
            cards=[self.build_card(grade, decisions) for grade in shown],
            pending_count=len(pending),
            omitted_count=len(pending[MAX_CARD_COUNT:]),
            recent_decisions=[each for each in reversed(all_decisions) if each.is_resolved][:20],
            rejected=rejected,
        )

    def build_card(self, grade: SubmissionGrade, decisions: DecisionsByKey) -> dict[str, Any]:
        """Return the values that review.html displays for `grade`."""
        key = grade.student_id, grade.assignment_id
        directory = self.class_directory.get_directory("attempts", *key)
        files = sorted(path for path in directory.glob("*/**/*") if path.is_file())
        labels = [grade.label_file(p.relative_to(directory).parts[0], p.name) for p in files]
        if not files:  # `nbgrader collect` stores no attempts
            files = sorted(self.class_directory.get_directory("submitted", *key).glob("*.ipynb"))
            labels = [path.name for path in files]
        record = self.get_record(grade)
        return {
            "grade": grade,
            "version": self.compute_version(grade),
            "decisions": decisions[key],
            "has_late_issue": bool(record.late_review_issues),
            "points": forms.format_input(record.manual_score),
            "comment": record.manual_comment,
            "needs_manual_score": self.needs_manual_score(grade),
            "notebook_ids": self.gradebook.read_notebook_ids(*key) if grade.points else {},
            "files": [
                (label, path.relative_to(self.class_directory.root).as_posix(), path.stat().st_size)
                for label, path in zip(labels[:MAX_FILE_COUNT], files, strict=False)
            ],
        }

    def get_record(self, grade: SubmissionGrade) -> SubmissionRecord:
        return self.gradebook.get_or_create_record(grade.student_id, grade.assignment_id)

    def needs_manual_score(self, grade: SubmissionGrade) -> bool:
        """Return whether `grade` has no autograded score, so that a marker must give one."""
        if grade.points:
            return False
        return grade.score is None or self.get_record(grade).manual_score is not None

    def compute_version(self, grade: SubmissionGrade) -> str:
        """Return a digest of the attempts, score, issues and decisions that a review concerns."""
        record = self.get_record(grade)
        decision_count = marking_queries.count_decisions(self.gradebook, *record.key)
        state = grade.answer_digests, grade.status, grade.score, grade.note
        return compute_digest({}, record.attempt_notebooks, state, decision_count)

    def post(self) -> None:
        marker, student_id = self.required_marker, self.get_form_field("student")
        key = student_id, self.get_form_field("lesson")
        with self.gradebook.begin_transaction():
            grade = self.read_grade(*key)
            is_current = self.compute_version(grade) == self.get_form_field("snapshot")
            if is_current:
                is_manual = self.needs_manual_score(grade)
                note = self.store_manual_score(grade) if is_manual else self.accept_score(grade)
                for submitted_id in self.gradebook.read_notebook_ids(*key).values():
                    self.gradebook.set_flag(submitted_id, False)
                decision = ReviewDecision(*key, marker, time.time(), is_resolved=True, note=note)
                marking_queries.add_decision(self.gradebook, decision)
        if not is_current:
            self.set_status(409)
            return self.render_queue(rejected=grade)
        apply_late_penalties(self.gradebook, student_id)
        grade = self.read_grade(*key)
        score = f"{format_points(grade.score or 0)} / {format_points(grade.max_score or 0)}"
        if grade.late_penalty:
            score += f", after a late penalty of {format_points(grade.late_penalty)}"
        verb = "Saved" if grade.status == "needs_review" else "Settled"
        self.finish_form(
            f"{verb}: {grade.student_name or student_id}, {score}.", self.build_url("review")
        )

    def accept_score(self, grade: SubmissionGrade) -> str:
        """Let the autograded score replace any manual score. Return the decision's note."""
        record = self.get_record(grade)
        record.manual_score, record.manual_comment = None, ""
        return f"Accepted. {grade.note}"

    def store_manual_score(self, grade: SubmissionGrade) -> str:
        """Store the form's points and comment. Return the decision's note, which keeps both."""
        points = forms.parse_points(self.get_form_field("points"), grade.max_score)
        if points is None:
            raise UserError("Give the points for this work, even if they are 0.")
        comment = forms.parse_comment(self.get_form_field("comment"))
        record = self.get_record(grade)
        record.manual_score, record.manual_comment = points, comment
        record.manual_score_penalty = record.manual_score_penalty or 0  # None would waive it
        summary = f"Given {format_points(points)} points."
        return f"{summary} Comment: {comment}" if comment else summary


class FlagHandler(MarkingHandler):
    def post(self, entry_id: str) -> None:
        marker, note = self.required_marker, forms.parse_comment(self.get_form_field("note"))
        with self.gradebook.begin_transaction():
            entry = self.read_entry(entry_id)
            self.gradebook.set_flag(entry.submitted_notebook_id, True)
            note = f"{self.get_question(entry).title}: {note or 'no note was left.'}"
            key = entry.student_id, entry.assignment_id
            decision = ReviewDecision(*key, marker, time.time(), is_resolved=False, note=note)
            marking_queries.add_decision(self.gradebook, decision)
        self.finish_form(f"Flagged for review: {self.format_student(entry)}.", "")
