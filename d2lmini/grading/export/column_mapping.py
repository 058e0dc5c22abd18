"""Map assignments to the score columns of a gradebook file.

A `sum_id` is an assignment id, or the ids of assignments that share a column, joined by `+`.
"""

from collections.abc import Mapping

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import normalize_text, split_words
from d2lmini.grading.ingestion.identity_mappings import find_row_by_key
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver
from d2lmini.grading.lms.assignment_titles import (
    TitleRank,
    is_other_activity,
    match_assignment_title,
)
from d2lmini.grading.lms.gradebook_files import GradebookFile
from d2lmini.grading.lms.models import ScoreColumn
from d2lmini.grading.lms.rosters import Roster


def find_groups_sharing_column(
    gradebook: GradebookFile, resolver: IdentityResolver, groups: list[list[str]]
) -> list[list[str]]:
    """Return the disjoint `groups` of assignment ids in which some have no column of their own."""
    selected: list[list[str]] = []
    for group in groups:
        matches = _match_column_titles(gradebook.columns, group, resolver.assignments_by_title)
        has_separate_columns = {name for name, _ in matches.values()}.issuperset(group)
        is_disjoint = all(map(set(group).isdisjoint, selected))
        if is_disjoint and len(group) > 1 and not has_separate_columns:
            selected.append(group)
    return selected


def map_assignments_to_columns(
    gradebook: GradebookFile,
    resolver: IdentityResolver,
    sum_ids: Mapping[str, str],
    requested_ids: list[str],
    column_name: str | None,
) -> dict[str, ScoreColumn]:
    """Return the column of each sum id that has one. `sum_ids` is by graded assignment id."""
    all_ids = sorted(set(sum_ids.values()))
    candidates = sorted({sum_ids[assignment_id] for assignment_id in requested_ids}) or all_ids
    # A sheet whose keys are valid for only one assignment has only that assignment's column.
    is_worksheet = not gradebook.lms.key_is_stable
    if is_worksheet and not requested_ids:
        candidates = _infer_worksheet_assignments(gradebook, resolver, sum_ids)
    columns = gradebook.columns
    if column_name or is_worksheet:
        column = _find_requested_column(columns, column_name) if column_name else columns[0]
        return {_select_assignment(column, candidates): column}
    titles = resolver.assignments_by_title
    ids_by_title = {title: sum_ids[name] for title, name in titles.items() if name in sum_ids}
    return _map_by_title(columns, candidates, _match_column_titles(columns, all_ids, ids_by_title))


def _find_requested_column(columns: list[ScoreColumn], name: str) -> ScoreColumn:
    by_heading = [each for each in columns if normalize_text(each.heading) == normalize_text(name)]
    by_title = [each for each in columns if split_words(each.title) == split_words(name)]
    for matches in (by_heading, by_title):
        if len(matches) == 1:
            return matches[0]
    raise InvalidInputError(
        f"--column {name!r} matches {len(by_heading or by_title)} score columns; expected 1."
        f" {_format_column_choices(columns)}"
    )


def _format_column_choices(columns: list[ScoreColumn]) -> str:
    return "Give --column with one of: " + ", ".join(f'"{each.heading}"' for each in columns) + "."


def _select_assignment(column: ScoreColumn, candidates: list[str]) -> str:
    if len(candidates) == 1:
        return candidates[0]
    if match := match_assignment_title(column.title, candidates):
        return match[0]
    raise InvalidInputError(
        f'Which lesson belongs in "{column.title}"? Give --lesson with one of:'
        f" {', '.join(candidates)}."
    )


def _infer_worksheet_assignments(
    gradebook: GradebookFile, resolver: IdentityResolver, sum_ids: Mapping[str, str]
) -> list[str]:
    """Return the sum ids that a worksheet may be for, from its participant numbers or file name."""
    roster, all_ids = Roster(gradebook.roster_rows.values()), sorted(set(sum_ids.values()))
    mappings = [mapping for mapping in resolver.mappings if mapping.lms is gradebook.lms]
    matched_ids = {m.assignment_id for m in mappings if find_row_by_key(m.submitter, roster)}
    if len(candidates := {sum_ids[name] for name in matched_ids if name in sum_ids}) == 1:
        return list(candidates)
    if match := match_assignment_title(gradebook.sheet.path.stem, all_ids):
        return [match[0]]
    if not matched_ids and {mapping.assignment_id for mapping in mappings}.issuperset(sum_ids):
        raise InvalidInputError(
            f"{gradebook.sheet.path} is the worksheet of an assignment that was not graded here."
            " If teams submitted it, grade their download again with this file as --roster."
            f" To fill it anyway, give --lesson with one of: {', '.join(all_ids)}."
        )
    return all_ids


def _match_column_titles(
    columns: list[ScoreColumn], ids: list[str], ids_by_download_title: Mapping[str, str]
) -> dict[ScoreColumn, tuple[str, TitleRank]]:
    """Return the id and the rank for each of `columns` whose title matches an assignment."""
    downloads = {tuple(split_words(title)): name for title, name in ids_by_download_title.items()}
    matches = {}
    for column in columns:
        if (name := downloads.get(tuple(split_words(column.title)))) is not None:
            matches[column] = name, TitleRank.DOWNLOAD_TITLE
        elif match := match_assignment_title(column.title, ids):
            matches[column] = match
    return matches


def _map_by_title(
    columns: list[ScoreColumn],
    sum_ids: list[str],
    matches: Mapping[ScoreColumn, tuple[str, TitleRank]],
) -> dict[str, ScoreColumn]:
    """Return the highest-ranked column in `matches` for each of `sum_ids` that has one."""
    mapping = {}
    for sum_id in sum_ids:
        best_rank = max((rank for name, rank in matches.values() if name == sum_id), default=None)
        best = [column for column in columns if matches.get(column) == (sum_id, best_rank)]
        if len(best) > 1:
            advice = f" Add --lesson {sum_id}." if len(sum_ids) > 1 else ""
            choices = _format_column_choices(best)
            raise InvalidInputError(f"Several columns name {sum_id}. {choices}{advice}")
        if best:
            mapping[sum_id] = best[0]
    if mapping:
        return mapping
    choices = _format_column_choices(columns)
    if len(sum_ids) > 1:
        raise InvalidInputError(
            f"No column's title names a graded lesson. {choices}"
            f" Give --lesson with one of: {', '.join(sum_ids)}."
        )
    if len(columns) > 1 or matches or is_other_activity(columns[0].title, sum_ids[0]):
        raise InvalidInputError(f"No column's title names {sum_ids[0]}. {choices}")
    return {sum_ids[0]: columns[0]}
