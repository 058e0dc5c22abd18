"""Create the grading jobs for a directory in `submitted/`, and complete their results."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from msgspec.structs import replace
from nbformat import NotebookNode

from d2lmini.checks.formatting import join_truncated
from d2lmini.common.hashing import compute_digest, compute_file_digest
from d2lmini.course.cells import get_grade_id
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.notebook_parser import NotANotebookError, parse_notebook
from d2lmini.course.notebook_spec import NotebookSpec, is_manually_graded
from d2lmini.course.variants.table import has_variants, is_unassigned
from d2lmini.grading.autograder.kernel_runner import Timeouts
from d2lmini.grading.autograder.pipeline import GradingJob, GradingOutput, grade_assignment
from d2lmini.grading.autograder.scoring import NotebookResult
from d2lmini.grading.lms.adapters.directory import EXCHANGE_FILENAMES
from d2lmini.grading.models.issues import Issue, IssueCode, wrap_messages
from d2lmini.grading.models.mistakes import MistakeCode
from d2lmini.grading.models.submissions import is_document
from d2lmini.grading.storage.edition_store import find_foreign_exercises, select_edition
from d2lmini.grading.storage.graded_notebooks import SHOWN_SUFFIX, compute_code_digests

# Such a file may hold a written answer that is blank in the notebook.
ANSWER_FILE_SUFFIXES = (".txt", ".md", ".rtf", ".pages", ".tex", ".png", ".jpg", ".jpeg", ".heic")

type NotebookResults = dict[str, GradingOutput]  # by notebook ID
type Revisions = Mapping[str, list[NotebookSpec]]  # by notebook ID, the current one first


class NothingToGradeError(Exception):
    """The submission has no readable notebook. The message becomes its note in grades.csv."""


@dataclass
class SubmissionJobs:
    """One submission's jobs, and what is known before they run. Four fields are by notebook ID."""

    specs: dict[str, NotebookSpec] = field(default_factory=dict)  # the selected revisions
    jobs: dict[str, GradingJob] = field(default_factory=dict)  # only for submitted notebooks
    info_issues: dict[str, list[Issue]] = field(default_factory=dict)
    review_issues: dict[str, list[Issue]] = field(default_factory=dict)
    document_digests: dict[str, str] = field(default_factory=dict)  # by filename
    student_modules: dict[str, bytes] = field(default_factory=dict)  # that students must write
    uses_earlier_revision: bool = False


def create_jobs(
    files: Mapping[str, bytes],
    revisions: Revisions,
    matcher: NotebookMatcher,
    timeouts: Mapping[str, Timeouts],
    sandboxed: bool,
    student_id: str,
) -> SubmissionJobs:
    """Return a job for each notebook in `files`, graded by the best match among `revisions`."""
    submission, filenames = SubmissionJobs(), _find_notebook_files(files, revisions, matcher)
    if not filenames:
        listed = join_truncated(sorted(files.keys() - EXCHANGE_FILENAMES), 3)
        raise NothingToGradeError(f"None of the assignment's notebooks came, only {listed}.")
    # Code may open a notebook by its released name, even if the student renamed the file.
    job_files = {**files, **{f"{name}.ipynb": files[path] for name, path in filenames.items()}}
    for name, specs in revisions.items():
        submission.specs[name] = specs[0]
        info_issues = submission.info_issues[name] = []
        review_issues = submission.review_issues[name] = []
        if name not in filenames:
            info_issues.append(Issue(IssueCode.NOTEBOOK_MISSING, {"notebook": name}))
            continue
        try:
            notebook = parse_notebook(files[filenames[name]])
        except NotANotebookError as error:
            if len(filenames) == 1:
                raise NothingToGradeError(f"{filenames[name]} {error}.") from None
            review_issues += wrap_messages(f"{filenames[name]} {error}.")
            continue
        spec = submission.specs[name] = select_edition(notebook, specs)
        foreign_exercises = find_foreign_exercises(notebook, spec)
        if foreign_exercises and not matcher.find_pasted_specs(notebook, spec):
            parameters = {"notebook": name, "exercises": join_truncated(foreign_exercises, 5)}
            review_issues.append(Issue(IssueCode.UNKNOWN_REVISION, parameters))
        elif spec is not specs[0]:
            submission.uses_earlier_revision = True
            info_issues.append(Issue(IssueCode.EARLIER_REVISION, {"notebook": name}))
        job = GradingJob(spec, notebook, job_files, timeouts[name], sandboxed, None, student_id)
        submission.jobs[name] = job
    module_names = {name for spec in submission.specs.values() for name in spec.student_files}
    submission.student_modules = {name: files[name] for name in module_names & files.keys()}
    # Students also submit the lesson's own files, under any path.
    provided = {k: v for spec in submission.specs.values() for k, v in spec.files.items()}
    for name, content in files.items():
        is_provided = name in EXCHANGE_FILENAMES or name in provided or content in provided.values()
        if not is_provided and _may_contain_answer(PurePosixPath(name), content):
            submission.document_digests[name] = compute_file_digest(content)
    return submission


def run_jobs(jobs: Mapping[str, GradingJob]) -> NotebookResults:
    """Grade all notebooks of a submission in one worker task, so that they are saved together."""
    return grade_assignment(jobs)


def complete_results(
    submission: SubmissionJobs, outputs: NotebookResults
) -> dict[str, tuple[NotebookSpec, NotebookResult]]:
    """Return each notebook's revision and result, including notebooks missing from `outputs`."""
    results = {}
    for name, spec in submission.specs.items():
        result, graded = outputs.get(name) or (_create_missing_result(spec), NotebookNode(cells=[]))
        written = result.answer_digests
        shown = compute_code_digests(graded.cells, {}) if written else {}
        shown = {each + SHOWN_SUFFIX: shown[each] for each in written if each in shown}
        tested = compute_code_digests(graded.cells, submission.student_modules)
        result.answer_digests = tested | shown | written
        _defer_blank_answers(result, graded, spec, submission.document_digests)
        label = name if len(submission.specs) > 1 else ""
        info_issues = [replace(issue, notebook=label) for issue in result.info_issues]
        review_issues = [replace(issue, notebook=label) for issue in result.review_issues]
        result = replace(result, info_issues=submission.info_issues[name] + info_issues)
        result.review_issues = submission.review_issues[name] + review_issues
        results[name] = spec, result
    return results


def _find_notebook_files(
    files: Mapping[str, bytes], revisions: Revisions, matcher: NotebookMatcher
) -> dict[str, str]:
    """Return each notebook's filename by notebook ID. `nbgrader collect` keeps any filename."""
    filenames = {name: f"{name}.ipynb" for name in revisions if f"{name}.ipynb" in files}
    # A fetched lesson with variants stays unassigned if `d2lmini assign` writes a second notebook.
    found = {name for name, filename in filenames.items() if not _is_unassigned(files[filename])}
    missing = {specs[0].name: name for name, specs in revisions.items() if name not in found}
    if not missing:
        return filenames
    matched: dict[str, str] = {}
    assignment_ids = [specs[0].assignment_id for specs in revisions.values()]
    for filename in sorted(files.keys() - filenames.values()):
        is_hidden = any(part.startswith(".") for part in PurePosixPath(filename).parts)
        if filename.endswith(".ipynb") and not is_hidden:
            with suppress(NotANotebookError):
                notebook = parse_notebook(files[filename])
                spec = matcher.match_notebook(notebook, filename, assignment_ids)
                if spec and spec.name in missing:
                    matched.setdefault(missing[spec.name], filename)
    return filenames | matched


def _is_unassigned(content: bytes) -> bool:
    with suppress(NotANotebookError):
        return has_variants(content) and is_unassigned(parse_notebook(content).cells)
    return False


def _create_missing_result(spec: NotebookSpec) -> NotebookResult:
    return NotebookResult(
        scores=dict.fromkeys(spec.graded_cells, 0.0),
        mistakes=dict.fromkeys(spec.graded_cells, MistakeCode.NOT_ATTEMPTED),
        answer_digests=dict.fromkeys(spec.graded_cells, "absent"),
        titles=spec.titles,
        blank_ids=list(spec.graded_cells),
    )


def _may_contain_answer(path: PurePosixPath, content: bytes) -> bool:
    is_export = ".ipynb" in path.name.lower() or b"jp-Notebook" in content  # of the notebook
    return (is_document(path) or path.suffix.lower() in ANSWER_FILE_SUFFIXES) and not is_export


def _defer_blank_answers(
    result: NotebookResult, graded: NotebookNode, spec: NotebookSpec, documents: dict[str, str]
) -> None:
    """Leave blank written answers for manual grading if one of `documents` may contain them."""
    for grade_id, original in spec.graded_cells.items():
        if not (documents and is_manually_graded(original) and grade_id in result.blank_ids):
            continue
        result.scores[grade_id] = None
        result.answer_digests[grade_id] = compute_digest({}, sorted(documents.values()))
        result.blank_ids.remove(grade_id)
        result.mistakes.pop(grade_id, None)
        result.diagnoses.pop(grade_id, None)
        parameters = {"title": spec.titles[grade_id], "files": join_truncated(sorted(documents), 3)}
        result.info_issues.append(Issue(IssueCode.ANSWER_IN_DOCUMENT, parameters))
        for cell in graded.cells:
            if get_grade_id(cell) == grade_id:
                cell.metadata.d2lmini["diagnosis"] = ""  # it was "Not attempted"
