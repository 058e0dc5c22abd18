"""`same` and `returns`: the assertions of a test that is written out in the notebook.

They use the comparison and the diagnosis of `evaluation`, on one result that is already computed.
"""

from collections.abc import Callable, Mapping
from typing import Any

from d2lmini.arrays import Array
from d2lmini.checks.comparison import (
    Difference,
    DifferenceKind,
    Tolerance,
    find_difference,
    get_array_at,
)
from d2lmini.checks.diagnosis.numeric_patterns import ResultSample, explain_difference
from d2lmini.checks.execution import call, find_array_arguments, format_signature
from d2lmini.checks.mistakes import ADVICE, Mistake


def returns(function: Callable[..., Any], *args: Any, expected: Any, **options: Any) -> None:
    """Raise a `Mistake` unless `call(function, *args)` equals `expected`. See `same`."""
    inputs = {str(index): array for index, array in find_array_arguments(args).items()}
    actual = call(function, *args)
    _assert_equal(actual, expected, f"{format_signature(function)} returned", inputs, **options)


def same(got: Any, expected: Any, what: str, **options: Any) -> None:
    """Raise a `Mistake` unless `got` equals `expected`. `what` names it: "`w` after one step".

    A tuple in `expected` stands for several results, and a list for an array. Options:

    - `rtol`, `atol`: tolerances, as in `numpy.allclose`.
    - `n`: the number of examples, so that a sum in place of a mean is recognised.
    - `before`: the value before an update, so that the step is diagnosed.
    - `wrong`: `{advice: result}`, for the results of known mistakes.
    """
    _assert_equal(got, expected, f"{what} is", {}, **options)


def _assert_equal(
    actual: Any,
    expected: Any,
    subject: str,
    inputs: Mapping[str, Array],
    *,
    rtol: float = Tolerance.rtol,
    atol: float = Tolerance.atol,
    n: int | None = None,
    before: Any = None,
    wrong: Mapping[str, Any] | None = None,
) -> None:
    tolerance = Tolerance(rtol, atol)
    difference = find_difference(actual, expected, tolerance)
    if difference is None:
        return
    observed = _describe_difference(subject, difference)
    for advice, wrong_result in (wrong or {}).items():
        if find_difference(actual, wrong_result, tolerance) is None:
            raise Mistake(observed, advice)
    arrays = [*inputs.values(), get_array_at(expected, difference.path)]
    lengths = [len(array) for array in arrays if array is not None and array.ndim]
    example_counts = [count for count in ([n] if n else lengths) if count > 2]
    sample = ResultSample(actual, expected, inputs, example_counts, before)
    advice = explain_difference(difference, [sample], tolerance, min_wrong_count=1)
    values = actual, expected, before
    is_update = all(get_array_at(value, difference.path) is not None for value in values)
    if is_update and difference.kind is DifferenceKind.VALUES and advice != ADVICE["not in place"]:
        observed += " Look at the step that was taken."
    raise Mistake(observed, advice or ADVICE[difference.kind])


def _describe_difference(subject: str, difference: Difference) -> str:
    if difference.kind is DifferenceKind.SHAPE and subject.endswith(" is"):
        subject = f"{subject.removesuffix(' is')} has"
    actual = "two items swapped" if difference.kind is DifferenceKind.SWAPPED else difference.actual
    location = f" in {difference.item_name}" if difference.item_name else ""
    if difference.kind in (DifferenceKind.NO_RETURN, DifferenceKind.SWAPPED):
        return f"{subject} {actual}{location}."
    return f"{subject} {actual}{location}; expected {difference.expected}."
