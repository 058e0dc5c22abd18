"""Read and check the progress in a student's notebooks, for `d2lmini check` and the course page."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from msgspec.structs import replace
from nbformat import NotebookNode

from d2lmini.common.errors import EnvironmentUnavailableError
from d2lmini.common.hashing import compute_digest
from d2lmini.course import notebook_parser
from d2lmini.course.cells import get_grade_id
from d2lmini.course.environments.interpreters import find_interpreter
from d2lmini.course.environments.requirements import LessonRequirements, select_python_version
from d2lmini.course.manifest import Manifest
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.course.student_manifest import read_student_manifest
from d2lmini.course.variants.table import find_identifier, is_unassigned
from d2lmini.grading.autograder.kernel_runner import Timeouts
from d2lmini.grading.autograder.pipeline import GradingJob, grade_notebook
from d2lmini.grading.autograder.preloads import list_preload_modules
from d2lmini.grading.autograder.scoring import NotebookResult
from d2lmini.grading.models.mistakes import MistakeCode
from d2lmini.student import result_cache
from d2lmini.student.executions import record_execution, was_executed
from d2lmini.student.exercises import ExerciseProgress, ExerciseState, is_essay, read_exercises
from d2lmini.student.lesson_requirements import derive_notebook_requirements
from d2lmini.student.notebook_recovery import read_last_save
from d2lmini.student.released_files import (
    ReleasedLessons,
    find_fetched_directory,
    find_workspace,
    read_identifier,
    read_released_manifest,
)
from d2lmini.student.released_hashes import ReleasedHashes

ESSAY_STUB = "YOUR ANSWER HERE"


@dataclass
class NotebookProgress:
    """One notebook's progress. Unless `is_current`, the states may change when it is run."""

    path: Path
    lesson_name: str  # shared by all copies of a lesson
    exercises: list[ExerciseProgress] = field(default_factory=list)
    error_message: str = ""  # why the notebook cannot be run
    is_current: bool = True  # a new run would give the same states
    last_run: Literal["never", "outdated", "up to date"] = "up to date"
    job: GradingJob | None = None  # None if the file cannot be read
    requirements: LessonRequirements = field(default_factory=LessonRequirements)
    is_exam: bool = False
    cells_digest: str = ""
    environment_digest: str = ""

    @property
    def required_exercises(self) -> list[ExerciseProgress]:
        """The exercises that count: those with points, or all of them if none has points."""
        return [each for each in self.exercises if not each.practice] or self.exercises

    @property
    def is_started(self) -> bool:
        return any(each.state != ExerciseState.NOT_ATTEMPTED for each in self.exercises)

    @property
    def open_exercises(self) -> list[ExerciseProgress]:
        return [each for each in self.required_exercises if not each.is_done]


class ProgressReader:
    def __init__(self, path: Path, timeouts: Timeouts, fresh: bool = False) -> None:
        """`path` is inside the workspace. If `fresh`, no cached result counts as current."""
        self.workspace = workspace = find_workspace(path)
        self.released_hashes = ReleasedHashes(workspace)
        self._loaded_lessons: dict[tuple[Path | None, str], ReleasedLessons] = {}
        self.released_lessons = self.load_lessons(read_identifier(workspace))
        self.timeouts, self.fresh = timeouts, fresh
        self.environment_hasher = result_cache.EnvironmentHasher(workspace)

    def load_lessons(self, identifier: str, directory: Path | None = None) -> ReleasedLessons:
        """Return the lessons of the fetched `directory` or the workspace, for `identifier`."""
        directory = directory or self.workspace
        key = directory, identifier or read_identifier(directory)
        if key not in self._loaded_lessons:
            lessons = ReleasedLessons(*key)
            for lesson in lessons.matcher.specs.values():
                self.released_hashes.add_cells(lesson.student_cells)
            self._loaded_lessons[key] = lessons
        return self._loaded_lessons[key]

    def read_manifest(self, names: Collection[str], paths: Iterable[Path]) -> Manifest:
        """Return the manifest of `names`, including any that lies beside a notebook in `paths`."""
        directories = sorted({path.parent for path in paths})
        if self.workspace or self.released_lessons.paths.keys() & set(names):
            return read_released_manifest(self.workspace, directories).select_lessons(names)
        return read_student_manifest(directories).select_lessons(names)  # of another course

    def read_notebook(self, path: Path) -> NotebookProgress | None:
        """Return the progress at `path` without running it, or None if it has no exercises."""
        content, fetched_directory = read_last_save(path), find_fetched_directory(path)
        try:
            notebook = notebook_parser.parse_notebook(content)
        except notebook_parser.NotANotebookError as error:
            identified = self.load_lessons("", fetched_directory).identify_damaged_file(
                content, path
            )
            name = identified.name if identified else str(path.resolve())
            return NotebookProgress(path, name, error_message=f"The file {error}.")
        if is_unassigned(notebook.cells):
            return None
        # As in grading, the newest cells run if the exercises are the same, and a deleted test
        # is restored. The tests of an unknown version, or an instructor's own, run unchanged.
        lessons = self.load_lessons(find_identifier(notebook.cells), fetched_directory)
        lesson = released = lessons.find_version(notebook, path)
        newest = lessons.matcher.specs[released.name] if released else None
        if released and newest:
            lesson = newest if newest.exercise_digest == released.exercise_digest else released
        if lesson is None or lesson.find_mismatched_exercises(notebook):
            cleared_cells = [_clear_essay(cell) for cell in notebook.cells]
            lesson = NotebookSpec(path.stem, notebook.cells, cleared_cells)
        if not lesson.graded_cells:
            return None
        progress = NotebookProgress(path, released.name if released else str(path.resolve()))
        progress.exercises = read_exercises(lesson, notebook, self.released_hashes)
        progress.requirements = derive_notebook_requirements(path, notebook, newest)
        lesson = dataclasses.replace(lesson, requirements=progress.requirements)
        directory = path.resolve().parent
        manifest = self.read_manifest([lesson.name], [path])
        progress.is_exam = manifest.get_lesson(lesson.name).is_exam
        progress.job = GradingJob(
            lesson, notebook, timeouts=self.timeouts, sandboxed=False, working_directory=directory
        )
        progress.error_message = _describe_missing_build(progress.requirements)
        written = [cell for cell in notebook.cells if not self.released_hashes.is_unmodified(cell)]
        if written and not progress.error_message:
            code = [cell.source for cell in written if cell.cell_type != "markdown"]
            summaries = _summarize_cells(notebook.cells), _summarize_cells(lesson.student_cells)
            progress.cells_digest = compute_digest({}, *summaries)
            digest = self.environment_hasher.compute_digest(path, code)
            progress.environment_digest = digest and compute_digest(
                {}, digest, self.timeouts, progress.requirements
            )
            self._apply_cached_result(progress)
        return progress

    def _apply_cached_result(self, progress: NotebookProgress) -> None:
        cached = result_cache.load_cached_result(progress.path)
        if cached is None:
            assert progress.job
            is_known = was_executed(progress.path, progress.job.notebook)
            progress.is_current, progress.last_run = False, "outdated" if is_known else "never"
            return
        has_same_cells = cached.cells_digest == progress.cells_digest
        digest = progress.environment_digest
        has_same_environment = digest and cached.environment_digest == digest
        progress.is_current = bool(has_same_cells and has_same_environment) and not self.fresh
        if not has_same_cells or (cached.environment_digest and not has_same_environment):
            progress.last_run = "outdated"
        progress.error_message = cached.error_message if has_same_cells else ""
        previous_exercises = {(each.name, each.answer): each for each in cached.exercises}
        for index, exercise in enumerate(progress.exercises):
            previous = previous_exercises.get((exercise.name, exercise.answer))
            if previous and (has_same_cells or exercise.state == ExerciseState.NOT_CHECKED):
                updated = replace(exercise, state=previous.state, diagnosis=previous.diagnosis)
                progress.exercises[index] = updated


def check_notebooks(
    notebooks: list[NotebookProgress], thread_count: int
) -> Iterator[NotebookProgress]:
    """Run the `notebooks` that are not current on `thread_count` threads. Yield all in order."""
    queues: dict[tuple[str, ...], list[NotebookProgress]] = defaultdict(list)
    for each in notebooks:
        if each.job and not each.is_current:
            queues[list_preload_modules(each.job.spec)].append(each)
    # Lessons with the same imports share a fork server. One lesson per server is submitted first,
    # because a second would wait for the same import while a core is idle.
    rounds = zip_longest(*sorted(queues.values(), key=len, reverse=True))
    pending = [each for lessons in rounds for each in lessons if each]
    executor = ThreadPoolExecutor(thread_count)
    try:
        futures = {each.path: executor.submit(_run_notebook, each) for each in pending}
        for progress in notebooks:
            if progress.path in futures:
                futures[progress.path].result()
            yield progress
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def select_best_copy(copies: Iterable[NotebookProgress]) -> NotebookProgress:
    """Return the one of `copies` with the most exercises done, then the most started."""

    def rank_copy(copy: NotebookProgress) -> tuple[int, int, bool, bool, float]:
        started_count = sum(each.state != ExerciseState.NOT_ATTEMPTED for each in copy.exercises)
        done_count = sum(each.is_done for each in copy.exercises)
        has_lesson_name = copy.path.stem == Path(copy.lesson_name).name
        return (
            done_count,
            started_count,
            copy.job is not None,
            has_lesson_name,
            copy.path.stat().st_mtime,
        )

    return max(copies, key=rank_copy)


def _run_notebook(progress: NotebookProgress) -> None:
    assert progress.job
    record_execution(progress.path, progress.job.notebook)
    result, _ = grade_notebook(progress.job)
    progress.error_message, progress.is_current = result.environment_error, True
    if not result.environment_error:
        lesson = progress.job.spec
        progress.exercises = [_apply_verdict(each, lesson, result) for each in progress.exercises]
        for index, each in enumerate(progress.exercises):
            if progress.is_exam and each.state == ExerciseState.PASSED:
                progress.exercises[index] = replace(each, state=ExerciseState.ANSWERED)
    # A run that was stopped or lacked a library may succeed next time.
    is_cacheable = not result.review_issues and not result.environment_error
    digest = progress.environment_digest if is_cacheable else ""
    cached = result_cache.CachedResult(
        progress.cells_digest, digest, progress.exercises, progress.error_message
    )
    result_cache.save_cached_result(progress.path, cached)


def _apply_verdict(
    exercise: ExerciseProgress, lesson: NotebookSpec, result: NotebookResult
) -> ExerciseProgress:
    """Return `exercise` with the verdict and the reasons that the grader gave in `result`."""
    name = exercise.name
    score = result.scores[name]
    if is_essay(lesson.graded_cells[name]):
        if score is None and exercise.state == ExerciseState.NOT_ATTEMPTED:
            advice = "Its cell holds no answer. If you wrote one elsewhere, move it there."
            return replace(exercise, diagnosis=advice)
        return exercise
    if score is None:
        return replace(exercise, state=ExerciseState.WRITTEN)
    if result.mistakes.get(name) == MistakeCode.NOT_ATTEMPTED:
        return replace(exercise, state=ExerciseState.NOT_ATTEMPTED, diagnosis="")
    if name not in result.mistakes:
        return replace(exercise, state=ExerciseState.PASSED, diagnosis="")
    if name in result.stopped_ids:
        return replace(exercise, state=ExerciseState.NOT_CHECKED, diagnosis=result.diagnoses[name])
    issues = [*result.review_issues, *result.info_issues]
    remarks = [str(each) for each in issues if each.parameters.get("test") == exercise.title]
    diagnosis = "\n".join([result.diagnoses[name], *remarks])
    return replace(exercise, state=ExerciseState.FAILED, diagnosis=diagnosis)


def _describe_missing_build(requirements: LessonRequirements) -> str:
    """Return why no environment for `requirements` can exist on this computer, or ""."""
    try:
        if not find_interpreter(requirements):
            select_python_version(requirements)
    except EnvironmentUnavailableError as error:
        return str(error)
    return ""


def _summarize_cells(cells: list[NotebookNode]) -> list[tuple[object, ...]]:
    """Return the fields of `cells` that affect a result. A run or a save changes none of them."""
    return [(c.id, c.cell_type, c.source, get_grade_id(c), c.get("attachments")) for c in cells]


def _clear_essay(cell: NotebookNode) -> NotebookNode:
    """Return `cell`, or nbgrader's default stub for it if it is a written answer."""
    return NotebookNode({**cell, "source": ESSAY_STUB}) if is_essay(cell) else cell
