"""Build a handout: this package with selected lessons, as one file that pip and uv install.

It is a source archive because pip rejects a renamed wheel, and browsers rename a second download.
"""

import base64
import hashlib
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from d2lmini.common.hashing import compute_digest
from d2lmini.common.zip_writer import create_zip, read_package_files
from d2lmini.course.environments.project import read_pyproject

PYPROJECT = """\
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: d2lmini\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_handout(lessons: Mapping[str, bytes]) -> bytes:
    """Return a reproducible source archive that has `lessons` in place of `notebooks/`."""
    files = read_package_files()
    files |= {f"d2lmini/notebooks/{name}": content for name, content in sorted(lessons.items())}
    installed = distribution("d2lmini")
    # Installers skip an installed version, so the version includes the content's digest.
    version = f"{installed.version.partition('+')[0]}+h{compute_digest(files)[:10]}"
    fields = (installed.read_text("METADATA") or "").partition("\n\n")[0]
    metadata = fields.replace(f"\nVersion: {installed.version}\n", f"\nVersion: {version}\n")
    info = f"d2lmini-{version}.dist-info"
    files |= _select_shared_data(files, f"d2lmini-{version}.data/data")
    files[f"{info}/METADATA"] = f"{metadata}\n".encode()
    files[f"{info}/WHEEL"] = WHEEL.encode()
    files[f"{info}/entry_points.txt"] = (installed.read_text("entry_points.txt") or "").encode()
    record = [*(_format_record_line(*each) for each in files.items()), f"{info}/RECORD,,\n"]
    files[f"{info}/RECORD"] = "".join(record).encode()
    files["PKG-INFO"] = files[f"{info}/METADATA"]
    files["pyproject.toml"] = PYPROJECT.encode()
    files["backend.py"] = Path(__file__).with_name("build_backend.py").read_bytes()
    return create_zip({f"d2lmini-{version}/{name}": content for name, content in files.items()})


def is_handout(archive: ZipFile) -> bool:
    return all(name.startswith("d2lmini-") for name in archive.namelist())


def _select_shared_data(files: Mapping[str, bytes], directory: str) -> dict[str, bytes]:
    """Return those of `files` that the wheel installs for Jupyter, by path below `directory`."""
    targets = read_pyproject()["tool"]["hatch"]["build"]["targets"]["wheel"]["shared-data"]
    return {
        f"{directory}/{target}{name.removeprefix(source)}": content
        for source, target in targets.items()
        for name, content in files.items()
        if PurePosixPath(name).is_relative_to(source)
    }


def _format_record_line(name: str, content: bytes) -> str:
    checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    quoted = name.replace('"', '""')
    return f'"{quoted}",sha256={checksum},{len(content)}\n'
