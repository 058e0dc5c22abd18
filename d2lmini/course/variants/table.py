"""Compute a student's choices from her identifier, and assemble her cells.

This module needs only the standard library, so `assign` also runs on Colab.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import normalize_text

type Cell = Mapping[str, Any]

METADATA_KEY = "d2lmini_variants"  # of a released notebook
IDENTIFIER_CELL_ID = "d2lmini-variant"
MAX_IDENTIFIER_LENGTH = 100
IDENTIFIER_TEXT = "**This is the variant of `{}`.** Keep this cell: grading reads it."
IDENTIFIER_PATTERN = re.compile(r"This is the variant of `([^`\n]{1,200})`")
UNASSIGNED_TEXT = """\
**This notebook has no exercises yet.** Each student gets a variant of her own.

- With `d2lmini lab`, enter your identifier, such as your email address, on the course page.
- Elsewhere, as in Colab, install the course and run this. Then open the notebook that it writes.

  `!d2lmini assign "{}" --student YOUR_IDENTIFIER --output mine.ipynb`"""
# nbgrader's schema allows no such key, so it refuses the notebook, and logs this as the cause.
NBGRADER_METADATA = {"schema_version": 3, "grade": False, "solution": False, "locked": False}
NBGRADER_METADATA |= {"has variants: grade it with d2lmini": True}


@dataclass(frozen=True)
class VariantTable:
    """The field names are keys in released notebooks."""

    seed: str
    choice_counts: dict[str, int]  # by group
    cell_groups: list[str]  # the group that each cell depends on, or ""
    identifier_index: int  # of the cell that holds the identifier

    def compute_choices(self, identifier: str) -> dict[str, int]:
        """Return the index of each group's choice, which no other group affects.

        A change to this formula would change the variants of notebooks that are handed out.
        """
        choices = {}
        for group, count in self.choice_counts.items():
            digest = hashlib.sha256(json.dumps([self.seed, group, identifier]).encode()).digest()
            choices[group] = int.from_bytes(digest) % count
        return choices

    def select_cells(self, rows: Sequence[Sequence[Any]], choices: Mapping[str, int]) -> list[Any]:
        """Return each cell from the one of `rows` that has the choice of its group."""
        return [rows[choices.get(group, 0)][index] for index, group in enumerate(self.cell_groups)]


def normalize_identifier(text: str) -> str:
    """Return `text` in lower case, without spaces or invisible characters."""
    return "".join(each for each in normalize_text(text) if each.isprintable() and each != " ")


def parse_identifier(text: str) -> str:
    """Return the normalized `text`, or raise `InvalidInputError` if it cannot be an identifier."""
    identifier = normalize_identifier(text)
    if not identifier:
        raise InvalidInputError("The identifier is empty: give your email address, for example.")
    if len(identifier) > MAX_IDENTIFIER_LENGTH or "`" in identifier:
        raise InvalidInputError(
            f"An identifier has at most {MAX_IDENTIFIER_LENGTH} characters, and no backtick."
        )
    return identifier


def find_identifier(cells: Iterable[Cell]) -> str:
    """Return the first identifier that `cells` state, or ""."""
    matches = (IDENTIFIER_PATTERN.search(cell["source"]) for cell in cells)
    return next((normalize_identifier(match[1]) for match in matches if match), "")


def is_unassigned(cells: Sequence[Cell]) -> bool:
    """Return whether `cells` are a released notebook that has not been given a variant."""
    has_notice = any(cell["source"].startswith(UNASSIGNED_TEXT.split("\n")[0]) for cell in cells)
    return has_notice and not find_identifier(cells)


def create_identifier_cell(identifier: str) -> dict[str, Any]:
    metadata = {"deletable": False, "editable": False, "nbgrader": dict(NBGRADER_METADATA)}
    cell = {"cell_type": "markdown", "id": IDENTIFIER_CELL_ID, "metadata": metadata}
    return cell | {"source": IDENTIFIER_TEXT.format(identifier)}


def pack_rows(table: VariantTable, rows: Sequence[Any]) -> dict[str, Any]:
    """Return the released notebook for the student versions `rows`.

    It shows only its title and `UNASSIGNED_TEXT`, and has each choice's cells in its metadata.
    """
    counts = [table.choice_counts.get(group, 1) for group in table.cell_groups]
    sparse_rows = [
        [cell if index < count else None for cell, count in zip(row["cells"], counts, strict=True)]
        for index, row in enumerate(rows)
    ]
    packed = {METADATA_KEY: {"table": asdict(table), "rows": sparse_rows}}
    cells = rows[0]["cells"][: table.identifier_index + 1]
    return {**rows[0], "cells": cells, "metadata": rows[0]["metadata"] | packed}


def has_variants(released: bytes) -> bool:
    """Return whether `released`, which may be any file, is a notebook from `pack_rows`."""
    return f'"{METADATA_KEY}":'.encode() in released  # in a cell, the quotes would be escaped


def list_rows(released: bytes) -> list[bytes]:
    """Return notebooks that together have every cell of every variant of `released`."""
    if not has_variants(released):
        return [released]
    notebook, _, rows = _unpack_rows(released)
    return [_serialize_notebook(notebook | {"cells": cells}) for cells in rows]


def create_student_notebook(released: bytes, identifier: str) -> bytes:
    """Return the variant of `identifier`, or the notice if that is "". Other files stay as is."""
    if not has_variants(released):
        return released
    notebook, table, rows = _unpack_rows(released)
    if identifier:
        notebook["cells"] = table.select_cells(rows, table.compute_choices(identifier))
        notebook["cells"][table.identifier_index] = create_identifier_cell(identifier)
    return _serialize_notebook(notebook)


def _unpack_rows(released: bytes) -> tuple[dict[str, Any], VariantTable, list[list[Any]]]:
    notebook = json.loads(released)
    packed = notebook["metadata"].pop(METADATA_KEY)
    first = packed["rows"][0]
    rows = [[a or b for a, b in zip(row, first, strict=True)] for row in packed["rows"]]
    return notebook, VariantTable(**packed["table"]), rows


def _serialize_notebook(notebook: Mapping[str, Any]) -> bytes:
    return f"{json.dumps(notebook, indent=1, ensure_ascii=False)}\n".encode()
