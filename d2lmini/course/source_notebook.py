"""A source notebook with its settings and data files."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec
import nbformat
from nbformat import NotebookNode

from d2lmini.common.errors import SourceNotebookError, UserError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.hashing import compute_digest
from d2lmini.course import autotests, student_version
from d2lmini.course.cells import get_nbgrader_metadata
from d2lmini.course.data_files import (
    JUDGE_ONLY_DIRECTORY,
    MARKERS_ONLY_DIRECTORY,
    ClassRecordPredicate,
    DataFiles,
    get_stored_path,
    is_included,
    read_private_files,
)
from d2lmini.course.environments.requirements import LessonRequirements, derive_requirements
from d2lmini.course.file_references import FileReferences
from d2lmini.course.notebook_spec import NotebookSpec, find_exercise_functions, get_cell_role
from d2lmini.course.settings import SETTINGS_FILENAME, AssignmentSettings
from d2lmini.course.variants import exam
from d2lmini.course.variants.selection import combine_rows
from d2lmini.course.variants.table import pack_rows
from d2lmini.course.variants.template import Template, parse_template


@dataclass(eq=False)
class SourceNotebook:
    """Every property is lazy. Only the outlines and `error_message` never raise."""

    path: Path
    is_class_record: ClassRecordPredicate
    excluded_paths: Collection[Path] = ()  # the class, the inputs and the roster
    assignment_id: str = ""  # by default the notebook's stem
    settings: AssignmentSettings = field(default_factory=AssignmentSettings)
    siblings: list["SourceNotebook"] = field(default_factory=list, repr=False)  # in its assignment
    # In each of a notebook's `variant_sources`: that notebook, and the index of the row.
    parent: "SourceNotebook | None" = field(default=None, repr=False)
    row_index: int = 0

    @property
    def name(self) -> str:
        stem = self.path.stem
        return stem if self.assignment_id in ("", stem) else f"{self.assignment_id}/{stem}"

    @cached_property
    def _notebook_with_outputs(self) -> NotebookNode:
        if self.parent and self.parent._variants:
            return self.parent._variants.render_row(self.row_index)
        return student_version.read_source_notebook(self.path, self.settings)

    @cached_property
    def _variants(self) -> Template | None:
        return parse_template(self._notebook_with_outputs, self.settings.seed, self.path)

    @property
    def written_cells(self) -> list[NotebookNode]:
        """The cells as the author wrote them, with no variant rendered."""
        return list(self._notebook_with_outputs.cells)

    @property
    def has_variants(self) -> bool:
        return self._variants is not None

    @cached_property
    def variant_sources(self) -> list["SourceNotebook"]:
        """Sources without variants, which together test each choice of each exercise once."""
        indices = range(self._variants.row_count if self._variants else 0)
        return [replace(self, parent=self, row_index=index) for index in indices] or [self]

    @property
    def variant_labels(self) -> dict[int, str]:
        """In one of `variant_sources`, the parameters of each cell that varies, by its index."""
        variants = self.parent._variants if self.parent else None
        return variants.describe_row(self.row_index) if variants else {}

    @cached_property
    def notebook(self) -> NotebookNode:
        """The notebook without outputs. If it has variants, this is the first choice of each."""
        if self._variants:
            return self.variant_sources[0].notebook
        cells = [
            NotebookNode(cell, outputs=[], execution_count=None)
            if cell.cell_type == "code"
            else cell
            for cell in self._notebook_with_outputs.cells
        ]
        return NotebookNode(self._notebook_with_outputs, cells=cells)

    @cached_property
    def _student_version(self) -> NotebookNode:
        if self._variants:
            rows = [source._student_version for source in self.variant_sources]
            answers = ([c for c in row.cells if get_cell_role(c) == "answer"] for row in rows)
            if len({str(find_exercise_functions(cells)) for cells in answers}) > 1:
                raise SourceNotebookError(
                    f"The variants of {self.path} are invalid: all variants of an answer cell must"
                    " define the same functions and classes."
                )
            return rows[0]
        released = student_version.create_validated_student_version(
            self.notebook, self.settings, self.path
        )
        code = (cell.source for cell in self.notebook.cells if cell.cell_type == "code")
        for source in (each for each in code if "checks.define" not in each):
            if match := re.search(
                rf"""["'/]({JUDGE_ONLY_DIRECTORY}|{MARKERS_ONLY_DIRECTORY})["'/]""", source
            ):
                raise SourceNotebookError(
                    f"{self.path} reads {match[1]}/ in a cell that runs in the student's process: "
                    f"only a `checks.define` block can read {JUDGE_ONLY_DIRECTORY}/."
                )
        return self._apply_exam_mode(released)

    def _apply_exam_mode(self, student_notebook: NotebookNode) -> NotebookNode:
        if self.settings.is_exam:
            exam.reject_visible_tests(student_notebook, self.path)
            exam.remove_hints(student_notebook)
        return student_notebook

    @cached_property
    def error_message(self) -> str:
        """The reason that the notebook is invalid, or ""."""
        try:
            _ = self._student_version
        except UserError as error:
            return str(error)
        return ""

    @cached_property
    def outline(self) -> NotebookSpec:
        """A spec not for grading: it has no files, and its AUTOTEST lines are not expanded."""
        if not self.error_message and self._variants:
            rows = [source.outline for source in self.variant_sources]
            return combine_rows(self._variants.table, rows)
        if not self.error_message:
            return NotebookSpec(self.name, self.notebook.cells, self._student_version.cells)
        try:  # submissions for an invalid source must still be matched to it
            cells = student_version.read_source_notebook(self.path, AssignmentSettings()).cells
        except UserError:
            cells = []
        return NotebookSpec(self.name, cells, cells)

    @cached_property
    def matching_outline(self) -> NotebookSpec:
        """`outline` without `variant_rows`, which take long to render and do not affect a match."""
        with suppress(UserError):
            if self._variants and not (first := self.variant_sources[0]).error_message:
                return replace(first.outline, variant_table=self._variants.table)
        return self.outline

    @cached_property
    def _valid_siblings(self) -> list["SourceNotebook"]:
        """The notebooks that share this one's data files. The first reads them for all."""
        if self.parent:
            return self.parent._valid_siblings
        valid = [each for each in self.siblings if not each.error_message]
        return valid if self in valid else [self]

    @cached_property
    def data_files(self) -> DataFiles:
        if self._valid_siblings[0] is not self:
            return self._valid_siblings[0].data_files
        references = FileReferences()
        for source in (row for each in self._valid_siblings for row in each.variant_sources):
            for cell, student_cell in zip(
                source.notebook.cells, source._student_version.cells, strict=True
            ):
                if cell.cell_type == "code":
                    references.add_code(cell.source)
                    continue
                references.add_prose(student_cell.source)
                references.marker_text += f"\n{cell.source}"
        found = DataFiles(
            self.path.parent,
            references,
            self.settings,
            self.excluded_paths,
            self._notebook_stems,
            self.is_class_record,
        )
        return found.collect_files()

    @cached_property
    def _notebook_stems(self) -> set[str]:
        return {path.stem for path in self.path.parent.glob("*.ipynb")}

    @cached_property
    def provided_files(self) -> dict[str, bytes]:
        """The files in a submission's working directory, except those that students write."""
        if self._valid_siblings[0] is not self:
            return self._valid_siblings[0].provided_files
        provided, student_files = self.data_files.provided, self.settings.student_files
        names = sorted(provided.keys() - student_files)
        return {name: provided[name].read_bytes() for name in names}

    @cached_property
    def requirements(self) -> LessonRequirements:
        """What a student needs. Grading needs more."""
        return self._derive_requirements(for_grading=False)

    def _derive_requirements(self, for_grading: bool) -> LessonRequirements:
        cells = (
            cell for row in (self.parent or self).variant_sources for cell in row.notebook.cells
        )
        code = (cell.source for cell in cells if cell.cell_type == "code")
        files = dict.fromkeys(self.settings.student_files, b"") | self.provided_files
        return derive_requirements(
            self.settings.environment, code, files | self.judge_files, for_grading
        )

    @cached_property
    def judge_files(self) -> dict[str, bytes]:
        files = self._read_private_files(JUDGE_ONLY_DIRECTORY)
        return {f"{JUDGE_ONLY_DIRECTORY}/{name}": data for name, data in files.items()}

    @cached_property
    def marker_files(self) -> dict[str, bytes]:
        return self._read_private_files(MARKERS_ONLY_DIRECTORY)

    def _read_private_files(self, directory_name: str) -> dict[str, bytes]:
        others = self._notebook_stems - {each.path.stem for each in (self, *self.siblings)}
        return read_private_files(self.path.parent / directory_name, others)

    @cached_property
    def _templates(self) -> dict[str, bytes]:
        return autotests.read_templates(self.notebook, self.settings, self.path)

    @cached_property
    def _grading_files(self) -> dict[str, bytes]:
        """The files that can change a score, by their path in the class's copy."""
        files = {get_stored_path(name): data for name, data in self.provided_files.items()}
        return files | self.judge_files | self._templates

    @cached_property
    def files(self) -> dict[str, bytes]:
        """This notebook's part of the class's source/ASSIGNMENT, settings included."""
        provided, student_files = self.data_files.provided, self.settings.student_files
        files = {name: provided[name].read_bytes() for name in student_files if name in provided}
        for name, data in self.marker_files.items():
            files[f"{MARKERS_ONLY_DIRECTORY}/{name}"] = data
        files |= self._grading_files
        files[self.path.name] = _serialize_notebook(self._notebook_with_outputs)
        return files | {SETTINGS_FILENAME: self._settings_json}

    @property
    def _settings_json(self) -> bytes:
        """The settings to store. A new seed must not outdate an assignment without variants."""
        seed = self.settings.seed if any(s.has_variants for s in self._valid_siblings) else ""
        return msgspec.structs.replace(self.settings, seed=seed).to_json()

    @cached_property
    def version(self) -> str:
        """A digest of the cells, data and settings, but not of the outputs."""
        cells = [_get_hashed_fields(cell) for cell in self.written_cells]
        return compute_digest(self._grading_files, cells, self._settings_json)

    def load_spec(self, cache_directory: Path) -> NotebookSpec:
        """Return the spec for grading. Expanded AUTOTEST lines are cached in `cache_directory`."""
        notebook, released = self.notebook, self._student_version
        if self._variants:
            rows = [source.load_spec(cache_directory) for source in self.variant_sources]
            return combine_rows(self._variants.table, rows)
        if self._templates:
            cached = cache_directory / "autotests" / f"{self.version}.ipynb"
            if not cached.exists():
                write_atomically(cached, _serialize_notebook(self._expand_autotests()))
            notebook = nbformat.read(cached, as_version=4)
            released = student_version.create_student_version(notebook, self.settings)
            released = self._apply_exam_mode(released)
        return NotebookSpec(
            self.name,
            notebook.cells,
            released.cells,
            self.provided_files,
            judge_files=self.judge_files,
            cell_timeout=self.settings.cell_timeout,
            withheld_paths=tuple(sorted(self.data_files.withheld)),
            student_files=tuple(self.settings.student_files),
            requirements=self._derive_requirements(for_grading=True),
        )

    def build_student_files(self) -> dict[str, bytes]:
        """Return the student version and its data files, by path relative to the notebook."""
        rows = [source._build_released_notebook() for source in self.variant_sources]
        released = rows[0]
        if self._variants:
            released = nbformat.from_dict(pack_rows(self._variants.table, rows))
        provided = sorted(self.data_files.provided.items())
        files = {name: p.read_bytes() for name, p in provided if is_included(name, self.settings)}
        for name in files.keys() & self.settings.student_files:
            files[name] = student_version.create_student_module(files[name], self.settings)
        return files | {self.path.name: _serialize_notebook(released)}

    def _build_released_notebook(self) -> NotebookNode:
        released = self._student_version
        if self._templates:
            expanded = self._expand_autotests()
            released = student_version.create_student_version(expanded, self.settings)
            released = self._apply_exam_mode(released)
        student_version.reject_unpaired_delimiter(self.notebook, released, self.path)
        return released

    def _expand_autotests(self) -> NotebookNode:
        files = {name: path.read_bytes() for name, path in self.data_files.provided.items()}
        files |= self._templates
        return autotests.expand_autotests(
            self.notebook, self.settings, self.path, files, self.requirements
        )


def _get_hashed_fields(cell: NotebookNode) -> tuple[str, str, list[tuple[str, object]]]:
    return cell.cell_type, cell.source, sorted(get_nbgrader_metadata(cell).items())


def _serialize_notebook(notebook: NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode(errors="replace")
