"""The seccomp allow list of system calls, compiled by libseccomp.

An unlisted call fails with ENOSYS. A call that a new Linux release adds is therefore denied, and
libraries fall back as they do on an older release.
"""

import ctypes
import errno
import os
import socket
import tempfile
from functools import cache

from d2lmini.grading.sandbox.confinement import SandboxFeatures, call_libc

# These affect only the caller, files that it can open, or descriptors that it holds.
ALLOWED_SYSCALLS = """
    brk mmap munmap mremap mprotect madvise msync mincore mlock munlock membarrier mbind
    get_mempolicy set_mempolicy
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile splice
    tee copy_file_range fadvise64 readahead fsync fdatasync flock ftruncate truncate
    creat close close_range dup dup2 dup3 pipe pipe2
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink
    readlinkat getdents getdents64 getcwd chdir fchdir umask
    mkdir mkdirat rmdir rename renameat renameat2 symlink symlinkat mknod mknodat
    select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2 signalfd signalfd4
    listen accept accept4 shutdown getsockname getpeername getsockopt setsockopt
    sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg
    fork vfork execve execveat exit exit_group wait4 waitid
    futex set_tid_address set_robust_list rseq
    prctl arch_prctl getrandom uname sysinfo getcpu getrusage times getrlimit setrlimit capget
    getpid getppid gettid getpgrp getpgid setpgid getsid setsid
    getuid geteuid getresuid getgid getegid getresgid getgroups
    setuid setreuid setresuid setgid setregid setresgid
    getpriority sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_getattr
    sched_get_priority_max sched_get_priority_min
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack pause restart_syscall
    time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer
    setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete
    timerfd_create timerfd_settime timerfd_gettime
""".split()
# Landlock does not cover these, or does so too coarsely. If a submission shares the instructor's
# user id and namespaces, the supervisor decides each call.
SUPERVISED_SYSCALLS = """
    chmod fchmod fchmodat chown lchown fchown fchownat utimensat
    bind connect link linkat unlink unlinkat
""".split()
# Also supervised, unless the pid argument at this index is 0, which means the caller.
PID_ARGUMENT_INDICES = {
    "kill": 0,
    "tgkill": 0,
    "prlimit64": 0,
    "sched_setaffinity": 0,
    "sched_setparam": 0,
    "sched_setscheduler": 0,
    "setpriority": 1,
}
# Only an IPC namespace isolates these.
SYSTEM_V_SYSCALLS = """
    shmget shmat shmdt shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl
""".split()
# These fail with ENOTSUP, which programs that copy files handle, unlike ENOSYS.
XATTR_SYSCALLS = [
    f"{prefix}{operation}xattr"
    for prefix in ("", "l", "f")
    for operation in ("get", "set", "list", "remove")
]
# TCGETS, TCGETS2, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX.
IOCTLS = (0x5401, 0x802C542A, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)
# Duplication, flags, locks and pipe sizes. Not F_SETOWN (it directs signals), leases or F_NOTIFY.
FCNTLS = (0, 1, 2, 3, 4, 5, 6, 7, 36, 37, 38, 1030, 1031, 1032)
NEW_NAMESPACES, SOCKET_TYPE = 0x7E020000, 0xF
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 8, 32


class BpfProgram(ctypes.Structure):
    _fields_ = [("instructions", ctypes.c_ushort), ("code", ctypes.c_char_p)]


def resolve_syscall(name: str) -> int:
    """Return the number of the system call `name`, negative if this architecture lacks it."""
    import pyseccomp as seccomp

    return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))


@cache
def compile_filter(features: SandboxFeatures) -> bytes:
    """Return the BPF program for `features`. The fork server compiles it once for all kernels."""
    import pyseccomp as seccomp
    from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NE, NOTIFY, Arg

    rules = seccomp.SyscallFilter(ERRNO(errno.ENOSYS))
    supervised_action = NOTIFY if features.needs_supervisor else ALLOW

    def add_rules(action: int, names: list[str], *conditions: object) -> None:
        for number in map(resolve_syscall, names):
            if number >= 0:
                rules.add_rule(action, number, *conditions)

    add_rules(ALLOW, ALLOWED_SYSCALLS + (SYSTEM_V_SYSCALLS if features.namespaces else []))
    add_rules(supervised_action, SUPERVISED_SYSCALLS)
    add_rules(ERRNO(errno.ENOTSUP), XATTR_SYSCALLS)
    for name, index in PID_ARGUMENT_INDICES.items():
        # `setpriority` can also target all processes of a user.
        scope_conditions = [Arg(0, EQ, os.PRIO_PROCESS)] if name == "setpriority" else []
        add_rules(ALLOW, [name], *scope_conditions, Arg(index, EQ, 0))
        add_rules(supervised_action, [name], *scope_conditions, Arg(index, NE, 0))
    add_rules(ALLOW, ["clone"], Arg(0, MASKED_EQ, NEW_NAMESPACES, 0))
    # O_RDWR is supervised because semaphores and shared memory use it, and little else does.
    # Access mode 3 (neither read nor write) stays denied, because Landlock does not check it.
    access_modes = {os.O_RDONLY: ALLOW, os.O_WRONLY: ALLOW, os.O_RDWR: supervised_action}
    for mode, action in access_modes.items():
        add_rules(action, ["openat"], Arg(2, MASKED_EQ, os.O_ACCMODE, mode))
        add_rules(ALLOW, ["open"], Arg(1, MASKED_EQ, os.O_ACCMODE, mode))
    # A datagram can be sent to any address, with no `connect` for the supervisor to see.
    local_stream = Arg(0, EQ, socket.AF_UNIX), Arg(1, MASKED_EQ, SOCKET_TYPE, socket.SOCK_STREAM)
    add_rules(ALLOW, ["socket", "socketpair"], *local_stream)
    add_rules(ERRNO(errno.EACCES), ["socket"], Arg(0, NE, socket.AF_UNIX))
    for request in IOCTLS:
        add_rules(ALLOW, ["ioctl"], Arg(1, EQ, request))
    for command in FCNTLS:
        add_rules(ALLOW, ["fcntl"], Arg(1, EQ, command))
    add_rules(ALLOW, ["fallocate"], Arg(1, EQ, 0))  # other modes can exceed RLIMIT_FSIZE
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def load_filter(features: SandboxFeatures) -> int:
    """Install the filter for `features`. If it is supervised, return the listener descriptor."""
    code = compile_filter(features)
    program = BpfProgram(len(code) // 8, code)
    # A signal must not restart a call that the supervisor is already executing.
    flags = NEW_LISTENER | WAIT_KILLABLE if features.needs_supervisor else 0
    number = resolve_syscall("seccomp")
    return call_libc("syscall", number, SET_MODE_FILTER, flags, ctypes.byref(program))
