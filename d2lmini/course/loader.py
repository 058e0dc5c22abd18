"""Load a directory of source notebooks as a course of assignments.

`source/NAME/*.ipynb` is one assignment, and otherwise each notebook is one. A notebook with no
points is released and not graded. An invalid notebook is an error only for its own assignment.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from d2lmini.common.errors import InvalidInputError, SourceNotebookError
from d2lmini.common.hashing import compute_digest
from d2lmini.course import student_version
from d2lmini.course.assignment_lookup import resolve_assignment_id
from d2lmini.course.data_files import PRIVATE_DIRECTORIES, ClassRecordPredicate
from d2lmini.course.manifest import Manifest, read_manifest
from d2lmini.course.nbgrader_config import CourseConfiguration, read_configuration
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.course.settings import SETTINGS_FILENAME, read_stored_settings
from d2lmini.course.source_notebook import SourceNotebook


@dataclass(frozen=True)
class Assignment:
    """The notebooks that are submitted together. If one is invalid, the properties raise."""

    name: str
    sources: dict[str, SourceNotebook]  # the notebooks with points, by stem
    ungraded_sources: list[SourceNotebook] = field(default_factory=list)  # its other notebooks

    @cached_property
    def _validated_sources(self) -> list[SourceNotebook]:
        sources = list(self.sources.values())
        if invalid := next((source for source in sources if source.error_message), None):
            raise SourceNotebookError(invalid.error_message)
        if all(student_version.is_student_version(source.notebook) for source in sources):
            directory = sources[0].path.parent
            raise InvalidInputError(
                f"{directory} holds the student version of {self.name}, not its source."
            )
        return sources

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The content of the class's source/NAME, which loads as the same assignment."""
        # A helper notebook is also a data file, and that later entry takes precedence.
        sources = [*self.ungraded_sources, *self._validated_sources]
        return {name: data for source in sources for name, data in source.files.items()}

    @cached_property
    def version(self) -> str:
        """A digest of everything that can change a score."""
        versions = [(source.path.stem, source.version) for source in self._validated_sources]
        return compute_digest({}, versions)

    @property
    def provided_paths(self) -> list[str]:
        """The files that a submission can read."""
        return sorted({name for each in self._validated_sources for name in each.provided_files})

    @property
    def withheld_paths(self) -> list[str]:
        """The files and directories near the sources that a submission cannot read."""
        withheld = (source.data_files.withheld for source in self._validated_sources)
        return sorted(set().union(*withheld))

    @property
    def marker_files(self) -> dict[str, bytes]:
        sources = self._validated_sources
        return {name: data for source in sources for name, data in source.marker_files.items()}

    @property
    def late_rule(self) -> str:
        """nbgrader's late penalty: "zero", the name of the course's plugin, or "" for none."""
        return self._validated_sources[0].settings.late_rule

    def load_specs(self, cache_directory: Path) -> dict[str, NotebookSpec]:
        """Return the spec of each notebook with points, by stem."""
        return {each.path.stem: each.load_spec(cache_directory) for each in self._validated_sources}


@dataclass(frozen=True)
class Course:
    assignments: dict[str, Assignment]
    # Known to the matcher, so that a copy of one is not matched to an assignment.
    ungraded_sources: list[SourceNotebook] = field(default_factory=list)

    @cached_property
    def matcher(self) -> NotebookMatcher:
        sources = list(self.ungraded_sources)
        for assignment in self.assignments.values():
            sources += [*assignment.ungraded_sources, *assignment.sources.values()]
        return NotebookMatcher(source.matching_outline for source in sources)

    def find_assignment(self, text: str) -> Assignment:
        return self.assignments[resolve_assignment_id(text, self.assignments)]


def read_course(
    directory: Path,
    excluded_paths: Collection[Path] = (),
    stored_directory: Path | None = None,
    *,
    is_class_record: ClassRecordPredicate,
) -> Course:
    """Return the course in `directory`, plus any assignment that only `stored_directory` has.

    `stored_directory` is a class's source/. Neither `excluded_paths` nor a file that satisfies
    `is_class_record` is provided as data.
    """
    if not directory.is_dir():
        raise InvalidInputError(
            f"There is no directory {directory}: name the source notebooks with --solutions."
        )
    find_sources = partial(find_source_notebooks, is_class_record=is_class_record)
    sources = find_sources(directory, excluded_paths)
    stored = {}
    if stored_directory and stored_directory.is_dir():
        same = stored_directory.resolve() == directory.resolve()
        stored = _group_into_assignments(sources if same else find_sources(stored_directory))
    assignments = _group_into_assignments(sources)
    if not assignments:
        raise InvalidInputError(f"{directory} holds no nbgrader source notebook with points.")
    # A class may store one notebook as its own assignment, and its marks use that id.
    for name in stored.keys() - assignments.keys():
        if source := _find_original_source(stored[name], sources):
            sources[sources.index(source)] = replace(source, assignment_id=name, siblings=[])
    assignments = stored | _group_into_assignments(sources)
    return Course(assignments, [each for each in sources if each.assignment_id not in assignments])


def _find_original_source(copy: Assignment, sources: list[SourceNotebook]) -> SourceNotebook | None:
    """Return the one of `sources` that `copy` came from, if `copy` is one notebook of its name."""
    is_single = list(copy.sources) == [copy.name]
    features = copy.sources[copy.name].outline.content_features if is_single else set()
    candidates = (source for source in sources if source.path.stem == copy.name)
    overlaps = {source: len(source.outline.content_features & features) for source in candidates}
    best = max(overlaps, key=lambda source: overlaps[source], default=None)
    return best if best and overlaps[best] > 0.5 * len(features) else None


def find_source_notebooks(
    directory: Path, excluded_paths: Collection[Path] = (), *, is_class_record: ClassRecordPredicate
) -> list[SourceNotebook]:
    """Return the source notebooks in `directory`, or in its assignments' subdirectories."""
    has_settings = [(each / SETTINGS_FILENAME).exists() for each in directory.glob("[!.]*/")]
    # A class's copies store their settings, and ignore this machine's nbgrader configuration.
    is_stored = bool(has_settings) and all(has_settings)
    configuration = CourseConfiguration(directory) if is_stored else read_configuration(directory)
    manifest = Manifest() if is_stored else read_manifest(directory)
    excluded = {path.resolve() for path in excluded_paths}
    header_and_footer = {Path(configuration.settings.header), Path(configuration.settings.footer)}

    def read_directory(parent: Path, assignment: str) -> list[SourceNotebook]:
        settings = read_stored_settings(parent)
        pattern = "*" if settings else configuration.notebook_pattern
        found = []
        for path in sorted(parent.glob(f"{pattern}.ipynb")):
            if not path.name.startswith(".") and path.absolute() not in header_and_footer:
                key = _get_configured_name(path, assignment, configuration)
                name = assignment or path.stem
                configured = configuration.get_settings(key).apply_manifest(manifest, name)
                effective = settings or configured
                found.append(SourceNotebook(path, is_class_record, excluded, name, effective))
        return [source for source in found if not _is_abandoned_copy(source)]

    flat = read_directory(directory, "")
    with_points = [source for source in flat if source.matching_outline.graded_cells]
    directories = _find_assignment_directories(directory, configuration)
    if not directories and not with_points:
        directories = {path.name: path for path in sorted(directory.glob("[!.]*/"))}
    nested = []
    for name, parent in directories.items():
        if name not in PRIVATE_DIRECTORIES and parent.resolve() not in excluded:
            siblings = read_directory(parent, name)
            nested += siblings
            for source in siblings:
                source.siblings = siblings
    if not any(map(_may_have_points, nested)):
        return flat or nested
    names = {source.assignment_id for source in nested}
    return nested + [source for source in with_points if source.assignment_id not in names]


def _is_abandoned_copy(source: SourceNotebook) -> bool:
    """Return whether `source` is an invalid NAME-Copy1.ipynb next to NAME.ipynb."""
    original = re.fullmatch(r"(.+)-Copy\d+", source.path.stem)
    return bool(original and source.path.with_stem(original[1]).exists() and source.error_message)


def _get_configured_name(path: Path, assignment: str, configuration: CourseConfiguration) -> str:
    """Return the key of the notebook at `path` in `configuration.student_files`."""
    parent_name = path.absolute().parent.name
    return assignment or (parent_name if parent_name in configuration.student_files else path.stem)


def _find_assignment_directories(
    directory: Path, configuration: CourseConfiguration
) -> dict[str, Path]:
    """Return the assignments' directories by id, if `directory` is the root or its source/."""
    pattern, root = configuration.assignment_pattern, configuration.root
    source = root / pattern.partition("*")[0]
    if directory.resolve() not in (root.resolve(), source.resolve()):
        return {}
    name = re.compile(re.escape(pattern).replace(r"\*", "([^/.][^/]*)"))
    found = ((name.fullmatch(p.relative_to(root).as_posix()), p) for p in root.glob(pattern))
    return {match[1]: path for match, path in sorted(found, key=lambda each: each[1]) if match}


def _may_have_points(source: SourceNotebook) -> bool:
    """Return whether `source` has points, or is unreadable and so may have them."""
    outline = source.matching_outline
    return bool(outline.graded_cells or (not outline.source_cells and source.error_message))


def _group_into_assignments(sources: list[SourceNotebook]) -> dict[str, Assignment]:
    graded_sources = [source for source in sources if _may_have_points(source)]
    assignment_ids = (source.assignment_id for source in graded_sources)
    assignments = {name: Assignment(name, {}) for name in assignment_ids}
    for source in sources:
        if source in graded_sources:
            assignments[source.assignment_id].sources[source.path.stem] = source
        elif source.assignment_id in assignments and not source.error_message:
            assignments[source.assignment_id].ungraded_sources.append(source)
    return assignments
