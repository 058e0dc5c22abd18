"""Call a trusted function in a lesson's interpreter. It runs no student code, and no sandbox."""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from d2lmini.grading.sandbox import environment

_processes: dict[Path, subprocess.Popen[bytes]] = {}


class RemoteProcessError(Exception):
    """The process exited before it replied."""


def call_in_interpreter[T](interpreter: Path, function: Callable[..., T], *args: Any) -> T:
    """Return `function(*args)`. This is not thread-safe.

    An exception in another interpreter arrives as `ImportError` if it is one, else `ValueError`.
    """
    if interpreter == environment.RUNNING_INTERPRETER:
        return function(*args)
    request = pickle.dumps((function, args))
    process = _processes.pop(interpreter, None) or _start_process(interpreter)
    assert process.stdin and process.stdout
    try:
        process.stdin.write(request)
        process.stdin.flush()
        result: T
        result, error = pickle.load(process.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        _stop_process(process)
        raise RemoteProcessError(f"{interpreter} exited with code {process.returncode}") from None
    _processes[interpreter] = process
    if error:
        raise error
    return result


def _start_process(interpreter: Path) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        environment.build_python_command("remote_call", interpreter=interpreter),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment.build_environment(interpreter=interpreter),
    )
    atexit.register(_stop_process, process)
    return process


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError, ValueError):
        process.communicate()


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # `function` may print
    reply: tuple[Any, Exception | None]
    while True:
        function, args = pickle.load(sys.stdin.buffer)  # raises EOFError when the grader exits
        try:
            reply = function(*args), None
        except Exception as error:  # the grader may be unable to import the exception's class
            is_import_error = isinstance(error, ImportError)
            reply = None, (ImportError if is_import_error else ValueError)(str(error))
        replies.write(pickle.dumps(reply))
        replies.flush()


if __name__ == "__main__":
    main()
