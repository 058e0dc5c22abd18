"""Read the intact parts of a truncated or corrupt notebook file."""

import json
import re
from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode

from d2lmini.course import notebook_parser

# Jupyter sorts a cell's keys, so one of these comes first.
CELL_START_PATTERN = re.compile(r'\{\s*"(?:attachments|cell_type)"\s*:')


def read_last_save(path: Path) -> bytes:
    """Return the content of the last complete save of the notebook at `path`.

    Jupyter copies a file to `.~NAME` and then rewrites it in place, so during a save, or after a
    kill in one, only that copy is complete. Jupyter falls back on it in the same way.
    """
    content = path.read_bytes()
    with suppress(FileNotFoundError):
        previous_content = path.with_name(f".~{path.name}").read_bytes()
        if not _is_notebook(content) and _is_notebook(previous_content):
            return previous_content
    return content


def _is_notebook(content: bytes) -> bool:
    try:
        notebook_parser.parse_notebook(content)
    except notebook_parser.NotANotebookError:
        return False
    return True


def salvage_cells(content: bytes) -> NotebookNode:
    """Return a notebook of the cells in `content` that are valid JSON.

    Raises NotANotebookError if they exceed the limits of `parse_notebook`.
    """
    text, cells = content.decode(errors="replace"), []
    for start in CELL_START_PATTERN.finditer(text):
        with suppress(ValueError, RecursionError):
            cells.append(json.JSONDecoder(strict=False).raw_decode(text, start.start())[0])
    return notebook_parser.parse_notebook(json.dumps({"cells": cells}).encode())
