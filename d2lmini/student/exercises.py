"""List a lesson's exercises, and read their states from a notebook without running it."""

import re
from enum import StrEnum

import msgspec
from nbformat import NotebookNode

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.hashing import compute_digest
from d2lmini.common.serialization import FrozenRecord
from d2lmini.course.cells import get_grade_id
from d2lmini.course.notebook_spec import NotebookSpec, get_cell_role, get_max_points, has_points
from d2lmini.grading.autograder import cell_alignment
from d2lmini.student.released_hashes import ReleasedHashes

# Text that marks a written answer as unfinished.
REMINDER_PATTERN = re.compile(r"\b(TODO|TBD|FIXME)\b")
PLACEHOLDER_PATTERN = re.compile(
    r"\W*(to[ -]?do\b.{0,40}|tb[acd]|wip|later|x{3,})?\W*", re.IGNORECASE
)
MIN_ESSAY_LENGTH = 20  # characters, if the question asks for a number of words


class ExerciseState(StrEnum):
    """The values are stored in the result cache, printed, and sent to the course page."""

    PASSED = "passed"
    ANSWERED = "answered"  # in an exam, which gives no verdict
    WRITTEN = "written"  # ready for manual marking
    FAILED = "failed"
    UNFINISHED = "unfinished"
    NOT_CHECKED = "not checked"
    NOT_ATTEMPTED = "not attempted"


class ExerciseProgress(FrozenRecord, frozen=True):
    name: str = msgspec.field(name="name")  # the grade id of the cell that has its points
    title: str = msgspec.field(name="title")
    state: ExerciseState = msgspec.field(name="state")
    practice: bool = msgspec.field(name="practice")  # worth no points
    cell: str = msgspec.field(name="cell")  # the id of the answer cell, or of the nearest cell
    answer: str = msgspec.field(name="answer")  # a digest of the answer's source
    diagnosis: str = msgspec.field(name="diagnosis", default="")

    @property
    def is_done(self) -> bool:
        return self.state in (ExerciseState.PASSED, ExerciseState.ANSWERED, ExerciseState.WRITTEN)


def find_answer_indices(lesson: NotebookSpec) -> dict[str, list[int]]:
    """Return each exercise's answer cell indices: its own, or those since the previous test."""
    indices: dict[str, list[int]] = {}
    recent: list[int] = []
    previous: list[int] = []
    for index, cell in enumerate(lesson.student_cells):
        if has_points(cell) and get_cell_role(cell) == "answer":
            indices[get_grade_id(cell)] = [index]
        elif has_points(cell):
            indices[get_grade_id(cell)] = previous = recent or previous
            recent = []
        elif get_cell_role(cell) == "answer":
            recent.append(index)
    return indices


def find_exercise(lesson: NotebookSpec, query: str) -> str:
    """Return the grade id of the exercise that `query` names, by number (1.3) or by id."""
    number = query.lower().removeprefix("exercise").strip()
    for name, title in lesson.titles.items():
        if query in (name, name.removesuffix("-test")) or title.startswith(f"Exercise {number}:"):
            return name
    numbers = ", ".join(title.partition(":")[0].split()[-1] for title in lesson.titles.values())
    raise InvalidInputError(f"{lesson.name} has no exercise {query}. There are {numbers}.")


def read_exercises(
    lesson: NotebookSpec, notebook: NotebookNode, hashes: ReleasedHashes
) -> list[ExerciseProgress]:
    """Return the exercises of `notebook` as unattempted or unchecked. Essays get a final state."""
    alignment = cell_alignment.match_cells(lesson, notebook.cells)
    matched = {source_index: notebook.cells[index] for index, source_index in alignment.items()}
    exercises = []
    for name, indices in find_answer_indices(lesson).items():
        graded = lesson.graded_cells[name]
        answers = [matched[index] for index in indices if index in matched]
        written = [cell for cell in answers if not hashes.is_unmodified(cell)]
        state = ExerciseState.NOT_CHECKED if written else ExerciseState.NOT_ATTEMPTED
        advice = ""
        if is_essay(graded):
            state, advice = _read_essay(lesson, indices[0], notebook)
        target = indices[0] if indices else lesson.student_cells.index(graded)
        nearest = min(matched, key=lambda index: abs(index - target), default=None)
        cell_id = "" if nearest is None else matched[nearest].id
        answer = compute_digest({}, [each.source for each in written])
        title, is_practice = lesson.titles[name], get_max_points(graded) == 0
        exercises.append(ExerciseProgress(name, title, state, is_practice, cell_id, answer, advice))
    return exercises


def is_essay(cell: NotebookNode) -> bool:
    return bool(cell.cell_type == "markdown" and get_cell_role(cell) == "answer")


def _read_essay(
    lesson: NotebookSpec, index: int, notebook: NotebookNode
) -> tuple[ExerciseState, str]:
    """Return the state of the written answer at source `index`, and advice on what it lacks."""
    aligned_cells = cell_alignment.align_cells(lesson, notebook)
    answer = next(cell for cell in aligned_cells if cell.source_index == index)
    text = answer.source.replace(lesson.student_cells[index].source.strip(), "")
    question = lesson.student_cells[index - 1].source if index else ""
    word_range = re.search(r"(\d+) to \d+ words", question)
    if answer.images:
        return ExerciseState.WRITTEN, ""
    if not text.strip():
        return ExerciseState.NOT_ATTEMPTED, ""
    if reminder := REMINDER_PATTERN.search(text):
        return ExerciseState.UNFINISHED, f"It still says {reminder[0]}."
    if PLACEHOLDER_PATTERN.fullmatch(text):
        return ExerciseState.UNFINISHED, "It holds no answer yet."
    if word_range and (word_count := len(text.split())) < int(word_range[1]):
        is_too_short = len(text.strip()) < MIN_ESSAY_LENGTH
        state = ExerciseState.UNFINISHED if is_too_short else ExerciseState.WRITTEN
        return state, f"The question asks for {word_range[0]}, and this has {word_count}."
    return ExerciseState.WRITTEN, ""
