"""Compare the results that a kernel recorded with the reference. No student code runs here."""

import re
import threading
from dataclasses import replace
from typing import Any

from d2lmini.checks.evaluation import find_part_failures
from d2lmini.checks.mistakes import ADVICE
from d2lmini.checks.spec import Check
from d2lmini.grading.autograder.kernel_runner import CellOutcome
from d2lmini.grading.autograder.reference_results import ReferenceResult
from d2lmini.grading.autograder.statements import MAX_SOURCE_LENGTH
from d2lmini.grading.models.issues import IssueCode
from d2lmini.grading.sandbox.protocol import MAX_REPLY_VALUES, CellFailure, ObserveRequest
from d2lmini.grading.sandbox.remote_call import RemoteProcessError, call_in_interpreter

HIDDEN_FAILED_MESSAGE = "A hidden test, which uses other values, failed."
TOO_LONG_MESSAGE = "The code is too long to be held to the exercise's rules."
VALUE_COUNT_MARGIN = 20_000
# The errors of an answer that needs something which only the student's machine may have.
MISSING_MODULE_PATTERN = re.compile(r"ModuleNotFoundError: No module named '([\w.]{1,200})'")
MISSING_RESOURCE_PATTERN = re.compile(
    r"(OS|URL|Permission|FileNotFound|Connection\w*)Error|gaierror"
)
# A check's `judge` may import SciPy, and concurrent imports can see it partly initialized.
_evaluation_lock = threading.Lock()

type Failures = list[str | None]  # a trusted message for each part, or None if it passes


def build_observe_request(reference: ReferenceResult, hidden: bool) -> ObserveRequest:
    """Return the request that runs an answer on its visible or `hidden` inputs."""
    check = replace(
        reference.check, cases=[], expected=[], mistakes=[], extra_cases=[], intermediates=[]
    )
    cases = reference.hidden_cases if hidden else reference.check.cases
    return ObserveRequest(vars(check), cases, hidden)


def evaluate_visible_cases(reference: ReferenceResult, actual: CellOutcome) -> Failures:
    check = reference.check  # the kernel's verdict will name the cause
    return _evaluate_cases(reference, check.cases, check.expected, actual.data, names_cause=False)


def evaluate_hidden_cases(reference: ReferenceResult, actual: CellOutcome) -> Failures:
    cases, expected = reference.hidden_cases, reference.hidden_expected
    return _evaluate_cases(reference, cases, expected, actual.data, names_cause=True)


def report_visible_failure(message: str, actual: CellOutcome, verdict: CellOutcome) -> CellOutcome:
    """Return a failed outcome. The kernel's `verdict` can replace `message`, but cannot pass."""
    if message == TOO_LONG_MESSAGE:
        code: IssueCode | None = IssueCode.SOURCE_TOO_LONG
    elif verdict.failure and not verdict.stop_reason:
        error = _get_first_error(actual.data)
        if module := MISSING_MODULE_PATTERN.match(error):
            return replace(verdict, failure=replace(verdict.failure, missing_module=module[1]))
        if MISSING_RESOURCE_PATTERN.match(error):
            return replace(verdict, review_code=IssueCode.RESOURCE_UNREACHABLE)
        return verdict
    else:
        code = None if verdict.stop_reason else IssueCode.CHECK_DISAGREES
    return CellOutcome(failure=CellFailure("AssertionError", message, message), review_code=code)


def report_hidden_failure(check: Check, failures: Failures) -> CellOutcome:
    """Return the outcome for the first of the hidden cases' `failures`, or else a pass."""
    index = next((i for i, failure in enumerate(failures) if failure is not None), None)
    if index is None:
        return CellOutcome()
    message = (f"`{check.parts[index]['name']}`: " if check.parts else "") + str(failures[index])
    diagnosis = f"{HIDDEN_FAILED_MESSAGE}\n{message}"
    return CellOutcome(failure=CellFailure("AssertionError", diagnosis, message, hidden=True))


def _get_first_error(data: Any) -> str:
    records = data.get("records") if isinstance(data, dict) else None
    for record in records if isinstance(records, list) else ():
        match record:
            case {"error": str(text)} | [{"error": str(text)}, *_]:  # or the records of a part
                return text
    return ""


def _evaluate_cases(
    reference: ReferenceResult, cases: list[Any], expected: list[Any], data: Any, names_cause: bool
) -> Failures:
    """Compare the untrusted `data` with `expected`. A check with no parts counts as one part."""
    # A judge may import the lesson's libraries, and decoding a table needs pandas.
    check, interpreter = reference.check, reference.interpreter
    part_count = len(check.parts) or 1
    # A correct result is about as large as `expected`, unless `check.judge` reduces it first.
    try:
        excess = _estimate_value_count(data["records"]) - VALUE_COUNT_MARGIN
        if excess > 0 and excess > (
            MAX_REPLY_VALUES if check.judge else 10 * _estimate_value_count(expected)
        ):
            return [ADVICE["shape"]] * part_count
        if check.rules and sum(map(len, data["sources"])) > MAX_SOURCE_LENGTH:
            return [TOO_LONG_MESSAGE] * part_count
        with _evaluation_lock:
            return call_in_interpreter(
                interpreter, find_part_failures, check, cases, expected, data, names_cause
            )
    except (ImportError, RemoteProcessError):
        raise  # an environment error, so the notebook gets no score yet
    except Exception:  # malformed data fails one exercise, not the notebook
        return [ADVICE["type"]] * part_count


def _estimate_value_count(data: Any) -> float:
    """Return the number of values that the JSON `data` would decode to."""
    count, pending = 0.0, [data]
    while pending:
        match pending.pop():
            case dict(items):
                pending += items.values()
            case list(items) if {float}.issuperset(map(type, items)):
                count += len(items)
            case list(items):
                # In a NumPy array, every string takes as much memory as the longest.
                max_length = max((len(item) for item in items if isinstance(item, str)), default=0)
                count += len(items) * max_length / 10
                pending += items
            case int(number) if abs(number) >= 2**64:  # such keys can force hash collisions
                return float("inf")
        count += 1
    return count
