"""Reject a broken source notebook before it invalidates or lowers existing scores."""

from d2lmini.common.errors import SourceNotebookError
from d2lmini.course.cells import get_grade_id
from d2lmini.course.loader import Assignment
from d2lmini.grading.autograder import pipeline
from d2lmini.grading.autograder.redaction import BUILTIN_EXCEPTIONS
from d2lmini.grading.pipeline.executors import WorkerPool
from d2lmini.grading.pipeline.scheduler import AssignmentTests
from d2lmini.grading.storage.gradebook import Gradebook

# A failed assertion is the test's verdict. "Exception" stands for any class that is not built in.
CRASH_EXCEPTIONS = BUILTIN_EXCEPTIONS - {"AssertionError", "Exception"}


def validate_tests(
    gradebook: Gradebook,
    tests: AssignmentTests,
    previous: Assignment | None,
    pool: WorkerPool,
    is_forced: bool,
) -> list[str]:
    """Raise SourceNotebookError if `tests` would regrade, and crash on the author's answers.

    A source notebook need not hold complete answers, so a plain test counts as broken only if it
    passed in `previous`, the copy that produced the scores. `is_forced` is `--regrade`.
    Returns a warning for each test that now rejects those answers without crashing.
    """
    name = tests.assignment.name
    if not any(
        record.results
        and not record.error_message
        and (is_forced or record.fingerprint != tests.get_fingerprint(record.submission_digest))
        for record in gradebook.read_records(assignment_id=name).values()
    ):
        return []
    for notebook, (spec, *_) in tests.revisions.items():
        arguments = spec, tests.timeouts[notebook], pool.sandboxed
        if message := pool.executor.submit(pipeline.find_reference_error, *arguments).result():
            raise SourceNotebookError(f"{message} The scores of {name} are unchanged.")
    if previous is None or previous.version == tests.assignment.version:
        return []
    errors = _run_source(tests.assignment, tests, pool)
    previous_errors = _run_source(previous, tests, pool) if any(errors.values()) else {}
    warnings = []
    for (notebook, test_id), error in errors.items():
        if error and previous_errors.get((notebook, test_id)) == "":
            path = tests.assignment.sources[notebook].path
            message = f"Test {test_id} of {path} now fails on the notebook's own answers ({error})."
            if error in CRASH_EXCEPTIONS:
                raise SourceNotebookError(f"{message} The scores of {name} are unchanged.")
            warnings.append(message)
    return warnings


def _run_source(
    assignment: Assignment, tests: AssignmentTests, pool: WorkerPool
) -> dict[tuple[str, str], str]:
    """Return the name of each test's exception, or "", by notebook ID and grade ID."""
    timeouts = tests.timeouts
    jobs = {
        name: pipeline.create_source_job(spec, assignment.files, timeouts[name], pool.sandboxed)
        for name, spec in assignment.load_specs(tests.cache_directory).items()
        if name in timeouts
    }
    graded = pool.executor.submit(pipeline.grade_assignment, jobs).result()
    return {
        (name, get_grade_id(cell)): "".join(output.get("ename", "") for output in cell.outputs)
        for name, (_, notebook) in graded.items()
        for cell in notebook.cells
        if cell.metadata.d2lmini["role"] == "test"
    }
