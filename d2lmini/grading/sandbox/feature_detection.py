"""Print, as JSON, which sandbox features work on this machine.

Each feature is applied in a child process, because a container may forbid only some steps.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from d2lmini.grading.sandbox import confinement, seccomp_filter
from d2lmini.grading.sandbox.confinement import SandboxFeatures


def main(switches_user: bool) -> None:
    with tempfile.TemporaryDirectory() as root:
        namespaces = not switches_user and _succeeds_in_child(lambda: _enter_namespaces(Path(root)))
    landlock_version = confinement.get_landlock_version()
    features = SandboxFeatures(namespaces, landlock_version, switches_user=switches_user)
    try:
        seccomp_filter.compile_filter(features)
    except (ImportError, RuntimeError, OSError):
        has_libseccomp = False
    else:
        has_libseccomp = True
    has_seccomp = has_libseccomp and _succeeds_in_child(lambda: _load_filter(features))
    features = replace(features, seccomp=has_seccomp)
    print(json.dumps({"has_libseccomp": has_libseccomp, "features": asdict(features)}))


def _succeeds_in_child(action: Callable[[], None]) -> bool:
    """Return whether `action` succeeds. It runs in a child process, since it is irreversible."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    try:
        action()
        os._exit(0)
    finally:
        os._exit(1)


def _enter_namespaces(root: Path) -> None:
    readable_paths = confinement.list_readable_paths()
    with confinement.enter_namespaces():
        if not _succeeds_in_child(lambda: confinement.enter_private_root(root, readable_paths)):
            raise OSError


def _load_filter(features: SandboxFeatures) -> None:
    confinement.restrict_access(0, [], [])
    seccomp_filter.load_filter(features)


if __name__ == "__main__":
    main(sys.argv[1] == "True")
