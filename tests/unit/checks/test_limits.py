"""What keeps a diagnosis short."""

import gc

import pytest

from d2lmini.checks.diagnosis.mutations.isolation import allows_edits
from d2lmini.checks.limits import defer_full_collections
from d2lmini.checks.spec import Check


@pytest.mark.parametrize(("helper", "expected"), [("call", True), ("jitted", False)])
def test_probe_that_traces_with_jax_gets_no_edits(helper, expected):
    probe = f"def probe(answer, x):\n    return checks.{helper}(answer, x)"
    check = Check("1.1", "answer", ["x"], [], probe=probe, modules={"checks": "d2lmini.checks"})
    assert allows_edits(check) is expected


def test_collection_thresholds_are_restored_after_an_interrupt():
    thresholds = gc.get_threshold()
    with pytest.raises(KeyboardInterrupt), defer_full_collections():
        assert gc.isenabled() and gc.get_threshold()[:2] == thresholds[:2]
        raise KeyboardInterrupt
    assert gc.get_threshold() == thresholds
