"""Issues are compared by code, and the sentences of earlier formats migrate to codes."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from d2lmini.grading.models import issues
from d2lmini.grading.models.issues import MESSAGES, Issue, IssueCode
from d2lmini.grading.models.mistakes import MistakeCode
from d2lmini.grading.pipeline import result_writer
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.sentence_migration import parse_sentences
from tests.integration.test_migration import stored_class
from tests.support.classes import ROOT

TEMPLATES = json.loads((ROOT / "d2lmini/grading/storage/format_2_sentences.json").read_bytes())
EXAMPLES = {
    "test": "Exercise 1.2: fit, then predict",
    "title": "Exercise 1.2: fit, then predict",
    "error": "a.ipynb is empty.",
    "exception": "SyntaxError",
    "reason": "ran past the time limit of 60 seconds",
    "cause": "it was run again with the same tests",
    **dict.fromkeys(("old_points", "old_maximum", "new_points", "new_maximum"), "7.5"),
}


def test_every_code_has_a_message():
    assert MESSAGES.keys() == set(IssueCode)


@pytest.mark.parametrize("notebook", ["", "part 1"])
def test_each_stored_sentence_migrates_to_its_code(notebook):
    for code, template in TEMPLATES.items():
        names = re.findall(r"\{(\w+)\}", template)
        parameters = {name: EXAMPLES.get(name, "work (1).ipynb") for name in names}
        sentence = (f"In {notebook}: " if notebook else "") + template.format_map(parameters)
        parameters |= {"cause": "rerun"} if "cause" in names else {}
        expected = Issue(IssueCode(code), parameters, notebook)
        assert parse_sentences([sentence], ["part 1", "part 2"]) == [expected]
        assert str(expected)  # today's template needs no other parameter


def test_unknown_sentence_keeps_its_text():
    (issue,) = parse_sentences(["Something {else} happened."])
    assert (issue.code, str(issue)) == (IssueCode.VERBATIM, "Something {else} happened.")


def test_joined_identity_sentences_are_split():
    codes = [IssueCode.POSSIBLE_NAMESAKE, IssueCode.UNKNOWN_TEAM_MEMBERS]
    text = " ".join(TEMPLATES[code].format(name="Ada", team="Red") for code in codes)
    assert [issue.code for issue in parse_sentences([text])] == codes


def test_unattempted_exercise_migrates_to_its_code(tmp_path):
    term = stored_class(tmp_path, version=2)
    with Gradebook(open_class(term.root).database_path) as gradebook:
        notebooks = [
            each
            for record in gradebook.read_records().values()
            for each in record.decode_results().values()
        ]
    mistakes = [mistake for each in notebooks for mistake in each.result.mistakes.values()]
    assert MistakeCode.NOT_ATTEMPTED in mistakes and "Not attempted." not in mistakes


def test_resolved_review_survives_migration_and_rewording(tmp_path, monkeypatch):
    term = stored_class(tmp_path, version=2)
    review_reason = "The latest attempt is blank, so the earlier sums.ipynb was graded."
    cause = "it was run again with the same tests"
    flagged_for = [review_reason, f"The points fell from 7.125 of 15 to 7 of 15, because {cause}."]
    score_change = {"before": [7.125, 15], "after": [7, 15], "cause": cause, "told": True}
    with closing(sqlite3.connect(term.root / "gradebook.db")) as database, database:
        database.execute(
            "UPDATE d2lmini_submission SET doubts=?, flagged_for=?, moved=? WHERE student='bob'",
            [json.dumps(each) for each in ([review_reason], flagged_for, score_change)],
        )
    monkeypatch.setitem(issues.MESSAGES, IssueCode.LATEST_BLANK, "{file} counts.")
    with Gradebook(open_class(term.root).database_path) as gradebook, gradebook.begin_transaction():
        record = gradebook.get_or_create_record("bob", "sums")
        result_writer.update_flag(gradebook, record)
        codes = [issue.code for issue in record.flagged_issues]
        assert codes == [IssueCode.LATEST_BLANK, IssueCode.POINTS_FELL]
        assert not record.auto_flagged_id
        record.review_issues = [*record.review_issues, Issue(IssueCode.ATTEMPT_SUPERSEDED)]
        result_writer.update_flag(gradebook, record)
        assert record.auto_flagged_id
