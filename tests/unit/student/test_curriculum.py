"""Required lessons and the next exercise follow the core and one framework."""

import os
import re
import shutil
from dataclasses import replace

import msgspec
import pytest

from d2lmini.cli import check
from d2lmini.cli.main import main
from d2lmini.grading.autograder.kernel_runner import Timeouts
from d2lmini.student.curriculum import Curriculum
from d2lmini.student.exercises import ExerciseState
from d2lmini.student.progress import ProgressReader
from d2lmini.student.released_files import get_release_directory, read_released_manifest
from tests.support.parameters import LESSON_PATHS, SOURCE_PATHS

ALL_LESSONS = range(1, 18)


@pytest.fixture(scope="module")
def notebooks(tmp_path_factory):
    directory = tmp_path_factory.mktemp("course")
    for path in LESSON_PATHS:
        shutil.copy(get_release_directory() / path.name, directory)
    reader = ProgressReader(directory, Timeouts())
    return [
        replace(reader.read_notebook(path), error_message="")
        for path in sorted(directory.glob("*.ipynb"))
    ]


def build_progress(notebooks, finished=(), started=(), released=ALL_LESSONS, cannot_run=()):
    """Return the progress of a student who did `finished`, and then `started`, in that order."""
    lessons = {number: replace(notebooks[number - 1]) for number in released}
    for mtime, number in enumerate([*finished, *started], start=1):
        lesson = lessons[number]
        exercises = [
            msgspec.structs.replace(each, state=ExerciseState.PASSED) for each in lesson.exercises
        ]
        lesson.exercises = exercises if number in finished else exercises[:1] + lesson.exercises[1:]
        os.utime(lesson.path, (mtime, mtime))
    for number in cannot_run:
        lessons[number].error_message = "It is not installed."
    return list(lessons.values())


def build_curriculum(lessons):
    names = [each.lesson_name for each in lessons]
    return Curriculum(read_released_manifest(None).select_lessons(names), names, lessons)


def get_numbers(names):
    return [int(name[:2]) for name in names]


def get_next_lesson(curriculum):
    upcoming = curriculum.find_next_exercise()
    return upcoming and int(upcoming[0].lesson_name[:2])


@pytest.mark.parametrize("framework", [[4, 6], [5, 7], [8], [15], [16]])
def test_each_framework_path_completes_the_course(notebooks, framework):
    path = [1, 2, 3, *framework, 9, *([17] if 4 in framework else []), 10, 11, 12]
    for step, lesson in enumerate(path):
        curriculum = build_curriculum(build_progress(notebooks, finished=path[:step]))
        assert bool(curriculum.started_choices) == (step > 3)
        assert get_next_lesson(curriculum) == (4 if step == 3 else lesson)
    curriculum = build_curriculum(build_progress(notebooks, finished=path))
    assert get_numbers(curriculum.required_lessons) == path and get_next_lesson(curriculum) is None


@pytest.mark.parametrize(
    ("student", "framework", "upcoming"),
    [
        ({"finished": [1, 2, 3, 4], "started": [16]}, "JAX", 16),  # switches framework
        ({"finished": [1, 2, 3, 15], "started": [4]}, "PyTorch", 4),  # tries a second framework
        ({"finished": [1, 2, 3, 15], "started": [4, 9]}, "PyTorch", 9),
        ({"finished": [1, 2, 3, 4, 6], "started": [16]}, "TensorFlow", 16),
        ({"finished": [1, 2, 3, 4, 6, 9, 10, 11, 12]}, "TensorFlow", 17),
        ({"finished": [1, 2, 3], "cannot_run": [4, 6, 17]}, "MXNet", 5),
        ({"finished": [1, 2, 3], "started": [15], "cannot_run": [15]}, "TensorFlow", 9),
        ({"finished": [1, 2, 3, 9, 10, 11, 12]}, "TensorFlow", 4),
        ({"finished": [1, 2, 3, 8, 9, 10, 11, 12, 13]}, "MindSpore", 14),
        ({"finished": [1, 3, 8, 9, 10, 11, 12]}, "MindSpore", 2),
    ],
)
def test_lessons_out_of_order_select_framework_and_next(notebooks, student, framework, upcoming):
    curriculum = build_curriculum(build_progress(notebooks, **student))
    assert (curriculum.selected_choices[0].choice, get_next_lesson(curriculum)) == (
        framework,
        upcoming,
    )


@pytest.mark.parametrize("released", [[1], [13], [1, 2, 4, 6], [1, 2, 3, 8, 9, 10, 11, 12]])
def test_selection_without_alternatives_is_required(notebooks, released):
    curriculum = build_curriculum(
        build_progress(notebooks, finished=released[:-1], released=released)
    )
    assert not curriculum.describe_scope()
    assert (
        get_numbers(curriculum.required_lessons) == released
        and get_next_lesson(curriculum) == released[-1]
    )


def test_instructors_extra_lesson_is_required(notebooks):
    curriculum = build_curriculum([*notebooks, replace(notebooks[0], lesson_name="99_ours")])
    assert (
        curriculum.sections[-1].lessons == ("99_ours",)
        and curriculum.required_lessons[-1] == "99_ours"
    )


def test_sections_list_each_lesson_once_and_match_its_next_link(notebooks):
    listed = read_released_manifest(None).to_manifest().listed_lessons
    assert sorted(listed) == [path.stem for path in SOURCE_PATHS]
    for number, lesson in enumerate(notebooks, start=1):
        closing = lesson.job.spec.student_cells[-1].source
        if link := re.search(r"^Next: \[(\d+)\.", closing, re.MULTILINE):
            assert get_next_lesson(
                build_curriculum(build_progress(notebooks, finished=[number]))
            ) == int(link[1])


def test_check_counts_the_required_lessons(notebooks, monkeypatch, capsys):
    lessons = build_progress(notebooks, finished=[1, 2, 3, 16, 9, 10, 11, 12], cannot_run=[15])
    monkeypatch.setattr(check, "check_notebooks", lambda *_: lessons)
    assert main(["check", str(notebooks[0].path.parent)]) == 1  # other lessons do not pass
    *_, total, last = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"On your path, with JAX: \d+ passed\.", total)
    assert last.startswith("You have finished the course.")
