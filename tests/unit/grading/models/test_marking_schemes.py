"""Marking schemes parse to rubrics, whose points and explanations add up."""

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.course.student_version import create_student_version
from d2lmini.grading.models.marking_schemes import parse_scheme_items
from d2lmini.grading.models.questions import list_questions
from d2lmini.grading.models.rubrics import Rubric, RubricItem
from tests.support.classes import ROOT

QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def test_the_projects_scheme_is_its_rubric():
    [path] = ROOT.glob("solutions/12_*.ipynb")
    source = nbformat.read(path, 4)
    question = list_questions(
        NotebookSpec("12", source.cells, create_student_version(source).cells)
    )["conclusion"]
    items = [(item.text, item.points, item.is_shown) for item in question.rubric.items]
    assert items == [(text, 1, True) for text in ("result", "cause", "weakness", "limits")]
    assert "a training error" in question.rubric.items[0].guide
    assert question.task.startswith("### Exercise 12.") and "Think about it" not in question.task


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("- 1 point for the slope\n- 3 points: the unit", [("the slope", 1), ("the unit", 3)]),
        ("1. Slope (1,5 pts)\n2. Unit [2.5]\n3. Be kind", [("Slope", 1.5), ("Unit", 2.5)]),
        ("* slope\n* unit", [("slope", 2), ("unit", 2)]),
        ("- -1 no unit\n- Deduct 0.5 marks for a typo", [("no unit", -1), ("a typo", -0.5)]),
        ("Slope of 12: 1 mark\nUnit: 3 marks\nTotal: 4 marks", [("Slope of 12", 1), ("Unit", 3)]),
        ("|#|For|Pts|\n|-|-|-|\n|1|a|1|\n|2|b|3|\n||Total|4|", [("a", 1), ("b", 3)]),
        ("| Points | For |\n|:--|--|\n| 1 pt | a |\n| 3 pts | b |", [("a", 1), ("b", 3)]),
        (
            "- says that 12 is too many\n- 2 reasons",
            [("says that 12 is too many", 2), ("2 reasons", 2)],
        ),
        ("Use your judgement.", []),
    ],
)
@pytest.mark.parametrize("is_code", [False, True])
def test_scheme_formats_parse_to_items(scheme, expected, is_code):
    source = f"Explain.\n=== BEGIN MARK SCHEME ===\n{scheme}\n=== END MARK SCHEME ==="
    if is_code:
        source = "\n".join(f"# {line}" for line in source.splitlines())
    items = parse_scheme_items(source, is_code, 4, "Explain.")
    assert [(item.text, item.points) for item in items] == expected
    assert not any(item.is_shown for item in items)  # the task does not give these words away


@QUICK
@given(st.text("|-:*#()[] \n12.,+pts mark"))
def test_arbitrary_scheme_parses_to_unique_item_ids(text):
    items = parse_scheme_items(f"Marking scheme\n{text}", False, 4, "")
    assert len({item.id for item in items}) == len(items)


@QUICK
@given(st.lists(st.integers(-9, 9)), st.booleans(), st.integers(-9, 9))
def test_a_rubric_stays_within_the_questions_range(points, is_deductive, adjustment):
    rubric = Rubric(
        tuple(RubricItem(str(i), "", each) for i, each in enumerate(points)), is_deductive
    )
    assert (
        0 <= rubric.compute_points({item.id: 1 for item in rubric.items}, 4, None, adjustment) <= 4
    )


@QUICK
@given(
    st.lists(st.tuples(st.integers(-4, 4), st.booleans(), st.booleans()), min_size=1),
    st.lists(st.sampled_from([0.5, 1, None]), min_size=1),
    st.booleans(),
    st.sampled_from([None, 0, 3]),
    st.integers(-4, 4),
)
def test_feedback_lines_sum_to_the_points(fields, choices, is_deductive, auto_score, adjustment):
    items = tuple(
        RubricItem(
            f"{'scheme' * from_scheme}{index}", "shown" if shown else "secret", points, "", shown
        )
        for index, (points, from_scheme, shown) in enumerate(fields)
    )
    rubric = Rubric(items, is_deductive)
    fractions = {
        item.id: fraction for item, fraction in zip(items, choices, strict=False) if fraction
    }
    fractions[items[0].id] = 1
    points = rubric.compute_points(fractions, 4, auto_score, adjustment)
    lines = rubric.explain_points(fractions, points, 4, auto_score)
    assert sum(float(line.split(": ")[1].split()[0]) for line in lines if ": " in line) == points
    assert not any("secret" in line for line in lines)
