"""An IPython shell that behaves like Jupyter's, without stdin or a front end."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from functools import cached_property
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from d2lmini.common.displays import IMAGE_MIME_TYPES
from d2lmini.grading.sandbox.kernel import output_capture

INSTALL_COMMAND_PATTERN = re.compile(r"\b(pip3?|conda|mamba|apt|apt-get)\b.*\binstall\b")
FRONT_END_MAGICS = ("autosave", "clear", "less", "more", "man", "connect_info")


class HeadlessShell(InteractiveShell):
    outputs: output_capture.OutputCollector
    extension_manager: Any
    display_formatter: Any
    # Replaces IPython's execution of each top-level statement. Returns whether to stop.
    run_statement: Callable[[CodeType], Awaitable[bool]] | None = None
    suppressed_error: BaseException | None = None
    last_value: object = None
    last_repr = ""  # the text/plain of `last_value`
    input_call_count = 0  # calls of input() in the running statement

    @classmethod
    def create_instance(cls) -> "HeadlessShell":
        os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
        cls.__name__ = "ZMQInteractiveShell"  # libraries detect a notebook by this name
        shell: HeadlessShell = cls.instance(
            config=Config({"HistoryManager": {"enabled": False}}),  # it starts a thread
            display_pub_class=output_capture.CapturingDisplayPublisher,
            displayhook_class=output_capture.CapturingDisplayHook,
            colors="nocolor",
        )
        shell.outputs = output_capture.OutputCollector()
        shell.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)
        for magic in ("pip", "conda", "mamba", "micromamba", "uv"):
            shell.register_magic_function(lambda _: shell.system("pip install"), "line", magic)
        for magic in FRONT_END_MAGICS:
            shell.register_magic_function(lambda _: None, "line", magic)
        shell.extension_manager.load_extension("storemagic")
        return shell

    @cached_property
    def db(self) -> Any:
        """The database of `%cd` and `%store`. IPython's own directory is outside the sandbox."""
        from IPython.external.pickleshare import PickleShareDB

        return PickleShareDB(tempfile.mkdtemp())

    def warm_up(self) -> None:
        """Load the fonts and parsers that each kernel's first cell or figure would load."""
        self.run_cell("pass")
        if plt := sys.modules.get("matplotlib.pyplot"):
            plt.plot([0, 1], label=r"$\sigma^2$")
            plt.legend()
            plt.show()
            self.outputs = output_capture.OutputCollector()

    def enable_figures(self, is_enabled: bool) -> None:
        """Choose whether a displayed figure is rendered, or only shown as text."""
        for mime_type in IMAGE_MIME_TYPES:
            if formatter := self.display_formatter.formatters.get(mime_type):
                formatter.enabled = is_enabled

    def open_streams(self, force: bool = False) -> None:
        """Capture stdout and stderr. Unless `force`, a usable stream that a cell set is kept."""
        for name in ("stdout", "stderr"):
            stream = getattr(sys, name, None)
            if force or not hasattr(stream, "write") or getattr(stream, "closed", False):
                setattr(sys, name, output_capture.CapturingStream(self.outputs, name))

    async def run_code(self, code_obj: Any, result: Any = None, *, async_: bool = False) -> bool:
        run, self.run_statement = self.run_statement, None
        try:
            if run is None:  # a nested cell, as in `%%capture` or `%run other.ipynb`
                return bool(await super().run_code(code_obj, result, async_=async_))
            return await run(code_obj)
        finally:
            self.run_statement = run

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        """Use the inline backend, regardless of `gui`."""
        return super().enable_matplotlib("inline")

    def enable_gui(self, gui: str | None = None) -> None:
        """Do nothing, because there is no GUI event loop."""

    def init_virtualenv(self) -> None:
        """Do nothing, because the kernel already uses the grader's environment."""

    def showtraceback(self, *args: Any, **options: Any) -> None:
        """Record an error that a magic such as `%%capture` caught, so that a test still fails."""
        self.suppressed_error = sys.exc_info()[1]

    showsyntaxerror = showindentationerror = showtraceback

    def _format_exception_for_storage(self, exception: Any, *args: Any, **options: Any) -> Any:
        """Skip IPython's slow formatting of a traceback for its unused history."""
        return {"ename": type(exception).__name__, "evalue": "", "traceback": []}

    def system(self, command: str) -> None:
        """Run `command` from a `!` line. IPython's implementation requires a terminal."""
        self.user_ns["_exit_code"] = 0
        if INSTALL_COMMAND_PATTERN.search(command):
            print("Skipped: nothing is installed while a notebook is checked.")
            return
        with subprocess.Popen(
            self.var_expand(command, 1),
            shell=True,
            executable=_find_bash(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            while process.stdout and (chunk := process.stdout.read(2**16)):
                sys.stdout.write(chunk.decode(errors="replace"))
        self.user_ns["_exit_code"] = process.returncode

    def read_input(self, prompt: object = "", stream: object = None) -> str:
        """Return an empty line. Raise EOFError if one statement calls `input()` in a long loop."""
        self.input_call_count += 1
        if self.input_call_count > 1000:
            raise EOFError("nobody can answer input() while a notebook is checked")
        return ""


def _find_bash() -> str | None:
    """Return the path of bash, or None. Notebooks assume that `!` lines run in bash."""
    return "/bin/bash" if os.path.exists("/bin/bash") else None
