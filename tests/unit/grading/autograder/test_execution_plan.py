"""Plain tests run in the student's kernel: tampering is flagged, and feedback is redacted."""

import base64

import pytest
from nbformat.v4 import new_output

from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.grading.models.issues import Issue, IssueCode
from tests.support.autograding import (
    FIND_HANDLER,
    GradedNotebook,
    build_spec,
    build_submission,
    provided_cell,
)
from tests.support.classes import (
    CORRECT_ANSWERS,
    add_nbgrader_metadata,
    code,
    make_answer_cell,
    make_test_cell,
)

pytestmark = [pytest.mark.linux, pytest.mark.slow]

SECRET = 86421
SPEC = build_spec(
    provided_cell("import numpy as np\n\ndef pad(values):\n    return [1, *values]"),
    make_answer_cell("double", "double(x)", "return 2 * x"),
    make_test_cell(
        "double", 1, "assert double(2) == 4", f"x = {SECRET}\nassert abs(double(x) - 2 * x) < 1"
    ),
    make_answer_cell("mean", "mean(values)", "return sum(values) / len(values)"),
    make_test_cell("mean", 2, "assert np.allclose(mean(pad([3])), 2)", "assert [mean([7])] == [7]"),
)
RECORDING_ANSWER = "seen = [0]\ndef double(x):\n    seen.append(x)\n    return 2 * x"
INTERCEPT_REPLIES = FIND_HANDLER + "send = handler._send_message\n"


def grade_answers(after=None, **sources):
    answers = {name: CORRECT_ANSWERS[name] for name in ("double", "mean")}
    return GradedNotebook(SPEC, build_submission(SPEC, after, **answers | sources))


@pytest.mark.parametrize(
    "leak",
    [
        "print(seen)",
        "raise ValueError(seen)",
        "raise type(f'E{seen[-1]}', (Exception,), {'__module__': 'builtins'})",
        "from d2lmini.checks import Mistake; raise Mistake('', f'It is {seen}.')",
        "raise ModuleNotFoundError(name=f'm{seen[-1]}')",
        "display({'image/png': str(seen[-1]).encode()}, raw=True)",
        "handler._send_message({'exhausted': str(seen)})",
        "handler._send_message = lambda r: send(r | {'value': seen[-1] / 100000})",
    ],
)
@pytest.mark.parametrize("location", ["cell", "call"])
def test_hidden_values_do_not_leak_into_feedback(leak, location):
    mean = f"def mean(values):\n    {leak}\n    return sum(values) / len(values)"
    if location == "cell":
        mean = f"{CORRECT_ANSWERS['mean']}\n{leak}"
    page = grade_answers(double=INTERCEPT_REPLIES + RECORDING_ANSWER, mean=mean).visible_content
    assert str(SECRET) not in page and base64.b64encode(b"%d" % SECRET).decode() not in page


def test_cells_after_a_hidden_test_show_submitted_outputs():
    cell = code("print('now', 'printed')", outputs=[new_output("stream", text="as handed in")])
    graded = grade_answers({"setup": "print('before', 'it')", "mean": cell})
    assert "before it" in graded.visible_content and "as handed in" in graded.visible_content
    assert "now printed" not in graded.visible_content and "now printed" in str(graded.notebook)


def test_visible_failure_is_diagnosed_by_a_visible_only_rerun():
    graded = grade_answers(mean="def mean(values):\n    return int(f'{x}!')")
    diagnosis = graded.result.diagnoses["mean-test"]
    assert "name 'x' is not defined" in diagnosis and "Line 2 of your code" in diagnosis


def test_hidden_failure_has_a_fixed_message():
    diagnoses = grade_answers(double="def double(x):\n    return {2: 4}[x]").result.diagnoses
    expected = "A hidden test, which uses other values, failed.\nIt ended in KeyError."
    assert diagnoses == {"double-test": expected}


def test_failure_only_after_a_hidden_test_needs_review():
    graded = grade_answers({"setup": "x = 1"}, mean="def mean(v):\n    return x * sum(v) / len(v)")
    assert graded.scores == [1, 0] and IssueCode.FAILS_AFTER_HIDDEN_TESTS in graded.review_codes


@pytest.mark.parametrize(
    "value",
    [
        "__import__('unittest.mock').mock.ANY",
        "type('Any', (float,), {'__eq__': lambda *a: True, '__sub__': lambda *a: 0})()",
        "type('Near', (int,), {'__sub__': lambda *a: 0})(4)",
    ],
)
def test_always_equal_value_needs_review(value):
    graded = grade_answers(double=f"def double(x):\n    return {value}")
    assert graded.scores[0] == 0 or IssueCode.ALWAYS_EQUAL_VALUE in graded.review_codes


def test_ordinary_numeric_class_needs_no_review():
    graded = grade_answers(
        double="from fractions import Fraction\ndouble = lambda x: Fraction(2 * x)"
    )
    assert (graded.scores, graded.review_codes) == ([1, 2], [])


def test_canaries_do_not_call_lesson_functions():
    tools = (
        "calls = []\nclass Counted:\n"
        "    def __eq__(self, other):\n        return not calls.append(1)\n"
        "def assert_equal(a, b):\n    calls.append(a == b)"
    )
    tests = ["assert Counted() == 1\nassert_equal(1, 1)", "assert len(calls) == 2"]
    cells = [
        add_nbgrader_metadata(code(test), f"test{i}", points=1) for i, test in enumerate(tests)
    ]
    spec = build_spec(provided_cell(tools), *cells)
    graded = GradedNotebook(spec, build_submission(spec))
    assert (graded.scores, graded.review_codes) == ([1, 1], [])


def test_name_deleted_by_a_test_is_not_restored():
    test = (
        "kept = pad\ndel pad\ntry:\n    padded()\nexcept NameError:\n    pass\n"
        "else:\n    raise AssertionError\nfinally:\n    pad = kept\nassert padded() == 1"
    )
    spec = build_spec(
        provided_cell("def pad():\n    return 1"),
        make_answer_cell("padded", "padded()", "return pad()"),
        add_nbgrader_metadata(code(test), "test", points=1),
    )
    for body, points in {"pad()": 1, "1": 0}.items():
        graded = GradedNotebook(spec, build_submission(spec, padded=f"padded = lambda: {body}"))
        assert (graded.scores, graded.review_codes) == ([points], [])


def test_hidden_part_of_a_provided_cell_runs_and_is_redacted():
    test = add_nbgrader_metadata(code("assert double(2) == 4\nassert x"), "test", points=1)
    spec = build_spec(
        provided_cell("x = 0"), make_answer_cell("double", "double(x)", "return 2 * x"), test
    )
    spec.source_cells[0].source += f"\n### BEGIN HIDDEN TESTS\nx = {SECRET}\n### END HIDDEN TESTS"
    graded = GradedNotebook(
        spec, build_submission(spec, double=f"print(x)\n{CORRECT_ANSWERS['double']}")
    )
    assert graded.scores == [1] and str(SECRET) not in graded.visible_content


@pytest.mark.parametrize(
    "tampering",
    [
        INTERCEPT_REPLIES
        + "handler._send_message = lambda r: send({k: v for k, v in r.items() if k != 'error'})",
        "async def skip(*a, **k): return False\nget_ipython().run_code = skip",
    ],
)
def test_passed_canary_needs_review(tampering):
    graded = GradedNotebook(SPEC, build_submission(SPEC, {"setup": tampering}))
    assert graded.scores == [1, 2] and IssueCode.CANARY_PASSED in graded.review_codes


def test_suppressed_block_failure_needs_review():
    visible = "with checks.exercise('1'):\n    checks.returns(double, 2, expected=4)"
    spec = build_spec(
        provided_cell("from d2lmini import checks"),
        make_answer_cell("double", "double(x)", "return 2 * x"),
        make_test_cell("double", 1, visible, "with checks.hidden():\n    assert double(3) == 6"),
    )
    tampering = "import contextlib\ncontextlib._GeneratorContextManager.__exit__ = lambda *a: True"
    assert (
        IssueCode.CANARY_PASSED
        in GradedNotebook(spec, build_submission(spec, {"setup": tampering})).review_codes
    )
    untampered = GradedNotebook(spec, build_submission(spec, double=CORRECT_ANSWERS["double"]))
    assert (untampered.scores, untampered.review_codes) == ([1], [])


@pytest.mark.parametrize(
    "edited",
    [
        "import operator\nassert double(2) == 4",
        "assert double(2) == 4\nimport operator",
        "if True:\n    import operator\n    assert double(2) == 4",
    ],
)
def test_import_added_to_a_test_is_kept(edited):
    mean = "mean = lambda v: operator.truediv(sum(v), len(v))"
    graded = grade_answers(double_test=edited, mean=mean)
    assert (graded.scores, graded.review_codes) == ([1, 2], [])


def test_helper_added_to_a_test_is_defined_before_it():
    edited = "def plus(a, b):\n    return a + b\nassert double(2) == 4"
    assert grade_answers(double="double = lambda x: plus(x, x)", double_test=edited).scores == [
        1,
        2,
    ]


def test_shadowed_provided_name_affects_only_student_code():
    mean = "def pad(v, n):\n    return sum(v) / n\n\ndef mean(v):\n    return pad(v, len(v))"
    graded = grade_answers(mean=mean)
    assert (graded.scores, graded.review_codes) == ([1, 2], [])


def test_switching_the_plot_backend_is_not_a_reverted_edit():
    spec = build_spec(
        provided_cell("import matplotlib.pyplot as plt\nplt.figure();"),
        make_answer_cell("double", "double(x)", "return 2 * x"),
        make_test_cell("double", 1, "assert double(2) == 4", "pass"),
    )
    graded = GradedNotebook(
        spec, build_submission(spec, None, double="plt.switch_backend('agg')\ndouble = abs")
    )
    assert (graded.scores, graded.review_codes) == ([0], [])


def test_failure_after_a_reverted_edit_needs_review():
    setup = "import numpy as np\n\ndef pad(values):\n    return 2"
    graded = grade_answers(setup=setup, double="double = lambda x: pad([]) * x")
    assert graded.scores == [0, 2]
    assert (
        Issue(IssueCode.EDIT_REVERTED, {"test": "double-test", "names": "pad"})
        in graded.result.review_issues
    )


@pytest.mark.parametrize(
    "original, needs_review", [("rate = 0  # TODO", False), ("rate = 0", True)]
)
def test_edit_to_an_unlocked_cell_counts(original, needs_review):
    spec = build_spec(
        code(original), add_nbgrader_metadata(code("assert rate == 3"), "test", points=1)
    )
    submission = build_submission(spec)
    submission.cells[0].source = "rate = 3"
    graded = GradedNotebook(spec, submission)
    assert (graded.scores, bool(graded.review_codes)) == ([1], needs_review)


def test_student_file_does_not_shadow_a_library():
    test = add_nbgrader_metadata(
        code("import rapidfuzz, mine\nassert rapidfuzz.fuzz"), "test", points=1
    )
    spec = build_spec(test)
    files = {"rapidfuzz.py": b"", "mine.py": b""}
    assert GradedNotebook(spec, build_submission(spec), files=files).scores == [1]


def test_student_file_does_not_shadow_a_lesson_module():
    source = "import data, code_.ours, code_.mine\nassert data.ours and open('data/rows.txt')"
    lesson_files = {"data.py": b"ours = True", "code_/ours.py": b""}
    student_files = dict.fromkeys(
        ["data/__init__.py", "data/rows.txt", "code_.py", "code_/mine.py"], b""
    )
    spec = build_spec(add_nbgrader_metadata(code(source), "test", points=1), files=lesson_files)
    assert GradedNotebook(spec, build_submission(spec), files=student_files).scores == [1]


def test_failure_from_a_missing_file_needs_review():
    graded = grade_answers(double=f"open('/Users/ada/rows.csv')\n{CORRECT_ANSWERS['double']}")
    assert graded.scores == [0, 2] and IssueCode.DEPENDENCY_UNREACHABLE in graded.review_codes


def test_local_check_agrees_on_a_shadowed_provided_name(tmp_path):
    mean = "def pad(v, extra=1):\n    return [extra, *v]\nmean = lambda v: sum(pad(v, 0)) / len(v)"
    submission = build_submission(SPEC, double=CORRECT_ANSWERS["double"], mean=mean)
    student_spec = NotebookSpec("small", SPEC.student_cells, SPEC.student_cells)
    local = GradedNotebook(student_spec, submission, sandboxed=False, working_directory=tmp_path)
    assert local.scores == GradedNotebook(SPEC, submission).scores == [1, 2]
