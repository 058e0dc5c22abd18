"""Start one kernel, enforce its resource limits, and remove its processes and files."""

import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from d2lmini.grading.sandbox import confinement, resource_limits, seccomp_filter
from d2lmini.grading.sandbox.confinement import SandboxFeatures
from d2lmini.grading.sandbox.seccomp_supervisor import SeccompSupervisor
from d2lmini.grading.sandbox.usage_timer import PID_PAIR, POLL_INTERVAL_SECONDS

# System information that a kernel without a private root directory may read.
# Libraries handle a missing file, but not an existing one that is unreadable:
# scikit-learn's `n_jobs` reads the container's CPU quota.
SYSTEM_INFO_PATHS = [
    *(Path("/proc", name) for name in ("self", "cpuinfo", "meminfo", "stat", "loadavg", "version")),
    *(Path("/etc", name) for name in ("os-release", "debian_version", "lsb-release", "timezone")),
    Path("/sys/fs/cgroup/cpu.max"),
    Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"),
    Path("/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
]


def fork_child(target: Callable[..., object], *args: object) -> int:
    """Run `target(*args)` in a child process that then exits, and return its pid."""
    if pid := os.fork():
        return pid
    try:
        target(*args)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def monitor_kernel(
    serve: Callable[[], None],
    channel: int,
    control_socket: socket.socket,
    readable_paths: list[Path],
    features: SandboxFeatures | None,
) -> None:
    """Run `serve` in a child until it exits, exceeds a limit, or `control_socket` is closed.

    Linux closes the grader's end of that socket even if the grader is killed. If `features` is
    None, the child runs with the user's own privileges and no limits.
    """
    os.setsid()
    # Orphaned descendants are reparented to this process.
    confinement.call_libc("prctl", confinement.SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    directory = Path(tempfile.mkdtemp(prefix="d2lmini-")).resolve()
    monitor_end, kernel_end = socket.socketpair()  # transfers the seccomp listener

    def run_kernel() -> None:
        control_socket.close()
        monitor_end.close()
        if init_process and init_process.stdin:
            init_process.stdin.close()
        os.setsid()
        with kernel_end:
            temp_directory = directory
            if features:
                temp_directory = _confine_process(features, directory, readable_paths, kernel_end)
        _set_parent_death_signal()  # last, because a change of user resets it
        os.environ["TMPDIR"] = tempfile.tempdir = str(temp_directory)
        if features:
            os.environ["HOME"] = str(temp_directory)
        serve()

    children, init_process = [], None
    try:
        if features and features.namespaces:
            init_process = confinement.enter_namespaces()
            children.append(init_process.pid)
        pid = fork_child(run_kernel)
        children.append(pid)
        control_socket.sendall(PID_PAIR.pack(os.getpid(), pid))
        os.close(channel)
        kernel_end.close()
        supervisor = None
        if features and (listeners := socket.recv_fds(monitor_end, 1, 1)[1]):
            supervisor = SeccompSupervisor(listeners[0], directory, features.landlock)
        cause = _wait_for_kernel(pid, control_socket, supervisor, directory if features else None)
        with suppress(OSError):
            control_socket.sendall(cause.encode())
    finally:
        _kill_descendants(children)
        _remove_directory(directory)


def _confine_process(
    features: SandboxFeatures, directory: Path, readable_paths: list[Path], monitor: socket.socket
) -> Path:
    """Confine this process with `features`, and return its writable temporary directory."""
    resource_limits.apply_limits(has_own_user=not features.needs_supervisor)
    if features.namespaces:
        confinement.enter_private_root(directory, readable_paths)
        info_paths, writable_paths = [Path("/proc")], [Path("/tmp"), Path("/dev/shm")]
    elif features.switches_user:
        confinement.switch_to_unprivileged_user(directory)
        info_paths, writable_paths = SYSTEM_INFO_PATHS, [directory, Path("/dev/shm")]
    else:
        (directory / "tmp").mkdir()
        (directory / "shm").mkdir()
        info_paths, writable_paths = SYSTEM_INFO_PATHS, [directory / "tmp"]
    readable_paths = [*readable_paths, *filter(os.path.exists, info_paths)]
    confinement.restrict_access(features.landlock, readable_paths, writable_paths)
    if features.seccomp:
        listener = seccomp_filter.load_filter(features)
        if features.needs_supervisor:
            socket.send_fds(monitor, [b"l"], [listener])
            os.close(listener)
    return writable_paths[0]


def _set_parent_death_signal() -> None:
    confinement.call_libc("prctl", confinement.SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def _wait_for_kernel(
    pid: int, control: socket.socket, supervisor: SeccompSupervisor | None, directory: Path | None
) -> str:
    """Wait until kernel `pid` must be stopped. Return the exceeded limit's message, or ""."""
    events = select.poll()
    events.register(control, select.POLLIN)
    if supervisor:
        events.register(supervisor.listener, select.POLLIN)
    while True:
        next_poll_time = time.monotonic() + POLL_INTERVAL_SECONDS
        while (remaining_seconds := next_poll_time - time.monotonic()) > 0:
            for descriptor, event in events.poll(1000 * remaining_seconds):
                if not supervisor or (descriptor, event) != (supervisor.listener, select.POLLIN):
                    return ""
                supervisor.handle_next_call()
        # The grader normally sees the channel close first, but a fork may be holding it open.
        if pid in _reap_children():
            return ""
        if directory and (cause := resource_limits.find_exceeded_limit(directory)):
            return cause


def _reap_children() -> list[int]:
    """Reap and return the pids of exited children. Zombies would count towards the limit."""
    reaped_pids = []
    with suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            reaped_pids.append(pid)
    return reaped_pids


def _kill_descendants(children: list[int]) -> None:
    """Kill `children`, then any other descendants. Only those need a slow process scan."""
    killed_count = 0
    for pid in children:
        with suppress(ProcessLookupError):  # the whole group at once, so that no new fork escapes
            os.killpg(pid, signal.SIGKILL)
        with suppress(ChildProcessError):  # already reaped, so its pid may have been reused
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            os.kill(pid, signal.SIGKILL)
            killed_count += 1
    for _ in range(killed_count):
        os.wait()
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
            os.wait()


def _remove_directory(directory: Path) -> None:
    try:
        shutil.rmtree(directory)
    except (OSError, RecursionError):  # a read-only or deeply nested directory
        subprocess.run(["chmod", "-R", "u+rwx", directory], stderr=subprocess.DEVNULL)
        subprocess.run(["rm", "-rf", directory], stderr=subprocess.DEVNULL)
