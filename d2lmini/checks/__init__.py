"""Checks that name the mistake, for every framework. You need not read them to follow the course.

A check goes through five stages. A new kind of check needs a method in the first stage,
and code in the stage that enforces it:

1. `builder` turns a lesson's `define` into a `spec.Check`. A new field of `Check` also needs
   an entry in `spec.STORED_KEYS`. `solutions` takes the reference from the answer's cell.
2. `execution` runs the answer on a case. Add a helper for probes, as `figures.plotted` is.
   To measure the running answer, record the value in `evaluation.observe_answer`.
3. `evaluation` decides whether it passes. Add a rule on the code in `find_broken_rule`, a reading
   of the result in `apply_judge`, or a result type in `comparison` and `serialization`.
4. `diagnosis` finds the cause of a failure. Add a function to `diagnosers.DIAGNOSERS`.
5. `interactive` shows the `verdict`.

`assertions` and `blocks` serve tests that are written out in the notebook.
"""

from d2lmini.checks.assertions import returns, same
from d2lmini.checks.blocks import exercise, hidden, uses_answers
from d2lmini.checks.builder import define
from d2lmini.checks.execution import call
from d2lmini.checks.figures import plotted, shows
from d2lmini.checks.interactive import verdict
from d2lmini.checks.jit import jitted
from d2lmini.checks.mistakes import Mistake, require
from d2lmini.checks.multiple_choice import choice, key
from d2lmini.checks.session import history, interrupts
from d2lmini.checks.variants import define_variants

__all__ = [
    "Mistake", "call", "choice", "define", "define_variants", "exercise", "hidden", "jitted",
    "key", "plotted", "require", "returns", "same", "shows", "uses_answers", "verdict",
]  # fmt: skip

history.install_recorder()
interrupts.install_handler()
