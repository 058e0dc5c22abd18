"""Behaviour shared with stock nbgrader: the working directory, scoring, and visible outputs."""

import base64
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbformat.v4 import new_output

from d2lmini.cli.main import main
from d2lmini.common.displays import IMAGE_MIME_TYPES
from d2lmini.course.notebook_parser import MAX_SOURCE_LENGTH, NotANotebookError, parse_notebook
from d2lmini.course.outputs import extract_images, parse_saved_outputs
from d2lmini.course.student_version import create_student_version
from d2lmini.grading.autograder.provenance import find_private_content
from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.reports.feedback_cells import build_marker_view
from tests.support.autograding import GradedNotebook, build_spec, build_submission, provided_cell
from tests.support.classes import (
    CourseFixture,
    add_nbgrader_metadata,
    code,
    get_cell,
    make_answer_cell,
    make_notebook,
    make_test_cell,
    text,
    to_bytes,
)
from tests.support.terms import Term

pytestmark = [pytest.mark.linux, pytest.mark.slow]

CORRECT = "def halve(x):\n    return x / 2"
STUB = "def halve(x):\n    # YOUR CODE HERE\n    raise NotImplementedError()"
HIDDEN = "assert halve(123456) == 61728, 'a large input'\nassert halve(-987654) == -493827"
SVG = '<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


def create_spec(*cells):
    halve = make_answer_cell("halve", "halve(x)", "return x / 2")
    return build_spec(
        provided_cell("pass"),
        halve,
        make_test_cell("halve", 2, "assert halve(4) == 2", HIDDEN),
        *cells,
    )


def create_test(source, name="test", points=2):
    return add_nbgrader_metadata(code(source), name, points=points)


def test_the_repr_of_the_last_value_is_partial_credit():
    define = "class Score:\n    def __init__(s, text): s.text = text\n"
    define += "    def __repr__(s): return s.text"
    endings = ["Score('0')", "Score('1.5')", "Score('done')", "'1'", "Score('0');", "Score('7')"]
    spec = build_spec(
        provided_cell(define), *(create_test(e, f"t{i}") for i, e in enumerate(endings))
    )
    graded = GradedNotebook(spec, build_submission(spec))
    assert graded.scores == [0, 1.5, 2, 2, 2, 0] and graded.review_codes == [
        IssueCode.INVALID_TEST_SCORE
    ]


def test_only_a_failure_that_the_test_reports_on_stderr_costs_points():
    suite = "class T(unittest.TestCase):\n    def test(self): self.assertTrue({})\n"
    suite += "_ = unittest.main(argv=[''], exit=False)"
    sources = [
        "print('wrong', file=sys.stderr)",
        "logging.error('wrong')",
        "report()",
        suite.format(False),
        suite.format(True),
        "warnings.warn('deprecated')",
        "log_progress()",
    ]
    spec = build_spec(
        provided_cell("import logging, sys, unittest, warnings\nfrom helper import report"),
        make_answer_cell("log", "log_progress()", "pass"),
        *(create_test(source, f"t{index}") for index, source in enumerate(sources)),
        files={"helper.py": b"import sys\ndef report(): sys.stderr.write('wrong')"},
    )
    submission = build_submission(
        spec, log="def log_progress():\n    print('50%', file=sys.stderr)"
    )
    graded = GradedNotebook(spec, submission)
    assert graded.scores == [0, 0, 0, 0, 2, 2, 2]
    assert graded.review_codes == [IssueCode.TEST_WROTE_TO_STDERR] * 4


def test_a_passed_test_worth_zero_points_counts_as_attempted():
    spec = build_spec(
        make_answer_cell("halve", "halve(x)", "return 1"), create_test("halve(1);", points=0)
    )
    assert GradedNotebook(spec, build_submission(spec, halve=CORRECT)).result.info_issues == []
    assert GradedNotebook(spec, build_submission(spec)).codes == [IssueCode.NOTHING_ATTEMPTED]


def test_a_cell_tagged_skip_execution_is_not_run_and_shows_its_saved_output():
    spec, scratch = create_spec(), code("TWO = 2\nhalve = None")
    scratch.metadata.tags, scratch.outputs = ["skip-execution"], [new_output("stream", text="old")]
    graded = GradedNotebook(spec, build_submission(spec, {"halve": scratch}, halve=CORRECT))
    assert graded.scores == [2] and not graded.review_codes and '"old"' in graded.visible_content
    graded = GradedNotebook(
        spec, build_submission(spec, {"setup": scratch}, halve="halve = lambda x: x / TWO")
    )
    assert graded.scores == [0] and IssueCode.DEPENDENCY_SKIPPED in graded.review_codes


@pytest.mark.parametrize(
    ("changes", "is_flagged"),
    [
        ({"after": {"setup": CORRECT}}, True),
        ({"after": {"setup": "halve = lambda x: x / 2"}}, True),
        ({"after": {"setup": CORRECT}, "halve": STUB.replace("# YOUR CODE HERE", "x")}, True),
        ({"after": {"halve": STUB}, "halve": CORRECT}, True),
        ({"halve": f"{CORRECT}\n{STUB}"}, True),
        ({"setup": f"pass\n{CORRECT}"}, True),
        ({"after": {"setup": STUB}}, False),
        ({"after": {"setup": CORRECT}, "halve": "def halve(x):\n    return 0"}, False),
    ],
)
def test_an_answer_that_a_stub_overwrites_needs_review(changes, is_flagged):
    spec = create_spec()
    graded = GradedNotebook(spec, build_submission(spec, **changes))
    assert (
        graded.scores == [0]
        and (IssueCode.STUB_OVERWRITES_ANSWER in graded.review_codes) == is_flagged
    )


def test_private_regions_of_the_source_are_detected_with_or_without_markers():
    scheme = "### BEGIN MARK SCHEME\nOne point for any reason.\n### END MARK SCHEME"
    task = add_nbgrader_metadata(text(f"Explain.\n{scheme}"), "why", points=1)
    task.metadata.nbgrader.update(task=True, grade=False)
    spec = create_spec(task)

    def find_content(submission):
        return find_private_content(spec, parse_notebook(to_bytes(submission)))

    assert find_content(make_notebook(*spec.source_cells)) == "hidden tests"
    assert find_content(build_submission(spec, {"halve": HIDDEN})) == "hidden tests"
    assert find_content(build_submission(spec, why=task.source)) == "marking scheme"
    assert (
        find_content(build_submission(spec, {"halve": HIDDEN.splitlines()[1]}, halve=CORRECT)) == ""
    )
    earlier = make_notebook(*copy.deepcopy(spec.source_cells[:3]))
    get_cell(earlier, "halve-test").source = HIDDEN  # that release showed these tests
    assert find_content(create_student_version(earlier)) == ""
    issues = GradedNotebook(spec, make_notebook(*spec.source_cells)).result.review_issues
    assert Issue(IssueCode.PRIVATE_CONTENT, {"content": "hidden tests"}) in issues


def test_a_submission_sees_its_path_its_files_and_the_output_of_earlier_notebooks(tmp_path):
    term = Term(tmp_path)
    term.solutions = tmp_path / "source"
    save = "os.makedirs('out/empty', exist_ok=True)\n    open('out/x.txt', 'w').write(str(x))"
    first = make_notebook(
        provided_cell("import os"),
        make_answer_cell("save", "save(x)", save),
        make_test_cell("save", 1, "save('public')", "save('hidden-input')"),
    )
    second = make_notebook(
        make_answer_cell("load", "load()", "return open('out/x.txt').read()"),
        provided_cell("import os\nprint('loaded', load())"),
        create_test("assert load() and os.path.isdir('out/empty')", "shared", 2),
        create_test("assert os.getcwd().split(os.sep)[-2:] == ['ada', 'hw']", "path", 4),
        create_test("assert {'b.ipynb', 'report.pdf'} <= set(os.listdir())", "files", 8),
    )
    for name, source in (("a", first), ("b", second)):
        term.write_file(f"source/hw/{name}.ipynb", source)
        submission = create_student_version(source)
        for source_cell, student_cell in zip(source.cells, submission.cells, strict=True):
            student_cell.source = (
                source_cell.source
                if source_cell.metadata.nbgrader["solution"]
                else student_cell.source
            )
        term.write_file(f"handed/ada/hw/{name}.ipynb", submission)
    term.write_file("handed/ada/hw/report.pdf", b"%PDF")
    assert term.grade_and_read_scores(term.submissions) == {("ada", "hw"): (15, "graded")}
    page = (term.root / "feedback/ada/hw/b.html").read_text()
    assert "loaded public" in page and "hidden-input" not in page


def test_release_omits_instructor_only_cells_and_never_overwrites_a_source(tmp_path, capsys):
    private = provided_cell("print('instructor-only')", "private")
    private.metadata.nbgrader["remove"] = True
    source = make_notebook(*create_spec().source_cells, private)
    course, output = CourseFixture(tmp_path, source), tmp_path / "output"
    arguments = ["release", f"--solutions={course.solutions}", f"--output={output}"]
    assert main(arguments) == 0 and "instructor-only" not in (output / "sums.ipynb").read_text()
    (output / "sums.ipynb").write_bytes(to_bytes(source))
    assert main(arguments) == 2 and (output / "sums.ipynb").read_bytes() == to_bytes(source)
    get_cell(source, "halve-test").metadata.nbgrader["remove"] = True
    course.set_lesson(source)
    assert main(arguments) == 2 and "has points" in capsys.readouterr().err


def test_a_large_inline_image_is_shown_to_the_marker_and_is_not_source():
    spec = create_spec(add_nbgrader_metadata(text("Any."), "essay", points=1, solution=True))
    data = "A" * (MAX_SOURCE_LENGTH + 4)
    graded = GradedNotebook(
        spec, build_submission(spec, essay=f"See ![x](data:image/png;base64,{data})")
    )
    view = build_marker_view(graded.notebook.cells[-1])
    assert graded.scores[-1] is None and len(view.source) < 100
    assert view.outputs == [("image/png", data)]
    with pytest.raises(NotANotebookError, match="characters"):
        parse_notebook(to_bytes(build_submission(spec, halve=f"'data:image/png;base64,{data}'")))


def test_rich_outputs_reach_the_marker_and_no_script_reaches_the_notebook():
    displays = [
        f"SVG({SVG!r})",
        "Markdown('**slope** 2')",
        "Math('x^2')",
        "HTML('<script>hidden()</script><table><tr><td>a</td><td>b</td></tr></table>')",
        "_ = __import__('os').system('echo native')",
        "print('log' * 10000)\n41 + 1",
    ]
    cells = [provided_cell(source, f"display{index}") for index, source in enumerate(displays)]
    imports = provided_cell("from IPython.display import HTML, SVG, Markdown, Math")
    spec = build_spec(imports, *cells, create_test("pass"))
    graded = GradedNotebook(spec, build_submission(spec)).notebook.cells[1:-1]
    svg, markdown, math, table, native, result = (
        build_marker_view(each).outputs[-1] for each in graded
    )
    assert svg[0] == "image/svg+xml" and b"<svg" in base64.b64decode(svg[1])
    assert "**slope** 2" in markdown[1] and "x^2" in math[1]
    assert table[1].split() == ["a", "b"] and result[1] == "42\n" and native[1] == "native\n"
    assert "<script" not in json.dumps([each.outputs for each in graded])


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(IMAGE_MIME_TYPES), st.binary(min_size=1), st.text("ab \n)("))
def test_an_image_survives_extraction_and_storage(mime_type, content, prose):
    data = base64.b64encode(content).decode()
    markdown, bundles = extract_images(f"{prose}![](data:{mime_type};base64,{data}){prose}")
    assert bundles == ({mime_type: data},) and markdown == f"{prose}![]({mime_type}){prose}"
    [output] = parse_saved_outputs([{"data": bundles[0]}])
    assert output.data == data and parse_saved_outputs([output.to_nbformat()]) == [output]
