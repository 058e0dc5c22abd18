"""Read this package's pyproject.toml, whose markers say where each framework has a build."""

import sys
import tomllib
from collections.abc import Iterable
from functools import cache
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from d2lmini.common.zip_writer import get_pyproject_path

OLDEST_MINOR_VERSION, NEWEST_MINOR_VERSION = 12, 15  # of Python 3


@cache
def read_pyproject() -> dict[str, Any]:
    return tomllib.loads(get_pyproject_path().read_text(encoding="utf-8"))


def get_package_name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def list_base_requirements() -> list[str]:
    """Return the requirements that every installation has."""
    return list(read_pyproject()["project"]["dependencies"])


def list_common_requirements() -> list[str]:
    """Return the requirements of every environment that is built."""
    base = [each for each in list_base_requirements() if get_package_name(each) != "uv"]
    return base + list_extra_requirements("scientific")


def get_uv_setting(key: str) -> Any:
    return read_pyproject()["tool"]["uv"][key]


def list_overrides() -> list[str]:
    """Return uv's overrides, which a project that depends on this one does not inherit."""
    return list(get_uv_setting("override-dependencies"))


def list_extra_requirements(name: str) -> list[str]:
    """Return the requirements of the extra `name`, as overridden, or [] if there is none."""
    extra = read_pyproject()["project"]["optional-dependencies"].get(name, [])
    overrides = [each for each in list_overrides() if get_package_name(each) == name]
    others = [each for each in extra if get_package_name(each) != "d2lmini"]
    return (overrides or others) if extra else []


def select_requirements(requirements: Iterable[str], python_version: str) -> list[Requirement]:
    """Return the `requirements` whose markers hold on this system with `python_version`."""
    markers = {"python_version": python_version, "python_full_version": f"{python_version}.0"}
    parsed = map(Requirement, requirements)
    return [each for each in parsed if not each.marker or each.marker.evaluate(markers)]


def has_build(name: str, python_version: str) -> bool:
    """Return False if `name` is a framework with no build for this system and `python_version`."""
    own = [each for each in list_extra_requirements(name) if get_package_name(each) == name]
    return not own or bool(select_requirements(own, python_version))


def get_running_version() -> str:
    return "{}.{}".format(*sys.version_info)


def list_python_versions() -> list[str]:
    """Return the supported versions in order of preference: the running one, then the newest."""
    minors = range(NEWEST_MINOR_VERSION, OLDEST_MINOR_VERSION - 1, -1)
    return list(dict.fromkeys([get_running_version(), *(f"3.{minor}" for minor in minors)]))
