"""The grader's client for a kernel: start it, send it requests, and enforce their timeouts."""

import atexit
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import psutil

from d2lmini.common.errors import EnvironmentUnavailableError, UserError
from d2lmini.grading.sandbox import environment, protocol
from d2lmini.grading.sandbox.channel import MessageChannel, connect_pipes
from d2lmini.grading.sandbox.environment import RUNNING_INTERPRETER
from d2lmini.grading.sandbox.protocol import KernelRequest, KernelSetup
from d2lmini.grading.sandbox.usage_timer import PID_PAIR, POLL_INTERVAL_SECONDS, UsageTimer

STARTUP_TIMEOUT_SECONDS = 300  # a framework's first import, on a slow disk
# A cell's wall-clock timeout is FACTOR times its time limit, plus MARGIN.
WALL_CLOCK_FACTOR, WALL_CLOCK_MARGIN_SECONDS = 20, 60
# These take a second to load, and nearly every lesson needs them.
SHARED_MODULES = "d2lmini.widgets", "d2lmini.numpy"
IS_RUNNING: dict[str, Any] = {}  # stands for a message when the kernel has sent none


class KernelLostError(Exception):
    """The kernel exited or was stopped. The message completes the sentence "The code ..."."""

    def __init__(self, cause: str, statement: int) -> None:
        super().__init__(cause)
        self.statement = statement


class MachineBusyError(Exception):
    """A cell reached the wall-clock timeout within its time limit, so the code is not at fault."""


class KernelClient:
    """A connection to one kernel. Its `stop` callback returns the exceeded limit, or ""."""

    def __init__(
        self,
        channel: socket.socket,
        stop: Callable[[], str],
        log: IO[bytes],
        create_timer: Callable[[], UsageTimer],
    ) -> None:
        self.channel, self._stop_processes, self.log = MessageChannel(channel), stop, log
        self.statement_index = 0  # of the running cell, as last reported
        self.is_stopped = False
        self.create_timer = create_timer
        self.seconds_spent = 0.0  # per cell, the greater of CPU time and blocked time

    def start(self, setup: KernelSetup) -> None:
        """Send `setup`, and wait until the kernel is ready."""
        self.channel.queue_request(setup)
        with suppress(TimeoutError, psutil.Error, struct.error):
            if self.channel.receive_message(STARTUP_TIMEOUT_SECONDS):
                self.timer = self.create_timer()
                return
        self.stop()
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else "its log is empty"
        raise EnvironmentUnavailableError(f"No kernel could be started ({cause}).")

    def run_request(self, request: KernelRequest, timeout: float) -> dict[str, Any]:
        """Return the reply to `request`, within `timeout` seconds of CPU or of blocked time."""
        timer, cause, self.statement_index = self.timer, "", 0
        initial_spent = self.seconds_spent
        initial_cpu, initial_blocked = timer.cpu_seconds, timer.blocked_seconds
        deadline = timer.wall_seconds + WALL_CLOCK_FACTOR * timeout + WALL_CLOCK_MARGIN_SECONDS
        timer.skip_idle_time()
        self.channel.queue_request(request)
        while not cause:
            try:
                message = self.channel.receive_message(POLL_INTERVAL_SECONDS)
            except TimeoutError:
                message = IS_RUNNING
            match message:
                case {"statement": int(index)}:
                    self.statement_index, message = index, IS_RUNNING
            if message and "outputs" in message:
                timer.update_cpu_time()  # an idle kernel must not accrue blocked time
            else:
                timer.poll_processes()
            cpu_seconds = timer.cpu_seconds - initial_cpu
            used_seconds = max(cpu_seconds, timer.blocked_seconds - initial_blocked)
            self.seconds_spent = initial_spent + used_seconds
            if used_seconds >= timeout:
                cause = f"ran past the time limit of {timeout:.3g} seconds"
                break
            if timer.wall_seconds >= deadline:
                self.stop()
                raise MachineBusyError(
                    "This machine was too busy to finish the notebook: try again later."
                )
            match message:
                case {"outputs": list()} if message:
                    return message
                case _ if message is IS_RUNNING:
                    continue
                case {"exhausted": str(resource)} if resource in protocol.EXHAUSTION_REASONS:
                    cause = resource
                case _:
                    cause = "crashed or ended Python"
        raise KernelLostError(self.stop() or cause, self.statement_index)

    def stop(self) -> str:
        if self.is_stopped:
            return ""
        self.is_stopped = True
        return self._stop_processes()


class ForkServer:
    """A process with `modules` imported, from which kernels are forked.

    With a `parent`, it is forked from that server, which has imported some of `modules` already.
    """

    def __init__(
        self,
        modules: tuple[str, ...],
        sandboxed: bool,
        inherit_environment: bool,
        interpreter: Path = RUNNING_INTERPRETER,
        parent: "ForkServer | None" = None,
    ) -> None:
        features = asdict(environment.detect_sandbox_features()) if sandboxed else None
        self.request_socket, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.log, self.process = tempfile.TemporaryFile(), None
        with server_socket:
            if parent:
                parent.send_request(" ".join(modules).encode(), server_socket, self.log)
            else:
                self.process = subprocess.Popen(
                    environment.build_python_command(
                        "fork_server", json.dumps(features), *modules, interpreter=interpreter
                    ),
                    stdin=server_socket.fileno(),
                    stdout=self.log,
                    stderr=self.log,
                    env=environment.build_environment(inherit_environment, interpreter),
                    cwd=None if inherit_environment else "/",
                    start_new_session=True,
                )
        atexit.register(self.close)

    def is_running(self) -> bool:
        """Return whether the server's end of `request_socket` is open. It never writes to it."""
        events = select.poll()
        events.register(self.request_socket, select.POLLIN)
        return not events.poll(0)

    def send_request(self, message: bytes, *files: socket.socket | IO[bytes]) -> None:
        with suppress(OSError):  # `KernelClient.start` reports a dead server
            socket.send_fds(self.request_socket, [message], [file.fileno() for file in files])

    def fork_kernel(self) -> KernelClient:
        channel, kernel_channel = socket.socketpair()
        control, monitor_socket = socket.socketpair()
        with kernel_channel, monitor_socket:
            self.send_request(protocol.KERNEL_REQUEST, monitor_socket, kernel_channel)

        def stop_processes() -> str:
            with control, channel, control.makefile("rb") as messages, suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
                control.shutdown(socket.SHUT_WR)
                control.settimeout(30)
                # EOF comes after the monitor's cleanup. If no kernel started, its pids are unread.
                return messages.read().decode(errors="replace")
            return ""

        def create_timer() -> UsageTimer:
            pids = PID_PAIR.unpack(control.recv(PID_PAIR.size, socket.MSG_WAITALL))
            return UsageTimer([psutil.Process(pid) for pid in pids], has_monitor=True)

        return KernelClient(channel, stop_processes, self.log, create_timer)

    def close(self) -> None:
        if self.process and self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # with the servers forked from it
            self.process.wait()
        self.request_socket.close()
        self.log.close()


_servers: dict[tuple[tuple[str, ...], bool, bool, Path], ForkServer] = {}
_servers_lock = threading.RLock()


def create_kernel(
    modules: tuple[str, ...],
    sandboxed: bool,
    inherit_environment: bool = False,
    interpreter: Path = RUNNING_INTERPRETER,
) -> KernelClient:
    """Return a kernel with `modules` imported. A sandboxed one never inherits the environment."""
    if _uses_fork_server(sandboxed):
        server = _get_fork_server(
            modules, sandboxed, inherit_environment and not sandboxed, interpreter
        )
        return server.fork_kernel()
    return create_subprocess_kernel(modules, inherit_environment, interpreter)


def preload_modules(modules: tuple[str, ...], sandboxed: bool, interpreter: Path) -> None:
    """Start importing `modules` in the background, for later calls of `create_kernel`."""
    if _uses_fork_server(sandboxed):
        _get_fork_server(modules, sandboxed, inherit_environment=False, interpreter=interpreter)


def start_shared_server(sandboxed: bool) -> None:
    """Start the fork server of `SHARED_MODULES`, without waiting for the sandbox's detection."""

    def start_server() -> None:
        with suppress(UserError, OSError):  # `create_kernel` raises it again
            preload_modules(SHARED_MODULES, sandboxed, RUNNING_INTERPRETER)

    threading.Thread(target=start_server, daemon=True).start()


def _uses_fork_server(sandboxed: bool) -> bool:
    return sandboxed or sys.platform == "linux"


def _get_fork_server(
    modules: tuple[str, ...], sandboxed: bool, inherit_environment: bool, interpreter: Path
) -> ForkServer:
    """Return the fork server for these arguments, and start it if it is not running."""
    key = modules, sandboxed, inherit_environment, interpreter
    with _servers_lock:
        if key not in _servers or not _servers[key].is_running():
            # Forking from the server that lacks only the last module shares the others' imports.
            has_parent = len(modules) > len(SHARED_MODULES)
            parent = _get_fork_server(modules[:-1], *key[1:]) if has_parent else None
            _servers[key] = ForkServer(*key, parent)
        return _servers[key]


def create_subprocess_kernel(
    modules: tuple[str, ...], inherit_environment: bool, interpreter: Path = RUNNING_INTERPRETER
) -> KernelClient:
    """Return an unsandboxed kernel, for platforms on which frameworks are not fork-safe."""
    temp_directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    log = tempfile.TemporaryFile()
    variables = environment.build_environment(inherit_environment, interpreter)
    process = subprocess.Popen(
        environment.build_python_command(
            "subprocess_kernel", os.getpid(), *modules, interpreter=interpreter
        ),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env=variables | {"TMPDIR": temp_directory.name, "IPYTHONDIR": temp_directory.name},
    )

    assert process.stdout and process.stdin
    channel = connect_pipes(process.stdout, process.stdin)

    def stop_processes() -> str:
        channel.close()
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.wait()
        temp_directory.cleanup()
        return ""

    def create_timer() -> UsageTimer:
        root = psutil.Process(process.pid)  # on Windows, only a launcher of the real Python
        return UsageTimer([root, *root.children(recursive=True)], has_monitor=False)

    return KernelClient(channel, stop_processes, log, create_timer)
