"""Decide which lessons a student must complete, and which exercise comes next."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from d2lmini.course.manifest import Manifest
from d2lmini.student.exercises import ExerciseProgress, ExerciseState
from d2lmini.student.progress import NotebookProgress


@dataclass(frozen=True)
class CourseSection:
    """The `lessons` of a section of the manifest, or one of its `choices`."""

    index: int  # of the manifest's section
    heading: str
    lessons: tuple[str, ...]
    choice: str = ""  # a student takes one of the choices that share an `index`
    optional: bool = False


class Curriculum:
    def __init__(
        self, manifest: Manifest, names: Collection[str], notebooks: list[NotebookProgress]
    ) -> None:
        """`names` are the course's lessons, and `notebooks` those that are in the workspace."""
        self.progress_by_lesson = {each.lesson_name: each for each in notebooks}
        self.sections = _build_sections(manifest, names)
        self.order = manifest.sort_lessons(names)
        # These are taken after their prerequisite, and not with the rest of their section.
        self.deferred_lessons = {name for name in names if manifest.get_lesson(name).prerequisite}
        choices = [each for each in self.sections if each.choice and not each.optional]
        # Until the student starts a choice, the first that can run is the default.
        self.selected_choices = [
            max((each for each in choices if each.index == index), key=self._rank_choice)
            for index in sorted({each.index for each in choices})
        ]
        self.started_choices = [
            each
            for each in self.selected_choices
            if _find_last_saved(self._select_progress(each.lessons))
        ]
        self.required_lessons = [name for name in self.order if self._is_required(name)]

    def describe_scope(self) -> str:
        """Return which lessons count, to follow a total, or "" if the course has no choices."""
        if started := " and ".join(each.choice for each in self.started_choices):
            return f"on your path, with {started}"
        return "on your path" if self.selected_choices else ""

    def find_next_exercise(self) -> tuple[NotebookProgress, ExerciseProgress] | None:
        """Return the next open exercise and its notebook, searching from the last saved lesson."""
        latest = _find_last_saved(self.progress_by_lesson.values())
        ahead = self._list_lessons_from(latest.lesson_name) if latest else []
        upcoming = _find_first_open_exercise(self._select_progress(ahead))
        return upcoming or _find_first_open_exercise(self._select_progress(self.required_lessons))

    def _list_lessons_from(self, name: str) -> list[str]:
        """Return the lessons from `name` onwards that are required or are in its section."""
        same_section = self._get_section(name).lessons
        remaining = self.order[self.order.index(name) :]
        return [each for each in remaining if each in same_section or each in self.required_lessons]

    def _get_section(self, name: str) -> CourseSection:
        return next(section for section in self.sections if name in section.lessons)

    def _is_required(self, name: str) -> bool:
        section = self._get_section(name)
        if section.optional:  # unless there is nothing else, as in a handout of only that section
            return all(each.optional for each in self.sections)
        if section.choice and name in self.deferred_lessons:
            return section in self.started_choices
        return not section.choice or section in self.selected_choices

    def _rank_choice(self, section: CourseSection) -> tuple[bool, bool, float]:
        """Return a sort key that prefers a finished choice, then the last saved usable one."""
        notebooks = self._select_progress(section.lessons)
        finished = {each.lesson_name for each in notebooks if _is_finished(each)}
        is_finished = bool(finished) and finished >= set(section.lessons) - self.deferred_lessons
        can_run = any(not each.error_message for each in notebooks)
        latest = _find_last_saved(notebooks)
        return is_finished, can_run, _get_save_time(latest) if latest else 0

    def _select_progress(self, names: Collection[str]) -> list[NotebookProgress]:
        return [self.progress_by_lesson[name] for name in names if name in self.progress_by_lesson]


def _build_sections(manifest: Manifest, names: Collection[str]) -> list[CourseSection]:
    """Return the sections of `manifest` that have any of `names`, and then one for the rest."""
    sections = []
    for index, section in enumerate(manifest.sections):
        for choice, listed in {"": section.lessons, **section.choices}.items():
            if lessons := tuple(name for name in listed if name in names):
                sections.append(
                    CourseSection(index, section.title, lessons, choice, section.is_optional)
                )
    # A single alternative is not a choice.
    choice_counts = Counter(each.index for each in sections if each.choice)
    sections = [
        each if choice_counts[each.index] > 1 else replace(each, choice="") for each in sections
    ]
    if others := tuple(name for name in names if name not in manifest.listed_lessons):
        heading = "Other lessons" if any(each.heading for each in sections) else ""
        sections.append(CourseSection(len(manifest.sections), heading, others))
    return sections


def _is_finished(notebook: NotebookProgress) -> bool:
    return notebook.is_started and not notebook.open_exercises


def _get_save_time(notebook: NotebookProgress) -> float:
    return notebook.path.stat().st_mtime


def _find_last_saved(notebooks: Collection[NotebookProgress]) -> NotebookProgress | None:
    return max((each for each in notebooks if each.is_started), key=_get_save_time, default=None)


def _find_first_open_exercise(
    notebooks: list[NotebookProgress],
) -> tuple[NotebookProgress, ExerciseProgress] | None:
    """Return an open exercise of the first started notebook, or else of the first notebook."""
    unfinished = [each for each in notebooks if each.open_exercises and not each.error_message]
    started = [each for each in unfinished if each.is_started]
    if not unfinished:
        return None
    notebook = (started or unfinished)[0]
    # An unchecked answer may well be correct, so it comes last.
    exercises = notebook.open_exercises
    return notebook, min(exercises, key=lambda each: each.state == ExerciseState.NOT_CHECKED)
