"""Take the due dates, statuses and excusals of `grade URL`, where the instructor gave none."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime

from d2lmini.grading.ingestion.identity_mappings import LmsLink
from d2lmini.grading.ingestion.input_reader import LinkedAssignment
from d2lmini.grading.lms.api.records import LmsAttempt
from d2lmini.grading.models.late_penalties import include_last_minute, to_naive_utc
from d2lmini.grading.models.submissions import SubmissionState, SubmissionStatus
from d2lmini.grading.pipeline.deadline_options import DeadlineOptions


class LmsDeadlines:
    """The deadlines of one assignment. `stored_due` is the class's, in naive UTC."""

    def __init__(
        self,
        linked: LinkedAssignment,
        previous: LmsLink | None,
        stored_due: datetime | None,
        options: DeadlineOptions,
    ) -> None:
        self.snapshot, self.student_ids, self.options = linked.snapshot, linked.student_ids, options
        self.previous = previous or LmsLink("")
        # Lateness needs a due date of the class, even if only some students have one.
        individual_dates = filter(None, self.snapshot.due_dates.values())
        due = self.snapshot.assignment.due or max(individual_dates, default=None)
        self.due = include_last_minute(due) if due else None
        previous_due = self.previous.due and to_naive_utc(self.previous.due)
        self.follows_lms = not options.due and stored_due in (None, previous_due)
        participants = self.snapshot.participants
        self.excused_ids = sorted(self.student_ids[p.key] for p in participants if p.is_excused)

    def build_options(self) -> DeadlineOptions:
        """Return the instructor's options, completed with the LMS's due date and excusals."""
        revoked_ids = set(self.previous.excused_ids) & set(self.student_ids.values())
        excusals = dict.fromkeys(revoked_ids, False) | dict.fromkeys(self.excused_ids, True)
        options = replace(self.options, excusals=excusals | self.options.excusals)
        if self.follows_lms and self.due:
            return replace(options, due=self.due, zone=self.snapshot.assignment.zone)
        return options

    def build_link(self) -> LmsLink:
        return LmsLink(
            self.snapshot.url,
            {student_id: key for key, student_id in self.student_ids.items()},
            {},  # set once the attempts are stored
            (self.due or self.previous.due) if self.follows_lms else None,
            self.excused_ids,
            {key: self.snapshot.get_due_date(key) for key in self.student_ids},
            self.snapshot.assignment.applies_late_penalty,
        )

    def build_statuses(self) -> dict[str, SubmissionStatus]:
        """Return the status of every participant, by student id."""
        snapshot, attempts, statuses = self.snapshot, defaultdict(list), {}
        for attempt in sorted(snapshot.attempts, key=lambda each: each.time):
            for key in attempt.participant_keys:
                attempts[key].append(attempt)
        for key, student_id in self.student_ids.items():
            counted = [e for e in attempts[key] if snapshot.includes_drafts or not e.is_draft]
            due = snapshot.get_due_date(key)
            is_individual = key in snapshot.due_dates
            statuses[student_id] = SubmissionStatus(
                _get_state(counted, attempts[key]),
                time=counted[-1].time.isoformat() if counted else "",
                due=due.isoformat() if due else "",
                is_individual_due=is_individual,
                has_no_due=due is None and (is_individual or self.follows_lms),
                is_from_api=True,
            )
        return statuses


def _get_state(counted: list[LmsAttempt], attempts: list[LmsAttempt]) -> SubmissionState:
    """Return the state of one participant's `attempts`, of which `counted` are imported."""
    if not attempts:
        return "absent"
    if not counted or counted[-1].is_draft:
        return "draft"
    return "reopened" if attempts[-1].is_draft else "submitted"
