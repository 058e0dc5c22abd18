"""A source notebook prepared for grading, and the analysis of its cells."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nbformat import NotebookNode

from d2lmini.common.caching import cache_by_source
from d2lmini.common.cell_roles import Role
from d2lmini.common.hashing import compute_digest
from d2lmini.common.imports import find_imports
from d2lmini.course.cells import get_grade_id, get_nbgrader_metadata
from d2lmini.course.environments.requirements import LessonRequirements
from d2lmini.course.preamble import PREAMBLE
from d2lmini.course.variants.table import VariantTable

DEFINITION = re.compile(
    r"^(?:(?:async +)?def|class) +(\w+)|^([\w, ]++)(?::[^=\n]++)?=(?!=)", re.MULTILINE
)
EXERCISE_HEADING = re.compile(r"^#+ (Exercise .*?)(?: \([^()]*\))?$", re.MULTILINE)
# Not content features: otherwise any notebook would match a short lesson.
BOILERPLATE_LINES = ["", "# YOUR CODE HERE", "raise NotImplementedError()", "YOUR ANSWER HERE"]
BOILERPLATE_LINES += PREAMBLE.splitlines()


@dataclass(frozen=True)
class NotebookSpec:
    name: str  # ASSIGNMENT/NOTEBOOK, or one word where the two are the same
    source_cells: list[NotebookNode]  # the instructor's cells, with answers and hidden tests
    student_cells: list[NotebookNode]  # the student version of each
    files: Mapping[str, bytes] = field(default_factory=dict)  # the provided data files
    judge_files: Mapping[str, bytes] = field(default_factory=dict)  # not for a student's kernel
    cell_timeout: float | None = None  # in seconds, if the course configures one
    withheld_paths: tuple[str, ...] = ()  # a directory's path ends in a slash
    student_files: tuple[str, ...] = ()  # files that students write, which `files` omits
    requirements: LessonRequirements = field(default_factory=LessonRequirements)
    # These are set only if the notebook has variants. See `course.variants.selection`.
    variant_table: VariantTable | None = None
    variant_rows: tuple["NotebookSpec", ...] = ()
    choices: Mapping[str, int] = field(default_factory=dict)  # by group; the default is 0
    identifier: str = ""  # of the student, if `choices` follow from it

    @property
    def assignment_id(self) -> str:
        return self.name.partition("/")[0]

    @property
    def notebook_id(self) -> str:
        """The stem of its file."""
        return self.name.rpartition("/")[2]

    @cached_property
    def exercise_digest(self) -> str:
        """A digest of the exercises' ids and function names, but not of tests or Markdown."""
        return compute_digest({}, sorted(find_exercise_functions(self.student_cells).items()))

    def find_mismatched_exercises(self, notebook: NotebookNode) -> list[str]:
        """Return the ids of the exercises that show `notebook` to be from another revision.

        A missing exercise is not a mismatch, since a student can delete a cell or its metadata.
        """
        expected = find_exercise_functions(self.student_cells)
        actual = find_exercise_functions(notebook.cells)
        source_ids = {get_grade_id(cell) for cell in self.source_cells}
        if actual == expected:
            return []
        defined = set().union(*(find_defined_names(cell.source) for cell in notebook.cells))
        tests = "\n".join(cell.source for cell in notebook.cells if get_cell_role(cell) == "test")
        tested = find_code_words(tests)
        renamed = [
            name
            for name, functions in expected.items()
            # A student who misspells a function leaves its name in the test.
            if set(functions) - defined - tested
            and set(actual.get(name, ())) & tested - set(functions)
        ]
        return sorted([*actual.keys() - source_ids, *renamed])

    @cached_property
    def graded_cells(self) -> dict[str, NotebookNode]:
        """The cells with points, by grade id."""
        return {get_grade_id(cell): cell for cell in self.source_cells if has_points(cell)}

    @cached_property
    def titles(self) -> dict[str, str]:
        """The title of each cell with points, by grade id: its exercise's heading, or its id."""
        titles, heading = {}, ""
        for cell in self.student_cells:
            if cell.cell_type == "markdown":
                found = EXERCISE_HEADING.findall(cell.source)
                heading = found[-1].replace("`", "") if found else heading
            if has_points(cell):
                titles[get_grade_id(cell)], heading = heading or get_grade_id(cell), ""
        return titles

    @cached_property
    def answer_names(self) -> frozenset[str]:
        """Every name that the student's answers may bind."""
        answers = "\n".join(c.source for c in self.source_cells if get_cell_role(c) == "answer")
        imports = (each.bound_name for each in find_imports(answers) if each.is_top_level)
        attributes = re.findall(r"^[\w.]+\.(\w+) *=(?!=)", answers, re.MULTILINE)
        return frozenset({*find_defined_names(answers), *imports, *attributes})

    @cached_property
    def solution_names(self) -> set[str]:
        """The names that the instructor's answers define."""
        answers = (cell.source for cell in self.source_cells if get_cell_role(cell) == "answer")
        return set().union(*map(find_defined_names, answers))

    @cached_property
    def reference_digest(self) -> str:
        """A digest of all that the results of the instructor's answers depend on."""
        sources = [cell.source for cell in self.source_cells]
        return compute_digest({**self.files, **self.judge_files}, sources, self.requirements)

    @cached_property
    def content_features(self) -> set[str]:
        return extract_content_features(self.student_cells)

    @cached_property
    def normalized_student_sources(self) -> set[str]:
        return {"", *(normalize_source(cell.source) for cell in self.student_cells)}


def get_cell_role(cell: NotebookNode) -> Role:
    """Return the role of `cell` according to its nbgrader metadata."""
    metadata = get_nbgrader_metadata(cell)
    if metadata.get("solution"):
        return "answer"
    return "test" if metadata.get("grade") and cell.cell_type == "code" else "given"


def has_points(cell: NotebookNode) -> bool:
    metadata = get_nbgrader_metadata(cell)
    return bool(metadata.get("grade") or metadata.get("task"))


def is_manually_graded(cell: NotebookNode) -> bool:
    """Return whether `cell` has points and is not a test."""
    return has_points(cell) and get_cell_role(cell) != "test"


def get_max_points(cell: NotebookNode) -> float:
    return float(cell.metadata.nbgrader.points)


def find_exercise_functions(cells: Iterable[NotebookNode]) -> dict[str, tuple[str, ...]]:
    """Return the functions and classes that each answer or graded cell defines, by grade id."""
    found = {}
    for cell in cells:
        if get_grade_id(cell) and (get_cell_role(cell) == "answer" or has_points(cell)):
            is_code_answer = get_cell_role(cell) == "answer" and cell.cell_type == "code"
            code = cell.source if is_code_answer else ""
            found[get_grade_id(cell)] = tuple(name for name, _ in DEFINITION.findall(code) if name)
    return found


@cache_by_source
def find_defined_names(source: str) -> frozenset[str]:
    """Return the names bound at the top level of `source`, which may have syntax errors."""
    found = (name or targets for name, targets in DEFINITION.findall(source))
    return frozenset(name for text in found if text[0] != " " for name in re.findall(r"\w+", text))


@cache_by_source
def find_code_words(source: str) -> frozenset[str]:
    """Return every identifier-like word in `source`, including those in strings and comments."""
    return frozenset(re.findall(r"\w+", source))


@cache_by_source
def normalize_source(source: str) -> str:
    """Return `source` without whitespace and with double quotes, to ignore reformatting."""
    return "".join(source.split()).replace("'", '"')


@cache_by_source
def normalize_lines(source: str) -> frozenset[str]:
    return frozenset(map(normalize_source, source.split("\n")))


@cache_by_source
def _extract_line_features(source: str) -> frozenset[str]:
    return frozenset(normalize_source(line) for line in source.splitlines() if len(line) > 8)


def extract_content_features(cells: Iterable[NotebookNode]) -> set[str]:
    """Return the normalized lines, defined names and grade ids of `cells`."""
    found: set[str] = set()
    for cell in cells:
        found |= _extract_line_features(cell.source)
        found.add(f"id {get_grade_id(cell)}")
        if cell.cell_type == "code":
            found |= {f"name {name}" for name in find_defined_names(cell.source)}
    return found - {"id ", *map(normalize_source, BOILERPLATE_LINES)}


def count_edited_cells(spec: NotebookSpec, notebook: NotebookNode) -> int:
    """Return the number of cells in `notebook` that are not in the student version of `spec`."""
    sources = (normalize_source(cell.source) for cell in notebook.cells)
    return sum(source not in spec.normalized_student_sources for source in sources)
