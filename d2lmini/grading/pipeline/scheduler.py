"""Find the outdated submissions of a class, distribute them to workers, and save the results."""

import errno
import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

import msgspec
from nbformat import NotebookNode

from d2lmini.common.errors import EnvironmentUnavailableError, UserError
from d2lmini.common.filesystem import read_directory
from d2lmini.common.hashing import compute_digest
from d2lmini.course.cells import get_grade_id
from d2lmini.course.environments.interpreters import is_met_by_running_python
from d2lmini.course.loader import Assignment
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.notebook_parser import NotANotebookError, parse_notebook
from d2lmini.course.notebook_spec import NotebookSpec, get_cell_role, normalize_source
from d2lmini.grading.autograder.kernel_runner import Timeouts
from d2lmini.grading.autograder.pipeline import warm_caches
from d2lmini.grading.lms.adapters.directory import (
    EXCHANGE_FILENAMES,
    TIMESTAMP_FILENAME,
    parse_nbgrader_timestamp,
)
from d2lmini.grading.logs import report_internal_error
from d2lmini.grading.pipeline import jobs, result_writer
from d2lmini.grading.pipeline.executors import WorkerPool
from d2lmini.grading.pipeline.identifier_review import review_identifiers
from d2lmini.grading.pipeline.jobs import NotebookResults, NothingToGradeError, SubmissionJobs
from d2lmini.grading.pipeline.result_writer import InputDigests
from d2lmini.grading.storage.class_directory import CLASS_FORMAT, ClassDirectory
from d2lmini.grading.storage.edition_store import read_earlier_editions
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.tables import (
    NOT_GRADED_MESSAGE,
    PACKAGE_VERSION,
    SubmissionKey,
    SubmissionRecord,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AssignmentTests:
    """Everything needed to grade one assignment. The dictionaries are keyed by notebook ID."""

    assignment: Assignment
    revisions: dict[str, list[NotebookSpec]]  # the current one first
    timeouts: dict[str, Timeouts]
    version: str
    cache_directory: Path

    def get_fingerprint(self, submission_digest: str) -> str:
        """Return a digest of everything that the result of a submission depends on."""
        inputs = submission_digest, self.version, self.timeouts, PACKAGE_VERSION, CLASS_FORMAT
        return compute_digest({}, *inputs)


def read_tests(
    class_directory: ClassDirectory, assignment: Assignment, replaced: Assignment | None = None
) -> AssignmentTests:
    """Return the tests of `assignment`. `replaced` is the stored copy that it will overwrite."""
    settings, cache_directory = class_directory.settings, class_directory.private_directory
    earlier = read_earlier_editions(class_directory, assignment, replaced)
    revisions = {name: [spec] for name, spec in assignment.load_specs(cache_directory).items()}
    for revision in earlier:
        for name, spec in revision.load_specs(cache_directory).items():
            if name in revisions:
                revisions[name].append(spec)
    timeouts = {}
    notebook_seconds = settings.notebook_timeout or Timeouts.notebook_seconds
    for name, (spec, *_) in revisions.items():
        cell_seconds = settings.timeout or spec.cell_timeout or Timeouts.cell_seconds
        timeouts[name] = Timeouts(float(cell_seconds), float(max(notebook_seconds, cell_seconds)))
    version = " ".join(each.version for each in (assignment, *earlier))
    return AssignmentTests(assignment, revisions, timeouts, version, cache_directory)


@dataclass(frozen=True)
class _PendingSubmission:
    key: SubmissionKey
    jobs: SubmissionJobs
    exchange_files: dict[str, bytes]  # those of `EXCHANGE_FILENAMES` that the submission has
    digests: InputDigests


@dataclass
class GradingScheduler:
    """Workers only return results. All writes to the class happen in this process."""

    class_directory: ClassDirectory
    gradebook: Gradebook
    tests: Mapping[str, AssignmentTests]  # by assignment ID
    matcher: NotebookMatcher

    def __post_init__(self) -> None:
        self.earlier_revision_counts: Counter[str] = Counter()  # of submissions, by assignment ID

    def sync_gradebook(self) -> list[str]:
        """Store the current cells and late policies. Return messages for the instructor."""
        messages = []
        for assignment_id, tests in self.tests.items():
            current_specs = {name: specs[0] for name, specs in tests.revisions.items()}
            messages += self.gradebook.sync_assignment(assignment_id, current_specs)
            with self.gradebook.begin_transaction():
                policy = self.gradebook.get_or_create_late_policy(assignment_id)
                policy.course_rule = tests.assignment.late_rule
                policy.lms_zone = self.class_directory.settings.lms_zone
        return messages

    def invalidate_outdated(
        self, keys: Collection[SubmissionKey], forced_keys: Collection[SubmissionKey] = ()
    ) -> list[SubmissionKey]:
        """Mark the outdated `keys` and all `forced_keys` as ungraded, so that none is exported.

        Returns them sorted by assignment, so that one framework is loaded at a time.
        """
        records, stored_keys = self.gradebook.read_records(), self.gradebook.read_submission_keys()
        outdated, times = [], {}
        for key in keys:
            _, timestamp, digests = self._read_submission(key)
            if time := parse_nbgrader_timestamp(timestamp.decode(errors="replace")):
                times[key] = time.isoformat()
            is_stored = key in stored_keys and key in records
            if key in forced_keys or not (is_stored and self._is_current(records[key], digests)):
                outdated.append(key)
        with self.gradebook.begin_transaction():
            records = self.gradebook.get_or_create_records(outdated)
            for key in outdated:
                records[key].error_message, records[key].is_submitted = NOT_GRADED_MESSAGE, True
            for key in keys:
                record = records[key]
                record.unreadable_reason = ""  # it has a directory in submitted/ now
                record.submission_time = times.get(key, record.submission_time)
                if not record.error_message:
                    result_writer.update_flag(self.gradebook, record)
        self._review_identifiers()  # a new roster needs no regrading
        return sorted(outdated, key=lambda key: key[::-1])

    def _read_submission(self, key: SubmissionKey) -> tuple[dict[str, bytes], bytes, InputDigests]:
        """Return the submission's files, its timestamp file and its input digests."""
        files = read_directory(self.class_directory.get_directory("submitted", *key))
        timestamp = files.pop(TIMESTAMP_FILENAME, b"")
        digest, tests = compute_digest(files), self.tests[key[1]]
        return files, timestamp, InputDigests(digest, tests.version, tests.get_fingerprint(digest))

    def _is_current(self, record: SubmissionRecord, digests: InputDigests) -> bool:
        has_error = record.error_message or record.unreadable_reason
        if has_error or record.fingerprint != digests.fingerprint or not record.is_submitted:
            return False
        for name, stored in record.decode_results().items():
            missing_modules = filter(str.isidentifier, stored.result.missing_modules)
            if any(map(find_spec, missing_modules)):  # one has been installed since
                specs = self.tests[record.key[1]].revisions.get(name, [])
                if all(is_met_by_running_python(spec.requirements) for spec in specs):
                    return False
            path = self.class_directory.get_notebook_path("autograded", *record.key, name)
            # An interrupted `nbgrader autograde` leaves the ungraded notebook there, or none.
            if stored.is_submitted and not (path.exists() and b'"d2lmini"' in path.read_bytes()):
                return False
        return True

    def grade_submissions(
        self, keys: list[SubmissionKey], pool: WorkerPool
    ) -> Iterator[SubmissionKey]:
        """Grade `keys` and yield each when it is done. At most two per worker are in memory."""
        if pool.is_local:
            tests = [self.tests[name] for name in dict.fromkeys(name for _, name in keys)]
            specs = [(t.revisions[n][0], t.timeouts[n]) for t in tests for n in t.revisions]
            Thread(target=warm_caches, args=(specs, pool.sandboxed), daemon=True).start()
        queue = iter(keys)
        running: dict[Future[NotebookResults], _PendingSubmission] = {}
        while True:
            while len(running) < 2 * pool.count_workers() and (key := next(queue, None)):
                try:
                    pending = self._prepare_submission(key, pool.sandboxed)
                except NothingToGradeError as error:  # it was copied into submitted/ manually
                    with self.gradebook.begin_transaction():
                        self.gradebook.get_or_create_record(*key).unreadable_reason = str(error)
                    yield key
                else:
                    running[pool.executor.submit(jobs.run_jobs, pending.jobs.jobs)] = pending
                    logger.debug("Queued %s/%s", *key)
            if not running:
                break
            for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                pending = running.pop(future)
                if (outputs := self._collect_results(pending.key, future)) is not None:
                    self._save_submission(pending, outputs)
                    logger.debug("Saved the result of %s/%s", *pending.key)
                yield pending.key
        self._review_identifiers()

    def _review_identifiers(self) -> None:
        for assignment_id, tests in self.tests.items():
            if any(spec.variant_table for specs in tests.revisions.values() for spec in specs):
                review_identifiers(self.class_directory, self.gradebook, assignment_id)

    def _prepare_submission(self, key: SubmissionKey, sandboxed: bool) -> _PendingSubmission:
        files, timestamp, digests = self._read_submission(key)
        files |= {TIMESTAMP_FILENAME: timestamp} if timestamp else {}
        tests = self.tests[key[1]]
        arguments = tests.revisions, self.matcher, tests.timeouts, sandboxed, key[0]
        exchange_files = {name: files[name] for name in EXCHANGE_FILENAMES if name in files}
        return _PendingSubmission(key, jobs.create_jobs(files, *arguments), exchange_files, digests)

    def _collect_results(
        self, key: SubmissionKey, future: Future[NotebookResults]
    ) -> NotebookResults | None:
        """Return the results of `future`, or record its error so that the next run retries."""
        try:
            outputs = future.result()
        except UserError:
            raise
        except CancelledError:
            message = "The cluster was lost: the same command finishes the run."
            raise EnvironmentUnavailableError(message) from None
        except Exception as error:  # one submission must never stop the others
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise
            # The stored message omits the log's path: a changed text would flag it again.
            report_internal_error(error, f"grading {key[1]} of {key[0]}")
            message = f"The grader failed on it ({type(error).__name__}: {error})."
        else:
            errors = (result.environment_error for result, _ in outputs.values())
            if not (message := next(filter(None, errors), "")):
                return outputs
        with self.gradebook.begin_transaction():
            self.gradebook.get_or_create_record(*key).error_message = message
        return None

    def _save_submission(self, pending: _PendingSubmission, outputs: NotebookResults) -> None:
        """Write the gradebook last, so that an interrupted save leaves the submission ungraded."""
        key, submission = pending.key, pending.jobs
        changed_answers = self._find_changed_answers(key, submission)
        results = jobs.complete_results(submission, outputs)
        files = {f"{name}.ipynb": msgspec.json.encode(nb) for name, (_, nb) in outputs.items()}
        files |= pending.exchange_files  # these tell nbgrader which attempt is graded
        directory = self.class_directory.get_directory("autograded", *key)
        for name, content in files.items():  # file by file, because a marker may be reading
            self.class_directory.files.write_file(directory / name, content)
        # Stock nbgrader copies the tests' data here, and would release it with the feedback.
        for path in [path for path in directory.iterdir() if path.name not in files]:
            self.class_directory.files.delete_path(path)
        result_writer.save_results(
            self.gradebook, key, pending.digests, results, submission.jobs, changed_answers
        )
        if submission.uses_earlier_revision:
            self.earlier_revision_counts[key[1]] += 1

    def _find_changed_answers(
        self, key: SubmissionKey, submission: SubmissionJobs
    ) -> list[tuple[str, str]]:
        """Return the notebook and grade IDs of answers edited since stock nbgrader graded them."""
        directory = self.class_directory.get_directory("autograded", *key)
        if not directory.exists() or self.gradebook.get_or_create_record(*key).results:
            return []
        changed = []
        for name, job in submission.jobs.items():
            path = self.class_directory.get_notebook_path("autograded", *key, name)
            with suppress(FileNotFoundError, NotANotebookError):
                if b'"d2lmini"' not in (content := path.read_bytes()):
                    old, new = map(_extract_answers, (parse_notebook(content), job.notebook))
                    changed += [(name, each) for each in new if old.get(each) != new[each]]
        return changed


def _extract_answers(notebook: NotebookNode) -> dict[str, str]:
    answers = (cell for cell in notebook.cells if get_cell_role(cell) == "answer")
    return {get_grade_id(cell): normalize_source(cell.source) for cell in answers}
