"""Decide which files near a source notebook are provided to students, and which are withheld.

Rosters, gradebooks and LMS downloads are tables, documents and archives, so a file of those types
is provided only if the notebook refers to it.

A file is never provided if it is a notebook with answers or tests, a zip or an export of one, or
is named only by a written answer or a marking scheme. One with solution delimiters, or in a
directory with such a notebook, is provided only if code names it. Links are followed, and a path
may begin with up to three `../`. In `judge-only/` and `markers-only/`, a subdirectory that is named
after a notebook belongs to that notebook alone.
"""

import json
import os
import posixpath
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from d2lmini.common.errors import UserError
from d2lmini.common.filesystem import MB, list_files
from d2lmini.course.file_references import FileReferences
from d2lmini.course.settings import SETTINGS_FILENAME, AssignmentSettings

MAX_DATA_BYTES = 400 * MB
JUDGE_ONLY_DIRECTORY, MARKERS_ONLY_DIRECTORY = "judge-only", "markers-only"
PRIVATE_DIRECTORIES = (JUDGE_ONLY_DIRECTORY, MARKERS_ONLY_DIRECTORY)
# Where a class's copy stores the files from above the assignment's directory.
PARENT_FILES_DIRECTORY = ".above"
EXCLUDED_PATTERNS = (
    *(PARENT_FILES_DIRECTORY, SETTINGS_FILENAME),
    *(".d2lmini", ".git", ".ipynb_checkpoints", "__pycache__"),
    *("nbgrader_config.py", "autotests.yml", "gradebook.db*", "gradebook-*.db", ".nbgrader.log"),
)
# Provided without a reference: no LMS exports records as code, images, audio or arrays.
SAFE_SUFFIXES = (
    ".py .pyi .pyx .c .h .cpp .f90 .so .sh .css .js .mplstyle .md .rst .tex .bib .png .jpg .jpeg "
    ".gif .svg .bmp .tif .tiff .webp .wav .mp3 .mp4 .npy .npz .mat .h5 .hdf5 .nc .fits .dat"
).split()
EXPORT_SUFFIXES = (".py", ".html", ".pdf", ".md", ".tex", ".rst")
PRIVATE_DELIMITERS = ("BEGIN SOLUTION", "BEGIN HIDDEN TESTS", "BEGIN MARK SCHEME")
GRADED_NOTEBOOK_MARKERS = (
    b'"solution":true "grade":true "task":true "remove":true BEGINSOLUTION BEGINHIDDEN'
).split()

# Takes a file's name and content, and returns whether it is a roster, gradebook or LMS download.
type ClassRecordPredicate = Callable[[str, bytes], bool]


@dataclass
class DataFiles:
    """The provided and withheld files of an assignment, by path relative to `directory`."""

    directory: Path
    references: FileReferences
    settings: AssignmentSettings
    excluded_paths: Collection[Path]  # resolved paths of the class, inputs and roster
    notebook_stems: Collection[str]  # an export with one of these stems contains solutions
    is_class_record: ClassRecordPredicate
    provided: dict[str, Path] = field(default_factory=dict)
    withheld: set[str] = field(default_factory=set)

    def collect_files(self) -> "DataFiles":
        """Classify the files and return `self`. Repeats, as a provided file may refer to others."""
        scanned: set[str] = set()
        while True:
            self.withheld.clear()
            self._scan_directory()
            self._scan_parent_directories()
            unscanned = {name for name in self.provided if self._is_used_by_code(name)} - scanned
            if not unscanned:
                break
            scanned |= unscanned
            for name in sorted(unscanned):
                self._add_references_from(self.provided[name])
        # The sandbox hides absolute paths, so a test that fails on one needs review.
        absolute_paths = self.references.list_absolute_paths()
        self.withheld |= {p for p in absolute_paths if os.path.exists(os.path.expanduser(p))}
        if sum(path.stat().st_size for path in self.provided.values()) > MAX_DATA_BYTES:
            raise UserError(f"The data in {self.directory} exceeds {MAX_DATA_BYTES // MB} MB.")
        return self

    def _is_used_by_code(self, name: str) -> bool:
        path = PurePosixPath(name)
        in_package = path.suffix == ".py" and path.parts[0] in self.references.modules
        return in_package or self.references.is_named_in_code(path.name)

    def _add_references_from(self, path: Path) -> None:
        if path.stat().st_size > (20 * MB if path.suffix == ".ipynb" else MB // 4):
            return
        text = path.read_text("utf-8", "replace")
        if path.suffix == ".ipynb":
            with suppress(ValueError, LookupError, TypeError):
                for cell in json.loads(text)["cells"]:
                    self.references.add_code("".join(cell["source"]))
        elif path.suffix in (".py", ".sh"):
            self.references.add_code(text if path.suffix == ".py" else f"%%sh\n{text}")
        else:
            self.references.prose += f"\n{text}"  # it may be a list of files

    def _scan_directory(self) -> None:
        for entry in self._list_entries(self.directory):
            is_matched = entry.name == "data" or self.references.matches_first_component(entry.name)
            if entry.is_file():
                self._classify_file(entry.name, entry, is_matched)
            elif is_matched:
                self._classify_directory(entry.name, entry)
            elif entry.name[0] == "." or entry.is_symlink() or self._is_unrelated_directory(entry):
                self.withheld.add(f"{entry.name}/")
            else:
                for name, path in self._walk_files(entry.name, entry):
                    matches = self.references.matches_first_component(path.name)
                    is_matched = self.references.is_recursive and matches
                    self._classify_file(name, path, is_matched)

    def _scan_parent_directories(self) -> None:
        for pattern in self.references.list_parent_paths():
            depth = pattern.split("/").count("..")
            prefix, relative = "../" * depth, pattern[3 * depth :]
            # nbgrader grades in autograded/STUDENT/ASSIGNMENT, one level deeper than the source.
            bases = [self.directory / PARENT_FILES_DIRECTORY / str(depth), self.directory / prefix]
            bases += [self.directory / "../.."] if depth == 3 else []
            # A bare `..` is for sys.path, and provides only the imported modules.
            imported = self.references.modules if "sys.path" in self.references.code else ()
            modules = [f"{name}{end}" for name in imported for end in ("", ".py")]
            for relative_pattern in [relative] if relative.strip("*./") else modules:
                found = ((base, _glob_existing_paths(base, relative_pattern)) for base in bases)
                base, paths = next((each for each in found if each[1]), (self.directory, []))
                for path in paths:
                    self._classify_parent_path(prefix, path.relative_to(base), path)

    def _classify_parent_path(self, prefix: str, relative: Path, path: Path) -> None:
        if any(map(self._is_excluded_name, relative.parts)) or self._is_excluded_path(path):
            return
        if path.is_file():
            self._classify_file(prefix + relative.as_posix(), path, is_matched=True)
        else:
            self._classify_directory(prefix + relative.as_posix(), path)

    def _classify_directory(self, name: str, directory: Path) -> None:
        """Classify the files in `directory`, or only those named in code if it has graded work.

        `name` is its path relative to the notebook.
        """
        files = dict(self._walk_files(name, directory))
        if any(map(contains_graded_notebook, files.values())):
            self.withheld.add(f"{name}/")
            is_named = self.references.is_named_in_code
            files = {key: path for key, path in files.items() if is_named(path.name)}
        for each, path in files.items():
            self._classify_file(each, path, is_matched=True)

    def _classify_file(self, name: str, path: Path, is_matched: bool) -> None:
        if name in self.provided or self._should_provide(path, is_matched):
            self.provided[name] = path
        elif path.suffix != ".ipynb":
            self.withheld.add(name)

    def _should_provide(self, path: Path, is_matched: bool) -> bool:
        named = self.references.is_named(path.name)
        is_safe = path.suffix.lower() in SAFE_SUFFIXES and is_included(path.name, self.settings)
        if not (named or is_matched or is_safe) or contains_graded_notebook(path):
            return False
        if self.references.is_named_only_for_markers(path.name):  # e.g. a solution's image
            return False
        if path.suffix == ".ipynb":  # it may hold solutions even without nbgrader metadata
            return self.references.is_named_in_code(path.name)
        if path.stem in self.notebook_stems and path.suffix in EXPORT_SUFFIXES:
            return path.suffix == ".py" and path.stem in self.references.modules
        if path.stat().st_size > MAX_DATA_BYTES or self.references.is_named_in_code(path.name):
            return True
        content = path.read_bytes()
        pairs = self.settings.delimiters
        delimiters = [custom for custom, default in pairs if default in PRIVATE_DELIMITERS]
        delimiters += PRIVATE_DELIMITERS
        if any(delimiter.encode() in content for delimiter in delimiters):
            return False
        if self.is_class_record(path.name, content):
            return False
        return named or not _read_zipped_notebooks(path)

    def _is_unrelated_directory(self, directory: Path) -> bool:
        """Return whether `directory` is a virtual environment or contains notebooks."""
        if (directory / "pyvenv.cfg").exists():
            return True
        return any(path.suffix == ".ipynb" for _, path in self._walk_files("", directory))

    def _walk_files(
        self, name: str, directory: Path, ancestors: tuple[Path, ...] = ()
    ) -> Iterator[tuple[str, Path]]:
        """Yield each file's path prefixed by `name`, and its Path. Symlink cycles are skipped."""
        ancestors = ancestors or (self.directory.resolve(),)
        if any(each.is_relative_to(directory.resolve()) for each in ancestors):
            return
        for entry in self._list_entries(directory):
            if entry.is_file():
                yield f"{name}/{entry.name}", entry
            else:
                visited = (*ancestors, directory.resolve())
                yield from self._walk_files(f"{name}/{entry.name}", entry, visited)

    def _list_entries(self, directory: Path) -> list[Path]:
        return [
            entry
            for entry in sorted(directory.iterdir())
            if os.access(entry, os.R_OK) and (entry.is_file() or entry.is_dir())
            if not self._is_excluded_name(entry.name) and not self._is_excluded_path(entry)
        ]

    def _is_excluded_name(self, name: str) -> bool:
        patterns = (*EXCLUDED_PATTERNS, *self.settings.ignore)
        return name.lower() in PRIVATE_DIRECTORIES or any(fnmatchcase(name, p) for p in patterns)

    def _is_excluded_path(self, path: Path) -> bool:
        """Return whether `path` resolves into a private directory or one of `excluded_paths`.

        An excluded path that contains the notebook is ignored: a course may be its own class.
        """
        resolved, root = path.resolve(), self.directory.resolve()
        if set(PRIVATE_DIRECTORIES) & (set(resolved.parts) - set(root.parts)):
            return True
        return any(
            resolved.is_relative_to(s) and not root.is_relative_to(s) for s in self.excluded_paths
        )


def is_included(name: str, settings: AssignmentSettings) -> bool:
    """Return whether the file `name` matches nbgrader's `CourseDirectory.include`."""
    return any(fnmatchcase(PurePosixPath(name).name, p) for p in settings.include or ["*"])


def contains_graded_notebook(path: Path) -> bool:
    """Return whether `path` is a notebook with answers or tests, or a zip that contains one."""
    contents = [path.read_bytes()] if ".ipynb" in path.name else _read_zipped_notebooks(path)
    stripped = (content.translate(None, b" \t\r\n") for content in contents)
    return any(marker in content for content in stripped for marker in GRADED_NOTEBOOK_MARKERS)


def _read_zipped_notebooks(path: Path) -> list[bytes]:
    """Return the first 5 MB of the first 20 notebooks in `path`, or [] if it is not a zip."""
    with suppress(zipfile.BadZipFile, RuntimeError, OSError), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if ".ipynb" in name]
        return [archive.open(name).read(5 * MB) for name in names[:20]]
    return []


def _glob_existing_paths(base: Path, pattern: str) -> list[Path]:
    with suppress(ValueError, OSError):  # `pattern` is any string literal, so it may be invalid
        return sorted(path for path in base.glob(pattern) if path.exists())
    return []


def read_private_files(directory: Path, excluded_stems: Collection[str]) -> dict[str, bytes]:
    """Return the files below `directory`, except in subdirectories named in `excluded_stems`."""
    return {
        name: path.read_bytes()
        for name, path in list_files(directory).items()
        if name.split("/")[0] not in excluded_stems
        and not {".ipynb_checkpoints", "__pycache__"} & set(name.split("/"))
    }


def get_stored_path(name: str) -> str:
    """Return the path of `name` in a class's copy, with any leading `../` mapped inside it."""
    depth = name.split("/").count("..")
    return f"{PARENT_FILES_DIRECTORY}/{depth}/{name[3 * depth :]}" if depth else name


def format_file_list(names: Collection[str]) -> str:
    """Return `names` comma-separated, with one entry for a directory of more than five files."""
    file_counts = Counter(posixpath.dirname(name) for name in names)
    collapsed = {directory for directory, count in file_counts.items() if directory and count > 5}
    shown = [name for name in names if posixpath.dirname(name) not in collapsed]
    shown += [f"{name}/ ({file_counts[name]:,} files)" for name in collapsed]
    return ", ".join(sorted(shown))
