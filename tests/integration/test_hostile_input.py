"""Arbitrary kernel replies and notebooks are parsed safely, in bounded time and memory."""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.checks.mistakes import ADVICE
from d2lmini.checks.spec import Check
from d2lmini.course import notebook_parser
from d2lmini.grading.autograder import redaction, reference_tests
from d2lmini.grading.autograder.annotation import annotate_notebook
from d2lmini.grading.autograder.cell_alignment import align_cells
from d2lmini.grading.autograder.kernel_runner import CellOutcome, parse_reply
from d2lmini.grading.autograder.reference_results import ReferenceResult
from d2lmini.grading.autograder.scoring import score_notebook
from tests.support.autograding import build_spec
from tests.support.classes import ROOT, make_lesson, make_submission

pytestmark = pytest.mark.slow

QUICK_SETTINGS = settings(derandomize=True, max_examples=150, deadline=None, database=None)
SECRET = "t3ll"  # a value that the kernel learnt from a hidden test
KEYS = st.sampled_from(
    "kind data name diagnosis mistake detail missing_module hidden value error refused "
    "array shape dtype tuple dict other image/png text/plain text".split()
)
WORDS = ["stdout", "image/png", "float64", "str", "KeyError", "\ud800", SECRET, f"It is {SECRET}."]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)
REPLIES = st.fixed_dictionaries(
    {"outputs": st.lists(JSON, max_size=2)},
    optional=dict.fromkeys(["error", "value", "data", "always_equal", "overridden"], JSON),
)
SPEC = build_spec(*make_lesson().cells)
CELLS = align_cells(SPEC, make_submission())
EXPECTED = [{"value": {"array": [1.25, 2.5], "shape": [2], "dtype": "float64"}}]
REFERENCE = ReferenceResult(
    Check("1", "f", ["x"], [{"tuple": [1]}], EXPECTED), [{"tuple": [1]}], EXPECTED
)


def make_outcome(records):
    return CellOutcome(data={"records": records, "sources": [], "external_names": []})


@QUICK_SETTINGS
@given(REPLIES)
def test_any_reply_gives_a_valid_redacted_notebook(reply):
    outcomes = {
        index: redaction.redact_outcome(SPEC, test, parse_reply(reply), None)
        for index, cell in enumerate(CELLS)
        if cell.cell_type == "code"
        for test in [cell.source if cell.role == "test" else None]
    }
    result = score_notebook(SPEC, CELLS, outcomes)
    graded = annotate_notebook(SPEC, CELLS, outcomes, result)
    nbformat.validate(graded)
    views = [cell.metadata.d2lmini for cell in graded.cells]
    assert SECRET not in json.dumps([views, result.diagnoses, result.mistakes])
    assert not any(view.get("shown") for view in views)
    assert all(points in (0, 1, 2, 4) for points in result.scores.values())


@QUICK_SETTINGS
@given(JSON | st.lists(st.fixed_dictionaries({"value": JSON}), min_size=1, max_size=1))
def test_incorrect_record_fails_with_a_trusted_message(data):
    for outcome in (CellOutcome(data=data), make_outcome(data)):
        [message] = reference_tests.evaluate_hidden_cases(REFERENCE, outcome)
        assert message and SECRET not in message
    assert reference_tests.evaluate_hidden_cases(REFERENCE, make_outcome(EXPECTED)) == [None]


@pytest.mark.parametrize(
    "value",
    [
        {"dict": [[n * (2**61 - 1), 0] for n in range(100_000)]},
        {"array": ["x" * 200, *[""] * 400_000], "shape": [-1], "dtype": "str"},
    ],
)
def test_a_record_that_would_be_costly_to_decode_is_refused(value):
    check = replace(REFERENCE.check, judge="def judge(result, x):\n    return result")
    actual = make_outcome([{"value": value}])
    assert reference_tests.evaluate_hidden_cases(replace(REFERENCE, check=check), actual) == [
        ADVICE["shape"]
    ]


@QUICK_SETTINGS
@given(
    st.lists(
        st.tuples(st.integers(0, 10), st.sampled_from(["outputs", "source"]), JSON), max_size=3
    )
)
def test_damaged_notebook_is_aligned_or_rejected(damage):
    submission = json.loads(nbformat.writes(make_submission()))
    for index, field, value in damage:
        submission["cells"][index][field] = value
    with suppress(notebook_parser.NotANotebookError):
        cells = align_cells(SPEC, notebook_parser.parse_notebook(json.dumps(submission).encode()))
        assert len([cell for cell in cells if cell.source_index is not None]) == len(
            SPEC.source_cells
        )


RESOURCE_LIMITED_SCRIPT = """
import json, resource, sys
sys.path.insert(0, ".")
from tests.support.classes import make_lesson, make_submission
from tests.support.autograding import build_spec
from d2lmini.course import notebook_parser
from d2lmini.grading.autograder.cell_pruning import prune_cells
from d2lmini.grading.autograder.cell_alignment import align_cells

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
sources = [
    " " * 10**5 + "x", "a" + ", a" * 10**5, "a:" * 10**5, "a;" * 10**5, "\\n" * 10**5,
    "(" * 20_000, "-" * 20_000 + "1", "a" + ".a" * 10_000, "1" + "+1" * 900,
    "if 1:\\n x=1\\n" * 2000,
]
for source in sources:
    print(repr(source[:9]), flush=True)
    notebook = make_submission(setup=source, mean=source, **{"double-test": source})
    parsed = notebook_parser.parse_notebook(json.dumps(notebook).encode())
    align_cells(build_spec(*make_lesson().cells), parsed)
    prune_cells({0: ("answer", source)})
for content in (b"[" + b"[]," * 30_000_000, b"[" * 10**6, b'{"cells": [' + b"{}," * 10**6 + b"0]}"):
    try:
        notebook_parser.parse_notebook(content)
        sys.exit("read")
    except notebook_parser.NotANotebookError:
        pass
"""


@pytest.mark.linux
def test_pathological_notebooks_stay_within_memory_and_cpu_limits():
    process = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT], cwd=ROOT, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr[-1000:]
