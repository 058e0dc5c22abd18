"""The handler that saves a question's rubric."""

import uuid

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.marking import marks
from d2lmini.grading.marking.web import forms
from d2lmini.grading.marking.web.base_handler import MarkingHandler
from d2lmini.grading.models.rubrics import Rubric, RubricItem


class RubricHandler(MarkingHandler):
    def post(self, entry_id: str) -> None:
        entry = self.read_entry(entry_id)
        question = self.get_question(entry)
        row_ids = self.get_body_arguments("row")
        current = self.read_rubric(entry)
        parsed = (self.parse_item(row_id, question.maximum, current) for row_id in row_ids)
        items = tuple(item for item in parsed if item)
        revision = int(forms.parse_number(self.get_form_field("revision"), "The revision") or 0)
        start = self.get_form_field("start")  # absent at first, when the items' signs decide
        has_only_deductions = bool(items) and all(item.points <= 0 for item in items)
        is_deductive = start == "full" if start else has_only_deductions
        with self.gradebook.begin_transaction():
            rubric = Rubric(items, is_deductive, revision)
            changed_count = marks.update_rubric(self.gradebook, entry.cell_id, question, rubric)
        summary = f" Scores that changed with it: {changed_count}." if changed_count else ""
        self.finish_form(f"The rubric is saved.{summary}", "")

    def parse_item(self, row_id: str, maximum: float, current: Rubric) -> RubricItem | None:
        text = " ".join(forms.parse_comment(self.get_form_field(f"text-{row_id}")).split())
        points = forms.parse_number(self.get_form_field(f"points-{row_id}"), "An item's points")
        is_unused_row = row_id.startswith("new") and not text and points is None
        if is_unused_row or self.get_form_field(f"delete-{row_id}"):
            return None
        if not text or points is None:
            raise InvalidInputError("Each item needs text and points, even if they are 0.")
        if abs(points) > maximum:
            raise InvalidInputError(f"“{text[:40]}” is worth more than the maximum of {maximum:g}.")
        for item in current.items:
            if item.id == row_id and forms.format_input(item.points) == forms.format_input(points):
                points = item.points  # keep the decimals that the input box rounded off
        return RubricItem(
            id=uuid.uuid4().hex[:8] if row_id.startswith("new") else row_id,
            text=text,
            points=points,
            guide=forms.parse_comment(self.get_form_field(f"guide-{row_id}")),
            is_shown=bool(self.get_form_field(f"shown-{row_id}")),
        )
