"""Find an assignment's notebooks among the files that a student uploaded to Gradescope."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from nbformat import NotebookNode

from d2lmini.common.filesystem import MB
from d2lmini.course import notebook_parser
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.notebook_spec import NotebookSpec, count_edited_cells
from d2lmini.grading.lms.archive_reader import InputFile, UnreadableFileError, open_files

MAX_BYTES = 150 * MB  # the largest notebook, plus its supporting files


@dataclass
class GradescopeUpload:
    files: dict[PurePosixPath, bytes] = field(default_factory=dict)
    notebooks: dict[PurePosixPath, NotebookNode] = field(default_factory=dict)
    selected_paths: dict[str, PurePosixPath] = field(default_factory=dict)  # by spec name
    messages: list[str] = field(default_factory=list)  # for the student

    def get_supporting_files(self, notebook: PurePosixPath) -> dict[str, bytes]:
        """Return the files below the directory of `notebook`, by path relative to it."""
        return {
            str(path.relative_to(notebook.parent)): data
            for path, data in self.files.items()
            if path.is_relative_to(notebook.parent)
        }


def read_upload(directory: Path, matcher: NotebookMatcher) -> GradescopeUpload:
    upload = GradescopeUpload()
    with open_files(directory) as files:
        _read_files(files, upload)
    candidates: dict[str, list[tuple[bool, int, PurePosixPath]]] = {}
    for path, content in upload.files.items():
        if not notebook_parser.looks_like_notebook(path.name, content):
            continue
        try:
            notebook = notebook_parser.parse_notebook(content)
        except notebook_parser.NotANotebookError as error:
            upload.messages.append(f"{path.name} {error}.")
            continue
        spec = matcher.match_notebook(notebook, str(path))
        if spec is None:
            upload.messages.append(f"{path.name} is not a notebook of this assignment.")
        elif spec.graded_cells:
            upload.notebooks[path] = notebook
            is_same_revision = not spec.find_mismatched_exercises(notebook)
            rank = is_same_revision, count_edited_cells(spec, notebook), path
            candidates.setdefault(spec.name, []).append(rank)
    for name, ranks in candidates.items():
        _select_notebook(upload, matcher.specs[name], ranks)
    return upload


def _read_files(files: list[InputFile], upload: GradescopeUpload) -> None:
    """Read notebooks first, then by size, so that a large file cannot exhaust `MAX_BYTES`."""
    remaining_bytes = MAX_BYTES
    for file in sorted(files, key=lambda file: (file.path.suffix != ".ipynb", file.size)):
        if file.size > remaining_bytes:
            upload.messages.append(f"{file.path.name} is past the limit of {MAX_BYTES // MB} MB.")
            continue
        try:
            upload.files[file.path] = file.read()
            remaining_bytes -= file.size
        except UnreadableFileError as error:
            upload.messages.append(str(error))


def _select_notebook(
    upload: GradescopeUpload, spec: NotebookSpec, ranks: list[tuple[bool, int, PurePosixPath]]
) -> None:
    """Select the best of `ranks` for `spec`, and tell the student if that was ambiguous."""
    is_same_revision, _, path = max(ranks)
    upload.selected_paths[spec.name] = path
    if len(ranks) > 1:
        upload.messages.append(
            f"{len(ranks)} notebooks answer {spec.notebook_id}, and {path} was graded. "
            "If you meant another, submit that one alone."
        )
    if not is_same_revision:
        upload.messages.append(
            f"{path.name} has other exercises than {spec.notebook_id}: "
            "is it another lesson, or an older copy?"
        )
