"""Republish the CSV files and the feedback whenever any program changes a mark.

A separate process does it, so that no request waits and so that it finishes if the server is
killed.
"""

import multiprocessing
import os
import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from d2lmini.common.errors import UserError
from d2lmini.grading.logs import report_internal_error
from d2lmini.grading.reports.publisher import publish_reports
from d2lmini.grading.storage.change_detection import MarkWatcher
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import DATABASE_ERRORS, Gradebook, describe_database_error

POLL_INTERVAL_SECONDS = 0.5


class PublisherProcess:
    def __init__(self, root: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(target=_publish_until_closed, args=(root, child_pipe))
        self._process.start()
        child_pipe.close()
        self._error_message = ""

    def read_error_message(self) -> str:
        """Return why publishing currently fails, or "" if it works."""
        try:
            while self._pipe.poll():
                self._error_message = self._pipe.recv()
        except (EOFError, OSError):
            self._error_message = "Their writer has stopped: start `d2lmini mark` again."
        return self._error_message

    def close(self) -> None:
        self._pipe.close()
        self._process.join()


def _publish_until_closed(root: Path, pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches this process too
    if hasattr(os, "nice"):
        os.nice(5)
    published, reported_message, is_server_closed = None, "", False
    with closing(MarkWatcher(open_class(root).database_path)) as watcher:
        while True:
            error_message = ""
            try:
                if (snapshot := watcher.read_snapshot()) != published:
                    _publish_once(root)
                    published = snapshot
            except (UserError, OSError, *DATABASE_ERRORS) as error:
                error_message = describe_database_error(error)
            except Exception as error:
                report_internal_error(error, "publishing the marks")
                return
            if is_server_closed:
                return
            if error_message != reported_message:
                with suppress(OSError):
                    pipe.send(reported_message := error_message)
            # The server sends nothing, so the pipe is readable only once it is closed.
            try:
                is_server_closed = pipe.poll(
                    10 * POLL_INTERVAL_SECONDS if error_message else POLL_INTERVAL_SECONDS
                )
            except OSError:  # Windows raises this for a closed pipe
                is_server_closed = True


def _publish_once(root: Path) -> None:
    class_directory = open_class(root)  # reopened, since `grade` may have changed the settings
    with Gradebook(class_directory.database_path) as gradebook:
        publish_reports(class_directory, gradebook)
