"""The record of a change in a submission's points."""

import msgspec

from d2lmini.common.serialization import FrozenRecord
from d2lmini.grading.models.grades import format_points
from d2lmini.grading.models.issues import SCORE_CHANGE_MESSAGE, ScoreChangeCause, format_message


class ScoreChange(FrozenRecord, frozen=True):
    """The points before and after a regrade, excluding any late penalty."""

    before: list[float] = msgspec.field(name="before")  # [points, maximum]
    after: list[float] = msgspec.field(name="after")
    cause: ScoreChangeCause = msgspec.field(name="cause")
    is_reported: bool = msgspec.field(name="told", default=False)  # `grade` has printed it

    def get_parameters(self) -> dict[str, str]:
        """Return the parameters of an issue about this change."""
        names = "old_points", "old_maximum", "new_points", "new_maximum"
        points = map(format_points, [*self.before, *self.after])
        return dict(zip(names, points, strict=True)) | {"cause": self.cause.value}

    def __str__(self) -> str:
        return format_message(SCORE_CHANGE_MESSAGE, self.get_parameters())
