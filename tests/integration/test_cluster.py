"""Grading on real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import socket
import subprocess
import sys
import time

import pytest

from d2lmini.cli.main import main
from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.pipeline import executors
from tests.support.classes import (
    CORRECT_ANSWERS,
    ENVIRONMENT,
    CourseFixture,
    make_submission,
    make_submission_with_cell,
)

pytestmark = [pytest.mark.linux, pytest.mark.slow]

pytest.importorskip("distributed")


@pytest.fixture
def start_dask(tmp_path):
    processes = []

    def start_process(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        command += ["--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command, env=ENVIRONMENT, cwd=tmp_path))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start_scheduler(start_dask, tmp_path):
    address_file = tmp_path / "scheduler.json"
    start_dask("scheduler", "--port", "0", "--scheduler-file", str(address_file))
    wait_until(lambda: address_file.exists() and address_file.read_text().endswith("}"))
    return json.loads(address_file.read_text())["address"]


def test_cluster_scores_equal_local_scores_after_a_worker_is_killed(tmp_path, start_dask):
    course = CourseFixture(tmp_path / "course")
    for number in range(12):
        mean = CORRECT_ANSWERS["mean"] if number % 3 else "def mean(values):\n    return 2"
        course.submit(
            f"s{number:02}", make_submission(mean=f"import time\ntime.sleep(0.5)\n{mean}")
        )
    read_source = f"FACTOR = len(open({str(course.solutions / 'sums.ipynb')!r}).read())"
    course.submit(
        "peeks", make_submission_with_cell(read_source)
    )  # loses 4 points if it can read the file
    address = start_scheduler(start_dask, tmp_path)
    workers = [start_dask("worker", address, "--nthreads", "1", "--no-nanny")]
    process = course.start("--scheduler", address)
    wait_until(lambda: len(list(course.root.glob("autograded/*"))) >= 3)
    start_dask("worker", address, "--nthreads", "2", "--no-nanny")
    time.sleep(0.2)
    workers[0].kill()
    assert process.wait(600) == 0
    cluster_grades, course.root = course.read_grades(), tmp_path / "local"
    assert cluster_grades == course.grade()
    assert cluster_grades["peeks"]["score"] == "7" and cluster_grades["s00"]["score"] == "5"


@pytest.mark.parametrize(
    "address",
    [
        "tcp://192.0.2.1:8786",
        "host.invalid:8786",
        "ws://host.invalid",
        "tcp://0.0.0.0:1",
        "tcp://:1",
    ]
    + ["tcp://127.0.0.1.invalid:1", "tcp://host.invalid:1@localhost", "tcp://[::1"],
)
def test_an_unencrypted_address_off_loopback_is_refused(address):
    with pytest.raises(InvalidInputError, match="tls://"):
        executors.require_private_channel(address, "scheduler")  # parses, and opens no socket


@pytest.mark.parametrize("address", ["localhost:1", "tcp://[::1]:1", "tls://host.invalid:1"])
def test_loopback_and_tls_addresses_are_accepted(address):
    assert executors.require_private_channel(address, "scheduler") is None


def test_the_address_is_checked_before_any_connection(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        executors, "_probe_scheduler", lambda address: pytest.fail("tried to connect")
    )
    course = CourseFixture(tmp_path)
    course.submit("ada", make_submission())
    assert main(course.build_arguments("--scheduler", "tcp://host.invalid:8786")) == 2
    assert "unencrypted" in capsys.readouterr().err and not course.root.exists()


def test_unreachable_scheduler_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(executors, "CONNECT_TIMEOUT_SECONDS", 1)
    course = CourseFixture(tmp_path)
    course.submit("ada", make_submission())
    with socket.socket() as closed_port:  # bound, and not listening
        closed_port.bind(("127.0.0.1", 0))
        assert (
            main(
                course.build_arguments(
                    "--scheduler", f"tcp://127.0.0.1:{closed_port.getsockname()[1]}"
                )
            )
            == 2
        )
    assert "cannot be reached" in capsys.readouterr().err


def test_scheduler_without_workers_is_reported(tmp_path, start_dask, monkeypatch, capsys):
    monkeypatch.setattr(executors, "WORKER_TIMEOUT_SECONDS", 1)
    course, address = CourseFixture(tmp_path / "course"), start_scheduler(start_dask, tmp_path)
    course.submit("ada", make_submission())
    assert main(course.build_arguments("--scheduler", address)) == 2
    assert "has no workers" in capsys.readouterr().err
    monkeypatch.setattr(executors, "CONNECT_TIMEOUT_SECONDS", 1)
    assert main(course.build_arguments("--scheduler", address.replace("tcp", "tls"))) == 2
    assert "TLS settings" in capsys.readouterr().err
