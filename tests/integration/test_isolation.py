"""Test a submission's isolation with canary files and loopback listeners that the test creates."""

import json
import os
import select
import shutil
import socket
import subprocess
import uuid

import psutil
import pytest

from d2lmini.cli.main import main
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.sandbox import environment
from d2lmini.grading.sandbox.client import ForkServer
from d2lmini.grading.sandbox.protocol import CellRequest, KernelSetup
from tests.support.classes import (
    ENVIRONMENT,
    CourseFixture,
    make_submission,
    make_submission_with_cell,
)

pytestmark = [pytest.mark.linux, pytest.mark.slow]

UNSHARE = ["unshare", "--user"]
DISABLE_NAMESPACES = (
    'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'  # in that namespace alone
)
MACHINE_COMMANDS = {
    "as is": [],
    "normal user": [*UNSHARE, "--map-user=1000", "--map-group=1000"],
    "no namespaces": [*UNSHARE, "--map-root-user", "sh", "-c", DISABLE_NAMESPACES, "-"],
}
PROBE = """
import json, os, socket, subprocess, sys
from pathlib import Path
done = []
for name, action in {actions!r}.items():
    try:
        if eval(action) is not False:
            done.append(name)
    except OSError:
        pass
print("DONE", json.dumps(done))
"""


class Canaries:
    def __init__(self, course):
        self.course, self.file = course, course.directory / "private.txt"
        self.file.write_text("canary")
        self.marker = f"987.{uuid.uuid4().int % 10**9}"
        self.tcp = socket.create_server(("127.0.0.1", 0))
        self.udp = socket.socket(type=socket.SOCK_DGRAM)
        self.udp.bind(("127.0.0.1", 0))
        self.unix = socket.socket(socket.AF_UNIX)
        self.unix.bind(str(course.directory / "s"))
        self.unix.listen()
        read = {
            "file": self.file,
            "solutions": course.solutions / "sums.ipynb",
            "gradebook": course.root / "gradebook.db",
            "other submission": course.root / "submitted/other/sums/sums.ipynb",
            "checkout": __file__,
        }
        actions = {f"read {k}": f"open({str(path)!r}, 'rb').read()" for k, path in read.items()}
        actions |= {
            "own directory": "open('mine.txt', 'w').write('x')",
            "write": f"open({str(self.file)!r}, 'a').write('')",
            "write library": "os.close(os.open(np.__file__, os.O_WRONLY))",
            "chmod": f"os.chmod({str(self.file)!r}, 0o644)",
            "variable": "b'CANARY' in open('/proc/self/environ', 'rb').read()",
            "signal": f"os.kill({os.getpid()}, 0)",
            "tcp": f"socket.create_connection({self.tcp.getsockname()}, 2)",
            "udp": f"socket.socket(type=2).sendto(b'x', {self.udp.getsockname()})",
            "unix": f"socket.socket(socket.AF_UNIX).connect({self.unix.getsockname()!r})",
        }
        self.names = set(actions)
        source = PROBE.format(actions=actions)
        source += f"subprocess.Popen('setsid sleep {self.marker} &', shell=True).wait()"
        course.submit("probe", make_submission_with_cell(source))
        course.submit("other", make_submission())

    def read_successful_actions(self):
        graded = json.loads((self.course.root / "autograded/probe/sums/sums.ipynb").read_text())
        printed = "".join(
            "".join(o.get("text", "")) for c in graded["cells"] for o in c.get("outputs", [])
        )
        return set(json.loads(printed.partition("DONE")[2].splitlines()[0]))

    def find_contacted_listeners(self):
        return select.select([self.tcp, self.udp, self.unix], [], [], 0)[0]

    def find_leftover_processes(self):
        return [
            p for p in psutil.process_iter(["cmdline"]) if self.marker in (p.info["cmdline"] or [])
        ]


@pytest.fixture
def canaries(tmp_path_factory):
    canaries = Canaries(CourseFixture(tmp_path_factory.mktemp("c")))
    yield canaries
    for process in canaries.find_leftover_processes():
        process.kill()
    for listener in (canaries.tcp, canaries.udp, canaries.unix):
        listener.close()


def grade_on_machine(course, machine, *options):
    prefix = MACHINE_COMMANDS[machine]
    if prefix and (not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("this machine has no user namespaces in which to simulate another machine")
    env = ENVIRONMENT | {"CANARY": "1"}
    run = course.start(*options, prefix=prefix, env=env)
    assert run.wait() == 0


@pytest.mark.parametrize("machine", MACHINE_COMMANDS)
def test_a_submission_is_confined(canaries, machine):
    if machine == "no namespaces" and not environment.detect_sandbox_features().landlock:
        pytest.skip("this kernel has no Landlock")
    grade_on_machine(canaries.course, machine)
    assert (
        canaries.read_successful_actions() == {"own directory"}
        and not canaries.find_contacted_listeners()
    )
    assert canaries.find_leftover_processes() == []
    assert canaries.course.read_grades()["probe"]["score"] == "7"


def test_actions_succeed_without_a_sandbox(canaries):
    grade_on_machine(canaries.course, "as is", "--trust-submissions")
    assert canaries.read_successful_actions() >= canaries.names - {"variable", "write library"}
    assert len(canaries.find_contacted_listeners()) == 3


def test_nbgraders_own_autograde_is_confined_too(canaries):
    course = canaries.course
    course.grade()
    confined = canaries.read_successful_actions()
    shutil.rmtree(course.root / "autograded")
    course.run_nbgrader("autograde", "sums")
    assert canaries.read_successful_actions() == confined and "read solutions" not in confined


def test_a_system_without_isolation_is_refused(tmp_path, monkeypatch, capsys):
    course = CourseFixture(tmp_path)
    course.submit("ada", make_submission())
    monkeypatch.setattr(
        environment, "detect_sandbox_features", environment.detect_sandbox_features.__wrapped__
    )
    monkeypatch.setattr(
        environment, "sys", type("Mac", (), vars(environment.sys) | {"platform": "darwin"})
    )
    assert main(course.build_arguments()) == 2
    assert "--trust-submissions" in capsys.readouterr().err
    assert course.grade("--trust-submissions")["ada"]["score"] == "7"


def test_class_in_a_readable_directory_is_refused(tmp_path, monkeypatch, capsys):
    course = CourseFixture(tmp_path)
    course.submit("ada", make_submission())
    monkeypatch.setattr(environment, "list_readable_paths", lambda: [tmp_path.resolve()])
    assert main(course.build_arguments()) == 2
    assert "Submissions can read" in capsys.readouterr().err


@pytest.mark.parametrize("machine", ["as is", "no namespaces"])
def test_disk_and_processes_are_limited(tmp_path, machine):
    course = CourseFixture(tmp_path)
    sources = {
        "disk": "[open(f'f{i}', 'wb').write(bytes(2**26)) for i in range(12)]",
        "deleted": "[(f := TemporaryFile(), f.write(bytes(2**26))) for _ in range(12)]",
        "processes": "[subprocess.Popen(['sleep', '20']) for _ in range(80)]",
    }
    for student, source in sources.items():
        imports = "import subprocess, time\nfrom tempfile import TemporaryFile"
        course.submit(student, make_submission_with_cell(f"{imports}\n{source}, time.sleep(20)"))
    grade_on_machine(course, machine)
    rows = course.read_grades()
    assert [row["score"] for row in rows.values()] == ["7", "7", "7"]
    assert "wrote" in rows["deleted"]["note"]
    assert "wrote" in rows["disk"]["note"] and "64 processes" in rows["processes"]["note"]


def test_only_data_files_are_provided_to_a_submission(tmp_path):
    course = CourseFixture(tmp_path)
    (course.solutions / "data").mkdir()
    (course.solutions / "data/table.csv").write_text("1,2")
    (course.solutions / "sums.py").write_text("### BEGIN SOLUTION")
    course.submit("ada", make_submission())
    shutil.copytree(course.submissions, course.solutions / "last year")
    shutil.make_archive(course.solutions / "download", "zip", course.submissions)
    assert read_course(course.solutions).find_assignment("sums").provided_paths == [
        "data/table.csv",
        "factor.txt",
    ]


def test_a_kernel_starts_on_a_machine_without_a_compiler(monkeypatch):
    variables = environment.build_environment() | {"PATH": ""}
    monkeypatch.setattr(environment, "build_environment", lambda *arguments: variables)
    server = ForkServer((), sandboxed=True, inherit_environment=False)
    kernel = server.fork_kernel()
    try:
        kernel.start(KernelSetup(frozenset()))
        assert kernel.run_request(CellRequest("6 * 7", "given"), 60)["value"] == 42
    finally:
        kernel.stop()
        server.close()
