"""Read a source notebook, and create its student version with nbgrader's preprocessors."""

import copy
import logging
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import nbformat
from nbformat import NotebookNode
from nbgrader import preprocessors, utils
from nbgrader.nbgraderformat import MetadataValidator, SchemaTooNewError

from d2lmini.checks.solutions import COPY_PATTERN
from d2lmini.checks.spec import VERDICT_CALL_PATTERN
from d2lmini.common.errors import SourceNotebookError, UserError
from d2lmini.course.cells import KERNELSPEC, get_grade_id, get_nbgrader_metadata
from d2lmini.course.preamble import add_preamble
from d2lmini.course.reference_copies import refresh_copies
from d2lmini.course.settings import AssignmentSettings

PREPROCESSORS = (
    preprocessors.LockCells,
    preprocessors.ClearSolutions,
    preprocessors.ClearOutput,
    preprocessors.ClearHiddenTests,
    preprocessors.ClearMarkScheme,
)
# nbgrader logs whole cells before it raises, and each option that it no longer has.
SILENT_LOGGER = logging.Logger("nbgrader", logging.CRITICAL)
NOTEBOOK_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RuntimeError, OSError)
CHECK_DEFINITION = re.compile(rf"^[ \t]*(@|with +)checks\.define\(|{COPY_PATTERN.pattern}", re.M)
# nbgrader silently releases a region whose opening delimiter is misspelt or missing.
REGION_DELIMITER = re.compile(
    r"^[ \t]*[#=]+ *(BEGIN|END)[ _]+(HIDDEN[ _]*TESTS?|MARK(ING)?[ _]*SCHEME)\b", re.M | re.I
)


def read_source_notebook(path: Path, settings: AssignmentSettings) -> NotebookNode:
    """Return the notebook at `path`, normalized according to `settings`.

    It has its header and footer, the current metadata schema, nbgrader's default delimiters, and
    a current copy of each reference.
    """
    notebook = _read_and_upgrade(path)
    header_cells = _read_and_upgrade(Path(settings.header)).cells if settings.header else []
    footer_cells = _read_and_upgrade(Path(settings.footer)).cells if settings.footer else []
    used_ids = {cell.get("id") for cell in notebook.cells}
    for index, cell in enumerate(header_cells + footer_cells):
        if notebook.nbformat_minor < 5:  # which has no ids
            cell.pop("id", None)
        elif cell.get("id") in used_ids | {None}:
            cell.id = f"frame-{index}"
        used_ids.add(cell.get("id"))
    notebook.cells = header_cells + notebook.cells + footer_cells
    options = settings.preprocessor_options.get("ClearSolutions", {})
    allows_unmarked = options.get("enforce_metadata") is False
    for index, cell in enumerate(notebook.cells):
        lines = cell.source.encode(errors="replace").decode().split("\n")  # no lone surrogates
        cell.source = "\n".join(_add_default_delimiter(line, settings) for line in lines)
        if allows_unmarked and _is_unmarked_answer(cell) and not utils.is_locked(cell):
            # As a provided cell, it would be restored with the reference solution in it.
            metadata = {"schema_version": 3, "solution": True, "grade": False, "locked": False}
            cell.metadata.nbgrader = NotebookNode(metadata, grade_id=f"unmarked-answer-{index}")
    refresh_copies(notebook.cells)
    return notebook


def _read_and_upgrade(path: Path) -> NotebookNode:
    validator = MetadataValidator()
    validator.log = validator.v1.log = validator.v2.log = SILENT_LOGGER
    try:
        notebook: NotebookNode = nbformat.reads(path.read_text("utf-8-sig"), as_version=4)
        # The upgrade discards CoCalc's `remove` flag, so it is applied first.
        notebook.cells = [cell for cell in notebook.cells if not _is_instructor_only(cell)]
        validator.upgrade_notebook_metadata(notebook)
    except (*NOTEBOOK_ERRORS, nbformat.ValidationError) as error:
        raise _create_source_error(path, error) from None
    return notebook


def _is_instructor_only(cell: NotebookNode) -> bool:
    metadata = get_nbgrader_metadata(cell)
    if metadata.get("remove") and (metadata.get("grade") or metadata.get("task")):
        raise ValueError(
            f"cell {get_grade_id(cell)} has points, and `nbgrader.remove` would delete it"
        )
    return bool(metadata.get("remove"))


def _add_default_delimiter(line: str, settings: AssignmentSettings) -> str:
    default = next((default for custom, default in settings.delimiters if custom in line), "")
    return line if default in line else f"{line}  # {default}"


def _is_unmarked_answer(cell: NotebookNode) -> bool:
    is_code = cell.cell_type == "code"
    return is_code and "BEGIN SOLUTION" in cell.source and not utils.is_solution(cell)


def create_validated_student_version(
    source: NotebookNode, settings: AssignmentSettings, path: Path
) -> NotebookNode:
    """Return the student version of `source`, or raise a SourceNotebookError that names `path`."""
    language = source.metadata.get("kernelspec", {}).get("language", "python")
    if language.lower() != "python":
        raise SourceNotebookError(f"{path} is written in {language}, and d2lmini runs only Python.")
    validator = MetadataValidator()
    validator.log = SILENT_LOGGER
    # For each cell, jsonschema validates the schema itself, except under an unknown keyword.
    schema = validator.schema
    validator.schema = {"$schema": schema["$schema"], "$ref": "#/metadata", "metadata": schema}
    try:
        validator.validate_nb(source)
        student_notebook = create_student_version(source, settings)
    except SchemaTooNewError:
        raise SourceNotebookError(
            f"{path} is from a newer nbgrader than the one installed."
        ) from None
    except (*NOTEBOOK_ERRORS, nbformat.ValidationError) as error:
        raise _create_source_error(path, error) from None
    if cell := next(filter(_is_unmarked_answer, source.cells), None):
        raise SourceNotebookError(
            f"{path} has a solution region in the read-only cell {get_grade_id(cell)}."
        )
    for number, cell in enumerate(student_notebook.cells, 1):
        if cell.cell_type == "code" and CHECK_DEFINITION.search(cell.source):
            raise SourceNotebookError(
                f"Cell {number} of {path} would show students its answer: put its `checks.define`"
                " block between ### BEGIN HIDDEN TESTS and ### END HIDDEN TESTS."
            )
    return student_notebook


def reject_unpaired_delimiter(
    source: NotebookNode, student_notebook: NotebookNode, path: Path
) -> None:
    """Raise if `source` has an unpaired delimiter. Grading allows one, and releasing does not."""
    for cell, released in zip(source.cells, student_notebook.cells, strict=True):
        first = REGION_DELIMITER.search(cell.source)
        unopened = first if first and first[1].upper() == "END" else None  # nbgrader drops it
        if delimiter := REGION_DELIMITER.search(released.source) or unopened:
            raise SourceNotebookError(
                f"{path} has `{delimiter[0].strip()}` with no marker that pairs with it, so"
                " students would see what it is to hide: check the spelling of both."
            )


def _create_source_error(path: Path, error: Exception) -> UserError:
    cause = getattr(error, "strerror", "") or str(error).strip().partition("\n")[0].rstrip(".")
    return SourceNotebookError(f"{path} is not a usable source notebook: {cause}.")


def create_student_version(
    source: NotebookNode, settings: AssignmentSettings | None = None
) -> NotebookNode:
    """Return `source` without its solutions, hidden tests, mark schemes and outputs."""
    notebook = copy.deepcopy(source)
    kernel = NotebookNode(notebook.metadata.get("kernelspec", KERNELSPEC), language="python")
    # Widget state has images of the solutions, and the other metadata is machine-specific.
    notebook.metadata = NotebookNode(kernelspec=kernel, language_info=NotebookNode(name="python"))
    for cls in PREPROCESSORS:
        notebook, _ = create_preprocessor(cls, settings or AssignmentSettings())(notebook, {})
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        cell.source = cell.source.rstrip()
        if cell.cell_type == "code" and VERDICT_CALL_PATTERN.fullmatch(cell.source.strip()):
            # The import lets the check report a kernel restart, instead of a NameError.
            cell.source = f"from d2lmini import checks; {cell.source.strip()}"
        if "attachments" in cell:  # remove the images that only the solution refers to
            unquoted_source = unquote(cell.source)
            attachments = cell.attachments.items()
            cell.attachments = {k: v for k, v in attachments if unquote(k) in unquoted_source}
    add_preamble(notebook)
    preprocessors.ComputeChecksums().preprocess(notebook, {})
    return notebook


def create_preprocessor(cls: Any, settings: AssignmentSettings) -> Any:
    return cls(log=SILENT_LOGGER, **settings.preprocessor_options.get(cls.__name__, {}))


def is_student_version(notebook: NotebookNode) -> bool:
    """Return whether `notebook` still has the checksums that `create_student_version` sets."""
    cells = [cell for cell in notebook.cells if utils.is_solution(cell) or utils.is_grade(cell)]
    return bool(cells) and all(
        cell.metadata.nbgrader.get("checksum") == utils.compute_checksum(cell)
        and "BEGIN " not in cell.source
        for cell in cells
    )


def create_student_module(content: bytes, settings: AssignmentSettings) -> bytes:
    """Return the Python file `content` with a stub in place of each solution region."""
    lines = content.decode(errors="surrogateescape").split("\n")
    text = "\n".join(_add_default_delimiter(line, settings) for line in lines)
    if "BEGIN SOLUTION" not in text:
        return content
    cell = nbformat.v4.new_code_cell(text, metadata={"nbgrader": {"solution": True}})
    cls = create_preprocessor(preprocessors.ClearSolutions, settings)
    try:
        cls.preprocess_cell(cell, {"language": "python"}, 0)
    except RuntimeError as error:
        raise SourceNotebookError(
            f"One of {', '.join(settings.student_files)} is broken: {error}."
        ) from None
    return str(cell.source).encode(errors="surrogateescape")
