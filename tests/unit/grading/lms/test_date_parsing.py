from datetime import datetime

import pytest
from babel.dates import format_datetime
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.lms.date_parsing import parse_timestamps

EVENING = datetime(2027, 11, 1, 21, 15)


@pytest.mark.parametrize(
    "text",
    [
        "Monday, 1 November 2027, 9:15 PM",
        "Monday, November 1, 2027, 9:15\u202fpm",
        "Montag, 1. November 2027, 21:15",
        "lundi 1 novembre 2027, 21 h 15",
        "lunes, 1 de noviembre de 2027, 9:15 p. m.",
        "segunda-feira, 1 de novembro de 2027 às 21:15",
        "maanantai 1. marraskuuta 2027, 21.15",
        "poniedziałek, 1 listopada 2027, 21:15",
        "2027. november 1., hétfő, 21:15",
        "Δευτέρα, 1 Νοεμβρίου 2027, 9:15 μμ",
        "2027年 11月 1日(月曜日) 21:15",
        "2027年11月1日 星期一 下午 9:15",
        "월요일, 1 11월 2027, 9:15 PM",
        "2027-11-01 21:15:00",
        "01.11.2027 21:15",
    ],
)
def test_localized_timestamp_is_parsed(text):
    assert parse_timestamps([text]) == {text: EVENING}


@pytest.mark.parametrize(
    "text, expected_error",
    [
        ("01/11/2027 21:15", "two different times"),
        ("1 listopada 2027, 21:15", "two different times"),  # October in Croatian
        ("1 November 2027", "not a date with a time"),
        ("1 March 2027, 9:15 AM EST", "for sure"),
        ("2027-11-01 21:15 +0200", "for sure"),
        ("2027年11月1日 晚上 9:15", "for sure"),
        ("31 November 2027, 21:15", "for sure"),
    ],
)
def test_invalid_or_ambiguous_timestamp_raises(text, expected_error):
    with pytest.raises(ValueError, match=expected_error):
        parse_timestamps([text])


def test_other_timestamps_determine_day_and_month_order():
    assert parse_timestamps(["01/11/2027 21:15", "13/11/2027 08:00"])["01/11/2027 21:15"] == EVENING


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.datetimes(datetime(2020, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=3),
    st.sampled_from("en de fr es pt it nl sv pl cs hr ru uk tr he ar hi th vi id ca hu fi".split()),
    st.sampled_from(["EEEE, d MMMM y, HH:mm", "EEEE d MMMM y, h:mm a"]),
)
def test_moodle_long_format_round_trips(times, language, pattern):
    times = [time.replace(second=0, microsecond=0, fold=0) for time in times]
    expected = {format_datetime(time, pattern, locale=language): time for time in times}
    assert parse_timestamps(expected) == expected
