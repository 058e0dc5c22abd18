"""An image's data is safe in HTML, and decodes to the same bytes."""

import base64
import re
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.course.outputs import normalize_base64

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


@seeded
@given(st.binary(max_size=200))
def test_wrapped_base64_becomes_canonical(content):
    wrapped, expected = base64.encodebytes(content).decode(), base64.b64encode(content).decode()
    assert normalize_base64(wrapped) == normalize_base64(wrapped.splitlines(True)) == expected


@seeded
@given(st.text('Ab0+/="<\né', max_size=12))
def test_any_text_is_rejected_or_valid(text):
    normalized = ""
    with suppress(ValueError):
        normalized = normalize_base64(text)
    assert re.fullmatch(r"[\w+/]*={0,2}", normalized, re.ASCII)
    base64.b64decode(normalized, validate=True)
