"""`d2lmini grade`: validate the arguments, run the grading pipeline, and print a summary."""

import logging
import re
from argparse import Namespace
from contextlib import AbstractContextManager
from pathlib import Path

from tqdm import tqdm

from d2lmini.common.errors import InvalidInputError, UserError
from d2lmini.course.data_files import format_file_list
from d2lmini.grading.lms.api.connection import parse_assignment_urls
from d2lmini.grading.models import time_zones
from d2lmini.grading.pipeline import executors, result_writer
from d2lmini.grading.pipeline.deadline_options import DeadlineOptions
from d2lmini.grading.pipeline.run import GradeRequest, GradingRun, start_run
from d2lmini.grading.reports import class_report
from d2lmini.grading.reports.publisher import publish_reports
from d2lmini.grading.sandbox import environment
from d2lmini.grading.storage import assignment_store
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.class_loader import open_class

logger = logging.getLogger(__name__)

MAX_PRINTED_CHANGES = 40
URL_PREFIX = re.compile(r"\s*[a-z]{2,}://", re.IGNORECASE)


def run_command(args: Namespace) -> int:
    deadlines = _parse_deadline_options(args)
    if args.lesson and not (args.inputs or deadlines.has_assignment_options or args.regrade):
        raise InvalidInputError(
            "--lesson needs an INPUT, a deadline option or --regrade to apply to."
        )
    if args.jobs and args.scheduler:
        raise InvalidInputError(
            "--jobs has no effect with --scheduler: set the workers' --nthreads."
        )
    urls = parse_assignment_urls([text for text in args.inputs if URL_PREFIX.match(text)])
    paths = [Path(text) for text in args.inputs if not URL_PREFIX.match(text)]
    if args.drafts:
        if not urls:
            raise InvalidInputError("--drafts needs the URL of an assignment as INPUT.")
        _redirect_to_drafts(args)
    sets_deadline = args.lesson and deadlines.has_assignment_options
    may_be_new = args.inputs or sets_deadline or (args.class_path / "source").is_dir()
    class_directory = open_class(args.class_path, must_exist=not may_be_new)
    request = GradeRequest(
        _validate_inputs(class_directory, paths),
        args.solutions,
        args.roster,
        args.lesson,
        deadlines,
        args.timeout,
        args.notebook_timeout,
        args.regrade,
        urls,
        args.drafts,
    )
    logger.debug("Opened the class %s; importing %d inputs", args.class_path, len(args.inputs))
    if not args.trust_submissions:
        solutions = assignment_store.resolve_solutions_directory(class_directory, args.solutions)
        environment.require_private_paths([class_directory.root, solutions, *paths])
    with _open_pool(args) as pool, start_run(class_directory, request, pool) as run:
        logger.debug("%d submissions are out of date", len(run.outdated_keys))
        try:
            if run.outdated_keys:
                _grade_submissions(run, pool)
        except UserError:
            # Publish the finished grades, and remove the stale scores of the others.
            publish_reports(class_directory, run.gradebook)
            raise
        grades = publish_reports(class_directory, run.gradebook)
        logger.debug("Published %d grades", len(grades))
        records = run.gradebook.read_records().values()
        submission_count = sum(record.is_submitted for record in records)
        run_count = len(run.outdated_keys)
        print(f"Submissions: {submission_count}, of which {run_count} were run just now.")
        current = run.assignment_ids | {assignment_id for _, assignment_id in run.outdated_keys}
        _print_lines(*class_report.format_summary(grades, current), *run.messages)
        for assignment_id, count in run.scheduler.earlier_revision_counts.items():
            _print_lines(
                f"{count} of {assignment_id}'s submissions have the exercises of an earlier"
                f" edition, and were graded by its copy in {args.class_path / 'editions'}."
                " Fix their tests there."
            )
        _print_score_changes(run)
    if backup_count := class_directory.files.backup_count:
        backups = args.class_path / class_directory.files.backup_directory.name
        print(
            f"Files that d2lmini had no record of writing were replaced ({backup_count})"
            f": their copies are in {backups}."
        )
    if not args.drafts and any(grade.has_unmarked_answer for grade in grades):
        print(f"Written answers await you: d2lmini mark --class {args.class_path}")
    print(f"See report.html, grades.csv and feedback/ in {args.class_path}.")
    has_unscored = any(grade.score is None and grade.status == "needs_review" for grade in grades)
    return 1 if has_unscored or run.has_invalid_assignment else 0


def _redirect_to_drafts(args: Namespace) -> None:
    """Make `args` name a class of its own, so that no draft can replace a submission or a mark."""
    parent = open_class(args.class_path, must_exist=False)
    args.solutions = assignment_store.resolve_solutions_directory(parent, args.solutions)
    args.timeout = args.timeout or parent.settings.timeout
    args.notebook_timeout = args.notebook_timeout or parent.settings.notebook_timeout
    args.class_path /= "drafts"


def _parse_deadline_options(args: Namespace) -> DeadlineOptions:
    due, zone = time_zones.parse_due(args.due) if args.due else (None, "")
    if args.lms_zone:
        time_zones.parse_zone(args.lms_zone)
    if conflicts := set(args.excuse) & set(args.unexcuse):
        raise InvalidInputError(f"{min(conflicts)} is given to both --excuse and --unexcuse.")
    return DeadlineOptions(
        due,
        zone,
        args.lms_zone or "",
        daily_penalty=args.late_penalty,
        flat_penalty=args.late_flat,
        extension_days=dict(map(time_zones.parse_extension, args.extend)),
        excusals=dict.fromkeys(args.excuse, True) | dict.fromkeys(args.unexcuse, False),
        submission_times=dict(map(time_zones.parse_submission_time, args.handed_in)),
    )


def _validate_inputs(class_directory: ClassDirectory, paths: list[Path]) -> list[Path]:
    """Return `paths` without the class's submitted/, which is always graded."""
    submitted_directory = class_directory.root / "submitted"
    for path in paths:
        if not path.exists():
            raise InvalidInputError(f"There is no file or directory {path}.")
        if class_directory.root.is_relative_to(path.resolve()):
            raise InvalidInputError(
                f"The class directory would change the input: put it outside {path}."
            )
        if submitted_directory in path.resolve().parents:
            raise InvalidInputError(
                "The class's submitted/ is always graded whole: leave it out of INPUT."
            )
    return [path for path in paths if path.resolve() != submitted_directory]


def _open_pool(args: Namespace) -> AbstractContextManager[executors.WorkerPool]:
    sandboxed = not args.trust_submissions
    if args.scheduler:
        return executors.open_cluster_pool(args.scheduler, sandboxed)
    # More than the cores, since a kernel is idle while this process handles its reply.
    worker_count = args.jobs or executors.count_cores() + 2
    return executors.open_local_pool(worker_count, sandboxed)


def _grade_submissions(run: GradingRun, pool: executors.WorkerPool) -> None:
    keys = run.outdated_keys
    for assignment_id in sorted({assignment_id for _, assignment_id in keys}):
        assignment = run.scheduler.tests[assignment_id].assignment
        if provided := format_file_list(assignment.provided_paths):
            _print_lines(f"Submissions to {assignment_id} can read: {provided}.")
        if withheld := format_file_list(assignment.withheld_paths):
            _print_lines(f"Submissions to {assignment_id} cannot read: {withheld}.")
    completed = run.scheduler.grade_submissions(keys, pool)
    for _ in tqdm(completed, "Grading", len(keys), leave=False, unit=" submissions", disable=None):
        pass


def _print_score_changes(run: GradingRun) -> None:
    changes = result_writer.list_unreported_changes(run.gradebook)
    lines = [f"  {', '.join(key)}: {change}." for key, change in changes.items()]
    if lines:
        _print_lines("These points have moved:", *lines[:MAX_PRINTED_CHANGES])
        if len(lines) > MAX_PRINTED_CHANGES:
            omitted_count = len(lines) - MAX_PRINTED_CHANGES
            print(f"  ... and {omitted_count} more: see the notes in grades.csv.")
        result_writer.mark_changes_reported(run.gradebook, changes)


def _print_lines(*lines: str) -> None:
    for line in lines:
        print(class_report.replace_unprintable(line), flush=True)
