"""A fork server that is forked from another, or that has collapsed its heap."""

import os
import select
import signal

import pytest

from d2lmini.grading.sandbox.client import ForkServer
from d2lmini.grading.sandbox.fork_server import COLLAPSE_FORK_COUNT
from d2lmini.grading.sandbox.protocol import CellRequest, KernelSetup

pytestmark = pytest.mark.linux


def is_preloaded(server, module):
    kernel = server.fork_kernel()
    try:
        kernel.start(KernelSetup(frozenset()))
        request = CellRequest(f"import sys\n{module!r} in sys.modules", "given")
        return kernel.run_request(request, 60)["value"]
    finally:
        kernel.stop()


def test_child_server_adds_its_modules_and_outlives_its_parent():
    parent = ForkServer(("colorsys",), sandboxed=True, inherit_environment=False)
    child = ForkServer(("wave",), sandboxed=True, inherit_environment=False, parent=parent)
    try:
        assert is_preloaded(child, "colorsys") and not is_preloaded(parent, "wave")
        os.kill(parent.process.pid, signal.SIGKILL)
        select.select([parent.request_socket], [], [], 60)
        assert not parent.is_running() and child.is_running()
        assert is_preloaded(child, "wave")
        parent.close()
        select.select([child.request_socket], [], [], 60)
        assert not child.is_running()
    finally:
        child.close()
        parent.close()


def test_server_forks_kernels_after_collapsing_its_heap():
    server = ForkServer(("colorsys",), sandboxed=True, inherit_environment=False)
    try:
        assert all(is_preloaded(server, "colorsys") for _ in range(COLLAPSE_FORK_COUNT + 2))
    finally:
        server.close()
