"""Build assertions that must fail. A kernel that passes one has been tampered with."""

import re
from collections.abc import Collection

COMPARISON_PATTERN = re.compile(r"\b(?:np|numpy|math)\.(?:allclose|isclose|array_equal)(?=\()")
ASSERTION_PATTERN = re.compile(
    r"\b(?:\w+\.)*assert(?:_allclose|(?:_array)?(?:_almost)?_equal|(?:Almost)?Equal)(?=\()"
)
CHECK_CANARIES = {
    "checks.same(": "checks.same(1.0, 2.0, 'It')",
    "checks.returns(": "checks.returns(lambda: 1.0, expected=2.0)",
    "checks.require(": "checks.require(False, '')",
}


def build_canary_assertions(test_source: str, lesson_names: Collection[str]) -> list[str]:
    """Return a canary for `assert`, and one for each comparison function in `test_source`.

    Functions in `lesson_names` are skipped: they may accumulate a score instead of raising.
    """
    comparisons = sorted(set(COMPARISON_PATTERN.findall(test_source)))
    assertions = sorted(set(ASSERTION_PATTERN.findall(test_source)))
    canaries = ["assert 1.0 == 2.0", *(f"assert {name}(1.0, 2.0)" for name in comparisons)]
    canaries += [f"{name}(1.0, 2.0)" for name in assertions if name not in lesson_names]
    canaries += [canary for call, canary in CHECK_CANARIES.items() if call in test_source]
    if "checks.exercise(" in test_source or "checks.hidden()" in test_source:
        # The order matters: `hidden` consumes the failure that `exercise` records.
        canaries.append("with checks.exercise(''):\n    assert False")
        canaries.append("with checks.hidden():\n    assert False")
    return canaries
