"""Without namespaces, execute system calls for a submission, on its own files and processes.

This lets `shutil.copy` set a mode and a pool kill its workers, with no access to the instructor's
files or processes. A path argument is in the submission's memory and can change after it is
checked, so the supervisor opens the path, checks the open file, and operates on that descriptor.
"""

import errno
import os
import re
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from d2lmini.grading.sandbox import confinement
from d2lmini.grading.sandbox.confinement import AT_FDCWD
from d2lmini.grading.sandbox.seccomp_filter import (
    PID_ARGUMENT_INDICES,
    SUPERVISED_SYSCALLS,
    resolve_syscall,
)
from d2lmini.grading.sandbox.supervised_calls import SupervisedCall

AT_SYMLINK_NOFOLLOW = 0x100
# The calls that change metadata, with the indices of their descriptor, path and flags arguments.
METADATA_SYSCALLS = {
    "chmod": (None, 0, None),
    "fchmod": (0, None, None),
    "fchmodat": (0, 1, None),
    "chown": (None, 0, None),
    "lchown": (None, 0, None),
    "fchown": (0, None, None),
    "fchownat": (0, 1, 4),
    "utimensat": (0, 1, 3),
}
# The calls that implement semaphores and shared memory, with the indices of their path arguments.
SHARED_MEMORY_SYSCALLS = {
    "openat": [1],
    "link": [0, 1],
    "linkat": [1, 3],
    "unlink": [0],
    "unlinkat": [1],
}
HANDLED_SYSCALLS = [*SUPERVISED_SYSCALLS, *PID_ARGUMENT_INDICES, "openat"]


class SeccompSupervisor:
    def __init__(self, listener: int, directory: Path, landlock_version: int) -> None:
        """The submission writes to `directory`/tmp. Only the supervisor opens `directory`/shm."""
        self.listener, self.directory, self.landlock_version = listener, directory, landlock_version
        self.syscall_names = {resolve_syscall(name): name for name in HANDLED_SYSCALLS}

    def handle_next_call(self) -> None:
        with suppress(OSError):
            call = SupervisedCall(self.listener)
            try:
                call.send_response(self._dispatch_call(call, self.syscall_names[call.number]))
            except OSError as error:
                call.send_response(0, error.errno or errno.EPERM)

    def _dispatch_call(self, call: SupervisedCall, name: str) -> int | None:
        """Return the result of `call`, or None to let Linux execute it."""
        if name in METADATA_SYSCALLS:
            return self._change_metadata(call, name)
        if name in SHARED_MEMORY_SYSCALLS:
            return self._emulate_shared_memory(call, name)
        if name in ("bind", "connect"):
            return self._emulate_socket_call(call, name)
        require_descendant(call.read_integer(PID_ARGUMENT_INDICES[name]))
        return None  # safe, because a blocked caller cannot change an integer argument

    @contextmanager
    def _pin_owned_path(self, path: str, follow_symlinks: bool = True) -> Iterator[str]:
        """Yield a /proc/self/fd path for `path`. Raise EPERM unless the submission owns it."""
        descriptor = os.open(path, os.O_PATH | (0 if follow_symlinks else os.O_NOFOLLOW))
        try:
            pinned = f"/proc/self/fd/{descriptor}"
            if self.directory not in Path(os.readlink(pinned)).parents:
                raise OSError(errno.EPERM, path)
            yield pinned
        finally:
            os.close(descriptor)

    def _change_metadata(self, call: SupervisedCall, name: str) -> int:
        descriptor_index, path_index, flags_index = METADATA_SYSCALLS[name]
        descriptor = AT_FDCWD if descriptor_index is None else call.read_integer(descriptor_index)
        path = "" if path_index is None else call.read_string(path_index)
        flags = 0 if flags_index is None else call.read_integer(flags_index)
        targets_link = name == "lchown" or (path and flags & AT_SYMLINK_NOFOLLOW)
        translated_path = _translate_path(call, path, descriptor)
        with self._pin_owned_path(translated_path, follow_symlinks=not targets_link) as pinned:
            if name == "utimensat":
                times = call.read_memory(2, 32).ljust(32, b"\0") if call.arguments[2] else None
                confinement.call_libc("utimensat", AT_FDCWD, pinned.encode(), times, 0)
            elif "chmod" in name:  # a directory stays readable, so that its size can be measured
                mode = call.read_integer(2 if name == "fchmodat" else 1) & 0o777
                os.chmod(pinned, mode | 0o500 if os.path.isdir(pinned) else mode)
            # chown succeeds and does nothing: `tar` calls it when it runs as root.
        return 0

    def _emulate_shared_memory(self, call: SupervisedCall, name: str) -> int | None:
        """Redirect /dev/shm to a private directory. Other paths are left to Landlock (None)."""
        try:
            arguments = map(call.read_string, SHARED_MEMORY_SYSCALLS[name])
            matches = [re.fullmatch("/dev/shm/([^/]+)", argument) for argument in arguments]
        except OSError:
            return None
        paths = [self.directory / "shm" / match[1] for match in matches if match]
        if len(paths) < len(matches) or paths[0].is_dir():
            return None
        if name == "openat":
            flags = call.read_integer(2)
            open_flags = os.O_RDWR | flags & (os.O_CREAT | os.O_EXCL | os.O_TRUNC)
            with open(os.open(paths[0], open_flags, 0o600), "rb", buffering=0) as file:
                return call.add_descriptor(file.fileno(), flags)
        if name.startswith("link"):
            os.link(paths[0], paths[1])
        else:
            paths[0].unlink()
        return 0

    def _emulate_socket_call(self, call: SupervisedCall, name: str) -> int:
        """Bind or connect a new socket, and replace the caller's descriptor with it."""
        address = call.read_memory(1, call.arguments[2])
        path = os.fsdecode(address[2:].partition(b"\0")[0])
        if not path:  # an abstract address, which is global to the machine
            raise OSError(errno.EACCES, path)
        descriptor = call.read_integer(0)
        fdinfo = (call.proc_directory / "fdinfo" / str(descriptor)).read_text()
        flags = int(fdinfo.partition("flags:")[2].split()[0], 8)
        with socket.socket(socket.AF_UNIX) as new_socket:
            new_socket.setblocking(False)  # the submission must not block the supervisor
            if name == "connect":
                with self._pin_owned_path(_translate_path(call, path)) as pinned:
                    new_socket.connect(pinned)
            else:
                with ThreadPoolExecutor(1) as thread:
                    translated_path = _translate_path(call, path)
                    thread.submit(self._bind_socket, new_socket, translated_path).result()
            new_socket.setblocking(not flags & os.O_NONBLOCK)
            call.add_descriptor(new_socket.fileno(), flags, target_descriptor=descriptor)
        return 0

    def _bind_socket(self, new_socket: socket.socket, path: str) -> None:
        """Bind in a Landlock-restricted thread: a socket stores its path, so that is not pinned."""
        path = os.path.realpath(path)
        confinement.restrict_access(self.landlock_version, [], [self.directory / "tmp"])
        new_socket.bind(path)


def _translate_path(call: SupervisedCall, path: str, descriptor: int = AT_FDCWD) -> str:
    """Return the caller's `path`, relative to `descriptor`, as the supervisor can open it."""
    if path.startswith("/proc/self/"):
        return path.replace("/proc/self", str(call.proc_directory), 1)
    start = call.proc_directory / ("cwd" if descriptor == AT_FDCWD else f"fd/{descriptor}")
    return os.path.join(start, path) if path else str(start)


def require_descendant(target: int) -> None:
    """Raise OSError unless `target` is a descendant's pid or (below -1) process group."""
    try:
        if target > 0:
            ancestors = psutil.Process(target).parents()
            is_descendant = os.getpid() in (ancestor.pid for ancestor in ancestors)
        else:  # a group cannot span sessions, and the kernel started its own session
            is_descendant = target < -1 and -target in _list_descendant_groups()
    except psutil.Error:
        raise OSError(errno.ESRCH, target) from None
    if not is_descendant:
        raise OSError(errno.EPERM, target)


def _list_descendant_groups() -> set[int]:
    groups = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(ProcessLookupError):
            groups.add(os.getpgid(process.pid))
    return groups
