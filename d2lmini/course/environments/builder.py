"""Build a lesson's environment with uv, or measure its download."""

import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from secrets import token_hex
from typing import Any

from filelock import FileLock, Timeout

from d2lmini.common.errors import EnvironmentUnavailableError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.zip_writer import PACKAGE_DIRECTORY
from d2lmini.course.environments import interpreters
from d2lmini.course.environments.requirements import LessonRequirements, select_python_version
from d2lmini.course.environments.uv_project import UvError, resolve_project, run_uv

# A path entry would also expose the neighbours of the package, built for another Python.
LOADER_MODULE = '''\
"""Import d2lmini from the installation that built this environment."""

import sys
from importlib.util import module_from_spec, spec_from_file_location

spec = spec_from_file_location("d2lmini", {path!a})
sys.modules["d2lmini"] = module_from_spec(spec)
spec.loader.exec_module(sys.modules["d2lmini"])
'''
INSPECTION_SCRIPT = (
    "import sys, sysconfig; print(sysconfig.get_path('purelib'), sys.base_prefix, sep='\\n')"
)


@dataclass(frozen=True)
class BuildProgress:
    message: str  # a sentence
    fraction: float | None = None  # of the bytes to download; None before they are known


type ProgressCallback = Callable[[BuildProgress], None]


def ensure_interpreter(
    requirements: LessonRequirements, on_progress: ProgressCallback | None = None
) -> Path:
    """Return the interpreter for `requirements`, and first build its environment if there is none.

    It is safe in concurrent threads and processes. An exception from `on_progress` cancels it.
    By default, progress goes to stderr.
    Raises `EnvironmentUnavailableError` with the cause and the remedy.
    """
    if interpreter := interpreters.find_interpreter(requirements):
        return interpreter
    report_progress = on_progress or _create_progress_printer()
    python_version = select_python_version(requirements)
    root = interpreters.get_environment_root(requirements)
    with _translate_errors(requirements):
        root.mkdir(parents=True, exist_ok=True)
        with _lock_directory(root, report_progress):
            if interpreter := interpreters.find_interpreter(requirements):
                return interpreter
            for abandoned in root.glob("*/"):
                shutil.rmtree(abandoned, ignore_errors=True)
            # A new name, because the uv of a killed process may still write to the previous one.
            directory = root / token_hex(2)
            try:
                return _build_environment(directory, requirements, python_version, report_progress)
            except BaseException:
                shutil.rmtree(directory, ignore_errors=True)
                raise


def measure_download_size(requirements: LessonRequirements) -> int | None:
    """Return the bytes that a build downloads if uv's cache is empty, or None if that is unknown.

    This queries the package index. Raises `EnvironmentUnavailableError` as a build would.
    """
    python_version = select_python_version(requirements)
    with _translate_errors(requirements), tempfile.TemporaryDirectory() as directory:
        packages = resolve_project(Path(directory), requirements, python_version)
    try:
        return sum(_get_stated_size(each) or _request_size(each) for each in packages)
    except (OSError, ValueError):
        return None


def _build_environment(
    directory: Path,
    requirements: LessonRequirements,
    python_version: str,
    report_progress: ProgressCallback,
) -> Path:
    description = f"{requirements.describe()} for Python {python_version}"
    report_progress(BuildProgress(f"Installing {description}. This happens once."))
    _create_virtual_environment(directory, requirements, python_version)
    packages = resolve_project(directory, requirements, python_version)
    sizes = {package["name"]: _get_stated_size(package) for package in packages}
    pending: set[str] = set()

    def parse_line(line: str) -> None:
        # uv announces each large download, and its end.
        match line.split():
            case ["Downloading", name, *_] if name in sizes:
                pending.add(name)
            case ["Downloaded", name] if name in pending:
                pending.remove(name)
            case _:
                return
        if pending:
            largest = max(pending, key=sizes.__getitem__)
            fraction = 1 - sum(sizes[name] for name in pending) / max(sum(sizes.values()), 1)
            report_progress(BuildProgress(f"Downloading {largest}.", fraction))

    interpreter = interpreters.get_interpreter_path(directory)
    arguments = ["pip", "install", "--requirements", "pyproject.toml", "--python", interpreter]
    run_uv(directory, *arguments, on_line=parse_line)
    command = [str(interpreter), "-I", "-X", "utf8", "-c", INSPECTION_SCRIPT]
    site_directory, base_prefix = subprocess.check_output(command, encoding="utf-8").splitlines()
    loader = LOADER_MODULE.format(path=str(PACKAGE_DIRECTORY / "__init__.py"))
    write_atomically(Path(site_directory, "d2lmini", "__init__.py"), loader.encode())
    write_atomically(directory / interpreters.COMPLETION_FILENAME, base_prefix.encode())
    report_progress(BuildProgress(f"Installed {description}, in {directory}.", 1.0))
    return interpreter


def _create_virtual_environment(
    directory: Path, requirements: LessonRequirements, python_version: str
) -> None:
    python = f"=={python_version}.*,{requirements.python}".rstrip(",")
    if interpreters.is_met_by_running_python(LessonRequirements(python=python)):
        python = sys.executable
    try:
        run_uv(directory.parent, "venv", "--no-project", "--python", python, directory)
    except UvError as error:
        raise EnvironmentUnavailableError(
            f"The lesson needs Python {python_version}, which uv could not set up. Connect to the "
            f"internet, or install that version on PATH, and try again. uv reported: {error}"
        ) from None


@contextmanager
def _lock_directory(root: Path, report_progress: ProgressCallback) -> Iterator[None]:
    lock = FileLock(root / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        report_progress(BuildProgress("Waiting for the installation that is in progress."))
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _translate_errors(requirements: LessonRequirements) -> Iterator[None]:
    prefix = f"Could not install {requirements.describe()}."
    try:
        yield
    except UvError as error:
        is_conflict = "No solution found" in str(error) and "network" not in str(error)
        remedy = "the lesson's requirements" if is_conflict else "the network and free disk space"
        message = f"{prefix} Check {remedy}, and try again. uv reported: {error}"
        raise EnvironmentUnavailableError(message) from None
    except (OSError, subprocess.CalledProcessError) as error:
        raise EnvironmentUnavailableError(
            f"{prefix} Set {interpreters.DIRECTORY_VARIABLE} to a writable directory with free "
            f"space, and try again. The cause: {error}"
        ) from None


def _get_archive(package: dict[str, Any]) -> dict[str, Any]:
    """Return the record of the file that uv downloads for a pylock.toml's `package`, or {}."""
    archives = [*package.get("wheels", []), package.get("sdist"), package.get("archive")]
    return next(filter(None, archives), {})


def _get_stated_size(package: dict[str, Any]) -> int:
    return int(_get_archive(package).get("size", 0))


def _request_size(package: dict[str, Any]) -> int:
    """Return the size of `package` from its server, for an index that states none."""
    if not (url := _get_archive(package).get("url")):
        return 0
    with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=10) as response:
        return int(response.headers.get("Content-Length", ""))


def _create_progress_printer() -> ProgressCallback:
    """Return a callback that prints each distinct message once, to stderr."""
    print_once = cache(partial(print, file=sys.stderr, flush=True))
    return lambda progress: print_once(progress.message)
