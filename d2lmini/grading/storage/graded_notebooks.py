"""Read graded notebooks, and extract the student's answer to each question."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from nbformat import from_dict

from d2lmini.common.hashing import compute_digest
from d2lmini.course.notebook_parser import create_notebook
from d2lmini.course.notebook_spec import NotebookSpec, normalize_source
from d2lmini.course.variants.selection import select_variant
from d2lmini.grading.models.questions import Question, list_questions

GradedCell = dict[str, Any]
MAX_HISTORY_TEXT_LENGTH = 20_000  # characters
# Appended to a grade id in `NotebookResult.answer_digests`, for all cells that a marker sees.
SHOWN_SUFFIX = "/shown"
MIN_ANSWER_WORD_COUNT = 5  # a shorter answer may be a stub, with its text in another cell


@dataclass(frozen=True)
class StudentAnswer:
    cells: list[GradedCell]  # the student's
    diagnosis: str = ""

    @property
    def text(self) -> str:
        return "\n\n".join(_get_cell_metadata(cell)["source"] for cell in self.cells)

    @property
    def history_text(self) -> str:
        """The text that is stored with a mark, in its history."""
        return self.text[:MAX_HISTORY_TEXT_LENGTH]

    @property
    def digest(self) -> str:
        return compute_digest({}, self.text, [cell.get("attachments") for cell in self.cells])

    @property
    def has_images(self) -> bool:
        outputs = (output for cell in self.cells for output in cell.get("outputs", []))
        has_display = any("data" in output for output in outputs)
        return has_display or any(cell.get("attachments") for cell in self.cells)

    def join_sources(self, cell_type: str) -> str:
        """Return the text of the answer's cells of type `cell_type`."""
        cells = (cell for cell in self.cells if cell["cell_type"] == cell_type)
        return "\n\n".join(_get_cell_metadata(cell)["source"] for cell in cells)


def read_graded_cells(path: Path) -> list[GradedCell]:
    """Return the annotated cells of the notebook at `path`, or none while it is being rewritten."""
    try:
        cells = msgspec.json.decode(path.read_bytes())["cells"]
    except (FileNotFoundError, ValueError):
        return []
    return [cell for cell in cells if "d2lmini" in cell["metadata"]]


def read_answers(path: Path) -> dict[str, StudentAnswer]:
    """Return the answers in the graded notebook at `path`, by grade id."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return {}
    return _read_answers_cached(path, status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=64)
def _read_answers_cached(path: Path, *cache_key: int) -> dict[str, StudentAnswer]:
    return extract_answers(read_graded_cells(path))


def extract_answers(cells: list[GradedCell]) -> dict[str, StudentAnswer]:
    """Return the answer to each question in `cells`, by grade id."""
    answers = {}
    for index, cell in enumerate(cells):
        metadata = _get_cell_metadata(cell)
        if "title" in metadata:
            name = cell["metadata"]["nbgrader"]["grade_id"]
            answer_cells = _select_answer_cells(cells, index)
            answers[name] = StudentAnswer(answer_cells, metadata.get("diagnosis", ""))
    return answers


def compute_code_digests(cells: list[GradedCell], modules: Mapping[str, bytes]) -> dict[str, str]:
    """Return a digest of each answer in `cells` together with `modules`, by grade id."""
    answers = extract_answers(cells)
    return {
        name: compute_digest(modules, normalize_source(answer.text))
        for name, answer in answers.items()
    }


def read_graded_questions(path: Path, assignment_id: str) -> dict[str, Question]:
    """Return the questions in the graded notebook at `path`, without their marking schemes."""
    cells = [from_dict(cell) for cell in read_graded_cells(path)]
    for cell in cells:
        metadata = cell.metadata.d2lmini
        cell.source = metadata.source if metadata.role in ("given", "test") else ""
    return list_questions(NotebookSpec(assignment_id, cells, cells))


def read_student_question(question: Question, path: Path) -> Question:
    """Return `question` in the variant of the graded notebook at `path`."""
    if question.notebook_spec.variant_table is None:
        return question
    variant = select_variant(question.notebook_spec, create_notebook(read_graded_cells(path)))
    return Question(variant, question.source_index)


def _select_answer_cells(cells: list[GradedCell], index: int) -> list[GradedCell]:
    """Return the student's cells that a marker needs for the question at `index`."""
    roles = [_get_cell_metadata(cell)["role"] for cell in cells]
    is_code = [cell["cell_type"] == "code" for cell in cells]
    added = [i for i, role in enumerate(roles) if role == "own"]
    answers = [i for i, role in enumerate(roles) if role == "answer"]
    if roles[index] == "test":
        last_answer = max((i for i in answers if i < index), default=index)
        previous_test = max((i for i in range(last_answer) if roles[i] == "test"), default=-1)
        selected = {i for i in answers + added if previous_test < i < index and is_code[i]}
    elif roles[index] == "answer":
        selected = {index, *(i for i in added if abs(i - index) == 1)}
        if len(_get_cell_metadata(cells[index])["source"].split()) < MIN_ANSWER_WORD_COUNT:
            selected.update(i for i in added if not is_code[i])
    else:  # a task is marked on the notebook as a whole
        selected = {*answers, *added}
    return [cells[i] for i in sorted(selected)]


def _get_cell_metadata(cell: GradedCell) -> dict[str, Any]:
    metadata: dict[str, Any] = cell["metadata"]["d2lmini"]
    return metadata
