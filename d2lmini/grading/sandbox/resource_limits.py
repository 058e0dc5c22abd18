"""Memory, disk and process limits for a sandboxed kernel. `usage_timer` measures its time."""

import os
import resource
from contextlib import suppress
from pathlib import Path

import psutil

from d2lmini.common.filesystem import MB
from d2lmini.grading.sandbox.protocol import MAX_DISK_BYTES, MAX_MEMORY_BYTES, MAX_PROCESSES
from d2lmini.grading.sandbox.usage_timer import list_descendants

MAX_THREADS = 1000


def apply_limits(has_own_user: bool) -> None:
    """Set the rlimits of this process and its descendants."""
    data_size = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    # RLIMIT_AS would count the address space that TensorFlow reserves and never uses.
    limits = {
        resource.RLIMIT_DATA: data_size + MAX_MEMORY_BYTES,
        resource.RLIMIT_FSIZE: MAX_DISK_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    if has_own_user:  # otherwise this would count the instructor's threads too
        limits[resource.RLIMIT_NPROC] = MAX_THREADS
    for resource_id, limit in limits.items():
        with suppress(ValueError):  # the existing hard limit is lower
            resource.setrlimit(resource_id, (limit, limit))
    with suppress(OSError):  # make this process the OOM killer's first choice
        Path("/proc/self/oom_score_adj").write_text("1000")


def find_exceeded_limit(directory: Path) -> str:
    """Return the limit that the descendants or `directory` exceed, as a message, or ""."""
    processes = list_descendants(psutil.Process())
    if len(processes) > MAX_PROCESSES:
        return f"started more than {MAX_PROCESSES} processes"
    # RLIMIT_DATA applies per process, and excludes shared memory.
    max_bytes = 2 * MAX_MEMORY_BYTES
    if all(_measure_memory(processes, metric) > max_bytes for metric in ("rss", "pss")):
        return "ran out of memory"
    if _measure_directory(directory) + _measure_unlinked_files(processes) > MAX_DISK_BYTES:
        return f"wrote more than {MAX_DISK_BYTES // MB} MB of files"
    return ""


def _measure_memory(processes: list[psutil.Process], metric: str) -> int:
    """Return the sum of `metric`. RSS is fast, but unlike PSS counts shared pages repeatedly."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            info = process.memory_info() if metric == "rss" else process.memory_full_info()
            total += getattr(info, metric)
    return total


def _measure_directory(directory: Path) -> int:
    total, pending = 0, [str(directory)]
    while pending and total <= MAX_DISK_BYTES:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    total += max(entry.stat(follow_symlinks=False).st_size, 4096)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:  # unreadable or nested too deeply, so its size is unknown
            return MAX_DISK_BYTES + 1
    return total


def _measure_unlinked_files(processes: list[psutil.Process]) -> int:
    """Return the size in bytes of the deleted files that `processes` still have open."""
    sizes = {}
    for process in processes:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                status = descriptor.stat()
                if status.st_nlink == 0:
                    sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())
