"""Confine a Linux process with namespaces, Landlock or an unprivileged user."""

import ctypes
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from d2lmini.common.zip_writer import PACKAGE_DIRECTORY, list_site_directories
from d2lmini.grading.sandbox.protocol import MAX_DISK_BYTES

# From linux/sched.h, mount.h, prctl.h and landlock.h.
NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NET = 1 << 17, 1 << 27, 1 << 28, 1 << 29, 1 << 30
NO_SUID_DEV_EXEC, BIND, RECURSIVE, PRIVATE = 2 | 4 | 8, 1 << 12, 1 << 14, 1 << 18
MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, READ_ONLY = 442, -100, 0x8000, 1
SET_PDEATHSIG, SET_DUMPABLE, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 1, 4, 36, 38
CAP_AMBIENT, CAP_AMBIENT_RAISE, CAP_CHOWN, CAPABILITY_VERSION_3 = 47, 2, 0, 0x20080522
# The rights that each Landlock version added: (files, network, scopes). py-landlock's own
# list ends before versions 9 (pathname sockets) and 10 (UDP).
LANDLOCK_RIGHTS = {
    1: ((1 << 13) - 1, 0, 0),
    2: (1 << 13, 0, 0),
    3: (1 << 14, 0, 0),
    4: (0, 0b11, 0),
    5: (1 << 15, 0, 0),
    6: (0, 0, 0b11),
    9: (1 << 16, 0, 0),
    10: (0, 0b1100, 0),
}
# Before version 3, Landlock lets a process truncate any file that its user may write.
MIN_LANDLOCK_VERSION = 3
DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
UNPRIVILEGED_USER_IDS = range(30000, 60000)  # a container often has no ids beyond 65535


@dataclass(frozen=True)
class SandboxFeatures:
    """The mechanisms that confine a kernel. Each of them but seccomp restricts file access."""

    namespaces: bool
    landlock: int  # the ABI version, or 0 if unavailable
    seccomp: bool = True
    switches_user: bool = False

    @property
    def needs_supervisor(self) -> bool:
        """Whether the kernel shares the instructor's user id, file system and process ids."""
        return not (self.namespaces or self.switches_user)


@cache
def _load_libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call_libc(function: str, *args: object) -> int:
    """Return the result of the C library's `function(*args)`. Raise OSError if it is -1."""
    result: int = getattr(_load_libc(), function)(*args)
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def list_readable_paths() -> list[Path]:
    """Return the paths that a submission may read: programs, libraries and this package only."""
    prefixes = ["/", "/usr", "/usr/local", sys.base_prefix, sys.prefix]
    subdirectories = ["bin", "lib", "lib64", "include", "pyvenv.cfg"]
    config_names = ["ld.so.cache", "mime.types", "localtime", "alternatives", "fonts"]
    paths = [Path(prefix, subdirectory) for prefix in prefixes for subdirectory in subdirectories]
    paths += [path for prefix in prefixes for path in _list_shared_data(Path(prefix, "share"))]
    paths += [Path("/etc", name) for name in config_names]
    paths += map(Path, list_site_directories())
    paths += [PACKAGE_DIRECTORY, Path("/sys/devices/system/cpu")]
    existing = {each for path in paths if path.exists() for each in (path, path.resolve())}
    return sorted(path for path in existing if existing.isdisjoint(path.parents))


def _list_shared_data(share: Path) -> list[Path]:
    """Return the paths in `share` except nbgrader's exchange, which holds all submissions."""
    if not (share / "nbgrader").exists():
        return [share]
    return [path for path in share.iterdir() if path.name != "nbgrader" and not path.is_symlink()]


def switch_to_unprivileged_user(directory: Path) -> None:
    """Switch from root to a user id, derived from the pid, that owns only `directory`."""
    user = UNPRIVILEGED_USER_IDS[os.getpid() % len(UNPRIVILEGED_USER_IDS)]
    os.chown(directory, user, user)
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    call_libc("prctl", SET_DUMPABLE, 1, 0, 0, 0)  # otherwise root still owns /proc/self


def enter_namespaces() -> subprocess.Popen[bytes]:
    """Create user and PID namespaces for this process's children. Requires a single thread.

    Returns their init process. When its stdin is closed, Linux kills every process in them.
    """
    user, group = os.geteuid(), os.getegid()
    call_libc("unshare", NEW_USERS | NEW_PIDS)
    Path("/proc/self/setgroups").write_text("deny")
    # Map root to 1000, because as root `tar` tries to change file owners, and fails.
    Path("/proc/self/uid_map").write_text(f"{user or 1000} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group or 1000} {group} 1")
    return _start_init_process()


def _start_init_process() -> subprocess.Popen[bytes]:
    """Start `cat` as pid 1. A fork would copy the page tables of every imported library."""
    # It keeps a capability that a kernel lacks. Otherwise a kernel could open /proc/1/root.
    header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    call_libc("capget", header, sets)
    sets[2] = 1 << CAP_CHOWN  # the inheritable set
    call_libc("capset", header, sets)
    call_libc("prctl", CAP_AMBIENT, CAP_AMBIENT_RAISE, CAP_CHOWN, 0, 0)
    handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # inherited, so that orphans are reaped
    try:
        return subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    finally:
        signal.signal(signal.SIGCHLD, handler)


def enter_private_root(root: Path, readable_paths: list[Path]) -> None:
    """Chroot to `root`, with only `readable_paths` and no network, after `enter_namespaces`."""
    call_libc("unshare", NEW_MOUNTS | NEW_NET | NEW_IPC)
    call_libc("mount", None, b"/", None, RECURSIVE | PRIVATE, None)
    size = f"size={MAX_DISK_BYTES},nr_inodes=50000".encode()
    call_libc("mount", b"tmpfs", bytes(root), b"tmpfs", 0, size)
    for name in ("proc", "tmp", "dev/shm"):
        (root / name).mkdir(parents=True)
    for path in [*readable_paths, *map(Path, DEVICES)]:
        target = f"{root}{path}"
        if path.is_dir():
            os.makedirs(target)
        else:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            Path(target).touch()
        call_libc("mount", bytes(path), os.fsencode(target), None, BIND | RECURSIVE, None)
        _make_read_only(target)
    call_libc("mount", b"proc", bytes(root / "proc"), b"proc", NO_SUID_DEV_EXEC, None)
    # pid_max also limits root, who is exempt from RLIMIT_NPROC. Before Linux 6.14 it was
    # global and not per namespace, so it must not be changed there.
    if [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [6, 14]:
        cpus = Path("/sys/devices/system/cpu/possible").read_text()
        (root / "proc/sys/kernel/pid_max").write_text(str(compute_pid_max(cpus)))
    _make_read_only(root / "proc")
    os.chroot(root)
    os.chdir("/")


def compute_pid_max(possible_cpus: str) -> int:
    """Return a valid pid_max: Linux requires 8 pids per CPU in `possible_cpus`, e.g. "0-127"."""
    cpu_count = max(map(int, re.findall(r"\d+", possible_cpus))) + 1
    return max(1000, 8 * cpu_count)


def get_landlock_version() -> int:
    """Return Landlock's ABI version, or 0 if it is absent or below MIN_LANDLOCK_VERSION."""
    import py_landlock as landlock

    try:
        version = int(landlock.get_abi_version())
    except (landlock.LandlockError, OSError):
        return 0
    return version if version >= MIN_LANDLOCK_VERSION else 0


def restrict_access(version: int, readable_paths: list[Path], writable_paths: list[Path]) -> None:
    """Drop all capabilities. Unless Landlock's `version` is 0, allow only the listed paths."""
    call_libc("prctl", SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if version:
        _apply_landlock(version, readable_paths, writable_paths)
    call_libc("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())


def _apply_landlock(version: int, readable_paths: list[Path], writable_paths: list[Path]) -> None:
    import py_landlock as landlock

    supported = [rights for abi, rights in LANDLOCK_RIGHTS.items() if abi <= version]
    files, network, scopes = (sum(column) for column in zip(*supported, strict=True))
    ruleset = landlock.create_ruleset(landlock.RulesetAttr(files, network, scopes))
    fs = landlock.AccessFs
    rules: dict[Path, int] = dict.fromkeys(readable_paths, fs.EXECUTE | fs.READ_FILE | fs.READ_DIR)
    rules |= dict.fromkeys([*writable_paths, *map(Path, DEVICES)], files)
    for path, access in rules.items():
        if not path.is_dir():
            access &= int(fs.EXECUTE | fs.READ_FILE | fs.WRITE_FILE | fs.TRUNCATE)
        descriptor = os.open(path, os.O_PATH)
        landlock.add_rule(ruleset, landlock.PathBeneathAttr(access, descriptor))
        os.close(descriptor)
    landlock.restrict_self(ruleset, None)
    os.close(ruleset)


def _make_read_only(mount: Path | str) -> None:
    attributes = (ctypes.c_uint64 * 4)(READ_ONLY)
    size = ctypes.c_size_t(ctypes.sizeof(attributes))
    path = os.fsencode(mount)
    call_libc("syscall", MOUNT_SETATTR, AT_FDCWD, path, AT_RECURSIVE, attributes, size)
