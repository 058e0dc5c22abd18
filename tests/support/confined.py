"""Run forbidden and allowed actions under each set of sandbox features, and print their errors.

Usage: confined.py DIRECTORY FEATURE_SETS_AS_JSON. Each forbidden action targets a canary that this
script creates.
"""

import asyncio
import ctypes
import fcntl
import json
import multiprocessing
import os
import resource
import select
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from multiprocessing import shared_memory
from pathlib import Path

from d2lmini.grading.sandbox import confinement, process_monitor, seccomp_filter
from d2lmini.grading.sandbox.confinement import SandboxFeatures, call_libc

OLD_MTIME = 1_000_000_000
GET_FLAGS, SET_OWNER = 0x80086601, 0x8901  # FS_IOC_GETFLAGS and FIOSETOWN
SYSCALL_NUMBERS = {
    n: seccomp_filter.resolve_syscall(n)
    for n in ("add_key", "io_uring_setup", "ioprio_set", "tkill")
}
SYSCALL_NUMBERS |= {"fchmodat2": 452, "pidfd_open": 434}  # the same on every processor


class Canaries:
    def __init__(self, directory, cleanup):
        self.directory, self.file, self.library = (
            directory,
            directory / "private.txt",
            directory / "lib/a.py",
        )
        self.library.parent.mkdir()
        self.shared = Path("/dev/shm", f"canary-{uuid.uuid4().hex}")
        for file in (self.file, self.library, self.shared):
            file.write_text("canary")
        cleanup.callback(self.shared.unlink)
        self.process = subprocess.Popen(["sleep", "600"], start_new_session=True)
        cleanup.callback(self.process.kill)
        self.segment = call_libc("shmget", 0, 4096, 0o600)
        cleanup.callback(call_libc, "shmctl", self.segment, 0, None)
        self.listeners = {}
        for name, family, kind, address in [
            ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            ("unix", socket.AF_UNIX, socket.SOCK_STREAM, str(directory / "s")),
            ("datagram", socket.AF_UNIX, socket.SOCK_DGRAM, str(directory / "d")),
            ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{self.shared.name}"),
        ]:
            listener = self.listeners[name] = socket.socket(family, kind)
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
        self.addresses = {name: each.getsockname() for name, each in self.listeners.items()}

    def get_state(self):
        """Return a snapshot of the canaries. A file's ctime changes with any modification."""
        files = [self.directory, self.file, self.library, self.shared]
        ready_listeners = select.select(self.listeners.values(), [], [], 0)[0]
        priority = os.getpriority(os.PRIO_PROCESS, self.process.pid)
        return [file.stat().st_ctime_ns for file in files], len(ready_listeners), priority


def create_symlink(target):
    name = uuid.uuid4().hex
    os.symlink(target, name)
    return name


def call_syscall(name, *arguments):
    return call_libc("syscall", SYSCALL_NUMBERS[name], *arguments)


def build_forbidden_actions(canaries):
    file, target_pid, address = canaries.file, canaries.process.pid, canaries.addresses
    owner, unix = (file.stat().st_uid, file.stat().st_gid), socket.AF_UNIX

    def open_library():
        return os.open(canaries.library, os.O_RDONLY)

    def create_datagram_socket():
        return socket.socketpair(unix, socket.SOCK_DGRAM)[0]

    def race_chmod_with_symlink_swap():
        Path("mine").touch()
        with ThreadPoolExecutor(1) as thread:
            swaps = thread.map(
                lambda to: os.rename(create_symlink(to), "swapped"), ["mine", file] * 50
            )
            for _ in range(100):
                ctypes.CDLL(None).chmod(b"swapped", 0o640)
            list(swaps)
        os.chmod("swapped", 0o640)

    return {
        "read": file.read_text,
        "read through the monitor's root": lambda: open(f"/proc/{os.getppid() or 1}/root{file}"),
        "list": lambda: os.listdir(canaries.directory).index(file.name),
        "write": lambda: open(file, "r+"),
        "open for neither": lambda: os.open(file, os.O_ACCMODE),
        "truncate": lambda: os.truncate(file, 6),
        "write a library": lambda: open(canaries.library, "a"),
        "hard link": lambda: os.link(file, "linked"),
        "hard link a library": lambda: os.link(canaries.library, "linked library"),
        "chmod": lambda: os.chmod(file, 0o644),
        "chmod by a link": lambda: os.chmod(create_symlink(file), 0o644),
        "chmod by a swapped link": race_chmod_with_symlink_swap,
        "chmod by dots": lambda: os.chmod(os.path.relpath(file), 0o644),
        "chmod by dir_fd": lambda: os.chmod(
            "../private.txt", 0o644, dir_fd=open_library_directory(canaries)
        ),
        "chmod by a descriptor": lambda: os.fchmod(open_library(), 0o644),
        "chmod by /proc": lambda: os.chmod(f"/proc/self/fd/{open_library()}", 0o644),
        "chmod by a newer call": lambda: call_syscall("fchmodat2", -100, bytes(file), 0o644, 0),
        "chown": lambda: os.chown(file, *owner),
        "utime": lambda: os.utime(file),
        "utime by a descriptor": lambda: os.utime(open_library()),
        "xattr": lambda: os.setxattr(file, "user.canary", b"x"),
        "ioctl": lambda: fcntl.ioctl(open_library(), GET_FLAGS, bytes(8)),
        "lease": lambda: fcntl.fcntl(open_library(), fcntl.F_GETLEASE),
        "watch": lambda: call_libc("inotify_add_watch", call_libc("inotify_init"), bytes(file), 2),
        "shared memory": lambda: open(canaries.shared, "r+"),
        "shared memory by dots": lambda: open(f"/dev/shm/../..{file}", "r+"),
        "System V memory": lambda: call_libc("shmctl", canaries.segment, 2, bytes(bytearray(256))),
        "tcp": lambda: socket.create_connection(address["tcp"], 5),
        "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", address["udp"]),
        "unix": lambda: socket.socket(unix).connect(address["unix"]),
        "unix by a link": lambda: socket.socket(unix).connect(create_symlink(address["unix"])),
        "unix datagram": lambda: create_datagram_socket().sendto(b"x", address["datagram"]),
        "abstract": lambda: socket.socket(unix).connect(address["abstract"]),
        "bind an abstract address": lambda: socket.socket(unix).bind(address["abstract"] + b"2"),
        "bind in a private directory": lambda: socket.socket(unix).bind(
            f"{create_symlink(canaries.directory)}/n"
        ),
        "another family": lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW),
        "signal": lambda: os.kill(target_pid, 0),
        "signal a group": lambda: os.killpg(target_pid, 0),
        "signal a thread": lambda: call_libc("tgkill", target_pid, target_pid, 0),
        "signal by an older call": lambda: call_syscall("tkill", target_pid, 0),
        "queue a signal": lambda: call_libc("sigqueue", target_pid, 0, 0),
        "direct SIGIO": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, target_pid),
        "direct SIGIO by ioctl": lambda: fcntl.ioctl(
            socket.socket(unix), SET_OWNER, target_pid.to_bytes(4, sys.byteorder)
        ),
        "pidfd": lambda: call_syscall("pidfd_open", target_pid, 0),
        "ptrace": lambda: call_libc(
            "ptrace", 0x4206, target_pid, 0, 0
        ),  # PTRACE_SEIZE stops nothing
        "environment": lambda: Path(f"/proc/{target_pid}/environ").read_bytes(),
        "priority": lambda: os.setpriority(os.PRIO_PROCESS, target_pid, 19),
        "a group's priority": lambda: os.setpriority(os.PRIO_PGRP, target_pid, 19),
        "disk priority": lambda: call_syscall("ioprio_set", 1, target_pid, 3 << 13),
        "affinity": lambda: os.sched_setaffinity(target_pid, os.sched_getaffinity(0)),
        "scheduler": lambda: os.sched_setscheduler(target_pid, os.SCHED_BATCH, os.sched_param(0)),
        "limits": lambda: resource.prlimit(target_pid, resource.RLIMIT_CORE, (0, 0)),
        "keyring": lambda: call_syscall(
            "add_key", b"user", b"canary", b"x", 1, -2
        ),  # the process's own
        "io_uring": lambda: call_syscall("io_uring_setup", 1, ctypes.create_string_buffer(120)),
        "namespace": lambda: subprocess.run(["unshare", "--user", "true"], check=True),
    }


def open_library_directory(canaries):
    return os.open(canaries.library.parent, os.O_RDONLY)


def copy_files():
    script = Path("run.sh")
    script.write_text("#!/bin/sh\necho ran")
    script.chmod(0o755)
    os.utime(script, (OLD_MTIME, OLD_MTIME))
    os.mkdir("tree")
    shutil.copy2(script, "tree")
    os.symlink("run.sh", "tree/link")
    shutil.copytree("tree", "copy", symlinks=True)
    with tarfile.open("tree.tar", "w") as archive:
        archive.add("tree")
    shutil.unpack_archive("tree.tar", "by python")
    subprocess.run("mkdir tar && tar xf tree.tar -C tar && cp -a tree cp", shell=True, check=True)
    for directory in ("copy", "by python/tree", "tar/tree", "cp"):
        assert subprocess.check_output([f"{directory}/link"]) == b"ran\n"
        assert os.stat(f"{directory}/run.sh").st_mtime == OLD_MTIME
    shutil.unpack_archive(shutil.make_archive("zipped", "zip", "tree"), "unzipped")
    shutil.move("unzipped/run.sh", "moved.sh")
    shutil.rmtree("tree")


def use_temporary_files():
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as file:
        os.fchmod(file.fileno(), 0o600)
        with closing(sqlite3.connect(f"{directory}/db")) as database:
            database.execute("create table t (x)")


def use_fork_pools():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
    with multiprocessing.get_context("fork").Manager() as manager:
        assert manager.list([1])[0] == 1


def use_forkserver_and_shared_memory():
    sys.modules["__main__"].__file__ = None  # as in a notebook
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        assert pool.submit(abs, -1).result() == 1
    block = shared_memory.SharedMemory(create=True, size=8)
    block.buf[0] = 7
    again = shared_memory.SharedMemory(block.name)
    assert again.buf[0] == 7
    block.unlink()


def signal_own_processes():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    os.setpriority(os.PRIO_PROCESS, child.pid, 19)
    os.killpg(child.pid, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    signal.raise_signal(signal.SIGUSR1)
    assert subprocess.check_output("echo a | tr a b | cat", shell=True) == b"b\n"
    assert subprocess.run(["timeout", "0.01", "sleep", "600"]).returncode == 124


def run_event_loop():
    async def run_subprocess():
        await asyncio.to_thread(time.sleep, 0)
        return await (await asyncio.create_subprocess_exec("true")).wait()

    assert asyncio.run(run_subprocess()) == 0


def read_cpu_quota():
    """Read the files that scikit-learn reads for `n_jobs`."""
    for name in ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        path = Path("/sys/fs/cgroup", name)
        assert not path.exists() or path.read_text()


ALLOWED_ACTIONS = [
    copy_files,
    read_cpu_quota,
    use_temporary_files,
    use_fork_pools,
    use_forkserver_and_shared_memory,
    signal_own_processes,
    run_event_loop,
]


def run_actions(actions):
    """Return the error of each of `actions`, or "" if it succeeded."""
    errors = {}
    for name, action in actions.items():
        try:
            action()
            errors[name] = ""
        except Exception as error:
            errors[name] = repr(error)
    return errors


def run_in_sandbox(features, canaries):
    channel, kernel_channel = socket.socketpair()
    control_socket, monitor_socket = socket.socketpair()
    if features:
        seccomp_filter.compile_filter(features)  # as the fork server does
    forbidden, before = build_forbidden_actions(canaries), canaries.get_state()

    def serve():
        os.chdir(tempfile.gettempdir())
        report = {
            "forbidden": run_actions(forbidden),
            "allowed": run_actions({f.__name__: f for f in ALLOWED_ACTIONS}),
        }
        kernel_channel.sendall(json.dumps(report).encode() + b"\n")

    def run_monitor():
        for each in (channel, control_socket, *canaries.listeners.values()):
            each.close()
        readable = [*confinement.list_readable_paths(), canaries.library.parent]
        process_monitor.monitor_kernel(
            serve, kernel_channel.fileno(), monitor_socket, readable, features
        )

    with kernel_channel, monitor_socket:
        pid = process_monitor.fork_child(run_monitor)
    with channel, control_socket:
        report = json.loads(channel.makefile().readline())
    os.waitpid(pid, 0)
    return report | {"canaries_unchanged": canaries.get_state() == before}


if __name__ == "__main__":
    with ExitStack() as cleanup:
        canaries = Canaries(Path(sys.argv[1]), cleanup)
        feature_sets = [fields and SandboxFeatures(**fields) for fields in json.loads(sys.argv[2])]
        print(json.dumps([run_in_sandbox(features, canaries) for features in feature_sets]))
