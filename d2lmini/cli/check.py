"""`d2lmini check`: run a student's notebooks, and print her progress and the next exercise."""

import logging
import sys
import textwrap
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from pathlib import Path

from d2lmini.common.errors import InvalidInputError
from d2lmini.course.variants.table import IDENTIFIER_CELL_ID
from d2lmini.grading.autograder.kernel_runner import Timeouts
from d2lmini.grading.pipeline.executors import count_cores
from d2lmini.student.curriculum import Curriculum
from d2lmini.student.exercises import ExerciseProgress
from d2lmini.student.progress import (
    NotebookProgress,
    ProgressReader,
    check_notebooks,
    select_best_copy,
)
from d2lmini.student.workspace import find_student_notebooks

logger = logging.getLogger(__name__)

# Each state's symbol, and its fallback for a console with a legacy code page.
STATE_SYMBOLS = {
    "passed": ("✓", "+"),
    "answered": ("•", "="),
    "failed": ("✗", "x"),
    "unfinished": ("…", "~"),
    "not attempted": ("○", "-"),
    "not checked": ("?", "?"),
    "written": ("✎", "*"),
}


def run_command(args: Namespace) -> int:
    paths = {each.resolve(): each for path in args.paths for each in _list_notebooks(path)}
    timeouts = Timeouts(cell_seconds=args.timeout)
    reader = ProgressReader(next(iter(paths), args.paths[0]), timeouts, args.fresh)
    notebooks = list(filter(None, map(reader.read_notebook, paths.values())))
    if not notebooks:
        message = f"There is no notebook with exercises in {args.paths[0]}."
        if any(IDENTIFIER_CELL_ID.encode() in path.read_bytes() for path in paths):
            message += " Give your identifier on the course page, to get your variant."
        raise InvalidInputError(message)
    for notebook in notebooks:
        if notebook.job is None and notebook.lesson_name in reader.released_lessons.paths:
            notebook.error_message += " Try `d2lmini restore`."
        if notebook.job is None and notebook.path in args.paths:
            raise InvalidInputError(
                f"{notebook.path}{notebook.error_message.removeprefix('The file')}"
            )
    released_paths = reader.released_lessons.paths
    names = sorted(
        {each.lesson_name for each in notebooks},
        key=lambda name: (name not in released_paths, name),
    )
    manifest = reader.read_manifest(names, paths)
    order = manifest.sort_lessons(names)
    notebooks.sort(key=lambda each: order.index(each.lesson_name))
    for notebook in notebooks:
        logger.debug("Read %s: cached=%s", notebook.path, notebook.is_current)
    counted = []
    for _, group in groupby(
        check_notebooks(notebooks, min(count_cores(), 4)), key=lambda each: each.lesson_name
    ):
        copies = list(group)
        logger.debug("Checked %s: copies=%d", copies[0].lesson_name, len(copies))
        counted.append(best := select_best_copy(copies))
        lines = _format_notebook(best, detailed=best.path in args.paths)
        for copy in copies:
            if copy is not best:
                heading, *details = _format_notebook(copy, detailed=True)
                lines.append(f"{heading} (another copy, not counted)")
                lines += details if copy.path in args.paths or copy.job is None else []
        print("\n".join(lines), flush=True)
    all_pass = not any(lesson.error_message or lesson.open_exercises for lesson in counted)
    _print_summary(Curriculum(manifest, order, counted), counted, all_pass)
    return 0 if all_pass else 1


def _print_summary(curriculum: Curriculum, counted: list[NotebookProgress], all_pass: bool) -> None:
    required = [lesson for lesson in counted if lesson.lesson_name in curriculum.required_lessons]
    checked = (lesson for lesson in required if not lesson.error_message)
    exercises = [each for lesson in checked for each in lesson.required_exercises]
    if len(counted) > 1 and exercises:
        scope = curriculum.describe_scope() or "in all"
        print(f"\n{scope[0].upper()}{scope[1:]}: {_format_state_counts(exercises)}.")
    if upcoming := curriculum.find_next_exercise():
        lesson, exercise = upcoming
        print(f"Next: {exercise.title}, in {lesson.path}.")
    elif all_pass and any(lesson.is_exam for lesson in counted):
        print("Every exercise is answered. In an exam, a check does not say whether it is right.")
    elif all_pass:
        has_open_practice = any(not each.is_done for lesson in counted for each in lesson.exercises)
        print(f"Every exercise passes{', apart from practice' if has_open_practice else ''}.")
    elif not any(lesson.error_message for lesson in required):
        print("You have finished the course. The other lessons are optional.")


def _list_notebooks(path: Path) -> list[Path]:
    if not path.exists():
        raise InvalidInputError(f"There is no file or directory {path}.")
    return [path] if path.is_file() else find_student_notebooks(path)


def _format_notebook(notebook: NotebookProgress, detailed: bool) -> list[str]:
    if notebook.error_message:
        return [f"{notebook.path}: not checked", *_wrap_text(notebook.error_message, "  ")]
    lines = [f"{notebook.path}: {_format_state_counts(notebook.required_exercises)}"]
    # For a directory, a lesson that is finished or not started gets only its heading.
    if detailed or (notebook.is_started and notebook.open_exercises):
        for each in notebook.exercises:
            state_text = "written, for a person to mark" if each.state == "written" else each.state
            practice = " (practice)" if each.practice else ""
            lines.append(f"  {_get_symbol(each.state)} {each.title}{practice}: {state_text}")
            lines += _wrap_text(each.diagnosis, "      ")
    return lines


def _get_symbol(state: str) -> str:
    symbol, fallback = STATE_SYMBOLS[state]
    return symbol if "utf" in (sys.stdout.encoding or "utf").lower() else fallback


def _format_state_counts(exercises: Iterable[ExerciseProgress]) -> str:
    states = Counter[str](each.state for each in exercises)
    return ", ".join(f"{states[state]} {state}" for state in STATE_SYMBOLS if states[state])


def _wrap_text(text: str, indent: str) -> list[str]:
    wrap = partial(textwrap.wrap, width=92, initial_indent=indent, subsequent_indent=indent)
    return [part for line in text.splitlines() for part in wrap(line)]
