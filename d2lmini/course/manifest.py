"""Read `course.toml`: a course's title, its sections, and each lesson's requirements."""

import re
import tomllib
from collections import Counter
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.serialization import FrozenRecord, decode

MANIFEST_FILENAME = "course.toml"


class LessonOptions(FrozenRecord, frozen=True, omit_defaults=True):
    """A `[lessons.NAME]` table."""

    # As pip takes them. None: they follow from the lesson's imports.
    requirements: tuple[str, ...] | None = msgspec.field(name="requirements", default=None)
    python: str = msgspec.field(name="python", default="")  # "3.12", or a specifier: "<3.15"
    # The lesson that this one directly follows, whatever its section.
    prerequisite: str = msgspec.field(name="after", default="")
    is_exam: bool = msgspec.field(name="exam", default=False)

    def __post_init__(self) -> None:
        for requirement in self.requirements or ():
            try:
                Requirement(requirement)
            except InvalidRequirement:
                message = f'"{requirement}" is not a requirement such as "pandas>=2.2"'
                raise ValueError(message) from None
        try:
            self.parse_python_specifier()
        except InvalidSpecifier:
            message = f'python = "{self.python}" is not a version such as "3.12" or "<3.15"'
            raise ValueError(message) from None

    def parse_python_specifier(self) -> SpecifierSet:
        """Return the Python versions that the lesson accepts: all of them, by default."""
        is_version = re.fullmatch(r"\d+\.\d+", self.python)
        return SpecifierSet(f"=={self.python}.*" if is_version else self.python)


class Section(FrozenRecord, frozen=True, omit_defaults=True):
    """A `[[sections]]` table. A student takes all of `lessons`, and one of `choices`."""

    title: str = msgspec.field(name="title", default="")
    lessons: tuple[str, ...] = msgspec.field(name="lessons", default=())
    choices: dict[str, tuple[str, ...]] = msgspec.field(name="choices", default_factory=dict)
    is_optional: bool = msgspec.field(name="optional", default=False)

    @property
    def lesson_names(self) -> list[str]:
        return [*self.lessons, *(name for names in self.choices.values() for name in names)]


class Manifest(FrozenRecord, frozen=True, omit_defaults=True):
    """The defaults are those of a course with no `course.toml`."""

    title: str = msgspec.field(name="title", default="")
    sections: tuple[Section, ...] = msgspec.field(name="sections", default=())
    lessons: dict[str, LessonOptions] = msgspec.field(name="lessons", default_factory=dict)
    seed: str | int = msgspec.field(name="seed", default="")  # of the students' variants

    def __post_init__(self) -> None:
        for name, count in Counter(self.listed_lessons).items():
            if count > 1:
                raise ValueError(f"the sections list {name} {count} times")
        for name in self.lessons:
            chain = [name]
            while prerequisite := self.get_lesson(chain[-1]).prerequisite:
                if prerequisite in chain:
                    raise ValueError(f"`after` has a cycle: {', '.join([*chain, prerequisite])}")
                chain.append(prerequisite)

    @property
    def listed_lessons(self) -> list[str]:
        return [name for section in self.sections for name in section.lesson_names]

    def get_lesson(self, name: str) -> LessonOptions:
        """Return the options of the assignment `name`, or the defaults if it has no table."""
        return self.lessons.get(name, LessonOptions())

    def sort_lessons(self, names: Collection[str]) -> list[str]:
        """Return `names` in the course's order. Those in no section come last, in their order."""
        order = [name for name in self.listed_lessons if name in names]
        order += [name for name in names if name not in order]
        followers: dict[str, list[str]] = {name: [] for name in ["", *order]}
        for name in order:
            prerequisite = self.get_lesson(name).prerequisite
            followers[prerequisite if prerequisite in names else ""].append(name)

        def list_followers(name: str) -> list[str]:
            return [each for first in followers[name] for each in (first, *list_followers(first))]

        return list_followers("")


def find_manifest_path(solutions_directory: Path) -> Path | None:
    """Return the `course.toml` in `solutions_directory` or beside it, or None."""
    directories = solutions_directory, solutions_directory.resolve().parent
    paths = (directory / MANIFEST_FILENAME for directory in directories)
    return next((path for path in paths if path.is_file()), None)


def read_manifest(
    solutions_directory: Path, lesson_names: Collection[str] | None = None
) -> Manifest:
    """Return the manifest of the sources in `solutions_directory`, or the default if it has none.

    Raises `InvalidInputError` if it is invalid, or names a lesson that is not in `lesson_names`.
    """
    path = find_manifest_path(solutions_directory)
    if path is None:
        return Manifest()
    try:
        manifest = parse_manifest(path.read_text(encoding="utf-8-sig"))
        if lesson_names is not None:
            _validate_lesson_names(manifest, lesson_names)
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except ValueError as error:
        raise InvalidInputError(f"{path}: {error}.") from None
    return manifest


def parse_manifest(text: str) -> Manifest:
    """Return the manifest in the TOML `text`. Raises `ValueError` with the table and the cause."""
    document = tomllib.loads(text)
    # Each table is converted separately, because msgspec's messages omit a dictionary's keys.
    if isinstance(lessons := document.get("lessons"), dict):
        for name, table in lessons.items():
            _convert_table(table, LessonOptions, f"in [lessons.{name}], ")
    elif lessons is not None:
        raise ValueError("a list of `lessons` belongs under a [[sections]] header")
    if isinstance(sections := document.get("sections"), list):
        for number, table in enumerate(sections, 1):
            _convert_table(table, Section, f"in section {number}, ")
    elif sections is not None:
        raise ValueError("each section needs a [[sections]] header, with two pairs of brackets")
    return _convert_table(document, Manifest, "")


def _convert_table[T: FrozenRecord](table: Any, record_type: type[T], location: str) -> T:
    keys = record_type.__struct_encode_fields__
    for key in table if isinstance(table, dict) else ():
        if key not in keys:
            raise ValueError(f"{location}there is no key `{key}`. {_suggest_name(key, keys)}")
    try:
        return decode(table, record_type)
    except msgspec.ValidationError as error:
        cause = str(error).replace("$.", "")
        if re.match(r"Expected `str`, got `(int|float)`", cause):
            cause += ": put the value in quotes"
        raise ValueError(location + cause) from None


def _validate_lesson_names(manifest: Manifest, known_names: Collection[str]) -> None:
    prerequisites = [options.prerequisite for options in manifest.lessons.values()]
    for name in [*manifest.listed_lessons, *manifest.lessons, *filter(None, prerequisites)]:
        if name not in known_names:
            raise ValueError(f"there is no lesson `{name}`. {_suggest_name(name, known_names)}")


def _suggest_name(name: str, known_names: Collection[str]) -> str:
    if matches := get_close_matches(name, known_names, n=1):
        return f"The nearest is `{matches[0]}`"
    return f"There are {', '.join(known_names)}"
