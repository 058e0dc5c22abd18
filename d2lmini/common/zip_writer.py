"""Write reproducible zip files, and locate this package's files for those that include it."""

import io
import stat
import sys
import zipfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.filesystem import list_visible_files

PACKAGE_DIRECTORY = Path(__file__).parents[1]
UNIX = 3  # extractors apply an entry's mode only if it has this `create_system`


def list_site_directories() -> list[str]:
    """Return the site-packages and dist-packages directories in `sys.path`."""
    return [entry for entry in sys.path if entry.endswith("-packages")]


def get_pyproject_path() -> Path:
    """Return this package's pyproject.toml: inside it once installed, and else in the checkout."""
    installed = PACKAGE_DIRECTORY / "pyproject.toml"
    return installed if installed.exists() else PACKAGE_DIRECTORY.parent / "pyproject.toml"


def read_package_files() -> dict[str, bytes]:
    """Return this package's files by path, except the lessons, which may have worked answers."""
    paths = list_visible_files(PACKAGE_DIRECTORY) | {"pyproject.toml": get_pyproject_path()}
    return {
        f"d2lmini/{name}": path.read_bytes()
        for name, path in paths.items()
        if not name.startswith("notebooks/")
    }


def create_zip(
    files: Mapping[str, bytes], executable: Collection[str] = (), comment: bytes = b""
) -> bytes:
    """Return a zip of `files` whose bytes do not depend on the system or the time."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system = UNIX
            entry.external_attr = (stat.S_IFREG | (0o755 if name in executable else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def validate_output_path(
    output: Path, kind: str, is_replaceable: Callable[[zipfile.ZipFile], bool]
) -> None:
    """Raise unless `output` is missing, empty, or a zip that satisfies `is_replaceable`.

    This protects an LMS download from being overwritten. `kind` names the zip in the message.
    """
    if not output.exists() or (output.is_file() and not output.stat().st_size):
        return
    try:
        with zipfile.ZipFile(output) as archive:
            replaceable = is_replaceable(archive)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        replaceable = False
    if not replaceable:
        raise InvalidInputError(
            f"{output} exists, and is no earlier {kind}. Choose another --output."
        )
