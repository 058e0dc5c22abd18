"""Build lessons' environments in background threads, and report their states to the page."""

from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Literal

from d2lmini.common.errors import UserError
from d2lmini.common.filesystem import write_atomically
from d2lmini.course.environments import builder, interpreters
from d2lmini.course.environments.requirements import LIBRARY_MODULES, LessonRequirements
from d2lmini.grading.logs import report_internal_error
from d2lmini.student.released_files import read_released_manifest

SIZE_FILENAME = "download-size"  # in the environment's root, so that it is measured once
INTERRUPTED_MESSAGE = "The last installation did not finish. Finished downloads are reused."

_measurement_lock = Lock()  # one resolution at a time leaves a core for the student's kernel


class EnvironmentInstaller:
    """The state of one environment in this server."""

    def __init__(self, requirements: LessonRequirements) -> None:
        self.requirements = requirements
        self.root = interpreters.get_environment_root(requirements)
        self.state: Literal["missing", "building", "failed"] = "missing"
        self.progress = builder.BuildProgress(
            INTERRUPTED_MESSAGE if any(self.root.glob("*/")) else ""
        )
        self.download_size: int | None = None
        with suppress(OSError, ValueError):
            self.download_size = int((self.root / SIZE_FILENAME).read_bytes())
        self.needs_measurement = self.download_size is None
        self.is_measuring = False
        self.state_lock = Lock()

    def describe_state(self) -> dict[str, Any]:
        is_ready = interpreters.find_interpreter(self.requirements)
        return {
            "description": self.requirements.describe(),
            "state": "ready" if is_ready else self.state,
            "message": self.progress.message,
            "fraction": self.progress.fraction,
            "size": self.download_size,
            "needsMeasurement": self.needs_measurement,
            "isMeasuring": self.is_measuring,
        }

    def start_measurement(self, workspace: Path | None) -> None:
        """Measure the download once. That itself downloads index pages, so it is on demand."""
        if self.needs_measurement and _is_trusted(self.requirements, workspace):
            self.is_measuring = True
            Thread(target=self._measure_download, daemon=True).start()
        self.needs_measurement = False

    def start_build(self) -> None:
        with self.state_lock:
            if self.state != "building":
                self.state, self.progress = "building", builder.BuildProgress("Starting.")
                Thread(target=self._build_environment, daemon=True).start()

    def _measure_download(self) -> None:
        try:
            # Offline, the size stays unknown, and a build reports the cause.
            with _measurement_lock, suppress(UserError):
                if size := builder.measure_download_size(self.requirements):
                    self.download_size = size
                    write_atomically(self.root / SIZE_FILENAME, str(size).encode())
        finally:
            self.is_measuring = False

    def _build_environment(self) -> None:
        try:
            builder.ensure_interpreter(self.requirements, self._record_progress)
        except Exception as error:
            is_expected = isinstance(error, UserError)
            message = str(error) if is_expected else report_internal_error(error, "an installation")
            self.progress, self.state = builder.BuildProgress(message), "failed"
        else:  # the state is shown again only if the environment is deleted
            self.progress, self.state = builder.BuildProgress(""), "missing"

    def _record_progress(self, progress: builder.BuildProgress) -> None:
        self.progress = progress


class InstallerRegistry:
    """The environments that were missing when the page asked for them, by id."""

    def __init__(self) -> None:
        self.installers: dict[str, EnvironmentInstaller] = {}

    def register_environment(self, requirements: LessonRequirements) -> str:
        """Return the id of the environment for `requirements`. Nothing is installed yet."""
        installer = EnvironmentInstaller(requirements)
        self.installers.setdefault(installer.root.name, installer)
        return installer.root.name

    def describe_states(self) -> dict[str, Any]:
        return {key: each.describe_state() for key, each in self.installers.copy().items()}


def _is_trusted(requirements: LessonRequirements, workspace: Path | None) -> bool:
    """Return whether the installed course names every package. Resolving one can run its code."""
    entries = read_released_manifest(workspace).lessons.values()
    released = {package for entry in entries for package in entry.requirements or ()}
    return set(requirements.packages) <= {*LIBRARY_MODULES, *released}
