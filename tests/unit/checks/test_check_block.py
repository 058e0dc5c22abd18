"""A check that takes its reference from the answer's cell, and its partial credit."""

import json
import sys

import nbformat
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini import checks
from d2lmini.checks import builder, evaluation, solutions, spec
from d2lmini.checks.diagnosis.pipeline import diagnose_answer
from d2lmini.checks.session import history
from d2lmini.cli.main import main
from d2lmini.course.reference_copies import refresh_copies
from d2lmini.course.student_version import create_student_version
from tests.support.autograding import GradedNotebook, build_spec, build_submission, provided_cell
from tests.support.classes import add_nbgrader_metadata, code, make_answer_cell, make_notebook

CLASS_ANSWER = '''class Mean:
    """Predicts a multiple of the mean."""

    def fit(self, y):
        ### BEGIN SOLUTION
        self.mean = sum(y) / len(y)
        ### END SOLUTION

    def predict(self, x):
        ### BEGIN SOLUTION
        return self.mean * x
        ### END SOLUTION'''
CLASS_CHECK = """
    check.cases(([1.3, 2.9, 7.1], 0.7), ([4.1, 0.3], 1.9))
    check.hidden([2.0, 3, 5, 86421], 3.1)
    check.wrong("That is the sum.", {" / len(y)": ""})

    @check.part("fit", weight=2)
    def probe(Mean, y, x):
        model = Mean()
        model.fit(y)
        return model.mean

    @check.part("predict")
    def probe(Mean, y, x):
        model = Mean()
        model.mean = y[0]
        return model.predict(x)"""
FUNCTION_CHECK = """
    OFFSET = 1.3
    check.cases(OFFSET, 2.71)
    check.hidden_cases(86421)
    check.explain("Double, then shift.")
    check.wrong("That subtracts.", {"+ OFFSET": "- OFFSET"})"""
FIT, PREDICT = "self.mean = sum(y) / len(y)", "return self.mean * x"
BLANK = "raise NotImplementedError()"


def make_block_cell(number, name, body, points):
    region = f"### BEGIN HIDDEN TESTS\nwith checks.define() as check:{body}\n### END HIDDEN TESTS"
    source = f'{region}\nchecks.verdict("{number}", "{name}")'
    return add_nbgrader_metadata(code(source), f"{name}-test", points=points)


def make_cells():
    return [
        provided_cell("from d2lmini import checks\n\nOFFSET = 10"),
        make_answer_cell("double", "double(x)", "return 2 * x"),
        make_answer_cell("shift", "shift(x)", "return double(x) + OFFSET"),
        make_block_cell("1.1", "shift", FUNCTION_CHECK, 1),
        add_nbgrader_metadata(code(CLASS_ANSWER), "Mean", solution=True),
        make_block_cell("1.2", "Mean", CLASS_CHECK, 6),
    ]


CELLS = make_cells()
refresh_copies(CELLS)
SETUP, DOUBLE, SHIFT, SHIFT_TEST, MEAN, MEAN_TEST = (cell.source for cell in CELLS)


@pytest.fixture
def run_cells(monkeypatch):
    """Return a function that runs cells in one namespace, and records them as IPython would."""
    namespace, sources = {"__name__": "__main__"}, []
    monkeypatch.setattr(builder, "BUILDERS", {})
    monkeypatch.setattr(history, "get_shell", lambda: None)
    monkeypatch.setattr(history, "list_finished_sources", lambda: sources)
    monkeypatch.setattr(history, "describe_stale_answer", lambda name: "")
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)

    def run(*cells):
        for source in cells:
            filename = f"<cell {hash(source)}>"
            entry = len(source), None, source.splitlines(keepends=True), filename
            monkeypatch.setitem(builder.linecache.cache, filename, entry)
            exec(compile(source, filename, "exec"), namespace)
            sources.append(source)
        return namespace

    return run


def test_block_leaves_no_variable_and_does_not_change_the_reference(run_cells, capsys):
    namespace = run_cells(SETUP, DOUBLE, SHIFT, SHIFT_TEST)
    assert namespace["OFFSET"] == 10 and "check" not in namespace
    assert capsys.readouterr() == ("✓ Exercise 1.1: passed.\n", "")
    data = builder.serialize_check("1.1", "shift", with_mistakes=True)
    assert data["expected"] == [{"value": 12.6}, {"value": 15.42}, {"value": 172852}]
    assert data["check"]["mistakes"][0]["outcomes"] == [{"value": -7.4}, {"value": -4.58}]
    assert '"parts"' not in spec.Check(**data["check"]).to_json()


def test_reference_does_not_use_the_students_earlier_answer(run_cells, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    run_cells(SETUP, "def double(x): return x", "def shift(x): return 2 * x + 10", SHIFT_TEST)
    with pytest.raises(checks.Mistake):
        run_cells(SHIFT, SHIFT_TEST)  # which calls the wrong `double`


@pytest.mark.parametrize(
    "cells",
    [
        [DOUBLE, SHIFT.replace("+ OFFSET", "* OFFSET"), SHIFT_TEST],
        [DOUBLE, SHIFT, DOUBLE.replace("2 *", "3 *"), SHIFT_TEST],
        [DOUBLE, SHIFT, make_cells()[3].source],
    ],
)
def test_authors_edited_answer_is_the_reference_with_a_warning(run_cells, capsys, cells):
    run_cells(SETUP, *cells)
    assert capsys.readouterr() == ("✓ Exercise 1.1: passed.\n", solutions.STALE_COPY_WARNING)


def test_wrong_answer_in_the_authors_scratch_cell_fails(run_cells, capsys):
    with pytest.raises(checks.Mistake):
        run_cells(SETUP, DOUBLE, SHIFT, "def shift(x): return x", SHIFT_TEST)
    assert capsys.readouterr().err == ""


def test_missing_copy_is_refused_under_nbgrader(run_cells, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    with pytest.raises(builder.InvalidCheckError, match="d2lmini release"):
        run_cells(SETUP, DOUBLE, SHIFT, make_cells()[3].source)


def test_worked_answer_is_the_answer_cell_without_delimiters_and_docstrings():
    worked = solutions.extract_worked_answer(SHIFT_TEST).split(solutions.CODE_SEPARATOR)
    assert worked == ["Double, then shift.", "def shift(x):\n    return double(x) + OFFSET"]
    assert "class Mean:\n    def fit(self, y):\n        self" in solutions.extract_worked_answer(
        MEAN_TEST
    )


def test_reference_has_the_answers_that_it_reaches_through_provided_code():
    cells = [
        ("import math\nRATE = 2\nmodel = train()\ndef unused(): pass", True),
        ("@cache\ndef inner(x): return math.e * RATE * model\nprint(inner(1))", True),
        ("def wrap(x): return inner(x)", False),
        ("%%time\ndef outer(x): return wrap(x)  # pragma: no mutate", True),
    ]
    assert solutions.extract_reference("outer", cells) == [
        "RATE = 2",
        "import math",
        "@cache\ndef inner(x): return math.e * RATE * model",
        "def outer(x): return wrap(x)",
    ]
    assert solutions.extract_reference("wrap", cells) == []


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text())
def test_copy_preserves_any_string_and_is_stable_and_hidden(text):
    cells = make_cells()[:4]
    cells[2] = make_answer_cell("shift", "shift(x)", f"return {text!r}")
    refresh_copies(cells)
    source, namespace = cells[3].source, {}
    exec(solutions.parse_copy(source)["code"][-1], namespace)
    refresh_copies(cells)
    assert namespace["shift"](0) == text and cells[3].source == source
    assert "Generated" not in create_student_version(make_notebook(*cells)).cells[3].source


def test_release_refreshes_a_stale_copy_and_check_reports_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "solutions/one.ipynb"
    path.parent.mkdir()
    notebook = make_notebook(*make_cells()[:4])
    refresh_copies(notebook.cells)
    notebook.cells[2].source = SHIFT.replace("double(x)", "7 * x")
    warning = nbformat.v4.new_output("stream", name="stderr", text=solutions.STALE_COPY_WARNING)
    notebook.cells[3].outputs = [warning]
    nbformat.write(notebook, path)
    arguments = ["release", "--solutions", "solutions", "--output", "notebooks"]
    assert main([*arguments, "--check"]) == 1 and "stale copy" in capsys.readouterr().out
    assert main(arguments) == 0 and main([*arguments, "--check"]) == 0
    cell = nbformat.read(path, 4).cells[3]
    assert "7 * x" in cell.source and cell.outputs == []
    released = json.loads((tmp_path / "notebooks/checks/1.1-shift.json").read_text())
    assert released["expected"][0] == {"value": 7 * 1.3 + 10}


PARTIAL_ANSWERS = [
    (MEAN.replace(PREDICT, BLANK), 4, "`predict`: Not attempted yet."),
    (MEAN.replace(PREDICT, "while True: x += 1"), 4, "`predict`: The loop"),
    (MEAN.replace(" / len(y)", ""), 2, "`fit`: That is the sum."),
    (MEAN.replace("sum(y)", "sum(y[:3])"), 2, "hidden"),
    (MEAN.replace("sum(y)", "sum(y[:3])").replace(PREDICT, BLANK), 0, "`predict`"),
]


@pytest.mark.parametrize(("answer", "points"), [each[:2] for each in PARTIAL_ANSWERS])
def test_nbgrader_gets_partial_credit_before_the_error(run_cells, monkeypatch, answer, points):
    results = []
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    monkeypatch.setattr(sys, "displayhook", results.append)
    with pytest.raises(checks.Mistake):
        run_cells(SETUP, answer, MEAN_TEST)
    assert results == ([points] if points else [])


@pytest.mark.linux
def test_grader_gives_the_same_partial_credit():
    lesson = build_spec(CELLS[0], *CELLS[4:])
    blank = MEAN.replace(FIT, BLANK).replace(PREDICT, BLANK)
    for answer, points, cause in [*PARTIAL_ANSWERS, (MEAN, 6, ""), (blank, 0, "Not attempted")]:
        graded = GradedNotebook(lesson, build_submission(lesson, Mean=answer))
        diagnosis = graded.result.diagnoses.get("Mean-test", "")
        assert graded.scores == [points] and cause in diagnosis and not graded.review_codes
        assert (f"earn {points} of the 6 points" in diagnosis) == (0 < points < 6)
        assert "86421" not in graded.visible_content


def test_judge_runs_once_for_each_case_and_keeps_the_random_state(monkeypatch):
    calls = []
    monkeypatch.setattr(np, "judge_calls", calls, raising=False)
    judge = "def judge(result, x):\n    np.judge_calls.append(np.random.rand())\n    return result"
    check = spec.Check("1", "f", ["x"], [[1]], [{"value": 2}], judge=judge, modules={"np": "numpy"})
    namespace, state = {"f": abs}, np.random.get_state()
    observation = evaluation.observe_answer(check, namespace, check.cases)
    assert diagnose_answer(check, namespace, observation).state == "not yet" and len(calls) == 1
    assert str(np.random.get_state()) == str(state)
