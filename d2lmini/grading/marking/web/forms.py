"""Parse and format the fields of the marking forms."""

import json
import re
import unicodedata
from dataclasses import asdict

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import parse_decimal
from d2lmini.grading.marking.marks import EntrySnapshot
from d2lmini.grading.storage.marking_records import Mark

NUMBER = re.compile(r"[-+]?(\d{1,5}([.,]\d{0,4})?|[.,]\d{1,4})")
MAX_COMMENT_LENGTH = 10_000  # characters


def parse_number(text: str, label: str) -> float | None:
    """Parse `2.5` or `2,5`, also in full-width digits. Return None if `text` is empty."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    if not text:
        return None
    if not NUMBER.fullmatch(text):
        raise InvalidInputError(f"{label} must be a number such as 2.5, not “{text[:20]}”.")
    return parse_decimal(text) + 0  # adding 0 turns -0 into 0


def format_input(number: float | None) -> str:
    """Format `number` for an input box, with all the decimals that `parse_number` accepts."""
    return "" if number is None else f"{number:.4f}".rstrip("0").rstrip(".")


def parse_points(text: str, maximum: float | None) -> float | None:
    points = parse_number(text, "The points")
    if points is not None and points < 0:
        raise InvalidInputError(f"The points cannot be below 0, but are {points:g}.")
    if points is not None and maximum is not None and points > maximum:
        raise InvalidInputError(f"{points:g} points is more than the maximum of {maximum:g}.")
    return points


def parse_comment(text: str) -> str:
    if len(text) > MAX_COMMENT_LENGTH:
        raise InvalidInputError(f"A comment can have {MAX_COMMENT_LENGTH:,} characters at most.")
    return text.strip()


def encode_snapshot(snapshot: EntrySnapshot) -> str:
    return json.dumps(asdict(snapshot))


def decode_snapshot(text: str) -> EntrySnapshot:
    try:
        fields = json.loads(text)
        return EntrySnapshot(**fields | {"mark": Mark(**fields["mark"])})
    except (ValueError, TypeError, KeyError):
        raise InvalidInputError("The form has no valid snapshot: reload the page.") from None
