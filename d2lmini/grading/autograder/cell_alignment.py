"""Align a submission's cells with the source notebook's, despite moves, edits and deletions."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from nbformat import NotebookNode
from rapidfuzz import fuzz, process

from d2lmini.common.cell_roles import Role
from d2lmini.course.cells import (
    find_hidden_test_lines,
    get_grade_id,
    get_nbgrader_metadata,
    has_skip_tag,
)
from d2lmini.course.notebook_spec import (
    NotebookSpec,
    find_code_words,
    find_defined_names,
    get_cell_role,
    has_points,
    normalize_source,
)
from d2lmini.course.outputs import extract_images
from d2lmini.grading.autograder.student_additions import analyze_edit, extract_added_text

MIN_SIMILARITY_PERCENT = 75  # between an edited cell and its original


@dataclass(frozen=True)
class AlignedCell:
    """A cell of the notebook to grade."""

    role: Role
    cell_type: str
    source: str
    source_index: int | None = None  # in the source notebook; None for an extra cell
    images: tuple[dict[str, str], ...] = ()  # MIME bundles from the student's Markdown
    saved_outputs: tuple[Any, ...] = ()  # as submitted
    is_extracted: bool = False  # code that the student added to the adjacent provided cell
    reverted_names: frozenset[str] = frozenset()  # changed by the student in this restored cell
    edited_source: str = ""  # the student's version of this provided cell, if it is unlocked
    is_skipped: bool = False  # tagged `skip-execution`

    @property
    def is_student_code(self) -> bool:
        return self.role in ("answer", "own") and self.cell_type == "code"

    @property
    def first_hidden_line(self) -> int | None:
        lines = find_hidden_test_lines(self.source) if self.role in ("test", "given") else []
        return min(lines, default=None)


def align_cells(spec: NotebookSpec, notebook: NotebookNode) -> list[AlignedCell]:
    """Return the cells of `spec` in source order, with `notebook`'s answers and extra cells."""
    cells = [cell for cell in notebook.cells if cell.source.strip() or get_grade_id(cell)]
    roles = [get_cell_role(cell) for cell in spec.source_cells]
    matches = match_cells(spec, cells)
    matched_cells = {target: cells[index] for index, target in matches.items()}
    extras = group_extra_cells(spec, cells, matches)
    provided = {index for index, target in matches.items() if roles[target] != "answer"}
    student_cells = (cell for index, cell in enumerate(cells) if index not in provided)
    student_code = "\n".join(cell.source for cell in student_cells if cell.cell_type == "code")
    used_names = {*find_code_words(student_code), *spec.answer_names}
    aligned = [_join_student_cells("own", extra.cell_type, [extra]) for extra in extras[-1]]
    for source_index, cell in enumerate(spec.source_cells):
        submitted, following = matched_cells.get(source_index), extras[source_index]
        if roles[source_index] == "answer":
            # A missing answer stays empty: a stub would overwrite a definition in another cell.
            parts = [submitted] if submitted else []
            if cell.cell_type == "markdown" or has_points(cell):
                # The marker must see all of an answer that continues in the following cells.
                while following and following[0].cell_type == cell.cell_type:
                    if has_skip_tag(following[0]) and not has_skip_tag(cell):
                        break
                    parts.append(following.pop(0))
            answer = _join_student_cells("answer", cell.cell_type, parts)
            answer = replace(answer, source_index=source_index, is_skipped=has_skip_tag(cell))
            aligned.append(answer)
        else:
            aligned += _restore_cell(spec, source_index, submitted, used_names)
        aligned += [_join_student_cells("own", extra.cell_type, [extra]) for extra in following]
    return aligned


def apply_student_edits(cells: list[AlignedCell]) -> list[AlignedCell]:
    """Return `cells` with the student's version of each unlocked provided cell."""
    edited_cells = []
    for index, cell in enumerate(cells):
        neighbours = cells[max(index - 1, 0) : index + 2]
        if cell.edited_source:
            cell = replace(cell, role="own", source=cell.edited_source, source_index=None)
            edited_cells.append(replace(cell, edited_source="", reverted_names=frozenset()))
        elif not (cell.is_extracted and any(each.edited_source for each in neighbours)):
            edited_cells.append(cell)
    return edited_cells


def _join_student_cells(role: Role, cell_type: str, cells: list[NotebookNode]) -> AlignedCell:
    images = tuple(bundle for cell in cells for bundle in cell.get("attachments", {}).values())
    outputs = tuple(output for cell in cells for output in cell.get("outputs", []))
    source = "\n\n".join(cell.source for cell in cells)
    source, inline_images = (source, ()) if cell_type == "code" else extract_images(source)
    images, is_skipped = images + inline_images, any(map(has_skip_tag, cells))
    return AlignedCell(role, cell_type, source, None, images, outputs, is_skipped=is_skipped)


def _restore_cell(
    spec: NotebookSpec, source_index: int, submitted: NotebookNode | None, used_names: set[str]
) -> list[AlignedCell]:
    """Return the cell at `source_index`, between the additions extracted from `submitted`."""
    original = spec.source_cells[source_index]
    cell = AlignedCell(get_cell_role(original), original.cell_type, original.source, source_index)
    cell = replace(cell, is_skipped=cell.role == "given" and has_skip_tag(original))
    if submitted is None or submitted.cell_type != cell.cell_type:
        return [cell]
    if cell.cell_type != "code":
        text, images = extract_images(extract_added_text(spec, source_index, submitted.source))
        return [cell, AlignedCell("own", cell.cell_type, text, None, images)] if text else [cell]
    edit = analyze_edit(spec, source_index, submitted.source, used_names)
    cell = replace(cell, saved_outputs=tuple(submitted.get("outputs", [])))
    if edit.reverted_names and not has_valid_checksum(submitted):
        cell = replace(cell, reverted_names=frozenset(edit.reverted_names))
    is_locked = has_points(original) or get_nbgrader_metadata(original).get("locked")
    if not is_locked and normalize_source(submitted.source) != normalize_source(cell.source):
        cell = replace(cell, edited_source=submitted.source)
    before, after = (
        [AlignedCell("own", "code", "\n".join(lines), is_extracted=True)] if lines else []
        for lines in (edit.before, edit.after)
    )
    return [*before, cell, *after]


def has_valid_checksum(cell: NotebookNode) -> bool:
    """Return whether `cell` is unedited since its release, which may be an earlier revision."""
    from nbgrader.utils import compute_checksum  # slow to import, and rarely needed

    with suppress(KeyError, AttributeError, TypeError, ValueError, OverflowError):
        return bool(cell.metadata.nbgrader["checksum"] == compute_checksum(cell))
    return False


def is_blank_answer(spec: NotebookSpec, answer: AlignedCell) -> bool:
    """Return whether `answer` is empty or equal to its stub in `spec`."""
    assert answer.source_index is not None
    released = spec.student_cells[answer.source_index]
    stub = _join_student_cells("answer", released.cell_type, [released])
    is_unchanged = normalize_source(answer.source) in ("", normalize_source(stub.source))
    return is_unchanged and len(answer.images) <= len(stub.images)


def match_cells(spec: NotebookSpec, cells: list[NotebookNode]) -> dict[int, int]:
    """Map indices of `cells` to source indices (`target`), using the strongest evidence first."""
    matches: dict[int, int] = {}
    texts = [normalize_source(cell.source) for cell in cells]
    expected = [normalize_source(cell.source) for cell in spec.student_cells]
    is_answer = [get_cell_role(cell) == "answer" for cell in spec.source_cells]
    grade_ids = [get_grade_id(cell) for cell in cells]
    names = [find_defined_names(c.source) if c.cell_type == "code" else set() for c in cells]

    def match_grade_id(target: int, unmatched: list[int]) -> list[int]:
        grade_id = get_grade_id(spec.source_cells[target])
        return [i for i in unmatched if grade_id and grade_ids[i] == grade_id]

    def match_cell_id(target: int, unmatched: list[int]) -> list[int]:
        # Some tools renumber cells, so an ID counts only if the content is similar.
        cell_id = spec.source_cells[target].get("id")
        same_id = [i for i in unmatched if cells[i]["id"] == cell_id]
        return [i for i in same_id if fuzz.ratio(texts[i], expected[target]) > 50]

    def match_text(target: int, unmatched: list[int]) -> list[int]:
        # Identical stubs cannot be told apart by their text.
        is_distinct = not is_answer[target] or expected.count(expected[target]) == 1
        return [i for i in unmatched if is_distinct and texts[i] == expected[target]]

    def match_names(target: int, unmatched: list[int]) -> list[int]:
        if not is_answer[target]:
            return []
        defined = find_defined_names(spec.student_cells[target].source)
        defined = defined or find_defined_names(spec.source_cells[target].source)
        candidates = [i for i in unmatched if names[i] & defined]
        return [i for i in candidates if defined <= names[i] or _is_in_order(i, target, matches)]

    def match_similar_text(target: int, unmatched: list[int]) -> list[int]:
        if is_answer[target]:
            return []
        cell_type, cutoff = spec.source_cells[target].cell_type, MIN_SIMILARITY_PERCENT
        choices = {i: texts[i] for i in unmatched if cells[i].cell_type == cell_type}
        best = process.extractOne(expected[target], choices, scorer=fuzz.ratio, score_cutoff=cutoff)
        _, similarity, index = best or ("", 0, -1)
        return [index] if best and (similarity > 90 or _is_in_order(index, target, matches)) else []

    for matcher in (match_grade_id, match_cell_id, match_text, match_names, match_similar_text):
        for target in sorted(set(range(len(expected))) - set(matches.values())):
            candidates = matcher(target, [i for i in range(len(cells)) if i not in matches])
            if not is_answer[target]:  # among copies, the least edited is the original
                candidates.sort(key=lambda i: -fuzz.ratio(texts[i], expected[target]))
            if candidates:
                matches[candidates[0]] = target
    return dict(sorted(matches.items()))


def _is_in_order(index: int, target: int, matches: dict[int, int]) -> bool:
    """Return whether `target` lies between the targets of the matched neighbours of `index`."""
    before = max((i for i in matches if i < index), default=None)
    after = min((i for i in matches if i > index), default=None)
    follows_previous = before is None or matches[before] < target
    return follows_previous and (after is None or target < matches[after])


def group_extra_cells(
    spec: NotebookSpec, cells: list[NotebookNode], matches: dict[int, int]
) -> dict[int, list[NotebookNode]]:
    """Return the unmatched `cells` by the source index that they follow, or -1 for the top."""
    roles = [get_cell_role(cell) for cell in spec.source_cells]
    answers = {index for index, target in matches.items() if roles[target] == "answer"}
    anchors = _find_unmoved_cells(matches, roles) | answers
    provided = (c for c in spec.student_cells if get_grade_id(c) and get_cell_role(c) != "answer")
    originals = {get_grade_id(cell): normalize_source(cell.source) for cell in provided}
    matched, extras, previous = set(matches.values()), defaultdict(list), -1
    for index, cell in enumerate(cells):
        if index in anchors:
            previous = matches[index]
        # A copy or a fragment of a provided cell is dropped: the whole cell is restored.
        original = originals.get(get_grade_id(cell), "")
        if index in matches or normalize_source(cell.source) in original:
            continue
        target = previous
        following = min((i for i in anchors if i > index), default=None)
        if following is not None and matches[following] < target and roles[target] != "answer":
            target = matches[following] - 1  # a helper that moved with its answer
        elif target not in matched or roles[target] != "answer":
            # Skip the provided cells that were deleted here, up to a missing answer.
            while target + 1 < len(roles) and target + 1 not in matched:
                if roles[target + 1] == "test":
                    break
                target += 1
                if roles[target] == "answer":
                    break
        extras[target].append(cell)
    return extras


def _find_unmoved_cells(matches: dict[int, int], roles: list[Role]) -> set[int]:
    """Return the heaviest increasing subsequence of `matches`, in which an answer weighs 3."""
    best: list[tuple[int, list[int]]] = []
    for index, target in matches.items():
        weight, indices = max((b for b in best if matches[b[1][-1]] < target), default=(0, []))
        best.append((weight + (3 if roles[target] == "answer" else 1), [*indices, index]))
    return set(max(best, default=(0, []))[1])
