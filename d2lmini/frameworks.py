"""Import a framework without its start-up log, or explain how to install it."""

import ctypes
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec


@dataclass(frozen=True)
class Library:
    """A library that a lesson imports, and that a student's installation may lack."""

    name: str
    module: str
    package: str  # as pip calls it


FRAMEWORKS = {
    "TensorFlow": Library("TensorFlow", "tensorflow", "tensorflow"),
    "MXNet": Library("MXNet", "mxnet", "mxnet"),
    "MindSpore": Library("MindSpore", "mindspore", "mindspore"),
    "PyTorch": Library("PyTorch", "torch", "torch"),
    "JAX": Library("JAX", "jax", "jax"),
}
LIBRARIES = FRAMEWORKS | {
    "SciPy": Library("SciPy", "scipy", "scipy"),
    "pandas": Library("pandas", "pandas", "pandas"),
    "scikit-learn": Library("scikit-learn", "sklearn", "scikit-learn"),
    "statsmodels": Library("statsmodels", "statsmodels", "statsmodels"),
}


class MissingFrameworkError(ImportError):
    """A lesson's framework cannot be loaded on this machine."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of the traceback.
        return [str(self)]


class InterruptedImport(KeyboardInterrupt):
    """An interrupt that a notebook shows as one line."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


# A failed import cannot be retried in the same process. This is the error message, by library.
_failed_imports: dict[str, str] = {}


@contextmanager
def guard_import(name: str) -> Iterator[None]:
    """Wrap the import of one of `LIBRARIES`. Warnings and logs are hidden only while it loads."""
    if name in _failed_imports:
        raise MissingFrameworkError(_failed_imports[name])
    require(name)
    try:
        with suppress_output():
            yield
    except KeyboardInterrupt:
        _failed_imports[name] = (
            f"{name} was interrupted while it loaded. Restart the kernel, and run this cell again."
        )
        raise InterruptedImport(_failed_imports[name]) from None
    except Exception as error:  # an interrupt inside compiled code comes out as one of these too
        cause = str(error).strip().partition("\n")[0]
        _failed_imports[name] = describe_missing_system_library(name) or (
            f"{name} cannot be loaded ({cause}). Restart the kernel, and run this cell again. "
            "If it fails again, install the course anew in an empty environment."
        )
        raise MissingFrameworkError(_failed_imports[name]) from None


def require(*names: str) -> None:
    """Raise a one-line `MissingFrameworkError` unless the `LIBRARIES` in `names` are installed."""
    if message := _describe_not_installed(names):
        raise MissingFrameworkError(message)


def find_imported_libraries(code: Iterable[str]) -> list[str]:
    """Return the names of the `LIBRARIES` that the cell sources in `code` import."""
    imports = re.findall(r"^(?:from|import) [^#;\n]*", "\n".join(code), re.MULTILINE)
    words = re.findall(r"\w+", " ".join(imports))
    return [name for name, library in LIBRARIES.items() if library.module in words]


def describe_unavailable(names: Iterable[str]) -> str:
    """Return why one of the `LIBRARIES` in `names` cannot be loaded here, and the remedy.

    The result is "" if all are available. None of them is imported.
    """
    names = list(names)
    return _describe_not_installed(names) or "".join(map(describe_missing_system_library, names))


def _describe_not_installed(names: Iterable[str]) -> str:
    missing = [LIBRARIES[name] for name in names if not find_spec(LIBRARIES[name].module)]
    if not missing:
        return ""
    first, is_colab = missing[0], "google.colab" in sys.modules
    if is_colab and first.name not in FRAMEWORKS:
        packages = " ".join(each.package for each in missing)
        step = f"Run `%pip install {packages}` in a new cell, and restart the kernel."
    elif is_colab and first.name == "MXNet":  # its metadata would bring back NumPy 1
        step = "Run `%pip install --no-deps mxnet==1.9.1` in a new cell, and restart the kernel."
    else:
        location = " on a computer of your own" if is_colab else ""
        step = f"Open this lesson with `d2lmini lab`{location}, and press Install."
    return f"{first.name} cannot be loaded: it is not installed. {step}"


def describe_missing_system_library(name: str) -> str:
    """Return the remedy if `name` needs a shared library that this system lacks, or else ""."""
    if name == "MXNet" and sys.platform == "linux":
        try:
            ctypes.CDLL("libgomp.so.1")
            ctypes.CDLL("libquadmath.so.0")
        except OSError:
            return (
                "MXNet cannot be loaded: a system library is missing. "
                "Run `sudo apt install libgomp1 libquadmath0`, and restart the kernel."
            )
    return ""


@contextmanager
def suppress_output() -> Iterator[None]:
    """Hide warnings, and what compiled code writes past `sys.stdout` and `sys.stderr`."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved_descriptors = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "wb", buffering=0) as null_file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for descriptor in saved_descriptors:
                os.dup2(null_file.fileno(), descriptor)
            yield
    finally:
        for descriptor, saved in saved_descriptors.items():
            os.dup2(saved, descriptor)
            os.close(saved)
