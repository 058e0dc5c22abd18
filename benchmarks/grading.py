"""`d2lmini grade` against stock nbgrader's `autograde` plus `generate_feedback`."""

import shutil
import sqlite3
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil
from nbformat import NotebookNode

from benchmarks.workloads import (
    build_keras_notebook,
    build_realistic_submission,
    build_submission,
    measure_cell_seconds,
    read_lessons,
    time_command,
    write_notebook,
)

SCORES_QUERY = """SELECT a.student_id, s.name, c.name, g.auto_score FROM grade g
    JOIN base_cell c ON c.id = g.cell_id JOIN submitted_notebook n ON n.id = g.notebook_id
    JOIN submitted_assignment a ON a.id = n.assignment_id
    JOIN assignment s ON s.id = a.assignment_id"""
STAGE_COUNT = 3
NUMPY_LESSONS = "02_least_squares", "09_optimisers", "11_outliers_uncertainty"

type SubmissionBuilder = Callable[[str, NotebookNode, int], NotebookNode]  # name, source, student


def write_class(
    directory: Path, sources: dict[str, NotebookNode], student_count: int, build: SubmissionBuilder
) -> Path:
    for name, source in sources.items():
        write_notebook(source, directory / "source" / name / f"{name}.ipynb")
        for number in range(student_count):
            path = directory / "submissions" / f"s{number:04}" / name / f"{name}.ipynb"
            write_notebook(build(name, source, number), path)
    return directory


def write_keras_class(directory: Path, student_count: int) -> Path:
    def build_keras_submission(_: str, source: NotebookNode, number: int) -> NotebookNode:
        return build_submission(source, number, skipped_id="mse")

    sources = {"keras": build_keras_notebook()}
    return write_class(directory, sources, student_count, build_keras_submission)


def time_d2lmini(directory: Path) -> float:
    options = ["--class", directory / "class", "--solutions", directory / "source"]
    return time_command("d2lmini", "grade", directory / "submissions", *options)


def time_nbgrader(
    directory: Path, run_count: int, between_stages: Callable[[], object] = lambda: None
) -> float:
    """Time `run_count` parallel runs, each with an equal share of students.

    The lessons are graded in up to `STAGE_COUNT` stages. Release and `between_stages` are untimed.
    """
    courses = [directory / f"stock-{run_count}-{run}" for run in range(run_count)]
    students = sorted((directory / "submissions").iterdir())
    for run, course in enumerate(courses):
        shutil.copytree(directory / "source", course / "source")
        for student in students[run::run_count]:
            shutil.copytree(student, course / "submitted" / student.name)
        for lesson in (course / "source").iterdir():
            time_command("nbgrader", "generate_assignment", lesson.name, cwd=course)

    def grade_lessons(lessons: list[str], course: Path) -> None:
        for lesson in lessons:
            time_command("nbgrader", "autograde", lesson, cwd=course)
            time_command("nbgrader", "generate_feedback", lesson, cwd=course)

    names, seconds = sorted(path.name for path in (directory / "source").iterdir()), 0.0
    for stage in range(min(STAGE_COUNT, len(names))):
        between_stages()
        start = time.perf_counter()
        with ThreadPoolExecutor(run_count) as threads:
            list(threads.map(partial(grade_lessons, names[stage::STAGE_COUNT]), courses))
        seconds += time.perf_counter() - start
    expected = set().union(*map(read_scores, courses))
    if difference := expected ^ read_scores(directory / "class"):
        raise RuntimeError(
            f"After {seconds:.1f} s, the scores differ: {sorted(difference, key=str)}"
        )
    return seconds


def read_scores(course: Path) -> set[tuple[object, ...]]:
    with closing(sqlite3.connect(course / "gradebook.db")) as database:
        return set(database.execute(SCORES_QUERY))


def measure_keras_class(directory: Path) -> Iterator[str]:
    write_keras_class(directory, 60)
    cells, seconds = measure_cell_seconds(build_keras_notebook()), time_d2lmini(directory)
    yield f"60 submissions with {cells:.2f} s of cells each: ours {seconds:.1f} s"
    for run_count in (1, 2):
        baseline = time_nbgrader(directory, run_count)
        yield f"{run_count} stock at once: {baseline:.1f} s, {baseline / seconds:.1f} times ours"


def measure_course(directory: Path) -> Iterator[str]:
    return _measure_realistic_class(directory, read_lessons(), student_count=8)


def measure_numpy_class(directory: Path) -> Iterator[str]:
    lessons = {name: source for name, source in read_lessons().items() if name in NUMPY_LESSONS}
    return _measure_realistic_class(directory, lessons, student_count=40)


def _measure_realistic_class(
    directory: Path, lessons: dict[str, NotebookNode], student_count: int
) -> Iterator[str]:
    write_class(directory, lessons, student_count, build_realistic_submission)
    samples = []

    def time_new_class() -> None:
        shutil.rmtree(directory / "class", ignore_errors=True)
        samples.append(time_d2lmini(directory))

    # A shared machine's speed drifts, so our short run is repeated around each stage of theirs.
    baseline = time_nbgrader(directory, 2, time_new_class)
    time_new_class()
    seconds, listed = statistics.mean(samples), ", ".join(f"{each:.1f}" for each in samples)
    yield f"{len(lessons)} lessons, {student_count} students: ours {seconds:.1f} s ({listed})"
    yield f"2 stock at once: {baseline:.1f} s, {baseline / seconds:.1f} times ours, same scores"


def measure_scaling(directory: Path) -> Iterator[str]:
    for students in (100, 1000):
        root = write_keras_class(directory / str(students), students)
        seconds, peak = _measure_time_and_memory(root)
        yield f"{students} submissions: {seconds / students:.3f} s each, peak {peak >> 20} MB"
        yield f"{students} submissions again, unchanged: {time_d2lmini(root):.1f} s"
    root = write_keras_class(directory / "one", 1)
    yield f"1 submission: ours {time_d2lmini(root):.1f} s, stock {time_nbgrader(root, 1):.1f} s"


def _measure_time_and_memory(directory: Path) -> tuple[float, int]:
    """Return the seconds, and the peak total PSS of all processes, sampled twice a second."""
    samples, done = [0], threading.Event()

    def sample_memory() -> None:
        while not done.wait(0.5):
            with suppress(psutil.Error):
                processes = psutil.Process().children(recursive=True)
                samples.append(sum(process.memory_full_info().pss for process in processes))

    threading.Thread(target=sample_memory).start()
    try:
        return time_d2lmini(directory), max(samples)
    finally:
        done.set()
