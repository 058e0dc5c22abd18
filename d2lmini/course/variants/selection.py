"""Build the spec of the variant that a student's notebook answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nbformat import NotebookNode, from_dict

from d2lmini.course.notebook_spec import NotebookSpec, get_cell_role, normalize_source
from d2lmini.course.variants.table import VariantTable, create_identifier_cell, find_identifier


def combine_rows(table: VariantTable, rows: Sequence[NotebookSpec]) -> NotebookSpec:
    """Return the spec of a notebook with variants. Until one is selected, it has the first row."""
    return replace(rows[0], variant_table=table, variant_rows=tuple(rows))


def select_variant(spec: NotebookSpec, notebook: NotebookNode) -> NotebookSpec:
    """Return the variant of the identifier in `notebook`, or `spec` if that has no variants.

    With no identifier, the result is the variant whose tasks `notebook` has. A student can edit
    those, so a score from it is provisional.
    """
    if spec.variant_table is None:
        return spec
    if identifier := find_identifier(notebook.cells):
        return create_variant(spec, identifier)
    choices = {}
    for group, matches in _match_choices(spec, notebook).items():
        choices[group] = matches.index(max(matches, key=len))
    return _select_cells(spec, choices)


def create_variant(spec: NotebookSpec, identifier: str) -> NotebookSpec:
    """Return the variant of `spec` for the normalized `identifier`, or `spec` if it has none."""
    if (table := spec.variant_table) is None:
        return spec
    variant = replace(_select_cells(spec, table.compute_choices(identifier)), identifier=identifier)
    for cells in (variant.source_cells, variant.student_cells):
        cells[table.identifier_index] = from_dict(create_identifier_cell(identifier))
    return variant


def has_foreign_tasks(variant: NotebookSpec, notebook: NotebookNode) -> bool:
    """Return whether `notebook` has a task, provided cell or test of a choice not in `variant`."""
    matches = (each for group in _match_choices(variant, notebook).values() for each in group)
    return any(sources - variant.normalized_student_sources for sources in matches)


def _select_cells(spec: NotebookSpec, choices: Mapping[str, int]) -> NotebookSpec:
    table, rows = spec.variant_table, spec.variant_rows
    assert table
    return replace(
        spec,
        source_cells=table.select_cells([row.source_cells for row in rows], choices),
        student_cells=table.select_cells([row.student_cells for row in rows], choices),
        choices=choices,
        identifier="",
    )


def _match_choices(spec: NotebookSpec, notebook: NotebookNode) -> dict[str, list[set[str]]]:
    """Return, for each choice of each group, its cells other than answers that `notebook` has."""
    table = spec.variant_table
    assert table
    submitted = {normalize_source(cell.source) for cell in notebook.cells}
    matches = {}
    for group, count in table.choice_counts.items():
        indices = [index for index, each in enumerate(table.cell_groups) if each == group]
        indices = [i for i in indices if get_cell_role(spec.student_cells[i]) != "answer"]
        matches[group] = [
            submitted & {normalize_source(row.student_cells[index].source) for index in indices}
            for row in spec.variant_rows[:count]
        ]
    return matches
