"""Applying and rejecting the options of nbgrader_config.py."""

import pickle
from pathlib import Path

import nbformat
import pytest

from d2lmini.common.errors import UserError
from d2lmini.course.cells import extract_mark_scheme, find_hidden_test_lines
from d2lmini.course.student_version import create_student_version
from d2lmini.grading.course_reader import read_course
from tests.support.classes import (
    add_nbgrader_metadata,
    code,
    make_notebook,
    text,
)
from tests.support.courses import (
    copy_to_class,
    load_only_spec,
    make_exercise,
    write_config,
    write_file,
)


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("c.CourseDirectory.source_directory = 'master'", "master/hw"),
        (
            "c.CourseDirectory.directory_structure = '{assignment_id}/{nbgrader_step}'",
            "hw/source",
        ),
        ("c.CourseDirectory.root = '/the/old/server'", "source/hw"),
    ],
)
def test_source_directory_is_configurable(line, path):
    write_config(line)
    write_file(f"{path}/work.ipynb", make_exercise("width"))
    write_file("release/hw/work.ipynb", create_student_version(make_exercise("width")))
    assert load_only_spec(".").name == "hw/work"


def test_stored_copy_equals_configured_source():
    write_config(
        "from a_plugin_of_the_server import Exchange",
        "c.ExchangeFactory.exchange = Exchange",
        "c.CourseDirectory.db_students = []",
        "c.ClearHiddenTests.begin_test_delimeter = '### SECRET ON'",
        "c.GenerateAssignment.ClearHiddenTests.end_test_delimeter = '### SECRET OFF'",
        "c.ClearSolutions.begin_solution_delimeter = 'DÉBUT'",
        "c.ClearSolutions.end_solution_delimeter = 'FIN'",
        "c.ClearSolutions.code_stub = {'python': '...  # à vous'}",
        "c.ClearSolutions.text_stub = 'VOTRE RÉPONSE'",
        "c.ClearMarkScheme.begin_mark_scheme_delimeter = 'BARÈME {'",
        "c.ClearMarkScheme.end_mark_scheme_delimeter = '} BARÈME'",
        "c.IncludeHeaderFooter.header = 'source/top.ipynb'",
        "c.IncludeHeaderFooter.footer = 'source/bottom.ipynb'",
        "c.ExecutePreprocessor.timeout = 240",
        "c.LateSubmissionPlugin.penalty_method = 'zero'",
    )
    task = add_nbgrader_metadata(text("Draw it.\nBARÈME {\nOne for axes.\n} BARÈME"), "draw")
    task.metadata.nbgrader.update(task=True, points=1)
    write_file("source/top.ipynb", make_notebook(code("import math")))
    write_file(
        "source/bottom.ipynb",
        make_notebook(add_nbgrader_metadata(text("Yes."), "honour", points=1, solution=True)),
    )
    source = make_notebook(
        add_nbgrader_metadata(
            code("def f():\n    # DÉBUT\n    return 77\n    # FIN"), "f", solution=True
        ),
        add_nbgrader_metadata(
            code("f()\n### SECRET ON\nassert f() == 77\n### SECRET OFF"), "t", points=1
        ),
        task,
    )
    write_file("source/hw/hw.ipynb", source)
    (assignment,) = read_course(Path("source")).assignments.values()
    copy = copy_to_class(assignment)
    assert copy.version == assignment.version and copy.late_rule == "zero"
    for each in (assignment, copy):
        found = pickle.loads(pickle.dumps(each.load_specs(Path("cache"))["hw"]))
        released = [
            "import math",
            "def f():\n    ...  # à vous",
            "f()",
            "Draw it.",
            "VOTRE RÉPONSE",
        ]
        assert [cell.source for cell in found.student_cells] == released
        assert find_hidden_test_lines(found.source_cells[2].source) == [2, 3, 4]
        assert extract_mark_scheme(found.source_cells[3].source) == "One for axes."
        assert found.cell_timeout == 240
    # nbgrader's own button in the class directory knows nothing of the course's delimiters.
    plain = create_student_version(nbformat.read("../elsewhere/source/hw/hw.ipynb", 4))
    assert "77" not in "".join(cell.source for cell in plain.cells)


def test_user_config_applies_only_to_its_root():
    write_file("source/hw/hw.ipynb", make_exercise("width"))
    for root, seconds in ((Path.cwd(), 7), ("/another/course", None)):
        lines = f"c.CourseDirectory.root = {str(root)!r}", "c.Execute.timeout = 7"
        write_config(*lines, directory="../jupyter")
        assert load_only_spec().cell_timeout == seconds


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c.Autograde.autograde_preprocessors = ['ours.Curve']", "autograde_preprocessors"),
        ("c.GenerateAssignment.preprocessors.append('ours.Hide')", "GenerateAssignment.prepro"),
        ("c.Autograde.pre_convert_hook = lambda **about: 0", "Autograde.pre_convert_hook"),
        ("c.Execute.extra_arguments = ['--IPKernelApp.exec_lines=x=1']", "extra_arguments"),
        ("c.ClearHiddenTests.begin_test_delimeter = unknown", "begin_test_delimeter"),
        ("c.Execute.timeout = 'long'", "timeout"),
        ("c.IncludeHeaderFooter.header = 'source/lost.ipynb'", "lost.ipynb"),
        ("c.Execute.timeout = = 3", "Line 2"),
        ("c.NbGrader.source_directory = 'master'", "to CourseDirectory.source_directory"),
        ("c.NbGrader.ignore = ['*_key.py']", "to CourseDirectory.ignore"),
    ],
)
def test_unsupported_option_is_rejected_by_name(line, message):
    write_config(line)
    write_file("source/hw/hw.ipynb", make_exercise("width"))
    with pytest.raises(UserError, match=message):
        load_only_spec()


def test_unmarked_solution_region_becomes_an_answer():
    write_config("c.ClearSolutions.enforce_metadata = False")
    unmarked = code("### BEGIN SOLUTION\nwidth = 12\n### END SOLUTION")
    write_file(
        "source/hw/hw.ipynb",
        make_notebook(unmarked, add_nbgrader_metadata(code("assert width"), "t", points=1)),
    )
    assert "width" in load_only_spec().answer_names
