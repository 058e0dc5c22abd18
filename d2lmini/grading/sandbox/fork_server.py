"""Import a framework once, then fork a kernel for each request.

The server never receives a solution or a submission, so a kernel cannot find one in its memory. It
must run no TensorFlow operation: that starts threads, on which a forked child would deadlock.
"""

import gc
import json
import os
import signal
import socket
import sys
from functools import partial

from d2lmini.grading.sandbox import confinement, huge_pages, process_monitor, seccomp_filter
from d2lmini.grading.sandbox.confinement import SandboxFeatures
from d2lmini.grading.sandbox.kernel.request_handler import KernelRequestHandler
from d2lmini.grading.sandbox.protocol import KERNEL_REQUEST

MAX_REQUEST_BYTES = 4096
COLLAPSE_FORK_COUNT = 20  # with fewer forks, `collapse_heap` would cost more than it saves
# These are imported only on first use, which every kernel would repeat.
LAZY_MODULES = "_ast_unparse encodings.ascii numpy.random numpy.testing d2lmini.datasets".split()


def main(features: SandboxFeatures | None, modules: list[str]) -> None:
    # A socket pair has no address, so no kernel can connect to it.
    request_socket = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.disable()
    handler = KernelRequestHandler()
    handler.import_modules([*LAZY_MODULES, *modules])
    handler.shell.warm_up()
    if features and features.landlock:
        # py-landlock locates libc on first use, which inside the sandbox requires a compiler.
        confinement.get_landlock_version()
    if features and features.seccomp:
        seccomp_filter.compile_filter(features)
    _serve_forks(request_socket, handler, features)


def _serve_forks(
    request_socket: socket.socket, handler: KernelRequestHandler, features: SandboxFeatures | None
) -> None:
    """Fork a kernel for each KERNEL_REQUEST, and a server for each list of further modules."""
    readable_paths = confinement.list_readable_paths()
    gc.freeze()  # otherwise each kernel's garbage collector would touch, and so copy, every page
    gc.enable()

    def run_child(message: bytes, descriptors: list[int]) -> None:
        request_socket.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        child_socket, descriptor = socket.socket(fileno=descriptors[0]), descriptors[1]
        if message == KERNEL_REQUEST:  # `descriptor` is the kernel's channel
            serve = partial(handler.serve_requests, descriptor, descriptor)
            process_monitor.monitor_kernel(
                serve, descriptor, child_socket, readable_paths, features
            )
        else:  # `descriptor` is the new server's log
            os.dup2(descriptor, 1)
            os.dup2(descriptor, 2)
            os.close(descriptor)
            gc.disable()
            handler.import_modules(message.decode().split())
            _serve_forks(child_socket, handler, features)

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    fork_count = 0
    while (request := socket.recv_fds(request_socket, MAX_REQUEST_BYTES, 2))[1]:
        process_monitor.fork_child(run_child, *request[:2])
        for descriptor in request[1]:
            os.close(descriptor)
        fork_count += 1
        if fork_count == COLLAPSE_FORK_COUNT:
            huge_pages.collapse_heap()
    os._exit(0)  # a framework's normal shutdown takes almost a second


if __name__ == "__main__":
    fields = json.loads(sys.argv[1])
    main(SandboxFeatures(**fields) if fields else None, sys.argv[2:])
