"""A check shows nothing that its own runs cause."""

import sys

from d2lmini.checks.execution import isolate_side_effects


class FailingFinalizer:
    def __del__(self):
        raise RecursionError


def test_unraisable_exception_is_reported_only_outside_a_check(monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda each: reported.append(each.exc_type))
    with isolate_side_effects():
        FailingFinalizer()
    assert not reported
    FailingFinalizer()
    assert reported == [RecursionError]
