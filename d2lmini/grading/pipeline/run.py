"""Start a run of `d2lmini grade`: read and validate all inputs, and only then change the class."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from d2lmini.common.errors import InvalidInputError, UserError
from d2lmini.course.loader import Assignment, Course
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.release import get_release_directory
from d2lmini.grading.autograder.check_files import describe_stale_release
from d2lmini.grading.ingestion import importer, submission_writer
from d2lmini.grading.ingestion.file_classification import ClassifiedFile
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver
from d2lmini.grading.ingestion.input_reader import ImportBatch, InputReader
from d2lmini.grading.lms.api.records import AssignmentUrl, compute_attempt_versions
from d2lmini.grading.lms.api.snapshot import LmsSnapshot, fetch_snapshot
from d2lmini.grading.pipeline.deadline_options import (
    DeadlineOptions,
    collect_lateness_evidence,
    describe_unused_extensions,
    find_claimed_exemptions,
    get_lms_zones,
    resolve_student_ids,
    store_options,
    validate_options,
)
from d2lmini.grading.pipeline.executors import WorkerPool
from d2lmini.grading.pipeline.lms_deadlines import LmsDeadlines
from d2lmini.grading.pipeline.scheduler import AssignmentTests, GradingScheduler, read_tests
from d2lmini.grading.pipeline.source_validation import validate_tests
from d2lmini.grading.sandbox.client import preload_modules
from d2lmini.grading.sandbox.environment import RUNNING_INTERPRETER
from d2lmini.grading.storage import assignment_store
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.edition_store import read_stored_edition
from d2lmini.grading.storage.grade_queries import read_due_dates
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.tables import SubmissionKey


@dataclass(frozen=True)
class GradeRequest:
    """The arguments of `d2lmini grade`."""

    inputs: list[Path] = field(default_factory=list)
    solutions: Path | None = None
    roster: Path | None = None
    assignment_queries: list[str] = field(default_factory=list)  # the values of --lesson
    deadline_options: DeadlineOptions = field(default_factory=DeadlineOptions)
    timeout: float | None = None
    notebook_timeout: float | None = None
    regrade: bool = False
    urls: list[AssignmentUrl] = field(default_factory=list)  # the inputs that are not paths
    include_drafts: bool = False


@dataclass
class GradingRun:
    """A run whose inputs are imported. It remains to grade `outdated_keys`."""

    gradebook: Gradebook
    scheduler: GradingScheduler
    outdated_keys: list[SubmissionKey]
    assignment_ids: set[str]  # of the inputs
    messages: list[str]
    has_invalid_assignment: bool  # an assignment with submissions has an invalid source


@contextmanager
def start_run(
    directory: ClassDirectory, request: GradeRequest, pool: WorkerPool
) -> Iterator[GradingRun]:
    """Import `request` into the class at `directory`, and yield the run while holding its lock."""
    paths = directory.root, directory.private_directory, directory.database_path
    new_paths = [path for path in paths if not path.exists()]
    solutions = assignment_store.resolve_solutions_directory(directory, request.solutions)
    excluded_paths = [*request.inputs, *filter(None, [request.roster])]
    course = assignment_store.load_class_course(directory, solutions, excluded_paths)
    with directory.acquire_lock(), ExitStack() as resources:
        rollback_paths = [] if directory.settings_path.exists() else new_paths
        is_adopted = directory.is_plain_nbgrader_course and directory.database_path.exists()
        try:
            gradebook: Gradebook = resources.enter_context(Gradebook(directory.database_path))
            with ExitStack() as downloads:
                plan = _RunPlan(directory, gradebook, course, request, solutions, downloads, pool)
                plan.validate_sources()
                rollback_paths = []
                if is_adopted:
                    plan.messages.append(
                        f"{directory.root} is an nbgrader course, and is now graded in place by"
                        " d2lmini, also from nbgrader's commands."
                        f" {gradebook.create_backup().name} has its gradebook as it was."
                    )
                run = plan.apply_changes()
        except UserError:
            resources.close()
            for path in rollback_paths:  # a rejected first run creates no class
                if path.is_dir():
                    shutil.rmtree(path, ignore_errors=True)
                path.unlink(missing_ok=True)
            raise
        yield run


class _RunPlan:
    """A validated request. Only `apply_changes` writes to the class."""

    def __init__(
        self,
        directory: ClassDirectory,
        gradebook: Gradebook,
        course: Course,
        request: GradeRequest,
        solutions: Path,
        downloads: ExitStack,
        pool: WorkerPool,
    ) -> None:
        self.directory, self.gradebook = directory, gradebook
        self.course, self.request, self.pool = course, request, pool
        self.release_directory = get_release_directory(solutions)
        self.messages: list[str] = []
        self._update_settings(solutions)
        requested_ids = (course.find_assignment(text).name for text in request.assignment_queries)
        self.requested_ids = list(dict.fromkeys(requested_ids))
        self.resolver = IdentityResolver(directory.root, request.roster)
        self.tests: dict[str, AssignmentTests] = {}
        self.replaced_copies: dict[str, Assignment | None] = {}
        self.errors: dict[str, UserError] = {}
        # Read the class's assignments first, because the inputs may use their earlier revisions.
        self._read_tests({assignment_id for _, assignment_id in self._list_keys()})
        self.batch = self._read_inputs([directory.root, solutions], downloads)
        self._read_tests({*self.requested_ids, *(name for _, name in self.batch.students)})
        self._require_valid_assignment()

        known_ids = {student_id for student_id, _ in self._list_keys()}
        options = resolve_student_ids(request.deadline_options, self.resolver, known_ids)
        self.deadline_ids = self._select_deadline_ids(options)
        self.options_by_id = dict.fromkeys(self.deadline_ids, options)
        self._link_assignments()
        lms_zone = directory.settings.lms_zone
        self.zones = get_lms_zones(gradebook, lms_zone, self.options_by_id, self.tests)
        if self.deadline_ids:
            self._validate_deadline_options()

    def _list_keys(self) -> list[SubmissionKey]:
        return [*self.gradebook.read_records(), *self.directory.list_submissions()]

    def _update_settings(self, solutions: Path) -> None:
        settings, request = self.directory.settings, self.request
        if settings.solutions and not request.solutions and solutions != Path(settings.solutions):
            message = f"{settings.solutions} is gone, so the tests come from {solutions}."
            self.messages.append(message)
        else:
            settings.solutions = str(solutions.resolve())
        settings.timeout = request.timeout or settings.timeout
        settings.notebook_timeout = request.notebook_timeout or settings.notebook_timeout
        settings.lms_zone = request.deadline_options.lms_zone or settings.lms_zone

    def _read_inputs(self, excluded_paths: list[Path], downloads: ExitStack) -> ImportBatch:
        matchers = [self.course.matcher]
        for tests in self.tests.values():
            for _, *earlier_specs in tests.revisions.values():
                matchers += [NotebookMatcher([spec]) for spec in earlier_specs]
        # With deadline options, --lesson only selects the assignment that they apply to.
        is_strict = not self.request.deadline_options.has_assignment_options
        reader = InputReader(
            self.gradebook,
            self.resolver,
            matchers,
            self.requested_ids,
            is_strict,
            self._preload_modules,
        )
        if self.request.roster and not (self.request.inputs or self.request.urls):
            return reader.read_roster()
        snapshots = list(map(self._fetch_snapshot, self.request.urls))
        return reader.read_inputs(self.request.inputs, snapshots, excluded_paths, downloads)

    def _preload_modules(self, notebook: ClassifiedFile) -> None:
        """Import what `notebook` needs on another core, while this one reads the other inputs."""
        if self.pool.is_local:
            preload_modules(notebook.preload_modules, self.pool.sandboxed, RUNNING_INTERPRETER)

    def _fetch_snapshot(self, url: AssignmentUrl) -> LmsSnapshot:
        cache_root = self.directory.private_directory / "downloads"
        snapshot = fetch_snapshot(url, cache_root, self.request.include_drafts)
        draft_count = sum(attempt.is_draft for attempt in snapshot.attempts)
        self.messages.append(
            f"{snapshot.assignment.title} in the LMS: students {len(snapshot.participants)},"
            f" drafts {draft_count}, files downloaded just now {snapshot.downloaded_count}."
        )
        return snapshot

    def _link_assignments(self) -> None:
        """Add the deadlines and the links of the assignments that came from a URL."""
        links, linked_assignments = self.resolver.lms_links, self.batch.linked_assignments
        urls = {each.snapshot.url for each in linked_assignments.values()}
        previous_links = {name: links.pop(name) for name in list(links) if links[name].url in urls}
        for name, linked in linked_assignments.items():
            previous = previous_links.get(name) or links.get(name)
            stored_due = read_due_dates(self.gradebook).get(name)
            options = self.options_by_id.get(name, DeadlineOptions())
            deadlines = LmsDeadlines(linked, previous, stored_due, options)
            if not linked.snapshot.includes_drafts:  # `publish` requires a link
                links[name] = deadlines.build_link()
            if name in self.tests:
                self.options_by_id[name] = deadlines.build_options()
            for student_id, status in deadlines.build_statuses().items():
                self.batch.statuses[student_id, name] = status

    def _read_tests(self, assignment_ids: set[str]) -> None:
        for name in sorted(assignment_ids - {"", *self.tests, *self.errors}):
            assignment = self.course.assignments.get(name)
            if assignment is None:
                self.messages += [f"submitted/ has work for {name}, but there is no such lesson."]
                continue
            try:
                assignment.load_specs(self.directory.private_directory)
            except UserError as error:
                self.errors[name] = error
                continue
            replaced = assignment_store.find_outdated_copy(self.directory, assignment)
            self.replaced_copies[name] = replaced
            self.tests[name] = read_tests(self.directory, assignment, replaced)

    def _require_valid_assignment(self) -> None:
        """Raise an assignment's error if it was requested, or if none in the run is valid."""
        invalid_ids = self.errors.keys()
        affected_ids = self.batch.assignment_ids or invalid_ids | self.tests.keys()
        if invalid_ids & self.requested_ids or (affected_ids and affected_ids <= invalid_ids):
            raise self.errors[min(invalid_ids & {*self.requested_ids, *affected_ids})]

    def validate_sources(self) -> None:
        """Treat an assignment whose tests fail on the author's answers as invalid."""
        for name, tests in list(self.tests.items()):
            previous = self.replaced_copies[name]
            if assignment_store.is_in_place(self.directory, tests.assignment):
                previous = read_stored_edition(self.directory, tests.assignment)
            is_forced = self.request.regrade and name in (self.requested_ids or [name])
            try:
                self.messages += validate_tests(
                    self.gradebook, tests, previous, self.pool, is_forced
                )
                if previous or name in self.batch.assignment_ids:
                    for source in tests.assignment.sources.values():
                        if message := describe_stale_release(source, self.release_directory):
                            self.messages.append(message)
            except UserError as error:
                self.errors[name] = error
                del self.tests[name]
        self._require_valid_assignment()

    def _select_deadline_ids(self, options: DeadlineOptions) -> list[str]:
        """Return the IDs of the assignments that `options` apply to."""
        if not options.has_assignment_options:
            return []
        if self.requested_ids:
            return self.requested_ids
        names = self.batch.assignment_ids or set(self.tests)
        needs_due = not (options.due or options.excusals or options.flat_penalty is not None)
        if needs_due and not self.batch.assignment_ids:
            due_dates = read_due_dates(self.gradebook)
            names = {name for name in names if due_dates.get(name)} or names
        if len(names) != 1:
            choices = ", ".join(sorted(names or self.course.assignments))
            message = f"Say with --lesson which the deadline options are for: {choices}."
            raise InvalidInputError(message)
        self.messages.append(f"The deadline options were for {min(names)}.")
        return list(names)

    def _validate_deadline_options(self) -> None:
        directory, gradebook, hints = self.directory, self.gradebook, self.batch.missing_time_hints
        selections = importer.select_attempts(directory, gradebook, self.batch, self.zones)
        timed_keys = {key for key, status in self.batch.statuses.items() if status.time}
        for name in self.deadline_ids:
            evidence = collect_lateness_evidence(directory, gradebook, selections, timed_keys, name)
            advice = self.resolver.times_error_message or hints.get(name, "")
            validate_options(gradebook, self.options_by_id[name], name, evidence, advice)

    def apply_changes(self) -> GradingRun:
        """Store the settings, tests, submissions and deadlines, and invalidate outdated scores."""
        directory, gradebook, messages = self.directory, self.gradebook, self.messages
        directory.save_settings()
        directory.configure_nbgrader()
        for name, tests in self.tests.items():
            replaced = self.replaced_copies[name]
            assignment_store.install_assignment(directory, tests.assignment, replaced)
        scheduler = GradingScheduler(directory, gradebook, self.tests, self.course.matcher)
        messages += scheduler.sync_gradebook()
        self._import_submissions()
        with gradebook.begin_transaction():
            for name, options in self.options_by_id.items():
                store_options(gradebook, options, name)
        self._record_imported_attempts()
        keys = [key for key in directory.list_submissions() if key[1] in self.tests]
        forced_ids = (self.requested_ids or self.tests) if self.request.regrade else ()
        outdated = scheduler.invalidate_outdated(keys, {k for k in keys if k[1] in forced_ids})
        messages += self.batch.notes[:20] + self.resolver.notes
        messages += describe_unused_extensions(gradebook)
        messages += [f"{name} was not graded. {error}" for name, error in self.errors.items()]
        assignment_ids, has_errors = self.batch.assignment_ids, bool(self.errors)
        return GradingRun(gradebook, scheduler, outdated, assignment_ids, messages, has_errors)

    def _record_imported_attempts(self) -> None:
        """Complete the links. Until then, `publish` takes no score for that of a new attempt."""
        linked_assignments, links = self.batch.linked_assignments, self.resolver.lms_links
        for name in linked_assignments.keys() & links.keys():
            attempts = linked_assignments[name].snapshot.attempts
            links[name].attempt_versions = compute_attempt_versions(attempts)
        if linked_assignments:
            self.resolver.save_mappings()

    def _import_submissions(self) -> None:
        directory, gradebook, resolver = self.directory, self.gradebook, self.resolver
        submission_writer.finish_reassignments(directory, gradebook)
        for each in [*resolver.reassignments, *find_claimed_exemptions(gradebook, resolver)]:
            ids = each.old_student_id, each.new_student_id, each.assignment_id
            if error_message := submission_writer.reassign_submission(gradebook, *ids):
                self.messages.append(error_message)
        submission_writer.finish_reassignments(directory, gradebook)
        resolver.save_mappings()
        importer.reselect_stored(directory, gradebook, self.zones)
        selections = importer.select_attempts(directory, gradebook, self.batch, self.zones)
        importer.store_batch(directory, gradebook, self.batch, selections)
        importer.store_statuses(gradebook, self.batch.statuses)
        submission_writer.sync_submissions(directory, gradebook, self.batch.get_cached_notebooks())
