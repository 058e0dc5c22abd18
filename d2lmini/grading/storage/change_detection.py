"""Detect changes to marks, whichever program saves them."""

import sqlite3
from pathlib import Path

# All that markers change. Leases are excluded, and so is what `grade` writes and publishes itself.
MARK_QUERIES = [
    "SELECT id, manual_score, extra_credit, needs_manual_grade FROM grade"
    " WHERE manual_score IS NOT NULL OR extra_credit IS NOT NULL",
    "SELECT id, manual_comment FROM comment WHERE manual_comment IS NOT NULL",
    "SELECT id FROM submitted_notebook WHERE flagged",
    "SELECT max(id) FROM d2lmini_mark",
    "SELECT max(id) FROM d2lmini_decision",
    "SELECT rubric FROM d2lmini_rubric",
]


class MarkWatcher:
    """A connection that is cheap to poll: it reads the marks only after another one commits."""

    def __init__(self, database_path: Path) -> None:
        self._connection = sqlite3.connect(database_path, timeout=30)
        self._data_version: object = None
        self._snapshot: object = None

    def read_snapshot(self) -> object:
        """Return a value that compares equal to an earlier one if no mark has changed."""
        data_version = self._connection.execute("PRAGMA data_version").fetchone()
        if data_version != self._data_version:
            self._snapshot = [self._connection.execute(query).fetchall() for query in MARK_QUERIES]
            self._data_version = data_version
        return self._snapshot

    def close(self) -> None:
        self._connection.close()
