"""The exceptions that are reported as a message with no traceback, and with exit code 2.

Any other exception is an internal error: see `logs.report_internal_error`.
"""

from pathlib import Path


class UserError(Exception):
    """The base class, also raised for a cause with no subclass, such as a failed write."""


class InvalidInputError(UserError):
    """A command-line argument or an input file is invalid."""


class SourceNotebookError(UserError):
    """An instructor's source notebook cannot be read, or turned into a student version."""


class UnsupportedFormatError(UserError):
    """A class directory has a format that this release cannot read."""


class EnvironmentUnavailableError(UserError):
    """The sandbox, a kernel or the cluster is unavailable."""


def create_corrupt_file_error(path: Path) -> UserError:
    """Return the error for `path`, a file that d2lmini wrote and cannot parse."""
    return UserError(f"{path} is damaged. Restore it from a copy.")
