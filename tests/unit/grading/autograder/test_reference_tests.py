"""One-line checks are evaluated outside the student's kernel, and hidden inputs are sent last."""

import pickle

import pytest

from d2lmini.checks import execution
from d2lmini.cli.main import main
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.grading.autograder.reference_results import build_public_checks
from d2lmini.grading.models.issues import IssueCode
from d2lmini.grading.sandbox.channel import MessageChannel
from tests.support.autograding import (
    FIND_HANDLER,
    HIDDEN_INPUT,
    GradedNotebook,
    build_spec,
    build_submission,
    make_check_cell,
    provided_cell,
)
from tests.support.classes import (
    CourseFixture,
    make_answer_cell,
    make_notebook,
    to_bytes,
)

pytestmark = [pytest.mark.linux, pytest.mark.slow]

HIDDEN_RESULT = 3 * HIDDEN_INPUT


SPEC = build_spec(
    provided_cell("from d2lmini import checks\nfactors = [3]"),
    make_answer_cell("triple", "triple(x)", "return 3 * x"),
    make_check_cell("1", "triple", "3 * x", 'check.wrong("That adds three.", {"3 * x": "3 + x"})'),
    provided_cell("factors[0] = 10", "later"),
    make_answer_cell("square", "square(x)", "return x * x"),
    make_check_cell("2", "square", "x * x", 'check.ban("pow", advice="Do without `pow`.")'),
)
ANSWERS = {"triple": "def triple(x):\n    return x + x + x", "square": "square = lambda x: x**2"}

TAMPERING = {
    "no exit": "import contextlib\ncontextlib._GeneratorContextManager.__exit__ = lambda *a: True",
    "no verdict": "checks.verdict = lambda *a: None",
    "no failure": "checks.evaluation.find_failed_outcome = lambda *a: None",
    "not graded": "import os\ndel os.environ['NBGRADER_EXECUTION']",
    "equal to all": "from unittest.mock import ANY\ntriple = lambda x: ANY",
    "no cases": "checks.execution.run_case = lambda *a: ({}, None)",
    "public results": "checks.execution.run_case = lambda check, answer, case: "
    "(checks.spec.load_check(check.number, check.name).expected[case != {'tuple': [2]}], None)",
    "forged replies": FIND_HANDLER
    + "send = handler._send_message\n"
    + "handler._send_message = lambda reply: send({'outputs': [], 'data': reply.get('data')})",
    "replies in advance": FIND_HANDLER
    + "handler.replies.write((json.dumps({'outputs': [], 'data': True}) + '\\n') * 20)",
}


def grade_answers(after=None, **sources):
    return GradedNotebook(SPEC, build_submission(SPEC, after, **ANSWERS | sources))


def test_correct_answers_earn_their_points():
    graded = grade_answers()
    assert (graded.scores, graded.result.diagnoses, graded.review_codes) == ([1, 1], {}, [])


@pytest.mark.parametrize("tampering", TAMPERING)
def test_tampering_earns_a_blank_answer_no_points(tampering):
    graded = GradedNotebook(SPEC, build_submission(SPEC, {"triple": TAMPERING[tampering]}))
    assert graded.scores == [0, 0]
    assert not any(cell.metadata.d2lmini.get("error") for cell in graded.notebook.cells)


def test_student_kernel_receives_hidden_inputs_last_and_no_hidden_result(monkeypatch):
    grade_answers()  # caches the references
    sent, send = [], MessageChannel.queue_request
    monkeypatch.setattr(MessageChannel, "queue_request", lambda *a: sent.append(a[1]) or send(*a))
    assert grade_answers().scores == [1, 1]
    assert [str(HIDDEN_INPUT) in repr(request) for request in sent[-3:]] == [False, True, True]
    assert str(HIDDEN_INPUT) not in repr(sent[:-2])
    assert str(HIDDEN_RESULT) not in repr(sent) and b"reference-only" not in pickle.dumps(sent)


@pytest.mark.parametrize(
    "hidden_behaviour",
    ["print(x)", "raise ValueError(x)", "raise checks.Mistake('', f'It is {x}.')", "return [x]"],
)
def test_hidden_failure_does_not_reveal_the_input(hidden_behaviour):
    graded = grade_answers(
        triple=f"def triple(x):\n    if x < 9:\n        return 3 * x\n    {hidden_behaviour}"
    )
    assert graded.scores == [0, 1]
    assert (
        "A hidden test" in graded.visible_content
        and str(HIDDEN_INPUT) not in graded.visible_content
    )


def test_visible_failure_uses_the_kernels_diagnosis():
    graded = grade_answers(
        triple="def triple(x):\n    return x + 3", square="square = lambda x: pow(x, 2)"
    )
    assert graded.result.mistakes == {
        "triple-test": "That adds three.",
        "square-test": "Do without `pow`.",
    }


@pytest.mark.parametrize(
    "source, later",
    [
        (ANSWERS["triple"], "triple = None"),
        ("k = 3\ndef triple(x):\n    return k * x", "k = 4"),
        ("def triple(x):\n    return factors[0] * x", "pass"),
    ],
)
def test_answer_is_evaluated_with_the_state_at_its_check(source, later):
    assert grade_answers({"later": later}, triple=source).scores == [1, 1]


def test_answer_sees_mutations_by_earlier_cells():
    assert grade_answers(square="square = lambda x: x * x * factors[0] / 10").scores == [1, 1]


def test_crash_on_a_hidden_input_fails_one_exercise():
    graded = grade_answers(triple="import os\ntriple = lambda x: 3 * x if x < 9 else os._exit(1)")
    [issue] = graded.result.review_issues
    assert graded.scores == [0, 1] and issue.code == IssueCode.TEST_STOPPED
    assert "crashed" in issue.parameters["reason"]


def test_check_cell_of_an_earlier_revision_is_replaced():
    earlier_source = (
        "def probe():\n    assert triple(1) == 3\n\nwith checks.exercise('1'):\n    probe()"
    )
    graded = grade_answers(triple_test=earlier_source)
    assert (graded.scores, graded.review_codes) == ([1, 1], [])


def test_failing_reference_solution_gives_no_score():
    spec = build_spec(
        provided_cell("from d2lmini import checks"),
        make_answer_cell("half", "half(x)", "return x / 2"),
        make_check_cell("1", "half", f"x / (x - {HIDDEN_INPUT})"),
    )
    graded = GradedNotebook(spec, build_submission(spec))
    assert graded.scores == [] and "Cell 3 of small fails" in graded.result.environment_error


def test_import_error_during_evaluation_gives_no_score(tmp_path, monkeypatch):
    def fail_import(*_):
        raise ImportError("half of SciPy")

    check_cell = make_check_cell(
        "1", "triple", "3 * x", "@check.judge", "def judge(got, x): return got"
    )
    spec = build_spec(*SPEC.source_cells[:2], check_cell)
    course = CourseFixture(tmp_path / "course", make_notebook(*spec.source_cells))
    course.submit("right", build_submission(spec, triple=ANSWERS["triple"]))
    monkeypatch.setattr(execution, "_compile_function", fail_import)
    assert main(course.build_arguments()) == 1
    row = course.read_grades()["right"]
    assert (row["score"], row["status"]) == ("", "needs_review")


def test_local_check_agrees_with_the_grader(tmp_path):
    (tmp_path / "checks").mkdir()
    for check in build_public_checks(SPEC):
        (tmp_path / check.filename).write_text(check.to_json())
    student_spec = NotebookSpec("small", SPEC.student_cells, SPEC.student_cells)
    submission = build_submission(SPEC, **ANSWERS | {"triple": "def triple(x):\n    return x + 3"})
    local = GradedNotebook(student_spec, submission, sandboxed=False, working_directory=tmp_path)
    assert (
        local.scores == [0, 1]
        and local.result.diagnoses == GradedNotebook(SPEC, submission).result.diagnoses
    )


@pytest.fixture
def course(tmp_path):
    course = CourseFixture(tmp_path / "course", make_notebook(*SPEC.source_cells))
    course.submit("right", build_submission(SPEC, **ANSWERS))
    course.submit("tricks", build_submission(SPEC, {"triple": TAMPERING["public results"]}))
    return course


def read_scores(course):
    return {student: row["score"] for student, row in course.read_grades().items()}


def test_nbgrader_autograde_evaluates_against_the_reference(course):
    course.grade()
    (course.root / "submitted/tricks/sums/sums.ipynb").write_bytes(
        to_bytes(build_submission(SPEC, {"triple": TAMPERING["no exit"]}, square=ANSWERS["square"]))
    )
    course.run_nbgrader("autograde", "sums", "--force")
    points = course.execute_sql("SELECT auto_score FROM grade ORDER BY 1")
    assert points == [(0,), (1,), (1,), (1,)]


def test_cluster_evaluates_against_the_reference(course):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(threads_per_worker=2, **options) as cluster:
        course.grade("--scheduler", cluster.scheduler_address)
    assert read_scores(course) == {"right": "2", "tricks": "0"}
