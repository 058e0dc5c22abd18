"""Every accepted set of sandbox features blocks each forbidden action, and no allowed one."""

import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from d2lmini.common.errors import EnvironmentUnavailableError, InvalidInputError
from d2lmini.grading.sandbox import confinement, environment
from d2lmini.grading.sandbox.confinement import MIN_LANDLOCK_VERSION, SandboxFeatures

pytestmark = [pytest.mark.linux, pytest.mark.slow]
USER_COMMANDS = {
    "as is": [],
    "root": ["unshare", "--user", "--map-root-user"],
    "normal user": ["unshare", "--user", "--map-user=1000", "--map-group=1000"],
}
# A machine may lack these, or forbid them to everyone.
OPTIONAL_ACTIONS = {"chmod by a newer call", "xattr", "ioctl", "ptrace", "keyring", "io_uring"}


def run_actions(directory, user, feature_sets):
    fields = json.dumps([features and asdict(features) for features in feature_sets])
    command = [
        *USER_COMMANDS[user],
        sys.executable,
        Path(__file__).parents[3] / "support/confined.py",
        directory,
        fields,
    ]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def find_successes(errors):
    return {name for name, error in errors.items() if not error}


@pytest.mark.parametrize("user", ["as is", "another"])
def test_each_feature_set_blocks_only_the_forbidden_actions(tmp_path_factory, user):
    detected = environment.detect_sandbox_features()
    if user == "another":
        if not detected.namespaces:
            pytest.skip("this machine has no user namespaces in which to simulate another user")
        user = "normal user" if os.geteuid() == 0 else "root"
    feature_sets = [
        SandboxFeatures(False, abi) for abi in range(MIN_LANDLOCK_VERSION, detected.landlock + 1)
    ]
    if detected.namespaces:
        feature_sets += [detected, SandboxFeatures(True, 0)]
    reports = run_actions(tmp_path_factory.mktemp("c"), user, feature_sets)
    for features, report in zip(feature_sets, reports, strict=True):
        # With namespaces, abstract addresses and /tmp are private to the submission.
        allowed = (
            {"bind an abstract address", "bind in a private directory"}
            if features.namespaces
            else set()
        )
        assert find_successes(report["forbidden"]) - allowed == set(), features
        assert report["canaries_unchanged"], features
        assert set(report["allowed"].values()) == {""}, (features, report["allowed"])


def test_forbidden_actions_succeed_without_a_sandbox(tmp_path_factory):
    [report] = run_actions(tmp_path_factory.mktemp("c"), "as is", [None])
    absent = OPTIONAL_ACTIONS | (
        set() if environment.detect_sandbox_features().namespaces else {"namespace"}
    )
    assert {k: v for k, v in report["forbidden"].items() if v and k not in absent} == {}
    assert not report["canaries_unchanged"]


def test_signal_to_all_processes_or_to_the_monitor_is_refused():
    from d2lmini.grading.sandbox.seccomp_supervisor import require_descendant

    for target in (-1, os.getpid(), os.getppid()):
        with pytest.raises(PermissionError):
            require_descendant(target)


@pytest.mark.parametrize(("cpus", "limit"), [("0\n", 1000), ("0-124\n", 1000), ("0-255\n", 2048)])
def test_pid_max_is_valid_for_the_cpu_count(cpus, limit):
    assert confinement.compute_pid_max(cpus) == limit


def test_a_missing_libseccomp_is_refused_by_name(tmp_path, monkeypatch):
    (tmp_path / "pyseccomp.py").write_text("raise RuntimeError('Unable to find libseccomp')")
    variables = environment.build_environment()
    variables["PYTHONPATH"] = f"{tmp_path}:{variables['PYTHONPATH']}"
    monkeypatch.setattr(environment, "build_environment", lambda: variables)
    with pytest.raises(EnvironmentUnavailableError, match="apt install libseccomp2"):
        environment.detect_sandbox_features.__wrapped__()


def test_nbgraders_exchange_is_not_readable(tmp_path, monkeypatch):
    for name in ("fonts", "nbgrader/exchange"):
        (tmp_path / "share" / name).mkdir(parents=True)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    readable = [path for path in confinement.list_readable_paths() if path.is_relative_to(tmp_path)]
    assert readable == [tmp_path / "share/fonts"]


def test_checkout_in_a_readable_directory_is_refused(monkeypatch):
    monkeypatch.setattr(
        environment, "list_readable_paths", lambda: [confinement.PACKAGE_DIRECTORY.parent.resolve()]
    )
    with pytest.raises(InvalidInputError, match="solutions out of it"):
        environment.detect_sandbox_features.__wrapped__()


def test_package_with_worked_answers_is_refused(tmp_path, monkeypatch):
    checks = tmp_path / "site-packages/d2lmini/notebooks/checks"
    checks.mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "site-packages")])
    (checks / "1.1-line.json").write_text('{"worked": ""}')
    environment.detect_sandbox_features.__wrapped__()
    (checks / "1.1-line.json").write_text('{"worked": "return w * x + b"}')
    with pytest.raises(EnvironmentUnavailableError, match="worked answers"):
        environment.detect_sandbox_features.__wrapped__()


def test_feature_detection_crash_reports_its_cause(monkeypatch):
    command = [sys.executable, "-c", "import absent_dependency"]
    monkeypatch.setattr(environment, "build_python_command", lambda *arguments: command)
    with pytest.raises(
        EnvironmentUnavailableError, match="exit code 1.*absent_dependency"
    ) as raised:
        environment.detect_sandbox_features.__wrapped__()
    assert "--trust-submissions" not in str(raised.value)
