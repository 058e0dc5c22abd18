"""Record the cells that ran in this kernel, so that a check can tell stale state from a mistake.

When a cell with a syntax error is run, the function from its earlier run lives on. After a restart,
names are missing through no fault of the answer's.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from d2lmini.checks import static_analysis
from d2lmini.checks.diagnosis.exceptions import summarize_exception
from d2lmini.checks.spec import Check


@dataclass(frozen=True)
class CellRun:
    source: str
    cell_id: str | None  # not every front end sends one
    error: str
    rebound_names: frozenset[str]  # the variables that hold another object after this run


_runs: deque[CellRun] = deque(maxlen=1000)
_object_ids: dict[str, int] = {}  # of the notebook's variables, after the latest run
# The grader clears this while it runs a student's cell, into which a check may have been pasted.
IS_TEST_CELL = ContextVar("is_test_cell", default=True)


def is_grading() -> bool:
    """Return whether a failed check must raise: under nbgrader or our grader, in a test's cell."""
    return bool(os.environ.get("NBGRADER_EXECUTION")) and IS_TEST_CELL.get()


def get_shell() -> Any:
    """Return the running IPython shell, or None. This never imports IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def install_recorder() -> None:
    if ipython := get_shell():
        ipython.events.register("post_run_cell", _record_run)
        _record_run(ipython.last_execution_result)  # the cell before the one that imports this


def _record_run(result: Any) -> None:
    if result is None or result.info is None:
        return
    error, error_text = result.error_before_exec or result.error_in_exec, ""
    if isinstance(error, SyntaxError):
        line = (error.text or "").strip()
        error_text = f"line {error.lineno} is not valid Python ({error.msg}): `{line}`"
    elif isinstance(error, KeyboardInterrupt):
        error_text = "it was interrupted"
    elif error is not None:
        error_text = summarize_exception(error)
    object_ids = {name: id(value) for name, value in get_shell().user_ns.items()}
    rebound_names = frozenset(name for name, _ in object_ids.items() - _object_ids.items())
    _object_ids.clear()
    _object_ids.update(object_ids)
    _runs.append(CellRun(result.info.raw_cell, result.info.cell_id, error_text, rebound_names))


def describe_stale_answer(name: str) -> str:
    """Return why the variable `name` is not what its cell now says, or "" if it is."""
    later_runs, defining_run = [], None
    for run in reversed(_runs):
        if name in run.rebound_names:
            defining_run = run
            break
        later_runs.append(run)
    for run in later_runs:
        if defining_run and defining_run.cell_id and run.cell_id:
            if run.cell_id != defining_run.cell_id:
                continue
        elif not _has_definition(run.source, name):
            continue
        if run.error:
            error = run.error.rstrip(".")
            return f"When the cell of `{name}` last ran, it did not finish: {error}."
        if not _has_definition(run.source, name):
            return f"Your cell no longer defines `{name}`. Keep that name."
        break
    return ""


def has_unrun_cells(names: Collection[str], namespace: Collection[str]) -> bool:
    """Return whether one of `names` is missing because no cell that binds it has run."""
    missing_names = [name for name in names if name not in namespace]
    return bool(_runs) and not all(map(_find_binding_runs, missing_names))


@contextmanager
def hide_later_names(check: Check, namespace: dict[str, Any]) -> Iterator[None]:
    """Remove for the block what only the lesson's cells below `check` define.

    Run All and the grader reach the check before those cells.
    """
    hidden_values = {}
    for name in set(check.later_names) & namespace.keys():
        digests = {static_analysis.hash_source(run.source) for run in _find_binding_runs(name)}
        if digests and digests <= set(check.later_cells):
            hidden_values[name] = namespace.pop(name)
    try:
        yield
    finally:
        for name, value in hidden_values.items():
            namespace.setdefault(name, value)


def list_finished_sources() -> list[str]:
    """Return the source of each cell run that raised no error, the latest last."""
    return [run.source for run in _runs if not run.error]


def iter_magic_bodies() -> Iterator[str]:
    """Yield, as Python and the latest first, the body of each cell that ran under a cell magic."""
    for run in reversed(_runs):
        if run.source.lstrip().startswith("%%"):
            yield get_shell().transform_cell(run.source.lstrip().partition("\n")[2])


def _find_binding_runs(name: str) -> list[CellRun]:
    return [
        run
        for run in _runs
        if name in run.rebound_names
        or (name in run.source and name in static_analysis.find_bindings([run.source]))
    ]


def _has_definition(source: str, name: str) -> bool:
    """Return whether `source` defines `name`. It is not parsed, since it may be invalid."""
    name = re.escape(name)
    return bool(re.search(rf"^(?:\s*(?:def|class)\s+{name}\b|{name}\s*=(?!=))", source, re.M))
