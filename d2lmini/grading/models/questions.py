"""The questions of a source notebook, each with its task, marking scheme and initial rubric."""

import re
from dataclasses import dataclass
from functools import cached_property

from nbformat import NotebookNode

from d2lmini.course.cells import extract_mark_scheme, get_grade_id
from d2lmini.course.notebook_spec import (
    NotebookSpec,
    get_cell_role,
    get_max_points,
    has_points,
    is_manually_graded,
)
from d2lmini.grading.models.marking_schemes import parse_scheme_items
from d2lmini.grading.models.rubrics import Rubric

DELIMITER_LINE = re.compile(r"^.*(BEGIN|END) (SOLUTION|MARK SCHEME).*\n?", re.MULTILINE)
MAX_TASK_CELL_COUNT = 4


@dataclass(frozen=True)
class Question:
    notebook_spec: NotebookSpec
    source_index: int  # of the cell that carries the points

    @property
    def cell(self) -> NotebookNode:
        return self.notebook_spec.source_cells[self.source_index]

    @property
    def name(self) -> str:
        return get_grade_id(self.cell)

    @property
    def title(self) -> str:
        return self.notebook_spec.titles[self.name]

    @property
    def maximum(self) -> float:
        return get_max_points(self.cell)

    @property
    def is_code(self) -> bool:
        return bool(self.cell.cell_type == "code")

    @property
    def is_manual(self) -> bool:
        return is_manually_graded(self.cell)

    @cached_property
    def answer_indices(self) -> list[int]:
        """The indices of the answer cells: for a test, those since the last cell with points."""
        if self.is_manual:
            return [self.source_index]
        indices: list[int] = []
        for index in reversed(range(self.source_index)):
            cell = self.notebook_spec.source_cells[index]
            if indices and has_points(cell):
                break
            if get_cell_role(cell) == "answer" and cell.cell_type == "code":
                indices.insert(0, index)
        return indices or [self.source_index]

    @property
    def answer_names(self) -> list[str]:
        """The grade ids of the cells at `answer_indices`."""
        cells = self.notebook_spec.source_cells
        return [get_grade_id(cells[index]) for index in self.answer_indices]

    @cached_property
    def task(self) -> str:
        """The Markdown above the answer, from the last heading on."""
        if get_cell_role(self.cell) == "given":  # an nbgrader task cell contains its own text
            return str(self.notebook_spec.student_cells[self.source_index].source)
        texts: list[str] = []
        cells_above = self.notebook_spec.student_cells[: self.answer_indices[0]]
        for cell in reversed(cells_above[-MAX_TASK_CELL_COUNT:]):
            if get_cell_role(cell) != "given":
                break
            if cell.cell_type != "markdown":
                texts.insert(0, f"````\n{cell.source}\n````")
                continue
            # To exclude comments in code blocks, a heading needs two hashes or starts the cell.
            headings = list(re.finditer(r"\A# |^#{2,} ", cell.source, re.MULTILINE))
            texts.insert(0, cell.source[headings[-1].start() if headings else 0 :])
            if headings:
                break
        return "\n\n".join(texts)

    @cached_property
    def scheme(self) -> list[tuple[str, str]]:
        """The type and text of each cell with the model answer, the scheme or the test."""
        if get_cell_role(self.cell) == "given":
            sections = [(self.cell.cell_type, extract_mark_scheme(self.cell.source))]
        else:
            indices = sorted({*self.answer_indices, self.source_index})
            cells = [self.notebook_spec.source_cells[index] for index in indices]
            sections = [(cell.cell_type, DELIMITER_LINE.sub("", cell.source)) for cell in cells]
        return [(cell_type, text) for cell_type, text in sections if text.strip()]

    @cached_property
    def rubric(self) -> Rubric:
        """The initial rubric, parsed from the marking scheme. It may have no items."""
        items = parse_scheme_items(self.cell.source, self.is_code, self.maximum, self.task)
        return Rubric(tuple(items), is_deductive=bool(items) and all(i.points <= 0 for i in items))


def list_questions(spec: NotebookSpec) -> dict[str, Question]:
    """Return a question for each cell of `spec` that has points, by grade id."""
    indices = [index for index, cell in enumerate(spec.source_cells) if has_points(cell)]
    return {get_grade_id(spec.source_cells[index]): Question(spec, index) for index in indices}
