"""The part of `course.toml` that is released: the title, and an entry for each released lesson.

Entries are independent, so those of several handouts merge into one course.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path, PurePath

import msgspec

from d2lmini.checks.spec import CHECKS_DIRECTORY
from d2lmini.common.serialization import FrozenRecord
from d2lmini.course.manifest import LessonOptions, Manifest, Section

STUDENT_MANIFEST_PATH = f"{CHECKS_DIRECTORY}/course.json"


class LessonEntry(FrozenRecord, frozen=True, omit_defaults=True):
    # In `Manifest.listed_lessons`. None for a lesson in no section.
    index: int | None = msgspec.field(name="index", default=None)
    section_title: str = msgspec.field(name="section", default="")
    choice: str = msgspec.field(name="choice", default="")
    is_optional: bool = msgspec.field(name="optional", default=False)
    requirements: tuple[str, ...] | None = msgspec.field(name="requirements", default=None)
    python: str = msgspec.field(name="python", default="")
    prerequisite: str = msgspec.field(name="after", default="")
    is_exam: bool = msgspec.field(name="exam", default=False)


class StudentManifest(FrozenRecord, frozen=True, omit_defaults=True):
    title: str = msgspec.field(name="title", default="")
    lessons: dict[str, LessonEntry] = msgspec.field(name="lessons", default_factory=dict)

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"

    def select_lessons(self, names: Collection[str]) -> Manifest:
        """Return the manifest of the notebooks `names`, each named by its path or its stem."""
        keys = {name: (PurePath(name).parent.name, name, PurePath(name).stem) for name in names}
        entries = {
            name: next(
                (self.lessons[key] for key in keys[name] if key in self.lessons), LessonEntry()
            )
            for name in names
        }
        return StudentManifest(self.title, entries).to_manifest()

    def to_manifest(self) -> Manifest:
        listed = [(name, entry) for name, entry in self.lessons.items() if entry.index is not None]
        listed.sort(key=lambda pair: pair[1].index or 0)
        sections = []
        for (title, is_optional), group in groupby(
            listed, key=lambda pair: (pair[1].section_title, pair[1].is_optional)
        ):
            choices: dict[str, tuple[str, ...]] = {}
            for name, entry in group:
                choices[entry.choice] = (*choices.get(entry.choice, ()), name)
            sections.append(Section(title, choices.pop("", ()), choices, is_optional))
        lessons = {
            name: LessonOptions(entry.requirements, entry.python, entry.prerequisite, entry.is_exam)
            for name, entry in self.lessons.items()
        }
        return Manifest(title=self.title, sections=tuple(sections), lessons=lessons)


def build_student_manifest(manifest: Manifest, lesson_names: Collection[str]) -> StudentManifest:
    """Return what students may know of `manifest`, when they get only `lesson_names`."""
    entries = {}
    for name in manifest.sort_lessons(lesson_names):
        options = manifest.get_lesson(name)
        section = next((each for each in manifest.sections if name in each.lesson_names), Section())
        entries[name] = LessonEntry(
            index=manifest.listed_lessons.index(name) if section.lesson_names else None,
            section_title=section.title,
            choice=next((key for key, names in section.choices.items() if name in names), ""),
            is_optional=section.is_optional,
            requirements=options.requirements,
            python=options.python,
            prerequisite=options.prerequisite,
            is_exam=options.is_exam,
        )
    entries = {name: entry for name, entry in entries.items() if entry != LessonEntry()}
    return StudentManifest(manifest.title, entries)


def read_student_manifest(directories: Iterable[Path]) -> StudentManifest:
    """Merge the manifests of the releases in `directories`. A later one takes precedence."""
    merged = StudentManifest()
    for directory in directories:
        # A damaged file is skipped, so that the lessons still open. `d2lmini lab` rewrites it.
        with suppress(OSError, ValueError):
            content = (directory / STUDENT_MANIFEST_PATH).read_bytes()
            stored = msgspec.json.decode(content, type=StudentManifest)
            candidate = StudentManifest(
                stored.title or merged.title, merged.lessons | stored.lessons
            )
            candidate.to_manifest()  # validates the requirements
            merged = candidate
    return merged
