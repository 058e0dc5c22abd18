"""Show an interrupted cell in a few lines. A framework's traceback can have hundreds."""

from types import TracebackType
from typing import Any

from d2lmini.checks.diagnosis.exceptions import get_notebook_frames
from d2lmini.checks.session.history import get_shell


def install_handler() -> None:
    """Handle `KeyboardInterrupt` in the running IPython, unless the user has set a handler."""
    if (ipython := get_shell()) and not ipython.custom_exceptions:
        ipython.set_custom_exc((KeyboardInterrupt,), _show_interrupt)


def _show_interrupt(
    ipython: Any,
    error_type: type[BaseException],
    interrupt: BaseException,
    traceback: TracebackType,
    tb_offset: int | None = None,
) -> None:
    lines = ["KeyboardInterrupt: you stopped this cell. Run it again to start it afresh."]
    for frame in get_notebook_frames(interrupt)[-1:]:
        function = f" in `{frame.name}`" if frame.name.isidentifier() else ""
        lines.append(f"It was at line {frame.lineno}{function}: {frame.line}")
    if not hasattr(interrupt, "_render_traceback_"):
        # IPython shows what this returns in place of the traceback.
        vars(interrupt)["_render_traceback_"] = lambda: lines
    ipython.showtraceback((error_type, interrupt, traceback))
