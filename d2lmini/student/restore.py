"""Restore a notebook file or update it to the newest version, with a backup of the old file."""

import json
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from d2lmini.checks.formatting import join_with_and
from d2lmini.common.errors import InvalidInputError, UserError
from d2lmini.common.filesystem import write_atomically
from d2lmini.course import notebook_parser
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.course.variants import table
from d2lmini.student import workspace
from d2lmini.student.exercises import find_answer_indices, find_exercise
from d2lmini.student.notebook_merge import MergeResult, NotebookMerger
from d2lmini.student.notebook_recovery import read_last_save, salvage_cells
from d2lmini.student.released_files import (
    ReleasedLessons,
    build_released_spec,
    find_fetched_directory,
    find_workspace,
)
from d2lmini.student.released_hashes import ReleasedHashes


@dataclass(frozen=True)
class RestoreResult:
    merge_result: MergeResult
    backup_path: Path | None  # None if the file is unchanged, or held none of the student's text
    was_salvaged: bool  # the file was not a valid notebook
    was_outdated: bool  # it was an earlier version
    new_identifier: str = ""  # set if the notebook's variant changed

    @property
    def has_changes(self) -> bool:
        return self.merge_result.has_changes or self.was_salvaged

    def format_messages(self, name: str) -> list[str]:
        if not self.has_changes:
            return [f"{name} is whole and up to date, so nothing was changed."]
        cells = describe_restored_cells(self.merge_result)
        text = f"Put {cells} back into {name}." if cells else f"Put the cells of {name} in order."
        messages = [f"{name} is now the new edition." if self.was_outdated else text]
        if self.new_identifier:
            messages = [f"{name} is now the variant of `{self.new_identifier}`."]
            messages += ["Read its tasks again: they may differ."] if self.backup_path else []
        if self.backup_path is None:
            return messages
        if self.was_salvaged:
            messages.append("The file was damaged. It has every cell that could still be read.")
        else:
            messages.append("Your answers and your own cells are all there.")
        if self.merge_result.detached_count:
            count = _format_count(self.merge_result.detached_count, "place")
            messages.append(
                f"In {count}, what you wrote is now in a cell of its own, next to where it was."
            )
        backup_name = f"{workspace.BACKUP_DIRECTORY}/{self.backup_path.name}"
        return [*messages, f"The notebook as it was is {backup_name}."]


def restore_notebook(
    path: Path, exercise: str | None = None, identifier: str = ""
) -> RestoreResult:
    """Restore the released cells of the notebook at `path`, and reset `exercise` if given.

    Its variant is that of `identifier`, or else of its own identifier, or else the workspace's.
    """
    if not path.is_file():
        hint = "`d2lmini lab` brings a deleted lesson back."
        raise InvalidInputError(f"There is no file {path}. {hint}")
    path = path.resolve()  # so that the write does not replace a symbolic link
    fetched_directory = find_fetched_directory(path)
    root = fetched_directory or find_workspace(path)
    with workspace.lock_workspace(root) if root else nullcontext():
        content = read_last_save(path)
        notebook, was_salvaged = _parse_or_salvage(content)
        old_identifier = table.find_identifier(notebook.cells)
        lessons = ReleasedLessons(root, identifier or old_identifier)
        if was_salvaged:
            found = lessons.identify_damaged_file(content, path)
        else:
            found = lessons.identify_lesson(notebook, path)
        lesson = _load_released_spec(lessons, found, path, content)
        name = find_exercise(lesson, exercise) if exercise else ""
        reset_indices = find_answer_indices(lesson)[name] if exercise else []
        hashes = ReleasedHashes(root)
        has_new_variant = table.find_identifier(lesson.student_cells) not in ("", old_identifier)
        if has_new_variant:  # so that the old variant's text is not taken for the student's
            hashes.add_cells(
                ReleasedLessons(root, old_identifier).matcher.specs[lesson.name].student_cells
            )
        was_outdated = hashes.has_outdated_cell(notebook.cells, lesson.student_cells)
        result = NotebookMerger(lesson, notebook.cells, hashes).merge_cells(reset_indices)
        backup_path = None
        if result.has_changes or was_salvaged:
            if content and (was_salvaged or not all(map(hashes.is_unmodified, notebook.cells))):
                backup_path = workspace.create_backup(path, content)
            notebook.cells = result.cells
            if read_last_save(path) != content:
                raise UserError(f"{path.name} was saved just now, and is unchanged: try again.")
            write_atomically(path, f"{nbformat.v4.writes(notebook)}\n".encode())
        elif path.read_bytes() != content == read_last_save(path):  # a save was interrupted
            write_atomically(path, content)
        if root and not fetched_directory:
            workspace.update_workspace(root, path.relative_to(root).as_posix())
    new_identifier = lessons.identifier if has_new_variant else ""
    return RestoreResult(result, backup_path, was_salvaged, was_outdated, new_identifier)


def describe_restored_cells(result: MergeResult) -> str:
    """Return the counts in `result` as text, such as "1 check, 1 stub and 2 text cells"."""
    counts = sorted(result.restored_counts.items())
    return join_with_and([_format_count(count, kind) for kind, count in counts])


def parse_with_outputs(content: bytes) -> NotebookNode:
    """Parse `content`, and keep its outputs and metadata if they are valid."""
    notebook = notebook_parser.parse_notebook(content)
    with suppress(ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError):
        complete = nbformat.v4.to_notebook(json.loads(content))
        for parsed_cell, cell in zip(notebook.cells, complete.cells, strict=True):
            cell.update(id=parsed_cell.id, source=parsed_cell.source)
        complete.update(nbformat=4, nbformat_minor=5)
        nbformat.validate(complete, relax_add_props=True)
        return NotebookNode(complete)
    return notebook


def _parse_or_salvage(content: bytes) -> tuple[NotebookNode, bool]:
    """Return the notebook in `content`, and whether only some of its cells could be read."""
    with suppress(notebook_parser.NotANotebookError):
        return parse_with_outputs(content), False
    try:
        return salvage_cells(content), True
    except notebook_parser.NotANotebookError as error:
        raise InvalidInputError(f"The notebook {error}.") from None


def _load_released_spec(
    lessons: ReleasedLessons, found: NotebookSpec | None, path: Path, content: bytes
) -> NotebookSpec:
    """Return the lesson `found` with all its metadata. Raise if `path` must not be restored."""
    if found is None:
        raise InvalidInputError(
            f"{path.name} is none of the course's lessons, so it cannot be restored."
        )
    if b"### BEGIN SOLUTION" in content and b"### BEGIN HIDDEN TESTS" in content:
        raise InvalidInputError(
            f"{path.name} is an instructor's source, and would lose its hidden tests."
        )
    released = lessons.paths[found.name].read_bytes()
    if table.has_variants(released) and not lessons.identifier:
        raise InvalidInputError(
            f"{path.name} has a variant for each student: give your identifier on the course page,"
            " or with --student."
        )
    notebook = parse_with_outputs(table.create_student_notebook(released, lessons.identifier))
    return build_released_spec(found.name, notebook)


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
