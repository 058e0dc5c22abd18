"""A failed test's mistake is a `MistakeCode`, or else the advice that its check gave."""

from enum import StrEnum

NOT_ATTEMPTED_MESSAGE = "Not attempted."


class MistakeCode(StrEnum):
    """The mistakes that the grader's logic depends on. Their values are stored."""

    NOT_ATTEMPTED = "not_attempted"


def format_mistake(mistake: str) -> str:
    """Return the text to show for `mistake`."""
    return NOT_ATTEMPTED_MESSAGE if mistake == MistakeCode.NOT_ATTEMPTED else mistake
