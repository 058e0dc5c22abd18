"""Detect this machine's sandbox features, and build the environment that kernels start in."""

import json
import os
import stat
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import platformdirs

from d2lmini.common.errors import EnvironmentUnavailableError, InvalidInputError
from d2lmini.common.zip_writer import PACKAGE_DIRECTORY, list_site_directories
from d2lmini.grading.models.lms_token import TOKEN_VARIABLE
from d2lmini.grading.sandbox.confinement import SandboxFeatures, list_readable_paths

# One thread per kernel: kernels run in parallel, floating-point sums are reproducible, and MXNet
# starts no threads when it is forked.
SINGLE_THREAD_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "JOBLIB_MULTIPROCESSING": "0",  # its workers read /proc, which only namespaces can give them
    "MXNET_ENGINE_TYPE": "NaiveEngine",
}
# Platform settings. A kernel inherits no other variable from the instructor.
INHERITED_VARIABLES = (
    "LD_LIBRARY_PATH",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "SYSTEMROOT",
    "COMSPEC",
)
RUNNING_INTERPRETER = Path(sys.executable)
TRUST_OPTION_HINT = "or pass --trust-submissions to run them with your own rights"

_is_unprivileged_user_allowed = False


def build_environment(
    inherit: bool = False, interpreter: Path = RUNNING_INTERPRETER
) -> dict[str, str]:
    """Return a kernel's environment variables. With `inherit`, they include the caller's."""
    home = platformdirs.user_cache_dir("d2lmini")  # keeps matplotlib's font list between runs
    if inherit:
        path = os.pathsep.join([str(interpreter.parent), *os.get_exec_path()])
        ipython_directory = str(Path(home, "ipython"))
        return {
            **{name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE},
            **SINGLE_THREAD_VARIABLES,
            "PATH": path,
            "IPYTHONDIR": ipython_directory,
        }
    # A lesson's environment finds this package itself, and must not see the running one's others.
    own_paths = [*list_site_directories(), str(PACKAGE_DIRECTORY.parent)]
    return {
        **{name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ},
        **SINGLE_THREAD_VARIABLES,
        "PATH": os.pathsep.join([str(interpreter.parent), os.defpath]),
        "PYTHONPATH": os.pathsep.join(own_paths if interpreter == RUNNING_INTERPRETER else []),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "HOME": home,
        "USERPROFILE": home,
        "USER": "student",
        "GIT_CONFIG_NOSYSTEM": "1",  # git fails on an unreadable system configuration
        "LANG": "C.UTF-8",
    }


def build_python_command(
    module: str, *args: object, interpreter: Path = RUNNING_INTERPRETER
) -> list[str]:
    return [str(interpreter), "-P", "-m", f"d2lmini.grading.sandbox.{module}", *map(str, args)]


def allow_unprivileged_user() -> None:
    """Allow a fallback to file permissions and an unprivileged user, if running as root.

    This is for a container that grades one submission. On a personal machine, too many files are
    world-readable.
    """
    global _is_unprivileged_user_allowed
    _is_unprivileged_user_allowed = os.geteuid() == 0
    detect_sandbox_features.cache_clear()


@cache
def detect_sandbox_features() -> SandboxFeatures:
    """Return this machine's sandbox features. Raise if they cannot isolate a submission."""
    _require_private_solutions()
    report = _run_feature_detection(switches_user=False)
    try:
        return _validate_features(*report)
    except EnvironmentUnavailableError:
        if not _is_unprivileged_user_allowed:
            raise
    for path in (Path(os.__file__), Path(platformdirs.__file__), Path(__file__)):
        inaccessible = [each for each in path.parents if not each.stat().st_mode & stat.S_IXOTH]
        if inaccessible:
            raise EnvironmentUnavailableError(
                f"Only its owner can enter {inaccessible[0]}: install Python elsewhere."
            )
    return _run_feature_detection(switches_user=True)[0]


def _run_feature_detection(switches_user: bool) -> tuple[SandboxFeatures, bool]:
    """Return the features that work in a subprocess, and whether libseccomp is installed."""
    if sys.platform != "linux":
        return SandboxFeatures(False, 0, seccomp=False, switches_user=switches_user), False
    command = build_python_command("feature_detection", switches_user)
    probe = subprocess.run(command, env=build_environment(), capture_output=True)
    if probe.returncode:
        lines = probe.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
        code = probe.returncode
        status = f"signal {-code}" if code < 0 else f"exit code {code}"
        raise EnvironmentUnavailableError(f"The isolation probe crashed with {status}: {lines[-1]}")
    report = json.loads(probe.stdout)
    return SandboxFeatures(**report["features"]), report["has_libseccomp"]


def _validate_features(features: SandboxFeatures, has_libseccomp: bool) -> SandboxFeatures:
    if not features.namespaces and not features.landlock:
        raise EnvironmentUnavailableError(
            "This system cannot keep submissions away from your files: grade on Linux 6.2 or "
            f"later (WSL 2 on Windows, a virtual machine on macOS), {TRUST_OPTION_HINT}."
        )
    if not has_libseccomp:
        raise EnvironmentUnavailableError(
            "Submissions cannot be isolated without libseccomp: install it "
            f"(`sudo apt install libseccomp2`, or `conda install libseccomp`), {TRUST_OPTION_HINT}."
        )
    if not features.seccomp:
        raise EnvironmentUnavailableError(
            "This system allows no seccomp filter, which isolates submissions: "
            f"grade outside this container, {TRUST_OPTION_HINT}."
        )
    return features


def _require_private_solutions() -> None:
    """Raise if submissions could read this package's own solutions or worked answers."""
    solutions = PACKAGE_DIRECTORY / "solutions", PACKAGE_DIRECTORY.parent / "solutions"
    require_private_paths(filter(Path.exists, solutions))
    for root in {PACKAGE_DIRECTORY.parent, *map(Path, list_site_directories())}:
        for path in root.glob("d2lmini/notebooks/checks/*.json"):
            content = path.read_bytes()  # a search avoids parsing nearly every file
            if b'"worked": ""' not in content and json.loads(content).get("worked"):
                raise EnvironmentUnavailableError(
                    f"Submissions could read the worked answers in {path.parent}: "
                    "grade with a copy of d2lmini that was built without them."
                )


def require_private_paths(paths: Iterable[Path]) -> None:
    """Raise InvalidInputError if submissions can read any of `paths`."""
    readable_paths = list_readable_paths()
    for path in paths:
        for root in readable_paths:
            if path.resolve().is_relative_to(root):
                raise InvalidInputError(
                    f"Submissions can read all of {root}, so move {path} out of it."
                )
