"""Handle the grader's requests inside a kernel: run a cell, or call an answer on test cases."""

import asyncio
import builtins
import contextvars
import getpass
import importlib
import json
import os
import pickle
import sys
import tempfile
from contextlib import suppress
from typing import Any

from d2lmini.checks.session import history
from d2lmini.common.displays import MAX_CELL_TEXT_LENGTH
from d2lmini.grading.sandbox import protocol
from d2lmini.grading.sandbox.kernel import failure_reports
from d2lmini.grading.sandbox.kernel.answer_observer import AnswerObserver
from d2lmini.grading.sandbox.kernel.cell_executor import CellExecutor
from d2lmini.grading.sandbox.kernel.shell import HeadlessShell
from d2lmini.grading.sandbox.kernel.working_directory import WorkingDirectory

# TensorFlow and MXNet take a second to import these optional dependencies, so they are blocked.
SLOW_OPTIONAL_IMPORTS = ("sklearn", "jax")


class KernelRequestHandler:
    def __init__(self) -> None:
        self.shell = HeadlessShell.create_instance()
        history.install_recorder()  # the checks were imported before there was a shell

    def import_modules(self, modules: list[str]) -> None:
        blocked = [
            name for name in SLOW_OPTIONAL_IMPORTS if not any(name in each for each in modules)
        ]
        sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]
        for module in modules:
            with suppress(ImportError):  # the cell that imports it reports the error
                importlib.import_module(module)
        for name in blocked:
            del sys.modules[name]

    def serve_requests(self, input_descriptor: int, output_descriptor: int) -> None:
        """Handle requests from `input_descriptor` until the grader closes it."""
        requests = open(input_descriptor, "rb", closefd=False)
        self.replies = open(output_descriptor, "w", encoding="ascii", closefd=False)
        os.set_inheritable(output_descriptor, False)
        self.pid = os.getpid()
        self._apply_setup(pickle.load(requests))
        self._send_message({"ready": True})
        # C code and subprocesses write to the descriptors. Their stderr is mostly frameworks' logs.
        self.native_stdout = tempfile.TemporaryFile("a+b", buffering=0)
        os.dup2(self.native_stdout.fileno(), 1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        with suppress(EOFError):
            while True:
                # As in Jupyter, cells run in an event loop, and share their context variables.
                coroutine = self._handle_request(pickle.load(requests))
                task = self.loop.create_task(coroutine, context=self.context)
                self._send_message(self.loop.run_until_complete(task))

    def _send_message(self, message: dict[str, Any]) -> None:
        if os.getpid() != self.pid:  # a cell forked, and this is the child
            os._exit(0)
        self.replies.write(json.dumps(message) + "\n")
        self.replies.flush()

    def _apply_setup(self, setup: protocol.KernelSetup) -> None:
        os.environ["NBGRADER_EXECUTION"] = "autograde"
        builtins.input = getpass.getpass = self.shell.read_input  # type: ignore[assignment]
        working_directory = WorkingDirectory(setup)
        self.cell_executor = CellExecutor(self.shell, setup, working_directory, self._send_message)
        self.answer_observer = AnswerObserver(self.shell.user_ns)
        self.loop, self.context = asyncio.new_event_loop(), contextvars.copy_context()
        asyncio.set_event_loop(self.loop)
        self.shell.open_streams(force=True)  # last, so that an error above reaches the log

    async def _handle_request(self, request: protocol.KernelRequest) -> dict[str, Any]:
        self.shell.open_streams()
        reply: dict[str, Any] = {}
        is_student_code = isinstance(request, protocol.CellRequest) and request.is_student_code
        history.IS_TEST_CELL.set(not is_student_code)
        try:
            if isinstance(request, protocol.CellRequest):
                reply = await self.cell_executor.execute_cell(request)
            elif isinstance(request, protocol.CollectFilesRequest):
                reply["data"] = self.cell_executor.working_directory.collect_files()
            elif isinstance(request, protocol.ObserveRequest):
                reply["data"] = self.answer_observer.record_observation(request)
            elif isinstance(request, protocol.VerdictRequest):
                self.answer_observer.show_verdict(request)
            else:
                reply["data"] = self.answer_observer.compile_check(request)
        except BaseException as error:
            if cause := failure_reports.get_exhaustion_reason(error):
                self._send_message({"exhausted": cause})
                os._exit(1)
            reply["error"] = vars(failure_reports.build_failure(error, (), hidden=False))
        with suppress(OSError):  # a cell may have closed the descriptor
            self.native_stdout.seek(0)
            native_output = self.native_stdout.read(MAX_CELL_TEXT_LENGTH)
            self.shell.outputs.add_text(native_output.decode(errors="replace"))
            self.native_stdout.truncate(0)
        return reply | {"outputs": self.shell.outputs.pop_outputs()}
