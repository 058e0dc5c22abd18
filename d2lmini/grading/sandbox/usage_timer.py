"""Measure the time that a kernel uses, independently of the machine's load."""

import struct
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

POLL_INTERVAL_SECONDS = 0.25
CPU_INTERVAL_SECONDS = 0.05  # most cells take less time than reading their CPU time does
PID_PAIR = struct.Struct("ii")  # the monitor's pid and the kernel's, as sent to the grader


class UsageTimer:
    """Accumulates a process tree's CPU time, and the time for which all of it is blocked.

    Waiting for a core or a disk counts only in `wall_seconds`. A process monitor works for the
    kernel, so the kernel is not blocked while the monitor runs, but the monitor's CPU time is
    excluded.
    """

    def __init__(self, process_tree: list[psutil.Process], has_monitor: bool) -> None:
        """`process_tree` is the root (a process monitor if `has_monitor`), then its descendants."""
        self.root, self.process_tree, self.has_monitor = process_tree[0], process_tree, has_monitor
        self.cpu_seconds = self.blocked_seconds = self.wall_seconds = 0.0
        self.last_cpu_total, self.last_cpu_update_time = self._sum_cpu_time(), time.monotonic()
        self.skip_idle_time()

    def skip_idle_time(self) -> None:
        """Exclude the time since the last poll, during which the kernel had no request."""
        self.last_poll_time = time.monotonic()

    def update_cpu_time(self) -> None:
        """Update `cpu_seconds`. This does nothing within CPU_INTERVAL_SECONDS of an update."""
        if time.monotonic() - self.last_cpu_update_time < CPU_INTERVAL_SECONDS:
            return
        total = self._sum_cpu_time()
        # The total decreases when a process exits and its parent does not reap it.
        self.cpu_seconds += max(total - self.last_cpu_total, 0)
        self.last_cpu_total, self.last_cpu_update_time = total, time.monotonic()

    def poll_processes(self) -> None:
        """Update the process tree and all three times, at most once per POLL_INTERVAL_SECONDS."""
        elapsed = time.monotonic() - self.last_poll_time
        if elapsed < POLL_INTERVAL_SECONDS:
            return
        elapsed = min(elapsed, 2 * POLL_INTERVAL_SECONDS)  # the grader may have been suspended
        self.skip_idle_time()
        with suppress(psutil.Error):
            self.process_tree = [self.root, *list_descendants(self.root)]
        previous_cpu = self.cpu_seconds
        self.update_cpu_time()
        self.wall_seconds += elapsed
        if not _has_runnable_thread(self.process_tree):
            self.blocked_seconds += max(elapsed - (self.cpu_seconds - previous_cpu), 0)

    def _sum_cpu_time(self) -> float:
        total = 0.0
        for process in self.process_tree:
            with suppress(psutil.Error):
                times = process.cpu_times()
                total += times.children_user + times.children_system
                if not (self.has_monitor and process is self.root):
                    total += times.user + times.system
        return total


def list_descendants(root: psutil.Process) -> list[psutil.Process]:
    """Return the descendants of `root`. psutil scans the whole machine, which is seldom needed."""
    with suppress(OSError, psutil.Error):
        pids = _read_child_pids(root.pid)
        # A monitor has a kernel and an init process. Linux may omit children while others exit.
        if len(pids) <= 2 and not any(map(_read_child_pids, pids)):
            return list(map(psutil.Process, pids))
    return list(root.children(recursive=True))


def _read_child_pids(pid: int) -> list[int]:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return [int(word) for thread in threads for word in (thread / "children").read_bytes().split()]


def _has_runnable_thread(process_tree: Iterable[psutil.Process]) -> bool:
    if not psutil.LINUX:  # no thread states elsewhere, but no thread waits while a core is idle
        return bool(min(psutil.cpu_percent(percpu=True)) > 50)
    for process in process_tree:
        with suppress(OSError, IndexError):  # the process has just exited
            for thread in Path(f"/proc/{process.pid}/task").iterdir():
                state = (thread / "stat").read_bytes().rpartition(b")")[2].split()[0]
                if state in (b"R", b"D"):  # runnable, or waiting for a disk
                    return True
    return False
