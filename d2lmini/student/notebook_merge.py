"""Merge a student's notebook with the released lesson, and keep everything the student wrote.

Restoring and updating are the same operation: the result has the released cells in their order,
with the student's answers and cells at the positions to which grading would align them.
"""

import ast
import copy
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from nbformat import NotebookNode, v4

from d2lmini.checks.static_analysis import parse_cell
from d2lmini.course.cells import get_grade_id
from d2lmini.course.notebook_spec import (
    NotebookSpec,
    find_code_words,
    find_defined_names,
    get_cell_role,
    normalize_source,
)
from d2lmini.grading.autograder import cell_alignment
from d2lmini.grading.autograder.pipeline import PLACEHOLDER_PATTERN
from d2lmini.grading.autograder.statements import find_bound_names
from d2lmini.grading.autograder.student_additions import CellEdit, analyze_edit
from d2lmini.student.released_hashes import ReleasedHashes

CHANGED_NOTE = "# You had these lines in a cell of the lesson. They are kept here, and do not run."
MARKDOWN_NOTE = "*You had written this into the lesson's text:*"
DROPPED_NOTE = "# Your answer to an exercise that the lesson no longer has in this form."
REPLACED_NOTE = "# You had this in the cell above. Move what you need there, then delete this cell."
NOT_RUN_NOTE = "# It is kept as text, and does not run."
EARLIER_NOTE = "# Your earlier answer. It is kept here, and does not run."
ELSEWHERE_NOTE = "# Your answer is in a cell of your own, further up."


@dataclass
class MergeResult:
    cells: list[NotebookNode] = field(default_factory=list)
    restored_counts: Counter[str] = field(default_factory=Counter)  # by kind of cell
    detached_count: int = 0  # fragments of the student's text that were moved to a new cell
    is_normalized: bool = False  # cells were reordered or relabelled, or obsolete ones removed

    @property
    def has_changes(self) -> bool:
        return bool(self.restored_counts or self.detached_count or self.is_normalized)


class NotebookMerger:
    """Merges `cells` into `lesson`. Both must still have their outputs and metadata."""

    def __init__(
        self, lesson: NotebookSpec, cells: list[NotebookNode], hashes: ReleasedHashes
    ) -> None:
        self.lesson, self.released_hashes, self.result = lesson, hashes, MergeResult()
        self.cells = [cell for cell in cells if cell.source.strip() or get_grade_id(cell)]
        texts = (cell.source for cell in lesson.student_cells if cell.cell_type == "markdown")
        self.markdown_text = normalize_source("".join(texts))
        self.bound_names: set[str] = set()  # by the student's own cells so far
        hashes.add_cells(lesson.student_cells)

    def merge_cells(self, reset_indices: Collection[int] = ()) -> MergeResult:
        """Return the merged cells. The answers at `reset_indices` are replaced by their stubs."""
        alignment = cell_alignment.match_cells(self.lesson, self.cells)
        extras = cell_alignment.group_extra_cells(self.lesson, self.cells, alignment)
        matched = {source_index: self.cells[index] for index, source_index in alignment.items()}
        aligned_count = len(alignment) + sum(map(len, extras.values()))
        was_reordered = list(matched) != sorted(matched)
        self.result.is_normalized = was_reordered or aligned_count < len(self.cells)
        for cell in extras.get(-1, []):  # those above the first released cell
            self._merge_unmatched_cell(cell)
        for index, released in enumerate(self.lesson.student_cells):
            if get_cell_role(released) == "answer":
                self._merge_answer_cell(released, matched.get(index), index in reset_indices)
            else:
                self._merge_provided_cell(index, matched.get(index))
            for cell in extras.get(index, []):
                self._merge_unmatched_cell(cell)
        self._deduplicate_ids()
        return self.result

    def _merge_provided_cell(self, index: int, student: NotebookNode | None) -> None:
        released = self.lesson.student_cells[index]
        if student and normalize_source(student.source) == normalize_source(released.source):
            # Changed whitespace is acceptable in Markdown, but not in code.
            if released.cell_type != "code" or student.source.strip() == released.source.strip():
                return self._keep_student_cell(released, student)
        lines = self.released_hashes.find_student_lines(student, released) if student else []
        if student is None or not lines:
            return self._restore_cell(released)
        is_code = released.cell_type == student.cell_type == "code"
        is_editable = is_code and released.metadata.get("editable", True)
        if is_editable and PLACEHOLDER_PATTERN.search(released.source):
            return self._keep_student_cell(released, student)  # grading treats it as an answer
        has_all_lines = set(_normalize_lines(released)) <= set(_normalize_lines(student))
        if released.cell_type == "markdown" and has_all_lines:
            self.result.cells.append(copy.deepcopy(released))  # added notes do not count as damage
            return self._detach_lines(student, lines)
        # The added lines that grading would run stay in code cells, since answers may need them.
        edit = CellEdit()
        if is_code:
            added_words = find_code_words("\n".join(lines))
            edit = analyze_edit(self.lesson, index, student.source, added_words)
        if edit.before:
            self._add_detached_cell(v4.new_code_cell("\n".join(edit.before)))
        self._restore_cell(released)
        if edit.after:
            self._add_detached_cell(v4.new_code_cell("\n".join(edit.after)))
        running = "\n".join([*edit.before, *edit.after]).splitlines()
        self._detach_lines(student, [line for line in lines if line not in running])

    def _merge_answer_cell(
        self, stub: NotebookNode, student_cell: NotebookNode | None, should_reset: bool
    ) -> None:
        names = find_defined_names(stub.source) if stub.cell_type == "code" else set()
        is_defined_above = bool(names) and names <= self.bound_names and not should_reset
        if student_cell and normalize_source(student_cell.source) == normalize_source(stub.source):
            self._keep_student_cell(stub, student_cell)
        elif student_cell is None or self.released_hashes.is_unmodified(student_cell):
            # A stub would overwrite the answer that the student defined in an earlier cell.
            cell = NotebookNode(stub, source=ELSEWHERE_NOTE) if is_defined_above else stub
            self._restore_cell(cell)
        elif should_reset:
            self._restore_cell(stub)
            earlier = v4.new_raw_cell(f"{EARLIER_NOTE}\n{student_cell.source}")
            self._add_detached_cell(NotebookNode(earlier, **_get_attachments(student_cell)))
        elif is_defined_above or _is_attempt(stub, student_cell):
            self._keep_student_cell(stub, student_cell)
        else:  # the whole stub was overwritten, or the new version renamed its function
            self._restore_cell(stub)
            self._add_detached_cell(self._detach_answer(student_cell, REPLACED_NOTE))

    def _merge_unmatched_cell(self, cell: NotebookNode) -> None:
        """Merge a `cell` that is not in the lesson: student-added, or from an earlier version."""
        grade_id = get_grade_id(cell)
        is_split_off = cell.cell_type == "markdown" and len(cell.source) > 40
        is_split_off = is_split_off and normalize_source(cell.source) in self.markdown_text
        if self.released_hashes.is_unmodified(cell) or is_split_off:
            self.result.is_normalized = True
        elif grade_id and grade_id in map(get_grade_id, self.lesson.student_cells):
            self.result.is_normalized = True
            self._add_student_cell(_copy_as_student_cell(cell))  # a duplicate of a released cell
        elif get_cell_role(cell) == "answer" and cell.cell_type == "code":
            self._add_detached_cell(self._detach_answer(cell, DROPPED_NOTE))
        elif get_cell_role(cell) == "answer":
            self._add_detached_cell(_copy_as_student_cell(cell))
        elif self.released_hashes.is_released_cell(cell):
            self.result.is_normalized = True
            self._detach_lines(cell, self.released_hashes.find_student_lines(cell))
        else:
            self._add_student_cell(_copy_as_student_cell(cell))
            self.result.is_normalized |= bool(grade_id)

    def _detach_answer(self, answer: NotebookNode, note: str) -> NotebookNode:
        """Return `answer` as the student's own cell, under the comment `note`."""
        if answer.cell_type == "code" and self._should_run(answer):
            return NotebookNode(_copy_as_student_cell(answer), source=f"{note}\n{answer.source}")
        text = v4.new_raw_cell(f"{note}\n{NOT_RUN_NOTE}\n{answer.source}")
        return NotebookNode(text, **_get_attachments(answer))

    def _should_run(self, answer: NotebookNode) -> bool:
        """Return whether `answer` only defines names, or the student's other code needs it.

        It never runs if it has a syntax error, or would rebind a name that the lesson defines.
        """
        tree = parse_cell(answer.source)
        if tree is None:
            return False
        names = find_bound_names(answer.source)
        lesson_code = (cell for cell in self.lesson.student_cells if cell.cell_type == "code")
        provided = [cell.source for cell in lesson_code if get_cell_role(cell) == "given"]
        if find_defined_names(answer.source) & find_defined_names("\n".join(provided)):
            return False
        definitions = ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom
        return all(isinstance(statement, definitions) for statement in tree.body) or any(
            names & find_code_words("\n".join(self.released_hashes.find_student_lines(cell)))
            for cell in self.cells
            if cell is not answer and cell.cell_type == "code"
        )

    def _keep_student_cell(self, released: NotebookNode, student_cell: NotebookNode) -> None:
        """Append `student_cell`, with the id, type and metadata of `released`."""
        if student_cell.cell_type == released.cell_type:
            cell = copy.deepcopy(student_cell)
            cell.metadata.update(copy.deepcopy(released.metadata))
        else:
            cell = NotebookNode(copy.deepcopy(released), source=student_cell.source)
        cell.id = released.id
        self.result.cells.append(cell)
        labels = {(c.id, c.cell_type, get_grade_id(c)) for c in (student_cell, released)}
        self.result.is_normalized |= len(labels) > 1

    def _restore_cell(self, cell: NotebookNode) -> None:
        kinds = {"answer": "stub", "test": "check", "given": "given cell"}
        is_text = cell.cell_type != "code" and get_cell_role(cell) == "given"
        self.result.restored_counts["text cell" if is_text else kinds[get_cell_role(cell)]] += 1
        self.result.cells.append(copy.deepcopy(cell))

    def _detach_lines(self, student_cell: NotebookNode, lines: list[str]) -> None:
        if lines and student_cell.cell_type == "markdown":
            source = "\n".join([MARKDOWN_NOTE, "", *lines])
            self._add_detached_cell(v4.new_markdown_cell(source, **_get_attachments(student_cell)))
        elif lines:
            self._add_detached_cell(v4.new_raw_cell("\n".join([CHANGED_NOTE, *lines])))

    def _add_detached_cell(self, cell: NotebookNode) -> None:
        self.result.detached_count += 1
        self._add_student_cell(cell)

    def _add_student_cell(self, cell: NotebookNode) -> None:
        self.result.cells.append(cell)
        if cell.cell_type == "code":
            self.bound_names |= find_bound_names(cell.source)

    def _deduplicate_ids(self) -> None:
        """Give a new id to each cell whose id is a duplicate or belongs to a released cell."""
        released = {cell.id: cell for cell in self.lesson.student_cells}
        used_ids = set()
        for cell in self.result.cells:
            owner = released.get(cell.id, cell)
            if cell.id in used_ids or get_grade_id(cell) != get_grade_id(owner):
                cell.id = v4.new_raw_cell().id
            used_ids.add(cell.id)


def _is_attempt(stub: NotebookNode, student_cell: NotebookNode) -> bool:
    """Return whether `student_cell` is an attempt at `stub`, and not unrelated text."""
    if stub.cell_type != "code":
        return True
    if expected := re.findall(r"^(?:def|class) (\w+)", stub.source, re.MULTILINE):
        return bool(set(expected) & find_bound_names(student_cell.source))
    variables = find_defined_names(stub.source)
    is_unrelated = bool(variables) and not variables & find_code_words(student_cell.source)
    return not is_unrelated or parse_cell(student_cell.source) is not None


def _normalize_lines(cell: NotebookNode) -> list[str]:
    return [normalize_source(line) for line in cell.source.splitlines()]


def _copy_as_student_cell(cell: NotebookNode) -> NotebookNode:
    """Return a copy of `cell` that the student can edit and delete."""
    student_copy: NotebookNode = copy.deepcopy(cell)
    if student_copy.metadata.pop("nbgrader", None):
        student_copy.id = v4.new_raw_cell().id
        for flag in ("editable", "deletable"):
            student_copy.metadata.pop(flag, None)
    return student_copy


def _get_attachments(cell: NotebookNode) -> dict[str, NotebookNode]:
    return {"attachments": cell.attachments} if cell.get("attachments") else {}
