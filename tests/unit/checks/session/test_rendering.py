"""A verdict as HTML and as text."""

from d2lmini.checks.session.rendering import Verdict, VerdictState


def test_html_escapes_all_text():
    box = Verdict("<i>", VerdictState.FAILED, ["`<b>`"], [("Yours", "<script>")], "<u>").to_html()
    assert not any(tag in box for tag in ("<i>", "<script>", "<u>", "<code><b>"))


def test_long_result_is_truncated_but_not_its_input():
    numbers = str(list(range(200)))
    result = Verdict("1.1", VerdictState.FAILED, [], [("Input", numbers), ("Yours", numbers)])
    for text in (result.to_html(), result.to_text(), result.details):
        assert text.count("199]") == 1 and " ..." in text
