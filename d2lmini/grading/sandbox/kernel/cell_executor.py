"""Execute a cell through IPython, one top-level statement at a time, and report the outcome.

A cell passes only if its last statement returns. A student's cell can replace IPython's traceback
handlers and transformers, so a test relies on neither.
"""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import CodeType
from typing import Any

import numpy as np
from IPython.core.error import UsageError
from IPython.core.inputtransformer2 import TransformerManager

from d2lmini.grading.sandbox.kernel import failure_reports
from d2lmini.grading.sandbox.kernel.always_equal import AlwaysEqualDetector
from d2lmini.grading.sandbox.kernel.shell import HeadlessShell
from d2lmini.grading.sandbox.kernel.tamper_protection import TamperGuard
from d2lmini.grading.sandbox.kernel.working_directory import WorkingDirectory
from d2lmini.grading.sandbox.protocol import CellRequest, KernelSetup

# These modules write to a stream on behalf of their caller.
FORWARDING_MODULES = ("d2lmini.grading", "logging", "traceback", "pprint")


class CellExecutor:
    def __init__(
        self,
        shell: HeadlessShell,
        setup: KernelSetup,
        working_directory: WorkingDirectory,
        send_message: Callable[[dict[str, Any]], None],
    ) -> None:
        self.shell, self.send_message = shell, send_message
        self.working_directory = working_directory
        self.guard = (
            TamperGuard(shell.user_ns, setup.answer_names) if setup.tamper_protection else None
        )
        self.plain_transformer = TransformerManager()
        self.student_files = set(working_directory.student_files)  # later, their cells too
        self.always_equal_detector = AlwaysEqualDetector(self.student_files)
        self.failed_import_names: set[str] = set()

    async def execute_cell(self, request: CellRequest) -> dict[str, Any]:
        """Execute `request`, and return the reply without its outputs."""
        shell = self.shell
        self.request, self.statement_index = request, 0
        self.is_hidden = self.continues_after_error = False
        self.error: BaseException | None = None
        shell.suppressed_error = shell.last_value = None
        self.has_reported_failure = False
        shell.enable_figures(request.shows_figures)
        shell.outputs.on_stderr = self._inspect_stderr if request.role == "test" else None
        file_stats = self.working_directory.stat_lesson_files() if request.role == "own" else {}
        with self._configure_shell_for_role():
            result = await self._run_cell()
        if file_stats:
            self.working_directory.restore_lesson_files(file_stats)
        error = self.error or result.error_before_exec or shell.suppressed_error
        if error and failure_reports.get_exhaustion_reason(error):
            raise error
        reply: dict[str, Any] = {"always_equal": self.always_equal_detector.pop_detection()}
        reply["has_reported_failure"] = self.has_reported_failure
        reply["has_written_files"] = bool(self.working_directory.find_written_files())
        if self.guard:
            reply["overridden"] = self.guard.pop_overridden_names()
        if error:
            result.error_in_exec = error
            failure = failure_reports.build_failure(error, self.student_files, self.is_hidden)
            reply["error"] = vars(failure)
        else:
            reply["value"] = _read_credit(shell.last_value, shell.last_repr)
            self.send_message({"statement": self.statement_index})  # a figure can time out too
        with suppress(Exception):
            if request.stop_at is not None and (plt := sys.modules.get("matplotlib.pyplot")):
                plt.close("all")
            shell.events.trigger("post_execute")
            shell.events.trigger("post_run_cell", result)
        return reply

    def _inspect_stderr(self, text: str) -> None:
        """Record a test that reports a failure on stderr, which nbgrader scores as 0.

        Output from the student's code, warnings and a library's progress bars do not count.
        """
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        if any(frame.f_code.co_filename in self.student_files for frame in frames):
            return
        for frame in frames:
            module = str(frame.f_globals.get("__name__"))
            if not module.startswith(FORWARDING_MODULES):
                is_helper = frame.f_code.co_filename.startswith(str(self.working_directory.path))
                is_unittest_failure = module == "unittest.runner" and "FAILED" in text
                is_lesson_code = module in ("__main__", "d2lmini.checks.interactive") or is_helper
                self.has_reported_failure |= is_lesson_code or is_unittest_failure
                return

    @contextmanager
    def _configure_shell_for_role(self) -> Iterator[None]:
        shell, request = self.shell, self.request
        if request.is_student_code and self.guard:
            transformers = list(shell.input_transformers_post)  # they would rewrite provided cells
            with self.guard.undo_module_patches():
                yield
            shell.input_transformers_post[:] = transformers
        elif request.role == "test":
            settings = shell.ast_transformers, shell.ast_node_interactivity
            # A test may itself use `mock.ANY`.
            detects_always_equal = self.guard and "ANY" not in request.source
            shell.ast_transformers = [self.always_equal_detector] if detects_always_equal else []
            shell.ast_node_interactivity = "last_expr"
            try:
                yield
            finally:
                shell.ast_transformers, shell.ast_node_interactivity = settings
        else:
            yield

    async def _run_cell(self) -> Any:
        shell, request = self.shell, self.request
        transformer = self.plain_transformer if request.role == "test" else shell
        python_source, transform_error = request.source, None
        try:
            python_source = transformer.transform_cell(request.source)
        except Exception:
            transform_error = sys.exc_info()
        # Transforming drops blank lines and folds a cell magic, so count from the cell's end.
        self.first_hidden_line = float("inf")
        if request.first_hidden_line is not None:
            lost_line_count = len(request.source.splitlines()) - len(python_source.splitlines())
            self.first_hidden_line = request.first_hidden_line - max(lost_line_count, 0)
        shell.run_statement = self._run_statement
        try:
            return await HeadlessShell.run_cell_async(
                shell,
                request.source,
                store_history=request.store_history,
                transformed_cell=python_source,
                preprocessing_exc_tuple=transform_error,
            )
        finally:
            shell.run_statement = None

    async def _run_statement(self, code: CodeType) -> bool:
        """Execute `code`, and return whether the cell stops here."""
        shell, request = self.shell, self.request
        if self.statement_index == request.stop_at:
            return True
        if self.statement_index:  # the grader assumes 0
            self.send_message({"statement": self.statement_index})
        self.statement_index += 1
        lines = (line for *_, line in code.co_lines() if line)
        self.is_hidden = any(line >= self.first_hidden_line for line in lines)
        shell.input_call_count, shell.last_value, shell.last_repr = 0, None, ""
        if request.is_student_code:
            self.student_files.add(code.co_filename)
        guard = None if request.is_student_code else self.guard
        try:
            context = guard.protect_namespace(code) if guard else nullcontext(shell.user_ns)
            with context as namespace:
                value = eval(code, namespace)
                if code.co_flags & inspect.CO_COROUTINE:
                    await value
        except BaseException as error:
            if failure_reports.get_exhaustion_reason(error):
                self.error = error
                return True
            self.error = self.error or error
            self.continues_after_error |= self._is_environment_error(error, code)
            is_recoverable = request.is_student_code and isinstance(error, Exception)
            return not (self.continues_after_error and is_recoverable)
        return False

    def _is_environment_error(self, error: BaseException, code: CodeType) -> bool:
        """Return whether `error` comes from a missing package, magic or stdin.

        The student may have had them, as on Colab, so the rest of the cell still runs.
        """
        if isinstance(error, ModuleNotFoundError):
            self.failed_import_names.update(code.co_names)
            return True
        is_failed_import = isinstance(error, NameError) and error.name in self.failed_import_names
        return is_failed_import or isinstance(error, UsageError) or self.shell.input_call_count > 0


def _read_credit(value: Any, text: str) -> float | bool | None:
    """Return a test's last `value` if it can be partial credit, or else None.

    nbgrader parses `text`, the value's repr, which NumPy 2 changed for its scalars.
    """
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | float | np.integer | np.floating):
        return float(str(value))  # a float32 0.1 is meant as 0.1
    if value is not None:
        with suppress(TypeError, ValueError):
            return float(text)
    return None
