"""Try many answers to a notebook's one-line checks in one kernel, which is far quicker than
grading a notebook for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nbformat import NotebookNode

from d2lmini.checks.evaluation import get_first_failure
from d2lmini.checks.static_analysis import find_bindings, find_free_names, parse_or_empty
from d2lmini.course.cells import has_skip_tag
from d2lmini.course.notebook_spec import NotebookSpec, get_cell_role
from d2lmini.grading.autograder import reference_tests
from d2lmini.grading.autograder.cell_pruning import prune_cells
from d2lmini.grading.autograder.kernel_runner import CELL, CellOutcome, RequestKey
from d2lmini.grading.autograder.pipeline import GradingJob, create_runner
from d2lmini.grading.autograder.reference_results import (
    ReferenceResult,
    find_reference_tests,
    get_references,
)
from d2lmini.grading.sandbox.protocol import CellRequest, KernelRequest

ANSWER, VISIBLE, VERDICT, HIDDEN = "answer", "visible", "verdict", "hidden"


@dataclass(frozen=True)
class Trial:
    answer_index: int  # a key of `match_answers_to_checks`
    source: str  # replaces that cell's


@dataclass(frozen=True)
class TrialResult:
    passes_visible: bool
    passes_hidden: bool  # False if it fails the visible cases
    verdict: str = ""  # on a failure of the visible cases, if it was requested


def match_answers_to_checks(spec: NotebookSpec) -> dict[int, int]:
    """Return by each answer cell's index that of the first one-line check of a name it binds."""
    matches: dict[int, int] = {}
    answers = [i for i, cell in enumerate(spec.source_cells) if get_cell_role(cell) == "answer"]
    for test_index, (_, name) in find_reference_tests(spec).items():
        above = (index for index in reversed(answers) if index < test_index)
        binding = (i for i in above if name in find_bindings([spec.source_cells[i].source]))
        if (answer_index := next(binding, None)) is not None:
            matches.setdefault(answer_index, test_index)
    return matches


def run_trials(
    job: GradingJob, trials: Sequence[Trial], with_verdicts: bool = False
) -> list[TrialResult]:
    """Return the result of each of `trials`, with the other answers of `job.notebook`.

    That notebook must have the cells of `job.spec`, in order.
    """
    references = get_references(job.spec, job.timeouts, job.sandboxed)
    test_indices = match_answers_to_checks(job.spec)
    trial_references = [references[test_indices[trial.answer_index]] for trial in trials]
    passes_visible: dict[int, bool] = {}  # by the trial's index

    def should_send(key: RequestKey, replies: Mapping[RequestKey, CellOutcome]) -> bool:
        index, stage = key
        if stage == VERDICT:
            passes_visible[index] = not replies[index, ANSWER].failure and not get_first_failure(
                reference_tests.evaluate_visible_cases(
                    trial_references[index], replies[index, VISIBLE]
                )
            )
            return with_verdicts and not passes_visible[index]
        return stage != HIDDEN or passes_visible[index]

    requests = dict(_build_requests(job.notebook.cells, trials, test_indices, references))
    replies = create_runner(job, [], references).run_requests(requests, should_send)
    results = []
    for index, reference in enumerate(trial_references):
        if passes_visible.get(index):
            failures = reference_tests.evaluate_hidden_cases(reference, replies[index, HIDDEN])
            results.append(TrialResult(True, not get_first_failure(failures)))
        else:
            failure = replies.get((index, VERDICT), CellOutcome()).failure
            results.append(TrialResult(False, False, failure.diagnosis if failure else ""))
    return results


def _build_requests(
    cells: Sequence[NotebookNode],
    trials: Sequence[Trial],
    test_indices: Mapping[int, int],
    references: Mapping[int, ReferenceResult],
) -> Iterator[tuple[RequestKey, KernelRequest]]:
    """Yield the cells in order, with the trials of each check in place of its cell."""
    runnable = {
        index: (get_cell_role(cell), cell.source)
        for index, cell in enumerate(cells)
        if cell.cell_type == "code" and not has_skip_tag(cell) and get_cell_role(cell) != "test"
    }
    trials_by_test: dict[int, dict[int, Trial]] = {}
    for index, trial in enumerate(trials):
        trials_by_test.setdefault(test_indices[trial.answer_index], {})[index] = trial
    for test_index, its_trials in trials_by_test.items():
        names = (find_free_names(parse_or_empty(trial.source)) for trial in its_trials.values())
        used_names = {references[test_index].check.name}.union(*names)
        runnable[test_index] = "test", "\n".join(sorted(used_names))
    runnable = dict(sorted(runnable.items()))
    pruned_sources = prune_cells(runnable)
    for cell_index, (role, source) in runnable.items():
        if role != "test":
            yield (cell_index, CELL), CellRequest(pruned_sources.get(cell_index, source), role)
            continue
        reference = references[cell_index]
        for index, trial in trials_by_test[cell_index].items():
            yield (index, ANSWER), CellRequest(trial.source, "answer")
            yield (index, VISIBLE), reference_tests.build_observe_request(reference, hidden=False)
            yield (index, VERDICT), reference.verdict_request
            yield (index, HIDDEN), reference_tests.build_observe_request(reference, hidden=True)
        yield (cell_index, CELL), CellRequest(cells[trial.answer_index].source, "answer")
