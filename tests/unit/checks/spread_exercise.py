"""One exercise, `spread`, for the tests of defined checks."""

import numpy as np

from d2lmini import checks
from d2lmini.checks import builder, spec
from tests.support.cells import exec_cell

SOURCE = """
@checks.define("0.1", "spread")
def _check(check):
    check.example(np.array([[1.0, 2], [3, 6], [8, 1]]), 2.0, steps="Worked by hand.")
    check.case(np.array([[1.3, -2.1], [0.7, 4.9], [2.2, 0.6], [5.1, 1.7]]), 0.7)
    check.case(np.array([[2.9, 1.1, -3.7], [0.3, 0.8, 6.1]]), 1.9)
    check.case(np.array([[1.7], [-3.1], [5.3], [0.2], [0.9]]), 3.1)
    check.hidden(np.array([[731.904], [2.0], [5.0]]), 0.3)
    check.ban("var", advice="Not with `var`.")

    @check.right("Centre, then square.")
    def spread(X, scale):
        centred = X - X.mean(axis=0)
        return scale * (centred**2).mean(axis=0)

    check.wrong("That centres on the median.", {"X.mean(axis=0)": "np.median(X, axis=0)"})
    check.wrong("That is a sum.", {"2).mean": "2).sum"})
checks.verdict("0.1", "spread")
"""
RIGHT = "return scale * ((X - X.mean(axis=0)) ** 2).mean(axis=0)"


def compile_check(source, **options):
    namespace = {"checks": checks, "np": np}
    key = spec.parse_verdict_call(source)
    exec_cell(source.rpartition("checks.verdict")[0], namespace)
    try:
        return builder.serialize_check(
            *key, provided_names=["np", "table", "helper"], with_mistakes=True, **options
        )
    finally:
        builder.BUILDERS.clear()


DATA = compile_check(SOURCE)
CHECK = spec.Check(**DATA["check"])
CASES = CHECK.cases + DATA["hidden"]
