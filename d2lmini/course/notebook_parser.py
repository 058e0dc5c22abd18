"""Parse an untrusted submitted notebook of any nbformat version."""

import json
import re
from contextlib import suppress
from typing import Any

import nbformat
from nbformat import NotebookNode

from d2lmini.common.displays import IMAGE_MIME_TYPES, IMAGE_URI, encode_image
from d2lmini.course.cells import KERNELSPEC, SKIP_TAG, has_skip_tag
from d2lmini.course.outputs import join_text, normalize_base64, parse_saved_outputs

MAX_CELLS = 5000
MAX_SOURCE_LENGTH = 5_000_000
MAX_BRACKETS = 5_000_000  # each may take 70 bytes of memory


class NotANotebookError(Exception):
    """The message is a predicate that follows the file name, such as "is empty"."""


def looks_like_notebook(name: str, content: bytes) -> bool:
    """Return whether `name` or `content` indicates a notebook. Browsers may add a suffix."""
    start = content[:2000].replace(b"\0", b"")
    keys = rb'^\W{0,20}\{.*"(cells|nbformat|worksheets|kernelspec)"'
    return ".ipynb" in name.lower() or bool(re.match(keys, start, re.DOTALL))


def parse_notebook(content: bytes) -> NotebookNode:
    """Return a valid notebook with the cells of `content`, and their text and image outputs."""
    if not content or content.isspace():
        raise NotANotebookError("is empty")
    if len(content) > MAX_BRACKETS and content.count(b"[") + content.count(b"{") > MAX_BRACKETS:
        raise NotANotebookError("has too much saved output: clear it")
    try:
        raw = json.loads(content)
    except (ValueError, RecursionError):
        if content.startswith(b"%PDF"):
            raise NotANotebookError("is a PDF, not a notebook") from None
        if not content.lstrip().startswith(b"{"):
            raise NotANotebookError("is not a notebook") from None
        raise NotANotebookError("is cut off or damaged") from None
    try:
        worksheets = raw.get("worksheets") or [raw]  # nbformat 3 has several
        cells = [cell for each in worksheets for cell in each["cells"] if isinstance(cell, dict)]
    except (AttributeError, KeyError, TypeError):
        raise NotANotebookError("is not a notebook") from None
    if len(cells) > MAX_CELLS:
        raise NotANotebookError(f"has more than {MAX_CELLS:,} cells")
    used_ids: set[str] = set()
    cells = [_sanitize_cell(cell, index, used_ids) for index, cell in enumerate(cells)]
    if sum(map(_count_characters, cells)) > MAX_SOURCE_LENGTH:
        raise NotANotebookError(f"has more than {MAX_SOURCE_LENGTH:,} characters of code and text")
    return create_notebook(cells)


def _count_characters(cell: dict[str, Any]) -> int:
    """Return the length of `cell`, without Markdown images, which count only towards file size."""
    is_code = cell["cell_type"] == "code"
    return len(cell["source"] if is_code else IMAGE_URI.sub(r"\1", cell["source"]))


def create_notebook(cells: list[Any]) -> NotebookNode:
    metadata = {"kernelspec": KERNELSPEC, "language_info": {"name": "python"}}
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": cells}
    return NotebookNode(nbformat.from_dict(notebook))


def _sanitize_cell(raw: dict[str, Any], index: int, used_ids: set[str]) -> dict[str, Any]:
    cell: dict[str, Any] = {"cell_type": "markdown", "metadata": {}}
    cell["source"] = join_text(raw.get("source", raw.get("input")))
    match raw:
        case {"metadata": {"nbgrader": dict(metadata)}}:
            scalars = {k: v for k, v in metadata.items() if not isinstance(v, list | dict)}
            cell["metadata"]["nbgrader"] = scalars
    if has_skip_tag(raw):
        cell["metadata"]["tags"] = [SKIP_TAG]
    cell_id = join_text(raw.get("id"))
    is_valid_id = re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", cell_id) and cell_id not in used_ids
    cell["id"] = cell_id if is_valid_id else f"unnamed-{len(used_ids)}-{index}"
    used_ids.add(cell["id"])
    if raw.get("cell_type") == "code":
        saved = [output.to_nbformat() for output in parse_saved_outputs(raw.get("outputs"))]
        cell |= {"cell_type": "code", "execution_count": None, "outputs": saved}
    elif images := _sanitize_attachments(raw.get("attachments")):
        cell["attachments"] = images
    return cell


def _sanitize_attachments(attachments: object) -> dict[str, dict[str, str]]:
    """Return the valid images among a Markdown cell's `attachments`."""
    images = {}
    for name, bundle in attachments.items() if isinstance(attachments, dict) else ():
        for mime_type in IMAGE_MIME_TYPES:
            with suppress(KeyError, TypeError, ValueError):
                data = normalize_base64(encode_image(mime_type, bundle[mime_type]))
                images[join_text(name)] = {mime_type: data}
    return images
