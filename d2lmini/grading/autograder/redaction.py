"""Redact, for the student, what a kernel reports after it has run a hidden test.

From then on, student code may know the test and can embed it in any text or image. So no text of
the kernel's is passed on: it only selects among messages from this package or from the lesson.
"""

import ast
import builtins
from dataclasses import replace

from d2lmini.checks.mistakes import ADVICE
from d2lmini.checks.static_analysis import list_nodes, parse_or_empty
from d2lmini.course.notebook_spec import NotebookSpec, get_cell_role
from d2lmini.grading.autograder.kernel_runner import CellOutcome
from d2lmini.grading.autograder.reference_tests import HIDDEN_FAILED_MESSAGE
from d2lmini.grading.models.issues import IssueCode
from d2lmini.grading.models.mistakes import NOT_ATTEMPTED_MESSAGE, MistakeCode
from d2lmini.grading.sandbox.protocol import TEST_FAILED, CellFailure

BUILTIN_EXCEPTIONS = {
    name
    for name, value in vars(builtins).items()
    if isinstance(value, type) and issubclass(value, BaseException)
}


def needs_visible_rerun(outcome: CellOutcome) -> bool:
    """Return whether a rerun without hidden tests could explain the failure in `outcome`."""
    failure = outcome.failure
    if failure is None or outcome.stop_reason:
        return False
    return not failure.hidden and failure.mistake != MistakeCode.NOT_ATTEMPTED


def redact_outcome(
    spec: NotebookSpec, test_source: str | None, outcome: CellOutcome, rerun: CellOutcome | None
) -> CellOutcome:
    """Return `outcome` redacted, with the failure of its visible-only `rerun` if there is one."""
    outcome, is_test = replace(outcome, is_private=True), test_source is not None
    if test_source is None or not _may_give_partial_credit(test_source):
        outcome = replace(outcome, value=None)
    failure = outcome.failure
    if failure is None or outcome.stop_reason:  # the grader wrote that reason, not the kernel
        return outcome
    if rerun and not rerun.stop_reason:
        if rerun.failure:
            return replace(outcome, failure=replace(rerun.failure, detail=failure.detail))
        if is_test:
            outcome = replace(outcome, review_code=IssueCode.FAILS_AFTER_HIDDEN_TESTS)
    return replace(outcome, failure=_redact_failure(spec, failure, is_test))


def _redact_failure(spec: NotebookSpec, failure: CellFailure, is_test: bool) -> CellFailure:
    if failure.mistake == MistakeCode.NOT_ATTEMPTED:
        name = "NotImplementedError"
        return CellFailure(name, NOT_ATTEMPTED_MESSAGE, failure.mistake, failure.detail)
    name = failure.name if failure.name in BUILTIN_EXCEPTIONS else "Exception"
    advice = failure.mistake if failure.mistake in _collect_allowed_advice(spec) else ""
    if is_test:
        lines = [HIDDEN_FAILED_MESSAGE if failure.hidden else TEST_FAILED]
        lines += [] if name == "AssertionError" else [f"It ended in {name}."]
    else:
        lines = [f"When it was graded, after hidden tests, this cell ended in {name}."]
    diagnosis = "\n".join(filter(None, [*lines, advice]))
    mistake = advice or (TEST_FAILED if name == "AssertionError" else name)
    return replace(failure, name=name, diagnosis=diagnosis, mistake=mistake)


def _collect_allowed_advice(spec: NotebookSpec) -> set[str]:
    """Return ADVICE, the sentences in the student version, and the hidden tests' advice."""
    public = [cell.source for cell in spec.student_cells if cell.cell_type == "code"]
    nodes = [node for source in public for node in list_nodes(parse_or_empty(source))]
    tests = [cell.source for cell in spec.source_cells if get_cell_role(cell) == "test"]
    for node in (node for source in tests for node in list_nodes(parse_or_empty(source))):
        match node:
            case ast.Call(func=ast.Attribute(attr="require"), args=[_, advice]):
                nodes.append(advice)
            case ast.keyword(arg="wrong", value=ast.Dict(keys=keys)):
                nodes += filter(None, keys)
            case ast.Assign(targets=[ast.Name(id="wrong")], value=ast.Dict(keys=keys)):
                nodes += filter(None, keys)
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    # Single words are excluded: choosing among them could spell out a hidden value.
    return {*ADVICE.values(), *(t for t in texts if isinstance(t, str) and " " in t.strip())}


def _may_give_partial_credit(source: str) -> bool:
    """Return whether `source` ends in an expression or a magic, whose value may be a score."""
    return all(isinstance(node, ast.Expr | ast.Pass) for node in parse_or_empty(source).body[-1:])
