"""The entry point of `run_autograder`: grade /autograder/submission, and write results.json.

Students see results.json. Only the instructor sees stdout.
"""

import json
import os
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from d2lmini.common.errors import UserError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.serialization import decode
from d2lmini.course.notebook_spec import NotebookSpec, get_max_points, is_manually_graded
from d2lmini.grading.autograder.kernel_runner import TimeBudget, Timeouts
from d2lmini.grading.autograder.pipeline import GradingJob, create_source_job, grade_assignment
from d2lmini.grading.autograder.reference_results import get_references
from d2lmini.grading.autograder.scoring import NotebookResult
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.gradescope.bundle import LESSONS_DIRECTORY, OPTIONS_FILENAME, BundleOptions
from d2lmini.grading.gradescope.submission import read_upload
from d2lmini.grading.models.issues import IssueCode
from d2lmini.grading.sandbox import environment

UNFINISHED_MESSAGE = (
    "The autograder did not finish, so this 0 is not your grade. "
    "Submit again, and tell your instructor if it happens again."
)
REVIEW_MESSAGE = (
    "Something unusual happened in this notebook, so your instructor should look at it."
)
# A student can correct these, and they reveal nothing hidden.
VARIANT_ISSUE_CODES = IssueCode.IDENTIFIER_MISSING, IssueCode.TASKS_OF_OTHER_VARIANT
# The wall-clock limit is this multiple of the CPU budget, plus a margin for imports. With the
# default budget that is 9 minutes, and Gradescope's default timeout is 10.
DEADLINE_FACTOR, DEADLINE_MARGIN_SECONDS = 2, 60

type TestEntry = dict[str, Any]  # an item of "tests" in results.json


class GradescopeAutograder:
    def __init__(self, source: Path) -> None:
        environment.allow_unprivileged_user()
        environment.require_private_paths([source])
        os.chdir(source)  # the grader looks for released checks in the working directory
        self.options = decode(json.loads((source / OPTIONS_FILENAME).read_bytes()), BundleOptions)
        self.course = read_course(source / LESSONS_DIRECTORY)
        self.assignment = self.course.assignments[self.options.assignment_id]
        self.specs = list(self.assignment.load_specs(source / "cache").values())
        print(environment.detect_sandbox_features())

    def grade_upload(self, directory: Path) -> dict[str, Any]:
        upload = read_upload(directory, self.course.matcher)
        messages, tests = upload.messages[:20], []
        jobs = [
            GradingJob(spec, upload.notebooks[path], upload.get_supporting_files(path))
            for spec in self.specs
            if (path := upload.selected_paths.get(spec.name))
        ]
        results = self._grade_jobs(jobs)
        for spec in self.specs:
            if result := results.get(spec.name):
                entries = _build_test_entries(spec, result)
                issues = result.review_issues
                messages += [str(each) for each in issues if each.code in VARIANT_ISSUE_CODES]
            else:
                filename = f"{spec.notebook_id}.ipynb"
                messages.append(f"No readable {filename} came. Please submit that file.")
                reason = "No notebook came."
                entries = [_build_test_entry(spec, key, 0, reason) for key in spec.graded_cells]
            if len(self.specs) > 1:
                for entry in entries:
                    entry["name"] = f"{spec.notebook_id}: {entry['name']}"
            tests += entries
        output = "\n".join(messages)
        # Errors in the upload are shown immediately, even while the results are hidden.
        if messages and self.options.visibility != "visible":
            notice = {"name": "Your upload", "score": 0, "max_score": 0, "visibility": "visible"}
            tests.insert(0, notice | {"output": output})
        return {"output": output, "tests": tests}

    def grade_reference_solutions(self) -> None:
        """Grade the source notebooks, and cache their compiled checks for the submissions."""
        files = self.assignment.files
        jobs = [create_source_job(spec, files, Timeouts(), True) for spec in self.specs]
        results = self._grade_jobs(jobs, print_issues=False)
        for spec in self.specs:
            result = results[spec.name]
            if result.missing_modules:
                missing = ", ".join(result.missing_modules)
                raise UserError(f"{spec.name} imports {missing}: name its package in --package.")
            for row in spec.variant_rows or [spec]:
                for reference in get_references(row, Timeouts(), sandboxed=True).values():
                    write_atomically(Path(reference.check.filename), reference.public_json)
            earned = sum(score or 0 for score in result.scores.values())
            tests = (cell for cell in spec.graded_cells.values() if not is_manually_graded(cell))
            max_points = sum(map(get_max_points, tests))
            print(f"The answers in {spec.name} earn {earned:g} of {max_points:g} points.")

    def _grade_jobs(
        self, jobs: list[GradingJob], print_issues: bool = True
    ) -> dict[str, NotebookResult]:
        """Return the results by lesson name. A notebook's runs share its part of the budget."""
        seconds, limited_jobs = self.options.submission_timeout / len(self.specs), {}
        for job in jobs:
            timeout = self.options.cell_timeout or job.spec.cell_timeout or Timeouts.cell_seconds
            limited_jobs[job.spec.notebook_id] = replace(
                job, timeouts=Timeouts(timeout, seconds), total_budget=TimeBudget(seconds)
            )
        results = {}
        for notebook, (result, _) in grade_assignment(limited_jobs).items():
            name = limited_jobs[notebook].spec.name
            if result.environment_error:
                raise UserError(result.environment_error)
            for issue in [*result.review_issues, *result.info_issues] if print_issues else ():
                print(f"{name}: {issue}")
            results[name] = result
        return results


def _build_test_entries(spec: NotebookSpec, result: NotebookResult) -> list[TestEntry]:
    """Return an entry per graded cell. Issues are omitted, since they may reveal hidden tests."""
    tests = [
        _build_test_entry(spec, key, result.scores[key], result.diagnoses.get(key, ""))
        for key in spec.graded_cells
    ]
    if result.review_issues:
        review = {"name": "Needs review", "score": 0, "max_score": 0, "status": "failed"}
        tests.append(review | {"output": REVIEW_MESSAGE})
    return tests


def _build_test_entry(
    spec: NotebookSpec, grade_id: str, score: float | None, diagnosis: str
) -> TestEntry:
    cell, max_points = spec.graded_cells[grade_id], get_max_points(spec.graded_cells[grade_id])
    passed = not diagnosis and (score is None or score >= max_points)
    if is_manually_graded(cell):  # its points belong to a manual question in Gradescope
        manual_message = f"A person marks this answer, out of {max_points:g}."
        score, max_points, diagnosis = 0, 0, f"{diagnosis} {manual_message}".strip()
    return {
        "name": spec.titles[grade_id],
        "score": score,
        "max_score": max_points,
        "status": "passed" if passed else "failed",
        "output": diagnosis,
    }


def main(root: Path, is_build_step: bool) -> None:
    if is_build_step:
        GradescopeAutograder(root / "source").grade_reference_solutions()
        return
    start, path = time.monotonic(), root / "results/results.json"
    # The student reads this if the run crashes or reaches its deadline.
    write_atomically(path, json.dumps({"score": 0, "output": UNFINISHED_MESSAGE}).encode())
    autograder = GradescopeAutograder(root / "source")
    # Gradescope shows no results.json after its own timeout, so the process exits before that.
    timeout = autograder.options.submission_timeout
    deadline_seconds = DEADLINE_FACTOR * timeout + DEADLINE_MARGIN_SECONDS
    watchdog = threading.Timer(deadline_seconds - (time.monotonic() - start), os._exit, [0])
    watchdog.daemon = True
    watchdog.start()
    results = autograder.grade_upload(root / "submission") | {
        "execution_time": round(time.monotonic() - start),
        "visibility": autograder.options.visibility,
        "stdout_visibility": "hidden",
        # A diagnosis may quote the student's code, which must not be taken for HTML.
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
    }
    write_atomically(path, json.dumps(results, indent=1).encode())


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).resolve(), "--rehearse" in sys.argv[2:])
    except UserError as error:
        sys.exit(f"d2lmini: {error}")
