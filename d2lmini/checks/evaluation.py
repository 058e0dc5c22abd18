"""Observe an answer, and decide whether it passes.

The notebook, the course page and the grader all call the same two functions, which can run in
different processes. `observe_answer` runs the student's code and decides nothing. `find_failure`
decides, and runs none of the student's code.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from d2lmini.checks import execution, multiple_choice, static_analysis
from d2lmini.checks.comparison import Difference, DifferenceKind, find_difference
from d2lmini.checks.diagnosis.exceptions import is_unanswered
from d2lmini.checks.diagnosis.numeric_patterns import ResultSample, explain_difference
from d2lmini.checks.limits import IterationLimitError, LoopCounter, monitor_loops
from d2lmini.checks.mistakes import ADVICE, Mistake
from d2lmini.checks.reachability import ReachableCode, find_reachable_code
from d2lmini.checks.serialization import decode_value, encode_value, to_numeric_array
from d2lmini.checks.spec import Check, Outcome, select_part_outcomes


@dataclass(frozen=True)
class Observation:
    """What an answer did on each case, up to the first on which it was blank or did not end."""

    records: list[Outcome]  # not yet judged
    errors: list[BaseException | None]
    printed: str  # on the first case
    reachable_code: ReachableCode
    parts: list["Observation"] = field(default_factory=list)  # which then hold all the records

    def to_json(self, check: Check) -> dict[str, Any]:
        """Return the part that `find_failure` needs for `check`, as JSON."""
        nodes = self.reachable_code.functions.values() if check.rules else ()
        return {
            "records": [part.records for part in self.parts] or self.records,
            "sources": list(map(ast.unparse, nodes)),
            "external_names": sorted(self.reachable_code.external_names),
        }


def observe_answer(check: Check, namespace: Mapping[str, Any], cases: Sequence[Any]) -> Observation:
    """Call the answer `namespace[check.name]` once for each of `cases`, in each part."""
    if check.parts:
        parts = [observe_answer(part, namespace, cases) for part in check.split_parts()]
        return Observation([], [], "", parts[0].reachable_code, parts)
    answer = namespace[check.name]
    code = find_reachable_code([answer], namespace, check.provided_names)
    records, errors, first_printed = [], [], ""
    with execution.isolate_side_effects() as printed, count_iterations(code, check.max_iterations):
        for case in cases:
            error: BaseException | None
            try:
                record, error = execution.run_case(check, answer, case)
            except IterationLimitError as limit_error:
                record, error = {"refused": ADVICE["endless loop"]}, limit_error
            records.append(record)
            errors.append(error)
            if len(records) == 1:
                first_printed = printed.getvalue().strip()
            if error and (isinstance(error, IterationLimitError) or is_unanswered(error)):
                break
    return Observation(records, errors, first_printed, code)


@contextmanager
def count_iterations(code: ReachableCode, max_iterations: float) -> Iterator[LoopCounter]:
    """Raise `IterationLimitError` in a loop of `code` that exceeds `max_iterations`."""
    counter = LoopCounter(max_iterations)
    functions = [function.__code__ for function in code.functions]
    with monitor_loops(functions, counter.count_iteration, counter.reset_counts):
        yield counter


def find_failure(
    check: Check,
    cases: Sequence[Any],
    expected: Sequence[Outcome],
    observed: Any,
    names_cause: bool = True,
) -> str | None:
    """Return None if the answer passes, or else advice that holds nothing from `observed`.

    `observed` should come from `Observation.to_json`, but may be any JSON. Without
    `names_cause`, the advice is the general one for the kind of difference, which is quicker.
    """
    if check.parts:
        return get_first_failure(find_part_failures(check, cases, expected, observed, names_cause))
    match observed:
        case {"records": records, "sources": list(sources), "external_names": list(names)}:
            if all(isinstance(text, str) for text in [*sources, *names]):
                advice = find_broken_rule(check, sources, names)
                return advice or find_failed_outcome(check, cases, expected, records, names_cause)
    return ADVICE["crash"]


def find_part_failures(
    check: Check,
    cases: Sequence[Any],
    expected: Sequence[Outcome],
    observed: Any,
    names_cause: bool = True,
) -> list[str | None]:
    """Return the result of `find_failure` for each part, or for the whole of a check with none."""
    if not check.parts:
        return [find_failure(check, cases, expected, observed, names_cause)]
    match observed:
        case {"records": list(records)} if len(records) == len(check.parts):
            return [
                find_failure(
                    part,
                    cases,
                    select_part_outcomes(expected, index),
                    observed | {"records": records[index]},
                    names_cause,
                )
                for index, part in enumerate(check.split_parts())
            ]
    return [ADVICE["crash"]] * len(check.parts)


def get_first_failure(failures: Sequence[str | None]) -> str | None:
    return next((failure for failure in failures if failure is not None), None)


def compute_credit(check: Check, failures: Sequence[str | None]) -> float:
    """Return the fraction of the points that the parts earn whose entry in `failures` is None."""
    weights = [part["weight"] for part in check.parts] or [1]
    pairs = zip(weights, failures, strict=True)
    return float(sum(weight for weight, failure in pairs if failure is None) / sum(weights))


def compute_points(max_points: float, credit: float) -> float:
    """Return the fraction `credit` of `max_points`, to two decimals, as every grader gives it."""
    return min(round(max_points * credit, 2), max_points)


def find_broken_rule(check: Check, sources: list[str], external_names: list[str]) -> str | None:
    """Return the advice of the first ban or requirement that the functions in `sources` break."""
    if not check.rules:
        return None
    used_names = set(external_names).union(*map(_find_used_names, sources))
    for rule in check.rules:
        is_used = not used_names.isdisjoint(rule["names"])
        is_required = rule["needed"]  # or else the names are banned
        if is_used != is_required:
            return str(rule["advice"])
    return None


@lru_cache(maxsize=32)  # the hidden cases ask again
def _find_used_names(source: str) -> set[str]:
    return static_analysis.find_used_names(static_analysis.parse_or_empty(source))


def find_failed_outcome(
    check: Check,
    cases: Sequence[Any],
    expected: Sequence[Outcome],
    records: Any,
    names_cause: bool = True,
) -> str | None:
    """Return None if the untrusted `records` match `expected`, or else advice of our own."""
    if isinstance(records, list) and records[-1:] == [{"refused": ADVICE["endless loop"]}]:
        return ADVICE["endless loop"]
    if not isinstance(records, list) or len(records) != len(cases):
        return ADVICE["crash"]
    outcomes = [apply_judge(check, *pair) for pair in zip(cases, records, strict=True)]
    for outcome, expected_outcome in zip(outcomes, expected, strict=True):
        if difference := compare_outcome(check, outcome, expected_outcome):
            if "refused" in outcome and outcome["refused"] in _collect_check_messages(check):
                return str(outcome["refused"])
            cause = names_cause and find_common_cause(check, cases, expected, outcomes, difference)
            return cause or ADVICE[difference.kind]
    return None


def apply_judge(check: Check, case: Any, record: Any) -> Outcome:
    """Return the outcome to compare: `record`, which may be any JSON, after the check's judge."""
    match record:
        case {"value": encoded}:
            # Outside the `try`: a judge that cannot be loaded is no fault of the answer's.
            judge = execution.load_function(check, check.judge) if check.judge else None
            try:
                value = decode_value(encoded)
                if check.options:
                    return {"value": multiple_choice.hash_choices(value, check.name, check.options)}
                if judge:
                    with np.errstate(all="ignore"), execution.preserve_random_state():
                        execution.seed_generators()
                        return {"value": encode_value(judge(value, *decode_value(case)))}
                return {"value": encoded}
            except Mistake as mistake:
                return {"refused": mistake.advice}
            except Exception:  # a judge may assume the result type that the exercise asks for
                return {"refused": ADVICE["type"]}
        case {"refused": str(advice)}:
            return {"refused": advice}
        case {"error": str(summary)}:
            return {"error": summary}
    return {"error": ""}


def compare_outcome(check: Check, outcome: Outcome, expected: Outcome) -> Difference | None:
    """Return how the judged `outcome` differs from `expected`, or None if they agree."""
    if "value" not in outcome:
        return Difference(DifferenceKind.CRASH, "", "")
    if outcome == expected:
        return None
    try:
        actual = decode_value(outcome["value"])
        return find_difference(actual, decode_value(expected["value"]), check.tolerance)
    except (ValueError, TypeError, OverflowError):
        return Difference(DifferenceKind.TYPE, "something else", "plain data")


def find_common_cause(
    check: Check,
    cases: Sequence[Any],
    expected: Sequence[Outcome],
    outcomes: Sequence[Outcome],
    difference: Difference,
) -> str:
    """Return the advice for `difference` that all of `outcomes` support, or ""."""
    samples = []
    for case, outcome, expected_outcome in zip(cases, outcomes, expected, strict=True):
        case_difference = compare_outcome(check, outcome, expected_outcome)
        if case_difference is None or case_difference.kind.is_numeric:
            arrays = zip(check.arguments, map(to_numeric_array, decode_value(case)), strict=False)
            inputs = {name: array for name, array in arrays if array is not None}
            example_counts = [len(array) for array in inputs.values() if array.ndim][:1]
            actual, correct = (decode_value(each["value"]) for each in (outcome, expected_outcome))
            samples.append(ResultSample(actual, correct, inputs, example_counts))
    # On one input, almost any wrong number is some simple function of the right one.
    return explain_difference(difference, samples, check.tolerance, min_wrong_count=2)


def _collect_check_messages(check: Check) -> set[str]:
    """Return all the advice that the probe or the judge of `check` can give."""
    nodes = static_analysis.list_nodes(ast.parse(f"{check.probe}\n{check.judge}"))
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    sentences = {text for text in constants if isinstance(text, str) and text.endswith((".", "?"))}
    return sentences | set(ADVICE.values()) | {multiple_choice.describe_options(check.options)}
