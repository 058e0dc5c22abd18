"""Convert a cell's exception to a short diagnosis for the student and a detailed traceback."""

import errno
import traceback
from collections.abc import Collection

from d2lmini.checks import Mistake
from d2lmini.checks.diagnosis import exceptions
from d2lmini.checks.mistakes import ADVICE
from d2lmini.frameworks import MissingFrameworkError
from d2lmini.grading.models.mistakes import NOT_ATTEMPTED_MESSAGE, MistakeCode
from d2lmini.grading.sandbox import protocol
from d2lmini.grading.sandbox.protocol import TEST_FAILED, CellFailure


def get_exhaustion_reason(error: BaseException) -> str:
    """Return the reason if `error` means that a resource is exhausted, or else ""."""
    if isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError":
        return protocol.OUT_OF_MEMORY
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
        return protocol.OUT_OF_DISK
    if isinstance(
        error, BlockingIOError
    ) or "can't start new thread" in exceptions.summarize_exception(error):
        return protocol.OUT_OF_PROCESSES
    return ""


def build_failure(
    error: BaseException, student_files: Collection[str], hidden: bool
) -> CellFailure:
    """Return the full report of `error`. The grader redacts it for the student."""
    frames = exceptions.get_notebook_frames(error)
    all_frames = traceback.extract_tb(error.__traceback__) if student_files else []
    student_frames = [frame for frame in all_frames if frame.filename in student_files]
    location = [f"Line {frame.lineno} of your code: {frame.line}" for frame in student_frames[-1:]]
    name = next(base.__name__ for base in type(error).__mro__ if base.__module__ == "builtins")
    advice = exceptions.find_exception_advice(error)
    failed_line = [f"The line that failed: {frame.line}" for frame in frames[-1:]]
    if exceptions.is_unanswered(error):
        advice, lines = MistakeCode.NOT_ATTEMPTED, [NOT_ATTEMPTED_MESSAGE]
    elif isinstance(error, MissingFrameworkError):
        name, lines = type(error).__name__, [str(error)]
    elif isinstance(error, Mistake):
        lines = [str(error)]
    elif isinstance(error, SyntaxError):
        advice = ADVICE["syntax"]
        lines = [f"{name}: {error.msg}", f"Line {error.lineno}: {(error.text or '').strip()}"]
    elif isinstance(error, SystemExit):
        advice = "`exit()` ends the whole program. Use `return` to leave a function."
        lines = [advice, *location]
    else:
        lines = [exceptions.summarize_exception(error), *(location or failed_line), advice]
    detail = "".join(traceback.format_list(frames[-5:])) + f"{type(error).__name__}: {error}"
    return CellFailure(
        name=name,
        diagnosis="\n".join(filter(None, lines))[:4000],
        mistake=advice or (TEST_FAILED if name == "AssertionError" else name),
        detail=detail[:5000],
        missing_module=str(error.name) if isinstance(error, ModuleNotFoundError) else "",
        hidden=hidden,
    )
