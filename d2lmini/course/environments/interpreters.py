"""Find the interpreter that serves a lesson: the running one, or one in the user's cache."""

import os
import platform
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import platformdirs
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from d2lmini.common.hashing import compute_digest
from d2lmini.common.zip_writer import PACKAGE_DIRECTORY
from d2lmini.course.environments import project
from d2lmini.course.environments.requirements import LIBRARY_MODULES, LessonRequirements

DIRECTORY_VARIABLE = "D2LMINI_ENVIRONMENTS"
# Written last, so an interrupted build has none. It holds the path of the base interpreter.
COMPLETION_FILENAME = "d2lmini-complete"


def find_interpreter(requirements: LessonRequirements) -> Path | None:
    """Return the running Python if it meets `requirements`, else a cached one, else None."""
    if is_met_by_running_python(requirements):
        return Path(sys.executable)
    for path in sorted(get_environment_root(requirements).glob(f"*/{COMPLETION_FILENAME}")):
        interpreter = get_interpreter_path(path.parent)
        if interpreter.exists() and os.path.exists(path.read_text(encoding="utf-8")):
            return interpreter
    return None


def is_met_by_running_python(requirements: LessonRequirements) -> bool:
    # For our libraries the module decides, which is quick, and lets tensorflow-cpu serve too.
    modules = [LIBRARY_MODULES[each] for each in requirements.packages if each in LIBRARY_MODULES]
    others = (each for each in requirements.packages if each not in LIBRARY_MODULES)
    packages = project.select_requirements(others, project.get_running_version())
    version = platform.python_version().rstrip("+")
    is_accepted = SpecifierSet(requirements.python).contains(version, prereleases=True)
    return is_accepted and all(map(find_spec, modules)) and all(map(_is_installed, packages))


def get_environment_root(requirements: LessonRequirements) -> Path:
    """Return the directory that has a subdirectory for each attempt to build `requirements`."""
    default = platformdirs.user_cache_path("d2lmini") / "environments"
    names = list(map(project.get_package_name, requirements.additional_packages))
    bounds = [project.list_extra_requirements(name) for name in names]
    bounds += [project.list_common_requirements(), project.list_overrides()]
    # An environment imports d2lmini from one installation, so each installation has its own.
    installation = str(PACKAGE_DIRECTORY), project.get_running_version()
    digest = compute_digest(
        {}, requirements.additional_packages, requirements.python, bounds, installation
    )
    directory = Path(os.environ.get(DIRECTORY_VARIABLE) or default).absolute()
    return directory / f"{names[0][:12] if names else 'python'}-{digest[:10]}"


def get_interpreter_path(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _is_installed(requirement: Requirement, parents: tuple[str, ...] = ()) -> bool:
    """Return whether `requirement` is met here. `parents` are those whose extras require it."""
    try:
        distribution = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    if requirement.url or not requirement.specifier.contains(distribution.version, True):
        return False
    return str(requirement) in parents or all(
        _is_installed(dependency, (*parents, str(requirement)))
        for extra in requirement.extras
        for dependency in map(Requirement, distribution.requires or [])
        if dependency.marker and dependency.marker.evaluate({"extra": extra})
    )
