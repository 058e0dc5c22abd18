"""A worksheet's naive time is compared with the exact time that an API gives."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.models.time_zones import is_same_time, may_be_later, parse_zone

ZONES = ["Pacific/Kiritimati", "Asia/Kathmandu", "UTC", "America/St_Johns", "Pacific/Pago_Pago"]


@settings(derandomize=True, deadline=None)
@given(st.datetimes(datetime(2025, 1, 1), datetime(2030, 1, 1)), st.sampled_from(ZONES))
def test_worksheet_time_matches_its_instant_and_no_nearby_one(naive_utc, zone):
    instant = naive_utc.replace(tzinfo=UTC, microsecond=0)
    written = instant.astimezone(parse_zone(zone)).replace(tzinfo=None, second=0).isoformat()
    assert is_same_time(written, instant.isoformat())
    assert not may_be_later(written, instant.isoformat())
    for delay in (timedelta(minutes=1), timedelta(days=2)):
        earlier = (instant - delay).isoformat()
        assert not is_same_time(earlier, written) and may_be_later(written, earlier)
    assert not may_be_later(earlier, written)
