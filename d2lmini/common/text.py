"""Normalize and parse text that a user typed."""

import re
import unicodedata
from functools import lru_cache


def parse_decimal(text: str) -> float:
    """Return `float(text)`, accepting a decimal comma and a Unicode minus sign."""
    return float(text.replace(",", ".").replace("−", "-"))


def normalize_text(text: str) -> str:
    """Text as it is compared: the same whatever its case and Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def split_words(text: str) -> list[str]:
    """The words and numbers of a name or title: `PS01_Lists` gives ps, 1 and lists."""
    return re.findall(r"0*(\d+|[^\W\d_]+)", normalize_text(text))


@lru_cache(maxsize=2**14)
def strip_non_alphanumeric(text: str) -> str:
    """Return the letters and digits of the normalized `text`: `teamred1` for `Team Red #1`."""
    return re.sub(r"[\W_]", "", normalize_text(text))
