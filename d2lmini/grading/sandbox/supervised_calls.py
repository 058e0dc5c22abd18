"""A system call that is blocked until the supervisor responds. See seccomp_unotify(2)."""

import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path

# From linux/seccomp.h. libseccomp can respond only in the process that loaded the filter, and
# cannot transfer a descriptor.
RECEIVE, SEND, ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
NOTIFICATION = struct.Struct("=QIIiIQ6Q")
CONTINUE, SET_DESCRIPTOR = 1, 1
PATH_MAX = 4096


class SupervisedCall:
    def __init__(self, listener: int) -> None:
        """Receive the next call from `listener`. Raise OSError if the caller was interrupted."""
        self.listener = listener
        message = bytearray(NOTIFICATION.size)
        fcntl.ioctl(listener, RECEIVE, message)
        fields = NOTIFICATION.unpack(message)
        self.id, self.thread_id, _, self.number, _, _, *self.arguments = fields
        self.proc_directory = Path(f"/proc/{self.thread_id}")

    def read_integer(self, index: int) -> int:
        """Return argument `index` as a C `int`: its low 32 bits, signed."""
        return int((self.arguments[index] + 2**31) % 2**32 - 2**31)

    def read_memory(self, index: int, size: int) -> bytes:
        """Return a copy of `size` bytes at argument `index`. The caller can still change them."""
        with open(self.proc_directory / "mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), min(size, PATH_MAX), self.arguments[index] % 2**63)

    def read_string(self, index: int) -> str:
        if not self.arguments[index]:
            return ""
        return os.fsdecode(self.read_memory(index, PATH_MAX).partition(b"\0")[0])

    def add_descriptor(
        self, descriptor: int, flags: int, target_descriptor: int | None = None
    ) -> int:
        """Duplicate `descriptor` into the calling process, and return its number there."""
        target = (0, 0) if target_descriptor is None else (SET_DESCRIPTOR, target_descriptor)
        fields = self.id, target[0], descriptor, target[1], flags & os.O_CLOEXEC
        message = bytearray(struct.pack("=QIIiI", *fields))
        return int(fcntl.ioctl(self.listener, ADD_DESCRIPTOR, message))

    def send_response(self, value: int | None, error: int = 0) -> None:
        """Complete the call with `value` or `error`. With a `value` of None, Linux executes it."""
        fields = self.id, value or 0, -error, CONTINUE if value is None else 0
        with suppress(OSError):  # the caller was interrupted, or has exited
            fcntl.ioctl(self.listener, SEND, struct.pack("=QqiI", *fields))
