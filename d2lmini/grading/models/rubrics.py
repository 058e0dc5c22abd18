"""A question's rubric, and the points that result from its items.

Items count from 0, from the maximum if all are deductions, or from a test's automatic score.
Typed points are stored as an adjustment to the items' total, so they follow an edited item.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from d2lmini.common.serialization import FrozenRecord, decode
from d2lmini.grading.models.grades import format_points

type ItemFractions = Mapping[str, float]  # by item id: 1 for full credit, 0.5 for half


class RubricItem(FrozenRecord, frozen=True):
    id: str = msgspec.field(name="id")
    text: str = msgspec.field(name="text")
    points: float = msgspec.field(name="points")
    guide: str = msgspec.field(name="guide", default="")  # shown only to markers
    is_shown: bool = msgspec.field(name="shown", default=True)  # whether students see `text`

    @property
    def is_criterion(self) -> bool:
        """Whether the marking scheme awards points for it, so that omitting it costs points."""
        return self.id.startswith("scheme") and self.points > 0


class Rubric(FrozenRecord, frozen=True):
    items: tuple[RubricItem, ...] = msgspec.field(name="items", default=())
    # A written answer starts from the maximum, and not from 0.
    is_deductive: bool = msgspec.field(name="deducts", default=False)
    revision: int = msgspec.field(name="revision", default=0)  # 0 until a marker edits it

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Rubric":
        return decode(stored, cls)

    def get_starting_points(self, maximum: float, automatic: float | None) -> float:
        if automatic is not None:
            return automatic
        return maximum if self.is_deductive else 0

    def sum_item_points(self, fractions: ItemFractions) -> float:
        return sum(item.points * fractions.get(item.id, 0) for item in self.items)

    def compute_points(
        self,
        fractions: ItemFractions,
        maximum: float,
        automatic: float | None,
        adjustment: float = 0,
    ) -> float:
        """Return the items' points plus `adjustment`, clamped to 0..`maximum` after each step."""
        points = self.get_starting_points(maximum, automatic) + self.sum_item_points(fractions)
        points = min(max(points, 0), maximum)
        return round(min(max(points + adjustment, 0), maximum), 4)

    def explain_points(
        self, fractions: ItemFractions, points: float, maximum: float, automatic: float | None
    ) -> list[str]:
        """Return the lines that explain `points` to a student. They sum to `points`."""
        start = self.get_starting_points(maximum, automatic)
        if not fractions:
            # No points at all means that no criterion was met. Any other total names no item.
            if (
                points == start == 0
                and automatic is None
                and (lines := self._list_items(fractions))
            ):
                return lines
            if automatic is None and points < maximum and (self.items or points == 0):
                return [f"Marked as a whole: {_format_fraction(points, maximum)}"]
            return []
        lines = self._list_items(fractions)
        if start:
            label = "Starting from" if automatic is None else "Automatic score"
            lines.insert(0, f"{label}: {format_points(start)}")
        total = self.compute_points(fractions, maximum, automatic)
        unclamped = start + self.sum_item_points(fractions)
        differences = {
            f"Kept between 0 and {format_points(maximum)}": total - unclamped,
            "Your marker's adjustment": points - total,
        }
        for label, difference in differences.items():
            if format_points(difference) != "0":
                lines.append(f"{label}: {format_change(difference)}")
        return lines

    def _list_items(self, fractions: ItemFractions) -> list[str]:
        """List every criterion and each other item in `fractions`. Hidden ones are only summed."""
        lines = []
        for item in self.items:
            points = item.points * fractions.get(item.id, 0)
            if item.is_shown and item.is_criterion:
                lines.append(f"{item.text}: {_format_fraction(points, item.points)}")
            elif item.is_shown and item.id in fractions:
                lines.append(f"{item.text}: {format_change(points)}" if points else item.text)
        hidden = [item for item in self.items if not item.is_shown]
        if criteria := tuple(item for item in hidden if item.is_criterion):
            earned = Rubric(criteria).sum_item_points(fractions)
            maximum = sum(item.points for item in criteria)
            label = "Other criteria" if lines else "The marking criteria"
            lines.append(f"{label}: {_format_fraction(earned, maximum)}")
        other_items = tuple(item for item in hidden if not item.is_criterion)
        if points := Rubric(other_items).sum_item_points(fractions):
            lines.append(f"Other items of the rubric: {format_change(points)}")
        return lines


def format_change(points: float) -> str:
    return f"{'+' if points > 0 else ''}{format_points(points)}"


def _format_fraction(points: float, maximum: float) -> str:
    return f"{format_points(points)} of {format_points(maximum)}"
