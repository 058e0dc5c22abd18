"""Grade a submission's notebooks. Every command, worker and plugin grades through this module."""

import base64
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from nbformat import NotebookNode

from d2lmini.course.environments.interpreters import find_interpreter
from d2lmini.course.notebook_parser import create_notebook, parse_notebook
from d2lmini.course.notebook_spec import NotebookSpec, get_cell_role
from d2lmini.course.variants.selection import has_foreign_tasks, select_variant
from d2lmini.grading.autograder.annotation import annotate_notebook
from d2lmini.grading.autograder.cell_alignment import AlignedCell, align_cells, apply_student_edits
from d2lmini.grading.autograder.execution_plan import ExecutionPlan, get_public_source
from d2lmini.grading.autograder.kernel_runner import CELL, KernelRunner, TimeBudget, Timeouts
from d2lmini.grading.autograder.preloads import (
    LessonEnvironmentError,
    list_preload_modules,
)
from d2lmini.grading.autograder.provenance import find_private_content
from d2lmini.grading.autograder.reference_results import (
    ReferenceResult,
    ReferenceSolutionError,
    get_references,
)
from d2lmini.grading.autograder.scoring import NotebookResult, score_notebook
from d2lmini.grading.autograder.supporting_files import filter_student_files
from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.sandbox.client import MachineBusyError, preload_modules
from d2lmini.grading.sandbox.protocol import CellRequest, CollectFilesRequest, KernelSetup

# Matches a cell that asks the student to complete it, although it is no answer cell.
PLACEHOLDER_PATTERN = re.compile(
    r"(?i)your (code|answer|solution)|to ?do|fill|\.\.\.|\?\?|\A(\s*#.*)*\s*\Z"
)
ENVIRONMENT_ERRORS = ReferenceSolutionError, MachineBusyError, LessonEnvironmentError

type GradingOutput = tuple[NotebookResult, NotebookNode]  # the points and the graded notebook


@dataclass(frozen=True)
class GradingJob:
    """All inputs for grading one notebook, so that a worker needs no shared filesystem."""

    spec: NotebookSpec
    notebook: NotebookNode  # from `parse_notebook`
    files: Mapping[str, bytes] = field(default_factory=dict)  # of the submission
    timeouts: Timeouts = Timeouts()
    sandboxed: bool = True
    working_directory: Path | None = None  # the student's own, for `d2lmini check`
    student_id: str = "student"
    total_budget: TimeBudget = field(default_factory=TimeBudget)  # for all runs of this notebook
    inherited_files: Mapping[str, bytes] = field(default_factory=dict)  # from earlier notebooks
    has_successor: bool = False  # another notebook of the assignment runs after this one


def create_source_job(
    spec: NotebookSpec, assignment_files: Mapping[str, bytes], timeouts: Timeouts, sandboxed: bool
) -> GradingJob:
    """Return a job that grades the author's own answers."""
    filename = f"{spec.notebook_id}.ipynb"
    names = assignment_files.keys() & {filename, *spec.student_files}
    files = {name: assignment_files[name] for name in names}
    is_template = spec.variant_table is not None  # its file has no variant's own answers
    notebook = (
        create_notebook(spec.source_cells) if is_template else parse_notebook(files[filename])
    )
    return GradingJob(spec, notebook, files, timeouts, sandboxed)


def grade_assignment(jobs: Mapping[str, GradingJob]) -> dict[str, GradingOutput]:
    """Grade a submission's notebooks in name order. Each sees the files that earlier ones wrote."""
    names = sorted(jobs, key=lambda name: f"{name}.ipynb")
    outputs, inherited_files = {}, dict[str, bytes]()
    for name in names:
        job = replace(jobs[name], inherited_files=inherited_files, has_successor=name != names[-1])
        result, _ = outputs[name] = grade_notebook(job)
        if result.may_write_files:
            try:
                inherited_files = inherited_files | _collect_written_files(job)
            except MachineBusyError as error:
                result.environment_error = str(error)
    return outputs


def grade_notebook(job: GradingJob) -> GradingOutput:
    """Return the result of `job`, and its notebook with the outputs of the run."""
    job = replace(job, spec=select_variant(job.spec, job.notebook))
    try:
        result, graded = _grade_best_version(job)
    except ENVIRONMENT_ERRORS as error:  # not caused by the submission
        result, graded = NotebookResult(environment_error=str(error)), create_notebook([])
    if job.working_directory is None and (content := find_private_content(job.spec, job.notebook)):
        result.review_issues.append(Issue(IssueCode.PRIVATE_CONTENT, {"content": content}))
    result.identifier = job.spec.identifier
    if job.spec.variant_table and not result.identifier:
        result.review_issues.append(Issue(IssueCode.IDENTIFIER_MISSING))
    elif job.spec.variant_table and has_foreign_tasks(job.spec, job.notebook):
        parameters = {"identifier": result.identifier}
        result.review_issues.append(Issue(IssueCode.TASKS_OF_OTHER_VARIANT, parameters))
    if job.total_budget.seconds <= 0 and result.mistakes:
        result.review_issues.append(Issue(IssueCode.TIME_BUDGET_EXHAUSTED))
    return result, graded


def find_reference_error(spec: NotebookSpec, timeouts: Timeouts, sandboxed: bool) -> str:
    """Return why the one-line checks of `spec` cannot be evaluated here, or else ""."""
    try:
        for row in spec.variant_rows or [spec]:
            get_references(row, timeouts, sandboxed)
    except ENVIRONMENT_ERRORS as error:
        return str(error)
    return ""


def warm_caches(specs: Sequence[tuple[NotebookSpec, Timeouts]], sandboxed: bool) -> None:
    """Start the fork servers and compute the references for `specs`, so that no job waits."""
    for spec, _ in specs:
        # The first job that needs them builds the environment, or reports the error.
        with suppress(Exception):
            if interpreter := find_interpreter(spec.requirements):
                preload_modules(list_preload_modules(spec), sandboxed, interpreter)
    for spec, timeouts in specs[1:]:  # the first job is already computing the first
        with suppress(Exception):
            get_references(spec, timeouts, sandboxed)


def _grade_best_version(job: GradingJob) -> GradingOutput:
    """Return the higher of the scores without and with the student's edits to unlocked cells."""
    cells = align_cells(job.spec, job.notebook)
    result, graded = _grade_cells(job, cells)
    originals = [cell.source for cell in cells if cell.edited_source]
    if originals and result.mistakes and not result.environment_error:
        # Run All, and nbgrader, would run the student's version of an unlocked cell.
        edited, edited_notebook = _grade_cells(job, apply_student_edits(cells))
        if _sum_scores(edited) > _sum_scores(result):
            is_expected = all(map(PLACEHOLDER_PATTERN.search, originals))
            issues = edited.info_issues if is_expected else edited.review_issues
            issues.append(Issue(IssueCode.UNLOCKED_EDITS_COUNT))
            return edited, edited_notebook
    return result, graded


def _grade_cells(job: GradingJob, cells: list[AlignedCell]) -> GradingOutput:
    references = get_references(job.spec, job.timeouts, job.sandboxed)
    runnable = [replace(cell, source="") if cell.is_skipped else cell for cell in cells]
    runner = create_runner(job, cells, references)
    outcomes = ExecutionPlan(job.spec, runnable, references, runner).execute_cells()
    result = score_notebook(job.spec, cells, outcomes)
    may_have_written = any(each.has_written_files or each.stop_reason for each in outcomes.values())
    # With one-line checks, a provided cell that writes a file may have been pruned.
    result.may_write_files = job.has_successor and (bool(references) or may_have_written)
    return result, annotate_notebook(job.spec, cells, outcomes, result)


def _collect_written_files(job: GradingJob) -> dict[str, bytes]:
    """Run the notebook without its hidden tests, and return the files that it writes.

    The grading run's files could carry a hidden test into the next notebook's feedback.
    """
    job = replace(job, spec=select_variant(job.spec, job.notebook))
    references = get_references(job.spec, job.timeouts, job.sandboxed)
    cells = apply_student_edits(align_cells(job.spec, job.notebook))
    requests = {}
    for index, cell in enumerate(cells):
        if cell.cell_type == "code" and not cell.is_skipped and cell.source_index not in references:
            source, store_history = get_public_source(job.spec, cell), not cell.is_extracted
            requests[index, CELL] = CellRequest(source, cell.role, store_history=store_history)
    key, runner = (len(cells), "files"), create_runner(job, cells, references)
    data = runner.run_requests({**requests, key: CollectFilesRequest()})[key].data
    files = {}
    for name, content in data.items() if isinstance(data, dict) else ():  # an untrusted reply
        path = PureWindowsPath(name)  # which accepts both separators
        if not path.anchor and ".." not in path.parts and "\0" not in name:
            with suppress(TypeError, ValueError):
                files[name] = base64.b64decode(content)
    return files


def _sum_scores(result: NotebookResult) -> float:
    return sum(points or 0 for points in result.scores.values())


def create_runner(
    job: GradingJob, cells: list[AlignedCell], references: Mapping[int, ReferenceResult]
) -> KernelRunner:
    spec = job.spec
    check_files = {each.check.filename: each.public_json for each in references.values()}
    tests = {index for index, cell in enumerate(spec.source_cells) if get_cell_role(cell) == "test"}
    inherited_files = filter_student_files(spec, job.inherited_files)
    lesson_files = {name: inherited_files.get(name, data) for name, data in spec.files.items()}
    setup = KernelSetup(
        answer_names=spec.answer_names,
        student_files=filter_student_files(spec, job.files) | inherited_files,
        lesson_files=lesson_files | check_files,
        working_directory=job.working_directory,
        tamper_protection=job.working_directory is None and bool(tests - references.keys()),
        directory_name=f"autograded/{job.student_id}/{spec.assignment_id}",
        tracks_files=job.has_successor,
    )
    modules = list_preload_modules(spec, (cell.source for cell in cells if cell.is_student_code))
    return KernelRunner(
        setup, job.timeouts, modules, job.sandboxed, job.total_budget, spec.requirements
    )
