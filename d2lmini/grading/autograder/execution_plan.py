"""Build the requests for a student's kernel, and combine its replies into one outcome per cell.

Cells run in order. A one-line check only records what the answer returns, and its hidden cases
run after the last cell. A plain test runs at its position, including its hidden part.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from d2lmini.checks.evaluation import compute_credit, get_first_failure
from d2lmini.common.cell_roles import Role
from d2lmini.course.notebook_spec import NotebookSpec, find_defined_names
from d2lmini.grading.autograder import redaction, reference_tests
from d2lmini.grading.autograder.canary_assertions import build_canary_assertions
from d2lmini.grading.autograder.cell_alignment import AlignedCell
from d2lmini.grading.autograder.cell_pruning import prune_cells
from d2lmini.grading.autograder.kernel_runner import (
    CELL,
    CellOutcome,
    KernelRunner,
    RequestKey,
    truncate_request,
)
from d2lmini.grading.autograder.reference_results import ReferenceResult, parse_one_line_check
from d2lmini.grading.autograder.reference_tests import Failures, build_observe_request
from d2lmini.grading.models.issues import IssueCode
from d2lmini.grading.sandbox.protocol import CellRequest, KernelRequest

VISIBLE, HIDDEN, CANARY = "visible", "hidden", "canary"


class ExecutionPlan:
    """The execution of one notebook. Its attributes refer to `cells` by index."""

    def __init__(
        self,
        spec: NotebookSpec,
        cells: list[AlignedCell],
        references: Mapping[int, ReferenceResult],  # by source index
        runner: KernelRunner,
    ) -> None:
        self.spec, self.runner = spec, runner
        self.cells = {i: cell for i, cell in enumerate(cells) if cell.cell_type == "code"}
        indices = {cell.source_index: index for index, cell in self.cells.items()}
        self.references = {indices[i]: reference for i, reference in references.items()}
        # The student's kernel executes these cells from their source, hidden parts included.
        executed = {i: cell for i, cell in self.cells.items() if i not in self.references}
        self.assert_tests = [i for i, cell in executed.items() if cell.role == "test"]
        self.hidden_cells = [i for i, cell in executed.items() if cell.first_hidden_line]
        self.pruned_sources = self._prune_cells()
        # Nobody needs new figures from the provided cells that run only because an answer does.
        provided = [i for i, cell in self.cells.items() if cell.role == "given"]
        self.unrendered_cells = provided if self.pruned_sources else []
        self.requests = dict(self._build_requests())
        self.replies: dict[RequestKey, CellOutcome] = {}
        self.visible_failures: dict[int, Failures] = {}

    def execute_cells(self) -> dict[int, CellOutcome]:
        """Return each code cell's outcome by index. No diagnosis reveals a hidden test."""
        self.replies = self.runner.run_requests(self.requests, self._should_send)
        outcomes = {index: self._get_reply(index) for index in self.cells}
        for index in self.unrendered_cells:  # feedback shows the submitted outputs instead
            outcomes[index] = replace(outcomes[index], outputs=[], is_private=True)
        if self.hidden_cells:
            outcomes |= self._redact_outcomes(outcomes)
        for index in self.references:
            outcomes[index] = self._evaluate_reference_test(index, outcomes[index])
        for index in self.assert_tests:
            if not outcomes[index].failure and (code := self._detect_tampering(index)):
                outcomes[index] = replace(outcomes[index], review_code=code)
        return outcomes

    def _get_reply(self, index: int) -> CellOutcome:
        return self.replies.get((index, CELL), CellOutcome())

    def _build_public_request(self, index: int) -> CellRequest:
        cell = self.cells[index]
        source = self.pruned_sources.get(index, get_public_source(self.spec, cell))
        shows_figures = index not in self.unrendered_cells
        return CellRequest(
            source, cell.role, store_history=not cell.is_extracted, shows_figures=shows_figures
        )

    def _prune_cells(self) -> dict[int, str]:
        """A plain test may read any variable, so nothing is pruned if the notebook has one."""
        cells: dict[int, tuple[Role, str]] = {}
        for index, cell in self.cells.items():
            source = get_public_source(self.spec, cell)
            if cell.role == "test":
                if (check := parse_one_line_check(source)) is None:
                    return {}
                _, source = check
            cells[index] = cell.role, source
        has_tests = self.references or self.assert_tests
        return prune_cells(cells) if has_tests and not self.hidden_cells else {}

    def _build_requests(self) -> Iterator[tuple[RequestKey, KernelRequest]]:
        lesson_names = set().union(*(find_defined_names(c.source) for c in self.spec.source_cells))
        for index, cell in self.cells.items():
            if reference := self.references.get(index):
                yield (index, VISIBLE), build_observe_request(reference, hidden=False)
                yield (index, CELL), reference.verdict_request
                continue
            request = self._build_public_request(index)
            if index in self.hidden_cells:
                request = CellRequest(cell.source, cell.role, cell.first_hidden_line)
            if request.source.strip():
                yield (index, CELL), request
            if index in self.assert_tests and self.runner.setup.tamper_protection:
                for source in build_canary_assertions(cell.source, lesson_names):
                    canary = CellRequest(source, "test", store_history=False)
                    yield (index, f"{CANARY} {source}"), canary
        for index, reference in self.references.items():
            if reference.hidden_cases:
                yield (index, HIDDEN), build_observe_request(reference, hidden=True)

    def _should_send(self, key: RequestKey, replies: Mapping[RequestKey, CellOutcome]) -> bool:
        index, stage = key
        if stage.startswith(CANARY):
            return not replies.get((index, CELL), CellOutcome()).failure
        if index not in self.references or stage == VISIBLE:
            return True
        reference, visible = self.references[index], replies[index, VISIBLE]
        if visible.stop_reason:
            return False
        if stage == CELL:  # the kernel's verdict is requested only to explain a failure
            self.visible_failures[index] = reference_tests.evaluate_visible_cases(
                reference, visible
            )
            return get_first_failure(self.visible_failures[index]) is not None
        return None in self.visible_failures[index]

    def _redact_outcomes(self, outcomes: dict[int, CellOutcome]) -> dict[int, CellOutcome]:
        """Return the redacted `outcomes` of the first hidden test and of all later cells."""
        tainted = {i: outcome for i, outcome in outcomes.items() if i >= self.hidden_cells[0]}
        unexplained = [i for i in tainted if redaction.needs_visible_rerun(tainted[i])]
        rerun = self._rerun_visible_only(max(unexplained)) if unexplained else {}
        return {
            index: redaction.redact_outcome(
                self.spec,
                self.cells[index].source if self.cells[index].role == "test" else None,
                outcome,
                rerun.get((index, CELL)) if index in unexplained else None,
            )
            for index, outcome in tainted.items()
        }

    def _rerun_visible_only(self, last_index: int) -> dict[RequestKey, CellOutcome]:
        """Run the student version up to `last_index`, in a kernel that receives no hidden test."""
        requests = {}
        for index in (index for index in self.cells if index <= last_index):
            previous = self._get_reply(index)
            if index >= self.hidden_cells[0]:  # even the stop position could leak information
                previous = replace(previous, stop_at=None)
            if request := truncate_request(self._build_public_request(index), previous):
                requests[index, CELL] = request
        return self.runner.run_requests(requests)

    def _evaluate_reference_test(self, index: int, kernel_verdict: CellOutcome) -> CellOutcome:
        reference, visible = self.references[index], self.replies[index, VISIBLE]
        if visible.stop_reason:
            return visible
        failures, outcome = self.visible_failures[index], CellOutcome()
        if reference.hidden_cases and None in failures:
            hidden = self.replies[index, HIDDEN]
            hidden_failures = self._evaluate_hidden_cases(index, hidden)
            if any(hidden_failures) and hidden.stop_at is None:
                hidden = self._rerun_hidden_cases(index)
                hidden_failures = self._evaluate_hidden_cases(index, hidden)
            if hidden.stop_reason:
                return replace(hidden, outputs=[])
            outcome = reference_tests.report_hidden_failure(reference.check, hidden_failures)
            failures = [
                b if a is None else a for a, b in zip(failures, hidden_failures, strict=True)
            ]
        if (message := get_first_failure(self.visible_failures[index])) is not None:
            hidden_failure = outcome.failure  # of another part
            outcome = reference_tests.report_visible_failure(message, visible, kernel_verdict)
            if hidden_failure and outcome.failure:
                diagnosis = f"{outcome.failure.diagnosis}\n{hidden_failure.diagnosis}"
                outcome = replace(outcome, failure=replace(outcome.failure, diagnosis=diagnosis))
        return replace(outcome, credit=compute_credit(reference.check, failures))

    def _evaluate_hidden_cases(self, index: int, hidden: CellOutcome) -> Failures:
        """Return the failures in `hidden` of the parts that pass their visible cases."""
        failures = reference_tests.evaluate_hidden_cases(self.references[index], hidden)
        pairs = zip(self.visible_failures[index], failures, strict=True)
        return [failure if visible is None else None for visible, failure in pairs]

    def _rerun_hidden_cases(self, index: int) -> CellOutcome:
        """Rerun without the cells after `index`, which may mutate the answer's globals."""
        requests = {}
        for key in ((i, CELL) for i in self.cells if i < index and i not in self.references):
            if key in self.replies:
                if request := truncate_request(self.requests[key], self.replies[key]):
                    requests[key] = request
        requests |= {(index, stage): self.requests[index, stage] for stage in (VISIBLE, HIDDEN)}
        return self.runner.run_requests(requests)[index, HIDDEN]

    def _detect_tampering(self, index: int) -> IssueCode | None:
        """Return the reason to distrust the pass of the plain test at `index`, if there is one."""
        if self._get_reply(index).has_always_equal_value:
            return IssueCode.ALWAYS_EQUAL_VALUE
        canaries = (key for key in self.replies if key[0] == index and key[1].startswith(CANARY))
        has_passed = any(not self.replies[key].failure for key in canaries)
        return IssueCode.CANARY_PASSED if has_passed else None


def get_public_source(spec: NotebookSpec, cell: AlignedCell) -> str:
    """Return the source of `cell` without its hidden tests."""
    if cell.source_index is None or cell.role == "answer":
        return cell.source
    return "" if cell.is_skipped else str(spec.student_cells[cell.source_index].source)
