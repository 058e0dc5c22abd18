"""Validate and store the deadline options of `grade`. Those that have no effect are errors."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from d2lmini.checks.formatting import join_truncated
from d2lmini.common.errors import InvalidInputError
from d2lmini.common.serialization import decode
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver, Reassignment
from d2lmini.grading.ingestion.importer import AttemptSelection, LmsZones
from d2lmini.grading.lms.adapters.directory import TIMESTAMP_FILENAME
from d2lmini.grading.models.late_penalties import to_naive_utc
from d2lmini.grading.models.submissions import AttemptNotebook
from d2lmini.grading.models.time_zones import parse_zone
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.grade_queries import read_due_dates, read_timestamped_students
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.tables import LatePolicy, SubmissionKey

MISSING_TIMES_ADVICE = "Give the times with --handed-in STUDENT=WHEN."


@dataclass(frozen=True)
class DeadlineOptions:
    """An unset option keeps its stored value. The dictionaries are keyed by student."""

    due: datetime | None = None
    zone: str = ""
    lms_zone: str = ""
    daily_penalty: float | None = None
    flat_penalty: float | None = None
    extension_days: dict[str, float] = field(default_factory=dict)
    excusals: dict[str, bool] = field(default_factory=dict)
    submission_times: dict[str, datetime] = field(default_factory=dict)

    @property
    def has_assignment_options(self) -> bool:
        """Whether any option is set besides `lms_zone`, which applies to the whole class."""
        return replace(self, lms_zone="") != DeadlineOptions()


@dataclass(frozen=True)
class LatenessEvidence:
    has_time: bool
    is_marked_late: bool | None  # None if the LMS has no late mark


def resolve_student_ids(
    options: DeadlineOptions, resolver: IdentityResolver, known_ids: Collection[str]
) -> DeadlineOptions:
    """Return `options` keyed by student ID. `known_ids` have a submission in the class."""

    def resolve_id(option: str, text: str) -> str:
        if student_id := text if text in known_ids else resolver.find_student_id(text):
            return student_id
        if resolver.roster.rows:
            raise InvalidInputError(
                f"{option}: {text!r} matches no one student of the class or its roster. Use a"
                " student id from grades.csv, or give a --roster that lists them."
            )
        if text.startswith(".") or any(character in text for character in "/\\"):
            raise InvalidInputError(f"{option}: {text!r} is not a valid student id.")
        return text

    def resolve_keys[T](option: str, values: dict[str, T]) -> dict[str, T]:
        return {resolve_id(option, text): value for text, value in values.items()}

    return replace(
        options,
        extension_days=resolve_keys("--extend", options.extension_days),
        excusals=resolve_keys("--excuse", options.excusals),
        submission_times=resolve_keys("--handed-in", options.submission_times),
    )


def collect_lateness_evidence(
    class_directory: ClassDirectory,
    gradebook: Gradebook,
    selections: Mapping[SubmissionKey, AttemptSelection],
    timed_keys: Collection[SubmissionKey],
    assignment_id: str,
) -> dict[str, LatenessEvidence]:
    """Return the evidence by student ID, as it will be once `selections` are stored.

    `timed_keys` are the submissions that have a time in this run's roster.
    """
    records = gradebook.read_records(assignment_id=assignment_id)
    timestamped_ids = read_timestamped_students(gradebook, assignment_id)
    selected = {}
    for key in class_directory.list_submissions():
        stored = records[key].selected_notebooks if key in records else {}
        selected[key] = [decode(each, AttemptNotebook) for each in stored.values()]
    selected |= {key: [*new.selected.values()] for key, new in selections.items() if new.selected}
    evidence = {}
    for key, notebooks in selected.items():
        if key[1] == assignment_id:
            timestamp_path = class_directory.get_directory("submitted", *key) / TIMESTAMP_FILENAME
            has_time = key[0] in timestamped_ids or key in timed_keys or timestamp_path.exists()
            has_time |= any(each.time for each in notebooks)
            marks = [each.is_late for each in notebooks if each.is_late is not None]
            evidence[key[0]] = LatenessEvidence(has_time, any(marks) if marks else None)
    return evidence


def validate_options(
    gradebook: Gradebook,
    options: DeadlineOptions,
    assignment_id: str,
    evidence: Mapping[str, LatenessEvidence],
    advice: str,
) -> None:
    """Raise InvalidInputError if `options` cannot apply. `advice` is the LMS's on missing times."""
    times, has_daily = options.submission_times, bool(options.daily_penalty)
    has_late_marks = any(each.is_marked_late is not None for each in evidence.values())
    needs_lateness = options.flat_penalty or options.extension_days
    needs_due = has_daily or times or (needs_lateness and not has_late_marks)
    if needs_due and not (options.due or read_due_dates(gradebook).get(assignment_id)):
        raise InvalidInputError(f"{assignment_id} has no due date yet: give one with --due.")
    submitted = gradebook.read_records(assignment_id=assignment_id, is_submitted=True)
    if absent := times.keys() - evidence.keys() - {student_id for student_id, _ in submitted}:
        message = f"--handed-in: {min(absent)} has no notebook in {assignment_id}. Grade it first."
        raise InvalidInputError(message)

    untimed = [name for name, each in evidence.items() if not each.has_time and name not in times]
    has_no_times = bool(evidence) and len(untimed) == len(evidence)
    policy = gradebook.read_late_policies().get(assignment_id) or LatePolicy()
    is_daily_only = has_daily and options.flat_penalty is None and policy.flat_percent is None
    late_ids = sorted(name for name in untimed if evidence[name].is_marked_late)
    if is_daily_only and late_ids:
        raise InvalidInputError(
            f"--late-penalty counts days, but the LMS marks work in {assignment_id} as late with"
            f" no time ({join_truncated(late_ids, 5)}): give --late-flat PERCENT, or each time"
            " with --handed-in STUDENT=WHEN."
        )
    if is_daily_only and has_no_times and has_late_marks:
        raise InvalidInputError(
            f"--late-penalty counts days, but the LMS gives no times for {assignment_id}, and only"
            " marks late work: give --late-flat PERCENT."
        )
    if has_no_times and not has_late_marks and (has_daily or options.flat_penalty):
        message = f"No work in {assignment_id} has a time to penalise it by."
        raise InvalidInputError(f"{message} {advice or MISSING_TIMES_ADVICE}")


def store_options(gradebook: Gradebook, options: DeadlineOptions, assignment_id: str) -> None:
    """Store `options` for an existing assignment. The caller holds a transaction."""
    policy = gradebook.get_or_create_late_policy(assignment_id)
    if options.due:
        gradebook.set_due_date(assignment_id, to_naive_utc(options.due))
        policy.zone = options.zone
    if options.daily_penalty is not None:
        policy.daily_percent = options.daily_penalty
    if options.flat_penalty is not None:
        policy.flat_percent = options.flat_penalty
    for student_id, days in options.extension_days.items():
        gradebook.get_or_create_record(student_id, assignment_id).extension_days = days
    for student_id, is_excused in options.excusals.items():
        gradebook.get_or_create_record(student_id, assignment_id).is_excused = is_excused
    for student_id, time in options.submission_times.items():
        gradebook.get_or_create_record(student_id, assignment_id).time_override = time.isoformat()


def get_lms_zones(
    gradebook: Gradebook,
    lms_zone: str,
    options_by_id: Mapping[str, DeadlineOptions],
    assignment_ids: Iterable[str],
) -> LmsZones:
    """Return the LMS's zone for `assignment_ids`, once `options_by_id` is stored."""
    due_zones = {name: policy.zone for name, policy in gradebook.read_late_policies().items()}
    due_zones |= {name: options.zone for name, options in options_by_id.items() if options.due}
    zones = {name: lms_zone or due_zones.get(name) for name in assignment_ids}
    return {name: parse_zone(zone) for name, zone in zones.items() if zone}


def find_claimed_exemptions(gradebook: Gradebook, resolver: IdentityResolver) -> list[Reassignment]:
    """Return the extensions and excusals stored under a name that now resolves to a student."""
    reassignments = []
    for record in gradebook.read_records(is_submitted=False).values():
        if record.extension_days or record.is_excused:
            owner = resolver.find_student_id(record.student_id)
            if owner and owner != record.student_id:
                reassignments.append(Reassignment(record.student_id, owner, record.assignment_id))
    return reassignments


def describe_unused_extensions(gradebook: Gradebook) -> list[str]:
    """Return a message on extensions without a submission, so that a misspelt ID is noticed."""
    records = gradebook.read_records(is_submitted=False).values()
    listed = ", ".join(f"{r.student_id} in {r.assignment_id}" for r in records if r.extension_days)
    return [f"Extensions are kept for work that has not come: {listed}."] if listed else []
