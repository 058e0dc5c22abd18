"""Run an edited copy of an answer on the check's cases, and measure how near it is to passing."""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from types import FrameType
from typing import Any

from d2lmini.checks import execution
from d2lmini.checks.diagnosis import known_mistakes
from d2lmini.checks.diagnosis.fingerprints import (
    STORED_DIGITS,
    Numbers,
    are_close,
    join_numbers,
    list_numbers,
)
from d2lmini.checks.evaluation import apply_judge, compare_outcome
from d2lmini.checks.serialization import decode_value
from d2lmini.checks.spec import Check, KnownMistake, Outcome

PASSED = math.inf  # the score of a copy that passes every case
NEAR_MISS = 0.5  # that of a copy whose result is one common mistake from the right one
KNOWN_MISTAKE = 0.6  # that of a copy that matches a known mistake on two cases
ITEM_FIXED = 0.75  # that of a copy that gets one more item of the result right
RUN_COST, COST_PER_NUMBER, COST_PER_LIBRARY_CALL = 50, 3, 1  # in the units of `search.BUDGET`
MIN_FIXED_FRACTION = 0.8  # of the extra cases on which the answer was wrong
COMMON_FACTORS = -1, 2, 100, 1000
DIRECT_PROBE = "def probe(answer, *inputs):\n    return answer(*inputs)"


class TrialRunner:
    """Scores copies of one answer, which gave `outcomes` and failed the cases `failed_indices`.

    The first of `failed_indices` is run first, and ends most trials. Unless
    `scores_near_misses`, a copy that gets it wrong scores 0.
    """

    def __init__(
        self,
        check: Check,
        outcomes: dict[int, Outcome],
        failed_indices: Sequence[int],
        scores_near_misses: bool,
    ) -> None:
        self.scores_near_misses = scores_near_misses
        self.check, self.failed_indices = check, failed_indices
        self.passed_indices = [index for index in outcomes if index not in failed_indices]
        self.cost = 0.0  # of all runs, without the work of the answer itself
        self.run_cost: float = RUN_COST
        self._direct_check = replace(check, probe=check.probe or DIRECT_PROBE)
        self._expected = list(map(list_numbers, check.expected))
        first = failed_indices[0]
        self._actual = list_numbers(outcomes[first])
        is_equal = self._are_equal(self._actual, self._expected[first])
        self.has_wrong_numbers = self._actual is not None and not is_equal
        self._known = defaultdict(list)  # by their first number, rounded for a quick look-up
        for mistake in check.mistakes if scores_near_misses else ():
            numbers = list_numbers(mistake["outcomes"][first])
            self._known[_format_first_number(numbers)].append((numbers, mistake))
        sized = (x for x in decode_value(check.cases[first]) if getattr(x, "ndim", 0))
        self._factors = [*COMMON_FACTORS, *(len(array) for array in sized if len(array) > 1)]
        self._was_near_miss = self._is_near_miss(self._actual)

    def calibrate_cost(self, function: Any) -> None:
        """Charge each later run for the calls that the probe, the judge and the libraries make."""
        call_count, profiler = 0, sys.getprofile()

        def count_call(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal call_count
            call_count += event == "call"

        sys.setprofile(count_call)
        try:
            self.run_case(self.check, function, self.check.cases[self.failed_indices[0]])
        finally:
            sys.setprofile(profiler)
        self.run_cost = RUN_COST + COST_PER_LIBRARY_CALL * round(call_count, -1)

    def score_function(self, function: Any) -> float:
        """Return a score from above, or how many cases `function` fixes if it breaks none."""
        first, *others = self.failed_indices
        numbers = list_numbers(self.run_case(self._direct_check, function, self.check.cases[first]))
        if not self._are_equal(numbers, self._expected[first]):
            if not self.scores_near_misses or numbers is None:
                return 0
            if self._fixes_an_item(numbers):
                return ITEM_FIXED
            if self._are_equal(numbers, self._actual):
                return 0
            candidates = self._known[_format_first_number(numbers)]
            if mistakes := [each for known, each in candidates if self._are_equal(numbers, known)]:
                return KNOWN_MISTAKE if self._matches_last_case(function, mistakes) else NEAR_MISS
            return NEAR_MISS if not self._was_near_miss and self._is_near_miss(numbers) else 0
        if not self._passes_case(function, first):
            return 0 if self._are_equal(numbers, self._actual) else NEAR_MISS
        if not all(self._passes_case(function, index) for index in self.passed_indices):
            return 0
        fixed_count = sum(self._passes_case(function, index) for index in others)
        return PASSED if fixed_count == len(others) else 1 + fixed_count

    def find_known_mistake(self, function: Any) -> str:
        """Return the advice of the known mistake that `function` matches on every case, or ""."""
        check = replace(self.check, mistakes=known_mistakes.list_single_mistakes(self.check))
        outcomes = [self.run_case(check, function, case) for case in check.cases]
        advice = known_mistakes.find_known_mistake(check, outcomes)
        is_certain = known_mistakes.has_computed_float(check, outcomes)
        return known_mistakes.remove_confirmation(advice) if is_certain else ""

    def list_extra_results(self, function: Any) -> list[bool]:
        """Return whether `function` passes each extra case that has no empty argument."""
        check = replace(self._direct_check, rtol=max(self.check.rtol, 10.0 ** (2 - STORED_DIGITS)))
        return [
            compare_outcome(check, self.run_case(check, function, case), expected) is None
            for case, expected in check.extra_cases
            if not has_empty_argument(case)
        ]

    def run_case(self, check: Check, function: Any, case: Any) -> Outcome:
        record, _ = execution.run_case(check, function, case)
        self.cost += self.run_cost + COST_PER_NUMBER * len(join_numbers(list_numbers(record)))
        # Without a judge, `apply_judge` would only validate what this process has just encoded.
        return apply_judge(check, case, record) if check.judge or check.options else record

    def _matches_last_case(self, function: Any, mistakes: list[KnownMistake]) -> bool:
        """Return whether `function` matches one of `mistakes` on the last failed case too."""
        index = self.failed_indices[-1]
        numbers = list_numbers(self.run_case(self._direct_check, function, self.check.cases[index]))
        return any(self._are_equal(numbers, list_numbers(x["outcomes"][index])) for x in mistakes)

    def _passes_case(self, function: Any, index: int) -> bool:
        outcome = self.run_case(self.check, function, self.check.cases[index])
        if not self._are_equal(list_numbers(outcome), self._expected[index]):
            return False  # which is much quicker than a comparison that describes the difference
        return compare_outcome(self.check, outcome, self.check.expected[index]) is None

    def _are_equal(self, a: Numbers | None, b: Numbers | None) -> bool:
        return (
            a is not None
            and b is not None
            and are_close(self.check, join_numbers(a), join_numbers(b))
        )

    def _fixes_an_item(self, numbers: Numbers | None) -> bool:
        """Return whether more items of the result are right than were, and all that were."""
        expected = self._expected[self.failed_indices[0]] or {}
        old, new = (
            {key for key in each if are_close(self.check, each[key], expected.get(key, []))}
            for each in (self._actual or {}, numbers or {})
        )
        return new > old

    def _is_near_miss(self, numbers: Numbers | None) -> bool:
        """Return whether `numbers` are a simple function of the right ones."""
        actual = join_numbers(numbers)
        expected = join_numbers(self._expected[self.failed_indices[0]])
        if not any(actual) or len(actual) != len(expected):
            return False
        a, b = actual[0], expected[0]
        if len(set(expected)) > 1:  # then any factor or offset that all share is no coincidence
            if are_close(self.check, [x - a + b for x in actual], expected):
                return True
            if a and are_close(self.check, [x * b / a for x in actual], expected):
                return True
        if not math.isfinite(b) or b == round(b):  # whole numbers are often related by chance
            return False
        candidates = [b * x**power for x in self._factors for power in (1, -1)]
        candidates += b * b, abs(b) ** 0.5, 1 / b, 1 - b
        return len(actual) == 1 and any(are_close(self.check, [a], [each]) for each in candidates)


def _format_first_number(numbers: Numbers | None) -> str:
    """Return the first of `numbers` to three digits. The offset keeps round ones off a tie."""
    return "".join(f"{number + 0.0137:.3g}" for number in join_numbers(numbers)[:1])


def holds_on_extra_cases(before: list[bool], after: list[bool]) -> bool:
    """Return whether an edit breaks no extra case, and fixes nearly all that were failed."""
    if any(old and not new for old, new in zip(before, after, strict=True)):
        return False
    return sum(after) - sum(before) >= MIN_FIXED_FRACTION * before.count(False)


def has_empty_argument(case: Any) -> bool:
    return any(isinstance(x, list | tuple | str | dict) and not x for x in decode_value(case))
