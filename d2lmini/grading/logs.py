"""Configure the `d2lmini` logger, and write the tracebacks of internal errors to a log file.

A traceback can quote a hidden test, so only its owner may read the file, and it is never written
where the sandbox allows reading.
"""

import logging
import os
import re
import traceback
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from platformdirs import user_log_path

logger = logging.getLogger("d2lmini")

TOKEN_PATTERN = re.compile(r"((?:token|_xsrf)=|Authorization\W+\w+ )[^\s&'\"]+", re.IGNORECASE)


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_tokens(super().format(record))


def configure_logging(verbose: bool) -> None:
    """Send warnings and errors to stderr, and debug records too if `verbose`."""
    layout = "%(asctime)s %(name)s: %(message)s" if verbose else "d2lmini: %(message)s"
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter(layout))
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)


def redact_tokens(text: str, tokens: Iterable[str] = ()) -> str:
    """Return `text` without `tokens`, and without any token in a URL or a header."""
    for token in filter(None, tokens):
        text = text.replace(token, "[redacted]")
    return TOKEN_PATTERN.sub(r"\1[redacted]", text)


def report_internal_error(error: BaseException, context: str, tokens: Iterable[str] = ()) -> str:
    """Append the traceback of `error` to the log file, and log a message that names the file.

    `context` completes "Internal error in". `tokens` are redacted. Returns the one-line message.
    If no private file can be written, the traceback goes to stderr.
    """
    summary = f"Internal error in {context} ({type(error).__name__})."
    details = redact_tokens("".join(traceback.format_exception(error)), tokens)
    if path := _append_to_log_file(f"{summary}\n{details}"):
        message = f"{summary} The traceback is in {path}"
    else:
        logger.error("%s", details.rstrip())
        message = f"{summary} No private log file can be written, so the traceback went to stderr."
    logger.error("%s", message)
    return message


def _append_to_log_file(text: str) -> Path | None:
    """Return the path of today's log file, or None if it is unwritable or not private."""
    from d2lmini.grading.sandbox.confinement import list_readable_paths  # slow, and rarely needed

    now = datetime.now().astimezone()
    path = user_log_path("d2lmini", appauthor=False) / f"errors-{now:%Y-%m-%d}.log"
    with suppress(OSError):
        if not any(map(path.resolve().is_relative_to, list_readable_paths())):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with open(descriptor, "a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"{now.isoformat(timespec='seconds')} {text}\n")
            return path
    return None
