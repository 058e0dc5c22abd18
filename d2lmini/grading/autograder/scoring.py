"""Convert cell outcomes into points, diagnoses and issues."""

from functools import cached_property

import msgspec

from d2lmini.checks.evaluation import compute_points
from d2lmini.common.hashing import compute_digest
from d2lmini.common.serialization import StoredRecord
from d2lmini.course.cells import get_grade_id
from d2lmini.course.notebook_spec import (
    NotebookSpec,
    find_code_words,
    find_defined_names,
    get_max_points,
    has_points,
    normalize_source,
)
from d2lmini.grading.autograder.cell_alignment import AlignedCell, is_blank_answer
from d2lmini.grading.autograder.cell_dependencies import DependencyGraph, find_overwritten_answers
from d2lmini.grading.autograder.kernel_runner import CellOutcome
from d2lmini.grading.autograder.reference_tests import MISSING_RESOURCE_PATTERN
from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.models.mistakes import NOT_ATTEMPTED_MESSAGE, MistakeCode
from d2lmini.grading.sandbox.protocol import TEST_FAILED

STOPPED_CODES = {
    "given": IssueCode.PROVIDED_CELL_STOPPED,
    "answer": IssueCode.ANSWER_CELL_STOPPED,
    "own": IssueCode.EXTRA_CELL_STOPPED,
}
MIN_ESSAY_WORDS = 20  # an extra Markdown cell of this length may be a misplaced written answer


class NotebookResult(StoredRecord):
    """A notebook's points. The dictionaries are keyed by nbgrader's `grade_id`."""

    # None: awaits manual grading
    scores: dict[str, float | None] = msgspec.field(name="scores", default_factory=dict)
    diagnoses: dict[str, str] = msgspec.field(name="diagnoses", default_factory=dict)
    mistakes: dict[str, str] = msgspec.field(name="mistakes", default_factory=dict)
    answer_digests: dict[str, str] = msgspec.field(name="written", default_factory=dict)
    titles: dict[str, str] = msgspec.field(name="titles", default_factory=dict)
    blank_ids: list[str] = msgspec.field(name="blank", default_factory=list)
    # tests that hit a resource limit or crashed
    stopped_ids: list[str] = msgspec.field(name="stopped", default_factory=list)
    info_issues: list[Issue] = msgspec.field(name="notes", default_factory=list)
    review_issues: list[Issue] = msgspec.field(name="doubts", default_factory=list)
    # only those that may have cost points
    missing_modules: list[str] = msgspec.field(name="missing_modules", default_factory=list)
    # why this machine cannot run the lesson
    environment_error: str = msgspec.field(name="unavailable", default="")
    # which the assignment's next notebook could read
    may_write_files: bool = msgspec.field(name="may_write_files", default=False)
    identifier: str = msgspec.field(name="identifier", default="")  # that selected the variant


def score_notebook(
    spec: NotebookSpec, cells: list[AlignedCell], outcomes: dict[int, CellOutcome]
) -> NotebookResult:
    """Return the result for `cells`, given the `outcomes` of the code cells by index."""
    return _NotebookScorer(spec, cells, outcomes).compute_result()


class _NotebookScorer:
    """Accumulates `result`. Methods identify a cell by its index in `cells`."""

    def __init__(
        self, spec: NotebookSpec, cells: list[AlignedCell], outcomes: dict[int, CellOutcome]
    ) -> None:
        self.spec, self.cells = spec, cells
        self.outcomes = [outcomes.get(index, CellOutcome()) for index in range(len(cells))]
        self.result = NotebookResult(titles=spec.titles)

    @cached_property
    def graph(self) -> DependencyGraph:
        return DependencyGraph(self.cells)

    def compute_result(self) -> NotebookResult:
        result = self.result
        for index, cell in enumerate(self.cells):
            if cell.role != "test":
                self._record_cell_failure(cell, self.outcomes[index])
            if cell.source_index is None:
                continue
            original = self.spec.source_cells[cell.source_index]
            grade_id = get_grade_id(original)
            if cell.role == "test":
                self._score_test(grade_id, get_max_points(original), self.outcomes[index])
                self._diagnose_test(grade_id, index)
            elif has_points(original):
                self._score_written_answer(grade_id, index)
            elif cell.role == "answer" and is_blank_answer(self.spec, cell):
                result.blank_ids.append(grade_id)
        self._record_withheld_files()
        self._record_zero_total()
        result.missing_modules = sorted(set(result.missing_modules) - {""})
        for module in result.missing_modules:
            self._add_review_issue(IssueCode.MISSING_MODULE, module=module)
        result.info_issues = list(dict.fromkeys(result.info_issues))
        result.review_issues = list(dict.fromkeys(result.review_issues))
        return result

    def _add_review_issue(self, code: IssueCode, **parameters: str) -> None:
        self.result.review_issues.append(Issue(code, parameters))

    def _add_info_issue(self, code: IssueCode, **parameters: str) -> None:
        self.result.info_issues.append(Issue(code, parameters))

    def _set_diagnosis(self, grade_id: str, diagnosis: str, mistake: str | None = None) -> None:
        self.result.diagnoses[grade_id] = diagnosis
        self.result.mistakes[grade_id] = diagnosis if mistake is None else mistake

    def _record_cell_failure(self, cell: AlignedCell, outcome: CellOutcome) -> None:
        if outcome.stop_reason:
            add_issue = self._add_info_issue if cell.role == "own" else self._add_review_issue
            add_issue(STOPPED_CODES[cell.role], reason=outcome.stop_reason)
        if outcome.failure and cell.role == "given":
            self.result.missing_modules.append(outcome.failure.missing_module)
            if outcome.failure.name == "MissingFrameworkError":
                self.result.environment_error = outcome.failure.diagnosis

    def _record_withheld_files(self) -> None:
        """Flag each withheld file that an error names: it may have been meant for students."""
        errors = [each.failure.detail.rpartition("\n")[2] for each in self.outcomes if each.failure]
        for path in self.spec.withheld_paths:
            if self.result.mistakes and any(path in error for error in errors):
                self._add_review_issue(IssueCode.WITHHELD_FILE_NEEDED, file=path)

    def _record_zero_total(self) -> None:
        scores, mistakes = self.result.scores, self.result.mistakes
        if not scores or any(points != 0 for points in scores.values()):
            return
        is_unattempted = all(each == MistakeCode.NOT_ATTEMPTED for each in mistakes.values())
        answers = [cell for cell in self.cells if cell.role == "answer"]
        if scores.keys() <= mistakes.keys():  # otherwise a test that is worth 0 points passed
            code = IssueCode.NOTHING_ATTEMPTED if is_unattempted else IssueCode.NO_TEST_PASSED
            self._add_info_issue(code)
        elif mistakes and is_unattempted and all(is_blank_answer(self.spec, a) for a in answers):
            self._add_info_issue(IssueCode.NOTHING_ATTEMPTED)

    def _score_written_answer(self, grade_id: str, index: int) -> None:
        """Leave the cell for manual grading. It scores 0 only if no cell could be its answer."""
        title, parts = self.spec.titles[grade_id], [self.cells[index]]
        if parts[0].role != "answer":  # a task is graded on the whole notebook
            parts += [cell for cell in self.cells if cell.role in ("answer", "own")]
        elif is_blank_answer(self.spec, parts[0]):
            parts = []
            for other_index, cell in enumerate(self.cells):
                if cell.role == "own" and not cell.is_extracted:
                    word_count = len(cell.source.split()) if cell.cell_type == "markdown" else 0
                    if abs(other_index - index) == 1 or word_count >= MIN_ESSAY_WORDS:
                        parts.append(cell)
            if parts:
                self._add_info_issue(IssueCode.ANSWER_OUTSIDE_CELL, title=title)
        self.result.scores[grade_id] = None if parts else 0.0
        content = [(normalize_source(part.source), part.images) for part in parts]
        self.result.answer_digests[grade_id] = compute_digest({}, content)
        if not parts:
            self.result.blank_ids.append(grade_id)
            self._set_diagnosis(grade_id, NOT_ATTEMPTED_MESSAGE, MistakeCode.NOT_ATTEMPTED)

    def _score_test(self, grade_id: str, maximum: float, outcome: CellOutcome) -> None:
        value, points = outcome.value, 0.0
        if outcome.failure:
            diagnosis, points = outcome.failure.diagnosis, compute_points(maximum, outcome.credit)
            if points:
                diagnosis += f"\nThe parts that pass earn {points:g} of the {maximum:g} points."
            self._set_diagnosis(grade_id, diagnosis, outcome.failure.mistake)
            self.result.missing_modules.append(outcome.failure.missing_module)
        elif outcome.has_reported_failure:
            self._set_diagnosis(grade_id, TEST_FAILED)
            self._add_review_issue(IssueCode.TEST_WROTE_TO_STDERR, cell_id=grade_id)
        elif value is None or value is True:
            points = maximum
        elif value is not False and 0 <= value <= maximum:
            points = value
            if value < maximum:
                self._set_diagnosis(grade_id, "The test gave partial credit.")
        else:
            self._set_diagnosis(grade_id, "The test did not end in a valid score.")
            parameters = {"cell_id": grade_id, "value": str(value), "maximum": f"{maximum:g}"}
            self._add_review_issue(IssueCode.INVALID_TEST_SCORE, **parameters)
        self.result.scores[grade_id] = points

    def _diagnose_test(self, grade_id: str, index: int) -> None:
        """Record each possible cause of the test's failure, other than an incorrect answer."""
        title, outcome = self.spec.titles[grade_id], self.outcomes[index]
        if outcome.review_code:
            self._add_review_issue(outcome.review_code, test=title)
        if not outcome.failure:
            return
        if outcome.stop_reason:
            self.result.stopped_ids.append(grade_id)
            self._add_review_issue(IssueCode.TEST_STOPPED, test=title, reason=outcome.stop_reason)
        self._record_root_cause(grade_id, index, is_undefined=outcome.failure.name == "NameError")
        self._record_rebindings(title, index)
        for stub_index, name in find_overwritten_answers(self.spec, self.cells[:index]).items():
            if stub_index in self._find_dependencies(index):
                self._add_review_issue(IssueCode.STUB_OVERWRITES_ANSWER, test=title, name=name)
        if self.result.mistakes[grade_id] != MistakeCode.NOT_ATTEMPTED:
            self._record_reverted_edits(title, index)
            self._record_dependency_failures(title, index)

    def _list_exercise_cells(self, test_index: int) -> dict[int, AlignedCell]:
        """Return, by index, the student's code between a test and the previous exercise's tests."""
        indices: list[int] = []
        for index in reversed(range(test_index)):
            if self.cells[index].role == "test" and indices:
                break
            if self.cells[index].is_student_code:
                indices.append(index)
        return {index: self.cells[index] for index in reversed(indices)}

    def _find_dependencies(self, test_index: int) -> set[int]:
        cells = self._list_exercise_cells(test_index)
        answer_indices = [index for index, cell in cells.items() if cell.role == "answer"]
        return self.graph.find_dependencies(test_index, answer_indices)

    def _record_root_cause(self, grade_id: str, test_index: int, is_undefined: bool) -> None:
        """Replace the test's diagnosis if it failed only because the answer cell did."""
        title, cells = self.spec.titles[grade_id], self._list_exercise_cells(test_index)
        causes = []
        for index, cell in cells.items():
            failure = self.outcomes[index].failure
            if failure and cell.role == "answer":
                self.result.missing_modules.append(failure.missing_module)
            if failure and (cell.role == "answer" or failure.name == "SyntaxError"):
                causes.append(failure)
        if causes and (is_undefined or self.result.mistakes[grade_id] == MistakeCode.NOT_ATTEMPTED):
            cause = causes[0]
            self._set_diagnosis(grade_id, cause.diagnosis, cause.mistake)
            if cause.mistake != MistakeCode.NOT_ATTEMPTED:
                self._add_info_issue(IssueCode.ERROR_IN_ANSWER, title=title, exception=cause.name)
        elif is_undefined and cells and not any(cell.source.strip() for cell in cells.values()):
            diagnosis = "The answer's cell is empty or missing."
            self._set_diagnosis(grade_id, diagnosis, MistakeCode.NOT_ATTEMPTED)
            self._add_info_issue(IssueCode.ANSWER_NOT_FOUND, title=title)

    def _record_rebindings(self, title: str, test_index: int) -> None:
        """Report each extra cell that binds one of the answer's names."""
        answer = next((c for c in reversed(self.cells[:test_index]) if c.role == "answer"), None)
        if answer is None or answer.source_index is None:
            return
        answer_names = find_defined_names(self.spec.student_cells[answer.source_index].source)
        for index, cell in enumerate(self.cells):
            if cell.role == "own" and cell.cell_type == "code":
                for name in sorted(answer_names & find_defined_names(cell.source)):
                    if index > test_index:
                        self._add_review_issue(IssueCode.REBOUND_AFTER_TEST, test=title, name=name)
                    elif not is_blank_answer(self.spec, answer):
                        self._add_info_issue(IssueCode.REBOUND_IN_EXTRA_CELL, test=title, name=name)

    def _record_reverted_edits(self, title: str, test_index: int) -> None:
        """Flag the test if the grader reverted a change that the answer may rely on."""
        sources = (cell.source for cell in self._list_exercise_cells(test_index).values())
        used_names = find_code_words("\n".join(sources))
        reverted = set(self.outcomes[test_index].reverted_names)
        for index, cell in enumerate(self.cells[: test_index + 1]):
            reverted |= cell.reverted_names & used_names
            if cell.is_student_code:
                reverted.update(self.outcomes[index].reverted_names)
        if names := ", ".join(sorted(reverted)[:5]):
            self._add_review_issue(IssueCode.EDIT_REVERTED, test=title, names=names)

    def _record_dependency_failures(self, title: str, test_index: int) -> None:
        """Flag the test if a dependency may work on the student's machine, or in another order."""
        dependencies = self._find_dependencies(test_index)
        for index, cell in enumerate(self.cells[: test_index + 1]):
            failure, is_dependency = self.outcomes[index].failure, index in dependencies
            if is_dependency and cell.is_skipped and cell.is_student_code:
                self._add_review_issue(IssueCode.DEPENDENCY_SKIPPED, test=title)
            if is_dependency and failure:
                self.result.missing_modules.append(failure.missing_module)
            is_relevant = is_dependency or cell.role != "own"
            if is_relevant and failure and MISSING_RESOURCE_PATTERN.fullmatch(failure.name):
                self._add_review_issue(IssueCode.DEPENDENCY_UNREACHABLE, title=title)
        for name in self.graph.find_late_bindings(test_index, dependencies)[:1]:
            self._add_review_issue(IssueCode.BOUND_AFTER_TEST, test=title, name=name)
