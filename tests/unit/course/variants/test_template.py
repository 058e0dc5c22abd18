"""From a source with variants to each student's notebook and spec, with no kernel."""

from collections import Counter
from dataclasses import replace

import nbformat
import pytest
from nbgrader.nbgraderformat import ValidationError
from nbgrader.preprocessors import CheckCellMetadata, ClearHiddenTests

from d2lmini.checks.spec import parse_verdict_call
from d2lmini.common.errors import InvalidInputError
from d2lmini.course.variants import selection, table
from d2lmini.grading.course_reader import find_source_notebooks
from tests.support import variants


def load_source(directory, edit=None):
    notebook = variants.create_source()
    for cell in notebook.cells if edit else ():
        cell.source = cell.source.replace(*edit)
    nbformat.write(notebook, directory / "problem_set.ipynb")
    return find_source_notebooks(directory)[0]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return load_source(tmp_path_factory.mktemp("solutions"))


def create_notebook(source, identifier):
    released = source.build_student_files()[source.path.name]
    return nbformat.reads(table.create_student_notebook(released, identifier).decode(), 4)


def test_each_choice_of_each_exercise_is_tested_once(source):
    cells = [cell for row in source.variant_sources for cell in row.notebook.cells]
    numbers = [call[0] for cell in cells if (call := parse_verdict_call(cell.source))]
    assert sorted(numbers) == "1.1_v1 1.1_v2 1.1_v3 1.1_v4 1.2_v1 1.2_v2 1.2_v3".split()


def test_choices_are_stable_balanced_and_independent():
    first = table.VariantTable("spring", {"penalty": 4, "offset": 3}, [], 0)
    # Notebooks that are handed out depend on these values.
    assert first.compute_choices("ada@example.edu") == {"penalty": 1, "offset": 1}
    second = replace(first, choice_counts={"added": 5, **first.choice_counts})
    identifiers = [f"s{number}" for number in range(1200)]
    choices = [first.compute_choices(each) for each in identifiers]
    pairs = zip(choices, map(second.compute_choices, identifiers), strict=True)
    assert all(old.items() <= new.items() for old, new in pairs)
    counts = Counter(tuple(each.values()) for each in choices)
    assert len(counts) == 12 and min(counts.values()) > 70
    assert choices != [replace(first, seed="autumn").compute_choices(x) for x in identifiers]


def test_identifier_ignores_case_and_spaces():
    assert table.parse_identifier("\ufeff Ada @Example.EDU\u00a0\u200b\n") == "ada@example.edu"
    for text in (" ", "a`b", "a" * 101):
        with pytest.raises(InvalidInputError, match="identifier"):
            table.parse_identifier(text)


def test_grader_selects_the_cells_that_the_student_got(source):
    for identifier in ("ada", "bo", "cy", "di"):
        notebook = create_notebook(source, identifier)
        nbformat.validate(notebook)
        variant = selection.select_variant(source.outline, notebook)
        assert [cell.source for cell in variant.student_cells] == [c.source for c in notebook.cells]
        assert not selection.has_foreign_tasks(variant, notebook)
        del notebook.cells[1]
        inferred = selection.select_variant(source.outline, notebook)
        assert (inferred.identifier, inferred.choices) == ("", variant.choices)


def test_edited_check_does_not_change_the_variant(source):
    notebook = create_notebook(source, "ada")
    choices = selection.select_variant(source.outline, notebook).choices
    other_row = source.outline.variant_rows[(choices["offset"] + 1) % 3]
    notebook.cells[9] = other_row.student_cells[9]
    variant = selection.select_variant(source.outline, notebook)
    assert variant.choices == choices and selection.has_foreign_tasks(variant, notebook)


def test_unassigned_notebook_has_instructions_and_no_exercise(source):
    title, notice = create_notebook(source, "").cells
    assert title.source == "# Problem set" and "course page" in notice.source


def test_stock_nbgrader_refuses_the_source_and_a_submission(source):
    with pytest.raises(RuntimeError, match="non-grade cell"):
        ClearHiddenTests().preprocess(variants.create_source(), {})
    with pytest.raises(ValidationError):
        CheckCellMetadata().preprocess(create_notebook(source, "ada"), {})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("x + OFFSET", "x + OFFSET * compute_penalty(x)"), "both `offset` and `penalty`"),
        (("OFFSET = offset.value", "OFFSET = offset.valeu"), "cell 8: there is no parameter"),
        (("{{penalty.formula}}", "{{penatly.formula}}"), "defines `penatly`"),
        (("a penalty (2", "the {{penalty.name}} (2"), "heading"),
        (("[3, -7, 11]", "list(range(3))"), "literals"),
        (("[3, -7, 11]", str([0] * 65)), "limit is 64"),
        (("[3, -7, 11]", "3"), "must be a list"),
        (("offset = checks", "penalty = checks"), "defined twice"),
        (("### BEGIN HIDDEN TESTS\npenalty", "penalty"), "a read-only cell of its own"),
        (("def shift(x):", "def shift(x, offset=0):"), "both variants and a variable"),
    ],
)
def test_invalid_variants_are_reported(tmp_path, edit, message):
    assert message in load_source(tmp_path, edit).error_message


def test_exam_with_a_visible_test_is_rejected(tmp_path):
    (tmp_path / "course.toml").write_text("[lessons.problem_set]\nexam = true")
    edit = 'checks.verdict("1.2", "shift")', "assert shift(0) == OFFSET"
    assert "could read the test shift-test" in load_source(tmp_path, edit).error_message


def test_matching_renders_only_the_first_row(tmp_path):
    edit = "OFFSET = offset.value", "OFFSET = offset.valeu if offset.value < 0 else 3"
    source = load_source(tmp_path, edit)  # whose second choice is invalid
    assert source.matching_outline.variant_table and source.matching_outline.graded_cells
    assert "there is no parameter" in source.error_message
