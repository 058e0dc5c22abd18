"""Parse the times, zones and days that an instructor types, and those that a class stores."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import parse_decimal

TIME_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d?):(\d\d)(?::(\d\d))?)? *([A-Za-z+-].*)?")

# The zones in which a local time is the earliest and the latest instant.
EXTREME_ZONES = timezone(timedelta(hours=14)), timezone(timedelta(hours=-12))


def parse_stored_time(text: str, lms_zone: tzinfo | None) -> datetime:
    """Return the aware time of ISO `text`. With no offset it is in `lms_zone`, or else in UTC."""
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=lms_zone or UTC)


def is_same_time(first: str, second: str) -> bool:
    """Return whether two ISO times may be one instant. A naive one may lack its seconds."""
    times = datetime.fromisoformat(first), datetime.fromisoformat(second)
    if bool(times[0].tzinfo) == bool(times[1].tzinfo):
        return times[0] == times[1]
    naive, aware = sorted(times, key=lambda time: bool(time.tzinfo))
    aware = aware.replace(second=aware.second if naive.second else 0, microsecond=0)
    offset = naive.replace(tzinfo=UTC) - aware
    is_in_range = timedelta(hours=-12) <= offset <= timedelta(hours=14)
    return is_in_range and not offset % timedelta(minutes=15)  # as every zone's offset is


def may_be_later(first: str, second: str) -> bool:
    """Return whether the ISO time `first` is after `second` in any zone of a naive one."""
    return not is_same_time(first, second) and any(
        parse_stored_time(first, zone) > parse_stored_time(second, zone) for zone in EXTREME_ZONES
    )


def has_offset(text: str) -> bool:
    """Return whether `text`, which is an ISO time or "", states its UTC offset."""
    return bool(text and datetime.fromisoformat(text).tzinfo)


def format_time(text: str) -> str:
    """Return ISO `text` as `2027-03-14 09:30`, with its seconds and offset if it has them."""
    time = datetime.fromisoformat(text)
    return time.isoformat(" ", "seconds" if time.second else "minutes")


@cache
def parse_zone(text: str) -> tzinfo:
    """Return the zone for `text`: UTC, an offset, or an IANA name in any case."""
    if text == "UTC":
        return UTC
    if re.fullmatch(r"Z|[+-]\d\d:?\d\d", text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"2000-01-01T00:00{text}").tzinfo or UTC
    # "EST" and "CET" are rejected: people also write them during daylight saving time.
    names = {name.lower(): name for name in available_timezones() if "/" in name or name == "UTC"}
    if text.lower() not in names:
        raise InvalidInputError(
            f"{text!r} is not a time zone: write one like Europe/Berlin, UTC or +02:00."
        )
    return ZoneInfo(names[text.lower()])


def parse_due(text: str) -> tuple[datetime, str]:
    """Return the time in `text` and its zone's name. A date means 23:59:59, and hh:59 hh:59:59."""
    message = f"--due {text!r} is not a date with a zone, like '2027-03-14 23:59 Europe/Berlin'."
    match = TIME_PATTERN.fullmatch(text.strip())
    if not match or not match[5]:
        raise InvalidInputError(message)
    day, hour, minute, second, zone = match.groups()
    hour, minute = (hour, minute) if hour else ("23", "59")
    second = second or ("59" if minute == "59" else "00")
    due = _build_datetime(day, hour, minute, second, message)
    return due.replace(tzinfo=parse_zone(zone)), zone


def parse_submission_time(text: str) -> tuple[str, datetime]:
    """Return the student and the time in `text`. A naive time is in the LMS's zone."""
    message = f"--handed-in {text!r} is not STUDENT=WHEN, like 'ada=2027-03-15 09:30'."
    student, _, time_text = text.rpartition("=")
    match = TIME_PATTERN.fullmatch(time_text.strip())
    if not student.strip() or not match or not match[2]:
        raise InvalidInputError(message)
    day, hour, minute, second, zone = match.groups()
    time = _build_datetime(day, hour, minute, second or "00", message)
    return student.strip(), time.replace(tzinfo=parse_zone(zone) if zone else None)


def parse_extension(text: str) -> tuple[str, float]:
    """Return the student and the number of days in `text`."""
    student, _, days = text.rpartition("=")
    if not student.strip() or not re.fullmatch(r"\d{1,4}([.,]\d{1,2})?", days.strip()):
        raise InvalidInputError(f"--extend {text!r} is not STUDENT=DAYS, like ada=2.")
    return student.strip(), parse_decimal(days)


def _build_datetime(day: str, hour: str, minute: str, second: str, message: str) -> datetime:
    try:
        time = datetime.fromisoformat(f"{day}T{hour:0>2}:{minute}:{second}")
    except ValueError:
        raise InvalidInputError(message) from None
    if not 1970 < time.year < 9000:  # near the calendar's ends, adding days overflows
        raise InvalidInputError(message)
    return time
