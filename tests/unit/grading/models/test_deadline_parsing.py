"""Parsing generated deadline options."""

from contextlib import suppress
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import UserError
from d2lmini.grading.models.time_zones import parse_due, parse_extension, parse_submission_time

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@seeded
@given(st.datetimes(datetime(2000, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)))
def test_due_date_round_trips(moment):
    moment = moment.replace(microsecond=0)
    assert (
        parse_due(moment.isoformat())[0]
        == parse_due(f"{moment:%Y-%m-%d %H:%M:%S} utc")[0]
        == moment
    )


@seeded
@given(st.text("0123456789-:T Z+=/aU.,", max_size=25))
def test_deadline_text_is_parsed_or_rejected(text):
    with suppress(UserError):
        assert parse_due(f"2027-{text}")[0].tzinfo is not None
    with suppress(UserError):
        assert parse_extension(text)[1] >= 0
    with suppress(UserError):
        assert parse_submission_time(f"ada=2027-{text}")[1].year == 2027
