"""Numbers that a marker types are parsed, validated and formatted."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import UserError
from d2lmini.grading.marking.web.forms import format_input, parse_number, parse_points
from d2lmini.grading.models.grades import format_points

QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@QUICK
@given(st.integers(-(10**9) + 1, 10**9 - 1))
def test_formatted_numbers_keep_their_value(ten_thousandths):
    value = ten_thousandths / 10_000
    assert parse_number(format_input(value), "") == value
    assert float(format_points(value)) == round(value, 2)


def test_parse_points_accepts_decimals_and_rejects_other_text():
    assert [parse_points(text, 4) for text in ("2,5", " 2.5 ", "２．５", ",5", "4.", "")] == [
        *(2.5, 2.5, 2.5, 0.5, 4, None)
    ]
    for text in ("25", "-1", "nan", "inf", "1e0", "2,5,", "2 5", "1_0", "3/4"):
        with pytest.raises(UserError):
            parse_points(text, 4)


@QUICK
@given(st.integers(-99_999, 99_999), st.sampled_from(".,"))
def test_number_round_trips_with_either_separator(hundredths, separator):
    assert parse_number(f"{hundredths / 100:.2f}".replace(".", separator), "") == hundredths / 100
