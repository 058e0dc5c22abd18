"""Select which of a student's attempts at a notebook counts. Every function is pure."""

import re
from collections.abc import Callable, Collection
from datetime import tzinfo
from pathlib import PurePosixPath
from typing import Any

from d2lmini.grading.models.issues import Issue, IssueCode
from d2lmini.grading.models.submissions import AttemptNotebook
from d2lmini.grading.models.time_zones import EXTREME_ZONES, format_time

REPEAT_SUFFIX = r"(?:-\d+| \(\d+\))"  # Canvas and browsers append it to a duplicate filename
BACKUP_NAME = re.compile(r"(?<![a-z])(copy|backup|bak|old)(?![a-z])", re.I)

type Candidates = Collection[AttemptNotebook]


def select_attempt(
    candidates: Candidates, incoming: Candidates, lms_zone: tzinfo | None = None
) -> tuple[AttemptNotebook, list[Issue]]:
    """Return the latest readable one of `candidates`, and the review issues of that choice.

    `incoming` are the candidates in this run's input.
    """
    selected, issues = _select_in_zone(candidates, incoming, lms_zone)
    if lms_zone is None:
        first, last = (_select_in_zone(candidates, incoming, zone)[0] for zone in EXTREME_ZONES)
        if first != last:
            issues.append(Issue(IssueCode.ORDER_DEPENDS_ON_ZONE))
    return selected, issues


def build_rank_key(
    candidates: Candidates, lms_zone: tzinfo | None
) -> Callable[[AttemptNotebook], tuple[int, float, int]]:
    """Return a sort key that puts the latest of `candidates` last."""
    is_ordered = _is_ordered(candidates)

    def get_rank(candidate: AttemptNotebook) -> tuple[int, float, int]:
        # The order of import counts only if the downloads give no complete order.
        import_number = 0 if is_ordered else candidate.import_number
        return import_number, candidate.get_timestamp(lms_zone), candidate.sequence or 0

    return get_rank


def label_attempts(candidates: Candidates, selected: Candidates) -> dict[str, str]:
    """Return, by directory in attempts/, a label with the attempt's time and whether it counts."""
    labels = {}
    for name in dict.fromkeys(each.directory_name for each in candidates):
        times = dict.fromkeys(each.time for each in candidates if each.directory_name == name)
        label = " and ".join(format_time(time) for time in times if time) or f"undated {name}"
        is_selected = any(each.directory_name == name for each in selected)
        labels[name] = f"{label} (counts)" if is_selected else label
    return labels


def _is_ordered(candidates: Candidates) -> bool:
    """Return whether all `candidates` have a time, or all have a sequence number."""
    all_have_time = all(each.time for each in candidates)
    return all_have_time or all(each.sequence is not None for each in candidates)


def _select_in_zone(
    candidates: Candidates, incoming: Candidates, lms_zone: tzinfo | None
) -> tuple[AttemptNotebook, list[Issue]]:
    readable = [each for each in candidates if not each.error_message]
    candidates = [each for each in candidates if not each.is_incidental]
    get_rank = build_rank_key(candidates, lms_zone)

    # A blank notebook is eligible only if no notebook has an answer.
    eligible = [each for each in readable if each.answer_count] or readable
    top_rank = max(map(get_rank, eligible))
    tied = [each for each in eligible if get_rank(each) == top_rank]
    latest = tied[0]
    if any(each.time for each in tied):  # an undated notebook is not known to be earlier
        undated = (each for each in eligible if not each.time)
        tied += [each for each in undated if each.import_number == latest.import_number]
    # Within one upload, sequence numbers do not show which file is the final one.
    tied += [
        each
        for each in eligible
        if latest.directory_name and each.directory_name == latest.directory_name
        if each not in tied and get_rank(each)[:2] == top_rank[:2]
        if not _is_superseded(each, latest)
    ]
    selected = max(tied, key=_get_tiebreak_key)

    issues, parameters = [], {"file": selected.path}
    if len({each.source_digest for each in tied}) > 1:
        paths = ", ".join(sorted(each.path for each in tied))
        issues.append(Issue(IssueCode.ORDER_UNKNOWN, {"files": paths} | parameters))
    elif not _is_ordered(candidates) and not any(each in incoming for each in tied):
        if any(each in incoming for each in eligible):
            issues.append(Issue(IssueCode.ATTEMPT_SUPERSEDED))
    for each in candidates:
        if each.error_message and get_rank(each) >= top_rank:
            error = {"error": each.error_message}
            issues.append(Issue(IssueCode.LATEST_UNREADABLE, error | parameters))
        elif not each.error_message and get_rank(each) > top_rank:
            issues.append(Issue(IssueCode.LATEST_BLANK, parameters))
    return selected, issues


def _is_superseded(earlier: AttemptNotebook, later: AttemptNotebook) -> bool:
    """Return whether `later` has more answers, or as many under a repeated upload's name."""
    if later.answer_count != earlier.answer_count:
        return later.answer_count > earlier.answer_count
    stem = re.escape(re.sub(REPEAT_SUFFIX + "$", "", PurePosixPath(earlier.path).stem))
    return bool(re.fullmatch(f"{stem}({REPEAT_SUFFIX})?", PurePosixPath(later.path).stem))


def _get_tiebreak_key(candidate: AttemptNotebook) -> tuple[Any, ...]:
    zip_depth = candidate.path.lower().count(".zip/")  # a nested zip is often the handout
    is_original = not BACKUP_NAME.search(candidate.filename)
    copy_numbers = [int(digits) for digits in re.findall(r"\d{1,9}", candidate.path)]
    order = candidate.sequence or 0, copy_numbers, candidate.content_digest
    return candidate.import_number, -zip_depth, candidate.answer_count, is_original, *order
