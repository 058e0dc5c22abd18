"""The init process of a kernel's PID namespace reaps orphans, and ends with its monitor."""

import pytest

from d2lmini.grading.sandbox import client, environment
from d2lmini.grading.sandbox.protocol import CellRequest, KernelSetup

pytestmark = pytest.mark.linux
REAP_ORPHAN = """import os, subprocess, time
pid = int(subprocess.check_output("sleep 0.05 & echo $!", shell=True))
while os.path.exists(f"/proc/{pid}"):
    time.sleep(0.01)
True"""


@pytest.fixture
def kernel():
    if not environment.detect_sandbox_features().namespaces:
        pytest.skip("this machine has no user namespaces")
    kernel = client.create_kernel((), sandboxed=True)
    kernel.start(KernelSetup(frozenset()))
    yield kernel
    kernel.stop()


def test_orphan_leaves_no_zombie(kernel):
    assert kernel.run_request(CellRequest(REAP_ORPHAN, "given"), 20)["value"] is True


def test_killed_monitor_leaves_no_running_process(kernel):
    source = "import subprocess\nsubprocess.Popen(['sleep', '600'], start_new_session=True)"
    kernel.run_request(CellRequest(source, "given"), 60)
    monitor = kernel.timer.root
    [sleeper] = [each for each in monitor.children(recursive=True) if each.name() == "sleep"]
    monitor.kill()
    sleeper.wait(60)
    assert not sleeper.is_running()
