"""Which identifiers need a review, given the roster and the teams."""

import pytest

from d2lmini.grading.lms.models import RosterRow
from d2lmini.grading.pipeline.identifier_review import find_identifier_issues

ROWS = [
    RosterRow(name.title(), {"email": f"{name.title()}@example.edu"}, student_id=name)
    for name in ("ada", "bo", "cy")
]


@pytest.mark.parametrize(
    ("identifiers", "teams", "expected"),
    [
        ({"ada": "ada@example.edu", "bo": "bo", "cy": ""}, {}, {}),
        ({"ada": "", "bo": ""}, {}, {}),
        ({"ada": "cy@example.edu"}, {}, {"ada": "of_other"}),
        ({"ada": "ada", "bo": "ada"}, {}, {"ada": "shared", "bo": "of_other"}),
        ({"Participant (7)": "ada@example.edu"}, {}, {}),
        ({"ada": "x", "bo": "x"}, {}, {"ada": "shared", "bo": "shared"}),
        ({"ada": "bo@example.edu", "bo": "bo@example.edu"}, {"ada": "red", "bo": "red"}, {}),
        ({"ada": "cy"}, {"ada": "red", "bo": "red", "cy": "blue"}, {"ada": "of_other"}),
    ],
)
def test_review_issues(identifiers, teams, expected):
    issues, _ = find_identifier_issues({k: {v} for k, v in identifiers.items()}, ROWS, teams)
    codes = {key: issue.code.removeprefix("identifier_") for key, [issue] in issues.items()}
    assert codes == expected


def test_unknown_identifier_is_only_a_note():
    issues, notes = find_identifier_issues({"ada": {"ada@home.example"}}, ROWS, {})
    assert not issues and "not on the roster" in str(notes["ada"][0])
