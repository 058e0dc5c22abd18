"""Distinguish a student's text from the released text of this or an earlier version."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode

from d2lmini.course.cells import get_grade_id
from d2lmini.course.notebook_parser import parse_notebook
from d2lmini.course.notebook_spec import normalize_source
from d2lmini.course.variants.table import list_rows

HASHES_PATH = Path(".d2lmini", "fingerprints.json")
# The first release stored no hashes in a workspace, so the package includes them.
FIRST_RELEASE_HASHES_PATH = Path(__file__).with_name("first_edition.json")


class ReleasedHashes:
    """A short hash of each released cell and of each of its lines, by grade id or cell id."""

    def __init__(self, workspace: Path | None) -> None:
        self.by_cell: dict[str, set[str]] = defaultdict(set)
        stored_paths = [workspace / HASHES_PATH] if workspace else []
        for path in (FIRST_RELEASE_HASHES_PATH, *stored_paths):
            # If a file is unreadable, an old version's text is kept as the student's own.
            with suppress(OSError, ValueError, AttributeError):
                for name, hashes in json.loads(path.read_bytes()).items():
                    self.by_cell[name].update(hashes.split())

    def add_cells(self, cells: Iterable[NotebookNode]) -> None:
        for cell in cells:
            hashes = {_hash_cell(cell), *map(_hash_text, cell.source.splitlines())}
            self.by_cell[_get_cell_key(cell)].update(hashes)

    def add_notebook(self, released: bytes) -> None:
        """Add the cells of every variant of the notebook `released`."""
        for row in list_rows(released):
            self.add_cells(parse_notebook(row).cells)

    def to_json(self) -> bytes:
        stored = {name: " ".join(sorted(hashes)) for name, hashes in sorted(self.by_cell.items())}
        return f"{json.dumps(stored, indent=0)}\n".encode()

    def is_released_cell(self, cell: NotebookNode) -> bool:
        """Return whether the id of `cell` was ever released, regardless of its source."""
        return _get_cell_key(cell) in self.by_cell

    def is_unmodified(self, cell: NotebookNode) -> bool:
        """Return whether `cell` is empty or has the source with which it was released."""
        cell_hash = _hash_cell(cell)
        if not cell.source.strip() or cell_hash in self.by_cell.get(_get_cell_key(cell), ()):
            return True
        # Some editors change cell ids. A copied code cell, though, may be meant to run.
        is_text = cell.cell_type == "markdown" and not cell.get("attachments")
        return is_text and any(cell_hash in hashes for hashes in self.by_cell.values())

    def has_outdated_cell(self, cells: list[NotebookNode], newest: list[NotebookNode]) -> bool:
        """Return whether any of `cells` is unmodified from a release other than `newest`."""
        current = {_hash_cell(cell) for cell in newest}
        return any(
            _hash_cell(c) in self.by_cell.get(_get_cell_key(c), set()) - current for c in cells
        )

    def find_student_lines(
        self, cell: NotebookNode, original: NotebookNode | None = None
    ) -> list[str]:
        """Return the lines that the student added to `cell`, excluding truncated released lines."""
        released_hashes = self.by_cell.get(_get_cell_key(cell), set())
        lines = cell.source.splitlines()
        original_lines = set(
            map(normalize_source, original.source.splitlines() if original else [])
        )
        removed_text = "\n".join(original_lines - set(map(normalize_source, lines)))
        return [
            line
            for line in lines
            if normalize_source(line) not in original_lines
            and normalize_source(line) not in removed_text
            and _hash_text(line) not in released_hashes
        ]


def _get_cell_key(cell: NotebookNode) -> str:
    return get_grade_id(cell) or str(cell.id)


def _hash_cell(cell: NotebookNode) -> str:
    return _hash_text(f"cell {cell.source}")


def _hash_text(text: str) -> str:
    return hashlib.sha256(normalize_source(text).encode()).hexdigest()[:8]
