"""Store an assignment's editions, and select the one that a submitted notebook answers.

Editions differ in their exercises. A changed test or text makes none, so a fix applies to everyone.
"""

from nbformat import NotebookNode

from d2lmini.common.filesystem import read_directory
from d2lmini.common.hashing import compute_digest
from d2lmini.course.cells import get_grade_id
from d2lmini.course.loader import Assignment
from d2lmini.course.notebook_spec import (
    NotebookSpec,
    extract_content_features,
    find_defined_names,
    find_exercise_functions,
    get_cell_role,
)
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.storage.class_directory import ClassDirectory


def compute_edition_id(assignment: Assignment) -> str:
    exercises = [
        sorted(_list_exercises(source.outline.student_cells).items())
        for source in assignment.sources.values()
    ]
    return compute_digest({}, list(assignment.sources), exercises)[:8]


def store_edition(
    class_directory: ClassDirectory, assignment: Assignment, replacement: Assignment | None = None
) -> None:
    """Copy `assignment` to editions/, unless `replacement` is of the same edition."""
    edition_id = compute_edition_id(assignment)
    if replacement is None or edition_id != compute_edition_id(replacement):
        directory = class_directory.root / "editions" / edition_id / assignment.name
        if read_directory(directory) != assignment.files:
            class_directory.replace_directory(directory, assignment.files)


def read_stored_edition(
    class_directory: ClassDirectory, assignment: Assignment
) -> Assignment | None:
    """Return the copy of `assignment` that `store_edition` last stored for its edition."""
    directory = class_directory.root / "editions" / compute_edition_id(assignment)
    if not (directory / assignment.name).is_dir():
        return None
    return read_course(directory).assignments.get(assignment.name)


def read_earlier_editions(
    class_directory: ClassDirectory, current: Assignment, replaced: Assignment | None
) -> list[Assignment]:
    """Return the stored editions other than `current`, including the `replaced` copy."""
    current_id, editions = compute_edition_id(current), {}
    for directory in class_directory.root.glob("editions/[!.]*/"):
        if directory.name != current_id and (directory / current.name).is_dir():
            editions[directory.name] = read_course(directory).assignments.get(current.name)
    if replaced and compute_edition_id(replaced) != current_id:
        editions[compute_edition_id(replaced)] = replaced
    return [each for name in sorted(editions) if (each := editions[name])]


def select_edition(notebook: NotebookNode, editions: list[NotebookSpec]) -> NotebookSpec:
    """Return the edition that `notebook` answers. The first is the current one, and the default."""
    if len(editions) == 1:
        return editions[0]
    features = extract_content_features(notebook.cells)

    def compute_distance(spec: NotebookSpec) -> tuple[bool, int]:
        # Distinguishing lines and ids identify an edition even if an answer was deleted.
        return bool(find_foreign_exercises(notebook, spec)), len(features ^ spec.content_features)

    current, best = editions[0], min(editions, key=compute_distance)
    if find_foreign_exercises(notebook, current):
        return best
    # Deleting an exercise must not select an edition without it. Students also choose names.
    reliable = {feature for feature in features if not feature.startswith("name ")}
    looks_current = len(reliable & current.content_features) > len(reliable & best.content_features)
    missing_count = _count_missing_exercises(notebook, current)
    lacks_more = missing_count > _count_missing_exercises(notebook, best)
    return best if lacks_more and not looks_current else current


def find_foreign_exercises(notebook: NotebookNode, spec: NotebookSpec) -> list[str]:
    """Return the ids of the exercises in `notebook` that belong to another edition than `spec`."""
    exercises = _list_exercises(notebook.cells)
    return [name for name in spec.find_mismatched_exercises(notebook) if name in exercises]


def _count_missing_exercises(notebook: NotebookNode, spec: NotebookSpec) -> int:
    """Return how many exercises of `spec` have no id or function in `notebook`."""
    ids = {get_grade_id(cell) for cell in notebook.cells}
    defined = set().union(*(find_defined_names(cell.source) for cell in notebook.cells))
    return sum(
        not (defined.issuperset(functions) if functions else name in ids)
        for name, functions in _list_exercises(spec.student_cells).items()
    )


def _list_exercises(cells: list[NotebookNode]) -> dict[str, tuple[str, ...]]:
    """Return the function names of each exercise in `cells`, by grade id."""
    return find_exercise_functions(cell for cell in cells if get_cell_role(cell) != "test")
