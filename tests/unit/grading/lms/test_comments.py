import html
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from d2lmini.grading.lms.comments import merge_comment


def strip_like_moodle(stored):
    """Return a stored comment as Moodle's worksheet shows it."""
    return re.sub(r"</?[A-Za-z][^>\r\n]*>", "", html.unescape(stored))


WORDS = st.lists(st.sampled_from(["a<b", "c>d", "&", "it's", "é", '\\"', "x\ny", "1."]), max_size=4)


@settings(derandomize=True, deadline=None)
@given(st.lists(WORDS.map(" ".join), min_size=2, max_size=4), st.booleans())
@example(["a<b", "a<b a<b"], False)
def test_repeated_merges_accumulate_nothing(remarks, strips_html):
    known_lines, stored = [], "<p>Above.</p>"
    for index, remark in enumerate(remarks):
        lines = [f"Score: {index} of 9 points.", f"Essay: {remark}".strip()]
        cell = strip_like_moodle(stored) if strips_html else stored
        stored = merge_comment(cell, lines, known_lines, "\n").html
        stored += "<p>Below.</p>" * (index == 0)
        known_lines += lines
    assert stored == f"<p>Above.</p>\n{merge_comment('', lines, [], '\n').html}\n<p>Below.</p>"
