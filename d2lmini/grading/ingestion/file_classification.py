"""Classify an attempt's files: which are notebooks, and which source notebook each answers."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from nbformat import NotebookNode

from d2lmini.common.filesystem import MB
from d2lmini.common.hashing import compute_digest, compute_file_digest
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.notebook_parser import NotANotebookError, looks_like_notebook, parse_notebook
from d2lmini.course.notebook_spec import NotebookSpec, count_edited_cells, find_exercise_functions
from d2lmini.grading.autograder.preloads import list_preload_modules
from d2lmini.grading.lms.archive_reader import InputFile, UnreadableFileError
from d2lmini.grading.models.submissions import DOCUMENT_SUFFIXES

MAX_NOTEBOOK_BYTES = 100 * MB
MAX_CACHED_BYTES = MB  # a larger notebook is parsed again later, to limit memory use
EXPORT_SUFFIXES = (*DOCUMENT_SUFFIXES, ".py", ".png", ".jpg", ".md")


@dataclass(frozen=True)
class ClassifiedFile:
    """One file of an attempt. It is a supporting file if it has no spec and no error."""

    file: InputFile
    digest: str
    notebook_spec: NotebookSpec | None = None  # with an error, the one that it was probably for
    error_message: str = ""  # why it cannot be read or parsed
    is_notebook: bool = False  # a valid notebook, of this course or not
    is_practice: bool = False  # one of the course's notebooks that have no points
    source_digest: str = ""
    answer_count: int = 0
    pasted_notebooks: list[str] = field(default_factory=list)  # other lessons pasted into it
    normalized_content: bytes = b""  # for submitted/; empty above `MAX_CACHED_BYTES`
    preload_modules: tuple[str, ...] = ()  # that its kernel will need

    @property
    def path(self) -> PurePosixPath:
        return self.file.path

    @property
    def intended_assignment_id(self) -> str:
        """The assignment of `notebook_spec`, even if the file cannot be graded."""
        return self.notebook_spec.assignment_id if self.notebook_spec else ""

    @property
    def assignment_id(self) -> str:
        """The assignment for which the file can be graded, or ""."""
        return "" if self.error_message else self.intended_assignment_id


def classify_files(
    files: Iterable[InputFile],
    matchers: list[NotebookMatcher],
    expected_ids: Collection[str],
    directory: str = "",
) -> list[ClassifiedFile]:
    """Classify `files` in upload order. `matchers` has the current revision first.

    `expected_ids` and the name of the files' `directory` decide between similar assignments.
    """
    classified_files = []
    for file in sorted(files, key=lambda file: file.upload_index or 0):
        path = f"{directory}/{file.path}"
        try:
            content = file.read()
        except UnreadableFileError as error:
            spec = matchers[0].match_name(path)
            classified = ClassifiedFile(file, compute_file_digest(b""), spec, str(error))
        else:
            classified = ClassifiedFile(file, compute_file_digest(content))
            # An export such as `a.ipynb - Colab.pdf` has a notebook's name, so ignore that.
            is_export = file.path.suffix.lower() in EXPORT_SUFFIXES
            if looks_like_notebook("" if is_export else file.path.name, content):
                classified = _classify_notebook(classified, content, matchers, expected_ids, path)
        classified_files.append(classified)
    return classified_files


def serialize_notebook(notebook: NotebookNode) -> bytes:
    return json.dumps(notebook, indent=1).encode()


def _classify_notebook(
    file: ClassifiedFile,
    content: bytes,
    matchers: list[NotebookMatcher],
    expected_ids: Collection[str],
    path: str,
) -> ClassifiedFile:
    try:
        if len(content) > MAX_NOTEBOOK_BYTES:
            raise NotANotebookError(f"is larger than {MAX_NOTEBOOK_BYTES // MB} MB")
        notebook = parse_notebook(content)
    except NotANotebookError as error:
        spec = matchers[0].match_name(path) or matchers[0].match_grade_ids(content)
        return replace(file, notebook_spec=spec, error_message=f"{file.path.name} {error}.")
    matches = (matcher.match_notebook(notebook, path, expected_ids) for matcher in matchers)
    spec = next(filter(None, matches), None) or _find_spec_by_title(notebook, matchers[0])
    if spec is None or not spec.graded_cells:
        return replace(file, is_notebook=True, is_practice=spec is not None)
    pasted_specs = matchers[0].find_pasted_specs(notebook, spec)
    normalized = serialize_notebook(notebook)
    code = (cell.source for cell in notebook.cells if cell.cell_type == "code")
    return replace(
        file,
        notebook_spec=spec,
        is_notebook=True,
        source_digest=compute_digest({}, [cell.source for cell in notebook.cells]),
        answer_count=count_edited_cells(spec, notebook),
        pasted_notebooks=[other.name for other in pasted_specs if other.name != spec.name],
        normalized_content=normalized if len(normalized) <= MAX_CACHED_BYTES else b"",
        preload_modules=list_preload_modules(spec, code),
    )


def _find_spec_by_title(notebook: NotebookNode, matcher: NotebookMatcher) -> NotebookSpec | None:
    """Return the only spec with the title of `notebook`, which may be of an unknown revision."""
    title = _get_title(notebook.cells) if find_exercise_functions(notebook.cells) else ""
    specs = [spec for spec in matcher.specs.values() if _get_title(spec.student_cells) == title]
    return specs[0] if title and len(specs) == 1 else None


def _get_title(cells: list[NotebookNode]) -> str:
    sources = (cell.source for cell in cells if cell.cell_type == "markdown")
    lines = (line for source in sources for line in source.splitlines())
    return next((line.strip() for line in lines if line.startswith("# ")), "")
