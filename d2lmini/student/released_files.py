"""Locate the released notebooks, in the package or a course, and match a student's to them."""

import getpass
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode

from d2lmini.checks.session.release_directory import find_release_directory
from d2lmini.checks.spec import CHECKS_DIRECTORY, LESSON_COPIES_DIRECTORY
from d2lmini.common.filesystem import list_visible_files
from d2lmini.course import notebook_parser
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.notebook_spec import NotebookSpec, extract_content_features
from d2lmini.course.student_manifest import StudentManifest, read_student_manifest
from d2lmini.course.variants.table import create_student_notebook, normalize_identifier
from d2lmini.student.notebook_recovery import salvage_cells

LOCK_PATH = ".d2lmini/lock"
IDENTIFIER_PATH = ".d2lmini/identifier"  # which selects the variant of each new lesson
VERSIONS_FILENAME = ".d2lmini-editions.json"  # the version of each file that the student has
SUPERSEDED_DIRECTORY = ".d2lmini/superseded"  # earlier versions, as HASH/NAME.ipynb
CHECKS_PREFIX = f"{CHECKS_DIRECTORY}/"  # released files that are not copied for the student


def get_release_directory(workspace: Path | None = None) -> Path:
    """Return the release that `workspace` follows, or that of the working directory."""
    return find_release_directory(workspace or Path())


def list_released_files(workspace: Path | None = None) -> dict[str, Path]:
    """Return the released notebooks and data files, by their relative path in a workspace."""
    return list_visible_files(get_release_directory(workspace))


def read_released_manifest(
    workspace: Path | None, directories: Iterable[Path] = ()
) -> StudentManifest:
    """Return the manifest of all that `workspace` has received, merged with `directories`'."""
    copies = [workspace / LESSON_COPIES_DIRECTORY] if workspace else []
    return read_student_manifest([*copies, get_release_directory(workspace), *directories])


def find_workspace(path: Path) -> Path | None:
    """Return the workspace that is or contains `path`, or None. `d2lmini lab` creates one."""
    path = path.resolve()
    candidates = path, *path.parents
    return next((each for each in candidates if (each / VERSIONS_FILENAME).exists()), None)


def find_fetched_directory(notebook_path: Path) -> Path | None:
    """Return the parent of `notebook_path` if it is an assignment from `handout --class`."""
    directory = notebook_path.absolute().parent
    return directory if _is_fetched_directory(directory) else None


def _is_fetched_directory(directory: Path) -> bool:
    has_copies = os.path.isdir(directory / LESSON_COPIES_DIRECTORY)
    return has_copies and not os.path.exists(directory / VERSIONS_FILENAME)


def read_identifier(workspace: Path | None) -> str:
    """Return the identifier that the student gave in `workspace`, or "".

    For a fetched assignment, it is the username under which nbgrader submits.
    """
    if workspace and _is_fetched_directory(workspace):
        username = getpass.getuser()
        if username == "jovyan":  # the account that all users share in Jupyter's Docker images
            username = os.environ.get("JUPYTERHUB_USER", username)
        return normalize_identifier(username)
    with suppress(OSError, ValueError):
        if workspace:
            return normalize_identifier((workspace / IDENTIFIER_PATH).read_text("utf-8"))
    return ""


class ReleasedLessons:
    """The released lessons, and those that an earlier release left in `workspace`.

    A lesson with variants is that of `identifier`, which is the workspace's by default.
    `workspace` may be a fetched assignment's directory, which has only its own lessons.
    """

    def __init__(self, workspace: Path | None, identifier: str = "") -> None:
        self.identifier = identifier or read_identifier(workspace)
        files = list_visible_files(workspace / LESSON_COPIES_DIRECTORY) if workspace else {}
        if not (workspace and _is_fetched_directory(workspace)):
            files |= list_released_files(workspace)
        self.paths = {
            name.removesuffix(".ipynb"): path
            for name, path in sorted(files.items())
            if name.endswith(".ipynb")
        }
        self.matcher = NotebookMatcher(
            self._parse_lesson(name, path.read_bytes()) for name, path in self.paths.items()
        )
        self.earlier_versions = self._read_earlier_versions(workspace) if workspace else []

    def _parse_lesson(self, name: str, content: bytes) -> NotebookSpec:
        notebook = notebook_parser.parse_notebook(create_student_notebook(content, self.identifier))
        return build_released_spec(name, notebook)

    def identify_lesson(self, notebook: NotebookNode, path: Path) -> NotebookSpec | None:
        """Return the newest version of the lesson that `notebook` is a copy of."""
        version = self.find_version(notebook, path)
        return self.matcher.specs.get(version.name) if version else None

    def find_version(self, notebook: NotebookNode, path: Path) -> NotebookSpec | None:
        """Return the version most similar to `notebook`, or else the lesson that `path` names."""
        features = extract_content_features(notebook.cells)

        def compute_similarity(lesson: NotebookSpec) -> float:
            shared = features & lesson.content_features
            return len(shared) / max(1, len(features | lesson.content_features))

        nearest = sorted(self.earlier_versions, key=compute_similarity)[-1:]
        matchers = self.matcher, NotebookMatcher(nearest)
        matches = filter(None, (each.match_notebook(notebook, path.name) for each in matchers))
        return max(matches, key=compute_similarity, default=self.matcher.specs.get(path.stem))

    def identify_damaged_file(self, content: bytes, path: Path) -> NotebookSpec | None:
        """Return the lesson that the unparsable `content` of `path` is a copy of."""
        with suppress(notebook_parser.NotANotebookError):
            if lesson := self.identify_lesson(salvage_cells(content), path):
                return lesson
        by_name = self.matcher.match_name(path.name) if path.suffix == ".ipynb" else None
        return self.matcher.match_grade_ids(content) or by_name

    def _read_earlier_versions(self, workspace: Path) -> list[NotebookSpec]:
        """Return the versions stored in `workspace` that differ from the newest."""
        versions = []
        # After an upgrade, the copies are an earlier version until `d2lmini lab` next starts.
        superseded = sorted((workspace / SUPERSEDED_DIRECTORY).glob("*"))
        errors = FileNotFoundError, NotADirectoryError, ValueError
        for directory in (workspace / LESSON_COPIES_DIRECTORY, *superseded):
            for name, newest_path in self.paths.items():
                with suppress(*errors, notebook_parser.NotANotebookError):
                    content = (directory / f"{name}.ipynb").read_bytes()
                    if content != newest_path.read_bytes():
                        versions.append(self._parse_lesson(name, content))
        return versions


def build_released_spec(name: str, notebook: NotebookNode) -> NotebookSpec:
    """Return a spec with the released `notebook` as its source, since a student has no other."""
    return NotebookSpec(name, notebook.cells, notebook.cells)
