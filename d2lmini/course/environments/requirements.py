"""What a lesson needs beyond the base installation: as stated, or as its imports imply."""

import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import PurePosixPath

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from d2lmini.common.errors import EnvironmentUnavailableError, InvalidInputError
from d2lmini.common.imports import find_imports
from d2lmini.common.serialization import FrozenRecord
from d2lmini.course.environments import project
from d2lmini.course.manifest import LessonOptions
from d2lmini.frameworks import FRAMEWORKS, LIBRARIES

# A framework's module, distribution and extra have the same name.
FRAMEWORK_NAMES = {library.module: name for name, library in FRAMEWORKS.items()}
LIBRARY_MODULES = {library.package: library.module for library in LIBRARIES.values()}
SCIENTIFIC_PACKAGES = LIBRARY_MODULES.keys() - FRAMEWORK_NAMES.keys()  # the extra `scientific`


class LessonRequirements(FrozenRecord, frozen=True):
    """The default is met by any installation."""

    # As pip takes them, sorted. A framework with no version gets the bounds of our extra.
    packages: tuple[str, ...] = msgspec.field(name="requirements", default=())
    python: str = msgspec.field(name="python", default="")  # a version specifier

    @property
    def additional_packages(self) -> list[str]:
        """The `packages` except those that every built environment has."""
        return [each for each in self.packages if each not in SCIENTIFIC_PACKAGES]

    def describe(self) -> str:
        """Return a phrase for messages, such as "TensorFlow, seaborn>=0.13"."""
        names = (FRAMEWORK_NAMES.get(package, package) for package in self.additional_packages)
        return ", ".join(names) or "the scientific libraries"


def derive_requirements(
    options: LessonOptions,
    code: Iterable[str],
    files: Mapping[str, bytes],
    for_grading: bool = False,
) -> LessonRequirements:
    """Return the requirements in `options`, or else those that the lesson's imports imply.

    `code` has the sources of its code cells, and `files` its other files by relative POSIX path.
    All must come from the instructor, since the result is installed with the user's rights.
    `for_grading` adds `SCIENTIFIC_PACKAGES`, unless no built environment could run the lesson.
    """
    if options.requirements is None:
        packages, is_reproducible = _infer_packages(code, files)
    else:
        packages, is_reproducible = _normalize_packages(options.requirements), True
    if for_grading and is_reproducible:
        packages |= SCIENTIFIC_PACKAGES
    return LessonRequirements(tuple(sorted(packages)), str(options.parse_python_specifier()))


def select_python_version(requirements: LessonRequirements) -> str:
    """Return the running version, or else the newest, that can install `requirements` here.

    Raises `EnvironmentUnavailableError` if there is none.
    """
    specifier = SpecifierSet(requirements.python)
    # A bound such as ">=3.12.4" admits the later patch releases of 3.12.
    versions = [
        version
        for version in project.list_python_versions()
        if specifier.contains(version) or specifier.contains(f"{version}.99")
    ]
    if not versions:
        raise EnvironmentUnavailableError(
            f"The lesson needs Python {specifier}, but d2lmini runs on "
            f"3.{project.OLDEST_MINOR_VERSION} to 3.{project.NEWEST_MINOR_VERSION}."
        )
    for name in map(project.get_package_name, requirements.packages):
        versions = [version for version in versions if project.has_build(name, version)]
        if not versions:
            python = f" and Python {specifier}" if specifier else ""
            raise EnvironmentUnavailableError(
                f"{FRAMEWORK_NAMES[name]} has no build for this kind of computer{python}. "
                "Use another computer, or skip this lesson."
            )
    return versions[0]


def _normalize_packages(stated: Iterable[str]) -> set[str]:
    """Return `stated` with canonical names, and `d2lmini[EXTRA]` replaced by its packages."""
    packages: set[str] = set()
    for requirement in map(Requirement, stated):
        requirement.name = canonicalize_name(requirement.name)
        if requirement.name != "d2lmini":
            packages.add(str(requirement))
        elif unknown := requirement.extras - {"scientific", *FRAMEWORK_NAMES}:
            raise InvalidInputError(f'In "{requirement}", {min(unknown)} is not a framework.')
        else:
            for extra in requirement.extras:
                packages |= {extra} if extra in FRAMEWORK_NAMES else SCIENTIFIC_PACKAGES
    return packages


def _infer_packages(code: Iterable[str], files: Mapping[str, bytes]) -> tuple[set[str], bool]:
    """Return the imported `LIBRARIES`, and the installed distributions of the other imports.

    The second value is False if an import is installed here, but not from an index.
    An import name is never taken for a distribution's name, which anyone can register.
    """
    helpers = [data.decode(errors="replace") for n, data in files.items() if n.endswith(".py")]
    local_modules = {PurePosixPath(name).stem for name in files if name.endswith(".py")}
    local_modules |= {PurePosixPath(name).parts[0] for name in files}
    modules, required_modules = set(), set()
    for each in find_imports("\n".join([*code, *helpers])):
        module = each.qualified_name.split(".")[1:2] if each.package == "d2lmini" else []
        name = module[0] if module and module[0] in FRAMEWORK_NAMES else each.package
        if each.package not in local_modules:
            modules.add(name)
            if each.is_top_level:  # an indented import may be optional
                required_modules.add(name)
    packages = {name for name, module in LIBRARY_MODULES.items() if module in required_modules}
    if "keras" in required_modules and not packages & {"jax", "torch"}:
        packages.add("tensorflow")  # Keras's default backend
    provided = project.list_base_requirements()
    provided += [each for name in packages for each in project.list_extra_requirements(name)]
    provided_names = {"d2lmini", *packages, *map(project.get_package_name, provided)}
    modules -= {*sys.stdlib_module_names, "__main__"}
    modules -= {each.module for each in LIBRARIES.values() if each.package in provided_names}
    installed = [m for m in modules if canonicalize_name(m) not in provided_names and find_spec(m)]
    providers = list(map(_find_index_distributions, installed))
    return packages | (set().union(*providers) - provided_names), all(providers)


@cache
def _find_index_distributions(module: str) -> frozenset[str]:
    """Return the distributions that provide `module` here, except those from a path or URL."""
    distributions = map(metadata.distribution, _map_modules_to_distributions().get(module, []))
    return frozenset(
        canonicalize_name(each.name)
        for each in distributions
        if each.read_text("direct_url.json") is None
    )


_map_modules_to_distributions = cache(metadata.packages_distributions)
