"""The handlers that show and save the mark of one answer, or of a group of similar answers."""

from dataclasses import dataclass, field, replace
from typing import Any

from d2lmini.common.errors import UserError
from d2lmini.common.hashing import compute_digest
from d2lmini.course.data_files import MARKERS_ONLY_DIRECTORY
from d2lmini.grading.ingestion.teammates import read_teams
from d2lmini.grading.marking import marks
from d2lmini.grading.marking.marks import EntrySnapshot
from d2lmini.grading.marking.web import forms
from d2lmini.grading.marking.web.base_handler import MarkingHandler
from d2lmini.grading.models.grades import format_points
from d2lmini.grading.models.questions import Question
from d2lmini.grading.models.rubrics import Rubric
from d2lmini.grading.reports.feedback_cells import build_marker_view
from d2lmini.grading.storage import leases, marking_queries
from d2lmini.grading.storage.graded_notebooks import StudentAnswer
from d2lmini.grading.storage.marking_records import Mark, MarkingEntry

MAX_ANSWERS_PER_PAGE = 100


@dataclass
class SavePlan:
    """The result of validating a mark for one or more answers. All are saved, or none."""

    mark: Mark  # for the answer at the top of the page
    snapshots: dict[str, EntrySnapshot]  # by entry id
    accepted: dict[str, tuple[MarkingEntry, StudentAnswer, Mark]] = field(default_factory=dict)
    replaced: list[tuple[MarkingEntry, StudentAnswer | None]] = field(default_factory=list)
    conflicting: list[MarkingEntry] = field(default_factory=list)  # marked by another meanwhile
    needs_extra_confirmation: bool = False  # the extra credit exceeds the question's points
    scheme_changed: bool = False  # the chosen items' ids may mean other items now

    @property
    def is_rejected(self) -> bool:
        needs_confirmation = self.needs_extra_confirmation or self.scheme_changed
        return bool(self.replaced or self.conflicting or needs_confirmation)


class AnswerHandler(MarkingHandler):
    def get(self, entry_id: str) -> None:
        entry = self.read_entry(entry_id)
        self.render_answer(entry, self.acquire_leases(entry))

    def post(self, entry_id: str) -> None:
        marker = self.required_marker
        with self.gradebook.begin_transaction():
            entry = self.read_entry(entry_id)
            rubric = self.read_rubric(entry)
            plan = self.plan_save(entry, rubric)
            if not plan.is_rejected:
                if plan.mark.item_fractions or (plan.mark.points == 0 and rubric.items):
                    # Feedback cites its items, so it no longer follows the lesson's scheme.
                    marking_queries.write_rubric(self.gradebook, entry.cell_id, rubric)
                for member, answer, mark in plan.accepted.values():
                    marks.save_mark(self.gradebook, member, answer, mark, marker)
        if plan.is_rejected:
            self.set_status(409)
            return self.render_answer(entry, self.acquire_leases(entry), plan)
        points = entry.auto_score if plan.mark.points is None else plan.mark.points
        score = "with no points"
        if points is not None:
            score = f"{format_points(points)} / {format_points(entry.maximum)}"
        if plan.mark.extra_credit:
            score += f", and {format_points(plan.mark.extra_credit)} extra"
        answer_count = len(plan.accepted)
        subject = self.format_student(entry) if answer_count == 1 else f"{answer_count} answers"
        next_url = self.build_url("next", entry.cell_id, after=entry.submitted_notebook_id)
        self.finish_form(f"Saved: {subject}, {score}.", next_url)

    def plan_save(self, entry: MarkingEntry, rubric: Rubric) -> SavePlan:
        """Return what the form would save, compared with the current gradebook and notebooks."""
        others = map(forms.decode_snapshot, self.get_body_arguments("with")[:MAX_ANSWERS_PER_PAGE])
        snapshots = {snapshot.entry_id: snapshot for snapshot in others}
        snapshots[entry.id] = forms.decode_snapshot(self.get_form_field("snapshot"))
        form_mark = self.parse_mark(rubric, entry.maximum)
        plan = SavePlan(form_mark, snapshots)
        is_new_extra = form_mark.extra_credit not in (None, snapshots[entry.id].mark.extra_credit)
        if is_new_extra and (form_mark.extra_credit or 0) > max(entry.maximum, 1):
            confirmed = self.get_form_field("confirmed-extra")
            plan.needs_extra_confirmation = confirmed != forms.format_input(form_mark.extra_credit)
        if form_mark.item_fractions and rubric.revision == 0:
            plan.scheme_changed = self.get_form_field("scheme") != compute_digest({}, rubric)
        is_retry = bool(self.get_form_field("retry"))
        for member in self.read_entries(entry_ids=list(snapshots), cell_id=entry.cell_id):
            answer, base = self.read_answer(member), snapshots[member.id].mark
            submitted = marks.compute_adjustment(form_mark, base, rubric, member)
            if base != snapshots[entry.id].mark:
                submitted = _fill_empty_fields(submitted, base)
            merged, has_conflict = marks.merge_marks(base, member.mark, submitted)
            mark = marks.apply_rubric(merged, rubric, member)
            if is_retry and member.marker == self.marker and member.mark != base:
                # The previous save was stored but its response was lost. A field typed back
                # to its original value would look unchanged, so nothing is merged.
                mark = marks.apply_rubric(submitted, rubric, member)
                has_conflict = mark != member.mark
            if member.id == entry.id:
                plan.mark = mark
            if answer is None or not snapshots[member.id].matches_answer(member, answer):
                plan.replaced.append((member, answer))
            elif has_conflict:
                plan.conflicting.append(member)
            elif (mark.points or 0) > member.maximum:
                raise UserError(
                    f"The maximum for {self.format_student(member)} is {member.maximum:g}."
                )
            else:
                plan.accepted[member.id] = member, answer, mark
        return plan

    def parse_mark(self, rubric: Rubric, maximum: float) -> Mark:
        """Return the mark in the form. Its points are None unless they were typed."""
        fields = (name for name in self.request.body_arguments if name.startswith("item-"))
        values = {name.removeprefix("item-"): self.get_form_field(name) for name in fields}
        fractions = {item_id: value for item_id, value in values.items() if value}
        unknown = fractions.keys() - {item.id for item in rubric.items}
        if unknown or not set(fractions.values()) <= {"1", "0.5"}:
            raise UserError("An item that you chose has left the rubric: reload the page.")
        extra = forms.parse_number(self.get_form_field("extra"), "Extra credit")
        if extra is not None and extra < 0:
            raise UserError("Extra credit cannot be below 0.")
        return Mark(
            points=forms.parse_points(self.get_form_field("points"), maximum),
            item_fractions={item: float(fraction) for item, fraction in fractions.items()},
            extra_credit=extra or None,
            comment=forms.parse_comment(self.get_form_field("comment")),
        )

    def list_marker_files(self, entry: MarkingEntry) -> list[str]:
        """Return the paths in the assignment's `markers-only/`, relative to the class root."""
        root = self.class_directory.root
        paths = (root / "source" / entry.assignment_id / MARKERS_ONLY_DIRECTORY).rglob("*")
        return sorted(path.relative_to(root).as_posix() for path in paths if path.is_file())

    def find_group(self, entry: MarkingEntry) -> dict[str, Any]:
        groups = (each for each in self.read_groups(entry) if entry.student_id in each["students"])
        return next(groups, {"students": [entry.student_id]})

    def find_teammates(self, entry: MarkingEntry) -> list[MarkingEntry]:
        """Return the entries of the student's teammates that hold the same answer."""
        teams = read_teams(self.class_directory, entry.assignment_id)
        if entry.student_id not in teams:
            return []
        student_ids = {each for each in teams if teams[each] == teams[entry.student_id]}
        entries = self.read_other_entries(entry, student_ids)
        return [member for member in entries if member.answer_version == entry.answer_version]

    def read_other_entries(self, entry: MarkingEntry, student_ids: set[str]) -> list[MarkingEntry]:
        """Return the entries of `student_ids` for the same question, except `entry` itself."""
        return marking_queries.read_entries(
            self.gradebook, cell_id=entry.cell_id, student_ids=student_ids - {entry.student_id}
        )

    @property
    def is_group_requested(self) -> bool:
        return bool(self.get_query_argument("group", ""))

    def list_members(self, entry: MarkingEntry) -> list[MarkingEntry]:
        """Return the teammates of `entry`, then its group if requested, the unmarked first."""
        members = self.find_teammates(entry)
        if self.is_group_requested:
            teammate_ids = {member.student_id for member in members}
            student_ids = set(self.find_group(entry)["students"]) - teammate_ids
            others = self.read_other_entries(entry, student_ids)
            members += sorted(others, key=lambda other: other.is_marked)
        return members[: MAX_ANSWERS_PER_PAGE - 1]

    def read_answer_comments(self, entry: MarkingEntry, question: Question) -> list[str]:
        """Read the formgrader's comments on the answer cells of a test whose mark is outdated."""
        if question.is_manual or not entry.is_outdated:
            return []
        grade = self.read_grade(entry.student_id, entry.assignment_id)
        comments = grade.select_notebook(entry.notebook).comments
        names = [name for name in question.answer_names if name != entry.cell_name]
        return [comments[name] for name in names if name in comments]

    def acquire_leases(self, entry: MarkingEntry) -> dict[str, str]:
        """Lease `entry` and its members. Return the other tabs' markers, by entry id."""
        entry_ids = [member.id for member in (entry, *self.list_members(entry))]
        if not self.tab_id:
            return leases.read_lease_holders(self.gradebook, self.tab_id)
        with self.gradebook.begin_transaction():
            return leases.acquire_leases(self.gradebook, self.tab_id, self.marker, entry_ids)

    def render_answer(
        self, entry: MarkingEntry, holders: dict[str, str], rejection: SavePlan | None = None
    ) -> None:
        question, answer = self.get_question(entry), self.read_answer(entry)
        if answer is None:
            raise UserError("This answer has no graded notebook: run `d2lmini grade` again.")
        variants: dict[str, tuple[StudentAnswer, list[dict[str, Any]]]] = {}  # by digest
        members, teammates = self.list_members(entry), self.find_teammates(entry)
        if rejection:  # a checked answer stays on the page, even if it has left the group
            checked = [member for member, _, _ in rejection.accepted.values()]
            members += [member for member in checked if member != entry and member not in members]
        for member in members:
            if member_answer := self.read_answer(member):
                if rejection:
                    is_checked = member.id in rejection.accepted
                elif member in teammates:
                    is_checked = member.mark in (entry.mark, Mark())
                else:
                    is_taken = member.is_marked or member.id in holders
                    is_checked = member.mark == Mark() and not is_taken
                snapshot = EntrySnapshot.from_entry(member, member_answer)
                checkbox = {
                    "is_teammate": member in teammates,
                    "entry": member,
                    "snapshot_json": forms.encode_snapshot(snapshot),
                    "is_checked": is_checked,
                }
                variants.setdefault(member_answer.digest, (member_answer, []))[1].append(checkbox)
        rubric = self.read_rubric(entry)
        mark, group = rejection.mark if rejection else entry.mark, self.find_group(entry)
        team_ids = {member.student_id for member in (entry, *teammates)}
        from_rubric = mark.item_fractions and not mark.adjustment
        self.render_page(
            "answer.html",
            entry=entry,
            question=question,
            answer=answer,
            cells=[build_marker_view(cell) for cell in answer.cells],
            snapshot_json=forms.encode_snapshot(EntrySnapshot.from_entry(entry, answer)),
            mark=mark,
            typed_points=None if from_rubric else mark.points,
            format_input=forms.format_input,
            scheme_digest=compute_digest({}, rubric),
            answer_comments=self.read_answer_comments(entry, question),
            rubric=rubric,
            history=marking_queries.read_mark_history(self.gradebook, entry),
            comments=marks.list_frequent_comments(self.gradebook, entry.cell_id),
            progress=marking_queries.count_entries(self.gradebook, cell_id=entry.cell_id)[0],
            group=group,
            similar_count=len(set(group["students"]) - team_ids),
            stale_json=forms.encode_snapshot(rejection.snapshots[entry.id]) if rejection else "",
            variants=sorted(variants.values(), key=lambda variant: -len(variant[1])),
            leased_ids=[member.id for member in (entry, *members)],
            holders=holders,
            rejection=rejection,
            marker_files=self.list_marker_files(entry),
        )


class NextAnswerHandler(AnswerHandler):
    """Shows the next answer that needs marking or, with `step`, the adjacent answer."""

    SUPPORTED_METHODS = ("GET",)

    def get(self, cell_id: str) -> None:
        after, step = self.get_query_argument("after", ""), self.get_query_argument("step", "")
        if step:
            entry_id = leases.find_adjacent_entry(self.gradebook, cell_id, after, step == "on")
        else:
            with self.gradebook.begin_transaction():  # so that no other server chooses the same one
                entry_id = self.find_next_entry_id(cell_id, after)
                if entry_id:
                    self.acquire_leases(self.read_entry(entry_id))
        if not entry_id:
            return self.redirect(self.build_url("question", cell_id))
        entry = self.read_entry(entry_id)
        self.render_answer(entry, self.acquire_leases(entry) if step else {})

    def find_next_entry_id(self, cell_id: str, after: str) -> str | None:
        """Return the id of the next free entry. A team is queued as its first pending member."""
        excluded: list[str] = []
        while entry_id := leases.find_next_free_entry(
            self.gradebook, self.tab_id, cell_id, after, excluded
        ):
            entry = self.read_entry(entry_id)
            pending = [each for each in self.find_teammates(entry) if each.needs_marking]
            if all(each.submitted_notebook_id > entry.submitted_notebook_id for each in pending):
                break
            excluded.append(entry_id)
        return entry_id


class LeaseHandler(MarkingHandler):
    """Renews or releases a tab's leases, and reports any error of the publisher process."""

    def post(self) -> None:
        entry_ids = self.get_form_field("entries").split()[:MAX_ANSWERS_PER_PAGE]
        with self.gradebook.begin_transaction():
            leases.acquire_leases(self.gradebook, self.tab_id, self.marker, entry_ids)
        self.finish({"error": self.publisher.read_error_message()})


def _fill_empty_fields(submitted: Mark, stored: Mark) -> Mark:
    """Return `submitted` with each empty field taken from `stored`."""
    scored = submitted if submitted.item_fractions or submitted.points is not None else stored
    return replace(
        scored,
        extra_credit=submitted.extra_credit or stored.extra_credit,
        comment=submitted.comment or stored.comment,
    )
