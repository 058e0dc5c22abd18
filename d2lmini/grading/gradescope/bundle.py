"""Build the zip from which Gradescope builds an autograder. This runs no notebook.

To try a bundle, use a disposable container as root, because `setup.sh` installs system packages:

    mkdir -p /autograder/{source,submission,results}
    unzip autograder.zip -d /autograder/source && bash /autograder/source/setup.sh
    cp work.ipynb /autograder/submission/ && bash /autograder/source/run_autograder

The output is /autograder/results/results.json. `AUTOGRADER_ROOT` overrides /autograder, and
`D2LMINI_PREFIX` overrides /opt/d2lmini, where Python and the packages are installed.
"""

import json
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

import msgspec

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.serialization import FrozenRecord, encode
from d2lmini.common.zip_writer import create_zip, read_package_files
from d2lmini.course.data_files import MARKERS_ONLY_DIRECTORY
from d2lmini.course.environments import project
from d2lmini.course.loader import Assignment
from d2lmini.course.settings import SETTINGS_FILENAME, AssignmentSettings

SCRIPTS = ("setup.sh", "run_autograder")
LESSONS_DIRECTORY, OPTIONS_FILENAME = "lessons", "options.json"
PYTHON_VERSION = "3.14"  # of the grader. A lesson that needs another gets its own environment.


class BundleOptions(FrozenRecord, frozen=True):
    assignment_id: str = msgspec.field(name="assignment")
    # In seconds. None means the course's timeout, or else the default.
    cell_timeout: float | None = msgspec.field(name="cell_seconds")
    submission_timeout: float = msgspec.field(name="seconds")  # for all notebooks together
    visibility: str = msgspec.field(name="visibility")


def build_bundle(
    assignment: Assignment, options: BundleOptions, packages: Collection[str]
) -> bytes:
    """Return the zip for `assignment`. It installs `packages` and the detected requirements."""
    script_directory = Path(__file__).parent
    # Read as text, since Bash cannot run the line ends of a Windows checkout.
    files = {name: (script_directory / name).read_text("utf-8").encode() for name in SCRIPTS}
    files[OPTIONS_FILENAME] = json.dumps(encode(options), indent=1).encode()
    settings = _state_requirements(assignment, packages)
    for name, data in (assignment.files | {SETTINGS_FILENAME: settings.to_json()}).items():
        if not name.startswith(f"{MARKERS_ONLY_DIRECTORY}/"):
            files[f"{LESSONS_DIRECTORY}/{assignment.name}/{name}"] = data
    files["package/.python-version"] = f"{PYTHON_VERSION}\n".encode()
    files["package/pyproject.toml"] = _render_pyproject().encode()
    files |= {f"package/{name}": data for name, data in read_package_files().items()}
    return create_zip(files, executable=SCRIPTS)


def _render_pyproject() -> str:
    """Return the pyproject.toml of the bundled d2lmini, which is in no package index."""
    package_metadata = metadata.metadata("d2lmini")
    # JSON's strings and lists are TOML's too.
    return f"""\
[build-system]
requires = ["hatchling>=1.27,<2"]
build-backend = "hatchling.build"

[project]
name = "d2lmini"
version = "{package_metadata["Version"]}"
requires-python = "{package_metadata["Requires-Python"]}"
dependencies = {json.dumps(project.list_base_requirements(), indent=4)}
"""


def _state_requirements(assignment: Assignment, packages: Collection[str]) -> AssignmentSettings:
    """Return the settings with all requirements stated, since only this machine can infer some."""
    sources = list(assignment.sources.values())
    requirements = {*packages, *(each for s in sources for each in s.requirements.packages)}
    settings = sources[0].settings
    try:
        return settings.with_environment(tuple(sorted(requirements)), settings.environment.python)
    except ValueError as error:
        raise InvalidInputError(f"--package: {error}.") from None
