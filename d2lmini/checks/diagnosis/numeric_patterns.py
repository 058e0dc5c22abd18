"""Name what wrong numbers have in common: a factor, an offset, an axis.

A pattern is named only if it holds for every sample, so more samples mean fewer coincidences.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from d2lmini.arrays import Array
from d2lmini.checks.comparison import Difference, DifferenceKind, Tolerance, get_array_at
from d2lmini.checks.mistakes import ADVICE

PATTERN_TOLERANCE = Tolerance(1e-3, 1e-6)
NORM_ADVICE = "It is the square root of the sum of squares, as a norm is. Use the sum itself."
LENGTH_ADVICE = {  # the most specific first
    "no first": "The first entry is missing, and the others are right.",
    "no last": "The last entry is missing, and the others are right.",
    "extra first": "There is one entry too many, at the start. The others are right.",
    "extra last": "There is one entry too many, at the end. The others are right.",
    "too seldom": (
        "The entries are right, but only the last of each group is there. Is the line that "
        "records them outside the inner loop?"
    ),
    "group means": (
        "Each entry is the mean of a group of the expected ones, such as an epoch's. Record every "
        "value by itself, inside the inner loop."
    ),
    "group sums": (
        "Each entry is the sum of a group of the expected ones, such as an epoch's. Record every "
        "value by itself, inside the inner loop."
    ),
    "only last": "Only the last entries are there. Is the list created again inside a loop?",
    "stops early": "The entries are right, but they stop early. Does a loop end too soon?",
    "runs on": "The entries start right, but there are too many. Does a loop run too long?",
}
ENTRY_ADVICE = {
    "last unset": "The last entry is never assigned, so it stays 0. The others are right.",
    "first unset": "The first entry is 0: it is never assigned its value. The others are right.",
    "all last": (
        "Every entry equals the last one, as when one object is stored each time and then changed "
        "in place. Store a copy of its value."
    ),
    "all first": "Every entry equals the first one, so what it is computed from is never updated.",
    "ahead": "Each entry is the one that should follow it. Check when and where it is stored.",
    "behind": "Each entry is the one that should precede it. Check when and where it is stored.",
}


@dataclass(frozen=True)
class ResultSample:
    """One result, the expected one, and what they were computed from."""

    actual: Any
    expected: Any
    inputs: Mapping[str, Array]
    example_counts: Sequence[int]  # a wrong factor may equal one of these
    before: Any = None  # the old value, if the result is an update of it


def explain_difference(
    difference: Difference,
    samples: Sequence[ResultSample],
    tolerance: Tolerance,
    min_wrong_count: int,
) -> str:
    """Return the advice for `difference` that fits all of `samples`, or "". Some may be correct.

    A pattern in the values is named only if `min_wrong_count` of them are wrong.
    """
    if not difference.kind.is_numeric:
        return "" if difference.kind is DifferenceKind.CRASH else ADVICE[difference.kind]
    array_samples = []
    missed: list[Array] = []  # distinct expected results, since a repeated one is no new evidence
    for sample in samples:
        values = sample.actual, sample.expected, sample.before
        actual, expected, before = (get_array_at(value, difference.path) for value in values)
        if actual is None or expected is None:
            continue
        if difference.kind is DifferenceKind.VALUES:
            if len(samples) == 1 == actual.size == expected.size:
                actual = actual.reshape(expected.shape)  # MXNet's scalars have shape (1,)
            if actual.shape != expected.shape:
                continue
            if not any(tolerance.is_close(each, expected) for each in [actual, *missed]):
                missed.append(expected)
            if before is not None:
                if np.array_equal(actual.astype(np.float32), before.astype(np.float32)):
                    return ADVICE["not in place"]
                actual, expected = actual - before, expected - before  # a factor shows in the step
        array_samples.append(replace(sample, actual=actual, expected=expected))
    is_shape_error = difference.kind is DifferenceKind.SHAPE
    has_evidence = bool(array_samples) if is_shape_error else len(missed) >= min_wrong_count
    with np.errstate(all="ignore"):
        return _find_pattern(array_samples, tolerance) if has_evidence else ""


def _find_pattern(samples: Sequence[ResultSample], tolerance: Tolerance) -> str:
    misshapen = [each for each in samples if each.actual.shape != each.expected.shape]
    if not misshapen:
        atol = min(tolerance.atol, PATTERN_TOLERANCE.atol)
        return _find_value_pattern(samples, Tolerance(PATTERN_TOLERANCE.rtol, atol))
    if advice := _find_length_pattern(misshapen, tolerance):
        return advice
    # With one row or one column, many mistakes give the same shape.
    informative = [each for each in misshapen if min(each.actual.size, each.expected.size) > 1]
    keys = {_classify_shape_error(sample, tolerance) for sample in informative or misshapen}
    return ADVICE.get(keys.pop(), "") if len(keys) == 1 else ""


def _find_length_pattern(samples: Sequence[ResultSample], tolerance: Tolerance) -> str:
    """Return how the entries of each result are some of the expected ones, or more, or ""."""
    common = set(LENGTH_ADVICE)
    for sample in samples:
        actual, expected = sample.actual, sample.expected
        if not (actual.ndim and expected.ndim and len(actual) and len(expected)):
            return ""
        stride = max(len(expected) // len(actual), 1)
        pairs = {
            "no first": (actual, expected[1:]),
            "no last": (actual, expected[:-1]),
            "extra first": (actual[1:], expected),
            "extra last": (actual[:-1], expected),
            "too seldom": (actual, expected[stride - 1 :: stride]),
            "only last": (actual, expected[-len(actual) :]),
            "stops early": (actual, expected[: len(actual)]),
            "runs on": (actual[: len(expected)], expected),
        }
        if expected.ndim == 1 and len(expected) == stride * len(actual):
            groups = expected.reshape(-1, stride)
            pairs["group means"] = actual, groups.mean(axis=1)
            pairs["group sums"] = actual, groups.sum(axis=1)
        common &= {key for key, pair in pairs.items() if tolerance.is_close(*pair)}
    has_evidence = len(samples) > 1 and any(np.unique(x.actual).size > 1 for x in samples)
    return next((LENGTH_ADVICE[key] for key in LENGTH_ADVICE if key in common and has_evidence), "")


def _classify_shape_error(sample: ResultSample, tolerance: Tolerance) -> str:
    """Return the key in `ADVICE` that explains the shape of `sample.actual`, or ""."""
    actual, expected, n = sample.actual, sample.expected, sample.expected.size
    is_vector_expected = expected.squeeze().ndim == 1
    if actual.ndim == 2 and n > 1 and is_vector_expected and len(actual) == n != actual.size:
        if _is_entrywise_product(sample):
            return "star"
        if actual.shape == (n, n) and tolerance.is_close(np.diag(actual), expected.ravel()):
            return "broadcast"
        # Rows of products that were never summed differ from the answer by the bias alone.
        offsets = actual.astype(float).sum(axis=1) - expected.ravel()
        if np.allclose(offsets, offsets[0], tolerance.rtol, 1e-4):
            return "star"
    if actual.size == n and tolerance.is_close(actual.reshape(expected.shape), expected):
        return "reshape" if expected.ndim else "one entry"
    if tolerance.is_close(actual.T, expected):
        return "transpose"
    if expected.ndim == 0 and actual.size > 1:
        return "not reduced"
    if actual.ndim == 0 and n > 1:
        return "reduced"
    is_other_vector = is_vector_expected and actual.squeeze().ndim == 1 and actual.size != n
    return "axis" if is_other_vector and actual.size in sample.example_counts else ""


def _is_entrywise_product(sample: ResultSample) -> bool:
    """Return whether the result is `X * w + b`. With n = d, its shape alone does not tell."""
    actual, inputs = sample.actual, sample.inputs.values()
    matrices = [X for X in inputs if X.shape == actual.shape]
    vectors = [w for w in inputs if w.shape in ((len(actual), 1), actual.shape[1:])]
    residuals = (actual - X.astype(float) * w for X in matrices for w in vectors)
    return any(np.allclose(residual, residual.flat[0], 1e-4, 1e-4) for residual in residuals)


def _find_value_pattern(samples: Sequence[ResultSample], tolerance: Tolerance) -> str:
    is_close = tolerance.is_close
    first_wrong = next((s for s in samples if not is_close(s.actual, s.expected)), samples[0])
    if (~np.isfinite(first_wrong.actual) & np.isfinite(first_wrong.expected)).any():
        return ADVICE["not finite"]
    if not all(np.isfinite(s.actual[np.isfinite(s.expected)]).all() for s in samples):
        return ""  # NaN on a later input may be only a side effect of the mistake
    matches = [
        [text for text, wrong in _iter_common_errors(s) if is_close(s.actual.astype(float), wrong)]
        for s in samples
    ]
    for advice in matches[0]:
        if all(advice in each for each in matches):
            return advice
    actual = np.concatenate([s.actual.astype(float).ravel() for s in samples])
    expected = np.concatenate([s.expected.astype(float).ravel() for s in samples])
    # Any two scalars differ by a factor, and by an offset. So try all samples as one, and then
    # each by itself, provided that one of them holds several numbers.
    for pairs in ([(actual, expected)], [(s.actual.astype(float), s.expected) for s in samples]):
        if any(b.any() and not np.allclose(b[b != 0], b[b != 0][0], atol=0) for _, b in pairs):
            if all(is_close(a, b + np.mean(a - b)) for a, b in pairs):
                return ADVICE["offset"]
            if all(a.any() and is_close(a, b * np.sum(a * b) / np.sum(b * b)) for a, b in pairs):
                return ADVICE["factor"]
    return _find_entry_pattern(samples, tolerance) or _find_first_wrong_entry(samples, tolerance)


def _find_entry_pattern(samples: Sequence[ResultSample], tolerance: Tolerance) -> str:
    """Return how the entries of each result are the expected ones, shifted or unassigned, or ""."""
    series = [each for each in samples if each.actual.ndim and len(each.actual) > 2]
    common = set(ENTRY_ADVICE)
    for sample in series:
        actual, expected = sample.actual, sample.expected
        zero = np.zeros_like(expected[:1])
        pairs = {
            "last unset": (actual, np.concatenate([expected[:-1], zero])),
            "first unset": (actual, np.concatenate([zero, expected[1:]])),
            "all last": (actual, np.broadcast_to(expected[-1], expected.shape)),
            "all first": (actual, np.broadcast_to(expected[0], expected.shape)),
            "ahead": (actual[:-1], expected[1:]),
            "behind": (actual[1:], expected[:-1]),
        }
        common &= {key for key, pair in pairs.items() if tolerance.is_close(*pair)}
    wrong = [each for each in series if not tolerance.is_close(each.actual, each.expected)]
    has_evidence = sum(np.unique(each.expected).size > 2 for each in wrong) > 1
    return next((ENTRY_ADVICE[key] for key in ENTRY_ADVICE if key in common and has_evidence), "")


def _find_first_wrong_entry(samples: Sequence[ResultSample], tolerance: Tolerance) -> str:
    """Return advice if each result is a sequence of which only the first entry is right, or ""."""
    series = [each for each in samples if each.actual.ndim == 1 and len(each.actual) > 2]
    for sample in series:
        first, second = (tolerance.is_close(sample.actual[i], sample.expected[i]) for i in (0, 1))
        if second or not first or not sample.expected[0]:
            return ""
    advice = "The first entry is right and the second is not. Look at what changes between them."
    return advice if len(series) > 1 else ""


def _iter_common_errors(sample: ResultSample) -> Iterator[tuple[str, Array]]:
    """Yield the advice for each common mistake, and the result that the mistake would give."""
    actual, expected = sample.actual.astype(float), sample.expected.astype(float)
    factors = [("sign", -1), ("double", 2), ("half", 0.5)]
    for n in filter(None, sample.example_counts):
        factors += ("sum for mean", n), ("mean for sum", 1 / n)
    for key, factor in factors:
        yield ADVICE[key], factor * expected
    for n in sample.example_counts:
        if n > 1:
            yield "It is divided by n - 1, and should be by n.", expected * n / (n - 1)
    yield "It is 100 times too large: a percentage, where a fraction is expected.", 100 * expected
    yield ADVICE["squared"], expected**2
    yield ADVICE["root"], np.sqrt(expected)
    yield ADVICE["upside down"], 1 / expected
    for n in sample.example_counts:
        yield NORM_ADVICE, np.sqrt(expected / n)
        yield NORM_ADVICE, np.sqrt(expected * n)
    if expected.ndim == 1 and len(expected) > 1:
        totals = np.cumsum(expected)
        yield "Each entry is a running total of the right ones. Record each by itself.", totals
        means = totals / np.arange(1, len(totals) + 1)
        yield "Each entry is a running mean of the right ones. Record each by itself.", means
    if expected.ndim == 2:
        yield ADVICE["transpose"], expected.T
    sorted_values = np.sort(actual, axis=None), np.sort(expected, axis=None)
    if actual.size and np.allclose(*sorted_values, PATTERN_TOLERANCE.rtol):
        yield ADVICE["order"], actual
    if actual.any() and (actual.size > 1 or len(sample.inputs) > 0):
        yield ADVICE["integers"], np.trunc(expected)
        yield ADVICE["integers"], np.floor(expected)
    for name, value in sample.inputs.items():
        if value.ndim == 0 and name.isidentifier():
            yield f"The result is too small by exactly `{name}`.", expected - value
            yield f"The result is too large by exactly `{name}`.", expected + value
            yield f"The result is the right one times `{name}`.", expected * value
            yield f"The result is the right one divided by `{name}`.", expected / value
    for (first, a), (second, b) in combinations(factors, 2):
        if not np.isclose(a * b, 1):
            advice = f"There are two mistakes. (1) {ADVICE[first]} (2) {ADVICE[second]}"
            yield advice, a * b * expected
