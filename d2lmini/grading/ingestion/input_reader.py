"""Read a run's inputs into an `ImportBatch`, by student and assignment. Nothing is written."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.serialization import decode
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.grading.ingestion import assignment_inference, file_grouping, teams
from d2lmini.grading.ingestion.assignment_inference import DuplicateAssignmentResolver
from d2lmini.grading.ingestion.file_classification import ClassifiedFile, classify_files
from d2lmini.grading.ingestion.file_grouping import AssignmentFiles
from d2lmini.grading.ingestion.identity_resolution import IdentifiedStudent, IdentityResolver
from d2lmini.grading.ingestion.lms_participants import identify_participants
from d2lmini.grading.lms.adapters.directory import TIMESTAMP_FILENAME, split_into_attempts
from d2lmini.grading.lms.api.snapshot import LmsSnapshot
from d2lmini.grading.lms.archive_reader import InputFile, open_files
from d2lmini.grading.lms.base import Download, LmsAdapter
from d2lmini.grading.lms.download_reader import read_downloads
from d2lmini.grading.lms.models import Attempt, Submitter
from d2lmini.grading.lms.registry import ADAPTERS_BY_NAME, DIRECTORY_ADAPTER
from d2lmini.grading.models.submissions import AttemptNotebook, SubmissionStatus
from d2lmini.grading.storage.gradebook import Gradebook
from d2lmini.grading.storage.tables import KnownDownload, SubmissionKey

# The key is an attempt's files, which all members of a team share.
type ClassifiedAttempts = dict[tuple[InputFile, ...], list[ClassifiedFile]]


@dataclass(frozen=True)
class LinkedAssignment:
    """The LMS's assignment that a URL input has for one of the class's."""

    snapshot: LmsSnapshot
    student_ids: dict[str, str]  # by participant key


@dataclass
class ImportBatch:
    """Everything that the inputs of one run contain."""

    file_groups: dict[SubmissionKey, list[AssignmentFiles]] = field(default_factory=dict)
    students: dict[SubmissionKey, IdentifiedStudent] = field(default_factory=dict)  # absent too
    assignment_ids: set[str] = field(default_factory=set)
    downloads: list[KnownDownload] = field(default_factory=list)
    # The assignments for which `students` is complete.
    rostered_assignment_ids: set[str] = field(default_factory=set)
    missing_time_hints: dict[str, str] = field(default_factory=dict)  # by assignment id
    statuses: dict[SubmissionKey, SubmissionStatus] = field(default_factory=dict)  # from the roster
    linked_assignments: dict[str, LinkedAssignment] = field(default_factory=dict)  # by their id
    notes: list[str] = field(default_factory=list)

    def get_cached_notebooks(self) -> dict[str, bytes]:
        """Return the normalized notebooks by content digest. One that is not cached is empty."""
        return {
            candidate.content_digest: group.files[candidate.path].normalized_content
            for group in chain(*self.file_groups.values())
            for candidate in group.candidates
        }


class InputReader:
    """Builds a batch. `requested_ids`, from --lesson, apply to directories only if `is_strict`."""

    def __init__(
        self,
        gradebook: Gradebook,
        resolver: IdentityResolver,
        matchers: list[NotebookMatcher],
        requested_ids: list[str],
        is_strict: bool,
        on_new_notebook: Callable[[ClassifiedFile], None],
    ) -> None:
        self.resolver, self.matchers, self.matcher = resolver, matchers, matchers[0]
        self.requested_ids, self.is_strict = requested_ids, is_strict
        specs = self.matcher.specs.values()
        self.graded_ids = {spec.assignment_id for spec in specs if spec.graded_cells}
        records = gradebook.read_records(is_submitted=True)
        self.submission_counts = Counter(name for _, name in records if name)
        stored = [each for record in records.values() for each in record.attempt_notebooks]
        self.known_digests = {each.source_digest for each in decode(stored, list[AttemptNotebook])}
        self.on_new_notebook = on_new_notebook
        self.submitted_directory = gradebook.path.parent / "submitted"
        self.ids_with_absentees = {name for _, name in gradebook.read_records(is_on_roster=True)}
        self.known_downloads = gradebook.read_downloads()
        self.batch = ImportBatch()

    def read_inputs(
        self,
        inputs: list[Path],
        snapshots: list[LmsSnapshot],
        excluded_paths: Collection[Path],
        stack: ExitStack,
    ) -> ImportBatch:
        """Return the batch of `inputs` and `snapshots`. It is readable until `stack` is closed."""
        assignment_ids = {spec.assignment_id for spec in self.matcher.specs.values()}
        labeled_downloads = []
        for path in inputs:
            files = stack.enter_context(open_files(path, excluded_paths))
            downloads, notes = read_downloads(files, path.resolve().name, assignment_ids)
            if not any(download.attempts for download in downloads):
                raise InvalidInputError(
                    f"{path} holds no submission: give an LMS download, or a directory with "
                    "a subdirectory for each student."
                )
            self.batch.notes += notes
            labeled_downloads += [(str(path), download) for download in downloads]
        lms_count = sum(download.is_single_assignment for _, download in labeled_downloads)
        lms_count += len(snapshots)
        for snapshot in snapshots:
            self._read_snapshot(snapshot, has_other_downloads=lms_count > 1)
        for label, download in labeled_downloads:
            if download.is_single_assignment or (self.requested_ids and self.is_strict):
                self._read_assignment(label, download, has_other_downloads=lms_count > 1)
            else:
                self._read_directories(download)
        self._read_collected(stack)
        self._read_statuses()
        return self.batch

    def read_roster(self) -> ImportBatch:
        """Return the batch of a run with only a roster: the absent students, and the statuses."""
        rostered_ids = self.batch.rostered_assignment_ids
        for known in self.known_downloads:
            for name in self.graded_ids.intersection(known.assignment_ids):
                self._add_absent_students(name, ADAPTERS_BY_NAME[known.lms])
                rostered_ids.add(name)
        for name in sorted(self.graded_ids & self.submission_counts.keys() - rostered_ids):
            if self._is_assigned_to_class(name, self.submission_counts[name]):
                self._add_absent_students(name, DIRECTORY_ADAPTER)
                rostered_ids.add(name)
        self._read_statuses()
        self.batch.notes += [
            f"{mapping.submitter.name or mapping.student_id} is a team: grade its download again,"
            " with this roster, so that each member gets a row."
            for mapping in teams.find_unexpanded_teams(self.resolver.mappings, self.resolver.roster)
        ]
        return self.batch

    def _read_assignment(self, label: str, download: Download, has_other_downloads: bool) -> None:
        """Add a `download` in which every file was submitted for the same assignments."""
        attempts, assignment_ids, is_uncertain = self._match_download(
            label, download, has_other_downloads
        )
        for name in assignment_ids:
            for student, attempt in self.resolver.identify_submitters(download, name):
                files = attempts[tuple(attempt.files)]
                self.batch.students[student.id, name] = student
                if group := file_grouping.group_download_files(files, assignment_ids).get(name):
                    self._add_file_group((student.id, name), group, attempt, download, is_uncertain)
            self._add_absent_students(name, download.lms, download.title)

    def _read_snapshot(self, snapshot: LmsSnapshot, has_other_downloads: bool) -> None:
        """Add an assignment from an LMS's API, which states who submitted each attempt."""
        url, download = snapshot.url, snapshot.download
        attempts, assignment_ids, is_uncertain = self._match_download(
            url, download, has_other_downloads
        )
        for name in assignment_ids:
            link, is_requested = self.resolver.lms_links.get(name), name in self.requested_ids
            if name in self.batch.linked_assignments:
                raise InvalidInputError(f"Two URLs are for {name}: give each its own --class.")
            if link and link.url != url and not is_requested:
                raise InvalidInputError(
                    f"{url} seems to be for {name}, which this class reads from {link.url}. Say"
                    " with --lesson which it is for, or give another section its own --class."
                )
            if is_uncertain:
                raise InvalidInputError(
                    f"{url} has too few submissions to show that it is for {name}: give --lesson."
                )
            students = identify_participants(self.resolver, snapshot, name)
            self.batch.students |= {(each.id, name): each for each in students.values()}
            for keys, attempt in zip(snapshot.participant_keys, download.attempts, strict=True):
                files = attempts[tuple(attempt.files)]
                if group := file_grouping.group_download_files(files, assignment_ids).get(name):
                    for key in keys:
                        self._add_file_group((students[key].id, name), group, attempt, download)
            student_ids = {key: student.id for key, student in students.items()}
            self.batch.linked_assignments[name] = LinkedAssignment(snapshot, student_ids)

    def _match_download(
        self, label: str, download: Download, has_other_downloads: bool
    ) -> tuple[ClassifiedAttempts, list[str], bool]:
        """Return the files of `download`, its assignments' ids, and whether those are uncertain."""
        known = [each for each in self.known_downloads if each.lms == download.lms.name]
        matches = [each for each in known if label in each.identifiers]  # a URL is one
        matches += [each for each in known if download.is_same_assignment(each.identifiers)]
        previous = next(iter(matches), None)
        previous_ids = sorted(self.graded_ids & set(previous.assignment_ids if previous else ()))
        claimed_ids = set(chain(*(each.assignment_ids for each in known if each is not previous)))
        title_id = assignment_inference.find_assignment_in_title(download.title, self.graded_ids)
        attempts = self._classify(download, self.requested_ids or previous_ids or [title_id])
        duplicates = DuplicateAssignmentResolver(self.matcher, chain(*attempts.values()))
        hints = [self.requested_ids, previous_ids, [title_id], duplicates.assignments_in_filenames]
        ambiguous_files = [duplicates.resolve_files(files, hints) for files in attempts.values()]

        evidence = assignment_inference.DownloadEvidence(
            label,
            _count_submitters(download, attempts),
            self.graded_ids,
            self.requested_ids,
            previous_ids,
            title_id,
            claimed_ids if download.lms.extract_assignment_title(download.title) else (),
            has_other_downloads,
        )
        assignment_ids = assignment_inference.infer_assignments(evidence)
        for key, files in attempts.items():
            # A notebook that holds two assignments counts for the download's, which is now known.
            if any(f.pasted_notebooks and f.assignment_id not in assignment_ids for f in files):
                attempts[key] = classify_files(key, self.matchers, assignment_ids)
                duplicates.resolve_files(attempts[key], [assignment_ids])
        for file in chain(*ambiguous_files):
            if file.assignment_id in assignment_ids:
                raise duplicates.build_ambiguity_error(file)

        # A later download of an assignment has every submitter of the first. With fewer, it may be
        # a new assignment's download, in which a few early students sent an old notebook.
        first_id = assignment_ids[0]
        is_named = self.requested_ids or previous_ids or title_id or len(self.graded_ids) == 1
        min_count = min(assignment_inference.MIN_MAJORITY_COUNT, self.submission_counts[first_id])
        is_small = evidence.submitter_counts[first_id] < min_count
        is_uncertain = not is_named and first_id in claimed_ids and is_small
        self.batch.assignment_ids.update(assignment_ids)
        self._note_other_assignments(label, attempts, assignment_ids)
        if download.is_single_assignment and not is_uncertain:
            self._record_download(download, previous, assignment_ids)
        return attempts, assignment_ids, is_uncertain

    def _read_directories(self, download: Download) -> None:
        """Add a directory of students, in which each notebook counts for its own assignment."""
        attempts = self._classify(download, self.requested_ids)
        duplicates = DuplicateAssignmentResolver(self.matcher, chain(*attempts.values()))
        named_ids = duplicates.assignments_in_filenames
        hints = [self.requested_ids, self.graded_ids, named_ids, self.submission_counts]
        for attempt in download.attempts:
            files = attempts[tuple(attempt.files)]
            if ambiguous_files := duplicates.resolve_files(files, hints, attempt.title):
                raise duplicates.build_ambiguity_error(ambiguous_files[0])
        found_ids = {file.assignment_id for file in chain(*attempts.values())} - {""}
        active_ids = found_ids | self.submission_counts.keys()
        # The assignment of an unreadable file whose path names none.
        counts = _count_submitters(download, attempts)
        sole_ids = (min(ids) for ids in (self.requested_ids, self.graded_ids) if len(ids) == 1)
        default_id = assignment_inference.find_dominant_assignment(counts) or next(sole_ids, "")
        for student, attempt in self.resolver.identify_submitters(download, ""):
            title_id = assignment_inference.find_assignment_in_title(attempt.title, self.graded_ids)
            groups = file_grouping.group_directory_files(
                attempts[tuple(attempt.files)], self.matcher, title_id or default_id, active_ids
            )
            for name, group in groups.items():
                self.batch.students[student.id, name] = student
                self._add_file_group((student.id, name), group, attempt, download)
        self.batch.assignment_ids |= found_ids
        submitter_count = len({attempt.submitter for attempt in download.attempts})
        for name in sorted(found_ids):
            count = sum(assignment_id == name for _, assignment_id in self.batch.file_groups)
            is_majority = self.resolver.has_new_roster and 2 * count > submitter_count
            if is_majority or self._is_assigned_to_class(name, count):
                self._add_absent_students(name, download.lms, download.title)

    def _read_collected(self, stack: ExitStack) -> None:
        """Add what `nbgrader collect` wrote to submitted/, to compete with an LMS's attempt."""
        for (student_id, name), groups in self.batch.file_groups.items():
            directory = self.submitted_directory / student_id / name
            is_from_lms = any(group.candidates[0].is_from_lms for group in groups)
            if not (is_from_lms and (directory / TIMESTAMP_FILENAME).is_file()):
                continue
            input_files = stack.enter_context(open_files(directory, ()))
            for attempt in split_into_attempts(student_id, input_files, name, self.batch.notes):
                files = classify_files(attempt.files, self.matchers, [name])
                group = file_grouping.group_download_files(files, [name])[name]
                time = attempt.timestamp.isoformat() if attempt.timestamp else ""
                groups.append(group.replace_candidate_fields(time=time))

    def _read_statuses(self) -> None:
        """Add the roster's statuses. A worksheet is for the assignments of only one download."""
        assignment_ids = self.resolver.find_status_assignments()
        is_one_download = any(assignment_ids <= set(k.assignment_ids) for k in self.known_downloads)
        if len(assignment_ids) > 1 and not is_one_download:
            assignment_ids &= self.batch.assignment_ids
        for assignment_id in assignment_ids:
            if link := self.resolver.lms_links.get(assignment_id):
                link.due_dates.clear()  # the worksheet's replace them, and may be outdated
            for student_id, status in self.resolver.find_statuses(assignment_id).items():
                self.batch.statuses[student_id, assignment_id] = status

    def _classify(self, download: Download, expected_ids: Collection[str]) -> ClassifiedAttempts:
        attempts = {}
        for attempt in download.attempts:
            directory = "" if download.is_single_assignment else attempt.title
            files = classify_files(attempt.files, self.matchers, expected_ids, directory)
            attempts[tuple(attempt.files)] = files
            for file in files:
                if file.source_digest and file.source_digest not in self.known_digests:
                    self.on_new_notebook(file)
        return attempts

    def _is_assigned_to_class(self, assignment_id: str, submission_count: int) -> bool:
        """Return whether everyone must submit `assignment_id`. A few students may be early."""
        enrolled_count = sum(row.is_enrolled for row in self.resolver.roster.rows)
        is_known = assignment_id in (*self.requested_ids, *self.ids_with_absentees)
        return is_known or len(self.graded_ids) == 1 or 2 * submission_count >= enrolled_count

    def _add_absent_students(self, assignment_id: str, lms: LmsAdapter, title: str = "") -> None:
        download = Download(lms, title or assignment_id, frozenset(), [])
        for student in self.resolver.list_absent_students(download, assignment_id):
            self.batch.students.setdefault((student.id, assignment_id), student)

    def _add_file_group(
        self,
        key: SubmissionKey,
        group: AssignmentFiles,
        attempt: Attempt,
        download: Download,
        is_uncertain: bool = False,
    ) -> None:
        group = group.replace_candidate_fields(
            time=attempt.timestamp.isoformat() if attempt.timestamp else "",
            is_late=attempt.is_late if download.lms.has_late_marker else None,
            is_from_lms=download.is_single_assignment,
            is_assignment_uncertain=is_uncertain,
        )
        self.batch.file_groups.setdefault(key, []).append(group)
        self.batch.missing_time_hints[key[1]] = download.lms.missing_timestamp_advice

    def _record_download(
        self, download: Download, previous: KnownDownload | None, assignment_ids: list[str]
    ) -> None:
        others = [each for each in self.known_downloads if each is not previous]
        known = KnownDownload(
            id=previous.id if previous else 1 + max((each.id for each in others), default=0),
            lms=download.lms.name,
            identifiers=sorted(
                download.identifiers.union(previous.identifiers if previous else ())
            ),
            assignment_ids=assignment_ids,
        )
        self.known_downloads = [*others, known]
        self.batch.downloads.append(known)
        self.batch.rostered_assignment_ids.update(assignment_ids)

    def _note_other_assignments(
        self, label: str, attempts: ClassifiedAttempts, assignment_ids: list[str]
    ) -> None:
        counts = Counter(file.assignment_id for file in chain(*attempts.values()))
        other_ids = sorted(counts.keys() - {"", *assignment_ids})
        if others := ", ".join(f"{name} ({counts[name]})" for name in other_ids):
            self.batch.notes.append(
                f"{label} is for {', '.join(assignment_ids)}. Its notebooks of {others} are"
                " kept in attempts/, and not graded."
            )


def _count_submitters(download: Download, attempts: ClassifiedAttempts) -> Counter[str]:
    files_by_submitter: dict[Submitter, list[ClassifiedFile]] = defaultdict(list)
    for attempt in download.attempts:
        files_by_submitter[attempt.submitter] += attempts[tuple(attempt.files)]
    return assignment_inference.count_submitters(files_by_submitter.values())
