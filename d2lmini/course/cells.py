"""Read a cell's nbgrader metadata and delimited regions."""

from collections.abc import Mapping
from typing import Any

from nbformat import NotebookNode

KERNELSPEC = NotebookNode(name="python3", display_name="Python 3", language="python")
SKIP_TAG = "skip-execution"


def get_nbgrader_metadata(cell: NotebookNode) -> Mapping[str, Any]:
    # `cell.metadata` is ten times slower than indexing, and this is called very often.
    metadata: Mapping[str, Any] = cell["metadata"].get("nbgrader", {})
    return metadata


def get_grade_id(cell: NotebookNode) -> str:
    return str(get_nbgrader_metadata(cell).get("grade_id", ""))


def has_skip_tag(cell: Mapping[str, Any]) -> bool:
    """Return whether nbclient, and therefore nbgrader, would not run `cell`."""
    match cell:
        case {"metadata": {"tags": list(tags)}}:
            return SKIP_TAG in tags
    return False


def find_hidden_test_lines(source: str) -> list[int]:
    """Return the 1-based line numbers of the hidden tests in `source`, delimiters included.

    A `NotebookSpec` has nbgrader's default delimiters, whichever ones its course configures.
    """
    return find_region_lines(source, "HIDDEN TESTS")


def extract_mark_scheme(source: str) -> str:
    """Return the text of the MARK SCHEME regions in `source`, without their delimiters."""
    lines = source.split("\n")
    scheme = (lines[number - 1] for number in find_region_lines(source, "MARK SCHEME"))
    return "\n".join(line for line in scheme if " MARK SCHEME" not in line)


def find_region_lines(source: str, region: str) -> list[int]:
    """Return the 1-based line numbers from each BEGIN `region` to its END `region`."""
    line_numbers, in_region = [], False
    for number, line in enumerate(source.split("\n"), 1):
        in_region = in_region or f"BEGIN {region}" in line
        if in_region:
            line_numbers.append(number)
        in_region = in_region and f"END {region}" not in line
    return line_numbers
