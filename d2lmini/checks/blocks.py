"""The `with` blocks that turn a cell's success or exception into a verdict of a few lines."""

import ast
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from d2lmini.checks import static_analysis
from d2lmini.checks.diagnosis import exceptions
from d2lmini.checks.formatting import join_with_and
from d2lmini.checks.reachability import find_reachable_code, get_cell_source
from d2lmini.checks.session import history

# The latest exercise's failure, which its hidden part raises again.
_failures: list[Exception] = []
# For each variable that a failed `uses_answers` cell would have set, the names that the cell reads.
_unset_variables: dict[str, set[str]] = {}


@contextmanager
def exercise(name: str) -> Iterator[None]:
    """Run an exercise's visible checks, and print: passed, failed and why, or not attempted.

    A failure ends the block, not the notebook. Only under nbgrader does it also raise.
    """
    _failures.clear()
    try:
        yield
    except Exception as error:
        _failures.append(error)
        if exceptions.is_unanswered(error):
            hint = exceptions.describe_leftover_raise(error)
            print(f"○ {name}: not attempted yet. {hint}".strip())
        else:
            print(f"✗ {name}: not yet.\n{_explain_error(error)}")
        if history.is_grading():
            raise
    else:
        print(f"✓ {name}: passed.")


@contextmanager
def hidden() -> Iterator[None]:
    """Run an exercise's hidden checks. A failure here, or in the visible ones, always raises.

    So no point depends on NBGRADER_EXECUTION, which a student's code could unset.
    """
    if _failures:
        raise _failures.pop()
    yield


@contextmanager
def uses_answers() -> Iterator[None]:
    """Run a provided cell that calls the student's answers, which may be missing or wrong."""
    frame = sys._getframe(2)  # the cell's, past that of `contextmanager`
    try:
        yield
    except Exception as error:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close("all")  # a half-drawn figure would mislead
        cell = static_analysis.parse_or_empty(get_cell_source(frame.f_code))
        namespace = frame.f_globals
        names = static_analysis.find_read_names(cell)
        unset_names = static_analysis.find_free_names(cell) - namespace.keys()
        names = names.union(*(_unset_variables.get(name, ()) for name in unset_names))
        _unset_variables.update(dict.fromkeys(static_analysis.find_bound_names(cell), names))
        print(_describe_failed_cell(error, _find_blank_answers(names, namespace)))


def _describe_failed_cell(error: Exception, blank_answers: list[str]) -> str:
    is_undefined = type(error) is NameError
    if exceptions.is_unanswered(error) or (is_undefined and blank_answers):
        names = blank_answers or list(filter(None, [exceptions.find_stub_name(error)]))
        needed = join_with_and([f"`{name}`" for name in names]) or "an exercise above"
        pronoun = "those" if len(names) > 1 else "that"
        cells = "the cells above and this one" if is_undefined else "this cell"
        return _wrap_text(f"○ This cell needs {needed}. Answer {pronoun}, then run {cells} again.")
    if is_undefined:
        return _wrap_text(
            f"○ Not checked: {error}. Run the cells above first: in JupyterLab, choose Run, then "
            "Run All Above Selected Cell. If they have run, look for a ✗ among them."
        )
    return f"✗ This cell uses your answers above, and stopped.\n{_explain_error(error)}"


def _find_blank_answers(names: set[str], namespace: dict[str, Any]) -> list[str]:
    """Return the stubs that `names` reach, in the order in which they were first defined."""
    code = find_reachable_code([namespace[name] for name in names if name in namespace], namespace)
    stubs = {
        function.__code__.co_qualname.partition(".")[0]
        for function, node in code.functions.items()
        if isinstance(node, ast.FunctionDef)
        and "raise NotImplementedError()" in map(ast.unparse, node.body)
    }
    return [name for name in namespace if name in stubs]


def _wrap_text(text: str, first_indent: str = "") -> str:
    return textwrap.fill(text, 92, initial_indent=first_indent, subsequent_indent="  ")


def _explain_error(error: Exception) -> str:
    lines = exceptions.describe_exception(error).splitlines()
    return "\n".join(_wrap_text(line, first_indent="  ") for line in lines)
