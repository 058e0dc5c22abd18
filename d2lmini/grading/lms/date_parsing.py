"""Parse timestamps that an LMS wrote in its user's language, such as `lundi 1 mars 2027, 09:15`.

Month and weekday names come from Unicode's CLDR, through Babel. The timestamps of one file share a
language. They are parsed in every language, and accepted only if the languages that recognise
most of their words agree.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from itertools import product

from babel import Locale, localedata

from d2lmini.common.text import normalize_text

MAX_TIMESTAMP_LENGTH = 100
DAY_PERIOD_OFFSETS = {"am": 0, "pm": 12}
TIME_OF_DAY = re.compile(r"(?<![\d.:])(\d\d?) ?[:.h時时시] ?(\d\d)(?:[:.](\d\d))?(?![\d.:]?\d)")
TIME_SUFFIXES = {"uhr", "uur", "h", "hrs", "分", "분"}  # "o'clock", or "minutes"
FIRST_ASIAN_CHARACTER = "\u0900"  # the start of the Devanagari block
DATE_UNIT_SUFFIXES = set("年月日년월일")  # "year", "month" and "day"
YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")


@dataclass(frozen=True)
class DateVocabulary:
    """The names in one language, in the form that `_tokenize` returns, and their values."""

    months: dict[str, int]
    weekdays: dict[str, int]
    day_periods: dict[str, int]  # the hour at which each starts


def is_timestamp_like(text: str) -> bool:
    is_short = len(text) <= MAX_TIMESTAMP_LENGTH
    return is_short and bool(YEAR.search(text) and TIME_OF_DAY.search(text))


def parse_timestamps(texts: Iterable[str]) -> dict[str, datetime]:
    """Return the naive time of each of `texts`. Raise ValueError if one is invalid or ambiguous."""
    texts = sorted(set(texts))
    for text in texts:
        if not is_timestamp_like(text):
            raise ValueError(f"{text[:MAX_TIMESTAMP_LENGTH]!r} is not a date with a time")
    # Loading every language is slow, and unnecessary if English recognises every word.
    languages = ["en"]
    mismatch_counts = _list_interpretations(texts, languages)
    if 0 not in mismatch_counts.values():
        languages = _detect_languages(texts[0])
        mismatch_counts = _list_interpretations(texts, languages)
    if not mismatch_counts:
        invalid = next((t for t in texts if not _list_interpretations([t], languages)), texts[0])
        raise ValueError(f"{invalid!r} is not a date and time that can be read for sure")
    min_count = min(mismatch_counts.values())
    best, *ties = (times for times, count in mismatch_counts.items() if count == min_count)
    for index, text in enumerate(texts):
        if ties and ties[0][index] != best[index]:
            raise ValueError(f"{text!r} can be read as two different times")
    return dict(zip(texts, best, strict=True))


def _detect_languages(text: str) -> list[str]:
    """Return the codes of the languages in which `text` has the fewest mismatched words."""
    results = {code: _list_interpretations([text], [code]) for code in _list_language_codes()}
    counts = {code: min(result.values()) for code, result in results.items() if result}
    return [code for code in counts if counts[code] == min(counts.values())]


def _list_interpretations(texts: list[str], codes: list[str]) -> dict[tuple[datetime, ...], int]:
    """Return each parse of all `texts` in a language of `codes`, and its lowest mismatch count."""
    mismatch_counts: dict[tuple[datetime, ...], int] = {}
    for code, day_first in product(codes, (True, False)):
        try:
            results = [_parse_timestamp(text, _load_vocabulary(code), day_first) for text in texts]
        except ValueError:
            continue
        times, total = tuple(time for time, _ in results), sum(count for _, count in results)
        mismatch_counts[times] = min(total, mismatch_counts.get(times, total))
    return mismatch_counts


def _parse_timestamp(text: str, names: DateVocabulary, day_first: bool) -> tuple[datetime, int]:
    """Return the time in `text`, and the number of its words that do not match `names`."""
    before, (hour, minute, second), after = _split_at_time_of_day(text)
    month, before = _extract_name(names.months, before)
    weekday, before = _extract_name(names.weekdays, before)
    hour_offset, after = _extract_name(names.day_periods, after)
    if hour_offset is None:
        hour_offset, before = _extract_name(names.day_periods, before)
    # An unknown word is usually a connector, such as "de" or "at". Next to the time of day it may
    # be a time zone or, in an Asian script, a day period such as "evening".
    words = [word for word in before.split() if word not in DATE_UNIT_SUFFIXES]
    ends_in_asian_word = words and words[-1].isalpha() and max(words[-1]) >= FIRST_ASIAN_CHARACTER
    if (hour_offset is None and ends_in_asian_word) or not TIME_SUFFIXES.issuperset(after.split()):
        raise ValueError(f"{text!r} has an unknown word next to its time of day")
    if hour_offset is not None and hour <= 12:
        hour = hour % 12 + hour_offset

    numbers = [int(word) for word in words if word.isdecimal()]
    if month is not None:
        day, year = sorted(numbers)
    elif numbers and numbers[0] > 31:
        year, month, day = numbers
    elif day_first or re.search(r"\d\.\d+\.\d", text):  # no locale uses month.day.year
        day, month, year = numbers
    else:
        month, day, year = numbers
    if not 2000 <= year < 2100 or max(month, day) > 31:
        raise ValueError(f"{text!r} has a year, month or day out of range")
    time = datetime(year, month, day, hour, minute, second)
    is_wrong_weekday = weekday not in (None, time.weekday())
    return time, len(words) - len(numbers) + is_wrong_weekday


@lru_cache(maxsize=2**14)
def _split_at_time_of_day(text: str) -> tuple[str, tuple[int, ...], str]:
    """Return the tokens before the time of day, its hour, minute and second, and those after."""
    text = normalize_text(text)
    *_, match = TIME_OF_DAY.finditer(text)
    parts = tuple(int(part) for part in match.groups("0"))
    return _tokenize(text[: match.start()]), parts, _tokenize(text[match.end() :])


def _tokenize(text: str) -> str:
    """Return the numbers and words of `text`, each between spaces: `p.m.` becomes ` p m `."""
    characters = (c if unicodedata.category(c)[0] in "LMN" else " " for c in normalize_text(text))
    tokens = re.sub(r"\d+", r" \g<0> ", "".join(characters)).split()
    return f" {' '.join(tokens)} "


def _extract_name(names: Mapping[str, int], tokens: str) -> tuple[int | None, str]:
    """Return the value of the longest of `names` in `tokens`, and `tokens` without that name."""
    name = max((name for name in names if name in tokens), key=len, default=None)
    return (None, tokens) if name is None else (names[name], tokens.replace(name, " ", 1))


@cache
def _list_language_codes() -> list[str]:
    # A script variant changes every name. A regional one changes too few to justify loading it.
    codes = localedata.locale_identifiers()
    return sorted(code for code in codes if re.fullmatch(r"[a-z]{2}(_[A-Z][a-z]{3})?|fil", code))


@cache
def _load_vocabulary(code: str) -> DateVocabulary:
    locale = Locale.parse(code)
    months = {" sept ": 9} if code == "en" else {}
    weekdays: dict[str, int] = {}
    day_periods = {" a m ": 0, " p m ": 12}
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            months |= {_tokenize(name): n for n, name in locale.months[context][width].items()}
            for period, offset in DAY_PERIOD_OFFSETS.items():
                if period in (names := locale.day_periods[context][width]):
                    day_periods[_tokenize(names[period])] = offset
        weekdays |= {_tokenize(name): n for n, name in locale.days[context]["wide"].items()}
    day_periods |= {f" {name.replace(' ', '')} ": offset for name, offset in day_periods.items()}
    return DateVocabulary(months, weekdays, day_periods)
