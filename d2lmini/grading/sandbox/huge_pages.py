"""Move a process's heap to huge pages, so that a fork has far fewer page tables to copy."""

import ctypes
import re
from contextlib import suppress
from pathlib import Path

from d2lmini.grading.sandbox.confinement import call_libc

MADV_COLLAPSE = 25  # from linux/mman.h
ANONYMOUS_MAPPING = re.compile(rb"(?m)^(\w+)-(\w+) rw-p \w+ 00:00 0 *(?:\[heap\])?$")


def collapse_heap() -> None:
    """Collapse each anonymous mapping of this process, as far as Linux can (6.1 and later)."""
    for addresses in ANONYMOUS_MAPPING.findall(Path("/proc/self/maps").read_bytes()):
        start, end = (int(address, 16) for address in addresses)
        arguments = ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_COLLAPSE
        with suppress(OSError):
            call_libc("madvise", *arguments)
