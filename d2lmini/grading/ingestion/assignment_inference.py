"""Infer which assignments a download is for, by the first of these rules that applies.

1. The assignments that `--lesson` names.
2. The course's only assignment with points.
3. The assignments of an earlier download of the same LMS assignment.
4. The assignment that has at least twice the submitter count of any other.
5. The assignment that the download's title names, if no other has more submitters.

Another assignment's notebook in the download is stored, and changes no score. In a directory with
a subdirectory per student and no `--lesson`, each notebook counts for the assignment it answers.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import split_words
from d2lmini.course.assignment_lookup import find_matching_assignment_ids
from d2lmini.course.notebook_matcher import NotebookMatcher
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.grading.ingestion.file_classification import ClassifiedFile

MIN_MAJORITY_COUNT = 3  # fewer submitters than this may all have sent the wrong notebook


@dataclass(frozen=True)
class DownloadEvidence:
    """What the rules know of one download. Every id is an assignment id."""

    label: str  # names the download in errors
    submitter_counts: Counter[str]
    graded_ids: Collection[str]  # all of the course's
    requested_ids: Sequence[str] = ()  # from --lesson
    previous_ids: Sequence[str] = ()  # from an earlier download of the same LMS assignment
    title_id: str = ""  # named in the download's title
    claimed_ids: Collection[str] = ()  # from downloads with other titles
    has_other_downloads: bool = False  # in this run


def infer_assignments(evidence: DownloadEvidence) -> list[str]:
    """Return the assignment ids from the first rule that applies to `evidence`.

    Raises `InvalidInputError` if no rule applies, or if other evidence contradicts that rule.
    """
    for rule in (_use_requested, _use_only_assignment, _use_previous, _use_dominant, _use_title):
        if assignment_ids := rule(evidence):
            return list(assignment_ids)
    raise _build_error(evidence)


def _use_requested(evidence: DownloadEvidence) -> Collection[str]:
    counts, requested_ids = evidence.submitter_counts, evidence.requested_ids
    if not requested_ids:
        return []
    dominant_id = find_dominant_assignment(counts)
    if evidence.has_other_downloads and dominant_id in requested_ids:
        return [dominant_id]
    # A mistyped --lesson would add a wrong attempt to every student's record.
    if counts[dominant_id] >= MIN_MAJORITY_COUNT and counts.keys().isdisjoint(requested_ids):
        raise InvalidInputError(
            f"Nobody in {evidence.label} worked on {' or '.join(requested_ids)}, and"
            f" {counts[dominant_id]} students worked on {dominant_id}: check --lesson."
        )
    return requested_ids


def _use_only_assignment(evidence: DownloadEvidence) -> Collection[str]:
    return evidence.graded_ids if len(evidence.graded_ids) == 1 else []


def _use_previous(evidence: DownloadEvidence) -> Collection[str]:
    counts, previous_ids = evidence.submitter_counts, evidence.previous_ids
    if previous_ids and counts:
        dominant_id = find_dominant_assignment(counts)
        is_outvoted = dominant_id not in previous_ids and counts[dominant_id] >= MIN_MAJORITY_COUNT
        if is_outvoted or counts.keys().isdisjoint(previous_ids):
            raise _build_error(evidence, f", but was for {', '.join(previous_ids)} before")
    return previous_ids


def _use_dominant(evidence: DownloadEvidence) -> Collection[str]:
    dominant_id = find_dominant_assignment(evidence.submitter_counts)
    if not dominant_id:
        return []
    # A few students who sent last week's notebook must not look like last week's download.
    is_disputed = evidence.title_id or dominant_id in evidence.claimed_ids
    has_majority = evidence.submitter_counts[dominant_id] >= MIN_MAJORITY_COUNT
    if is_disputed and evidence.title_id != dominant_id and not has_majority:
        raise _build_error(evidence, ", but seems to be another assignment's download")
    return [dominant_id]


def _use_title(evidence: DownloadEvidence) -> Collection[str]:
    counts, title_id = evidence.submitter_counts, evidence.title_id
    return [title_id] if title_id and counts[title_id] == max(counts.values(), default=0) else []


def _build_error(evidence: DownloadEvidence, conflict: str = "") -> InvalidInputError:
    counts = [f"{name} ({count})" for name, count in evidence.submitter_counts.most_common(5)]
    content = f"work on {', '.join(counts)}" if counts else "no notebook of any lesson"
    return InvalidInputError(
        f"{evidence.label} holds {content}{conflict}: say with --lesson which it is for."
    )


def count_submitters(files_by_submitter: Iterable[list[ClassifiedFile]]) -> Counter[str]:
    """Return the submitter count by assignment id. Blank notebooks count only if all are blank."""
    answered: Counter[str] = Counter()
    submitted: Counter[str] = Counter()
    for files in files_by_submitter:
        answered.update({file.assignment_id for file in files if file.answer_count})
        submitted.update({file.assignment_id for file in files} - {""})
    return answered or submitted


def find_dominant_assignment(submitter_counts: Counter[str]) -> str:
    """Return the assignment id with at least twice the count of any other, or ""."""
    (first_id, first_count), (_, second_count), *_ = submitter_counts.most_common(2) + [("", 0)] * 2
    return first_id if first_count >= 2 * second_count else ""


def find_assignment_in_title(title: str, assignment_ids: Collection[str]) -> str:
    """Return the longest id that `title` contains, or the one that `Lesson 6` means, or ""."""
    words = split_words(title)
    padded = f" {' '.join(words)} "
    matches = [name for name in assignment_ids if f" {' '.join(split_words(name))} " in padded]
    if not matches and len(words) > 1 and words[0] == "lesson" and words[1].isdigit():
        matches = find_matching_assignment_ids(words[1], assignment_ids)
    max_length = max(map(len, matches), default=0)
    longest = [name for name in matches if len(name) == max_length]
    return longest[0] if len(longest) == 1 else ""


class DuplicateAssignmentResolver:
    """Distinguishes assignments with the same student version, such as a private copy of one."""

    def __init__(self, matcher: NotebookMatcher, files: Iterable[ClassifiedFile]) -> None:
        self.matcher = matcher
        self._duplicates: dict[str, dict[str, NotebookSpec]] = {}
        notebooks = (file for file in files if file.assignment_id)
        self.assignments_in_filenames = {self._find_assignment_in_path(file) for file in notebooks}

    def get_duplicates(self, spec: NotebookSpec) -> dict[str, NotebookSpec]:
        """Return `spec` and its duplicates, by assignment id."""
        if spec.name not in self._duplicates:
            specs = [*self.matcher.find_duplicates(spec), spec]
            self._duplicates[spec.name] = {each.assignment_id: each for each in specs}
        return self._duplicates[spec.name]

    def resolve_files(
        self, files: list[ClassifiedFile], hints: Sequence[Collection[str]], directory: str = ""
    ) -> list[ClassifiedFile]:
        """Update `files` in place by the first of `hints` that decides. Return the undecided."""
        ambiguous_files = []
        for index, file in enumerate(files):
            if not (file.notebook_spec and file.assignment_id):
                continue
            duplicates = self.get_duplicates(file.notebook_spec)
            if len(duplicates) == 1:
                continue
            for hint in hints:
                matching_ids = duplicates.keys() & set(hint)
                if len(matching_ids) > 1:
                    matching_ids &= {self._find_assignment_in_path(file, directory)}
                if len(matching_ids) == 1:
                    files[index] = replace(file, notebook_spec=duplicates[matching_ids.pop()])
                    break
            else:
                ambiguous_files.append(file)
        return ambiguous_files

    def build_ambiguity_error(self, file: ClassifiedFile) -> InvalidInputError:
        assert file.notebook_spec is not None
        choices = " or ".join(sorted(self.get_duplicates(file.notebook_spec)))
        return InvalidInputError(f"{file.path.name} could be {choices}: say which with --lesson.")

    def _find_assignment_in_path(self, file: ClassifiedFile, directory: str = "") -> str:
        spec = self.matcher.match_name(f"{directory}/{file.path}")
        return spec.assignment_id if spec else ""
