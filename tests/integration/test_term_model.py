"""A model-based test of a term: downloads in any order, extra files, resubmissions, marks, fixed
tests and killed runs. The TERMS environment variable sets the number of examples."""

import copy
import os
import shutil
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from d2lmini.grading.pipeline import jobs
from d2lmini.grading.reports.deadlines import apply_late_penalties
from d2lmini.grading.reports.grade_summary import read_grades
from d2lmini.grading.storage.gradebook import Gradebook
from tests.support.classes import get_cell
from tests.support.kills import kill_at_step
from tests.support.terms import (
    Term,
    build_week_source,
    build_week_submission,
    format_blackboard_name,
    format_canvas_name,
)

pytestmark = pytest.mark.slow

STUDENTS, WEEKS = st.sampled_from(["101", "102", "103"]), st.sampled_from([1, 2])
RUN_JOBS, RESULT_CACHE = jobs.run_jobs, {}


def run_jobs_cached(jobs_by_id):
    """Call the real grader, but only once for the same notebooks and tests."""
    key = repr([(job.spec.source_cells, job.notebook, job.files) for job in jobs_by_id.values()])
    if key not in RESULT_CACHE:
        RESULT_CACHE[key] = RUN_JOBS(jobs_by_id)
    return copy.deepcopy(RESULT_CACHE[key])


@dataclass(frozen=True)
class Upload:
    order: int  # also the day of March on which it came
    correct_count: int | None  # None if only `extra_file` was submitted
    essay: str
    extra_file: str  # submitted with the notebook, or instead of it


UPLOADS = st.tuples(
    st.sampled_from([1, 2, 2, None]),
    st.sampled_from(["", "Why?", "How?"]),
    st.sampled_from(["", "other week", "next week", "data"]),
)


class TermMachine(RuleBasedStateMachine):
    """Blackboard gives times, and each day after 3 March costs a tenth. Canvas gives none."""

    @initialize(has_timestamps=st.booleans(), first=st.lists(UPLOADS, min_size=2, max_size=2))
    def start_term(self, has_timestamps, first):
        jobs.run_jobs = run_jobs_cached
        self.term, self.has_timestamps = Term(Path(tempfile.mkdtemp()), essay=True), has_timestamps
        self.latest_uploads = {1: {}, 2: {}}  # each student's latest
        self.downloads, self.order = [], 0
        self.known, self.marks, self.extensions = {}, {}, {}
        self.points, self.weeks_with_due_date = {1: (4, 6), 2: (4, 6)}, set()
        for student, fields in zip(["101", "102"], first, strict=True):
            self.submit(student, 1, fields)
        self.grade(0, None)

    def teardown(self):
        jobs.run_jobs = RUN_JOBS
        if hasattr(self, "term"):
            shutil.rmtree(self.term.directory)

    def submit(self, student, number, fields):
        self.order += 1
        self.latest_uploads[number][student] = Upload(self.order, *fields)
        self.downloads.append((number, dict(self.latest_uploads[number])))

    @rule(student=STUDENTS, number=WEEKS, fields=UPLOADS, age=st.integers(0, 1))
    def submit_and_grade(self, student, number, fields, age):
        self.submit(student, number, fields)
        self.grade(age, None)

    @rule(student=STUDENTS, number=WEEKS, fields=UPLOADS, step=st.integers(0, 24))
    def submit_and_kill_grader(self, student, number, fields, step):
        self.submit(student, number, fields)
        self.grade(0, step)

    @rule(age=st.integers(0, 30))
    def grade_an_old_download(self, age):
        self.grade(age, None)

    def grade(self, age, kill):
        number, latest = self.downloads[max(0, len(self.downloads) - 1 - age)]
        files = {}
        for student, upload in latest.items():
            files |= self.build_entries(student, number, upload)
        arguments = [self.term.write_download(files), "--lesson", number]
        before = self.compute_expected_scores()
        for student, upload in latest.items():
            self.record_upload((student, f"week{number}"), upload)
        self.run_and_verify(arguments, before, kill)
        if self.has_timestamps and number not in self.weeks_with_due_date:
            self.weeks_with_due_date.add(number)
            self.run_and_verify(
                ["--lesson", number, "--due", "2027-03-03 UTC", "--late-penalty", "10"]
            )

    def build_entries(self, student, number, upload):
        extra_files = {
            "other week": ("old.ipynb", build_week_submission(3 - number, 1, essay="Old.")),
            "next week": ("next.ipynb", build_week_submission(3, 0, essay="")),
            "data": ("data.csv", b"1,2"),
        }
        entries = (
            []
            if upload.correct_count is None
            else [("a.ipynb", build_week_submission(number, upload.correct_count, upload.essay))]
        )
        entries += (
            [extra_files[upload.extra_file or "data"]] if upload.extra_file or not entries else []
        )
        files = {}
        for index, (name, content) in enumerate(entries):
            if self.has_timestamps:
                day = datetime(2027, 3, 1) + timedelta(upload.order - 1)
                entry = format_blackboard_name(
                    f"Task {number}", student, f"{day:%m-%d}-12-00", name
                )
            else:
                entry = format_canvas_name(student, 1000 + 2 * upload.order + index, name)
            files[entry] = content
        return files

    def record_upload(self, key, upload):
        earlier = self.get_counted_upload(key)
        self.known.setdefault(key, set()).add(upload)
        if earlier and self.get_counted_upload(key).essay != earlier.essay and key in self.marks:
            self.marks[key] = None  # the mark is outdated

    def get_counted_upload(self, key):
        gradable = [
            upload for upload in self.known.get(key, ()) if upload.correct_count is not None
        ]
        return max(gradable, key=lambda upload: upload.order, default=None)

    @precondition(lambda self: any(map(self.get_counted_upload, self.known)))
    @rule(index=st.integers(0, 5), score=st.integers(0, 10))
    def mark(self, index, score):
        keys = sorted(filter(self.get_counted_upload, self.known))
        key = keys[index % len(keys)]
        self.term.set_manual_score(*key, "essay", score)
        self.marks[key] = score
        self.assert_matches_model()

    @rule(number=WEEKS, max_points=st.integers(0, 9), kill=st.none() | st.integers(0, 12))
    def fix_a_test(self, number, max_points, kill):
        before = self.compute_expected_scores()
        self.points[number] = (4, max_points)
        source = build_week_source(number, essay=True, points=self.points[number])
        get_cell(source, "essay").source += f" Version {max_points}."
        self.term.set_lesson(source, f"week{number}")
        self.run_and_verify([], before, kill)

    @precondition(lambda self: self.weeks_with_due_date)
    @rule(student=STUDENTS, days=st.integers(0, 3))
    def extend(self, student, days):
        number = max(self.weeks_with_due_date)
        self.extensions[student, f"week{number}"] = days
        self.run_and_verify(["--lesson", number, "--extend", f"{student}={days}"])

    def run_and_verify(self, arguments, before=None, kill=None):
        if kill is not None:
            with kill_at_step(kill):
                self.term.run_grade_command(*arguments)
            after = self.compute_expected_scores()
            for key, score in self.read_final_scores().items():
                assert score in (before.get(key), after.get(key)), key
        assert self.term.run_grade_command(*arguments) == 0
        self.assert_matches_model()
        published = {
            k: score for k, (score, state) in self.term.read_scores().items() if state == "graded"
        }
        assert (
            published == self.read_final_scores()
            and self.term.read_scores().keys() == self.known.keys()
        )

    def assert_matches_model(self):
        expected = self.compute_expected_scores()
        assert self.read_final_scores() == {
            key: score for key, score in expected.items() if score is not None
        }

    def read_final_scores(self):
        """Return the scores that `export` would write now."""
        with Gradebook(self.term.root / "gradebook.db") as gradebook:
            apply_late_penalties(gradebook)
            return {
                (row.student_id, row.assignment_id): row.score
                for row in read_grades(gradebook)
                if row.is_final
            }

    def compute_expected_scores(self):
        """Return each final score, or None if it needs marking or review."""
        return {key: self.compute_expected_score(key) for key in self.known}

    def compute_expected_score(self, key):
        upload, number = self.get_counted_upload(key), int(key[1][-1])
        if upload != max(self.known[key], key=lambda each: each.order):
            return None
        essay = self.marks.get(key, None if upload.essay else 0)
        if essay is None:
            return None
        earned, maximum = (
            sum(self.points[number][: upload.correct_count]) + essay,
            sum(self.points[number]) + 10,
        )
        days = max(0, upload.order - 3 - self.extensions.get(key, 0)) * (
            number in self.weeks_with_due_date
        )
        return round(max(0, earned - days * maximum / 10), 4)


TestTerm = TermMachine.TestCase
TestTerm.settings = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TERMS", 3)),
    stateful_step_count=12,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
