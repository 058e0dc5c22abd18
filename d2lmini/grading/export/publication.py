"""Plan and send the changes that bring an LMS's assignment up to date with the class's grades."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from threading import Event, Lock

from d2lmini.common.errors import UserError
from d2lmini.common.hashing import compute_digest
from d2lmini.grading.export.content import (
    build_comment_lines,
    format_page_filename,
    load_feedback_pages,
    scale_score,
)
from d2lmini.grading.export.history import ExportHistory, HistoryEntry
from d2lmini.grading.export.scores import select_grades
from d2lmini.grading.export.totals import sum_assignments
from d2lmini.grading.export.withholding import (
    MESSAGE_TEMPLATES,
    PARTIAL_HINT,
    WithholdingReason,
    find_withholding_reason,
)
from d2lmini.grading.ingestion.identity_mappings import LmsLink
from d2lmini.grading.lms.api.client import LmsClient
from d2lmini.grading.lms.api.grades import (
    GradeUpdate,
    GradeWithheldError,
    LmsGrade,
    validate_update,
)
from d2lmini.grading.lms.api.records import LmsAttempt, LmsParticipant, compute_attempt_versions
from d2lmini.grading.lms.api.session import PARALLEL_REQUEST_COUNT
from d2lmini.grading.lms.registry import ADAPTERS_BY_NAME
from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.storage.class_directory import ClassDirectory

REGRADE_ADVICE = " (run `d2lmini grade` with the URL again)"


@dataclass(frozen=True)
class GradeChange:
    participant: LmsParticipant
    label: str  # names the student in a message
    old_grade: LmsGrade
    update: GradeUpdate
    digest: str  # of what `update` sends
    entry: HistoryEntry


@dataclass(frozen=True)
class PublicationPlan:
    changes: list[GradeChange]
    unchanged: list[GradeChange]
    withheld_messages: list[str]  # one for each other student


class Publication:
    """The grades of the assignments in `links`, which all have the URL that `client` reads."""

    def __init__(
        self,
        class_directory: ClassDirectory,
        grades: list[SubmissionGrade],
        links: dict[str, LmsLink],
        client: LmsClient,
    ) -> None:
        self.class_directory, self.links, self.client = class_directory, links, client
        self.lms = ADAPTERS_BY_NAME[client.assignment_url.lms]
        self.assignment = client.read_assignment()
        if not self.assignment.max_points:
            raise UserError(
                f'"{self.assignment.title}" is not graded in points. Give it a maximum in the LMS.'
            )
        self.writer = client.create_grade_writer()
        self.history, self.history_lock = ExportHistory.load(class_directory.root), Lock()
        self.sum_id = "+".join(sorted(links))
        self.parts = {(grade.student_id, grade.assignment_id): grade for grade in grades}
        if len(links) > 1:
            grades = sum_assignments(grades, sorted(links), self.sum_id)
        self.grades = select_grades(grades, self.sum_id)

    def create_plan(self) -> PublicationPlan:
        """Compare the grades with what the LMS has now."""
        participants = self.client.list_participants()
        attempts = self.client.list_attempts(participants)
        versions = compute_attempt_versions(attempts)
        old_grades = self.writer.list_grades(participants)
        grades_by_key, plan = self._group_grades_by_key(), PublicationPlan([], [], [])
        reasons: dict[str, str] = {}
        for participant in participants:
            key = participant.key
            try:
                grade = self._select_grade(key, grades_by_key.get(key, []), versions.get(key))
                change = self._create_change(participant, grade, old_grades[key], versions.get(key))
                is_stored = _is_stored(
                    change.entry, change.old_grade, change.update.score, change.digest
                )
                # An LMS penalty that was turned on after the last run is reported too.
                validate_update(
                    replace(change.old_grade, hidden_revision="")
                    if is_stored
                    else change.old_grade,
                    change.update,
                )
                (plan.unchanged if is_stored else plan.changes).append(change)
            except GradeWithheldError as error:
                reasons[key] = str(error)
        reasons |= self._find_outdated_penalties(plan, attempts)
        locked_ids = self.writer.list_locked_user_ids() if plan.changes else set()
        for change in plan.changes:
            if change.participant.user_id in locked_ids:
                reasons[change.participant.key] = MESSAGE_TEMPLATES[WithholdingReason.LOCKED_IN_LMS]
        reasons = _find_team_conflicts(plan, old_grades) | reasons
        for changes in (plan.changes, plan.unchanged):
            changes[:] = [each for each in changes if each.participant.key not in reasons]
        plan.changes.sort(key=lambda change: change.label)

        labels = {each.key: self._get_label(each) for each in participants}
        plan.withheld_messages.extend(sorted(f"{labels[k]} {text}" for k, text in reasons.items()))
        for key in sorted(grades_by_key.keys() - labels.keys()):
            for grade in grades_by_key[key]:
                if grade.status not in ("missing", "excused"):
                    label = "A student" if self.assignment.is_anonymous else grade.student_label
                    message = f"{label} is not a participant in the LMS{REGRADE_ADVICE}"
                    plan.withheld_messages.append(message)
        return plan

    def send_changes(self, changes: Sequence[GradeChange]) -> Iterator[str]:
        """Write `changes`. Yield "" for each that was read back, and a message for each other."""
        # The history is saved first, so that a killed run leaves nothing unrecorded in the LMS.
        batches = defaultdict(list)
        for change in changes:
            entry, update = change.entry, change.update
            if not change.old_grade.has_score(update.score):  # an equal score stays its author's
                entry.scores = sorted({*entry.scores, update.score})
            entry.comment_lines = sorted({*entry.comment_lines, *update.comment_lines})
            entry.files = sorted(update.own_files)
            entry.digest, entry.is_confirmed = change.digest, False
            # One member's write can affect the team, so members are written in sequence.
            team = change.old_grade.sharing_team or change.participant.team
            batches[team or change.participant.key].append(change)
        self.history.save(self.class_directory.root)
        is_stopped = Event()

        def send_batch(batch: list[GradeChange]) -> list[str]:
            return [self._send_change(change) for change in batch if not is_stopped.is_set()]

        with ThreadPoolExecutor(PARALLEL_REQUEST_COUNT) as executor:
            try:
                futures = [executor.submit(send_batch, batch) for batch in batches.values()]
                for future in as_completed(futures):
                    yield from future.result()
            finally:
                is_stopped.set()

    def _send_change(self, change: GradeChange) -> str:
        try:
            stored = self.writer.write_grade(change.participant, change.update)
        except GradeWithheldError as error:
            return f"{change.label} {error}"
        with self.history_lock:
            entry = change.entry
            # From now on, an earlier score in the LMS was entered by someone else.
            entry.scores = [score for score in entry.scores if score == change.update.score]
            entry.replaced_scores = [change.update.score]
            entry.is_confirmed, entry.hidden_revision = True, stored.hidden_revision
            self.history.save(self.class_directory.root)
        return ""

    def _find_outdated_penalties(
        self, plan: PublicationPlan, attempts: Sequence[LmsAttempt]
    ) -> dict[str, str]:
        """Return a reason, by key, where a new due date in the LMS may change the late penalty."""
        # Moodle needs a slow call for each due date, so a sent score with no penalty is skipped.
        changes = plan.changes + [each for each in plan.unchanged if each.update.has_late_penalty]
        due_dates = self.client.read_due_dates([each.participant for each in changes])
        submitted = sorted((each for each in attempts if not each.is_draft), key=lambda a: a.time)
        times = {key: each.time for each in submitted for key in each.participant_keys}
        reasons = {}
        for change in changes:
            key = change.participant.key
            due = due_dates.get(key, self.assignment.due)
            is_late = change.update.has_late_penalty or (due and times.get(key, due) > due)
            is_current = all((key, due) in link.due_dates.items() for link in self.links.values())
            if is_late and not is_current:
                reasons[key] = f"may have another due date than the one graded{REGRADE_ADVICE}"
        return reasons

    def _group_grades_by_key(self) -> dict[str, list[SubmissionGrade]]:
        keys = {s: key for link in self.links.values() for s, key in link.participant_keys.items()}
        grades_by_key = defaultdict(list)
        for grade in self.grades:
            grades_by_key[keys.get(grade.student_id, "")].append(grade)
        return grades_by_key

    def _get_label(self, participant: LmsParticipant) -> str:
        """Return the name and an id that the LMS shows: only a number, if it is anonymous."""
        submitter = participant.submitter
        identifier = next(iter(participant.ids.values()), submitter.key)
        return f"{submitter.name} ({identifier})" if submitter.name else identifier

    def _select_grade(
        self, key: str, grades: list[SubmissionGrade], version: str | None
    ) -> SubmissionGrade:
        """Return the final grade of the participant `key`, whose attempt now has `version`."""
        if any(link.attempt_versions.get(key) != version for link in self.links.values()):
            raise GradeWithheldError(f"has a submission that is not the one graded{REGRADE_ADVICE}")
        if len(grades) > 1:
            raise GradeWithheldError(f"matches {len(grades)} students of the class")
        reason = find_withholding_reason(grades[0], False) if grades else WithholdingReason.MISSING
        if reason:
            raise GradeWithheldError(MESSAGE_TEMPLATES[reason].removesuffix(PARTIAL_HINT))
        return grades[0]

    def _create_change(
        self,
        participant: LmsParticipant,
        grade: SubmissionGrade,
        old_grade: LmsGrade,
        version: str | None,
    ) -> GradeChange:
        label, assignment = self._get_label(participant), self.assignment
        lms_key = f"{self.client.assignment_url.url} {old_grade.key}"
        entry = self.history.link_entry(grade, lms_key)
        score, _ = scale_score(grade, assignment.max_points, self.lms)
        lines = build_comment_lines(grade) if assignment.accepts_comments else []
        pages = {}
        for assignment_id in self.links if assignment.accepts_feedback_files else ():
            if part := self.parts.get((grade.student_id, assignment_id)):
                name = label if assignment.is_anonymous else ""
                for stem, page in load_feedback_pages(self.class_directory, part, name).items():
                    pages[f"{assignment_id}_{stem}" if stem in pages else stem] = page
        digest = compute_digest(pages, lms_key, version, score, lines)
        if old_grade.has_hidden_files and not _is_stored(entry, old_grade, score, digest):
            pages, digest = {}, compute_digest({}, lms_key, version, score, lines)
        files = {format_page_filename(stem, digest): page for stem, page in pages.items()}
        update = GradeUpdate(
            score=score,
            comment_lines=lines,
            files=files,
            has_late_penalty=bool(grade.late_penalty),
            previous_scores=entry.scores,
            previous_comment_lines=entry.comment_lines,
            own_files={*entry.files, *((name, len(page)) for name, page in files.items())},
            previous_revision=entry.hidden_revision,
        )
        return GradeChange(participant, label, old_grade, update, digest, entry)


def _find_team_conflicts(plan: PublicationPlan, old_grades: dict[str, LmsGrade]) -> dict[str, str]:
    """Return a reason, by key, for each change that would give a teammate a wrong score."""
    scores = {each.participant.key: each.update.score for each in plan.changes + plan.unchanged}
    scores_by_team = defaultdict(set)
    for key, old_grade in old_grades.items():
        if old_grade.sharing_team and not old_grade.is_excused:
            scores_by_team[old_grade.sharing_team].add(scores.get(key))
    return {
        change.participant.key: f"is in {team}, whose members do not all get this score, and the"
        " LMS copies one score to all (set it to grade each student individually)"
        for change in plan.changes
        if len(scores_by_team[team := change.old_grade.sharing_team]) > 1
    }


def _is_stored(entry: HistoryEntry, old_grade: LmsGrade, score: str, digest: str) -> bool:
    """Return whether an earlier run wrote the update with `digest`, and the LMS has its `score`."""
    # A hidden comment cannot be read back. A new revision shows that a killed run wrote it.
    is_written = entry.is_confirmed or old_grade.hidden_revision not in ("", entry.hidden_revision)
    return is_written and entry.digest == digest and old_grade.has_score(score)
