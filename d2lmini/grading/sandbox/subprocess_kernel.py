"""An unsandboxed kernel for any platform. It communicates over stdin and stdout."""

import os
import sys
import threading
import time
from contextlib import suppress

import psutil

from d2lmini.grading.sandbox.kernel.request_handler import KernelRequestHandler


def main(grader: psutil.Process, modules: list[str]) -> None:
    threading.Thread(target=_exit_with_process, args=[grader], daemon=True).start()
    pipes = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    handler = KernelRequestHandler()
    handler.import_modules(modules)
    handler.serve_requests(*pipes)
    os._exit(0)


def _exit_with_process(grader: psutil.Process) -> None:
    with suppress(psutil.Error):
        while grader.is_running() and grader.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    main(psutil.Process(int(sys.argv[1])), sys.argv[2:])
