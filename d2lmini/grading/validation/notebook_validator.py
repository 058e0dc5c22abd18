"""Find the faults in one source notebook's tests, by grading its solution, a blank and mutants."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nbformat import NotebookNode

from d2lmini.checks.solutions import NO_MUTATE_PRAGMA
from d2lmini.common.errors import SourceNotebookError
from d2lmini.course.cells import get_grade_id
from d2lmini.course.notebook_parser import create_notebook
from d2lmini.course.notebook_spec import get_cell_role, get_max_points, has_points
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.grading.autograder import pipeline
from d2lmini.grading.autograder.kernel_runner import Timeouts
from d2lmini.grading.autograder.pipeline import GradingJob
from d2lmini.grading.autograder.reference_results import ReferenceSolutionError, get_references
from d2lmini.grading.autograder.scoring import NotebookResult
from d2lmini.grading.models.mistakes import MistakeCode
from d2lmini.grading.validation.mutants import Mutant, iter_mutants
from d2lmini.grading.validation.trials import Trial, match_answers_to_checks, run_trials

# A mutant may hang. Its cells get this many seconds, plus a multiple of the solution's time.
MUTANT_BASE_SECONDS, MUTANT_TIME_FACTOR = 5, 3


@dataclass(frozen=True)
class Finding:
    cell_index: int
    message: str
    is_fault: bool = True  # False for a warning


class NotebookValidator:
    """Tests `source`, which has no variants. It runs the author's code unsandboxed, on any OS."""

    def __init__(self, source: SourceNotebook) -> None:
        self.source, self.job = source, create_solution_job(source)
        self.spec = self.job.spec
        self.cells = {
            i: cell for i, cell in enumerate(self.spec.source_cells) if cell.cell_type == "code"
        }
        self.tests = {i: cell for i, cell in self.cells.items() if get_cell_role(cell) == "test"}
        self.mutant_count = 0

    @cached_property
    def solution_result(self) -> NotebookResult:
        """Raises SourceNotebookError if the notebook's checks cannot be evaluated."""
        try:
            get_references(self.spec, self.job.timeouts, sandboxed=False)
        except ReferenceSolutionError as error:
            raise SourceNotebookError(f"{error}\n{error.detail}".strip()) from None
        start_time = time.monotonic()
        result = self._grade_job(self.job)
        seconds = MUTANT_BASE_SECONDS + MUTANT_TIME_FACTOR * (time.monotonic() - start_time)
        self.job = replace(self.job, timeouts=replace(self.job.timeouts, cell_seconds=seconds))
        return result

    def list_findings(self) -> list[Finding]:
        """Return the findings in cell order. Mutants are tried only if the solution passes."""
        findings = [*self.iter_solution_faults(include_unanswered=True)]
        if not findings:
            findings += self._iter_mutant_findings()
        findings += [*self._iter_blank_faults(), *self._iter_missing_hidden_cases()]
        return sorted(findings, key=lambda finding: finding.cell_index)

    def iter_solution_faults(self, include_unanswered: bool) -> Iterator[Finding]:
        """Yield each test that the solution fails. It may be unanswered in the source too."""
        result = self.solution_result
        for index, cell in self.tests.items():
            test_id = get_grade_id(cell)
            is_unanswered = result.mistakes.get(test_id) == MistakeCode.NOT_ATTEMPTED
            if test_id in result.diagnoses and (include_unanswered or not is_unanswered):
                points = f"{result.scores[test_id]:g} of {get_max_points(cell):g} points"
                message = f"the solution fails this test, and earns {points}. A student would read:"
                yield Finding(index, f"{message}\n{result.diagnoses[test_id]}")

    def format_finding(self, finding: Finding) -> str:
        """Return `finding` with its notebook, its exercise and its variant."""
        index = finding.cell_index
        test_index = next((each for each in self.tests if each >= index), index)
        cell_id = get_grade_id(self.cells[test_index])
        location = f"cell {index + 1}"
        if variant := self.source.variant_labels.get(test_index):
            location += f"; variant {variant}"
        title = self.spec.titles.get(cell_id, cell_id)
        return f"{self.source.path}, {title} ({location}): {finding.message}"

    def _iter_blank_faults(self) -> Iterator[Finding]:
        released = self.source.build_student_files() if self.spec.student_files else {}
        files = {name: released[name] for name in self.spec.student_files if name in released}
        blank = create_notebook(self.spec.student_cells)
        result = self._grade_job(replace(self.job, notebook=blank, files=files))
        for index, cell in self.tests.items():
            if points := result.scores[get_grade_id(cell)]:
                message = f"an unanswered notebook earns {points:g} of this test's points."
                advice = "Test the answer's result, and keep all of it inside `### BEGIN SOLUTION`."
                yield Finding(index, f"{message} {advice}")

    def _iter_missing_hidden_cases(self) -> Iterator[Finding]:
        references = get_references(self.spec, self.job.timeouts, sandboxed=False)
        for index, reference in references.items():
            has_inputs = reference.check.arguments and not reference.check.options
            if has_inputs and get_max_points(self.cells[index]) and not reference.hidden_cases:
                message = "an answer that only repeats the visible results would pass."
                yield Finding(index, f"{message} Add `check.hidden_cases(...)`.", is_fault=False)

    def _iter_mutant_findings(self) -> Iterator[Finding]:
        mutants = [
            (index, mutant)
            for index, cell in self.cells.items()
            if get_cell_role(cell) == "answer" and not has_points(cell) and self._is_tested(index)
            for mutant in iter_mutants(cell.source)
        ]
        self.mutant_count = len(mutants)
        checked_indices = match_answers_to_checks(self.spec)
        checked = [(index, mutant) for index, mutant in mutants if index in checked_indices]
        trials = [Trial(index, mutant.source) for index, mutant in checked]
        results = dict(zip(checked, run_trials(self.job, trials) if trials else [], strict=True))
        for index, mutant in mutants:
            result = results.get((index, mutant))
            if result and result.passes_visible and not result.passes_hidden:
                advice = "Add a visible case, so that a student is told before she hands in."
                message = f"only a hidden case fails {_describe_mutant(mutant)}. {advice}"
                yield Finding(index, message, is_fault=False)
            # Grading the whole notebook also runs the plain tests, and those of later exercises.
            elif (not result or result.passes_hidden) and self._passes_with({index: mutant.source}):
                advice = "Add a case that it fails or, if it is right too, add"
                advice += f" `{NO_MUTATE_PRAGMA}` there."
                message = f"every test passes {_describe_mutant(mutant)}. {advice}"
                # Floats are rarely equal, and a piecewise function often agrees at its boundary.
                yield Finding(index, message, is_fault=not mutant.is_boundary)

    def _is_tested(self, answer_index: int) -> bool:
        """Return whether a test follows the answer. Another variant's notebook may have it."""
        cells = (self.source.parent or self.source).notebook.cells
        later = range(answer_index, len(cells))
        return next((i for i in later if get_cell_role(cells[i]) == "test"), None) in self.tests

    def _passes_with(self, sources: Mapping[int, str]) -> bool:
        """Return whether every test passes with `sources`, by cell index, in place."""
        cells = [
            NotebookNode(cell, source=sources.get(index, cell.source))
            for index, cell in enumerate(self.spec.source_cells)
        ]
        result = self._grade_job(replace(self.job, notebook=create_notebook(cells)))
        return not any(get_grade_id(cell) in result.diagnoses for cell in self.tests.values())

    @cached_property
    def _earlier_jobs(self) -> dict[str, GradingJob]:
        """The assignment's earlier notebooks, which may write files that this one reads."""
        siblings = (each for each in self.source.siblings if each.outline.graded_cells)
        earlier = (each for each in siblings if each.path.name < self.source.path.name)
        return {each.path.stem: create_solution_job(each.variant_sources[0]) for each in earlier}

    def _grade_job(self, job: GradingJob) -> NotebookResult:
        name = self.source.path.stem
        result, _ = pipeline.grade_assignment(self._earlier_jobs | {name: job})[name]
        if result.environment_error:
            raise SourceNotebookError(f"{self.source.path}: {result.environment_error}")
        return result


def create_solution_job(source: SourceNotebook) -> GradingJob:
    """Return an unsandboxed job that grades the answers of `source`."""
    with tempfile.TemporaryDirectory() as cache_directory:
        spec = source.load_spec(Path(cache_directory))
    timeouts = Timeouts(spec.cell_timeout) if spec.cell_timeout else Timeouts()
    job = pipeline.create_source_job(spec, source.files, timeouts, sandboxed=False)
    return replace(job, notebook=create_notebook(spec.source_cells))


def _describe_mutant(mutant: Mutant) -> str:
    change = f"`{mutant.replacement}` in place of `{mutant.original}`"
    return f"the solution with {change} on line {mutant.line_number}"
