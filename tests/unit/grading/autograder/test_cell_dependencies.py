"""A failed test needs a review only if it depends on the cell that failed."""

import pytest

from d2lmini.grading.models.issues import Issue, IssueCode
from tests.support.autograding import (
    GradedNotebook,
    build_spec,
    build_submission,
    make_check_cell,
    provided_cell,
)
from tests.support.classes import (
    CORRECT_ANSWERS,
    code,
    make_answer_cell,
    make_test_cell,
)

pytestmark = pytest.mark.slow

UNREACHABLE = Issue(IssueCode.DEPENDENCY_UNREACHABLE, {"title": "double-test"})
MISSING_MODULE = Issue(IssueCode.MISSING_MODULE, {"module": "my_helpers"})


@pytest.mark.parametrize(
    ("after", "extra", "expected_issue"),
    [
        ("setup", "import math\nnotes = open('C:/notes.txt').read()", None),
        ("mean_test", "from google.colab import files\nfiles.download('x')", None),
        ("double_test", "x = spare = 1", None),
        ("setup", "two = int(open('C:/two.txt').read())", UNREACHABLE),
        ("setup", "known.update(open('C:/known.txt'))", UNREACHABLE),
        ("setup", "open('C:/notes.txt')\nfrom operator import *", UNREACHABLE),
        ("setup", "%matplotlib inline\nfrom my_helpers import two", MISSING_MODULE),
        (
            "double_test",
            "two = 2",
            Issue(IssueCode.BOUND_AFTER_TEST, {"test": "double-test", "name": "two"}),
        ),
    ],
)
def test_extra_cell_failure_flags_only_dependent_tests(after, extra, expected_issue):
    spec = build_spec(
        provided_cell("import math\nknown = {}"),
        make_answer_cell("mean", "mean(values)", "return 2"),
        make_test_cell("mean", 1, "assert mean([1, 3]) == 2", "pass"),
        make_answer_cell("double", "double(x)", "return 2 * x"),
        make_test_cell("double", 2, "assert double(2) == 4", "pass"),
    )
    double = "def double(x):\n    return math.floor(factor() * x) + len(known)"
    submission = build_submission(spec, {after: extra}, mean=CORRECT_ANSWERS["mean"], double=double)
    submission.cells.insert(1, code("def factor():\n    return two"))
    graded = GradedNotebook(spec, submission)
    assert graded.scores == [1, 0]
    issues = graded.result.review_issues
    assert expected_issue in issues if expected_issue else not issues


@pytest.mark.parametrize(
    ("body", "expected_issue"),
    [
        ("from my_helpers import three", MISSING_MODULE),
        (
            "three = int(open('C:/three.txt').read())",
            Issue(IssueCode.RESOURCE_UNREACHABLE, {"test": "triple-test"}),
        ),
    ],
)
def test_one_line_check_flags_an_answer_that_needs_local_resources(body, expected_issue):
    triple = (
        make_answer_cell("triple", "triple(x)", "return 3 * x"),
        make_check_cell("1", "triple", "3 * x"),
    )
    spec = build_spec(provided_cell("from d2lmini import checks"), *triple)
    graded = GradedNotebook(
        spec, build_submission(spec, triple=f"def triple(x):\n    {body}\n    return three * x")
    )
    assert graded.scores == [0] and expected_issue in graded.result.review_issues
