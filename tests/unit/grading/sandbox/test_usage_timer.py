"""Time limits count the code's own usage, and not the machine's other load."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest

from d2lmini.cli.main import main
from d2lmini.grading.sandbox import client, usage_timer
from d2lmini.grading.sandbox.protocol import CellRequest, KernelSetup
from tests.support.classes import CourseFixture, make_submission_with_cell

pytestmark = [pytest.mark.linux, pytest.mark.slow]
KERNEL_FACTORIES = {
    "sandboxed": lambda: client.create_kernel((), sandboxed=True),
    "subprocess": lambda: client.create_subprocess_kernel((), inherit_environment=False),
}
BUSY_LOOP = """
import time
end = time.process_time() + {}
while time.process_time() < end:
    pass
"""


@contextmanager
def start_kernel(kind):
    kernel = KERNEL_FACTORIES[kind]()
    try:
        kernel.start(KernelSetup(frozenset()))
        yield kernel
    finally:
        kernel.stop()


@contextmanager
def contend_for_core(kernel):
    """Pin `kernel` and six busy processes to one core. Linux may schedule by session."""
    core = {min(os.sched_getaffinity(0))}
    spin = ["sh", "-c", "while :; do :; done"]
    competitors = [subprocess.Popen(spin, start_new_session=True) for _ in range(6)]
    try:
        for process in [*competitors, *kernel.timer.process_tree]:
            os.sched_setaffinity(process.pid, core)
        yield
    finally:
        for competitor in competitors:
            competitor.kill()
            competitor.wait()


@pytest.mark.parametrize("kind", KERNEL_FACTORIES)
def test_time_spent_waiting_for_a_core_is_not_counted(kind, monkeypatch):
    monkeypatch.setattr(client, "WALL_CLOCK_MARGIN_SECONDS", 3600)
    with start_kernel(kind) as kernel, contend_for_core(kernel):
        reply = kernel.run_request(CellRequest(BUSY_LOOP.format(0.15), "own"), 0.6)
    assert "error" not in reply and kernel.seconds_spent >= 0.1


@pytest.mark.parametrize(
    "source",
    [
        "while True: pass",
        "import time; time.sleep(9999)",
        "import os; os.read(os.pipe()[0], 1)",
        "import time\nwhile True: time.sleep(0.01)",
        "import os; os.system('while true; do :; done')",
    ],
)
def test_infinite_loop_or_blocking_call_times_out(source):
    with (
        start_kernel("sandboxed") as kernel,
        pytest.raises(client.KernelLostError, match="time limit"),
    ):
        kernel.run_request(CellRequest(source, "own"), 0.4)


@pytest.mark.parametrize(
    ("load", "error"), [(5, client.KernelLostError), (100, client.MachineBusyError)]
)
def test_other_platforms_count_sleep_only_while_a_core_is_idle(monkeypatch, load, error):
    other = vars(usage_timer.psutil) | {"LINUX": False, "cpu_percent": lambda percpu: [100, load]}
    monkeypatch.setattr(usage_timer, "psutil", SimpleNamespace(**other))
    monkeypatch.setattr(client, "WALL_CLOCK_FACTOR", 0)
    monkeypatch.setattr(client, "WALL_CLOCK_MARGIN_SECONDS", 1)
    with start_kernel("sandboxed") as kernel, pytest.raises(error):
        kernel.run_request(CellRequest("import time; time.sleep(9999)", "own"), 0.4)


def test_cpu_time_of_exited_children_is_counted():
    command = [sys.executable, "-S", "-c", BUSY_LOOP.format(0.1)]
    source = f"import subprocess\nfor _ in range(4): subprocess.run({command})"
    with start_kernel("sandboxed") as kernel:
        kernel.run_request(CellRequest(source, "own"), 60)
    assert kernel.seconds_spent >= 0.35


def test_wall_clock_timeout_gives_no_score_and_is_retried(tmp_path, monkeypatch):
    course = CourseFixture(tmp_path)
    course.submit("ada", make_submission_with_cell(BUSY_LOOP.format(0.7)))
    with monkeypatch.context() as patch:
        patch.setattr(client, "WALL_CLOCK_FACTOR", 0)
        patch.setattr(client, "WALL_CLOCK_MARGIN_SECONDS", 0.2)
        assert main(course.build_arguments()) == 1
    row = course.read_grades()["ada"]
    assert row["score"] == "" and row["status"] != "graded" and "too busy" in row["note"]
    assert course.grade()["ada"]["score"] == "7"


@pytest.mark.parametrize("sleep_count", [0, 2, 3])
@pytest.mark.parametrize("is_nested", [False, True])
def test_descendants_are_those_that_psutil_finds(sleep_count, is_nested):
    script = "sleep 600 & " * sleep_count + "echo; read line"
    command = ["sh", "-c", f"sh -c '{script}'; true" if is_nested else script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as shell:
        shell.stdout.readline()
        root = psutil.Process(shell.pid)
        actual, expected = usage_timer.list_descendants(root), root.children(recursive=True)
        os.killpg(shell.pid, signal.SIGKILL)
    assert set(actual) == set(expected) and len(actual) == sleep_count + is_nested
