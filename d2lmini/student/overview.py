"""Build the data that the course page displays. No notebook is executed."""

import re
from collections import defaultdict
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

from d2lmini.common.serialization import encode
from d2lmini.course.environments.interpreters import find_interpreter
from d2lmini.course.notebook_spec import NotebookSpec, get_max_points
from d2lmini.course.variants.table import find_identifier, has_variants
from d2lmini.grading.autograder.kernel_runner import Timeouts
from d2lmini.student.curriculum import Curriculum
from d2lmini.student.discovery import find_served_notebooks, find_served_workspace
from d2lmini.student.notebook_merge import NotebookMerger
from d2lmini.student.progress import NotebookProgress, ProgressReader, select_best_copy
from d2lmini.student.released_files import find_fetched_directory
from d2lmini.student.restore import describe_restored_cells
from d2lmini.student.workspace import find_outdated_files


def build_overview(root: Path) -> dict[str, Any]:
    """Return the lessons below the server's `root`, their progress and the next exercise."""
    workspace = find_served_workspace(root)
    reader = ProgressReader(workspace or root, Timeouts())
    lessons = reader.released_lessons.matcher.specs
    # Without a workspace, the course is what the student has fetched, and not all that is packaged.
    copies = defaultdict[str, list[NotebookProgress]](
        list, {name: [] for name in lessons if workspace}
    )
    unassigned_rows = {}
    for path in find_served_notebooks(root):
        if notebook := reader.read_notebook(path):
            copies[notebook.lesson_name].append(notebook)
        elif directory := find_fetched_directory(path):
            released = reader.load_lessons("", directory)
            lesson = released.matcher.match_name(path.name)
            if lesson and has_variants(released.paths[lesson.name].read_bytes()):
                copies.setdefault(lesson.name, [])
                unassigned_rows[lesson.name] = _describe_lesson(lesson) | {
                    "path": _get_relative_path(path, root),
                    "needsVariant": True,
                }
    outdated = {workspace / name for name in find_outdated_files(workspace)} if workspace else set()
    rows, counted = [], []
    for name, notebooks in copies.items():
        lesson = lessons.get(name)
        row: dict[str, Any] = _describe_lesson(lesson) if lesson else {"title": Path(name).stem}
        if lesson and workspace and has_variants(reader.released_lessons.paths[name].read_bytes()):
            row |= {"hasVariants": True, "identifier": ""}
        if notebooks:
            counted.append(best := select_best_copy(notebooks))
            if directory := find_fetched_directory(best.path):
                identifier = find_identifier(best.job.notebook.cells) if best.job else ""
                lesson = reader.load_lessons(identifier, directory).matcher.specs.get(name)
                row = _describe_lesson(lesson) if lesson else {"title": Path(name).stem}
            elif not workspace or not best.path.is_relative_to(workspace):
                # It may be an instructor's adaptation, which a restore would overwrite.
                row, lesson = _describe_lesson(best.job.spec) if best.job else row, None
            row |= _describe_progress(best, root)
            others = [each for each in notebooks if each is not best]
            row["copies"] = [_get_relative_path(each.path, root) for each in others if each.job]
            damaged = [each for each in others if not each.job]
            row["damagedCopies"] = [_get_relative_path(each.path, root) for each in damaged]
            if lesson and best.job and row.get("hasVariants"):
                row["identifier"] = find_identifier(best.job.notebook.cells)
                lesson = reader.load_lessons(row["identifier"]).matcher.specs[name]
            if lesson:
                row |= _describe_repairs(lesson, best, reader, best.path in outdated)
        elif name in unassigned_rows:
            row = unassigned_rows[name]
        elif workspace:
            path = workspace / f"{name}.ipynb"
            row["defaultPath"] = _get_relative_path(path, root)
            if path.is_file():  # a lesson with no exercises, or with no variant yet
                row |= {
                    "path": row["defaultPath"],
                    "restorable": True,
                    "isOutdated": path in outdated,
                }
        rows.append(row | {"name": name})
    manifest = reader.read_manifest(copies, (root / row["path"] for row in rows if "path" in row))
    curriculum = Curriculum(manifest, copies, counted)
    if not _has_ascending_numbers(curriculum, {row["name"]: row.get("number") for row in rows}):
        rows = [row | {"number": None} for row in rows]
    next_exercise = None
    if upcoming := curriculum.find_next_exercise():
        next_exercise = {"path": _get_relative_path(upcoming[0].path, root), **encode(upcoming[1])}
    for row in rows:
        row["isRequired"] = row["name"] in curriculum.required_lessons
    return {
        "title": manifest.title or "Lessons",
        "identifier": reader.released_lessons.identifier,
        "lessons": rows,
        "sections": [
            asdict(section) | {"isChosen": section in curriculum.started_choices}
            for section in curriculum.sections
        ],
        "scope": curriculum.describe_scope(),
        "unchecked": [
            {"path": _get_relative_path(each.path, root), "lastRun": each.last_run}
            for notebooks in copies.values()
            for each in notebooks
            if each.last_run != "up to date" and find_interpreter(each.requirements)
        ],
        "outdatedData": [
            _get_relative_path(path, root) for path in sorted(outdated) if path.suffix != ".ipynb"
        ],
        "next": next_exercise,
    }


def _has_ascending_numbers(curriculum: Curriculum, numbers: dict[str, str | None]) -> bool:
    """Return whether the lessons' own `numbers` are unique, and agree with the course's order."""
    shared = [name for each in curriculum.sections if not each.choice for name in each.lessons]
    sequences = [shared, *(each.lessons for each in curriculum.sections if each.choice)]
    present = {name: int(number) for name, number in numbers.items() if number}
    # A number after an unnumbered lesson would not state its position.
    has_gap = any(
        first not in present and second in present
        for names in sequences
        for first, second in pairwise(names)
    )
    return (
        not has_gap
        and len(set(present.values())) == len(present)
        and all(
            present[first] < present[second]
            for names in sequences
            for first, second in pairwise(name for name in names if name in present)
        )
    )


def _describe_lesson(lesson: NotebookSpec) -> dict[str, Any]:
    text = next((cell.source for cell in lesson.student_cells if cell.cell_type == "markdown"), "")
    title = re.search(r"^# +(?:(\d+)\. +)?(.+)", text, re.MULTILINE)
    minutes = re.search(r"\*\*Time:\*\* about (\d+) minutes", text)
    return {
        "number": title and title[1],
        "title": title[2].replace("`", "") if title else lesson.name,
        "minutes": minutes and int(minutes[1]),
        "required": sum(get_max_points(cell) > 0 for cell in lesson.graded_cells.values()),
    }


def _describe_progress(notebook: NotebookProgress, root: Path) -> dict[str, Any]:
    row: dict[str, Any] = {
        "path": _get_relative_path(notebook.path, root),
        "exercises": [encode(each) for each in notebook.exercises],
        "done": len(notebook.required_exercises) - len(notebook.open_exercises),
        "error": notebook.error_message,
    }
    if not notebook.error_message and not find_interpreter(notebook.requirements):
        row["missingRequirements"] = notebook.requirements
    if notebook.job:  # an unreadable file keeps the released lesson's count
        row["required"] = len(notebook.required_exercises)
    return row


def _describe_repairs(
    lesson: NotebookSpec, notebook: NotebookProgress, reader: ProgressReader, is_outdated: bool
) -> dict[str, Any]:
    """Return what a restore would change. A renamed copy's version is inferred from its cells."""
    if notebook.job is None:
        return {"restorable": True, "isUnreadable": True}
    cells = notebook.job.notebook.cells
    hashes = reader.released_hashes
    has_outdated_cell = hashes.has_outdated_cell(cells, lesson.student_cells)
    result = NotebookMerger(lesson, cells, hashes).merge_cells()
    return {
        "restorable": True,
        "isOutdated": is_outdated or (has_outdated_cell and result.has_changes),
        "isUnmodified": all(map(hashes.is_unmodified, cells)),
        "missingCells": describe_restored_cells(result),
    }


def _get_relative_path(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()
